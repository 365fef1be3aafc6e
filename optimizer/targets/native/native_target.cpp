#include "optimizer/targets/native/native_target.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "compiler/assemble.h"
#include "compiler/backends.h"
#include "compiler/frontend/from_model.h"
#include "compiler/tuner/try_out.h"
#include "onnx_io/finite_guard.h"
#include "onnx_io/limits.h"
#include "onnx_io/parts.h"
#include "onnx_io/symbolic_import.h"
#include "onnx_io/write.h"
#include "optimizer/pipeline.h"
#include "optimizer/prepare/dynamic_import.h"
#include "optimizer/prepare/prepare.h"
#include "optimizer/prepare/structured_weights.h"
#include "optimizer/reference/observed_shapes.h"
#include "optimizer/targets/native/bodies.h"
#include "optimizer/targets/native/delivery.h"
#include "optimizer/targets/native/library_builder.h"
#include "optimizer/targets/native/library_parts.h"
#include "optimizer/targets/native/partition.h"
#include "optimizer/targets/native/plain_path.h"
#include "optimizer/targets/native/plan_builder.h"
#include "optimizer/targets/native/probes.h"
#include "optimizer/targets/native/zero_points.h"
#include "optimizer/targets/ort/ort_target.h"

namespace tensormend {
namespace {

using onnx_io::Model;

constexpr size_t kFoldBytes = 16 << 20;
/// Every ONNX Runtime that takes the opset of `blank_model` takes this.
constexpr int64_t kNewestIrVersion = 10;

/// A file that is newer than ONNX Runtime, and has only operators that are understood, means the
/// same in an opset that it takes.
Model loadable(Model model, const OnnxRuntime& runtime) {
  const Model older = onnx_io::blank_model(model.opset());
  if ((model.opset() == older.opset() && model.ir_version <= kNewestIrVersion) ||
      std::ranges::any_of(model.graph.nodes, &onnx_io::Node::opaque) || loads(model, runtime)) {
    return model;
  }
  model.ir_version = std::min(model.ir_version, kNewestIrVersion);
  for (onnx_io::Opset& opset : model.opsets) {
    if (opset.domain.empty() || opset.domain == "ai.onnx") opset.version = older.opset();
  }
  return model;
}

/// Throws InputError unless each input has been given a shape.
Model at_one_shape(const Model& model, const TestInputs& inputs) {
  if (!inputs.guessed.empty()) {
    throw InputError("this result is for one shape; add {}, with the sizes that you run",
                     as_options(inputs.guessed));
  }
  return onnx_io::with_input_shapes(model, inputs.chosen);
}

/// The search sees the typical sizes, and only those families that can be written for all.
void search_at_typical_sizes(Imported& imported, const Prover& prove, Wrapping wrapping) {
  imported.generalizer = std::make_shared<Generalizer>(imported.import, prove);
  imported.import = at_typical_sizes(std::move(imported.import));
  imported.traits.all_sizes = true;
  for (const auto& [name, dynamic] : mutant_names()) {
    // Strassen saves little for the weights that it adds, and a plan keeps its mutants on few rows.
    if (!dynamic || (name == "strassen" && wrapping == Wrapping::Plan))
      imported.traits.futile_families.emplace_back(name);
  }
}

}  // namespace

Source accept_for_kernels(Model model, const Context& context, Wrapping wrapping, bool one_shape) {
  // A model that is written must not grow, and keeps the inputs that it has.
  const bool plan = wrapping == Wrapping::Plan;
  Source source{.given = loadable(with_parts_inlined(std::move(model)), context.runtime),
                .fold_bytes = plan ? kFoldBytes : 0,
                .wants_plain_nodes = true,
                .is_for_plan = plan};
  source.inputs = TestInputs::of(source.given, context.options);
  // Kernels are made for the defaults.
  for (const onnx_io::StoredTensor& tensor : source.given.graph.initializers)
    source.inputs.data.erase(tensor.name);
  source.original = plan ? native::frozen(source.given) : source.given;
  source.start = without_finite_guards(source.original);
  const bool overridable = source.original.graph.inputs.size() != source.given.graph.inputs.size();
  if (one_shape || overridable) source.start = at_one_shape(source.start, source.inputs);
  onnx_io::enforce_limits(onnx_io::with_input_shapes(source.start, source.inputs.shapes()));
  source.max_bytes = HUGE_VAL;
  return source;
}

NativeTarget::NativeTarget(const native::Deployment& deployment, const native::Backend& backend,
                           Measurer& measurer, const Context& context, Wrapping wrapping)
    : deployment_(deployment),
      backend_(backend),
      measurer_(measurer),
      context_(context),
      wrapping_(wrapping) {
  // Better now than after the search.
  if (deployment.seconds_to_tune > 0) native::tuner::require_runner(deployment.runner);
}

Source NativeTarget::accept(Model model) const {
  // The tuner and other machines measure static kernels only.
  const bool one_shape =
      context_.options.fix_shapes || !deployment_.jobs.empty() || deployment_.seconds_to_tune > 0;
  return accept_for_kernels(std::move(model), context_, wrapping_, one_shape);
}

Imported NativeTarget::import(const Source& source, const Model& cleaned,
                              Validator& validator) const {
  const bool remote = !deployment_.jobs.empty();
  const bool can_fall_back = !remote && backend_.falls_back && !validator.refused();
  if (!validator.can_check() && measurer_.has_device() && !can_fall_back)
    throw InputError("nothing is written, since no kernel could be checked: {}",
                     validator.obstacle());
  Imported imported{.searchable = validator.can_run() && measurer_.has_device()};
  onnx_io::Import& import = imported.import;
  const bool plan = wrapping_ == Wrapping::Plan;
  if (auto dynamic = import_for_all_sizes(
          source, cleaned, validator, context_,
          [&](const onnx_io::Import& found) { return !plan || native::is_wholly_native(found); })) {
    import = std::move(dynamic->import);
    imported.survey = std::move(dynamic->survey);
  } else {
    // A library must keep the shapes that its model takes.
    const Model model =
        plan && is_dynamic(cleaned)
            ? cleaned_up(at_one_shape(cleaned, source.inputs), source, validator, context_).model
            : cleaned;
    import = validator.can_check() && !is_dynamic(model)
                 ? import_with_observed_shapes(model, context_.runtime, validator.feed())
                 : import_model(model, onnx_io::Rules::Trusted);
  }
  if (plan) {
    if (!backend_.falls_back) native::leave_to_ort(import, native::nodes_on_bytes(import));
    native::require_kernels(import, backend_);
  } else {
    context_.budget.leave_for_bodies(native::share_in_bodies(cleaned.graph));
    native::leave_to_ort(import, native::nodes_unfit_for_a_library(import));
    imported.notes = notes_on_overridable_weights(source.original);
    if (const size_t count = validator.nodes_to_leave_alone(import); count > 0) {
      native::leave_to_ort(import, std::vector(std::from_range, std::views::iota(0UZ, count)));
      imported.notes.push_back(fmt::format(
          "ONNX Runtime runs the first {} nodes, whose rounding the model amplifies.", count));
    }
  }
  if (!source.inputs.guessed.empty()) {
    imported.notes.push_back(
        fmt::format("It is tuned for {}. Give the sizes that you run most, if they are others.",
                    as_options(source.inputs.guessed)));
  }
  if (!source.inputs.chosen.empty() && !is_dynamic(import.model))
    imported.notes.push_back(
        fmt::format("The result takes only the shapes of {}.", as_options(source.inputs.chosen)));
  imported.traits = native::native_traits(import, backend_);
  imported.traits.max_bytes =
      context_.options.max_growth * static_cast<double>(onnx_io::file_bytes(import.model));
  if (remote) imported.traits.pricing_rounds = 2;
  if (validator.can_check() && !validator.can_run())
    imported.notes.push_back("The result was not timed, because " + validator.obstacle());
  if (!validator.can_check()) return imported;

  if (backend_.falls_back) share_with_ort(imported);
  if (!context_.options.skips(kStructure)) expose_structured_weights(import);
  if (backend_.falls_back) try_plain_kernels(imported, validator);
  if (import.dynamic())
    search_at_typical_sizes(
        imported,
        Prover(context_.database, context_.options.seed, context_.budget.until(Phase::Validation)),
        wrapping_);
  return imported;
}

void NativeTarget::share_with_ort(Imported& imported) const {
  onnx_io::Import& import = imported.import;

  const Prover prove(context_.database, context_.options.seed,
                     context_.budget.until(Phase::Cleanup));
  native::leave_to_ort(import, native::lower_to_phases(import, prove));
  imported.notes.append_range(native::prove_zero_points(import, prove));
  if (import.dynamic() && wrapping_ == Wrapping::Library)
    native::leave_to_ort(import, native::nodes_outside_worthy_parts(import, imported.traits));
}

void NativeTarget::try_plain_kernels(Imported& imported, Validator& validator) const {
  onnx_io::Import& import = imported.import;
  if (!deployment_.jobs.empty()) {
    // A node that disagrees does so on any processor, and finding it takes many questions.
    const native::Backend here = native::make_backend(
        {.threads = context_.runtime.settings().threads, .compiler = deployment_.compiler},
        native::platform_of("cpu").describe(), context_.database);
    onnx_io::DerivedWeights weights(import);
    const auto draft = [&](const onnx_io::Import& cut) {
      return draft_plan(here, cut, {}, weights);
    };
    imported.notes.append_range(
        native::settle_disagreements(import, draft, validator, context_.budget.until(Phase::Search))
            .notes);
  }
  try {
    // Under a short limit these matter more than any mutant.
    const auto phase = context_.budget.enter(Phase::Kernels);
    const native::LoweredModule plain = lower_graph(
        wrapping_ == Wrapping::Plan ? native::graph_of(import) : native::graph_of_parts(import, {}),
        backend_);
    backend_.link(blueprint_of(plain, launches_of(plain), backend_.deriver.get()).kernels);
  } catch (const OutOfTime&) {
    imported.searchable = false;
  }
}

Candidate NativeTarget::build(const Imported& imported, const Selection& selection,
                              onnx_io::DerivedWeights& weights) const {
  const auto phase = context_.budget.enter(Phase::Kernels);
  Generalizer* generalize = imported.generalizer.get();
  const onnx_io::Import& import = generalize != nullptr ? generalize->import : imported.import;
  const std::vector<NamedTensor> values =
      generalize != nullptr ? (*generalize)(selection, imported.import).values : selection.values;
  return wrapping_ == Wrapping::Plan ? draft_plan(backend_, import, values, weights)
                                     : draft_library(backend_, import, values);
}

Delivery NativeTarget::deliver(const Prepared& prepared, Finalist finalist,
                               onnx_io::DerivedWeights& weights, Validator& validator) const {
  finalist.built.reset();
  const native::Toolchain toolchain{deployment_, backend_, measurer_, context_};
  Decision& decision = finalist.decision;
  if (prepared.generalizer) {
    decision.selection = (*prepared.generalizer)(decision.selection, prepared.import);
    decision.runners_up.clear();
  }
  const auto with = [&](native::KernelBuilder&& builder) {
    Delivery delivery = deliver_kernels(toolchain, builder, prepared, decision, validator);
    if (prepared.generalizer && delivery.objection.empty())
      delivery.objection = "it is not proved for other sizes";
    return delivery;
  };
  if (wrapping_ == Wrapping::Plan)
    return with(native::PlanBuilder(toolchain, prepared, weights, validator));
  Delivery delivery = with(native::LibraryBuilder(toolchain, prepared, weights, validator));
  add_bodies(delivery, prepared, validator, toolchain, [&](Model body, const Context& context) {
    const NativeTarget target(deployment_, backend_, measurer_, context, Wrapping::Library);
    auto [artifact, report] = run_pipeline(std::move(body), target, measurer_, context);
    return std::pair(std::get<ModelWithLibrary>(std::move(artifact)), std::move(report));
  });
  return delivery;
}

}  // namespace tensormend
