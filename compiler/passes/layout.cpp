#include "compiler/passes/layout.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

namespace tensormend::native {
namespace {

/// How far along a loop an index is followed.
constexpr int64_t kSamples = 1024;

/// The values that `index` takes along a loop, with all other loops at zero.
Shape along(const Index& index, const Loop& loop, const Nest& nest) {
  Position at(nest.variables().size());
  Shape values;
  for (int64_t& i = at[loop.variable]; i < std::min(loop.extent, kSamples); ++i) {
    values.push_back(index.evaluate(at));
  }
  return values;
}

size_t variety(const Index& index, const Loop& loop, const Nest& nest) {
  if (!index.mentions(loop.variable)) return 1;
  return std::set(std::from_range, along(index, loop, nest)).size();
}

std::vector<Loop> free_loops(const Nest& nest) {
  std::vector<Loop> loops = nest.loops;
  std::erase_if(loops, [](const Loop& loop) {
    return loop.reduces || loop.kind != Loop::Kind::Serial || loop.once();
  });
  return loops;
}

/// The loop that only a product's weights follow, or failing that the longest that they follow.
std::optional<Loop> filter_loop(const Nest& nest, std::span<const Value> values) {
  std::vector<Access> factors = nest.factors();
  if (factors.empty()) return std::nullopt;
  if (values[factors[0].buffer].constant()) std::swap(factors[0], factors[1]);
  std::vector<Loop> loops = free_loops(nest);
  std::erase_if(loops, [&](const Loop& loop) { return !factors[1].mentions(loop.variable); });
  if (loops.empty()) return std::nullopt;
  return std::ranges::max(loops, {}, [&](const Loop& loop) {
    return std::pair(!factors[0].mentions(loop.variable), loop.extent);
  });
}

/// The loop that moves along the inner axis of the largest operand.
std::optional<Loop> operand_loop(const Nest& nest, std::span<const Value> values,
                                 const LayoutRules& rules) {
  std::vector<Access> loads = nest.loads();
  std::erase_if(loads, [&](const Access& load) {
    const Value& value = values[load.buffer];
    return value.constant() || !value.indexed_rows.empty() || load.at.empty();
  });
  const std::vector<Loop> loops = free_loops(nest);
  if (loads.empty() || loops.empty()) return std::nullopt;
  const Access& largest = *std::ranges::max_element(loads, {}, [&](const Access& load) {
    return std::pair(element_count(values[load.buffer].shape()), !values[load.buffer].pinned);
  });
  const Value& source = values[largest.buffer];
  // A transform's tiles lie along a row-major input's rows, so those are no help.
  if (rules.channels_last && source.pinned && nest.has(Loop::Kind::Unrolled)) return std::nullopt;
  const Index& inner = largest.at[source.layout.inner];
  const Loop best =
      std::ranges::max(loops, {}, [&](const Loop& loop) { return variety(inner, loop, nest); });
  return inner.mentions(best.variable) ? std::optional(best) : std::nullopt;
}

std::optional<Loop> leading_loop(const Nest& nest, std::span<const Value> values,
                                 const LayoutRules& rules) {
  const std::vector<Loop> loops = free_loops(nest);
  if (loops.empty()) return std::nullopt;
  std::optional<Loop> filters = filter_loop(nest, values);
  if (filters && rules.channels_last) return filters;
  const std::optional<Loop> along_operand = operand_loop(nest, values, rules);
  // No library takes matrices whose batch is the inner axis.
  if (along_operand && filters &&
      std::ranges::all_of(nest.factors(),
                          std::bind_back(&Access::mentions, along_operand->variable)))
    return filters;
  return along_operand.value_or(filters.value_or(loops.back()));
}

void choose_inner_axis(const Nest& nest, const Loop& leader, Value& result) {
  size_t most = 1;
  for (size_t axis = 0; axis < nest.store.at.size(); ++axis) {
    const size_t count = variety(nest.store.at[axis], leader, nest);
    if (count > most) result.layout.inner = axis;
    most = std::max(most, count);
  }
}

/// For one value, the nests that want each step.
using Votes = std::map<int64_t, std::set<const Nest*>>;

/// If the store moves on by one element while an operand moves on by several, the nest wants that
/// step. The operand gets it once all its readers do.
void choose_steps(const Nest& nest, const Loop& leader, std::span<Value> values,
                  std::span<const int> readers, std::span<Votes> votes) {
  const Value& result = values[nest.store.buffer];
  if (result.pinned || result.extents.empty()) return;
  const Shape stored = along(nest.store.at[result.layout.inner] / result.layout.step, leader, nest);
  const auto next = std::ranges::find(stored, stored.front() + 1);
  if (next == stored.end()) return;
  for (const Access& load : nest.loads()) {
    Value& source = values[load.buffer];
    if (source.pinned || source.constant() || source.layout.fixed || load.at.empty()) continue;
    const Shape read = along(load.at[source.layout.inner], leader, nest);
    const int64_t step = read[next - stored.begin()] - read.front();
    if (step <= 1 || source.extents[source.layout.inner] % step != 0) continue;
    std::set<const Nest*>& voters = votes[load.buffer][step];
    voters.insert(&nest);
    if (std::ssize(voters) == readers[load.buffer]) source.layout.step = step;
  }
}

void keep_unrolled_slices_apart(const Nest& nest, std::span<Value> values) {
  if (!nest.has(Loop::Kind::Unrolled)) return;
  for (const Access& access : chain(nest.loads(), std::vector{nest.store})) {
    for (size_t axis = 0; axis < access.at.size(); ++axis) {
      const auto is_unrolled = [&](const Loop& loop) {
        return loop.kind == Loop::Kind::Unrolled && access.at[axis] == loop.index();
      };
      Value& value = values[access.buffer];
      if (value.extents[axis] != 1 &&
          (access.at[axis].is_constant() || std::ranges::any_of(nest.loops, is_unrolled))) {
        value.layout.apart |= 1U << axis;
      }
    }
  }
}

/// The lines of an image that one tile of a transform spans. Short lines stay together, so that a
/// register tile can run on from one to the next.
void keep_lines_apart(const Nest& nest, std::span<Value> values) {
  constexpr int64_t kLongLine = 48;
  const std::vector<Access> loads = nest.loads();
  if (!nest.has(Loop::Kind::Unrolled) || loads.empty()) return;
  Value& image = values[loads.front().buffer];
  if (image.extents.size() == 4 && !image.extents.dynamic() && image.layout.inner == 1 &&
      image.shape()[3] >= kLongLine)
    image.layout.apart |= 1U << 2;
}

}  // namespace

void choose_layouts(Graph& graph, const LayoutRules& rules) {
  for (Value& value : graph.values) value.layout.dense = !rules.irregular;
  std::vector<std::pair<const Nest*, Loop>> led;
  std::vector<int> readers(graph.values.size());
  std::vector<int64_t> largest_part(graph.values.size());
  for (const Stage* stage : graph.stages()) {
    const Nest& nest = stage->nest;
    for (const size_t value :
         std::set(std::from_range, std::views::transform(nest.loads(), &Access::buffer))) {
      ++readers[value];
    }
    if (rules.irregular) {
      keep_unrolled_slices_apart(nest, graph.values);
      keep_lines_apart(nest, graph.values);
    }
    const std::optional<Loop> leader = leading_loop(nest, graph.values, rules);
    Value& result = graph.values[nest.store.buffer];
    // A part that is only copied can take any layout at little cost.
    const int64_t weight = nest.iterations(false) * (nest.value->as<Load>() != nullptr ? 1 : 4);
    if (!leader || result.pinned || weight <= largest_part[nest.store.buffer]) continue;
    largest_part[nest.store.buffer] = weight;
    if (!result.layout.fixed) choose_inner_axis(nest, *leader, result);
    if (rules.irregular) led.emplace_back(&nest, *leader);
  }
  std::vector<Votes> votes(graph.values.size());
  for (const auto& [nest, leader] : std::views::reverse(led)) {
    choose_steps(*nest, leader, graph.values, readers, votes);
  }
}

}  // namespace tensormend::native
