#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <ranges>

#include "optimizer/cleanup/passes.h"

namespace tensormend {
namespace {

/// Its products with any likely data are normal. Zero would turn an infinite datum into a NaN.
constexpr float kRaised = 0x1p-80F;
/// Beside a weight of this size, that is far under the last digit.
constexpr float kLeastPeak = 0x1p-30F;

/// A file's weights need not be aligned.
float element_of(const Array& array, size_t i) {
  float element = 0;
  std::memcpy(&element, array.bytes.data() + i * sizeof(float), sizeof(float));
  return element;
}

bool has_negligible_denormals(const Array& array) {
  int denormal = 0;
  int large = 0;
  for (size_t i = 0; i < array.bytes.size() / sizeof(float); ++i) {
    const float size = std::abs(element_of(array, i));
    denormal |= static_cast<int>(size > 0) & static_cast<int>(size < FLT_MIN);
    large |= static_cast<int>(size >= kLeastPeak);
  }
  return denormal != 0 && large != 0;
}

}  // namespace

int raise_denormals(onnx_io::Model& model, onnx_io::NameSet& /*taken*/,
                    const CleanupContext& /*context*/) {
  const auto constants = constants_of(model);
  auto other_reads = onnx_io::count_reads(model.graph);
  for (const onnx_io::Node& node : model.graph.nodes) {
    const auto is = [&](const char* type) { return node.is(type); };
    if (std::ranges::any_of(std::array{"Conv", "ConvTranspose", "Gemm", "MatMul"}, is) &&
        node.has_input(1))
      --other_reads[node.inputs[1]];
  }
  int count = 0;
  for (onnx_io::StoredTensor& tensor : model.graph.initializers) {
    const Array old = tensor.array;
    if (old.type != ElementType::Float || !constants.contains(tensor.name) ||
        other_reads[tensor.name] != 0 || !has_negligible_denormals(old))
      continue;
    tensor = {.name = tensor.name, .array = Array::generate(old.type, old.shape, [&](int64_t i) {
                                     const float element = element_of(old, i);
                                     return std::fpclassify(element) == FP_SUBNORMAL
                                                ? std::copysign(kRaised, element)
                                                : element;
                                   })};
    ++count;
  }
  return count;
}

}  // namespace tensormend
