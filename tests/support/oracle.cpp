#include "tests/support/oracle.h"

#include <unordered_map>

#include "mltp/evaluate.h"

namespace tensormend::test {
namespace {

using Values = std::unordered_map<Digest, std::vector<Residue>>;

Residue read_at(const Read& read, const Node& node, const Position& variables,
                const Values& values) {
  const Node& operand = *node.operands[read.operand];
  int64_t offset = 0;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    offset = offset * operand.shape[axis] + read.position[axis].evaluate(variables);
  }
  return values.at(operand.digest).at(offset);
}

Residue element_at(const Node& node, const Position& position, const Values& values) {
  Residue sum;
  for (const Term& term : node.formula) {
    for_each_position(term.summed.fixed(), [&](const Position& summed) {
      const Position variables = chain(position, summed);
      if (!term.mask.holds(variables)) return;
      Residue product(1);
      for (const Read& read : term.factors) {
        product = product * read_at(read, node, variables, values);
      }
      sum = sum + product;
    });
  }
  return sum;
}

}  // namespace

std::vector<Residue> exhaustively(const Tensor& program, uint64_t seed) {
  Values values;
  for (const Tensor& node : post_order(program)) {
    std::vector<Residue> elements;
    const auto random =
        node->variable() != nullptr ? random_residues(*node->variable(), seed) : nullptr;
    for_each_position(node->shape, [&](const Position& position) {
      if (random) {
        elements.push_back(random(std::ssize(elements)));
      } else if (const auto* literal = node->as<Literal>()) {
        elements.push_back(Residue::of(literal->values[elements.size()]));
      } else {
        elements.push_back(element_at(*node, position, values));
      }
    });
    values[node->digest] = std::move(elements);
  }
  return values.at(program->digest);
}

std::vector<Position> wrong_positions(const Tensor& a, const Tensor& b) {
  const std::vector<Residue> first = exhaustively(a);
  const std::vector<Residue> second = exhaustively(b);
  std::vector<Position> wrong;
  for (int64_t i = 0; i < std::ssize(first); ++i) {
    if (first[i] != second.at(i)) wrong.push_back(position_at(i, a->shape));
  }
  return wrong;
}

}  // namespace tensormend::test
