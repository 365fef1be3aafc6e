#include "mltp/demand.h"

#include <algorithm>
#include <bit>
#include <ranges>

namespace tensormend {
namespace {

/// For each axis, whether each coordinate is needed.
using Marks = std::vector<std::vector<bool>>;

Grid marked(const Marks& marks) {
  Grid grid(marks.size());
  for (size_t axis = 0; axis < marks.size(); ++axis) {
    for (int64_t x = 0; x < std::ssize(marks[axis]); ++x) {
      if (marks[axis][x]) grid[axis].push_back(x);
    }
  }
  return grid;
}

double size_of(const Grid& grid) {
  double size = 1;
  for (const auto& axis : grid) size *= static_cast<double>(axis.size());
  return size;
}

class Tracer {
 public:
  explicit Tracer(Budget budget) : budget_(budget) {}

  std::optional<Demand> trace(const Tensor& root, const Grid& root_grid) {
    Demand demand;
    const std::vector<Tensor> nodes = post_order(root);
    for (const Tensor& node : std::views::reverse(nodes)) {
      const auto marks = marks_.extract(node->digest);
      if (node != root && marks.empty()) continue;
      const Grid& grid = demand.grids[node->digest] =
          node == root ? root_grid : marked(marks.mapped());
      demand.order.push_back(node);
      if (size_of(grid) > budget_.elements) return std::nullopt;
      for (const Term& term : node->formula) {
        if (!follow(*node, term, grid)) return std::nullopt;
      }
    }
    std::ranges::reverse(demand.order);
    demand.operations = operations_;
    return demand;
  }

 private:
  /// Marks what `term` reads. False if the budget runs out.
  bool follow(const Node& node, const Term& term, const Grid& grid) {
    const std::vector<Cluster> clusters = clusters_of(term, grid.size());
    double operations = 1;
    for (const Cluster& cluster : clusters) {
      double size = 1;
      for (const size_t id : cluster.variables) {
        size *= static_cast<double>(id < grid.size() ? std::ssize(grid[id])
                                                     : term.summed[id - grid.size()].fixed());
      }
      if (size > budget_.elements) return false;
      if (!cluster.conditions.empty()) {
        size = 0;
        for_each_assignment(cluster, term, grid, [&](const auto&, const auto&) { ++size; });
      }
      operations *= size;
    }
    if (operations == 0) return true;
    operations_ += operations;
    if (operations_ > budget_.operations) return false;

    std::vector<Marks*> targets;
    for (const Read& read : term.factors) {
      targets.push_back(&marks_of(*node.operands[read.operand]));
    }
    for (const Cluster& cluster : clusters) {
      for_each_assignment(cluster, term, grid, [&](const Position& values, const auto&) {
        for (const auto& [factor, axis, index] : cluster.uses) {
          (*targets[factor])[axis][index->evaluate(values)] = true;
        }
      });
    }
    return true;
  }

  Marks& marks_of(const Node& node) {
    const auto [entry, fresh] = marks_.try_emplace(node.digest);
    if (fresh) {
      for (const int64_t extent : node.shape) entry->second.emplace_back(extent, false);
    }
    return entry->second;
  }

  Budget budget_;
  double operations_ = 0;
  std::unordered_map<Digest, Marks> marks_;
};

}  // namespace

Grid grid_of(const Box& box) {
  Grid grid(box.size());
  for (size_t axis = 0; axis < box.size(); ++axis) {
    for (int64_t i = 0; i < box[axis].count; ++i) grid[axis].push_back(box[axis].at(i));
  }
  return grid;
}

Shape shape_of(const Grid& grid) {
  Shape shape;
  for (const auto& axis : grid) shape.push_back(std::ssize(axis));
  return shape;
}

std::vector<Cluster> clusters_of(const Term& term, size_t rank) {
  const size_t count = rank + term.summed.size();
  std::vector<uint64_t> linked(count);  // for each variable, the set that it belongs to
  for (size_t id = 0; id < count; ++id) linked[id] = uint64_t{1} << id;
  const auto link = [&](const Index& index) {
    uint64_t joint = 0;
    for (size_t id = 0; id < count; ++id) joint |= index.mentions(id) ? linked[id] : 0;
    for (uint64_t& set : linked) set = (set & joint) != 0 ? joint : set;
  };
  std::ranges::for_each(term.mask.conditions(), link);
  for (const Read& read : term.factors) std::ranges::for_each(read.position, link);

  // Slot 0 has the constant indices, and slot i + 1 the set whose first variable is i.
  std::vector<Cluster> clusters(count + 1);
  const auto cluster_for = [&](uint64_t variables) -> Cluster& {
    return clusters[variables == 0 ? 0 : std::countr_zero(linked[std::countr_zero(variables)]) + 1];
  };
  for (size_t id = 0; id < count; ++id) cluster_for(linked[id]).variables.push_back(id);
  for (const Index& condition : term.mask.conditions()) {
    cluster_for(condition.variables()).conditions.push_back(&condition);
  }
  for (size_t factor = 0; factor < term.factors.size(); ++factor) {
    const Indices& position = term.factors[factor].position;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      cluster_for(position[axis].variables()).uses.push_back({factor, axis, &position[axis]});
    }
  }
  const auto unused = std::ranges::remove_if(clusters.begin() + 1, clusters.end(),
                                             [](const Cluster& c) { return c.variables.empty(); });
  clusters.erase(unused.begin(), unused.end());
  return clusters;
}

std::optional<Demand> trace_demand(const Tensor& root, const Grid& grid, Budget budget) {
  return Tracer(budget).trace(root, grid);
}

Demand demand_for(const Tensor& root, const Box& box) {
  return trace_demand(root, grid_of(box), {}).value_or(Demand{});
}

}  // namespace tensormend
