#pragma once

#include <span>
#include <vector>

#include "compiler/library/package.h"
#include "optimizer/measure/measurer.h"
#include "optimizer/selection/selection.h"

// Which nodes of a model a kernel library runs, and with which rewrites.

namespace tensormend::native {

/// The nodes that a library leaves to ONNX Runtime for what they mean. A maximum may treat a NaN in
/// ONNX Runtime's own way, and an initializer that is also an input cannot be packed.
std::vector<size_t> nodes_unfit_for_a_library(const onnx_io::Import& import);

/// All nodes that can have kernels.
std::vector<onnx_io::Part> parts_with_kernels(const onnx_io::Import& import);

/// All but those of the parts that take long enough to be worth their kernels and a race.
std::vector<size_t> nodes_outside_worthy_parts(const onnx_io::Import& import,
                                               const TargetTraits& traits);

/// Less the rewrites of nodes that are in no part, and of a part to which one would add an input.
Selection within_parts(Selection selection, const onnx_io::Import& import,
                       std::span<const onnx_io::Part> parts);

/// Of one part, with those of the replacements that are its own.
Graph graph_of_part(const onnx_io::Import& import, const onnx_io::Part& part,
                    std::span<const NamedTensor> values);

/// All parts side by side, which is what gets timed and tuned. What a part takes from other nodes
/// is an input.
Graph graph_of_parts(const onnx_io::Import& import, std::span<const NamedTensor> values);

/// With the launches that `picks` gives. See `launches_of`.
Blueprint blueprint_of_part(const LoweredModule& lowered, const Backend& backend,
                            std::span<const size_t> picks = {});

/// See `Target::build`. It has default kernels, and no plain path.
Candidate draft_library(const Backend& backend, const onnx_io::Import& import,
                        std::span<const NamedTensor> values);

/// The nodes of the parts that do not clearly win a race against ONNX Runtime, each alone. A part
/// that is the whole model has that race later.
std::vector<size_t> nodes_of_losing_parts(const Backend& backend, const onnx_io::Import& import,
                                          std::span<const NamedTensor> values, Measurer& measurer,
                                          const Deadline& deadline);

}  // namespace tensormend::native
