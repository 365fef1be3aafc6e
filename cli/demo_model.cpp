#include "cli/demo_model.h"

#include <utility>

#include "mltp/build.h"
#include "onnx_io/weights.h"

namespace tensormend::cli {

// The nodes are those that a framework would write. Our own export spells a pixel shuffle as
// transposes around a Gather, which no piece can span.
onnx_io::Model demo_model() {
  constexpr int64_t kWidth = 64;
  constexpr int64_t kOpset = 17;
  onnx_io::Model model = onnx_io::blank_model(kOpset);
  std::string last = "image";
  Shape shape{1, 3, 64, 64};
  const auto port = [&] {
    return onnx_io::ValueInfo{last, onnx_io::TensorType::of(ElementType::Float, shape)};
  };
  const auto add = [&](const std::string& name, onnx_io::Node node) {
    node.inputs.insert(node.inputs.begin(), std::exchange(last, name));
    node.outputs = {name};
    model.graph.nodes.push_back(std::move(node));
  };
  const auto stored = [&](const std::string& name, const Shape& extents) {
    model.add_initializer({name, onnx_io::stand_in_values(weight(name, extents))});
    return name;
  };
  const auto conv = [&](const std::string& name, int64_t filters) {
    add(name, {.op_type = "Conv",
               .inputs = {stored(name + ".weight", {filters, shape[1], 3, 3}),
                          stored(name + ".bias", {filters})},
               .attributes = {{"pads", Shape{1, 1, 1, 1}}}});
    shape[1] = filters;
  };

  model.graph.inputs = {port()};
  for (const std::string name : {"features1", "features2"}) {
    conv(name, kWidth);
    add(name + ".relu", {.op_type = "Relu"});
  }
  for (const std::string name : {"double1", "double2"}) {
    conv(name, 4 * kWidth);
    add(name + ".shuffle",
        {.op_type = "DepthToSpace",
         .attributes = {{"blocksize", int64_t{2}}, {"mode", std::string("CRD")}}});
    shape = {1, kWidth, 2 * shape[2], 2 * shape[3]};
  }
  conv("enlarged", 3);
  model.graph.outputs = {port()};
  return model;
}

}  // namespace tensormend::cli
