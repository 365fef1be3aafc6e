#include "onnx_io/permutation.h"

#include <algorithm>
#include <map>

namespace tensormend::onnx_io {

Permutation::Permutation(const Shape& extents, const Shape& order) {
  std::map<int64_t, int64_t> runs;  // the extent of each run of neighbours, by its first axis
  Shape firsts;
  int64_t expected = -1;
  for (const int64_t axis : order) {
    if (extents[axis] == 1) continue;
    if (axis != expected) runs[firsts.emplace_back(axis)] = 1;
    runs[firsts.back()] *= extents[axis];
    expected = axis + 1;
    while (expected < std::ssize(extents) && extents[expected] == 1) ++expected;
  }
  for (const auto& [first, extent] : runs) extents_.push_back(extent);
  for (const int64_t first : firsts) {
    order_.push_back(std::distance(runs.begin(), runs.find(first)));
  }
}

double Permutation::cost() const {
  if (order_.size() <= 1) return 0;
  const auto size = static_cast<double>(element_count(extents_));
  // ONNX Runtime has fast paths for whole rows and for matrices, and else moves single elements.
  if (order_.back() + 1 == std::ssize(order_)) {
    return size * (2 + 24.0 / static_cast<double>(extents_.back()));
  }
  if (order_ != Shape{1, 0} && order_ != Shape{0, 2, 1}) return size * 30;
  // It moves a matrix in blocks of four by four.
  return size * (std::min(extents_.back(), extents_.end()[-2]) < 4 ? 12 : 3);
}

Value Permutation::emit(Builder& builder, const Value& x, const Shape& shape) const {
  if (order_.size() <= 1) return x.reshaped(shape);
  // ONNX Runtime merges a move between channels first and last into its own change of layout, but
  // only when that is spelt with four axes.
  if (order_ == Shape{1, 0} || order_ == Shape{0, 2, 1}) {
    const int64_t images = order_.size() == 3 ? extents_[0] : 1;
    const auto is_images_of = [&](const Shape& candidate, int64_t channels) {
      return candidate.size() == 4 && candidate[0] == images && candidate[1] == channels;
    };
    if (is_images_of(shape, extents_.back())) {
      return builder.transpose(x.reshaped({images, shape[2], shape[3], shape[1]}), {0, 3, 1, 2});
    }
    if (is_images_of(x.stored, extents_[extents_.size() - 2])) {
      return builder.transpose(x.reshaped(x.stored), {0, 2, 3, 1}).reshaped(shape);
    }
  }
  return builder.transpose(x.reshaped(extents_), order_).reshaped(shape);
}

}  // namespace tensormend::onnx_io
