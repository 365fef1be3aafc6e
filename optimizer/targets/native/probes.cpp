#include "optimizer/targets/native/probes.h"

#include <algorithm>
#include <numeric>

#include "compiler/assemble.h"
#include "compiler/frontend/from_program.h"
#include "mltp/build.h"
#include "onnx_io/write.h"
#include "optimizer/search/pieces.h"

namespace tensormend::native {
namespace {

/// The weights of a larger model come from memory on each run.
constexpr size_t kCachedWeightBytes = 20'000'000;

bool convolves(const Tensor& program) {
  return std::ranges::any_of(varying_nodes(program), [](const Tensor& node) {
    return is_product(*node) && node->as<MatMul>() == nullptr;
  });
}

/// The program between images that lie as they do within a plan, or else at its ports.
Tensor with_channels_last(const Tensor& program, ChainEnds ends) {
  const auto moved = [](const Tensor& x, bool to_last) {
    Shape order(x->shape.size());
    std::ranges::iota(order, 0);
    if (order.size() > 2)
      std::rotate(order.begin() + 1, to_last ? order.begin() + 2 : order.end() - 1, order.end());
    return transpose(x, order);
  };
  const Tensor inner = replace_variables(program, [&](const Tensor& leaf) -> Tensor {
    if (leaf->constant || ends.reads) return nullptr;
    return moved(input(leaf->variable()->name, moved(leaf, true)->shape), false);
  });
  return ends.writes ? inner : moved(inner, true);
}

/// Nodes that each read the one before, as a program. Null for none.
Tensor program_of(const onnx_io::Import& import, std::span<const size_t> nodes) {
  std::map<std::string, Tensor> values;
  Tensor last;
  for (const size_t i : nodes) {
    last = replace_variables(import.lowerings[i],
                             [&](const Tensor& leaf) { return values[leaf->variable()->name]; });
    values[import.model.graph.nodes[i].outputs.front()] = last;
  }
  return last;
}

/// For a program on stand-in weights, in the place of some nodes if there are any.
Plan timing_plan(const Backend& backend, const Tensor& program, const onnx_io::Import& import,
                 std::span<const size_t> nodes) {
  const Tensor piece = program_of(import, nodes);
  const bool turned = backend.layouts.channels_last && convolves(piece ? piece : program);
  const ChainEnds ends = ends_of(import, nodes);
  Graph graph = graph_of(turned ? with_channels_last(program, ends) : program);
  for (const Port& port : graph.inputs) graph.values[port.buffer].layout.fixed = !ends.reads;
  for (const Port& port : graph.outputs) graph.values[port.buffer].layout.fixed = !ends.writes;
  const LoweredModule lowered = lower_graph(std::move(graph), backend);
  return assemble_stand_in(lowered, launches_of(lowered), backend.link);
}

}  // namespace

TargetTraits native_traits(const onnx_io::Import& import, const Backend& backend) {
  const bool cold = backend.evicts && onnx_io::weight_bytes(import.model) > kCachedWeightBytes;
  const auto excerpt = [&backend](const onnx_io::Import& from, std::span<const size_t> nodes) {
    return timing_plan(backend, program_of(from, nodes), from, nodes);
  };
  const auto stand_in = [&backend](const onnx_io::Import& from, const Tensor& program,
                                   std::span<const size_t> nodes) {
    return timing_plan(backend, program, from, nodes);
  };
  return {.build = backend.build + (cold ? ", cold weights" : ""),
          .device = backend.device.name,
          .weights = cold ? Weights::Cold : Weights::Warm,
          .copies_views = false,
          .blocks_channels = false,
          .times_cold_weights = true,
          .futile_families = backend.futile_families,
          .estimate =
              [rates = backend.rates](const Tensor& program) { return estimate(rates, program); },
          .promising = backend.promising,
          .excerpt = excerpt,
          .stand_in = stand_in};
}

}  // namespace tensormend::native
