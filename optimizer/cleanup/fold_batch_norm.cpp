#include <algorithm>
#include <cmath>
#include <optional>

#include "optimizer/cleanup/passes.h"

namespace tensormend {
namespace {

using Constants = std::unordered_map<std::string, Array>;

/// y = x * scale + shift, for each channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;
};

std::optional<Affine> affine_of(const onnx_io::Node& norm, const Constants& constants) {
  if (!norm.is("BatchNormalization") || norm.inputs.size() != 5 || norm.outputs.size() != 1 ||
      norm.get<int64_t>("training_mode") != 0 || norm.get<int64_t>("spatial", 1) != 1) {
    return std::nullopt;
  }
  std::vector<Array> parts;
  for (const std::string& name : std::span(norm.inputs).subspan(1)) {
    if (!constants.contains(name)) return std::nullopt;
    parts.push_back(constants.at(name));
    if (parts.back().shape != Shape{parts.front().size()}) return std::nullopt;
  }
  Affine affine;
  for (int64_t c = 0; c < parts[0].size(); ++c) {
    affine.scale.push_back(parts[0].at(c) / std::sqrt(parts[3].at(c) + norm.get("epsilon", 1e-5F)));
    affine.shift.push_back(parts[1].at(c) - parts[2].at(c) * affine.scale.back());
    if (!std::isfinite(affine.shift.back())) return std::nullopt;
  }
  return affine;
}

/// The output channel that each element of a layer's weight belongs to. Null if there are not
/// `channels` of them.
std::function<int64_t(int64_t)> channel_map(const onnx_io::Node& layer, const Shape& w,
                                            int64_t channels) {
  if (w.size() < 2 || element_count(w) == 0) return nullptr;
  const Shape strides = strides_of(w);
  if (layer.is("Conv") || (layer.is("Gemm") && layer.get<int64_t>("transB") != 0)) {
    if (w[0] != channels) return nullptr;
    return [=](int64_t i) { return i / strides[0]; };
  }
  const auto groups = layer.get<int64_t>("group", 1);
  if (!(layer.is("ConvTranspose") || layer.is("Gemm")) || groups < 1 || w[0] % groups != 0 ||
      channels / groups != w[1] || channels % groups != 0) {
    return nullptr;
  }
  return [=](int64_t i) { return i / strides[0] / (w[0] / groups) * w[1] + i / strides[1] % w[1]; };
}

}  // namespace

int fold_batch_norm(onnx_io::Model& model, onnx_io::NameSet& taken,
                    const CleanupContext& /*context*/) {
  std::vector<onnx_io::Node>& nodes = model.graph.nodes;
  if (std::ranges::none_of(
          nodes, [](const onnx_io::Node& node) { return node.is("BatchNormalization"); })) {
    return 0;
  }
  const Constants constants = constants_of(model);
  const auto reads = onnx_io::count_reads(model.graph);
  const auto producers = onnx_io::producers_of(model.graph);
  onnx_io::NameSet gone;
  for (onnx_io::Node& norm : nodes) {
    const std::optional<Affine> affine = affine_of(norm, constants);
    if (!affine || !producers.contains(norm.inputs[0]) || reads.at(norm.inputs[0]) != 1) continue;
    onnx_io::Node& layer = nodes[producers.at(norm.inputs[0])];
    if (!layer.has_input(1) || !constants.contains(layer.inputs[1]) ||
        reads.at(layer.inputs[1]) != 1) {
      continue;
    }
    const Array& w = constants.at(layer.inputs[1]);
    const Shape per_channel{std::ssize(affine->scale)};
    const auto channel = channel_map(layer, w.shape, per_channel[0]);
    // In 16 bits the scaled weights can overflow where the two steps do not.
    if (!channel || (w.type != ElementType::Float && w.type != ElementType::Double)) continue;
    const auto bias = layer.has_input(2) ? constants.find(layer.inputs[2]) : constants.end();
    if (layer.has_input(2) && (bias == constants.end() || bias->second.shape != per_channel)) {
      continue;
    }

    const double beta = layer.get("beta", 1.0F);
    const Array scaled = Array::generate(w.type, w.shape, [&, &scale = affine->scale](int64_t i) {
      return w.at(i) * scale[channel(i)];
    });
    const Array shifted = Array::generate(w.type, per_channel, [&, &map = *affine](int64_t c) {
      return (bias == constants.end() ? 0 : beta * bias->second.at(c)) * map.scale[c] +
             map.shift[c];
    });
    std::erase_if(layer.attributes, [](const onnx_io::Attribute& a) { return a.name == "beta"; });
    layer.inputs = {layer.inputs[0], add_constant(model, taken, layer.inputs[1], scaled),
                    add_constant(model, taken, norm.inputs[2], shifted)};
    gone.insert(norm.inputs[0]);
    layer.outputs = norm.outputs;
  }
  std::erase_if(model.graph.value_infos,
                [&](const onnx_io::ValueInfo& info) { return gone.contains(info.name); });
  return static_cast<int>(std::erase_if(nodes, [&](const onnx_io::Node& node) {
    return node.is("BatchNormalization") && node.has_input(0) && gone.contains(node.inputs[0]);
  }));
}

}  // namespace tensormend
