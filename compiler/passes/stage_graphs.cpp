#include "compiler/passes/stage_graphs.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/ir/loops.h"

namespace tensormend::native {
namespace {

/// With more, a kernel is slow to compile.
constexpr size_t kMostStages = 16;

class StageGraphFinder {
 public:
  explicit StageGraphFinder(Graph& graph)
      : values_(graph.values),
        stages_(graph.stages()),
        writers_(values_.size()),
        readers_(values_.size()) {
    for (size_t i = 0; i < stages_.size(); ++i) {
      ++writers_[stages_[i]->nest.store.buffer];
      for (const Access& load : stages_[i]->nest.loads()) readers_[load.buffer].insert(i);
    }
  }

  std::vector<StageGraph> find_all() {
    std::vector<StageGraph> found;
    for (size_t last = stages_.size(); last-- > 0;) {
      if (taken_.contains(last) || !may_join(*stages_[last])) continue;
      const Members members = grown_from(last);
      const auto reduces = [&](size_t i) { return i != last && stages_[i]->nest.term; };
      if (std::ranges::none_of(std::views::keys(members), reduces)) continue;
      taken_.insert_range(std::views::keys(members));
      found.push_back(group_of(members));
    }
    return found;
  }

 private:
  /// For each stage by its place, the loops that it shares. The last is that of its rows.
  using Members = std::map<size_t, Variables>;

  [[nodiscard]] bool may_join(const Stage& stage) const {
    const auto is_weight = [&](const Access& factor) { return values_[factor.buffer].constant(); };
    return !stage.nest.integer && !stage.nest.has(Loop::Kind::Unrolled) &&
           std::ranges::none_of(stage.nest.factors(), is_weight) &&
           (!stage.product || stage.product->as<MatMul>() != nullptr);
  }

  [[nodiscard]] Members grown_from(size_t last) const {
    Variables shared =
        loops_where(stages_[last]->nest, [](const Loop& loop) { return !loop.reduces; });
    if (!shared.empty()) shared.pop_back();
    std::erase_if(shared,
                  [&](size_t variable) { return stages_[last]->nest.loop(variable).once(); });
    if (shared.empty()) return {};
    Members members{{last, shared}};
    std::set<size_t> read;
    const auto note_reads = [&](size_t i) {
      read.insert_range(each(stages_[i]->nest.loads(), &Access::buffer));
    };
    note_reads(last);
    for (size_t i = last; i-- > 0 && members.size() < kMostStages;) {
      if (!read.contains(stages_[i]->nest.store.buffer) || taken_.contains(i)) continue;
      const Variables own = loops_to_share(*stages_[i], members);
      if (own.empty()) continue;
      members[i] = own;
      note_reads(i);
    }
    return members;
  }

  /// None if the stage cannot join.
  [[nodiscard]] Variables loops_to_share(const Stage& stage, const Members& members) const {
    const Access& store = stage.nest.store;
    const Value& value = values_[store.buffer];
    if (value.pinned || writers_[store.buffer] > 1 || !store.where.always() || !may_join(stage))
      return {};
    std::set<std::vector<size_t>> choices;
    for (const size_t reader : readers_[store.buffer]) {
      if (!members.contains(reader)) return {};
      const Nest& nest = stages_[reader]->nest;
      for (const Access& load : nest.loads_of(store.buffer))
        choices.insert(axes_of(load, nest, members.at(reader)));
    }
    if (choices.size() != 1 || choices.begin()->empty()) return {};
    const std::vector<size_t>& axes = *choices.begin();
    Variables own;
    for (const size_t axis : axes) {
      own.append_range(loops_where(stage.nest, [&](const Loop& loop) {
        return !loop.reduces && loop.index() == store.at[axis];
      }));
    }
    // Vectors that run along a shared axis would be cut up.
    const bool cuts_vectors = std::ranges::contains(axes, value.layout.inner) && !stage.nest.term;
    return cuts_vectors || axes_of(store, stage.nest, own) != axes ? Variables() : own;
  }

  /// The whole axis that each loop runs over. None unless each has one, and moves no other.
  [[nodiscard]] std::vector<size_t> axes_of(const Access& access, const Nest& nest,
                                            const Variables& loops) const {
    std::vector<size_t> axes;
    for (const size_t variable : loops) {
      const Loop& loop = nest.loop(variable);
      const size_t axis = std::ranges::find(access.at, loop.index()) - access.at.begin();
      const auto moves = [&](const Index& index) { return index.mentions(variable); };
      if (axis == access.at.size() || std::ranges::count_if(access.at, moves) > 1 ||
          values_[access.buffer].extents[axis] != loop.count())
        return {};
      axes.push_back(axis);
    }
    return axes;
  }

  [[nodiscard]] StageGraph group_of(const Members& members) const {
    StageGraph found;
    RowGroup& group = found.group;
    for (const auto& [i, shared] : members) {
      const Nest& nest = found.members.emplace_back(stages_[i])->nest;
      group.stages.push_back(*stages_[i]);
      group.rows.push_back(shared.back());
      group.batches.emplace_back(shared.begin(), shared.end() - 1);
      if (group.stages.size() < members.size())
        group.axes.push_back(axes_of(nest.store, nest, shared).back());
    }
    group.windows.resize(group.axes.size());
    return found;
  }

  std::span<const Value> values_;
  std::vector<Stage*> stages_;
  std::vector<int> writers_;
  std::vector<std::set<size_t>> readers_;
  std::set<size_t> taken_;
};

}  // namespace

RowGroup part_of(const RowGroup& group, size_t begin, size_t end) {
  if (end == begin + 1) return {{group.stages[begin]}};
  const auto some = [&]<class T>(const std::vector<T>& all, size_t count) {
    return std::vector<T>(std::from_range, std::span(all).subspan(begin, count));
  };
  const size_t count = end - begin;
  RowGroup part{some(group.stages, count), some(group.rows, count), some(group.axes, count - 1),
                some(group.windows, count - 1), some(group.batches, count)};
  for (const Stage& later : group.stages | std::views::drop(end))
    part.read_later.insert_range(each(later.nest.loads(), &Access::buffer));
  return part;
}

std::vector<StageGraph> find_stage_graphs(Graph& graph) {
  return StageGraphFinder(graph).find_all();
}

}  // namespace tensormend::native
