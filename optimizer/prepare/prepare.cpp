#include "optimizer/prepare/prepare.h"

#include "onnx_io/fused/expand.h"
#include "onnx_io/unrounded.h"
#include "onnx_io/write.h"
#include "optimizer/cleanup/changed_parts.h"
#include "optimizer/cleanup/cleanup.h"
#include "optimizer/cleanup/passes.h"
#include "optimizer/prepare/sparing.h"
#include "optimizer/reference/probe.h"

namespace tensormend {
namespace {

/// Returns how many.
int expand_fused(onnx_io::Model& model, const Source& source, const Validator& validator,
                 const Context& context) {
  const Watched watched{values_of_fused_nodes(model)};
  if (watched.for_type.empty()) return 0;
  ReferenceRuns probe(probe_for(model, watched), context.runtime, {&validator.feed(), 1});
  const std::vector<Array> seen = probe.next(Deadline(context.budget.seconds_for_a_run()));
  onnx_io::Types types = read_probe(watched, seen).types;
  for (const auto& [name, array] : validator.feed())
    types[name] = onnx_io::TensorType::of(array.type, array.shape);
  // A model that is written may be run by any release.
  return expand_fused_nodes(
      model, types,
      source.is_for_plan ? std::optional(context.runtime.get_minor_version()) : std::nullopt);
}

/// The same with its fused nodes written out, and for kernels in float32, unless it is then wrong.
Cleaned with_plain_nodes(const Cleaned& cleaned, const Source& source, Validator& validator,
                         const Context& context) try {
  if (!validator.can_check()) return cleaned;
  Cleaned plain = cleaned;
  if (const int count = source.wants_plain_nodes ? widen_arithmetic(plain.model) : 0; count > 0) {
    plain.changes["widen-halves"] = count;
    onnx_io::NameSet taken;
    remove_dead(plain.model, taken, {context.runtime, Deadline::never()});
  }
  if (const int count = expand_fused(plain.model, source, validator, context); count > 0)
    plain.changes["expand-fused"] = count;
  if (plain.changes == cleaned.changes) return cleaned;
  if (!plain.model.is_body) {
    clean_up(plain.model, context.options,
             {context.runtime, context.budget.until(Phase::Cleanup), source.fold_bytes});
  }
  const Judgement judged = validator.judge_cleanups(cleaned.model, plain.model);
  if (judged.close_enough()) return plain;
  context.observer.detail("In plain nodes the model " + judged.fault);
  return cleaned;
} catch (const OrtError&) {
  return cleaned;
}

}  // namespace

Cleaned cleaned_up(const onnx_io::Model& model, const Source& source, Validator& validator,
                   const Context& context) {
  const auto phase = context.budget.enter(Phase::Cleanup);
  // A body was cleaned up within its model, which knows the weights that it shares.
  if (model.is_body) return {model};
  onnx_io::Model before = model;
  if (!validator.can_check()) fence_off_unknown_values(before, source.inputs.shapes());
  Cleaned after{before};
  // The check of changed parts has no data for a body.
  after.changes =
      clean_up(after.model, context.options,
               {context.runtime, context.budget.until(Phase::Cleanup), source.fold_bytes,
                validator.can_check(), source.wants_plain_nodes && validator.can_check()});
  if (after.changes.empty()) return after;
  if (static_cast<double>(onnx_io::file_bytes(after.model)) > source.max_bytes)
    return {.model = model, .fault = "would exceed --max-growth"};
  const Judgement judged = validator.judge_cleanups(before, after.model);
  if (!judged.close_enough()) return {.model = model, .fault = judged.fault};
  after.error = judged.error;
  return after;
}

Prepared prepare(const Source& source, const Target& target, Validator& validator,
                 const Context& context) {
  const auto phase = context.budget.enter(Phase::Cleanup);
  Cleaned cleaned = cleaned_up(source.start, source, validator, context);
  Cleaned plain = with_plain_nodes(cleaned, source, validator, context);
  spare_work(plain, source, validator, context);
  // ONNX Runtime is faster with fused nodes, unless work is skipped.
  if (source.wants_plain_nodes || !plain.skips.empty()) {
    cleaned = std::move(plain);
  } else {
    cleaned.withdrawn = std::move(plain.withdrawn);
  }
  Imported imported = target.import(source, cleaned.model, validator);
  return {std::move(imported), source, std::move(cleaned)};
}

}  // namespace tensormend
