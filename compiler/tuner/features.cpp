#include "compiler/tuner/features.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "compiler/ir/loops.h"

namespace tensormend::native::tuner {
namespace {

/// In floats.
constexpr double kLine = 16;
/// In lines: 32 kB, 256 kB and 1 MB.
constexpr std::array kCaches{512.0, 4096.0, 16384.0};
constexpr size_t kAccesses = 3;

double product_of(const Nest& nest, const std::function<bool(const Loop&)>& wanted) {
  double product = 1;
  for (const Loop& loop : nest.loops)
    product *= wanted(loop) ? static_cast<double>(loop.extent) : 1;
  return product;
}

double work_of(const Nest& nest) {
  return product_of(nest, [](const Loop&) { return true; });
}

/// How an access moves through memory.
struct Walk {
  /// Weights will be packed in the order of the loops.
  Walk(const Access& access, const Nest& nest, const Value& value)
      : masked(!access.where.always()), limit(static_cast<double>(value.extent())) {
    double packed = 1;
    for (const Loop& loop : std::views::reverse(nest.loops)) {
      double& stride = strides.emplace_back();
      if (!Access{.at = access.at}.mentions(loop.variable) || loop.extent == 1) continue;
      stride = value.packable()
                   ? packed
                   : std::max(static_cast<double>(stride_of(access, loop.variable, nest)), 1.0);
      packed *= static_cast<double>(loop.extent);
      divides += value.packable() || access.at.front().is_affine_in(loop.variable) ? 0 : 1;
    }
    std::ranges::reverse(strides);
  }

  /// The lines that the loops from `depth` inwards touch.
  [[nodiscard]] double lines(const Nest& nest, size_t depth) const {
    std::vector<std::pair<double, double>> steps;
    for (size_t i = depth; i < strides.size(); ++i) {
      if (strides[i] != 0) steps.emplace_back(strides[i], nest.loops[i].extent);
    }
    std::ranges::sort(steps);
    double run = 1;
    double runs = 1;
    for (const auto& [stride, extent] : steps) {
      if (stride <= std::max(run, kLine)) {
        run += stride * (extent - 1);
      } else {
        runs *= extent;
      }
    }
    return std::min(runs * std::ceil(run / kLine), std::ceil(limit / kLine));
  }

  std::vector<double> strides;  ///< For each loop. Zero if it does not move.
  bool masked;
  double limit;
  int divides = 0;
};

/// Those that matter most: the term's loads or else the value's, one for each buffer, and the
/// store.
std::vector<Walk> walks_of(const Nest& nest, std::span<const Value> values) {
  std::vector<Access> accesses;
  for (const Access& load : accesses_of(nest.term ? nest.term : nest.value)) {
    if (!std::ranges::contains(accesses, load.buffer, &Access::buffer)) accesses.push_back(load);
  }
  accesses.resize(kAccesses - 1, nest.store);
  accesses.push_back(nest.store);
  std::vector<Walk> walks;
  for (const Access& access : accesses) walks.emplace_back(access, nest, values[access.buffer]);
  return walks;
}

std::vector<double> loop_features(const Nest& nest, std::span<const Value> values) {
  using enum Loop::Kind;
  const auto of_kind = [&](Loop::Kind kind, bool reducing) {
    return product_of(
        nest, [&](const Loop& loop) { return loop.kind == kind && loop.reduces == reducing; });
  };
  const double tasks = of_kind(Parallel, false) * of_kind(Shared, false);
  double cached = 1;
  double parts = 1;
  for (const Loop& loop : nest.carrying_loops())
    (loop.reduces ? parts : cached) *= static_cast<double>(loop.extent);
  const Value& result = values[nest.store.buffer];
  const double stored = size_of(result.shape()) * (result.per_thread ? of_kind(Shared, false) : 1);
  return {work_of(nest),
          static_cast<double>(nest.iterations(false)) / stored,
          of_kind(Vector, false),
          of_kind(Vector, true),
          of_kind(Unrolled, false),
          of_kind(Unrolled, true),
          of_kind(Serial, true) / parts,
          parts,
          cached * of_kind(Unrolled, false),
          tasks,
          std::ceil(tasks / 2) * 2 / tasks,
          of_kind(Shared, false)};
}

std::vector<double> nest_features(const Nest& nest, std::span<const Value> values) {
  std::vector<double> all = loop_features(nest, values);
  const std::vector<Walk> walks = walks_of(nest, values);
  const size_t tile =
      std::ranges::find_if(nest.loops,
                           [](const Loop& loop) { return loop.kind >= Loop::Kind::Unrolled; }) -
      nest.loops.begin();
  all.push_back(tile == 0 ? 1 : static_cast<double>(nest.loops[tile - 1].extent));
  for (const Walk& walk : walks) {
    const auto moves = [&](const Loop& loop) {
      return walk.strides[&loop - nest.loops.data()] != 0;
    };
    const double reuse = product_of(
        nest, [&](const Loop& loop) { return loop.kind == Loop::Kind::Unrolled && !moves(loop); });
    all.insert(all.end(), {reuse, nest.has(Loop::Kind::Vector) ? walk.strides.back() : 0,
                           tile == 0 ? 0 : walk.strides[tile - 1], walk.lines(nest, tile),
                           walk.masked ? 1.0 : 0.0, static_cast<double>(walk.divides)});
  }
  // What fits into a cache is fetched once for each iteration of the loops around it.
  for (const double capacity : kCaches) {
    size_t depth = nest.loops.size();
    const auto footprint = [&](size_t from) {
      return std::ranges::fold_left(
          walks, 0.0, [&](double sum, const Walk& walk) { return sum + walk.lines(nest, from); });
    };
    while (depth > 0 && footprint(depth - 1) <= capacity) --depth;
    depth -= depth > 0 ? 1 : 0;  // The loop that overflows it still keeps what does not move.
    const double visits =
        product_of(nest, [&](const Loop& loop) { return &loop < nest.loops.data() + depth; });
    for (const Walk& walk : walks) all.push_back(visits * walk.lines(nest, depth) / work_of(nest));
    all.push_back(visits * footprint(depth) / work_of(nest));
  }
  return all;
}

}  // namespace

Features features_of(std::span<const Nest> nests, std::span<const Value> values) {
  // The stage with the most work, and those at the two ends.
  const Nest& core = *std::ranges::max_element(nests, {}, work_of);
  const std::vector<double> own = nest_features(core, values);
  Features all(own.begin(), own.end());
  for (const Nest* end : {&nests.front(), &nests.back()}) {
    all.append_range(end == &core ? std::vector<double>(own.size()) : nest_features(*end, values));
  }
  return all;
}

}  // namespace tensormend::native::tuner
