#include "compiler/cuda/schedules.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <set>

#include "compiler/cuda/patches.h"
#include "compiler/cuda/print_cuda.h"
#include "compiler/ir/loops.h"
#include "compiler/ir/schedule.h"
#include "runtime/cuda/limits.h"

namespace tensormend::native::cuda {
namespace {

/// In floats: what memory hands over at once.
constexpr int64_t kSector = 8;
/// A multiprocessor needs about this many threads to hide the latency of its loads.
constexpr int64_t kThreadsToFill = 256;
constexpr int64_t kMaxRows = 4;
/// What a patch must save, for its barrier and its second pass.
constexpr double kWorthAPatch = 1.3;

class Scheduler {
 public:
  Scheduler(Nest nest, std::span<const Value> values, int multiprocessors)
      : nest_(std::move(nest)),
        values_(values),
        enough_threads_(in_block() ? kThreadsInATeam : multiprocessors * kThreadsToFill) {
    if (!nest_.term) fuse_runs(nest_, values_);
    for (const size_t variable : loops_of_kind(nest_, Loop::Kind::Serial)) {
      split_digits(nest_, variable);
    }
    order_ = outer_loops(nest_);
    if (order_.empty()) return;
    order_ = led_by(std::ranges::min(std::views::reverse(order_), {}, [&](size_t variable) {
      return traffic(nest_, led_by(variable));
    }));
  }

  [[nodiscard]] std::vector<Nest> schedules() const {
    if (!nest_.term) return chain(patched(), std::vector{streamed()});
    std::vector<Nest> nests = tiled();
    if (const std::optional<Team> team = best_team()) {
      const bool idle = points() < enough_threads_ && team->lanes >= kWarp;
      const bool leads = idle || (!filter_loop() && team->traffic < traffic(nest_, order_));
      nests.insert(leads ? nests.begin() : nests.end(), shared_by(*team));
    }
    return nests;
  }

 private:
  struct Team {
    size_t variable;
    int64_t lanes;
    double traffic;
  };

  [[nodiscard]] int64_t extent(size_t variable) const { return nest_.loop(variable).extent; }

  [[nodiscard]] bool in_block() const { return nest_.has(Loop::Kind::Shared); }
  /// Those that `enough_threads_` are there for.
  [[nodiscard]] int64_t points() const {
    return nest_.iterations(false) / (in_block() ? nest_.loops.front().extent : 1);
  }

  [[nodiscard]] Variables led_by(size_t variable) const {
    Variables order = order_;
    std::erase(order, variable);
    return chain(order, Variables{variable});
  }

  /// What the first warp touches in one access, if its threads go through `order`. Packed weights
  /// suit any order. In shared memory it is the most that one bank must hand over.
  [[nodiscard]] double sectors(const Nest& nest, const Access& access,
                               const Variables& order) const {
    if (values_[access.buffer].packable()) return 0;
    const bool is_shared = values_[access.buffer].per_thread;
    std::set<int64_t> touched;
    Position at(nest.variables().size());
    for (int64_t thread = 0; thread < kWarp; ++thread) {
      for (int64_t rest = thread; const size_t variable : std::views::reverse(order)) {
        at[variable] = rest % nest.loop(variable).extent;
        rest /= nest.loop(variable).extent;
      }
      touched.insert(floor_div(access.at.front().evaluate(at), is_shared ? 1 : kSector));
    }
    std::array<double, kWarp> banks{};
    for (const int64_t place : touched) ++banks[is_shared ? floor_mod(place, kWarp) : 0];
    return std::ranges::max(banks);
  }

  /// The same for each time that an unrolled tile makes it.
  [[nodiscard]] double tile_sectors(const Nest& nest, const Access& access,
                                    const Variables& order) const {
    double sum = sectors(nest, access, order);
    for (const size_t variable : loops_of_kind(nest, Loop::Kind::Unrolled))
      sum *= access.mentions(variable) ? static_cast<double>(nest.loop(variable).extent) : 1;
    return sum;
  }

  [[nodiscard]] double load_traffic(const Nest& nest, const Variables& order) const {
    double sum = 0;
    for (const Access& load : accesses_of(nest.value)) sum += tile_sectors(nest, load, order);
    for (const Access& load : accesses_of(nest.term)) {
      sum += sectors(nest, load, order) * static_cast<double>(nest.iterations(true));
    }
    return sum;
  }

  /// A scattered store costs double, since no cache gathers it.
  [[nodiscard]] double traffic(const Nest& nest, const Variables& order) const {
    return load_traffic(nest, order) + 2 * tile_sectors(nest, nest.store, order);
  }

  /// Makes threads of the loops of `order`. Those of the reduction go by their strides.
  [[nodiscard]] Nest finished(Nest nest, const Variables& order) const {
    std::erase_if(nest.loops, [&](const Loop& loop) {
      return loop.once() && loop.kind == Loop::Kind::Serial &&
             !std::ranges::contains(order, loop.variable);
    });
    Variables reduction = loops_where(
        nest, [](const Loop& loop) { return loop.reduces && loop.kind == Loop::Kind::Serial; });
    const std::vector<Access> loads = accesses_of(nest.term);
    const auto data = std::ranges::find_if(
        loads, [&](const Access& load) { return !values_[load.buffer].packable(); });
    if (data != loads.end()) {
      std::ranges::stable_sort(reduction, std::greater(),
                               [&](size_t variable) { return stride_of(*data, variable, nest); });
    }
    reorder(nest, chain(order, reduction, loops_of_kind(nest, Loop::Kind::Unrolled),
                        loops_of_kind(nest, Loop::Kind::Vector)));
    for (const size_t variable : order) parallelize(nest, variable);
    return nest;
  }

  /// One, if no order of the threads suits both the loads and the store.
  [[nodiscard]] std::vector<Nest> patched() const {
    constexpr int64_t kLeastSide = 4;
    if (order_.size() < 2) return {};
    const auto loading = [&](size_t variable) { return load_traffic(nest_, led_by(variable)); };
    const size_t along = std::ranges::min(order_, {}, loading);
    // A transform's tiles interleave in its result, so one loop may do for both and still scatter.
    Variables others = outer_loops(nest_);
    std::erase(others, along);
    const size_t down = others.back();
    Shape sides{std::min(extent(along), kWarp), std::min(extent(down), kWarp)};
    while (std::ranges::min(sides) >= kLeastSide && !has_room_for_patch(nest_, sides))
      *std::ranges::max_element(sides) /= 2;
    const double stores = 2.0 * kWarp / kSector * tile_sectors(nest_, nest_.store, {});
    if (std::ranges::min(sides) < kLeastSide ||
        kWorthAPatch * (loading(along) + stores) > traffic(nest_, order_))
      return {};
    Nest nest = nest_;
    const Variables patch{split(nest, down, sides[1]), split(nest, along, sides[0])};
    nest.patch = patch.size();
    return {finished(nest, chain(order_, patch))};
  }

  [[nodiscard]] Nest streamed() const {
    Nest nest = nest_;
    if (order_.empty()) return finished(nest, order_);
    const size_t leader = order_.back();
    if (!nest.has(Loop::Kind::Unrolled) && nest.loop(leader).count() % kVector == 0 &&
        stride_of(nest.store, leader, nest) == 1) {
      vectorize(nest, split(nest, leader, kVector));
    }
    return finished(nest, order_);
  }

  /// The longest loop that one factor follows and the other does not.
  [[nodiscard]] std::optional<size_t> own_loop(bool of_weights, const Variables& among) const {
    std::vector<Access> factors = nest_.factors();
    if (factors.empty()) return std::nullopt;
    if (values_[factors[0].buffer].constant() != of_weights) std::swap(factors[0], factors[1]);
    Variables own = among;
    std::erase_if(own, [&](size_t variable) {
      return !factors[0].mentions(variable) || factors[1].mentions(variable);
    });
    if (own.empty()) return std::nullopt;
    return std::ranges::max(own, {}, [&](size_t variable) { return extent(variable); });
  }

  [[nodiscard]] std::optional<size_t> filter_loop() const { return own_loop(true, order_); }

  /// With the largest tile that leaves enough threads, and then with its neighbour.
  [[nodiscard]] std::vector<Nest> tiled() const {
    const std::optional<size_t> filters = filter_loop();
    if (!filters) return {streamed()};
    // Rows along the threads' own loop would pull neighbours apart.
    const std::optional<size_t> rows = own_loop(false, {order_.begin(), order_.end() - 1});
    const int64_t width = std::min(extent(*filters), kVector);
    const auto with = [&](int64_t height) {
      Nest nest = nest_;
      if (rows && height > 1) unroll(nest, split(nest, *rows, height));
      vectorize(nest, split(nest, *filters, width));
      return finished(nest, order_);
    };
    const int64_t most = rows ? std::min(extent(*rows), kMaxRows) : 1;
    const int64_t height = std::clamp<int64_t>(points() / width / enough_threads_, 1, most);
    if (most == 1) return {with(1)};
    return {with(height), with(height == 1 ? 2 : height / 2)};
  }

  [[nodiscard]] std::optional<Team> best_team() const {
    std::vector<Team> teams;
    for (const Loop& loop : nest_.loops) {
      if (!loop.reduces || loop.extent < kSector) continue;
      // More than a warp must wait for each other, which pays only where threads would be idle.
      const int64_t spare =
          std::clamp(std::min(enough_threads_ / points(), loop.extent / 2), kWarp, kThreadsInATeam);
      const auto lanes =
          static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(loop.extent, spare)));
      Nest nest = nest_;
      const size_t lane = split_padded(nest, loop.variable, lanes);
      teams.push_back({loop.variable, lanes, traffic(nest, chain(order_, Variables{lane}))});
    }
    if (teams.empty()) return std::nullopt;
    return std::ranges::min(teams, {}, &Team::traffic);
  }

  [[nodiscard]] Nest shared_by(const Team& team) const {
    Nest nest = nest_;
    vectorize(nest, split_padded(nest, team.variable, team.lanes));
    return finished(nest, order_);
  }

  Nest nest_;
  std::span<const Value> values_;
  int64_t enough_threads_;
  Variables order_;  // the loops that become threads, the fastest last
};

}  // namespace

std::vector<Nest> schedules_of(const Nest& given, std::span<const Value> values,
                               int multiprocessors) {
  return Scheduler(given, values, multiprocessors).schedules();
}

std::vector<Loop> packing_order(const Nest& nest) {
  std::vector<Loop> loops = nest.loops;
  if (nest.has(Loop::Kind::Vector) && loops.back().reduces) return loops;
  const auto serial = std::ranges::find_if(
      loops, [](const Loop& loop) { return loop.kind > Loop::Kind::Parallel; });
  const auto vector = std::ranges::find(loops, Loop::Kind::Vector, &Loop::kind);
  if (serial != loops.begin()) std::rotate(serial - 1, serial, vector);
  return loops;
}

}  // namespace tensormend::native::cuda
