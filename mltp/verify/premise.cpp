#include "mltp/verify/premise.h"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "mltp/verify/splits.h"

namespace tensormend {
namespace {

/// A split into many parts is worth a question to Z3 first.
bool is_cheap(const Split& split) { return !split.empty() && split.size() <= 8; }
/// Paths multiply in a deep residual program. Past this many visits, the fallback is cheaper.
constexpr int kMaxVisits = 50'000;
constexpr size_t kMaxDepth = 500;

/// Follows one step along a progression backwards through a program, on every path. Each function
/// returns nothing where the premise holds, and otherwise the split to try next.
class Walk {
 public:
  Walk(int64_t count, Solver& solver) : count_(count), solver_(solver) {}

  /// `given` holds wherever this read counts. Variables from `next_id` on are unused.
  std::optional<Split> visit(const Node& node, const Indices& position, const Mask& given,
                             size_t next_id, size_t depth = 0) {
    if (++visits_ > kMaxVisits || depth > kMaxDepth) return singletons(count_);
    if (std::ranges::none_of(position, [](const Index& index) { return index.mentions(kStep); })) {
      return stands_still(node) ? std::nullopt : std::optional(singletons(count_));
    }
    if (const auto* literal = node.as<Literal>()) {
      const bool uniform =
          std::ranges::adjacent_find(literal->values, std::not_equal_to()) == literal->values.end();
      return uniform ? std::nullopt : std::optional(singletons(count_));
    }
    if (const Input* variable = node.variable()) {
      Shape shift;
      for (const Index& index : position) shift.push_back(index.coefficient(kStep));
      return moves(*variable, shift) ? std::nullopt : std::optional(singletons(count_));
    }
    for (const Term& term : node.formula) {
      const Indices values = chain(position, coordinates(term.summed, next_id));
      const Mask mask = term.mask.substitute(values);
      if (mask.never()) continue;
      Mask assumed = given;
      for (const Index& condition : mask.conditions()) {
        if (auto split = check_steady(condition, assumed)) return split;
        assumed.require(condition);
      }
      for (const Read& read : term.factors) {
        Indices source = substitute(read.position, values);
        for (Index& index : source) {
          if (auto split = make_affine(index, assumed, next_id + term.summed.size())) return split;
        }
        if (auto split = visit(*node.operands[read.operand], source, assumed,
                               next_id + term.summed.size(), depth + 1)) {
          return split;
        }
      }
    }
    return std::nullopt;
  }

 private:
  /// Records that a read of `variable` moves by `shift`. False if another moves differently.
  bool moves(const Input& variable, const Shape& shift) {
    return shifts_.try_emplace(variable.name, shift).first->second == shift;
  }

  /// Records that all reads beneath `node` stay where they are.
  bool stands_still(const Node& node) {
    std::vector<const Node*> pending{&node};
    while (!pending.empty()) {
      const Node& next = *pending.back();
      pending.pop_back();
      if (!still_.insert(next.digest).second) continue;
      if (next.variable() != nullptr && !moves(*next.variable(), Shape(next.shape.size(), 0))) {
        return false;
      }
      for (const Tensor& operand : next.operands) pending.push_back(operand.get());
    }
    return true;
  }

  std::optional<Split> check_steady(const Index& condition, const Mask& given) {
    if (!condition.mentions(kStep) || condition.range().min >= 0 || condition.range().max < 0) {
      return std::nullopt;
    }
    // A maximum or minimum is an "or" or an "and", which is steady if both of its sides are.
    if (const auto& [coefficient, atom] = condition.multiples().front();
        condition.multiples().size() == 1 &&
        (atom->kind == Index::Atom::Kind::Maximum || atom->kind == Index::Atom::Kind::Minimum)) {
      auto split = check_steady(atom->left * coefficient + condition.constant(), given);
      return split ? split : check_steady(atom->right * coefficient + condition.constant(), given);
    }
    Split split = split_for_condition(condition, count_);
    if (!is_cheap(split) && solver_.proves_steady(condition, kStep, given)) {
      return std::nullopt;
    }
    return split;
  }

  /// Leaves `index` affine in the step. It has variables under `end_id` only.
  std::optional<Split> make_affine(Index& index, const Mask& given, size_t end_id) {
    if (index.is_affine_in(kStep)) return std::nullopt;
    Split split = split_for_index(index, count_);
    if (is_cheap(split)) return split;
    const std::optional<int64_t> step = solver_.constant_step(index, kStep, given);
    if (!step) return split;
    // `given` is steady, so where it holds it does so from step 0 on.
    Indices at_start(end_id);
    collect_variables(index, at_start);
    at_start[kStep] = 0;
    index = index.substitute(at_start) + Index::variable(kStep, count_) * *step;
    return std::nullopt;
  }

  static void collect_variables(const Index& index, Indices& by_id) {
    for (const auto& [coefficient, atom] : index.multiples()) {
      if (atom->kind == Index::Atom::Kind::Variable) {
        by_id[atom->number] = Index::variable(atom->number, atom->range.max + 1);
      }
      collect_variables(atom->left, by_id);
      collect_variables(atom->right, by_id);
    }
  }

  int64_t count_;
  Solver& solver_;
  int visits_ = 0;
  std::unordered_map<std::string, Shape> shifts_;
  std::unordered_set<Digest> still_;
};

std::optional<Split> find_split(std::span<const Tensor> programs, size_t axis,
                                const Progression& progression, Solver& solver) {
  if (progression.count == 1) return std::nullopt;
  for (const Tensor& program : programs) {
    Indices position = coordinates(program->shape, kStep + 1);
    position[axis] =
        Index::variable(kStep, progression.count) * progression.step + progression.start;
    Walk walk(progression.count, solver);
    if (auto split = walk.visit(*program, position, {}, kStep + 1 + position.size())) return split;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<Progression>> partition_axis(std::span<const Tensor> programs,
                                                       size_t axis, Solver& solver) {
  std::vector<Progression> done;
  std::vector<Progression> pending{{.count = programs.front()->shape[axis]}};
  while (!pending.empty()) {
    const Progression next = pending.back();
    pending.pop_back();
    if (const auto split = find_split(programs, axis, next, solver)) {
      if (split->empty()) return std::nullopt;
      for (const Progression& part : *split) pending.push_back(next.select(part));
    } else {
      done.push_back(next);
    }
    if (std::ssize(done) + std::ssize(pending) > kMaxParts) return std::nullopt;
  }
  std::ranges::sort(done);
  return done;
}

}  // namespace tensormend
