#include "onnx_io/fused/expansion.h"

#include "onnx_io/lower.h"

namespace tensormend::onnx_io {

Value Expansion::input(size_t i) const {
  Site::require(node.has_input(i));
  return {node.inputs[i]};
}

size_t Expansion::assume_rank(size_t i) const {
  assumptions.push_back({input(i).name});
  return seen.at(input(i).name).shape().value_or(Shape()).size();
}

int64_t Expansion::assume_extent(size_t i, size_t axis) const {
  const Shape shape = seen.at(input(i).name).shape().value_or(Shape());
  Site::require(axis < shape.size());
  assumptions.push_back({input(i).name, axis});
  return shape[axis];
}

void Expansion::require_no_inputs_from(size_t first) const {
  for (size_t i = first; i < node.inputs.size(); ++i) Site::require(!node.has_input(i));
}

Value Expansion::integer(int64_t value) const {
  return builder.constant(Array::adopt(ElementType::Int64, {}, Shape{value}));
}

Value Expansion::plus_input(const Value& x, size_t i) const {
  return node.has_input(i) ? (*this)("Add", {x, input(i)}) : x;
}

Value Expansion::cast(const Value& x, ElementType type) const {
  return (*this)("Cast", {x}, {{"to", int64_t{std::to_underlying(type)}}});
}

Value Expansion::unsqueezed(const Value& x, const Shape& axes) const {
  if (builder.opset() < 13) return (*this)("Unsqueeze", {x}, {{"axes", axes}});
  return (*this)("Unsqueeze", {x, list(axes)});
}

Value Expansion::features(const Value& x, int64_t start, int64_t end, int64_t step) const {
  return (*this)("Slice", {x, list({start}), list({end}), list({-1}), list({step})});
}

Value Expansion::extent(const Value& x, int64_t axis) const {
  return (*this)("Gather", {(*this)("Shape", {x}), integer(axis)});
}

Value Expansion::positions(const Value& x, int64_t axis) const {
  return (*this)("Range", {integer(0), extent(x, axis), integer(1)});
}

}  // namespace tensormend::onnx_io
