#pragma once

#include <array>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "base/deadline.h"
#include "optimizer/report/report.h"
#include "runtime/ort/session.h"
#include "runtime/plan/plan.h"

namespace tensormend {

/// For each node of each model, the number of its layer, with the layers' names.
struct Layering {
  std::vector<std::string> names;
  std::vector<std::vector<size_t>> layer_of;
};

/// Cuts models that compute one function into the same layers. A layer ends at a value that all of
/// them have, and that is an output or that a product of the first model reads. So a convolution
/// stays with the operators that a runtime fuses into it, and a rewrite with what it replaces.
/// Models that share no names are one layer.
Layering cut_into_layers(std::span<const onnx_io::Model* const> models);

/// The layers of each model, from ONNX Runtime's profiler. The models run whole, in turns, for some
/// seconds, or as often as `deadline` allows. Throws OrtError if one cannot be run, or not once in
/// that time.
std::vector<std::vector<Layer>> time_layers(std::span<const onnx_io::Model* const> models,
                                            const OnnxRuntime& runtime, const Feed& feed,
                                            const Deadline& deadline);

/// A plan has no layers, so these are its launches. It runs once, and more if `deadline` allows.
std::vector<Layer> time_launches(const native::Plan& plan, const OnnxRuntime& runtime,
                                 const Feed& feed, const Deadline& deadline);

/// For the user. The layers are an extra, so their failure costs no result.
std::string untimed_layers_note(const std::exception& error);

}  // namespace tensormend
