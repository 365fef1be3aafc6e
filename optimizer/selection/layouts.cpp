#include "optimizer/selection/layouts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "onnx_io/dataflow.h"
#include "optimizer/search/estimate.h"

namespace tensormend {
namespace {

/// Each state can be had from the next.
enum class State : uint8_t {
  Blocked,  ///< By any means.
  Plain,
  MadeBlocked,  ///< By an operator that runs blocked.
  Fresh         ///< By a convolution, which can take on the next operator too.
};
constexpr size_t kStates = 4;

size_t in_state(ClassId id, State state) { return id * kStates + std::to_underlying(state); }

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::contains(names, name);
}

class Layouts {
 public:
  Layouts(const ExtractionProblem& plain, const ModelEGraph& egraph, CostModel& costs)
      : plain_(plain), egraph_(egraph), costs_(costs) {
    for (const auto& [name, reads] : onnx_io::count_reads(egraph.import->model.graph)) {
      if (reads > 1 && egraph.classes.contains(name))
        shared_.insert(egraph.graph.find(egraph.classes.at(name)));
    }
    problem.max_size = plain.max_size;
    for (const size_t root : plain.roots) problem.roots.push_back(in_state(root, State::Plain));
    for (NodeId id = 0; id < plain.options.size(); ++id) {
      if (std::isfinite(plain.options[id].cost)) add_forms(id);
      if (egraph.graph.find(id) == id && is_images(id)) add_changes(id);
    }
  }

  /// Empty if an e-class was made in two ways, and keeping one of them closes a cycle.
  [[nodiscard]] std::optional<Choices> resolve(const Choices& choices) const {
    std::vector<size_t> picked(plain_.options.size());
    for (const State state : {State::Fresh, State::MadeBlocked, State::Plain}) {
      for (const auto& [eclass, option] : choices) {
        const std::optional<NodeId> source = sources_[option];
        if (source && eclass == in_state(eclass / kStates, state))
          picked[eclass / kStates] = *source;
      }
    }
    Walk walk = follow(plain_, picked, plain_.roots);
    return walk.cycles.empty() ? std::optional(std::move(walk.reached)) : std::nullopt;
  }

  ExtractionProblem problem;

 private:
  [[nodiscard]] bool is_images(ClassId id) const {
    const Node& term = *egraph_.graph.node(id).term;
    return term.shape.size() == 4 && !term.constant && costs_.megabytes_of(term) == 0;
  }

  /// E-node `id` in the state `result`, with its first children in the states `operands`.
  void add(NodeId id, State result, const std::vector<State>& operands, bool fused = false) {
    ExtractionProblem::Option option = plain_.options[id];
    option.eclass = in_state(option.eclass, result);
    if (fused && !egraph_.graph.node(id).sealed) option.cost = 0;
    for (size_t i = 0; i < option.children.size(); ++i) {
      const State state = i < operands.size() ? operands[i] : State::Plain;
      if (state == State::Fresh && shared_.contains(option.children[i])) return;
      option.children[i] = in_state(option.children[i], state);
    }
    problem.options.push_back(std::move(option));
    sources_.emplace_back(id);
  }

  void add_forms(NodeId id) {
    using enum State;
    const ENode& node = egraph_.graph.node(id);
    const Node* meaning = node.children.empty() ? nullptr : costs_.meaning_of(*node.term);
    const auto* source = node.term->as<Opaque>();
    if (meaning != nullptr && runs_blocked(*meaning)) return add(id, Fresh, {Blocked});
    if (source != nullptr && is_images(id) &&
        is_one_of(source->type, {"MaxPool", "AveragePool", "GlobalAveragePool"})) {
      return add(id, MadeBlocked, {Blocked});
    }
    add(id, Plain, {});
    if (meaning == nullptr) return;
    if (makes_channels_first(*meaning)) add(id, MadeBlocked, {});
    if (makes_channels_last(*meaning)) add(id, Plain, {MadeBlocked});
    if (!std::ranges::all_of(node.children, [&](ClassId child) { return is_images(child); }))
      return;
    const auto* function = meaning->as<Pointwise>();
    const auto* concat = meaning->as<Concat>();
    const bool sum = meaning->as<Add>() != nullptr && node.children.size() == 2;
    if (function != nullptr) add(id, MadeBlocked, {Fresh}, true);
    if (sum) add(id, Fresh, {Fresh, MadeBlocked}, true);
    if (sum) add(id, Fresh, {MadeBlocked, Fresh}, true);
    if (sum || (concat != nullptr && concat->axis == 1) ||
        (function != nullptr && is_one_of(function->function, {"Relu", "Sigmoid", "Tanh"}))) {
      add(id, MadeBlocked, std::vector(node.children.size(), MadeBlocked));
    }
  }

  void add_changes(ClassId id) {
    using enum State;
    const double reorder = costs_.reorder_ms(egraph_.graph.node(id).term->shape);
    for (const auto& [to, from, cost] : {std::tuple(Blocked, Plain, reorder),
                                         {Blocked, MadeBlocked, 0},
                                         {Plain, MadeBlocked, reorder},
                                         {MadeBlocked, Fresh, 0}}) {
      problem.options.push_back({in_state(id, to), cost, {in_state(id, from)}});
      sources_.emplace_back();
    }
  }

  const ExtractionProblem& plain_;
  const ModelEGraph& egraph_;
  CostModel& costs_;
  std::set<ClassId> shared_;                    // values that the model reads more than once
  std::vector<std::optional<NodeId>> sources_;  // by option; empty for a change of state
};

}  // namespace

std::optional<Extraction> extract_in_context(const ExtractionProblem& plain,
                                             const ModelEGraph& egraph, CostModel& costs,
                                             const Deadline& deadline, Extractor method) {
  if (costs.has_layouts()) {
    const Layouts layouts(plain, egraph, costs);
    if (const std::optional<Extraction> found = extract(layouts.problem, deadline, method)) {
      if (std::optional<Choices> choices = layouts.resolve(found->choices))
        return Extraction{std::move(*choices), found->cost, found->bound};
    }
  }
  return extract(plain, deadline, method);
}

}  // namespace tensormend
