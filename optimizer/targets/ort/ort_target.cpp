#include "optimizer/targets/ort/ort_target.h"

#include <expected>
#include <utility>

#include "onnx_io/dataflow.h"
#include "onnx_io/export.h"
#include "onnx_io/finite_guard.h"
#include "onnx_io/limits.h"
#include "onnx_io/write.h"
#include "optimizer/prepare/prepare.h"
#include "optimizer/prepare/structured_weights.h"
#include "optimizer/reference/observed_shapes.h"
#include "optimizer/report/layers.h"
#include "optimizer/search/estimate.h"
#include "optimizer/targets/ort/all_sizes.h"
#include "optimizer/targets/ort/shape_guard.h"

namespace tensormend {
namespace {

using onnx_io::Model;

/// Of what the rewrites save at the tuned size. With less, that size gets a branch of its own.
constexpr double kShareToKeep = 0.75;

/// Within a model a Reshape is free, but one that makes an output copies it.
void drop_final_reshape(onnx_io::Graph& graph) {
  if (graph.nodes.size() < 2 || !graph.nodes.back().is("Reshape")) return;
  graph.outputs = {{.name = graph.nodes.back().inputs[0], .type = {.element = ElementType::Float}}};
  graph.nodes.pop_back();
}

Artifact stand_in_model(const onnx_io::Import& import, const Tensor& program,
                        std::span<const size_t> /*nodes*/) {
  const NamedTensor output{"result", program};
  Model model = onnx_io::export_model({&output, 1}, import.model.opset(), onnx_io::stand_in_values);
  drop_final_reshape(model.graph);
  return model;
}

/// What the user should know before anything else: why the search cannot do all that it might.
std::vector<std::string> opening_notes(const Source& source, const Validator& validator) {
  std::vector<std::string> notes;
  if (!source.inputs.guessed.empty()) {
    notes.push_back(
        fmt::format("Add {} to tune the model, with the sizes that you run most. Its shapes are "
                    "dynamic, so it gets clean-ups only.",
                    as_options(source.inputs.guessed)));
  }
  if (!validator.can_run()) {
    notes.push_back(
        "Each change was checked on its own. The model was not checked or timed as a whole, "
        "because " +
        validator.obstacle());
  } else if (!validator.quick_to_load()) {
    notes.emplace_back(
        "The clean-ups were checked but not timed, because ONNX Runtime is slow to optimize so "
        "many nodes.");
  }
  if (!validator.sees_all_outputs()) {
    notes.emplace_back("Outputs that are not tensors of numbers were not compared.");
  }
  return chain(std::move(notes), notes_on_overridable_weights(source.original));
}

Delivery delivery_of(Candidate candidate, const Judgement& judged) {
  return {.artifact = std::move(candidate.artifact),
          .facts = {.race = judged.race, .error = judged.error}};
}

/// The cleaned model, unless that is wrong or slower.
Delivery without_rewrites(const Prepared& prepared, Validator& validator) {
  const Cleaned& cleaned = prepared.cleaned;
  Candidate candidate{cleaned.model};
  if (!validator.can_time()) return delivery_of(std::move(candidate), {.error = cleaned.error});
  Candidate& original = validator.original();
  std::string fault;
  if (!cleaned.changes.empty() || !cleaned.skips.empty()) {
    const Judgement judged =
        validator.judge(candidate, &original, Allowance::Cleanups, Stakes::Final);
    fault = judged.fault;
    if (judged.race && judged.pace == Pace::Slower)
      fault = fmt::format("runs at {:.2f}x", judged.race->speedup);
    if (fault.empty()) return delivery_of(std::move(candidate), judged);
  }
  const Judgement alone = validator.judge(original, &original, Allowance::Cleanups, Stakes::Final);
  Delivery delivery = delivery_of({prepared.source.original}, {.race = alone.race});
  delivery.cleanup_fault = fault;
  delivery.is_original = true;
  return delivery;
}

/// A fresh race, since the winner of several has had luck on its side.
std::expected<Delivery, std::string> with_rewrites(Candidate tuned, const Model& general,
                                                   const Prepared& prepared, Validator& validator) {
  const onnx_io::InputShapes& shapes = prepared.source.inputs.chosen;
  if (!shapes.empty()) {
    const Model model = std::get<Model>(std::exchange(tuned, {}).artifact);
    return behind_shape_guard(general, model, shapes, prepared.source.max_bytes, validator);
  }
  if (!validator.can_run()) return delivery_of(std::move(tuned), {});
  const Judgement judged =
      validator.judge(tuned, &validator.original(), Allowance::Rewrites, Stakes::Final);
  if (!judged.close_enough()) return std::unexpected("with it the model " + judged.fault);
  if (judged.pace != Pace::Faster) return std::unexpected("the gain is within the noise");
  return delivery_of(std::move(tuned), judged);
}

}  // namespace

std::vector<std::string> notes_on_overridable_weights(const Model& model) {
  const size_t overridable = model.graph.inputs.size() - model.required_inputs().size();
  if (overridable == 0 || model.lists_initializers()) return {};
  return {
      fmt::format("Initializers that are also inputs may be overridden, so the layers with those "
                  "{} are left alone. "
                  "Export without keep_initializers_as_inputs to have them rewritten.",
                  overridable)};
}

TargetTraits ort_traits(const OnnxRuntime& runtime) {
  return {.build = fmt::format("onnxruntime {}, {} threads", runtime.version(),
                               runtime.settings().threads),
          .device = runtime.hardware(),
          .blocks_channels = runtime.settings().provider == OnnxRuntime::Provider::Cpu,
          .estimate = estimate,
          // A program with more work may still reach a better kernel.
          .promising = 1.15,
          .spread = 1.8,
          // Its races need no compiler, so they can be more and longer.
          .least_saving = 0.001,
          .seconds_to_race = 1.2,
          .kept = 5,
          .rounds = 4,
          // Prices leave out much of what this runtime does between operators.
          .margins = {0.04, 0.2, -0.06},
          .excerpt = onnx_io::excerpt,
          .stand_in = stand_in_model};
}

Source OrtTarget::accept(Model model) const {
  const Options& options = context_.options;
  Source source{.given = model, .inputs = TestInputs::of(model, options)};
  if (options.fix_shapes) {
    if (!source.inputs.guessed.empty()) {
      throw InputError("--fix-shapes needs every shape; add {}", as_options(source.inputs.guessed));
    }
    model = onnx_io::with_input_shapes(std::move(model), std::exchange(source.inputs.chosen, {}));
  }
  onnx_io::enforce_limits(onnx_io::with_input_shapes(model, source.inputs.chosen));
  source.max_bytes = options.max_growth * static_cast<double>(onnx_io::file_bytes(model));
  source.original = source.start = model;
  return source;
}

Imported OrtTarget::import(const Source& source, const Model& cleaned, Validator& validator) const {
  if (context_.options.fix_shapes && validator.refused() &&
      !TestInputs::of(source.given, context_.options).chosen.empty() &&
      loads(source.given, context_.runtime)) {
    throw InputError("the shapes are not fixed, because with them {}", validator.obstacle());
  }
  const onnx_io::InputShapes& shapes = source.inputs.chosen;
  Imported imported{.traits = ort_traits(context_.runtime),
                    .searchable = source.inputs.guessed.empty(),
                    .is_original = shapes.empty() && validator.can_time(),
                    .notes = opening_notes(source, validator)};
  if (!imported.searchable) return imported;
  Model model = cleaned;
  imported.traits.max_bytes = source.max_bytes;
  if (!shapes.empty()) {
    model =
        cleaned_up(onnx_io::with_input_shapes(cleaned, shapes), source, validator, context_).model;
    imported.traits.max_bytes -= static_cast<double>(onnx_io::file_bytes(cleaned));
  }
  imported.import = onnx_io::import_model(
      std::move(model), validator.can_run() ? onnx_io::Rules::All : onnx_io::Rules::Trusted);
  if (!context_.options.skips(kStructure)) expose_structured_weights(imported.import);
  return imported;
}

Candidate OrtTarget::build(const Imported& imported, const Selection& selection,
                           onnx_io::DerivedWeights& weights) const {
  Model model = onnx_io::splice_behind_finite_guards(
      imported.import, selection.values, std::ref(weights),
      context_.options.compact ? onnx_io::Folding::AtLoad : onnx_io::Folding::Ahead);
  weights.release();
  const size_t bytes = onnx_io::file_bytes(model);
  return {std::move(model), bytes};
}

Delivery OrtTarget::deliver(const Prepared& prepared, Finalist finalist,
                            onnx_io::DerivedWeights& weights, Validator& validator) const {
  const auto& [runtime, database, options, observer, budget] = context_;
  const Selection& selection = finalist.decision.selection;
  std::expected<Delivery, std::string> tuned = std::unexpected("");
  std::optional<Delivery> general;
  if (!prepared.source.inputs.chosen.empty())
    general = for_all_sizes(prepared, selection, weights, validator, context_);
  if (!selection.empty() &&
      (!general || share_kept(general->selection, selection) < kShareToKeep)) {
    tuned = with_rewrites(
        finalist.built ? std::move(*finalist.built) : build(prepared, selection, weights),
        general ? std::get<Model>(general->artifact) : prepared.cleaned.model, prepared, validator);
  }
  if (tuned) tuned->selection = selection;
  if (!tuned && general) tuned = std::move(*general);
  Delivery delivery = tuned ? std::move(*tuned) : without_rewrites(prepared, validator);
  if (!tuned) delivery.objection = tuned.error();

  auto& result = std::get<Model>(delivery.artifact);
  Report& facts = delivery.facts;
  const size_t fixed =
      options.fix_shapes ? TestInputs::of(prepared.source.given, options).chosen.size() : 0;
  if (fixed > 0) {
    onnx_io::infer_output_shapes(result);
    if (validator.can_run()) observe_output_shapes(result, runtime, validator.feed());
    facts.cleanups["fix-shapes"] = static_cast<int>(fixed);
  }
  count_operators(result.graph, facts.operators_after);
  facts.threads = runtime.settings().threads;
  facts.hardware = runtime.hardware();
  facts.provider = runtime.provider();
  facts.checked = validator.can_run();
  if (!options.time_layers || !validator.can_time()) return delivery;
  try {
    const auto phase = budget.enter(Phase::Layers);
    // A guard would be one layer.
    const Model bare =
        tuned ? onnx_io::splice(prepared.import.model, selection.values, std::ref(weights))
              : result;
    const std::array both{&prepared.source.original, &bare};
    std::ranges::move(time_layers(both, runtime, validator.feed(), budget.until(Phase::Layers)),
                      facts.layers.begin());
  } catch (const std::exception& error) {
    facts.notes.push_back(untimed_layers_note(error));
  }
  return delivery;
}

}  // namespace tensormend
