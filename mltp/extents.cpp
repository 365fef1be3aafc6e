#include "mltp/extents.h"

#include <algorithm>

namespace tensormend {

bool Extents::dynamic() const { return std::ranges::any_of(*this, &Index::dynamic); }

Shape Extents::typical() const { return each(*this, &Index::typical); }

Shape Extents::fixed() const { return each(*this, &Index::fixed); }

Index Extents::product() const {
  Index count = 1;
  for (const Index& extent : *this) count = count * as_extent(extent);
  return count;
}

Extents Extents::strides() const {
  Indices strides(size(), 1);
  for (size_t axis = size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * as_extent((*this)[axis - 1]);
  return strides;
}

Extents Extents::bind(const Binding& symbols) const {
  return each(*this, [&](const Index& extent) { return extent.bind(symbols); });
}

Indices coordinates(const Extents& shape, size_t first_id) {
  Indices indices;
  for (const Index& extent : shape) indices.push_back(Index::variable(first_id++, extent));
  return indices;
}

Indices to_digits(const Index& number, const Extents& radices) {
  Indices digits(radices.size());
  Index rest = number;
  for (size_t i = radices.size(); i-- > 0; rest = rest / radices[i]) digits[i] = rest % radices[i];
  return digits;
}

Index from_digits(std::span<const Index> digits, const Extents& radices) {
  Index number;
  for (size_t i = 0; i < radices.size(); ++i) number = number * as_extent(radices[i]) + digits[i];
  return number;
}

}  // namespace tensormend
