// A match is found by the operators' kinds alone. Its symbols are then read off the e-nodes, and it
// counts if the left side, built with those values, is what was found.

#include <algorithm>
#include <limits>
#include <memory>
#include <ranges>
#include <utility>

#include "base/overloaded.h"
#include "optimizer/rules/audit/prove.h"
#include "optimizer/rules/rules.h"

namespace tensormend {
namespace {

constexpr NodeId kUnbound = std::numeric_limits<NodeId>::max();
constexpr size_t kMaxMatches = 20'000;

/// A match has an e-node for each operator of the left side, and an e-class for each variable.
class Matcher {
 public:
  Matcher(const TextRule& rule, const EGraph& graph)
      : rule_(rule), graph_(graph), match_(rule.patterns.size(), kUnbound) {}

  std::vector<Match> run() {
    next_result(0);
    return std::move(found_);
  }

 private:
  using Then = std::function<void()>;

  void next_result(size_t i) {
    if (i == rule_.left.size()) return found_.push_back(match_);
    const auto taken = [&](ClassId id) {
      return std::ranges::any_of(std::span(rule_.left).first(i), [&](size_t earlier) {
        return graph_.find(match_[earlier]) == id;
      });
    };
    for (const ClassId id : places_for(rule_.left[i])) {
      if (found_.size() >= kMaxMatches) return;
      if (!taken(id)) bind(rule_.left[i], id, [&] { next_result(i + 1); });
    }
  }

  /// A later result is looked for among the readers of what it shares with the earlier ones.
  [[nodiscard]] std::set<ClassId> places_for(size_t pattern) const {
    if (match_[pattern] != kUnbound) return {graph_.find(match_[pattern])};
    std::set<ClassId> places;
    for (const size_t operand : rule_.patterns[pattern].operands) {
      if (!reaches_bound(operand)) continue;
      for (const ClassId below : places_for(operand)) {
        for (const NodeId reader : graph_.parents(below)) places.insert(graph_.find(reader));
      }
      return places;
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const ENode& node = graph_.node(id);
      if (!node.children.empty() && node.term->as<Opaque>() == nullptr)
        places.insert(graph_.find(id));
    }
    return places;
  }

  [[nodiscard]] bool reaches_bound(size_t pattern) const {
    const std::vector<bool> below = rule_.beneath({pattern});
    return std::ranges::any_of(std::views::iota(size_t{0}, below.size()),
                               [&](size_t i) { return below[i] && match_[i] != kUnbound; });
  }

  void bind(size_t index, ClassId id, const Then& then) {
    const Pattern& pattern = rule_.patterns[index];
    if (match_[index] != kUnbound) {
      if (graph_.find(match_[index]) == graph_.find(id)) then();
      return;
    }
    if (pattern.is_variable()) {
      match_[index] = graph_.find(id);
      if (!std::holds_alternative<Weight>(pattern.op) || graph_.constant(id)) then();
    }
    for (const NodeId member : pattern.is_variable() ? std::span<NodeId>() : graph_.members(id)) {
      const auto& [term, children, sealed, banned] = graph_.node(member);
      if (sealed || term->op.index() != pattern.op.index() ||
          children.size() != pattern.operands.size()) {
        continue;
      }
      match_[index] = member;
      bind_all(pattern.operands, children, then);
      if (term->as<Add>() != nullptr || term->as<Mul>() != nullptr) {
        bind_all(pattern.operands, std::vector{children[1], children[0]}, then);
      }
    }
    match_[index] = kUnbound;
  }

  void bind_all(std::span<const size_t> patterns, std::span<const ClassId> ids, const Then& then) {
    if (found_.size() >= kMaxMatches) return;
    if (patterns.empty()) return then();
    bind(patterns.front(), ids.front(),
         [&] { bind_all(patterns.subspan(1), ids.subspan(1), then); });
  }

  const TextRule& rule_;
  const EGraph& graph_;
  Match match_;
  std::vector<Match> found_;
};

/// An operator's attributes that are numbers. A view's indices are taken at the origin.
std::map<std::string, Shape, std::less<>> numbers_of(const Node& node) {
  std::map<std::string, Shape, std::less<>> numbers;
  const Overloaded record{
      [&](const char* name, const int64_t& number) { numbers[name] = {number}; },
      [&](const char* name, const Shape& list) { numbers[name] = list; },
      [&](const char* name, const Indices& at) {
        numbers[name] = each(at, [&](const Index& i) { return i.evaluate(Position(kMaxRank)); });
      },
      [](const char* /*name*/, const auto& /*other*/) {}};
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.attributes(record); }) op.attributes(record);
      },
      node.op);
  return numbers;
}

/// By pattern. Null for those that are on the right only.
using Found = std::vector<Tensor>;

Given given_by(const TextRule& rule, const Found& found) {
  Given given;
  for (const auto& [pattern, term] : std::views::zip(rule.patterns, found)) {
    if (!term) continue;
    if (pattern.is_variable()) given.ranks[pattern.name] = term->shape.size();
    if (pattern.is_variable()) continue;
    for (const auto& [name, numbers] : numbers_of(*term)) {
      if (pattern.wildcards.contains(name)) given.lists[pattern.wildcards.at(name)] = numbers;
      if (!pattern.attributes.contains(name) || name == "at") continue;
      for (const auto& [expr, number] : std::views::zip(pattern.attributes.at(name), numbers)) {
        if (expr.kind() == Expr::Kind::Symbol) given.numbers[expr.name()] = number;
      }
    }
    if (pattern.wildcards.contains("function")) {
      given.functions[pattern.wildcards.at("function")] = *term->as<Pointwise>();
    }
  }
  return given;
}

/// Solves, one at a time, the equations that have one unknown.
Substitution read_symbols(const Case& subject, const Found& found) {
  std::vector<std::pair<Expr, int64_t>> equations;
  const auto equate = [&](const Exprs& exprs, const Shape& numbers) {
    for (const auto& [expr, number] : std::views::zip(exprs, numbers)) {
      equations.emplace_back(expr, number);
    }
  };
  Substitution origin;
  for (const Expr& axis : symbolic_coordinates(kMaxRank)) origin[axis.name()] = 0;
  for (const auto& [node, term] : std::views::zip(subject.tensors, found)) {
    if (!term) continue;
    equate(node->shape, term->shape);
    for (const auto& [name, numbers] : numbers_of(*term)) {
      if (node->attributes.contains(name))
        equate(substitute(node->attributes.at(name), origin), numbers);
    }
  }
  Substitution values;
  for (bool more = true; more;) {
    more = false;
    for (auto& [expr, number] : equations) {
      expr = substitute(expr, values);
      const std::set<std::string> unknowns = symbols_of(expr);
      const auto value =
          unknowns.size() == 1 ? solve_for(*unknowns.begin(), expr, number) : std::nullopt;
      if (value) more = values.emplace(*unknowns.begin(), *value).second;
    }
  }
  return values;
}

class Applier {
 public:
  explicit Applier(TextRule rule) : rule_(std::move(rule)) {}

  [[nodiscard]] const TextRule& rule() const { return rule_; }

  std::optional<Equation> operator()(const EGraph& graph, const Match& match) {
    Found found;
    Digest key;
    for (const auto& [pattern, id] : std::views::zip(rule_.patterns, match)) {
      found.push_back(id == kUnbound ? nullptr : graph.node(id).term);
      if (id == kUnbound) continue;
      key = key.then(pattern.is_variable() ? Digest::of(fmt::format("{}", found.back()->shape))
                                           : found.back()->op_digest);
    }
    // A model repeats its layers, so most matches have been seen before but for their e-classes.
    if (!sides_.contains(key)) sides_[key] = sides_for(found);
    std::optional<Equation> equation = sides_.at(key);
    if (!equation) return std::nullopt;
    for (const size_t result : rule_.left) equation->roots.push_back(match[result]);
    for (const auto& [pattern, id] : std::views::zip(rule_.patterns, match)) {
      if (pattern.is_variable()) equation->leaves[pattern.name] = id;
    }
    return equation;
  }

 private:
  [[nodiscard]] std::optional<Equation> sides_for(const Found& found) const {
    std::optional<Equation> sides;
    const auto visit = [&](Case subject) { return !(sides = sides_in(std::move(subject), found)); };
    for_each_case(rule_, given_by(rule_, found), kMaxRank, visit, [](auto) { return true; });
    return sides;
  }

  [[nodiscard]] std::optional<Equation> sides_in(Case subject, const Found& found) const try {
    const Substitution values = read_symbols(subject, found);
    if (!substitute(subject.condition, values).is(1)) return std::nullopt;
    const std::vector<Tensor> built = instantiate(subject.tensors, values);
    for (const auto& [own, term] : std::views::zip(built, found)) {
      if (term && (own->variable() != nullptr ? own->shape != term->shape
                                              : own->op_digest != term->op_digest)) {
        return std::nullopt;
      }
    }
    Equation sides;
    for (const size_t i : rule_.left) sides.left.push_back(built[i]);
    for (const size_t i : rule_.right) sides.right.push_back(built[i]);
    if (std::ranges::all_of(built, &Node::linear)) return sides;

    for (const auto& [name, value] : values) {
      subject.condition = subject.condition && equal(Expr::symbol(name), value);
    }
    const Deadline deadline(kSecondsToProve);
    Smt smt(deadline);
    return prove(subject, smt).proved ? std::optional(sides) : std::nullopt;
  } catch (const IrError&) {
    return std::nullopt;
  } catch (const OutOfTime&) {
    return std::nullopt;
  }

  static constexpr double kSecondsToProve = 2;

  TextRule rule_;
  std::map<Digest, std::optional<Equation>> sides_;
};

}  // namespace

Rule as_rule(TextRule text) {
  const auto applier = std::make_shared<Applier>(std::move(text));
  return {
      .name = applier->rule().name,
      .search = [=](const EGraph& graph) { return Matcher(applier->rule(), graph).run(); },
      .apply = [=](const EGraph& graph, const Match& match) { return (*applier)(graph, match); }};
}

}  // namespace tensormend
