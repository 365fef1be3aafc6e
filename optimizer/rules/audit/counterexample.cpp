#include "optimizer/rules/audit/counterexample.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "corrector/correct.h"
#include "mltp/evaluate.h"
#include "mltp/verify/verify.h"

namespace tensormend {
namespace {

constexpr int64_t kMaxListed = 1 << 16;
constexpr int kThoroughTrials = 48;
constexpr Budget kSmall{.operations = 2e6, .elements = 1 << 16};

/// Random data for two programs: whole numbers from -3 to 3, which a reader can work with. Every
/// fourth trial scales them from 1/8 to 64, to reach both the bends and the flat ends of the
/// functions. A literal may move a bend far away, so others scale them by it or by its inverse.
class Trials {
 public:
  explicit Trials(const std::array<Tensor, 2>& sides) : nodes_(post_order(sides)) {
    std::set<int> exponents;
    for (const Tensor& node : nodes_) {
      const auto* literal = node->as<Literal>();
      if (literal == nullptr || (sides[0]->linear && sides[1]->linear)) continue;
      for (const Rational& value : literal->values) {
        const int exponent = value == 0 ? 0 : std::ilogb(value.to_double());
        if (std::abs(exponent) > 2) exponents.insert({exponent, -exponent});
      }
    }
    exponents_.assign(exponents.begin(), exponents.end());
  }

  [[nodiscard]] Bindings values(int trial) const {
    const int shift = follows_a_literal(trial) ? exponents_[trial / 4 % exponents_.size()] : 0;
    return [=](const Input& variable) -> Elements<double> {
      return [=, residues = random_residues(variable, trial)](int64_t offset) {
        const uint64_t bits = residues(offset).value();
        const int scale = trial % 4 == 3 ? static_cast<int>(bits / 7 % 10) - 3 : shift;
        return std::ldexp(static_cast<double>(bits % 7) - 3, scale);
      };
    };
  }

  /// More than rounding can add to a result, when large values on the way to it cancel.
  [[nodiscard]] double slack(int trial) const {
    double peak = 0;
    for (const Tensor& node : follows_a_literal(trial) ? nodes_ : std::vector<Tensor>()) {
      for (const double x : evaluate(node, values(trial))) peak = std::max(peak, std::abs(x));
    }
    return 1e-13 * peak;
  }

 private:
  [[nodiscard]] bool follows_a_literal(int trial) const {
    return trial % 4 == 2 && !exponents_.empty();
  }

  std::vector<Tensor> nodes_;
  std::vector<int> exponents_;
};

bool differ(double a, double b, double slack) {
  return std::abs(a - b) > slack + 1e-9 * (1 + std::abs(a) + std::abs(b));
}

Box box_at(const Position& position) {
  Box box;
  for (const int64_t x : position) box.push_back({.start = x});
  return box;
}

/// Where two programs of one shape differ. Undecided if they are too large to tell.
Verdict compare(const Tensor& a, const Tensor& b, int trials) {
  const bool linear = a->linear && b->linear;
  const Budget budget = linear ? kSmall : Budget{.operations = 1e8, .elements = 1 << 22};
  const int64_t size = element_count(a->shape);
  const Grid grid = static_cast<double>(size) > budget.elements ? Grid{} : grid_of(whole(a->shape));
  const auto demand = [&](const Tensor& side) {
    return grid.size() == a->shape.size() ? trace_demand(side, grid, budget) : std::nullopt;
  };
  const std::optional<Demand> first = demand(a);
  const std::optional<Demand> second = demand(b);
  if (!first || !second) return verify(a, b, {.budget = {.operations = 1e9, .elements = 1 << 22}});

  std::set<int64_t> offsets;
  const auto mark = [&](const auto& xs, const auto& ys, auto wrong) {
    for (int64_t i = 0; i < size; ++i) {
      if (wrong(xs[i], ys[i])) offsets.insert(i);
    }
  };
  if (linear)
    mark(evaluate_in_field(*first, 0), evaluate_in_field(*second, 0), std::not_equal_to());
  const Trials data({a, b});
  for (int trial = 0; !linear && trial < trials; ++trial) {
    mark(evaluate(*first, data.values(trial)), evaluate(*second, data.values(trial)),
         [slack = data.slack(trial)](double x, double y) { return differ(x, y, slack); });
  }
  if (offsets.empty()) return {.kind = Verdict::Kind::Equal};
  std::vector<Box> boxes;
  for (const int64_t offset : offsets) boxes.push_back(box_at(position_at(offset, a->shape)));
  return {.kind = Verdict::Kind::Differs,
          .wrong = merge(boxes),
          .witness = position_at(*offsets.begin(), a->shape)};
}

/// Looks for values that show the difference at `example.position`.
bool confirm(Counterexample& example) {
  const std::array sides{example.instance.left[example.result],
                         example.instance.right[example.result]};
  const Demand first = demand_for(sides[0], box_at(example.position));
  const Demand second = demand_for(sides[1], box_at(example.position));
  const Trials data(sides);
  // Linear sides are known to differ, if only by less than rounding could explain.
  for (int round = 0; round < (sides[0]->linear && sides[1]->linear ? 2 : 1); ++round) {
    for (int trial = 0; trial < 4 * kThoroughTrials; ++trial) {
      const Bindings bindings = data.values(trial);
      const auto [a, b] =
          example.results = {evaluate(first, bindings)[0], evaluate(second, bindings)[0]};
      if (round == 0 ? !differ(a, b, data.slack(trial)) : a == b) continue;
      for (const Tensor& variable : example.instance.variables) {
        if (element_count(variable->shape) > kMaxListed) continue;
        example.elements[variable->variable()->name] = evaluate(variable, bindings);
      }
      return true;
    }
  }
  return false;
}

std::optional<PartialFault> fault_of(Instance instance, size_t result) {
  const Tensor left = instance.left[result];
  const Tensor right = instance.right[result];
  if (left->shape != right->shape) return std::nullopt;
  const std::vector<Box> wrong = compare(left, right, kThoroughTrials).wrong;
  if (wrong.empty()) return std::nullopt;
  const auto size = static_cast<double>(element_count(left->shape));
  return PartialFault{std::move(instance), result, wrong,
                      static_cast<double>(volume(wrong)) / size};
}

}  // namespace

std::optional<Instance> Instance::of(const Case& subject, Substitution values) try {
  const std::vector<Tensor> all =
      instantiate(chain(subject.variables(), subject.left, subject.right), values);
  const auto right = all.end() - std::ssize(subject.right);
  const auto left = right - std::ssize(subject.left);
  return Instance{
      subject, std::move(values), {all.begin(), left}, {left, right}, {right, all.end()}};
} catch (const IrError&) {
  return std::nullopt;
}

std::map<std::string, std::string> Instance::parameters() const {
  std::map<std::string, std::string> all = origin.settings;
  std::erase_if(all, [](const auto& setting) { return setting.first.starts_with("rank("); });
  for (const auto& [name, value] : values) all[name] = fmt::to_string(value.number());
  for (const SymbolicTensor& variable : origin.variables()) {
    for (const Expr& extent : variable->shape) all.erase(extent.name());
  }
  return all;
}

std::optional<Counterexample> find_difference(const Instance& instance, int trials) {
  for (size_t i = 0; i < instance.left.size(); ++i) {
    if (instance.left[i]->shape != instance.right[i]->shape) return Counterexample{instance, i};
    const Verdict verdict = compare(instance.left[i], instance.right[i], trials);
    if (verdict.wrong.empty()) continue;
    Counterexample example{.instance = instance, .result = i, .position = verdict.witness};
    if (confirm(example)) return example;
  }
  return std::nullopt;
}

std::optional<PartialFault> find_partial_fault(const Counterexample& example, Smt& smt) {
  constexpr int64_t kRoomy = 16;
  std::optional<PartialFault> best = fault_of(example.instance, example.result);
  if (!best) return std::nullopt;
  const Case& origin = example.instance.origin;
  std::set<std::string> extents;
  for (const SymbolicTensor& variable : origin.variables()) {
    extents.merge(symbols_of(variable->shape));
  }
  const Exprs& shape = origin.left[example.result]->shape;
  for (const Expr& length : shape) {
    Exprs grown{origin.condition, all_equal(shape, origin.right[example.result]->shape),
                kRoomy <= length};
    for (const auto& [name, value] : best->instance.values) {
      const Expr symbol = Expr::symbol(name);
      grown.push_back(extents.contains(name) ? value <= symbol : equal(value, symbol));
    }
    auto fault =
        smt.smallest(all_of(grown), origin.symbols())
            .and_then([&](const Substitution& values) { return Instance::of(origin, values); })
            .and_then([&](const Instance& larger) { return fault_of(larger, example.result); });
    if (fault && fault->share < best->share) best = std::move(fault);
  }
  if (best->share == 1) return std::nullopt;
  const Tensor& left = best->instance.left[best->result];
  best->correction = correct(left, best->instance.right[best->result], best->wrong).program;
  return compare(left, best->correction, kThoroughTrials).equal() ? best : std::nullopt;
}

}  // namespace tensormend
