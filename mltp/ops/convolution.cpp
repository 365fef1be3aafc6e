#include "mltp/ops/convolution.h"

#include <algorithm>

namespace tensormend {
namespace {

void validate(const Window& window, OperandShapes operands) {
  require_operands(operands, 2, 3);
  const size_t rank = operands[0].size();
  if (rank < 3 || rank > 5 || operands[1].size() != rank) {
    throw IrError("needs operands of one rank from 3 to 5, not {} and {}", operands[0],
                  operands[1]);
  }
  const auto check = [&](std::string_view name, const Shape& values, int64_t min) {
    const auto in_range = [&](int64_t value) { return value >= min && value <= kMaxExtent; };
    if (values.size() != rank - 2 || !std::ranges::all_of(values, in_range)) {
      throw IrError("cannot have {}={} with {} spatial axes", name, values, rank - 2);
    }
  };
  check("strides", window.strides, 1);
  check("dilations", window.dilations, 1);
  check("before", window.before, 0);
  check("after", window.after, -kMaxExtent);
  if (window.groups < 1 || operands[1][0].fixed() % window.groups != 0) {
    throw IrError("cannot cut a kernel of shape {} into {} groups", operands[1], window.groups);
  }
}

void validate_channels(OperandShapes operands, int64_t inputs, int64_t outputs) {
  if (operands[0][1] != inputs) {
    throw IrError("has a kernel for {} channels and an input with {}", inputs, operands[0][1]);
  }
  if (operands.size() == 3 && operands[2] != Extents{outputs}) {
    throw IrError("has a bias of shape {} for {} channels", operands[2], outputs);
  }
}

Formula with_bias(Term product, OperandShapes operands, const Index& filter) {
  Formula formula{std::move(product)};
  if (operands.size() == 3) formula.push_back({.factors = {{2, {filter}}}});
  return formula;
}

}  // namespace

void Window::fill_defaults(OperandShapes operands) {
  if (operands.empty() || operands[0].size() < 2) return;
  const size_t axes = operands[0].size() - 2;
  if (strides.empty()) strides.assign(axes, 1);
  if (dilations.empty()) dilations.assign(axes, 1);
  if (before.empty()) before.assign(axes, 0);
  if (after.empty()) after.assign(axes, 0);
}

Extents Conv::result_shape(OperandShapes operands) const {
  validate(*this, operands);
  const Extents& x = operands[0];
  const Shape w = operands[1].fixed();
  validate_channels(operands, checked_mul(w[1], groups), w[0]);
  Extents result{x[0], w[0]};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (after[axis] < 0) throw IrError("cannot have after={}", after);
    const Index room = x[axis + 2] + before[axis] + after[axis] - reach(axis, w[axis + 2]);
    result.push_back((room + strides[axis]) / strides[axis]);
  }
  return result;
}

Formula Conv::formula(OperandShapes operands, const Extents& result) const {
  const Shape w = operands[1].fixed();
  const Shape summed(w.begin() + 1, w.end());
  const Indices out = coordinates(result);
  const Indices sum = coordinates(summed, result.size());
  Indices source{out[0], out[1] / (w[0] / groups) * w[1] + sum[0]};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    source.push_back(out[axis + 2] * strides[axis] + sum[axis + 1] * dilations[axis] -
                     before[axis]);
  }
  return with_bias({.factors = {{0, source}, {1, chain(Indices{out[1]}, sum)}}, .summed = summed},
                   operands, out[1]);
}

Extents ConvTranspose::result_shape(OperandShapes operands) const {
  validate(*this, operands);
  const Extents& x = operands[0];
  const Shape w = operands[1].fixed();
  Extents result{x[0], checked_mul(w[1], groups)};
  validate_channels(operands, w[0], result[1].fixed());
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (after[axis] <= -strides[axis]) throw IrError("cannot have after={}", after);
    result.push_back((x[axis + 2] - 1) * strides[axis] + reach(axis, w[axis + 2]) - before[axis] -
                     after[axis]);
  }
  return result;
}

Formula ConvTranspose::formula(OperandShapes operands, const Extents& result) const {
  const Shape w = operands[1].fixed();
  Term term{.summed = chain(Shape{w[0] / groups}, spatial(w))};
  const Indices out = coordinates(result);
  const Indices sum = coordinates(term.summed, result.size());
  const Index channel = out[1] / w[1] * term.summed[0] + sum[0];
  Indices source{out[0], channel};
  Indices tap{channel, out[1] % w[1]};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const Index spread = out[axis + 2] + before[axis] - sum[axis + 1] * dilations[axis];
    term.mask.require_equal(spread % strides[axis], 0);
    source.push_back(spread / strides[axis]);
    tap.push_back(sum[axis + 1]);
  }
  term.factors = {{0, source}, {1, tap}};
  return with_bias(std::move(term), operands, out[1]);
}

}  // namespace tensormend
