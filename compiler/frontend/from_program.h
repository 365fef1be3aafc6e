#pragma once

#include <functional>
#include <unordered_map>

#include "compiler/ir/graph.h"

namespace tensormend::native {

/// Adds IR programs to a graph: a stage for each operator, from its formula. A subprogram that
/// comes twice is added once.
class ProgramLowering {
 public:
  /// `value_of` gives the value that an input stands for.
  ProgramLowering(Graph& graph, std::function<size_t(const Input&)> value_of)
      : graph_(graph), value_of_(std::move(value_of)) {}

  /// Returns the value of the result. The program has no opaque operator.
  size_t operator()(const Tensor& program);

 private:
  size_t add(const Tensor& node);

  Graph& graph_;
  std::function<size_t(const Input&)> value_of_;
  std::unordered_map<Digest, size_t> added_;
};

/// A graph with an input for each of the program's, and the output "result".
Graph graph_of(const Tensor& program);

}  // namespace tensormend::native
