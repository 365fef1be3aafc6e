#include "mltp/symbolic/cutoff.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "mltp/symbolic/paths.h"

namespace tensormend {
namespace {

/// The widths to try for the zones at an axis's two ends.
constexpr std::array<int64_t, 13> kMargins{0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64};
/// Of a symbol, and of the positions along its axis.
constexpr int64_t kMaxPeriodOfSizes = 8;
constexpr int64_t kMaxPeriodOfPositions = 64;
constexpr int64_t kMaxWitness = 1 << 16;

using Change = std::function<Index(const Index&)>;

/// What the paths do within one zone of the axis, less all that is the same throughout it.
struct Zone {
  struct Read {
    const Input* variable;  ///< Null for a constant.
    Indices position;
  };

  std::vector<Read> reads;
  Indices conditions;
  Indices bounds;  ///< Conditions that only keep a read within its input.

  /// Null if `move` only renames the inputs' elements, by one shift for each input.
  [[nodiscard]] const Index* upset_by(const Change& move) const {
    for (const Index& condition : conditions) {
      if (move(condition) != condition) return &condition;
    }
    std::map<std::pair<std::string, size_t>, int64_t> shifts;
    for (const auto& [variable, position] : reads) {
      for (const auto& [axis, index] : std::views::enumerate(position)) {
        const Index shift = move(index) - index;
        const int64_t agreed =
            variable == nullptr
                ? 0
                : shifts.try_emplace({variable->name, axis}, shift.constant()).first->second;
        if (shift != agreed) return &index;
      }
    }
    return nullptr;
  }
};

/// The values `first`, `first + period` and so on of a symbol, as `step` goes from 1 up.
class Sizes {
 public:
  Sizes(const Paths& paths, size_t axis, const Index& symbol, int64_t first, int64_t period)
      : paths_(paths),
        axis_(axis),
        step_(Index::symbol(atom_of(symbol).number, 1)),
        size_((step_ - 1) * period + first),
        unfolding_{{symbol, size_}} {
    for (const Index& defined : paths.definitions) {
      if (free_symbols(defined).contains(symbol))
        unfolding_[defined] = atom_of(defined).left.bind(unfolding_);
    }
    extent_ = paths.extents[axis].bind(unfolding_);
  }

  /// One size that stands for them all, if the axis has zones of `margin` at its ends.
  [[nodiscard]] std::expected<int64_t, Index> witness(int64_t margin) const {
    for (const Index& extent : std::views::values(unfolding_)) {
      if (!is_non_negative(extent - 1)) return std::unexpected(extent);
    }
    const Change grow = [&](const Index& index) { return index.bind({{step_, step_ + 1}}); };
    for (int64_t side = 0; side < (margin == 0 ? 0 : 2); ++side) {
      Zone end = zone_of((extent_ - margin) * side + Index::variable(axis_, margin));
      end.conditions.append_range(end.bounds);
      if (const Index* obstacle = end.upset_by(grow)) return std::unexpected(*obstacle);
    }
    const Index length = extent_ - 2 * margin;
    const Zone middle = zone_of(Index::variable(axis_, length) + margin, true);
    if (const Index* obstacle = middle.upset_by(grow)) return std::unexpected(*obstacle);
    for (int64_t period = 1;; ++period) {
      const Index* obstacle = middle.upset_by(at(endless() + period));
      if (obstacle == nullptr) return with_room_for(period, middle, length);
      if (period == kMaxPeriodOfPositions) return std::unexpected(*obstacle);
    }
  }

 private:
  [[nodiscard]] Index endless() const { return Index::variable(axis_, kMaxExtent); }

  /// Puts another value for the axis's coordinate.
  [[nodiscard]] Change at(const Index& position) const {
    Indices values = paths_.variables;
    values[axis_] = position;
    return [values](const Index& index) { return index.substitute(values); };
  }

  [[nodiscard]] Zone zone_of(const Index& position, bool make_endless = false) const {
    const Change place = at(position);
    const Change lengthen = at(endless());
    const auto placed = [&](const Index& index) { return place(index.bind(unfolding_)); };
    const auto kept = [&](const Index& index) { return make_endless ? lengthen(index) : index; };
    Zone zone;
    for (const Paths::Path& path : paths_.all) {
      const auto fails = [&](const Index& condition) {
        return is_non_negative(-1 - placed(condition));
      };
      if (std::ranges::any_of(path.given.conditions(), fails)) continue;
      zone.reads.push_back({path.variable, each(path.position, [&](const Index& index) {
                              return kept(placed(index));
                            })});
      if (!path.bears_mask) continue;
      for (const Index& condition : path.given.conditions()) {
        const Index here = placed(condition);
        if (is_non_negative(here) || (here == condition && !here.mentions(axis_))) continue;
        (std::ranges::contains(path.bounds.conditions(), condition) ? zone.bounds : zone.conditions)
            .push_back(kept(here));
      }
    }
    return zone;
  }

  /// A size at which some whole period of the middle zone reads nothing beyond an input.
  [[nodiscard]] std::expected<int64_t, Index> with_room_for(int64_t period, const Zone& middle,
                                                            const Index& length) const {
    for (int64_t step = 1; step <= kMaxWitness; step += step / 2 + 1) {
      const Binding fixed{{step_, step}};
      const int64_t spare = length.bind(fixed).fixed() - period;
      const Change centre = at(Index::variable(axis_, period) + spare / 2);
      const auto holds = [&](const Index& bound) {
        return is_non_negative(centre(bound.bind(fixed)));
      };
      if (spare >= 0 && std::ranges::all_of(middle.bounds, holds)) return size_.bind(fixed).fixed();
    }
    return std::unexpected(length);
  }

  const Paths& paths_;
  size_t axis_;
  Index step_;
  Index size_;
  Binding unfolding_;  // of the symbol, and of all that are defined by it
  Index extent_;
};

/// The least value, up to the typical one, at which no tensor is empty and the zones are apart.
std::optional<int64_t> least_size(const Paths& paths, size_t axis, const Index& symbol,
                                  int64_t margin) {
  const auto suffices = [&](int64_t size) {
    Binding values;
    for (const Index& other : paths.symbols)
      values[other] = other == symbol ? size : other.typical();
    return paths.extents[axis].bind(values).fixed() > 3 * margin &&
           std::ranges::all_of(paths.definitions, [&](const Index& defined) {
             return defined.bind(values).fixed() > 0;
           });
  };
  const auto sizes = std::views::iota(symbol.range().min, symbol.typical() + 1);
  const auto found = std::ranges::find_if(sizes, suffices);
  return found == sizes.end() ? std::nullopt : std::optional(*found);
}

}  // namespace

std::expected<Cutoff, Index> find_cutoff(std::span<const Tensor> programs, const Index& symbol) {
  const std::expected<Paths, Index> paths = paths_through(programs);
  if (!paths) return std::unexpected(paths.error());
  const auto has_it = [&](const Index& extent) { return free_symbols(extent).contains(symbol); };
  const auto own = std::ranges::find_if(paths->extents, has_it);
  if (std::ranges::count_if(paths->extents, has_it) != 1 || free_symbols(*own).size() != 1)
    return std::unexpected(symbol);
  const size_t axis = own - paths->extents.begin();

  std::optional<Index> first_obstacle;
  for (int64_t period = 1; period <= kMaxPeriodOfSizes; ++period) {
    for (const int64_t margin : kMargins) {
      const std::optional<int64_t> least = least_size(*paths, axis, symbol, margin);
      if (!least) break;
      Cutoff cutoff{*least};
      for (int64_t first = *least; first < *least + period; ++first) {
        const auto witness = Sizes(*paths, axis, symbol, first, period).witness(margin);
        if (!witness) {
          if (!first_obstacle) first_obstacle = witness.error();
          break;
        }
        cutoff.witnesses.push_back(*witness);
      }
      if (std::ssize(cutoff.witnesses) == period) return cutoff;
    }
  }
  return std::unexpected(first_obstacle.value_or(symbol));
}

}  // namespace tensormend
