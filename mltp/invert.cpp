#include "mltp/invert.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "mltp/build.h"
#include "mltp/index_algebra.h"

namespace tensormend {
namespace {

/// A digit of `number + offset`, whose unit is `stride`. The number is a coordinate, or several
/// that a reshape has joined.
struct Digit {
  Index number;
  Index stride = 1;
  Index offset = 0;
};

bool is_positive(const std::pair<Index, Index>& summand) { return summand.second.range().min > 0; }

std::optional<Digit> as_digit(const Index& lone) {
  using Kind = Index::Atom::Kind;
  const Index::Atom& atom = atom_of(lone);
  if (atom.kind == Kind::Variable) return Digit{lone};
  const Index& inner = atom.left.variables() == 0 ? atom.right : atom.left;
  const std::vector summands = inner.summands();
  const auto is_variable = [](const std::pair<Index, Index>& summand) {
    return atom_of(summand.first).kind == Kind::Variable && is_positive(summand);
  };
  std::optional<Digit> digit;
  if (summands.size() == 1 && summands.front().second == 1) {
    digit = as_digit(summands.front().first);
  } else if (summands.size() > 1 && std::ranges::all_of(summands, is_variable)) {
    digit = {inner - inner.offset()};
  }
  if (!digit) return std::nullopt;
  digit->offset = digit->offset + digit->stride * inner.offset();
  if (atom.kind == Kind::Quotient) digit->stride = digit->stride * atom.number;
  if (atom.kind == Kind::Ratio) digit->stride = digit->stride * atom.divisor;
  return digit;
}

/// Each atom of `sum` with its value, if the sum is `total` and they are digits in a mixed radix.
std::vector<std::pair<Index, Index>> digits_of(const Index& sum, const Index& total) {
  std::vector digits = sum.summands();
  // In a mixed radix each unit is a multiple of the next.
  std::ranges::sort(digits, std::greater(), [](const std::pair<Index, Index>& summand) {
    const Index& unit = summand.second;
    if (unit.is_constant()) return std::pair(size_t{0}, unit.constant());
    const auto& [coefficient, symbols] = unit.multiples().front();
    return std::pair(IndexAlgebra::factors_of(symbols).size(), coefficient);
  });
  Index rest = total - sum.offset();
  for (auto& [atom, unit] : digits) unit = std::exchange(rest, rest % unit) / unit;
  return digits;
}

}  // namespace

std::optional<Indices> guess_inverse(std::span<const Index> at, const Extents& shape,
                                     const Extents& source) {
  std::map<Index, std::pair<Index, Index>> numbers;  // their values, and their offsets
  for (const auto& [index, coordinate] : std::views::zip(at, coordinates(source))) {
    if (!std::ranges::all_of(index.summands(), is_positive)) return std::nullopt;
    for (const auto& [atom, value] : digits_of(index, coordinate)) {
      const std::optional<Digit> digit = as_digit(atom);
      if (!digit) return std::nullopt;
      auto& [sum, offset] = numbers[digit->number];
      sum = sum + value * digit->stride;
      offset = maximum(offset, digit->offset);
    }
  }
  Indices back(shape.size());
  for (const auto& [number, found] : numbers) {
    for (const auto& [variable, value] : digits_of(number, found.first - found.second)) {
      Index& coordinate = back[atom_of(variable).number];
      coordinate = coordinate + value;
    }
  }
  return back;
}

Tensor invert(const Node& node, const Tensor& y) {
  const Shape& source = node.operands[0]->shape;
  const std::optional<Indices> at = guess_inverse(node.as<View>()->at, node.shape, source);
  return at ? view(y, source, *at) : nullptr;
}

}  // namespace tensormend
