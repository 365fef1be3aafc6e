#include "mltp/ops/arithmetic.h"

#include <algorithm>
#include <functional>

namespace tensormend {
namespace {

Extents broadcast(std::span<const Index> a, std::span<const Index> b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Extents result(a.begin(), a.end());
  for (size_t axis = 0; axis < b.size(); ++axis) {
    Index& extent = result[a.size() - b.size() + axis];
    if (extent != b[axis] && extent != 1 && b[axis] != 1) {
      throw IrError("cannot broadcast {} with {}", a, b);
    }
    if (extent == 1) extent = b[axis];
  }
  return result;
}

Read broadcast_read(size_t operand, OperandShapes operands, const Extents& result) {
  return {operand, broadcast_position(coordinates(result), operands[operand])};
}

template <class T>
std::span<const T> batch_of(const std::vector<T>& matrices) {
  return std::span(matrices).first(matrices.size() - 2);
}

}  // namespace

Indices broadcast_position(std::span<const Index> position, std::span<const Index> operand) {
  Indices source(position.end() - std::ssize(operand), position.end());
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    if (operand[axis] == 1) source[axis] = 0;
  }
  return source;
}

void require_axis(int64_t axis, const Extents& shape) {
  if (axis < 0 || axis >= std::ssize(shape)) throw IrError("finds no axis {} in {}", axis, shape);
}

Extents Add::result_shape(OperandShapes operands) {
  require_operands(operands, 2, 2);
  return broadcast(operands[0], operands[1]);
}

Formula Add::formula(OperandShapes operands, const Extents& result) {
  return {{.factors = {broadcast_read(0, operands, result)}},
          {.factors = {broadcast_read(1, operands, result)}}};
}

Extents Mul::result_shape(OperandShapes operands) { return Add::result_shape(operands); }

Formula Mul::formula(OperandShapes operands, const Extents& result) {
  return {{.factors = {broadcast_read(0, operands, result), broadcast_read(1, operands, result)}}};
}

Extents MatMul::result_shape(OperandShapes operands) {
  require_operands(operands, 2, 2);
  const Extents& a = operands[0];
  const Extents& b = operands[1];
  if (a.size() < 2 || b.size() < 2 || a.back() != b[b.size() - 2]) {
    throw IrError("cannot multiply {} by {}", a, b);
  }
  return chain(broadcast(batch_of(a), batch_of(b)), Indices{a[a.size() - 2], b.back()});
}

Formula MatMul::formula(OperandShapes operands, const Extents& result) {
  const Indices out = coordinates(result);
  const Index inner = Index::variable(result.size(), operands[0].back());
  const auto read = [&](size_t operand, const Index& row, const Index& column) {
    const Indices batch = broadcast_position(batch_of(out), batch_of(operands[operand]));
    return Read{operand, chain(batch, Indices{row, column})};
  };
  return {{.factors = {read(0, out[out.size() - 2], inner), read(1, inner, out.back())},
           .summed = {operands[0].back()}}};
}

Extents Transform::result_shape(OperandShapes operands) const {
  require_operands(operands, 2, 2);
  const Extents& matrix = operands[0];
  Extents result = operands[1];
  require_axis(axis, result);
  if (matrix.size() != 2 || matrix[1] != result[axis]) {
    throw IrError("cannot apply {} to axis {} of {}", matrix, axis, result);
  }
  result[axis] = matrix[0];
  return result;
}

Formula Transform::formula(OperandShapes operands, const Extents& result) const {
  Indices source = coordinates(result);
  const Indices entry{source[axis], Index::variable(result.size(), operands[0][1])};
  source[axis] = entry[1];
  return {{.factors = {{0, entry}, {1, source}}, .summed = {operands[0][1]}}};
}

Extents Sum::result_shape(OperandShapes operands) const {
  require_operands(operands, 1, 1);
  if (axes.empty() || std::ranges::adjacent_find(axes, std::greater_equal()) != axes.end()) {
    throw IrError("needs one or more axes in rising order, not {}", axes);
  }
  Extents result = operands[0];
  for (const int64_t axis : axes) {
    require_axis(axis, result);
    result[axis] = 1;
  }
  return result;
}

Formula Sum::formula(OperandShapes operands, const Extents& result) const {
  Indices source = coordinates(result);
  Extents summed;
  for (const int64_t axis : axes) {
    source[axis] = Index::variable(result.size() + summed.size(), operands[0][axis]);
    summed.push_back(operands[0][axis]);
  }
  return {{.factors = {{0, source}}, .summed = summed}};
}

}  // namespace tensormend
