#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "onnx_io/model.h"

// Each limit is well above what real models need. Going past one throws InputError.

namespace tensormend::onnx_io {

inline constexpr size_t kNodeLimit = 1'000'000;  ///< Subgraphs included.
inline constexpr size_t kRankLimit = kMaxRank;
inline constexpr int64_t kElementLimit = int64_t{1} << 32;
/// Of subgraphs within subgraphs. Protobuf's readers give up a little deeper than this.
inline constexpr int kNestingLimit = 24;

/// Checks the counts of nodes and of nesting, and the tensors that the graph stores or takes.
void enforce_limits(const Graph& graph);
void enforce_limits(std::string_view name, const TensorType& type);

/// The same for each value of a model.
void enforce_limits(const Model& model);

}  // namespace tensormend::onnx_io
