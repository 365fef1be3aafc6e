#pragma once

#include "optimizer/reference/test_inputs.h"

namespace tensormend {

/// The data that reaches a body.
struct BodyFeed {
  Feed feed;
  size_t origin = 0;     ///< The number of the model's feed that it comes from.
  bool is_taken = true;  ///< Or else the If goes the other way.
};

/// For `body`, which is the `body_as_model` of the attribute `branch` of an If or a Loop in the
/// model's main graph. A branch gets what it would read whichever way the If goes, and a loop its
/// first turns. Only data on which the body runs is given, so there is none if it reads a sequence.
/// The body's inputs get their element types.
std::vector<BodyFeed> feeds_of_body(const onnx_io::Model& model, const onnx_io::Node& node,
                                    std::string_view branch, onnx_io::Model& body,
                                    std::span<const Feed> feeds, const OnnxRuntime& runtime,
                                    const Deadline& deadline);

}  // namespace tensormend
