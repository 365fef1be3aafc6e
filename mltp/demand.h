#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <unordered_map>
#include <vector>

#include "mltp/tensor.h"

namespace tensormend {

/// A product of sorted sets of coordinates, one for each axis.
using Grid = std::vector<std::vector<int64_t>>;

Grid grid_of(const Box& box);
Shape shape_of(const Grid& grid);

/// Variables of a term that share no index or condition with its other variables.
///
/// A convolution has the clusters {n}, {f}, {c}, {y, dy} and {x, dx}. A term's work is the product
/// of its clusters, but its indices need only be computed for their sum.
struct Cluster {
  struct Use {
    size_t factor;
    size_t axis;
    const Index* index;
  };
  std::vector<size_t> variables;
  std::vector<const Index*> conditions;
  std::vector<Use> uses;
};

/// The clusters of a term whose output has `rank` axes. They point into the term.
std::vector<Cluster> clusters_of(const Term& term, size_t rank);

/// Calls `visit(values, ordinals)` for each assignment to a cluster's variables that meets its
/// conditions. `values` is by variable id. `ordinals` is by place in the cluster, and counts within
/// the grid for an output coordinate.
template <class Visit>
void for_each_assignment(const Cluster& cluster, const Term& term, const Grid& grid, Visit visit) {
  Shape extents;
  for (const size_t id : cluster.variables) {
    extents.push_back(id < grid.size() ? std::ssize(grid[id])
                                       : term.summed[id - grid.size()].fixed());
  }
  Position values(grid.size() + term.summed.size());
  for_each_position(extents, [&](const Position& ordinals) {
    for (size_t i = 0; i < ordinals.size(); ++i) {
      const size_t id = cluster.variables[i];
      values[id] = id < grid.size() ? grid[id][ordinals[i]] : ordinals[i];
    }
    for (const Index* condition : cluster.conditions) {
      if (condition->evaluate(values) < 0) return;
    }
    visit(values, ordinals);
  });
}

/// The part of each subprogram that a part of the result depends on.
struct Demand {
  std::vector<Tensor> order;               ///< Operands first. What is never read is left out.
  std::unordered_map<Digest, Grid> grids;  ///< A superset of the positions that are read.
  double operations = 0;
};

/// Bounds on an evaluation.
struct Budget {
  double operations = std::numeric_limits<double>::infinity();
  double elements = std::numeric_limits<double>::infinity();  ///< In any one tensor.
};

/// Follows `grid` backwards through a program. Empty if evaluating it would exceed `budget`.
std::optional<Demand> trace_demand(const Tensor& root, const Grid& grid, Budget budget);

/// The same for a box, at any cost.
Demand demand_for(const Tensor& root, const Box& box);

}  // namespace tensormend
