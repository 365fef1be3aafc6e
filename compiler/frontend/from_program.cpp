#include "compiler/frontend/from_program.h"

#include <algorithm>
#include <ranges>

#include "mltp/print.h"

namespace tensormend::native {
namespace {

/// A larger literal matrix is multiplied like any other.
constexpr int64_t kMaxUnrolledSide = 64;

using Operands = std::span<const size_t>;

/// Returns d if `value` is the scalar 1 / d, and float32 represents d exactly but not 1 / d.
std::optional<float> find_exact_divisor(const Value& value) {
  const auto* scalar = value.program ? value.program->as<Literal>() : nullptr;
  if (scalar == nullptr || scalar->values.size() != 1 || scalar->values[0] == 0)
    return std::nullopt;
  const auto is_float = [](const Rational& number) {
    return Rational::exactly(static_cast<float>(number.to_double())) == number;
  };
  const Rational divisor = 1 / scalar->values[0];
  if (is_float(scalar->values[0]) || !is_float(divisor)) return std::nullopt;
  return static_cast<float>(divisor.to_double());
}

/// The term's mask goes to one factor that varies, which leaves the weights free to be packed.
Expr product_of(const Graph& graph, const Term& term, Operands operands) {
  const auto varies = [&](const Read& read) {
    return !graph.values[operands[read.operand]].constant();
  };
  auto bearer = std::ranges::find_if(term.factors, varies);
  if (bearer == term.factors.end()) bearer = term.factors.begin();
  std::vector<Expr> factors;
  for (const Read& read : term.factors) {
    factors.push_back(
        graph.read(operands[read.operand], read.position, &read == &*bearer ? term.mask : Mask()));
  }
  if (factors.size() == 1) return factors.front();
  // The IR writes a quotient or a mean as a product. A rounded reciprocal would make 41 / 41 < 1.
  const Value& second = graph.values[operands[term.factors[1].operand]];
  if (const auto divisor = term.summed.empty() ? find_exact_divisor(second) : std::nullopt)
    return call("Div", {factors.front(), number(*divisor)});
  return call("Mul", factors);
}

size_t from_formula(Graph& graph, const Tensor& node, Operands operands) {
  Expr result;
  Expr reduced;
  Extents summed;
  for (const Term& term : node->formula) {
    Expr part = product_of(graph, term, operands);
    if (!term.summed.empty()) {
      if (reduced) throw InternalError("{} has two reductions", name_of(node->op));
      reduced = std::exchange(part, accumulated());
      summed = term.summed;
    }
    result = result ? call("Add", {result, part}) : part;
  }
  std::string label(name_of(node->op));
  if (const auto* function = node->as<Pointwise>()) {
    result = function->alpha ? call(function->function, {result, number(*function->alpha)})
                             : call(function->function, {result});
    label = function->function;
  }
  const size_t value = graph.compute(label, node->extents, result, reduced, summed);
  if (is_product(*node)) {
    auto& stage = std::get<Stage>(graph.steps.back());
    stage.product = node;
    for (const size_t factor : operands.first(2)) {
      stage.operands.push_back(graph.read(factor, coordinates(graph.values[factor].extents)));
    }
  }
  return value;
}

size_t unrolled_transform(Graph& graph, const Node& node, const Literal& matrix, size_t x) {
  const size_t axis = node.as<Transform>()->axis;
  Indices at = coordinates(node.extents);
  ExprNode sum{
      Combination{std::make_shared<const std::vector<double>>(
                      std::from_range, std::views::transform(matrix.values, &Rational::to_double)),
                  at[axis]}};
  for (int64_t column = 0; column < matrix.shape[1]; ++column) {
    at[axis] = column;
    sum.operands.push_back(graph.read(x, at));
  }
  const size_t value = graph.compute("transform", node.extents, expr(std::move(sum)));
  std::get<Stage>(graph.steps.back()).nest.loop(axis).kind = Loop::Kind::Unrolled;
  return value;
}

/// Copies each operand, in order. `place` gives the positions for an operand's coordinates.
size_t assembled(Graph& graph, const Node& node, Operands operands,
                 const std::function<Indices(size_t, Indices)>& place) {
  const size_t value = graph.add({.extents = node.extents});
  for (size_t i = 0; i < operands.size(); ++i) {
    Nest nest = Nest::over(value, node.operands[i]->extents);
    nest.value = graph.read(operands[i], nest.store.at);
    nest.store.at = place(i, nest.store.at);
    graph.steps.emplace_back(Stage{std::move(nest), std::string(name_of(node.op))});
  }
  return value;
}

}  // namespace

size_t ProgramLowering::operator()(const Tensor& program) {
  const auto is_new = [&](const Node& node) {
    return !node.constant && !added_.contains(node.digest);
  };
  for (const Tensor& node : post_order({&program, 1}, is_new)) {
    if (!added_.contains(node->digest)) added_.emplace(node->digest, add(node));
  }
  return added_.at(program->digest);
}

size_t ProgramLowering::add(const Tensor& node) {
  if (node->constant) return graph_.constant(node);
  if (const auto* variable = node->as<Input>()) return value_of_(*variable);
  if (node->as<Opaque>() != nullptr) throw InternalError("an opaque operator has no stage");
  std::vector<size_t> operands;
  for (const Tensor& operand : node->operands) operands.push_back(added_.at(operand->digest));
  if (const auto* concat = node->as<Concat>()) {
    return assembled(graph_, *node, operands, [&](size_t part, Indices at) {
      for (const Tensor& earlier : std::span(node->operands).first(part))
        at[concat->axis] = at[concat->axis] + earlier->extents[concat->axis];
      return at;
    });
  }
  if (const auto* patch = node->as<Patch>()) {
    return assembled(graph_, *node, operands, [&](size_t part, const Indices& at) {
      return part == 0 ? at : positions_in(patch->boxes[part - 1]);
    });
  }
  const auto* matrix = node->operands.front()->as<Literal>();
  if (node->as<Transform>() != nullptr && matrix != nullptr &&
      std::ranges::max(matrix->shape) <= kMaxUnrolledSide) {
    return unrolled_transform(graph_, *node, *matrix, operands[1]);
  }
  return from_formula(graph_, node, operands);
}

Graph graph_of(const Tensor& program) {
  Graph graph;
  ProgramLowering lower(graph, [&](const Input& variable) {
    return graph.inputs
        .emplace_back(graph.port(variable.name, graph.add({.extents = variable.shape})))
        .buffer;
  });
  graph.outputs = {graph.port("result", lower(program))};
  return graph;
}

}  // namespace tensormend::native
