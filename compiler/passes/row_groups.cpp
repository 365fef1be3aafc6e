#include "compiler/passes/row_groups.h"

#include <algorithm>

#include <deque>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "compiler/ir/loops.h"
#include "compiler/passes/stage_graphs.h"

namespace tensormend::native {
namespace {

/// A value that one stage writes and one reads, both with a variable as the index of one axis.
struct Handover {
  const Stage* writer;
  size_t writer_rows;
  const Stage* reader;
  size_t reader_rows;
  size_t axis;
  RowGroup::Window window;
};

bool is_depthwise(const Stage& stage) {
  const Conv* conv = stage.product ? stage.product->as<Conv>() : nullptr;
  return conv != nullptr && conv->groups > 1 && stage.product->operands[1]->shape[1] == 1;
}

/// The variable of the reader's rows and its window, if `index` is a convolution's.
std::optional<std::pair<size_t, RowGroup::Window>> as_window(const Index& index, const Nest& nest) {
  const Variables rows = loops_where(
      nest, [&](const Loop& loop) { return !loop.reduces && index.mentions(loop.variable); });
  if (rows.size() != 1 || !index.is_affine_in(rows[0]) || index.coefficient(rows[0]) < 1)
    return std::nullopt;
  const int64_t stride = index.coefficient(rows[0]);
  const Index tap = index - nest.loop(rows[0]).index() * stride;
  if (tap.dynamic()) return std::nullopt;
  return {{rows[0], {stride, tap.range().min, tap.range().max - tap.range().min + 1}}};
}

std::optional<size_t> as_row_variable(const Index& index, const Nest& nest, const Index& extent) {
  for (const Loop& loop : nest.loops) {
    if (!loop.reduces && loop.kind == Loop::Kind::Serial && loop.count() == extent &&
        loop.extent > 1 && index == loop.index()) {
      return loop.variable;
    }
  }
  return std::nullopt;
}

class RowGroupFinder {
 public:
  RowGroupFinder(Graph& graph, double cached_bytes)
      : values_(graph.values), cached_bytes_(cached_bytes) {
    std::vector<std::set<const Stage*>> writers(values_.size());
    std::vector<std::set<const Stage*>> readers(values_.size());
    for (const Stage* stage : graph.stages()) {
      writers[stage->nest.store.buffer].insert(stage);
      for (const Access& load : stage->nest.loads()) readers[load.buffer].insert(stage);
    }
    for (size_t value = 0; value < values_.size(); ++value) {
      if (!values_[value].pinned && writers[value].size() == 1 && readers[value].size() == 1) {
        add_links(**writers[value].begin(), **readers[value].begin());
      }
    }
  }

  void exclude(std::span<const Stage* const> stages) { taken_.insert_range(stages); }

  /// The links of the row group around a product that keeps the most elements in the cache, and of
  /// those the one with the most rows. Its stages are in no later row group.
  std::deque<Handover> claim(const Stage& product) {
    std::deque<Handover> best;
    if (taken_.contains(&product)) return best;
    std::pair<int64_t, int64_t> best_score;
    for (const Loop& rows : product.nest.loops) {
      std::deque<Handover> links = grown_from(product, rows.variable);
      std::pair score(int64_t{0}, rows.extent);
      for (const Handover& link : links) {
        score.first += element_count(values_[link.writer->nest.store.buffer].shape());
      }
      if (score <= best_score) continue;
      best_score = score;
      best = std::move(links);
    }
    for (const Handover& link : best) taken_.insert({link.writer, link.reader});
    return best;
  }

 private:
  using End = std::pair<const Stage*, size_t>;

  void add_links(const Stage& writer, const Stage& reader) {
    const Access& store = writer.nest.store;
    const Value& value = values_[store.buffer];
    const std::vector<Access> loads = reader.nest.loads_of(store.buffer);
    for (size_t axis = 0; axis < value.extents.size(); ++axis) {
      const Index& read = loads.front().at[axis];
      const auto from = as_row_variable(store.at[axis], writer.nest, value.extents[axis]);
      std::optional to =
          as_row_variable(read, reader.nest, value.extents[axis]).transform([](size_t rows) {
            return std::pair(rows, RowGroup::Window());
          });
      if (!to && is_depthwise(reader) && axis >= 2) to = as_window(read, reader.nest);
      if (!from || !to || axis == value.layout.inner ||
          std::ranges::any_of(loads, [&](const Access& load) { return load.at[axis] != read; })) {
        continue;
      }
      const Handover link{&writer, *from, &reader, to->first, axis, to->second};
      after_.emplace(End(&writer, *from), link);
      before_.emplace(End(&reader, to->first), link);
    }
  }

  [[nodiscard]] std::deque<Handover> grown_from(const Stage& product, size_t rows) const {
    std::deque<Handover> links;
    const auto has_window = [](const Handover& link) { return link.window != RowGroup::Window(); };
    const auto may_add = [&](const Handover& link, const Stage* added) {
      if (taken_.contains(added) || (has_window(link) && std::ranges::any_of(links, has_window)))
        return false;
      if (added->nest.factors().empty() && !has_window(link)) return true;
      return (is_depthwise(*link.writer) || is_depthwise(*link.reader)) &&
             sizeof(float) * size_of(values_[link.writer->nest.store.buffer].shape()) >
                 cached_bytes_;
    };
    for (End end(&product, rows);
         before_.contains(end) && may_add(before_.at(end), before_.at(end).writer);) {
      const Handover& link = links.emplace_front(before_.at(end));
      end = {link.writer, link.writer_rows};
    }
    for (End end(&product, rows);
         after_.contains(end) && may_add(after_.at(end), after_.at(end).reader);) {
      const Handover& link = links.emplace_back(after_.at(end));
      end = {link.reader, link.reader_rows};
    }
    return links;
  }

  std::span<const Value> values_;
  double cached_bytes_;
  std::map<End, Handover> before_;
  std::map<End, Handover> after_;
  std::set<const Stage*> taken_;
};

}  // namespace

double RowGroup::all_rows() const {
  const Nest& last = stages.back().nest;
  return size_of(each(batches.back(), [&](size_t loop) { return last.loop(loop).extent; })) *
         static_cast<double>(row_count());
}

std::vector<std::variant<RowGroup, Launch>> find_row_groups(Graph& graph, double cached_bytes,
                                                            bool stage_graphs) {
  RowGroupFinder finder(graph, cached_bytes);
  std::map<const Stage*, RowGroup> by_last_stage;
  std::set<const Stage*> moved;
  for (auto& [group, members] :
       stage_graphs ? find_stage_graphs(graph) : std::vector<StageGraph>()) {
    finder.exclude(members);
    moved.insert(members.begin(), members.end() - 1);
    by_last_stage[members.back()] = std::move(group);
  }
  for (const Stage* stage : graph.stages()) {
    if (stage->nest.factors().empty()) continue;
    const std::deque<Handover> links = finder.claim(*stage);
    if (links.empty()) continue;
    RowGroup& group = by_last_stage[links.back().reader];
    group = {{*links.front().writer}, {links.front().writer_rows}};
    for (const Handover& link : links) {
      moved.insert(link.writer);
      group.stages.push_back(*link.reader);
      group.rows.push_back(link.reader_rows);
      group.axes.push_back(link.axis);
      group.windows.push_back(link.window);
    }
  }
  std::vector<std::variant<RowGroup, Launch>> steps;
  for (const Step& step : graph.steps) {
    const auto* stage = std::get_if<Stage>(&step);
    if (stage == nullptr) {
      steps.emplace_back(std::get<Launch>(step));
    } else if (!moved.contains(stage)) {
      steps.emplace_back(by_last_stage.contains(stage) ? by_last_stage.at(stage)
                                                       : RowGroup{{*stage}});
    }
  }
  return steps;
}

}  // namespace tensormend::native
