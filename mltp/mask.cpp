#include "mltp/mask.h"

#include <algorithm>

namespace tensormend {

Mask& Mask::require(const Index& non_negative) {
  if (is_non_negative(non_negative) || never()) return *this;
  if (non_negative.range().max < 0 ||
      (non_negative.dynamic() && is_non_negative(-1 - non_negative))) {
    conditions_ = {Index(-1)};
    return *this;
  }
  return insert(non_negative);
}

Mask& Mask::insert(const Index& condition) {
  const auto place = std::ranges::lower_bound(conditions_, condition);
  if (!never() && (place == conditions_.end() || *place != condition))
    conditions_.insert(place, condition);
  return *this;
}

Mask& Mask::require(const Mask& other) {
  for (const Index& condition : other.conditions_) require(condition);
  return *this;
}

Mask& Mask::require_equal(const Index& a, const Index& b) { return require(a - b).require(b - a); }

Mask& Mask::require_inside(std::span<const Index> position, const Extents& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    require(position[axis]).require(shape[axis] - 1 - position[axis]);
  }
  return *this;
}

bool Mask::never() const { return !conditions_.empty() && conditions_.front().is_constant(); }

bool Mask::holds(std::span<const int64_t> values) const {
  return std::ranges::all_of(
      conditions_, [&](const Index& condition) { return condition.evaluate(values) >= 0; });
}

Mask Mask::substitute(std::span<const Index> values) const {
  Mask result;
  for (const Index& condition : conditions_) {
    const Index changed = condition.substitute(values);
    changed == condition && !never() ? result.insert(changed) : result.require(changed);
  }
  return result;
}

Mask Mask::bind(const Binding& symbols) const {
  Mask result;
  for (const Index& condition : conditions_) result.require(condition.bind(symbols));
  return result;
}

}  // namespace tensormend
