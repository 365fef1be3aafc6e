#include "optimizer/report/size_ladder.h"

#include <algorithm>
#include <array>

namespace tensormend {
namespace {

/// Factors for the first axis, and for the others.
struct Rung {
  double batch = 1;
  double length = 1;
};

constexpr auto kRungs = std::to_array<Rung>({{.length = 0.5},
                                             {.length = 1.5},
                                             {.batch = 2},
                                             {.length = 0.25},
                                             {.length = 2},
                                             {.batch = 4}});

int64_t scaled_extent(int64_t extent, double factor) {
  // Networks that halve their images want multiples of this.
  constexpr int64_t kStep = 32;
  const auto scaled = static_cast<int64_t>(factor * static_cast<double>(extent));
  if (extent % kStep == 0 && scaled >= kStep) return scaled / kStep * kStep;
  return std::max(scaled, std::min<int64_t>(extent, 1));
}

Shape on_rung(Shape shape, const onnx_io::TensorType& declared, const Rung& rung) {
  constexpr int64_t kMostColours = 4;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // Some exporters make an image's channels dynamic, though the weights fix them.
    const bool colours = axis > 0 && shape.size() >= 4 && shape[axis] <= kMostColours;
    if (colours || (declared.dimensions && (*declared.dimensions)[axis].extent >= 0)) continue;
    shape[axis] = scaled_extent(shape[axis], axis == 0 ? rung.batch : rung.length);
  }
  return shape;
}

}  // namespace

std::vector<onnx_io::InputShapes> size_ladder(const onnx_io::Model& model,
                                              const onnx_io::InputShapes& first) {
  std::vector<onnx_io::InputShapes> ladder;
  for (const Rung& rung : kRungs) {
    onnx_io::InputShapes shapes;
    for (const onnx_io::ValueInfo& input : model.graph.inputs) {
      if (first.contains(input.name))
        shapes[input.name] = on_rung(first.at(input.name), input.type, rung);
    }
    if (shapes != first && !std::ranges::contains(ladder, shapes)) ladder.push_back(shapes);
  }
  return ladder;
}

}  // namespace tensormend
