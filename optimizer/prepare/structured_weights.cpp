#include "optimizer/prepare/structured_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "mltp/build.h"
#include "optimizer/prepare/block_factors.h"

namespace tensormend {
namespace {

/// With less, the passes of two products cost more than they save.
constexpr int64_t kLeastFourierLength = 64;
constexpr int64_t kLeastSeparableTaps = 5;
constexpr int64_t kLeastSymmetricTaps = 15;
constexpr double kLeastDeadShare = 0.25;

/// One product's weights. Each method gives a program that equals them, or null.
class Structures {
 public:
  Structures(Array weights, onnx_io::Import& import)
      : weights_(std::move(weights)), import_(import) {}

  /// Deal a Fourier basis of length a * b out to a blocks of frequencies and b of times. Each block
  /// is then the real part of one outer product, whatever its window and scales are. So it has rank
  /// 2, which is one level of Cooley and Tukey's algorithm. Cosines and sines may be two halves.
  Tensor butterfly() {
    const int64_t height = shape_.front();
    const int64_t width = weights_.size() / height;
    for (const auto& [down, across] : {std::pair(2, 1), {1, 2}, {2, 2}, {1, 1}}) {
      const int64_t rows = height / down;
      const int64_t columns = width / across;
      if (rows * down != height || columns * across != width) continue;
      for (const int64_t length :
           std::set{rows, columns, 2 * rows - 2, 2 * columns - 2, 2 * rows, 2 * columns}) {
        auto hands = static_cast<int64_t>(std::sqrt(length));
        while (hands > 1 && length % hands != 0) --hands;
        if (length < kLeastFourierLength || 4 * hands * hands < length ||
            std::min(rows / hands, columns / (length / hands)) < 4)
          continue;
        if (Tensor found = by_blocks({height, rows, hands}, {width, columns, length / hands}, 2))
          return found;
      }
    }
    return nullptr;
  }

  /// Each kernel is a column times a row.
  Tensor separable() {
    if (shape_.size() != 4 || std::min(shape_[2], shape_[3]) < kLeastSeparableTaps) return nullptr;
    return by_blocks({weights_.size() / shape_[3], shape_[2]}, {shape_[3], shape_[3]}, 1);
  }

  /// The live filters, and a matrix of zeros and ones that puts them in their places.
  Tensor without_dead_filters() {
    const int64_t filters = shape_.front();
    const int64_t size = weights_.size() / filters;
    Shape live;
    for (int64_t filter = 0; shape_.size() > 2 && filter < filters; ++filter) {
      if (std::ranges::any_of(std::views::iota(filter * size, (filter + 1) * size),
                              [&](int64_t i) { return weights_.at(i) != 0; }))
        live.push_back(filter);
    }
    const int64_t count = std::ssize(live);
    if (count == 0 ||
        static_cast<double>(filters - count) < kLeastDeadShare * static_cast<double>(filters))
      return nullptr;
    const Tensor places =
        derived({filters, count}, [&](int64_t i) { return live[i % count] == i / count ? 1 : 0; });
    const Tensor kept = derived(
        {count, size}, [&](int64_t i) { return weights_.at(live[i / size] * size + i % size); });
    return reshape(make(MatMul{}, {places, kept}), shape_);
  }

  /// Each row of taps reads the same from both ends.
  Tensor symmetric() {
    const int64_t taps = shape_.back();
    const auto is_mirrored = [&](int64_t i) {
      return weights_.at(i) == weights_.at(i + taps - 1 - 2 * (i % taps));
    };
    if (shape_.size() < 3 || taps < kLeastSymmetricTaps ||
        !std::ranges::all_of(std::views::iota(0Z, weights_.size()), is_mirrored))
      return nullptr;
    Shape half = shape_;
    half.back() = ceil_div(taps, 2);
    Indices at = coordinates(shape_);
    at.back() = minimum(at.back(), taps - 1 - at.back());
    return view(
        derived(half,
                [&](int64_t i) { return weights_.at(i / half.back() * taps + i % half.back()); }),
        shape_, at);
  }

 private:
  Tensor by_blocks(const Dealing& rows, const Dealing& columns, int64_t rank) {
    const std::optional<BlockFactors> factors = block_factors(weights_, rows, columns, rank);
    if (!factors) return nullptr;
    const Indices line =
        to_digits(from_digits(coordinates(shape_), shape_), Shape{rows.extent, columns.extent});
    return view(make(MatMul{}, {derived(factors->left), derived(factors->right)}), shape_,
                {rows.block_of(line[0]), columns.block_of(line[1]), rows.place_of(line[0]),
                 columns.place_of(line[1])});
  }

  Tensor derived(const Shape& shape, const std::function<double(int64_t)>& element) {
    return derived(Array::generate(ElementType::Float, shape, element));
  }

  /// Times one, so that it is not taken for the model's own weight, which needs no finite data.
  Tensor derived(const Array& array) {
    const std::string name = "factor_" + array.digest().hex();
    import_.constants[name] = {array, name};
    return make(Mul{}, {weight(name, array.shape), scalar(1)});
  }

  Array weights_;
  Shape shape_ = weights_.shape;
  onnx_io::Import& import_;
};

Tensor structure_of(const Input& variable, onnx_io::Import& import) {
  const auto found = import.constants.find(variable.name);
  if (found == import.constants.end() || found->second.array.type != ElementType::Float ||
      variable.shape.size() < 2)
    return nullptr;
  Structures structures(found->second.array, import);
  for (const auto kind : {&Structures::butterfly, &Structures::separable,
                          &Structures::without_dead_filters, &Structures::symmetric}) {
    if (Tensor program = std::invoke(kind, structures)) return program;
  }
  return nullptr;
}

}  // namespace

void expose_structured_weights(onnx_io::Import& import) {
  std::map<std::string, Tensor> known;
  for (Tensor& lowering : import.lowerings) {
    for (const Tensor& node : lowering ? varying_nodes(lowering) : std::vector<Tensor>()) {
      if (!is_product(*node)) continue;
      const Tensor& operand = node->operands[1];
      const Tensor leaf = operand->as<View>() != nullptr ? operand->operands[0] : operand;
      const auto* variable = leaf->as<Weight>();
      if (variable == nullptr) continue;
      const auto [entry, is_new] = known.try_emplace(variable->name);
      if (is_new) entry->second = structure_of(*variable, import);
      if (entry->second) lowering = substitute(lowering, leaf, entry->second);
    }
  }
}

}  // namespace tensormend
