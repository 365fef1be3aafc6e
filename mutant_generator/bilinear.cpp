#include "mutant_generator/bilinear.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

namespace tensormend {
namespace {

/// It multiplies the error of the smaller channel, which starts at about 1e-6.
constexpr double kMostImbalance = 32;

Tensor matrix_of(const Shape& entries, int64_t columns) {
  return make(Literal{{std::ssize(entries) / columns, columns}, {entries.begin(), entries.end()}});
}

/// The largest ratio between the norms of one row, or one column, in two parts. A part has one
/// position on each of `axes`.
double imbalance_of(const Array& quarters, const Shape& axes) {
  const int64_t rows = quarters.shape.end()[-2];
  const int64_t columns = quarters.shape.back();
  const Shape strides = strides_of(quarters.shape);
  std::map<Shape, std::vector<double>> squares;
  for (int64_t at = 0; at < quarters.size();) {
    std::vector<double>& own = squares[each(
        axes, [&](int64_t axis) { return at / strides[axis] % quarters.shape[axis]; })];
    own.resize(rows + columns);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        const double element = quarters.at(at++);
        own[row] += element * element;
        own[rows + column] += element * element;
      }
    }
  }
  double ratio = 1;
  for (int64_t line = 0; line < rows + columns; ++line) {
    const auto [low, high] = std::ranges::minmax(
        squares | std::views::values |
        std::views::transform([&](const std::vector<double>& own) { return own[line]; }));
    ratio = std::max(ratio, high == 0 ? 1 : high / low);
  }
  return std::sqrt(ratio);
}

}  // namespace

const Bilinear& strassen() {
  static const Bilinear kStrassen{
      .data = matrix_of({1,      0, 0, 1, /**/ 0,  0, 1, 1, /**/ 1, 0, 0, 0, /**/ 0, 0, 0, 1,
                         /**/ 1, 1, 0, 0, /**/ -1, 0, 1, 0, /**/ 0, 1, 0, -1},
                        4),
      .weights = matrix_of({1,      0, 0, 1, /**/ 1, 0, 0, 0, /**/ 0, 1, 0, -1, /**/ -1, 0, 1, 0,
                            /**/ 0, 0, 0, 1, /**/ 1, 1, 0, 0, /**/ 0, 0, 1, 1},
                           4),
      .output = matrix_of({1,      0, 0, 1, -1, 0, 1, /**/ 0, 0,  1, 0, 1, 0, 0,
                           /**/ 0, 1, 0, 1, 0,  0, 0, /**/ 1, -1, 1, 0, 0, 1, 0},
                          7),
      .growth = 2};
  return kStrassen;
}

bool mixes_unlike_weights(const Tensor& program,
                          const std::function<Array(const Tensor&)>& values) {
  return std::ranges::any_of(post_order(program), [&](Tensor node) {
    Shape axes;
    for (; node->constant && node->as<Transform>() != nullptr; node = node->operands[1]) {
      if (node->operands[0]->digest == strassen().weights->digest)
        axes.push_back(node->as<Transform>()->axis);
    }
    return !axes.empty() && imbalance_of(values(node), axes) > kMostImbalance;
  });
}

Tensor kronecker(const Tensor& a, const Tensor& b) {
  Literal product{.shape = {a->shape[0] * b->shape[0], a->shape[1] * b->shape[1]}};
  for_each_position(Shape{a->shape[0], b->shape[0], a->shape[1], b->shape[1]},
                    [&](const Position& i) {
                      product.values.push_back(a->as<Literal>()->values[i[0] * a->shape[1] + i[2]] *
                                               b->as<Literal>()->values[i[1] * b->shape[1] + i[3]]);
                    });
  return make(std::move(product));
}

}  // namespace tensormend
