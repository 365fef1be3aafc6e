#include "mltp/evaluate.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <unordered_map>
#include <utility>

namespace tensormend {
namespace {

class RealSum {
 public:
  void add_product(double a, double b) { sum_ += a * b; }
  void add(const RealSum& other) { sum_ += other.sum_; }
  [[nodiscard]] double total() const { return sum_; }

 private:
  double sum_ = 0;
};

/// What one assignment to a cluster adds to the offsets into the result and the two factors.
struct Step {
  int64_t result = 0;
  std::array<int64_t, 2> factors{};
};
using Loop = std::vector<Step>;

void add_products(const Loop& loop, const double* a, const double* b, RealSum& total) {
  RealSum sum;
  for (const auto& [result, at] : loop) sum.add_product(a[at[0]], b[at[1]]);
  total.add(sum);
}

/// A few products at a time need no test against the limit.
void add_products(const Loop& loop, const Residue* a, const Residue* b, ResidueSum& total) {
  for (size_t start = 0; start < loop.size(); start += ResidueSum::kProductsAtOnce) {
    const size_t end = std::min(start + ResidueSum::kProductsAtOnce, loop.size());
    __uint128_t sum = 0;
    for (size_t i = start; i < end; ++i)
      sum += __uint128_t{a[loop[i].factors[0]].value()} * b[loop[i].factors[1]].value();
    total.add(sum);
  }
}

/// Finds coordinates in the packed values of a grid.
class Layout {
 public:
  explicit Layout(const Grid& grid) : grid_(grid), strides_(strides_of(shape_of(grid))) {}

  [[nodiscard]] int64_t stride(size_t axis) const { return strides_[axis]; }
  [[nodiscard]] int64_t offset(size_t axis, int64_t x) const {
    const std::vector<int64_t>& xs = grid_[axis];
    const bool dense = xs.back() + 1 == std::ssize(xs);
    return strides_[axis] * (dense ? x : std::ranges::lower_bound(xs, x) - xs.begin());
  }

 private:
  const Grid& grid_;
  Shape strides_;
};

/// One loop for each cluster of a term, the best innermost one last. None if the term is all zero.
std::vector<Loop> loops_of(const Node& node, const Term& term, const Demand& demand) {
  const Grid& grid = demand.grids.at(node.digest);
  const std::vector<Cluster> clusters = clusters_of(term, grid.size());
  for (const Cluster& cluster : clusters) {
    bool met = cluster.conditions.empty();
    if (!met) for_each_assignment(cluster, term, grid, [&](auto&, auto&) { met = true; });
    if (!met) return {};
  }

  const Layout result(grid);
  std::vector<Layout> factors;
  for (const Read& read : term.factors) {
    factors.emplace_back(demand.grids.at(node.operands[read.operand]->digest));
  }
  std::vector<Loop> loops;
  for (const Cluster& cluster : clusters) {
    Loop& loop = loops.emplace_back();
    for_each_assignment(cluster, term, grid, [&](const Position& values, const Position& ordinals) {
      Step& step = loop.emplace_back();
      for (size_t i = 0; i < ordinals.size() && cluster.variables[i] < grid.size(); ++i) {
        step.result += ordinals[i] * result.stride(cluster.variables[i]);
      }
      for (const auto& [factor, axis, index] : cluster.uses) {
        step.factors[factor] += factors[factor].offset(axis, index->evaluate(values));
      }
    });
  }
  // A pure summation keeps its sum in a register, which is worth a much shorter loop.
  const auto merit = [](const Loop& loop) {
    return std::min<size_t>(loop.size(), 64) * (loop.back().result == loop.front().result ? 8 : 1);
  };
  const auto best = std::ranges::max_element(loops.rbegin(), loops.rend(), {}, merit).base() - 1;
  std::rotate(best, best + 1, loops.end());
  return loops;
}

template <class Number>
class Evaluator {
 public:
  using Sum = std::conditional_t<std::is_same_v<Number, double>, RealSum, ResidueSum>;
  using Values = std::vector<Number>;

  Evaluator(const Demand& demand, std::function<Elements<Number>(const Input&)> bindings)
      : demand_(demand), bindings_(std::move(bindings)) {}

  Values run() {
    std::unordered_map<Digest, const Node*> last_reader;
    for (const Tensor& node : demand_.order) {
      for (const Tensor& operand : node->operands) last_reader[operand->digest] = node.get();
    }
    for (const Tensor& node : demand_.order) {
      values_[node->digest] = compute(*node);
      for (const Tensor& operand : node->operands) {
        if (last_reader.at(operand->digest) == node.get()) values_.erase(operand->digest);
      }
    }
    return std::move(values_.at(demand_.order.back()->digest));
  }

 private:
  static Number exact(const Rational& value) {
    if constexpr (std::is_same_v<Number, double>) {
      return value.to_double();
    } else {
      return Residue::of(value);
    }
  }

  Values compute(const Node& node) {
    if (const Input* variable = node.variable()) return gather(node, bindings_(*variable));
    if (const auto* literal = node.as<Literal>()) {
      return gather(node, [&](int64_t offset) { return exact(literal->values[offset]); });
    }
    if (node.as<Opaque>() != nullptr) throw InternalError("an opaque operator has no value");
    Values values = sum_terms(node);
    if (const auto* pointwise = node.as<Pointwise>()) {
      if constexpr (std::is_same_v<Number, double>) {
        const auto apply = find_function(pointwise->function)->apply;
        for (double& value : values) value = apply(value, pointwise->alpha.value_or(0));
      } else {
        throw InternalError("{} has no value in a finite field", pointwise->function);
      }
    }
    return values;
  }

  [[nodiscard]] Values gather(const Node& leaf, const Elements<Number>& elements) const {
    const Grid& grid = demand_.grids.at(leaf.digest);
    const Shape strides = strides_of(leaf.shape);
    if (grid.empty()) return {elements(0)};
    Shape rows = shape_of(grid);
    Values values;
    values.reserve(element_count(rows));
    rows.pop_back();
    for_each_position(rows, [&](const Position& ordinals) {
      int64_t offset = 0;
      for (size_t axis = 0; axis < rows.size(); ++axis) {
        offset += grid[axis][ordinals[axis]] * strides[axis];
      }
      for (const int64_t column : grid.back()) values.push_back(elements(offset + column));
    });
    return values;
  }

  [[nodiscard]] Values sum_terms(const Node& node) const {
    std::vector<Sum> sums(element_count(shape_of(demand_.grids.at(node.digest))));
    const Number one = exact(1);
    for (const Term& term : node.formula) {
      const std::vector<Loop> loops = loops_of(node, term, demand_);
      if (loops.empty()) continue;
      const auto factor = [&](size_t i) {
        if (i >= term.factors.size()) return &one;
        return values_.at(node.operands[term.factors[i].operand]->digest).data();
      };
      accumulate(loops, sums.data(), factor(0), factor(1));
    }
    Values values(sums.size());
    std::ranges::transform(sums, values.begin(), &Sum::total);
    return values;
  }

  static void accumulate(std::span<const Loop> loops, Sum* sums, const Number* a, const Number* b) {
    const Loop& loop = loops.front();
    if (loops.size() > 1) {
      for (const auto& [result, at] : loop) {
        accumulate(loops.subspan(1), sums + result, a + at[0], b + at[1]);
      }
    } else if (loop.front().result == loop.back().result) {
      add_products(loop, a, b, sums[loop.front().result]);
    } else {
      for (const auto& [result, at] : loop) sums[result].add_product(a[at[0]], b[at[1]]);
    }
  }

  const Demand& demand_;
  std::function<Elements<Number>(const Input&)> bindings_;
  std::unordered_map<Digest, Values> values_;
};

}  // namespace

std::vector<double> evaluate(const Demand& demand, const Bindings& bindings) {
  return Evaluator<double>(demand, bindings).run();
}

Elements<Residue> random_residues(const Input& variable, uint64_t seed) {
  const Digest key = Digest::of(variable.name).then({.low = seed});
  return [key](int64_t offset) {
    // Rejection keeps the distribution uniform, as the bound on a false match assumes.
    uint64_t bits = scramble(scramble(key.low + static_cast<uint64_t>(offset)) ^ key.high);
    while (bits >> 3 >= kPrime) bits = scramble(bits);
    return Residue(bits >> 3);
  };
}

std::vector<Residue> evaluate_in_field(const Demand& demand, uint64_t seed) {
  const auto bindings = [seed](const Input& variable) { return random_residues(variable, seed); };
  return Evaluator<Residue>(demand, bindings).run();
}

}  // namespace tensormend
