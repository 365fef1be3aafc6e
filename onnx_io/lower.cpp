#include "onnx_io/lower.h"

#include <algorithm>

#include "mltp/build.h"

namespace tensormend::onnx_io {
namespace {

Tensor dispatch(const Site& site) {
  const Node& node = site.node;
  if (const Function* function = find_function(node.op_type)) {
    const auto alpha = node.get("alpha", function->default_alpha);
    return make(Pointwise{.function = node.op_type, .alpha = alpha}, {site.operand(0)});
  }
  for (const auto table : {layout_lowerings(), arithmetic_lowerings(), fourier_lowerings()}) {
    const auto found = std::ranges::find(table, node.op_type, &Lowering::op_type);
    if (found != table.end()) return found->lower(site);
  }
  return nullptr;
}

}  // namespace

Tensor lower(const Node& node, Import& import, Mask* premise) {
  if (!node.understood() || node.outputs.size() != 1) return nullptr;
  const Tensor result = import.leaf(node.outputs[0]);
  if (!result || result->constant) return nullptr;
  try {
    Tensor lowering = dispatch({node, import, result->shape, result->extents, premise});
    // Two independent shape rules must agree, or one of them has misread the node.
    return lowering && lowering->shape == result->shape ? lowering : nullptr;
  } catch (const IrError&) {
    return nullptr;
  }
}

Tensor Site::operand(size_t i) const {
  if (any_type && node.has_input(i))
    return input(node.inputs[i], import.extents_of(node.inputs[i]).value_or(Extents{0}));
  Tensor leaf = node.has_input(i) ? import.leaf(node.inputs[i]) : nullptr;
  require(leaf != nullptr);
  return leaf;
}

Tensor Site::broadcast(const Tensor& x, const Extents& target) const {
  if (premise == nullptr || x->extents.size() > target.size()) return x;
  Extents wanted(target.end() - std::ssize(x->extents), target.end());
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    if (x->shape[axis] != wanted[axis].typical() || x->extents[axis] == 1) wanted[axis] = 1;
  }
  return fitted(x, wanted);
}

Tensor Site::fitted(const Tensor& x, const Extents& wanted) const {
  if (x->extents == wanted) return x;
  require(x->extents.size() == wanted.size());
  for (size_t axis = 0; axis < wanted.size(); ++axis) assume_equal(x->extents[axis], wanted[axis]);
  return view(x, wanted, coordinates(wanted));
}

const Array& Site::constant(size_t i) const {
  require(node.has_input(i) && import.constants.contains(node.inputs[i]));
  const Array& array = import.constants.at(node.inputs[i]).array;
  require(array.numeric());
  return array;
}

Shape Site::list(std::string_view attribute, size_t i) const {
  if (node.has_input(i) && import.sizes.contains(node.inputs[i]))
    return each(import.sizes.at(node.inputs[i]), &Index::fixed);
  return node.has_input(i) ? constant(i).integers() : node.get<Shape>(attribute);
}

Indices Site::sizes(std::string_view attribute, size_t i) const {
  if (node.has_input(i) && import.sizes.contains(node.inputs[i]))
    return import.sizes.at(node.inputs[i]);
  // Exporters write the largest integers for the ends of an axis.
  return each(list(attribute, i),
              [](int64_t size) { return Index(std::clamp(size, -kMaxElements, kMaxElements)); });
}

std::vector<float> Site::scales() const {
  auto all = node.get<std::vector<float>>("scales");
  if (const size_t place = node.op_type == "Resize" && opset() >= 11 ? 2 : 1;
      node.has_input(place)) {
    const Array& given = constant(place);
    for (int64_t i = 0; i < given.size(); ++i) all.push_back(static_cast<float>(given.at(i)));
  }
  return all;
}

Window Site::window(const Tensor& x) const {
  const auto pads = node.get<Shape>("pads");
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  Window window{.strides = node.get<Shape>("strides"),
                .dilations = node.get<Shape>("dilations"),
                .before = {pads.begin(), middle},
                .after = {middle, pads.end()},
                .groups = node.get<int64_t>("group", 1)};
  window.fill_defaults({&x->extents, 1});
  for (const Shape* list : {&window.strides, &window.dilations, &window.before, &window.after}) {
    require(list->size() + 2 == x->shape.size() && x->shape.size() == shape.size());
  }
  return window;
}

Window Site::padded_window(const Tensor& x, const Shape& taps) const {
  Window window = this->window(x);
  const auto mode = node.get<std::string>("auto_pad", "NOTSET");
  if (mode == "NOTSET") return window;
  require(taps.size() == window.strides.size() && node.find<Shape>("pads") == nullptr &&
          node.get<int64_t>("ceil_mode") == 0);
  for (size_t axis = 0; axis < taps.size() && mode != "VALID"; ++axis) {
    require(window.strides[axis] == 1 || !x->extents[axis + 2].dynamic());
    const int64_t total = checked_mul(shape[axis + 2] - 1, window.strides[axis]) +
                          window.reach(axis, taps[axis]) - x->shape[axis + 2];
    // Runtimes disagree about dilated kernels, and about padding that would be negative.
    require(window.dilations[axis] == 1 && total >= -1);
    window.before[axis] = (std::max<int64_t>(total, 0) + (mode == "SAME_LOWER" ? 1 : 0)) / 2;
    window.after[axis] = std::max<int64_t>(total, 0) - window.before[axis];
  }
  return window;
}

void Site::assume(const Index& non_negative) const {
  if (is_non_negative(non_negative)) return;
  require(premise != nullptr && non_negative.typical() >= 0);
  premise->require(non_negative);
}

void Site::assume_equal(const Index& a, const Index& b) const {
  assume(a - b);
  assume(b - a);
}

Index Site::position(const Index& given, const Index& extent, const Index& least,
                     const Index& most) const {
  const auto is_negative = [&](const Index& index) {
    const bool negative = index.typical() < 0;
    assume(negative ? -1 - index : index);
    return negative;
  };
  const Index place = is_negative(given) ? given + extent : given;
  if (is_negative(place - least)) return least;
  return is_negative(most - place) ? most : place;
}

int64_t Site::axis(int64_t number, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(number >= -count && number < count);
  return floor_mod(number, count);
}

void Site::require(bool expressible) {
  if (!expressible) throw IrError("the IR cannot express this node");
}

}  // namespace tensormend::onnx_io
