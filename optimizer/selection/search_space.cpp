#include "optimizer/selection/search_space.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "mltp/build.h"
#include "onnx_io/write.h"
#include "optimizer/rules/rules.h"
#include "optimizer/selection/layouts.h"
#include "optimizer/selection/tree_search.h"

namespace tensormend {
namespace {

constexpr double kForbidden = std::numeric_limits<double>::infinity();
/// In milliseconds, for each new operator, so that the model's own nodes win ties.
constexpr double kToll = 1e-4;
/// The weights may grow to this and twice their size. A runtime holds about three copies while it
/// loads a model, so that keeps the search under 1 GB and six times the original.
constexpr double kFreeMegabytes = 230;

/// A very large model leaves no room for more than this.
constexpr double kMostAddedMegabytes = 800;

/// Each pair of neighbouring mutants costs the view rules some proofs. So only a piece's leaders
/// get those, unless their lead is so narrow that cancelled views may decide.
constexpr int64_t kLeaders = 3;
constexpr double kNarrowLead = 1.3;

double room_for_weights(const CostCache& cache, const Options& options) {
  const double original = 1e-6 * static_cast<double>(onnx_io::weight_bytes(cache.import.model));
  const double room = original + std::min(kFreeMegabytes + original, kMostAddedMegabytes);
  return options.compact ? room : std::min(room, 1e-6 * cache.traits.max_bytes);
}

}  // namespace

SearchSpace::SearchSpace(std::span<const PieceMutants> mutants, bool with_rules, CostCache& cache,
                         const Context& context)
    : import_(cache.import),
      context_(context),
      with_rules_(with_rules && !cache.traits.all_sizes),
      pricing_rounds_(cache.traits.pricing_rounds),
      max_megabytes_(room_for_weights(cache, context.options)),
      costs_(cache),
      egraph_(cache.import) {
  const auto phase = context.budget.enter(Phase::Rules);
  const Options& options = context.options;
  std::vector<Replacement> spare;
  for (const PieceMutants& found : mutants) {
    for (const auto& [rank, mutant] : std::views::enumerate(found.fastest)) {
      if (!mutant.proof.equal()) continue;
      const bool leads = rank < kLeaders || found.fastest.front().race.speedup < kNarrowLead;
      for (const Piece& piece : found.group.pieces) {
        Replacement replacement = Replacement::of(import_, found.group, piece, mutant);
        if (replacement.is_permitted(import_))
          (leads ? replacements_ : spare).push_back(std::move(replacement));
      }
    }
  }
  leaders_ = replacements_.size();
  replacements_.append_range(spare);
  costs_.appraise(replacements_, context.budget.until(Phase::Extraction));
  const std::vector<Rule> exact = with_rules_ ? exact_rules(options) : std::vector<Rule>();
  std::vector<Rule> views = cache.traits.copies_views ? view_rules() : std::vector<Rule>();
  std::erase_if(views, [&](const Rule& rule) { return options.skips(rule.name); });
  const Deadline deadline = context.budget.until(Phase::Rules);
  if (options.strategy == Strategy::Saturation) {
    grow_by_saturation(exact, views, deadline);
  } else {
    grow_by_tree_search(exact, views, deadline.share(0.5));
  }
  contested_ = egraph_.contested();
  if (std::ranges::any_of(mutants, &PieceMutants::cut_short))
    egraph_.stop_reason = StopReason::TimeLimit;
}

size_t SearchSpace::room_in(const ModelEGraph& egraph) const {
  const size_t limit = context_.options.node_limit;
  return limit - std::min(egraph.graph.size() - egraph.first_new, limit);
}

bool SearchSpace::add_mutants(ModelEGraph& egraph,
                              const std::function<bool(size_t)>& wanted) const {
  std::set<size_t> present(std::from_range, std::views::values(egraph.heads));
  bool added = false;
  for (size_t i = 0; i < replacements_.size(); ++i) {
    if (present.contains(i) || !wanted(i)) continue;
    added |= egraph.add(replacements_[i], i, room_in(egraph));
  }
  return added;
}

void SearchSpace::grow_by_saturation(std::span<const Rule> exact, std::span<const Rule> views,
                                     const Deadline& deadline) {
  const Prover prove(context_.database, context_.options.seed, deadline);
  egraph_.run(exact, false, {.new_nodes = room_in(egraph_), .deadline = deadline.share(0.5)},
              prove);
  add_mutants(egraph_, [&](size_t i) { return i < leaders_; });
  egraph_.run(views, true, {.new_nodes = room_in(egraph_), .deadline = deadline}, prove);
  add_mutants(egraph_, [&](size_t i) { return i >= leaders_; });
}

void SearchSpace::grow_by_tree_search(std::span<const Rule> exact, std::span<const Rule> views,
                                      const Deadline& deadline) {
  constexpr double kSecondsToJudge = 0.3;
  const Prover prove(context_.database, context_.options.seed, deadline);
  const size_t rules = exact.size() + views.size();
  const std::vector names(std::from_range, std::views::keys(mutant_names()));
  const auto play = [&](ModelEGraph& egraph, size_t move) {
    if (move >= rules) {
      return add_mutants(
          egraph, [&](size_t i) { return replacements_[i].rewrite.name == names[move - rules]; });
    }
    const bool tidy = move >= exact.size();
    const Rule& rule = tidy ? views[move - exact.size()] : exact[move];
    return room_in(egraph) > 0 && egraph.run({&rule, 1}, tidy,
                                             {.rounds = 1,
                                              .new_nodes = room_in(egraph),
                                              .matches = context_.options.node_limit,
                                              .deadline = deadline},
                                             prove);
  };
  const auto cost = [&](const ModelEGraph& egraph) {
    const std::optional<Extraction> found = cheapest(egraph, {}, Deadline(kSecondsToJudge));
    return found ? found->cost : kForbidden;
  };
  egraph_ = TreeSearch<ModelEGraph>({rules + names.size(), play, cost}, context_.options.seed)
                .run(egraph_, deadline);
  // Each move is one round, so the reason of the last says nothing about the whole.
  if (egraph_.stop_reason != StopReason::NodeLimit)
    egraph_.stop_reason = deadline.passed() ? StopReason::TimeLimit : StopReason::Saturated;
}

std::string_view SearchSpace::why_unused(const std::string& rule) const {
  if (!with_rules_) return "rules need a run of the whole model";
  if (std::ranges::contains(egraph_.rewrites, rule, &Application::rule))
    return "it measures no faster";
  if (egraph_.unproved.contains(rule)) return "no match of it could be proved at its real shapes";
  if (stop_reason() >= StopReason::NodeLimit) return "the search met a limit first";
  return context_.options.strategy == Strategy::Saturation
             ? "it matches nothing that it would change"
             : "the tree search found no gain in it";
}

double SearchSpace::price(const ModelEGraph& egraph, NodeId id, double optimism) {
  const ENode& node = egraph.graph.node(id);
  if (const auto head = egraph.heads.find(id); head != egraph.heads.end())
    return replacements_[head->second].ms_inside;
  if (node.banned) return kForbidden;
  return node.sealed && !node.children.empty() ? 0 : costs_.of(node, optimism);
}

std::optional<Extraction> SearchSpace::cheapest(const ModelEGraph& egraph, const Terms& terms,
                                                const Deadline& deadline) {
  const EGraph& graph = egraph.graph;
  ExtractionProblem problem{.max_size = std::min(max_megabytes_, terms.exclusions.max_megabytes)};
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& term = *graph.node(id).term;
    auto& option = problem.options.emplace_back(graph.find(id), price(egraph, id, terms.optimism));
    if (term.as<Opaque>() == nullptr && !graph.node(id).children.empty()) option.cost += kToll;
    if (terms.measured_only && !graph.node(id).sealed && term.as<Opaque>() == nullptr &&
        !costs_.known(graph.node(id)))
      option.cost = kForbidden;
    option.size = costs_.megabytes_of(term);
    for (const ClassId child : graph.node(id).children)
      option.children.push_back(graph.find(child));
  }
  for (const Application& application : egraph.rewrites) {
    const bool excluded = terms.exclusions.rules.contains(application.rule);
    for (const NodeId id : application.made) {
      problem.options[id].cost *= 1 + std::max(terms.margin, 0.0);
      if (excluded && !graph.node(id).children.empty()) problem.options[id].cost = kForbidden;
    }
  }
  for (const auto& [head, replacement] : egraph.heads) {
    double& cost = problem.options[head].cost;
    cost = terms.exclusions.mutants.contains(replacements_[replacement].program->digest)
               ? kForbidden
               : std::max(cost + terms.margin * replacements_[replacement].rewrite.ms_before, 0.0);
  }
  for (const NodeId id : egraph.idle_lowerings()) problem.options[id].cost = kForbidden;
  for (const ClassId root : egraph.roots) problem.roots.push_back(graph.find(root));
  return extract_in_context(problem, egraph, costs_, deadline, context_.options.extractor);
}

std::vector<const ENode*> SearchSpace::unpriced(const Choices& choices) const {
  std::vector<const ENode*> nodes;
  for (const auto& [eclass, id] : choices) {
    const ENode& node = egraph_.graph.node(id);
    // A node that nothing contests is in every program, whatever it costs.
    const bool certain = node.term->as<Opaque>() != nullptr && !contested_.contains(eclass);
    if (!node.sealed && !certain && !costs_.known(node)) nodes.push_back(&node);
  }
  return nodes;
}

Selection SearchSpace::select(double margin, const Exclusions& exclusions) {
  constexpr double kOptimism = 0.25;

  constexpr double kLeastSeconds = 0.2;
  constexpr double kMostSeconds = 4;
  if (egraph_.heads.empty() && egraph_.rewrites.empty()) return {};
  const auto phase = context_.budget.enter(Phase::Extraction);
  const Deadline deadline = context_.budget.until(Phase::Extraction);
  for (int batch = 0;; ++batch) {
    if (deadline.passed()) egraph_.stop_reason = StopReason::TimeLimit;
    const bool last = batch == pricing_rounds_ || deadline.passed();
    const Deadline to_extract(std::clamp(deadline.remaining() / 2, kLeastSeconds, kMostSeconds));
    const std::optional<Extraction> found =
        cheapest(egraph_, {margin, last ? 1 : kOptimism, exclusions, last}, to_extract);
    if (!found) return {};
    context_.observer.detail(
        fmt::format("Extracted from {} e-nodes in {:.1f} s: {:.2f} ms, with a gap of {:.1f}%",
                    egraph_.graph.size(), to_extract.elapsed(), found->cost, 100 * found->gap()));
    const std::vector<const ENode*> open = unpriced(found->choices);
    if (last || open.empty()) return selection_for(*found);
    costs_.measure(open, deadline);
  }
}

Tensor SearchSpace::program_for(ClassId id, const Choices& choices,
                                std::unordered_map<ClassId, Tensor>& built) const {
  if (built.contains(id)) return built.at(id);
  const auto& [term, children, sealed, banned] = egraph_.graph.node(choices.at(id));
  if (const auto* source = term->as<Opaque>()) {
    const onnx_io::Node& node = import_.model.graph.nodes[source->node];
    return input(node.outputs[source->output], term->shape);
  }
  std::vector<Tensor> operands;
  for (const ClassId child : children) {
    operands.push_back(program_for(egraph_.graph.find(child), choices, built));
  }
  if (children.empty()) return term;
  return built[id] = make(term->op, std::move(operands));
}

Rewrite SearchSpace::use_of(const std::string& rule, const Choices& choices) {
  const auto chosen = [&](NodeId id) {
    const auto found = choices.find(egraph_.graph.find(id));
    return found != choices.end() && found->second == id;
  };
  Rewrite use{.parameters = "exact rule", .proof = {.kind = Verdict::Kind::Equal}};
  std::set<size_t> nodes;
  for (const Application& application : egraph_.rewrites) {
    // A rule that makes nothing has joined two e-classes, and is in use wherever they are.
    if (application.rule != rule ||
        !(application.made.empty() ? choices.contains(egraph_.graph.find(application.roots.front()))
                                   : std::ranges::any_of(application.made, chosen)))
      continue;
    use.name = rule;
    use.proof.add(application.proof);
    for (const NodeId id : application.made) use.ms_after += chosen(id) ? price(egraph_, id, 1) : 0;
    for (Match pending = application.match; !pending.empty();) {
      const NodeId matched = pending.back();
      pending.pop_back();
      // What an earlier rule made stands for the nodes that this rule matched.
      const auto made_it = [&](const Application& other) {
        return std::ranges::contains(other.made, matched);
      };
      const auto earlier = std::ranges::find_if(egraph_.rewrites, made_it);
      if (earlier != egraph_.rewrites.end() && &*earlier < &application && !chosen(matched))
        pending.append_range(earlier->match);
      for (const NodeId id : egraph_.graph.members(matched)) {
        const auto* source = egraph_.graph.node(id).term->as<Opaque>();
        if (source != nullptr && !chosen(id) && nodes.insert(source->node).second)
          use.ms_before += price(egraph_, id, 1);
      }
    }
  }
  const std::vector<size_t> replaced(std::from_range, nodes);
  use.piece = describe_nodes(import_, replaced);
  use.nodes = node_names(import_, replaced);
  return use;
}

Selection SearchSpace::selection_for(const Extraction& extraction) {
  const Choices& choices = extraction.choices;
  Selection selection{.gap = extraction.gap()};
  std::set<NodeId> operators;
  for (const auto& [eclass, id] : choices) {
    const ENode& node = egraph_.graph.node(id);
    selection.megabytes += costs_.megabytes_of(*node.term);
    if (!node.children.empty()) operators.insert(id);
  }
  for (const NodeId id : operators) {
    if (egraph_.heads.contains(id))
      selection.mutants.push_back(replacements_[egraph_.heads.at(id)]);
  }
  for (const Application& application : chain(egraph_.rewrites, egraph_.tidyings)) {
    for (const NodeId id : application.made) {
      if (operators.contains(id)) ++selection.rules[application.rule];
    }
  }
  for (const std::string& rule :
       std::set(std::from_range, std::views::transform(egraph_.rewrites, &Application::rule))) {
    if (Rewrite use = use_of(rule, choices); !use.name.empty())
      selection.rule_uses.push_back(std::move(use));
  }
  if (selection.empty()) return {};
  std::unordered_map<ClassId, Tensor> built;
  for (const auto& [name, id] : egraph_.classes) {
    if (!choices.contains(egraph_.graph.find(id))) continue;
    const Tensor program = program_for(egraph_.graph.find(id), choices, built);
    const auto* same = program->as<Input>();
    if (same == nullptr || same->name != name) selection.values.push_back({name, program});
  }
  return selection;
}

}  // namespace tensormend
