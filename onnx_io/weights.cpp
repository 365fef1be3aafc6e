#include "onnx_io/weights.h"

#include <algorithm>
#include <cstring>

#include "base/block.h"
#include "base/parallel.h"
#include "mltp/evaluate.h"
#include "mltp/gather.h"

namespace tensormend::onnx_io {
namespace {

/// Slabs of this many elements keep the intermediates in the cache, and their memory small.
constexpr int64_t kSlab = 1 << 17;

/// Slabs of `thickness` along `axis`.
struct Slabs {
  size_t axis = 0;
  int64_t thickness = 1;
};

/// Slabs compute again what they share, so this takes the axis along which they share least.
Slabs choose_slabs(const Tensor& program) {
  const Shape& shape = program->shape;
  Slabs best{.thickness = shape[0]};
  if (element_count(shape) <= kSlab) return best;
  double least = 1.5 * demand_for(program, whole(shape)).operations;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Box slab = whole(shape);
    slab[axis].count = ceil_div(shape[axis] * kSlab, element_count(shape));
    const int64_t count = ceil_div(shape[axis], slab[axis].count);
    if (count * kSlab * 8 < element_count(shape)) continue;
    const double work = demand_for(program, slab).operations * static_cast<double>(count);
    if (work >= least) continue;
    least = work;
    best = {.axis = axis, .thickness = slab[axis].count};
  }
  return best;
}

Elements<double> elements_of(const Array& array) {
  if (array.type != ElementType::Float) return [&array](int64_t i) { return array.at(i); };
  return [bytes = array.bytes.data()](int64_t i) {
    float element = 0;  // A file's weights need not be aligned.
    std::memcpy(&element, bytes + i * sizeof(float), sizeof(float));
    return element;
  };
}

/// Zeros, in huge pages if it is large, and the means to fill them in.
std::pair<Array, std::span<float>> blank_array(const Shape& shape) {
  const auto count = static_cast<size_t>(element_count(shape));
  constexpr size_t kLarge = 1 << 18;
  if (count < kLarge) {
    const auto floats = std::make_shared<std::vector<float>>(count);
    return {{ElementType::Float, shape, std::as_bytes(std::span(*floats)), floats}, *floats};
  }
  const Block block = Block::allocate(count * sizeof(float));
  return {{ElementType::Float, shape, block.bytes, block.owner},
          {reinterpret_cast<float*>(block.bytes.data()), count}};
}

Array evaluate_and_round(const Tensor& program, const Bindings& bindings) {
  const Shape& shape = program->shape;
  if (shape.empty())
    return Array::of({}, {static_cast<float>(evaluate(program, bindings).front())});
  const auto [axis, thickness] = choose_slabs(program);
  const int64_t inner = strides_of(shape)[axis];
  const auto [array, result] = blank_array(shape);
  in_parallel(ceil_div(shape[axis], thickness), [&](size_t number) {
    const int64_t start = static_cast<int64_t>(number) * thickness;
    Box slab = whole(shape);
    slab[axis] = {.start = start, .count = std::min(thickness, shape[axis] - start)};
    const std::vector<double> values = evaluate(demand_for(program, slab), bindings);
    const int64_t run = slab[axis].count * inner;
    for (int64_t outer = 0; outer * run < std::ssize(values); ++outer) {
      std::copy_n(values.begin() + outer * run, run,
                  result.begin() + (outer * shape[axis] + start) * inner);
    }
  });
  return array;
}

}  // namespace

Array DerivedWeights::operator()(const Tensor& constant) {
  if (const Input* variable = constant->variable()) {
    const Array& stored = import_.constants.at(variable->name).array;
    if (stored.type == ElementType::Float) return stored;
  }
  if (const auto [owner, bytes] = alive_[constant->digest]; !owner.expired())
    return {ElementType::Float, constant->shape, bytes, owner.lock()};
  Array values = computed(constant);
  alive_[constant->digest] = {values.owner, values.bytes};
  if (constant->as<View>() == nullptr) held_.push_back(values);
  return values;
}

Array DerivedWeights::computed(const Tensor& constant) {
  // A view only moves elements, so they may be rounded before it.
  if (constant->as<View>() != nullptr &&
      size_of(constant->operands[0]->shape) <= 2 * size_of(constant->shape)) {
    const Array operand = (*this)(constant->operands[0]);
    const auto [array, result] = blank_array(constant->shape);
    if (gather_view(*constant, operand.bytes, result)) return array;
  }
  return evaluate_and_round(constant, [&](const Input& variable) {
    return elements_of(import_.constants.at(variable.name).array);
  });
}

Array stand_in_values(const Tensor& constant) {
  if (variables_of(constant).empty()) return evaluate_and_round(constant, nullptr);
  std::vector<float> values(element_count(constant->shape));
  uint64_t state = constant->digest.low;
  for (float& value : values) {
    value = static_cast<float>(static_cast<int16_t>(scramble(state++))) * 0x1p-19F;
  }
  return Array::of(constant->shape, std::move(values));
}

}  // namespace tensormend::onnx_io
