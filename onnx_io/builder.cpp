#include "onnx_io/builder.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <tuple>
#include <utility>

#include "onnx_io/node_digest.h"

namespace tensormend::onnx_io {

std::string Builder::fresh_name(std::string_view stem) {
  while (true) {
    std::string name = fmt::format("tensormend/{}_{}", stem, counter_++);
    if (!taken_.contains(name)) return name;
  }
}

std::string Builder::materialize(const Value& value) {
  if (value.shape == value.stored) return value.name;
  return node("Reshape", {value.reshaped(value.stored), constant(Array::list(value.shape))},
              value.shape)
      .name;
}

Value Builder::node(std::string_view op_type, const std::vector<Value>& inputs, const Shape& shape,
                    std::vector<Attribute> attributes) {
  Node node{.op_type = std::string(op_type), .attributes = std::move(attributes)};
  for (const Value& input : inputs) node.inputs.push_back(materialize(input));
  // An Identity is there to give a value one more name.
  const std::optional<Digest> operation =
      node.is("Identity") ? std::nullopt : operation_digest(node);
  std::string unshared;
  std::string& name =
      operation ? known_[operation->then(Digest::of(fmt::format("{}", node.inputs)))] : unshared;
  if (name.empty()) {
    node.name = name = fresh_name(op_type);
    node.outputs = {name};
    anonymous_.insert(name);
    fragment_.nodes.push_back(std::move(node));
  }
  return {name, shape, shape};
}

void Builder::add(Node node) {
  node.name = fresh_name(node.op_type);
  kept_.insert(node.name);
  fragment_.nodes.push_back(std::move(node));
}

Value Builder::constant(const Array& array) {
  std::string& name = known_[array.digest()];
  if (name.empty()) {
    name = fresh_name("constant");
    fragment_.initializers.push_back({.name = name, .array = array});
  }
  return {name, array.shape, array.shape};
}

Value Builder::transpose(const Value& x, const Shape& order) {
  if (std::ranges::is_sorted(order)) return x;
  return node("Transpose", {x}, each(order, [&](int64_t axis) { return x.shape[axis]; }),
              {{"perm", order}});
}

Value Builder::slice(const Value& x, const Shape& starts, const Shape& steps, const Shape& counts) {
  Shape axes;
  for (int64_t axis = 0; axis < std::ssize(counts); ++axis) {
    if (counts[axis] != x.shape[axis] || (steps[axis] != 1 && counts[axis] > 1)) {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) return x;
  const Shape firsts = each(axes, [&](int64_t axis) { return starts[axis]; });
  const Shape ends = each(axes, [&](int64_t axis) {
    const int64_t end =
        starts[axis] + steps[axis] * (counts[axis] - 1) + (steps[axis] > 0 ? 1 : -1);
    return end < 0 ? -x.shape[axis] - 1 : end;  // -1 would count from the far end
  });
  if (opset_ < 10) {
    return node("Slice", {x}, counts, {{"starts", firsts}, {"ends", ends}, {"axes", axes}});
  }
  const auto list = [&](const Shape& values) { return constant(Array::list(values)); };
  const Shape strides = each(axes, [&](int64_t axis) { return steps[axis]; });
  return node("Slice", {x, list(firsts), list(ends), list(axes), list(strides)}, counts);
}

Value Builder::pad_with_zeros(const Value& x, const Shape& before, const Shape& after) {
  Shape shape = x.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] += before[axis] + after[axis];
  if (shape == x.shape) return x;
  if (opset_ < 11) return node("Pad", {x}, shape, {{"pads", chain(before, after)}});
  return node("Pad", {x, constant(Array::list(chain(before, after)))}, shape);
}

Value Builder::concat(const std::vector<Value>& parts, int64_t axis) {
  if (parts.size() == 1) return parts.front();
  Shape shape = parts.front().shape;
  for (const Value& part : std::span(parts).subspan(1)) shape[axis] += part.shape[axis];
  Value whole = node("Concat", parts, shape, {{"axis", axis}});
  concats_[whole.name] = {parts, axis};
  return whole;
}

Value Builder::with_zero_row(const Value& x, Shape& table) {
  constexpr int64_t kMaxZeros = 1 << 14;  // Concat is faster than Pad, but stores its zeros
  const auto [outer, rows, inner] = std::tuple(x.shape[0], x.shape[1], x.shape[2]);
  std::vector parts{x};
  Shape stacked = x.shape;
  if (const auto known = concats_.find(x.name); known != concats_.end() && outer == 1) {
    const auto& [own, axis] = known->second;
    const int64_t stacks = element_count(std::span(x.stored).first(axis));
    if (stacks * x.stored[axis] == rows && stacks * inner <= kMaxZeros) {
      stacked = {stacks, x.stored[axis], inner};
      parts.clear();
      for (const Value& part : own)
        parts.push_back(part.reshaped({stacks, part.shape[axis], inner}));
    }
  }
  if (stacked[0] * inner > kMaxZeros) return pad_with_zeros(x, {0, 0, 0}, {0, 1, 0});
  parts.push_back(
      constant(Array::of({stacked[0], 1, inner}, std::vector<float>(stacked[0] * inner))));
  for (int64_t& row : table) row = row == rows ? stacked[1] : row + row / stacked[1];
  return concat(parts, 1).reshaped({outer, rows + stacked[0] / outer, inner});
}

Value Builder::gather(const Value& x, int64_t axis, Shape indices) {
  Shape shape = x.shape;
  shape[axis] = std::ssize(indices);
  const Array table = x.shape[axis] <= std::numeric_limits<int32_t>::max()
                          ? Array::adopt(ElementType::Int32, {shape[axis]},
                                         std::vector<int32_t>(indices.begin(), indices.end()))
                          : Array::list(std::move(indices));
  return node("Gather", {x, constant(table)}, shape, {{"axis", axis}});
}

Value Builder::sum(const Value& x, const Shape& axes) {
  Shape shape = x.shape;
  for (const int64_t axis : axes) shape[axis] = 1;
  if (opset_ < 13) return node("ReduceSum", {x}, shape, {{"axes", axes}});
  return node("ReduceSum", {x, constant(Array::list(axes))}, shape);
}

Value Builder::maximum(const Value& x, const Shape& axes) {
  if (opset_ < 18) return node("ReduceMax", {x}, {}, {{"axes", axes}});
  return node("ReduceMax", {x, constant(Array::list(axes))}, {});
}

void Builder::publish(const Value& value, const std::string& name) {
  std::string current = materialize(value);
  if (!anonymous_.contains(current)) current = node("Identity", {value}, value.shape).name;
  anonymous_.erase(current);
  renamed_[current] = name;
}

void Builder::add_to(Model& model) && {
  Fragment fragment = std::move(*this).finish();
  for (StoredTensor& tensor : fragment.initializers) model.add_initializer(std::move(tensor));
  model.graph.nodes.append_range(fragment.nodes);
}

Fragment Builder::finish() && {
  NameSet needed(std::from_range, std::views::keys(renamed_));
  needed.insert_range(kept_);
  for (const Node& node : std::views::reverse(fragment_.nodes)) {
    if (needed.contains(node.name)) needed.insert_range(node.inputs);
  }
  std::erase_if(fragment_.nodes, [&](const Node& node) { return !needed.contains(node.name); });
  std::erase_if(fragment_.initializers,
                [&](const StoredTensor& tensor) { return !needed.contains(tensor.name); });
  for (Node& node : fragment_.nodes) {
    for (auto* names : {&node.inputs, &node.outputs}) {
      for (std::string& name : *names) {
        if (const auto found = renamed_.find(name); found != renamed_.end()) name = found->second;
      }
    }
  }
  return std::move(fragment_);
}

}  // namespace tensormend::onnx_io
