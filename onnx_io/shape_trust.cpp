#include "onnx_io/shape_trust.h"

#include <algorithm>
#include <cmath>

#include "onnx_io/known_operators.h"

namespace tensormend::onnx_io {
namespace {

/// A fractional scale is rounded in float32 by some and in float64 by others.
bool resizes_exactly(const Node& node, std::span<const StoredTensor> constants) {
  if (node.has_input(3)) return node.find<std::string>("keep_aspect_ratio_policy") == nullptr;
  if (node.inputs.empty() ||
      node.get<std::string>("coordinate_transformation_mode").starts_with("tf_crop")) {
    return false;
  }
  const auto scales = std::ranges::find(
      constants, node.inputs[std::min<size_t>(node.inputs.size() - 1, 2)], &StoredTensor::name);
  if (scales == constants.end() || !scales->array.numeric()) return false;
  for (int64_t i = 0; i < scales->array.size(); ++i) {
    if (scales->array.at(i) != std::floor(scales->array.at(i))) return false;
  }
  return true;
}

}  // namespace

bool has_disputed_shape(const Node& node) {
  const bool same = node.get<std::string>("auto_pad").starts_with("SAME");
  if (node.is("ConvTranspose")) return same || node.find<Shape>("output_shape") != nullptr;
  const auto above_one = [&](const char* name) {
    return std::ranges::any_of(node.get<Shape>(name), [](int64_t n) { return n > 1; });
  };
  const bool padded = std::ranges::any_of(node.get<Shape>("pads"), [](int64_t n) { return n > 0; });
  const auto kernel = node.get<Shape>("kernel_shape");
  const bool gaps = !std::ranges::equal(node.get("strides", kernel), kernel, std::less_equal());
  return (same && above_one("dilations")) ||
         (node.get<int64_t>("ceil_mode") != 0 && (padded || gaps || same));
}

bool has_trusted_shape(const Node& node, std::span<const StoredTensor> constants) {
  if (!node.understood() || has_disputed_shape(node)) return false;
  if (node.is("Resize") || node.is("Upsample")) return resizes_exactly(node, constants);
  const KnownOperator* known = known_operator(node.op_type);
  return known != nullptr && known->rule == ShapeRule::Exact;
}

}  // namespace tensormend::onnx_io
