#include "tests/support/sketch.h"

#include <gtest/gtest.h>

#include "onnx_io/symbolic_import.h"
#include "optimizer/reference/survey.h"
#include "runtime/measure/distance.h"
#include "runtime/ort/feed.h"

namespace tensormend::test {

using onnx_io::InputShapes;

Feed feed_at(const onnx_io::Model& model, const InputShapes& shapes) {
  onnx_io::Model shaped = model;
  for (onnx_io::ValueInfo& input : shaped.graph.inputs)
    input.type = onnx_io::TensorType::of(input.type.element, shapes.at(input.name));
  return random_feed(shaped, 1, Floats::Smooth);
}

onnx_io::Import dynamic_import(const onnx_io::Model& model, const InputShapes& typical) {
  return import_with_symbols(
      model, survey(model, runtime(), feed_at(model, typical), {}, Deadline(60)).sightings);
}

void expect_alike(const Runner& result, const onnx_io::Model& original,
                  std::span<const InputShapes> sizes) {
  const Runner reference = ort_runner(runtime(), original);
  for (const InputShapes& shapes : sizes) {
    const Feed feed = feed_at(original, shapes);
    std::vector<Array> expected;
    try {
      expected = reference.run(feed);
    } catch (const OrtError&) {
      EXPECT_ANY_THROW(result.run(feed)) << fmt::to_string(shapes);
      continue;
    }
    EXPECT_LT(distance(result.run(feed), expected).severity(), 5e-5) << fmt::to_string(shapes);
  }
}

}  // namespace tensormend::test
