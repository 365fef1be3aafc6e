#include "compiler/ir/graph.h"

#include <algorithm>

namespace tensormend::native {
namespace {

/// In floats. Strides that are multiples of a large power of two map to a few sets of any cache.
constexpr int64_t kLine = 16;
constexpr int64_t kWay = 1024;

std::optional<float> uniform_value(const Node& constant) {
  if (constant.as<View>() != nullptr && constant.formula.front().mask.always()) {
    return uniform_value(*constant.operands.front());
  }
  const auto* literal = constant.as<Literal>();
  if (literal == nullptr || literal->values.size() != 1) return std::nullopt;
  return static_cast<float>(literal->values.front().to_double());
}

Extents steps_of(const Value& value) {
  const auto& [inner, step, apart, dense, fixed] = value.layout;
  const Extents& shape = value.extents;
  if (value.pinned || value.constant() || shape.empty()) return shape.strides();
  Indices strides(shape.size(), 1);
  Index stride = shape[inner] + (!dense && shape[inner] % kWay == 0 ? kLine : 0);
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (axis == inner) continue;
    // Some size would make a dynamic stride such a multiple.
    if ((apart >> axis & 1) != 0 && (stride.dynamic() || stride % (kWay / 4) == 0))
      stride = stride + kLine;
    strides[axis] = as_extent(stride);
    stride = strides[axis] * shape[axis];
  }
  return strides;
}

}  // namespace

ElementType storage_type(const Tensor& constant, const TypedWeights& weights) {
  if (constant->as<View>() != nullptr) return storage_type(constant->operands.front(), weights);
  const Input* weight = constant->variable();
  return weight != nullptr && weights.contains(weight->name) ? weights.at(weight->name).type
                                                             : ElementType::Float;
}

Extents Value::steps() const { return steps_of(*this); }

Index Value::length() const {
  if (extents.product() == 0) return 0;
  const Extents steps = steps_of(*this);
  Index last = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis)
    last = last + (extents[axis] - 1) * steps[axis];
  return last + 1;
}

Index Value::offset(std::span<const Index> position) const {
  const Extents steps = steps_of(*this);
  Index sum;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const Index& at = position[axis];
    sum = sum + (axis == layout.inner && layout.step > 1
                     ? at / layout.step + at % layout.step * (extents[axis] / layout.step)
                     : at * steps[axis]);
  }
  return sum;
}

size_t Graph::add(Value value) {
  value.layout.inner = std::max<size_t>(value.extents.size(), 1) - 1;
  values.push_back(std::move(value));
  return values.size() - 1;
}

Expr Graph::read(size_t value, Indices position, Mask where) const {
  const Value& source = values[value];
  where.require_inside(position, source.extents);
  if (const auto uniform = source.program ? uniform_value(*source.program) : std::nullopt) {
    return choose(std::move(where), number(*uniform), number(0));
  }
  return load({value, std::move(position), std::move(where)});
}

Expr Graph::read_broadcast(size_t value, const Extents& shape) const {
  const Extents& own = values[value].extents;
  if (Add::result_shape(std::vector{own, shape}) != shape) {
    throw IrError("cannot broadcast {} to {}", own, shape);
  }
  return read(value, broadcast_position(coordinates(shape), own));
}

size_t Graph::compute(std::string label, const Extents& shape, Expr result, Expr term,
                      const Extents& summed, Reducer reducer) {
  Nest nest = Nest::over(add({.extents = shape}), shape, summed);
  nest.value = std::move(result);
  nest.term = std::move(term);
  nest.reducer = reducer;
  steps.emplace_back(Stage{std::move(nest), std::move(label)});
  return values.size() - 1;
}

size_t Graph::constant(const Tensor& program) {
  return add({program->extents, storage_type(program, typed_weights), program});
}

size_t Graph::store(const Array& array) {
  return add({.extents = array.shape, .type = array.type, .stored = array, .pinned = true});
}

Port Graph::port(std::string name, size_t value) {
  values[value].pinned = true;
  return {std::move(name), values[value].type, values[value].shape(), value};
}

std::vector<Stage*> Graph::stages() {
  std::vector<Stage*> all;
  for (Step& step : steps) {
    if (auto* stage = std::get_if<Stage>(&step)) all.push_back(stage);
  }
  return all;
}

}  // namespace tensormend::native
