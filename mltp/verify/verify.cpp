#include "mltp/verify/verify.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>
#include <utility>

#include "mltp/evaluate.h"
#include "mltp/verify/premise.h"

namespace tensormend {
namespace {

using Kind = Verdict::Kind;

/// The samples of one axis: the first two coordinates of each of its progressions.
///
/// The product over all axes holds each box's first position and its m neighbours, which is what
/// the theorem needs. Evaluating the product at once shares the work between boxes.
struct AxisSamples {
  explicit AxisSamples(std::vector<Progression> progressions) : parts(std::move(progressions)) {
    std::vector<std::pair<int64_t, size_t>> owned;
    for (size_t part = 0; part < parts.size(); ++part) {
      owned.emplace_back(parts[part].start, part);
      if (parts[part].count > 1) owned.emplace_back(parts[part].at(1), part);
    }
    std::ranges::sort(owned);
    for (const auto& [x, part] : owned) {
      coordinates.push_back(x);
      owners.push_back(part);
    }
  }

  std::vector<Progression> parts;
  std::vector<int64_t> coordinates;
  std::vector<size_t> owners;  // for each coordinate, its part
};

std::optional<std::string> clashing_variable(std::span<const Tensor> programs) {
  std::unordered_map<std::string, Shape> shapes;
  for (const Tensor& node : post_order(programs)) {
    const Input* variable = node->variable();
    if (variable == nullptr) continue;
    const Shape& first = shapes.try_emplace(variable->name, node->shape).first->second;
    if (first != node->shape) {
      return fmt::format("{} has the shapes {} and {}", variable->name, first, node->shape);
    }
  }
  return std::nullopt;
}

/// Near the prime, a literal would be taken for a small one.
bool has_huge_literal(std::span<const Tensor> programs) {
  const auto huge = [](const Rational& value) {
    return std::cmp_greater(std::max(std::abs(value.numerator()), value.denominator()), kPrime / 4);
  };
  return std::ranges::any_of(post_order(programs), [&](const Tensor& node) {
    return node->as<Literal>() != nullptr && std::ranges::any_of(node->as<Literal>()->values, huge);
  });
}

/// Fills in the witness and the boxes in which a sample differs.
void locate_differences(std::span<const AxisSamples> axes, const Grid& grid,
                        const std::array<std::vector<Residue>, 2>& values, Verdict& verdict) {
  std::set<Box> wrong;
  size_t next = 0;
  for_each_position(shape_of(grid), [&](const Position& ordinals) {
    const size_t sample = next++;
    if (values[0][sample] == values[1][sample]) return;
    Box box;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      box.push_back(axes[axis].parts[axes[axis].owners[ordinals[axis]]]);
      if (wrong.empty()) verdict.witness.push_back(grid[axis][ordinals[axis]]);
    }
    wrong.insert(std::move(box));
  });
  verdict.wrong = merge(std::vector(wrong.begin(), wrong.end()));
  verdict.kind = wrong.empty() ? Kind::Equal : Kind::Differs;
}

}  // namespace

void Verdict::add(const Verdict& next) {
  if (!equal()) return;
  if (!next.equal()) {
    *this = next;
    return;
  }
  boxes += next.boxes;
  samples += next.samples;
  failure_bound += next.failure_bound;
}

Verdict verify(const Tensor& a, const Tensor& b, const VerifyOptions& options) {
  const std::array programs{a, b};
  if (a->dynamic || b->dynamic) return {.reason = "a program has dynamic extents"};
  if (a->shape != b->shape) {
    return {.kind = Kind::Differs,
            .reason = fmt::format("the results have the shapes {} and {}", a->shape, b->shape)};
  }
  if (const auto clash = clashing_variable(programs)) {
    return {.kind = Kind::Differs, .reason = *clash};
  }
  if (!a->linear || !b->linear) return {.reason = "a program has an operator that is not linear"};
  if (a->digest == b->digest) return {.kind = Kind::Equal, .boxes = 1};

  if (has_huge_literal(programs)) return {.reason = "a literal is too large for the field"};

  Solver solver;
  std::vector<AxisSamples> axes;
  Grid grid;
  Verdict verdict{.boxes = 1};
  for (size_t axis = 0; axis < a->shape.size(); ++axis) {
    auto parts = partition_axis(programs, axis, solver);
    if (!parts) {
      return {.reason = fmt::format("axis {} is irregular and too long to enumerate", axis)};
    }
    verdict.boxes *= std::ssize(*parts);
    grid.push_back(axes.emplace_back(std::move(*parts)).coordinates);
  }
  verdict.samples = element_count(shape_of(grid));

  std::array<std::vector<Residue>, 2> values;
  for (size_t side = 0; side < 2; ++side) {
    const std::optional<Demand> demand = trace_demand(programs[side], grid, options.budget);
    if (!demand) {
      return {.reason = fmt::format("evaluating {} samples exceeds the budget", verdict.samples)};
    }
    values[side] = evaluate_in_field(*demand, options.seed);
  }
  // Schwartz and Zippel: a polynomial of degree d that is not zero vanishes with chance d / p.
  verdict.failure_bound = static_cast<double>(verdict.samples) * std::max(a->degree, b->degree) /
                          static_cast<double>(kPrime);
  locate_differences(axes, grid, values, verdict);
  constexpr double kMaxFailureBound = 1e-6;
  if (verdict.equal() && verdict.failure_bound > kMaxFailureBound) {
    return {.reason = "the degree is too high for samples to prove anything"};
  }
  return verdict;
}

}  // namespace tensormend
