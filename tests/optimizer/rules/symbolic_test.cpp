#include "optimizer/rules/symbolic.h"

#include <set>

#include "base/overloaded.h"
#include "tests/support/generators.h"

namespace tensormend::test {
namespace {

using Reads = std::multiset<std::vector<std::pair<size_t, Position>>>;

/// The same operator on variables whose extents are symbols, and the values of those.
SymbolicTensor symbolic_copy(const Node& node, Substitution& values) {
  std::vector<SymbolicTensor> operands;
  for (const Tensor& operand : node.operands) {
    Exprs shape;
    for (const int64_t extent : operand->shape) {
      shape.push_back(Expr::symbol(fmt::format("e{}", values.size())));
      values[shape.back().name()] = extent;
    }
    operands.push_back(
        make_symbolic(Input{fmt::to_string(operands.size())}, {}, {{"shape", shape}}));
  }
  SymbolicAttributes attributes;
  const Overloaded copy{
      [&](const char* name, const int64_t& number) { attributes[name] = {number}; },
      [&](const char* name, const Shape& list) { attributes[name] = {list.begin(), list.end()}; },
      [](const char*, const auto&) {}};
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.attributes(copy); }) op.attributes(copy);
      },
      node.op);
  return make_symbolic(node.op, operands, attributes);
}

Reads reads_at(const Node& node, const Position& position) {
  Reads reads;
  for (const Term& term : node.formula) {
    for_each_position(term.summed.fixed(), [&](const Position& summed) {
      const Position values = chain(position, summed);
      if (!term.mask.holds(values)) return;
      Reads::value_type product;
      for (const auto& [operand, at] : term.factors) {
        product.emplace_back(operand, each(at, [&](const Index& i) { return i.evaluate(values); }));
      }
      reads.insert(product);
    });
  }
  return reads;
}

Reads reads_at(const SymbolicNode& node, Substitution values, const Position& position) {
  const auto numbers = [&](const Exprs& all) {
    return each(substitute(all, values), &Expr::number);
  };
  for (size_t i = 0; i < position.size(); ++i) values[coordinate(i).name()] = position[i];
  Reads reads;
  for (const SymbolicTerm& term : node.formula) {
    for_each_position(numbers(term.summed), [&](const Position& summed) {
      for (size_t i = 0; i < summed.size(); ++i) values[summation_index(i).name()] = summed[i];
      if (!substitute(term.mask, values).is(1)) return;
      Reads::value_type product;
      for (const auto& [operand, at] : term.factors) product.emplace_back(operand, numbers(at));
      reads.insert(product);
    });
  }
  return reads;
}

RC_GTEST_PROP(Symbolic, EachOperatorReadsWhatItDoesInTheIr, ()) {
  for (const Tensor& node : post_order(logged(random_program()))) {
    if (node->operands.empty() || node->as<View>() != nullptr || node->as<Patch>() != nullptr)
      continue;
    Substitution values;
    const SymbolicTensor copy = symbolic_copy(*node, values);
    RC_ASSERT(substitute(copy->valid, values).is(1));
    RC_ASSERT(each(substitute(copy->shape, values), &Expr::number) == node->shape);
    const Position position = each(node->shape, [](int64_t extent) { return pick(0, extent - 1); });
    RC_ASSERT(reads_at(*copy, values, position) == reads_at(*node, position));
  }
}

TEST(Expr, SolvesForASymbolOnlyWhereTheSolutionIsUnique) {
  const Expr k = Expr::symbol("k");
  EXPECT_TRUE(solve_for("k", 10 - k * 3, 4).value_or(0).is(2));
  EXPECT_TRUE(solve_for("k", k * -2 + 1, 7).value_or(0).is(-3));
  EXPECT_FALSE(solve_for("k", k / 2, 1));
  EXPECT_FALSE(solve_for("k", k + k * 2, 3));
  EXPECT_FALSE(solve_for("k", k * Expr::symbol("n"), 0));
}

}  // namespace
}  // namespace tensormend::test
