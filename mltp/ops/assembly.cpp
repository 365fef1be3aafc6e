#include "mltp/ops/assembly.h"

#include <limits>

#include "mltp/ops/arithmetic.h"

namespace tensormend {

Extents Concat::result_shape(OperandShapes operands) const {
  require_operands(operands, 1, std::numeric_limits<size_t>::max());
  Extents result = operands[0];
  require_axis(axis, result);
  for (const Extents& part : operands.subspan(1)) {
    Extents expected = operands[0];
    if (part.size() == result.size()) expected[axis] = part[axis];
    if (part != expected) throw IrError("cannot join {} to {} on axis {}", part, operands[0], axis);
    result[axis] = result[axis] + part[axis];
  }
  return result;
}

Formula Concat::formula(OperandShapes operands, const Extents& result) const {
  Formula formula;
  Indices source = coordinates(result);
  for (size_t part = 0; part < operands.size(); ++part) {
    formula.push_back({.factors = {{part, source}}});
    source[axis] = source[axis] - operands[part][axis];
  }
  return formula;
}

Extents Patch::result_shape(OperandShapes operands) const {
  require_operands(operands, boxes.size() + 1, boxes.size() + 1);
  const Shape base = operands[0].fixed();
  for (size_t i = 0; i < boxes.size(); ++i) {
    const Box& box = boxes[i];
    if (box.size() != base.size() || Extents(shape_of(box)) != operands[i + 1]) {
      throw IrError("cannot fill the box {} of {} with {}", box, base, operands[i + 1]);
    }
    for (size_t axis = 0; axis < base.size(); ++axis) {
      if (box[axis].start < 0 || box[axis].last() >= base[axis]) {
        throw IrError("has the box {} outside {}", box, base);
      }
    }
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (intersect(box, boxes[earlier])) {
        throw IrError("has boxes that overlap: {} and {}", boxes[earlier], box);
      }
    }
  }
  return base;
}

Formula Patch::formula(OperandShapes /*operands*/, const Extents& result) const {
  const Indices out = coordinates(result);
  Formula formula{{.factors = {{0, out}}}};
  for (size_t i = 0; i < boxes.size(); ++i) {
    Indices source;
    Mask inside;
    for (size_t axis = 0; axis < out.size(); ++axis) {
      const Progression& span = boxes[i][axis];
      const Index offset = out[axis] - span.start;
      source.push_back(offset / span.step);
      inside.require(offset).require(span.last() - out[axis]).require_equal(offset % span.step, 0);
    }
    Index outside = -1;
    for (const Index& condition : inside.conditions()) {
      outside = outside.is_constant() ? -1 - condition : maximum(outside, -1 - condition);
    }
    formula.front().mask.require(outside);
    formula.push_back({.factors = {{i + 1, source}}, .mask = inside});
  }
  return formula;
}

}  // namespace tensormend
