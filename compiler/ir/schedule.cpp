#include "compiler/ir/schedule.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace tensormend::native {
namespace {

std::vector<Loop>::iterator place_of(Nest& nest, size_t variable) {
  return nest.loops.begin() + (&nest.loop(variable) - nest.loops.data());
}

/// Adds the bounds within `index`, and returns the step of the variable that moves it by one.
int64_t collect_bounds(const Index& index, size_t variable, std::set<int64_t>& bounds) {
  using Kind = Index::Atom::Kind;
  int64_t unit = 1;
  for (const auto& [coefficient, atom] : index.multiples()) {
    if (!atom->left.mentions(variable) || atom->kind == Kind::Ratio || atom->kind == Kind::Modulus)
      continue;
    const int64_t inner = collect_bounds(atom->left, variable, bounds);
    if (atom->kind != Kind::Quotient && atom->kind != Kind::Remainder) continue;
    const int64_t factor = std::max<int64_t>(std::abs(atom->left.coefficient(variable)), 1);
    const int64_t bound = inner * (atom->number / std::gcd(atom->number, factor));
    bounds.insert(bound);
    if (atom->kind == Kind::Quotient) unit = bound;
  }
  return unit;
}

/// Into `blocks` that are `step` apart, which must cover the loop.
size_t cut(Nest& nest, size_t variable, const Index& blocks, const Index& step) {
  Indices values = nest.variables();
  Loop& outer = nest.loop(variable);
  const Index count = outer.count();
  Loop inner{.variable = values.size(), .reduces = outer.reduces};
  inner.resize(minimum(count, step));
  outer.resize(blocks);
  const Index start = outer.index() * step;
  values[variable] = minimum(start, count - inner.count()) + inner.index();
  nest.loops.insert(place_of(nest, variable) + 1, inner);
  nest.substitute(values);
  if (inner.reduces && count % step != 0) {
    nest.term =
        choose(Mask().require(values[variable] - start), nest.term, number(nest.identity()));
  }
  return inner.variable;
}

}  // namespace

size_t split(Nest& nest, size_t variable, int64_t factor) {
  const Loop& loop = nest.loop(variable);
  const Index count = loop.count();
  if (factor < 1 || (!loop.dynamic && factor > loop.extent)) {
    throw InternalError("a loop of {} cannot be split by {}", count, factor);
  }
  return cut(nest, variable, ceil_div(count, factor), factor);
}

size_t split_padded(Nest& nest, size_t variable, int64_t factor) {
  Indices values = nest.variables();
  Loop& outer = nest.loop(variable);
  const Index last = outer.count() - 1;
  const Loop inner{.variable = values.size(), .extent = factor, .reduces = true};
  outer.resize(last / factor + 1);
  const Index position = outer.index() * factor + inner.index();
  values[variable] = minimum(position, last);
  nest.loops.insert(place_of(nest, variable) + 1, inner);
  nest.substitute(values);
  nest.term = choose(Mask().require(last - position), nest.term, number(nest.identity()));
  return inner.variable;
}

std::pair<Index, Index> even_blocks(const Index& count, int64_t most, int64_t tile, int threads) {
  const Index blocks = as_extent(ceil_div(count, most * threads)) * threads;
  return {blocks, as_extent(minimum((count - 1) / (blocks * tile) + 1, most / tile)) * tile};
}

size_t split_evenly(Nest& nest, size_t variable, int64_t most) {
  const auto [blocks, size] = even_blocks(nest.loop(variable).count(), most);
  return cut(nest, variable, blocks, size);
}

void unroll(Nest& nest, size_t variable) {
  Loop& loop = nest.loop(variable);
  loop.kind = Loop::Kind::Unrolled;
  if (!loop.dynamic) return;
  if (loop.reduces) throw InternalError("a dynamic reduction cannot be unrolled");
  const Index count = loop.count();
  Indices values = nest.variables();
  loop.resize(count.range().max);
  loop.distinct = count;
  values[variable] = minimum(loop.index(), count - 1);
  nest.substitute(values);
}

void fuse(Nest& nest, size_t outer, size_t inner) {
  if (nest.loop(outer).reduces != nest.loop(inner).reduces) {
    throw InternalError("a loop that reduces cannot be fused with one that does not");
  }
  Indices values = nest.variables();
  const Index radix = nest.loop(inner).count();
  nest.loops.erase(place_of(nest, inner));
  nest.loop(outer).resize(nest.loop(outer).count() * radix);
  values[outer] = nest.loop(outer).index() / radix;
  values[inner] = nest.loop(outer).index() % radix;
  nest.substitute(values);
}

void reorder(Nest& nest, std::span<const size_t> variables) {
  for (const size_t variable : variables) {
    const auto place = place_of(nest, variable);
    std::rotate(place, place + 1, nest.loops.end());
  }
}

Shape digit_bounds(const Nest& nest, size_t variable) {
  std::set<int64_t> bounds;
  for (const Access& access : chain(nest.loads(), std::vector{nest.store})) {
    for (const Index& index : access.at) collect_bounds(index, variable, bounds);
  }
  const Index extent = nest.loop(variable).count();
  std::erase_if(
      bounds, [&](int64_t bound) { return bound == 1 || bound == extent || extent % bound != 0; });
  return {bounds.begin(), bounds.end()};
}

}  // namespace tensormend::native
