#include "optimizer/rules/audit/prove.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "optimizer/rules/audit/coefficients.h"

namespace tensormend {
namespace {

/// The variables beneath a node, or else the outermost pointwise functions and the variables that
/// none of them covers.
void collect_leaves(const SymbolicTensor& node, bool enter_functions,
                    std::map<Digest, SymbolicTensor>& leaves, std::set<Digest>& seen) {
  if (!seen.insert(node->digest).second) return;
  if (node->variable() != nullptr || (!enter_functions && node->as<Pointwise>() != nullptr)) {
    leaves[node->digest] = node;
    return;
  }
  for (const SymbolicTensor& operand : node->operands) {
    collect_leaves(operand, enter_functions, leaves, seen);
  }
}

std::set<Digest> variables_beneath(const SymbolicTensor& node) {
  std::map<Digest, SymbolicTensor> leaves;
  std::set<Digest> seen;
  collect_leaves(node, true, leaves, seen);
  return {std::from_range, std::views::keys(leaves)};
}

class CaseProver {
 public:
  CaseProver(Expr given, Smt& smt) : given_(std::move(given)), smt_(smt) {}

  Attempt run(const Case& subject) {
    bool proved = true;
    for (const auto& [left, right] : std::views::zip(subject.left, subject.right)) {
      proved = proved && are_equal(hoisted(left), hoisted(right));
    }
    return {proved, std::move(doubts_)};
  }

 private:
  /// The same program with each pointwise function as late as it can be: concat(f(a), f(b)) becomes
  /// f(concat(a, b)), and view(f(a)) becomes f(view(a)).
  SymbolicTensor hoisted(const SymbolicTensor& node) {
    if (node->operands.empty()) return node;
    SymbolicTensor& result = hoisted_[node->digest];
    if (result) return result;
    std::vector<SymbolicTensor> operands;
    for (const SymbolicTensor& operand : node->operands) operands.push_back(hoisted(operand));
    return result = apply_first(*node, std::move(operands));
  }

  SymbolicTensor apply_first(const SymbolicNode& node, std::vector<SymbolicTensor> operands) {
    const SymbolicTensor first = operands.front();
    const auto* function = first->as<Pointwise>();
    const auto same_function = [&](const SymbolicTensor& x) {
      return x->op_digest == first->op_digest;
    };
    const bool commutes =
        function != nullptr && std::ranges::all_of(operands, same_function) &&
        (node.as<Concat>() != nullptr ||
         (node.as<View>() != nullptr && (function->keeps_zero() || only_copies(node))));
    if (!commutes) return make_symbolic(node.op, std::move(operands), node.attributes);
    for (SymbolicTensor& operand : operands) operand = operand->operands.front();
    return make_symbolic(*function, {apply_first(node, std::move(operands))}, {});
  }

  bool only_copies(const SymbolicNode& view) {
    const Expr somewhere = inside(symbolic_coordinates(view.shape.size()), view.shape);
    return smt_.impossible(given_ && somewhere && !view.formula.front().mask);
  }

  bool are_equal(const SymbolicTensor& a, const SymbolicTensor& b) {
    if (a->digest == b->digest) return true;
    const auto key = std::pair(a->digest, b->digest);
    if (!known_.contains(key)) known_[key] = are_congruent(*a, *b) || have_equal_terms(a, b);
    return known_.at(key);
  }

  bool are_congruent(const SymbolicNode& a, const SymbolicNode& b) {
    if (a.op_digest != b.op_digest || a.as<Pointwise>() != nullptr ||
        !std::ranges::equal(a.operands, b.operands, {}, variables_beneath, variables_beneath) ||
        !std::ranges::equal(std::views::keys(a.attributes), std::views::keys(b.attributes))) {
      return false;
    }
    Exprs same;
    for (const auto& [name, values] : a.attributes) {
      same.push_back(all_equal(values, b.attributes.at(name)));
    }
    return std::ranges::equal(a.operands, b.operands,
                              std::bind_front(&CaseProver::are_equal, this)) &&
           smt_.impossible(given_ && !all_of(same));
  }

  bool have_equal_terms(const SymbolicTensor& a, const SymbolicTensor& b) {
    if (!rules_out(!all_equal(a->shape, b->shape))) return false;
    const std::optional<Expr> fault = coefficients_differ(a, b, same_functions(a, b));
    return fault && rules_out(*fault);
  }

  SameAtoms same_functions(const SymbolicTensor& a, const SymbolicTensor& b) {
    std::map<Digest, SymbolicTensor> leaves;
    std::set<Digest> seen;
    for (const SymbolicTensor& side : {a, b}) collect_leaves(side, false, leaves, seen);
    SameAtoms same;
    std::vector<SymbolicTensor> distinct;
    for (const SymbolicTensor& leaf : std::views::values(leaves)) {
      if (leaf->as<Pointwise>() == nullptr) continue;
      const auto twin = std::ranges::find_if(distinct, [&](const SymbolicTensor& other) {
        return other->op_digest == leaf->op_digest &&
               are_equal(other->operands.front(), leaf->operands.front());
      });
      if (twin == distinct.end()) {
        distinct.push_back(leaf);
      } else {
        same[leaf->digest] = (*twin)->digest;
      }
    }
    return same;
  }

  bool rules_out(const Expr& fault) {
    const Smt::Answer answer = smt_.satisfiable(given_ && fault);
    if (answer == Smt::Answer::Yes) doubts_.push_back(given_ && fault);
    return answer == Smt::Answer::No;
  }

  Expr given_;
  Smt& smt_;
  Exprs doubts_;
  std::map<Digest, SymbolicTensor> hoisted_;
  std::map<std::pair<Digest, Digest>, bool> known_;
};

}  // namespace

Attempt prove(const Case& subject, Smt& smt) try {
  Attempt attempt = CaseProver(subject.condition, smt).run(subject);
  attempt.proved = attempt.proved || (attempt.doubts.empty() && smt.impossible(subject.condition));
  return attempt;
} catch (const IrError&) {
  return {};
}

}  // namespace tensormend
