#include "optimizer/selection/decision.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "cache/table.h"
#include "mltp/parse.h"
#include "mltp/print.h"
#include "onnx_io/dataflow.h"
#include "optimizer/rules/text_rule.h"
#include "optimizer/search/json_forms.h"

namespace tensormend {

// Found through `Node`.
void to_json(nlohmann::json& json, const Tensor& program) {
  if (program) json = {to_text(program), program->digest.hex()};
}

void from_json(const nlohmann::json& json, Tensor& program) {
  if (json.is_null()) return;
  program = parse(json.at(0).get<std::string>());
  if (program->digest.hex() != json.at(1).get<std::string>())
    throw InputError("its text is another program's");
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NamedTensor, name, tensor)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rewrite, name, parameters, piece, nodes, wrong_fraction,
                                   corrected_fraction, proof, ms_before, ms_after, shape, wrong,
                                   corrected)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Withdrawal, rewrite, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Replacement, nodes, output, program, rewrite, made)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Selection, values, mutants, rule_uses, rules, gap)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunnerUp, outputs, nodes, mutants)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Decision, selection, runners_up, withdrawn, stop_reason, e_nodes,
                                   notes, for_these_weights, depth)

StoredDecision::StoredDecision(const CostCache& costs, bool with_rules, const Measurer& measurer,
                               const Context& context)
    : import_(costs.import),
      inputs_(context.options.inputs),
      measurer_(measurer),
      database_(context.database),
      target_(native::target_name(costs.traits.build, costs.traits.device)),
      depth_(context.options.depth()) {
  const Options& options = context.options;
  const onnx_io::Model& model = costs.import.model;
  std::string text =
      fmt::format("{} {} {} {} {} {} {} {} {} {}", model.opset(),
                  with_rules && !costs.traits.all_sizes, options.skip, options.tolerance,
                  options.max_growth, options.compact, options.seed, options.node_limit,
                  std::to_underlying(options.strategy), std::to_underlying(options.extractor));
  text += fmt::format(" {} {}", options.fix_shapes, options.input_shapes);
  for (const auto& rule : options.rules)
    text += fmt::format(" {:?} {}", rule->name, rule->source.hex());
  for (const auto& output : model.graph.outputs) text += fmt::format(" {:?}", output.name);
  for (const auto& [node, lowering] : std::views::zip(model.graph.nodes, costs.import.lowerings)) {
    text += fmt::format("\n{:?} {:?} {} {} {}", node.name, node.op_type, reads_of(node),
                        node.outputs, lowering ? lowering->digest.hex() : "");
    for (const std::string& output : node.outputs)
      text += fmt::format(" {}", costs.import.ir_shape(output));
  }
  subject_ = Digest::of(text).then(measurer.series().value_or(Digest()));
}

Digest StoredDecision::subject_with_weights() const {
  std::map<std::string_view, Digest> weights;
  for (const auto& [name, constant] : import_.constants) weights[name] = constant.array.digest();
  for (const auto& [name, data] : inputs_) weights[name] = data.digest();
  return std::ranges::fold_left(std::views::values(weights), subject_, &Digest::then);
}

std::optional<Decision> StoredDecision::recall() const try {
  const Table<Decision> decisions{database_, "decision", target_};
  std::optional<Decision> found =
      decisions.find(subject_with_weights()).or_else([&] { return decisions.find(subject_); });
  if (found && found->depth < depth_) found.reset();
  return found;
} catch (const InputError&) {
  return std::nullopt;
}

void StoredDecision::remember(Decision decision) const {
  decision.depth = depth_;
  if (measurer_.series() || (measurer_.steady() && decision.stop_reason != StopReason::TimeLimit))
    Table<Decision>{database_, "decision", target_}.store(
        decision.for_these_weights ? subject_with_weights() : subject_, decision);
}

}  // namespace tensormend
