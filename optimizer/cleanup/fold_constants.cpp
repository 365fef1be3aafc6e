#include <algorithm>
#include <numeric>
#include <utility>

#include "onnx_io/types.h"
#include "optimizer/cleanup/knowledge.h"
#include "optimizer/cleanup/passes.h"

namespace tensormend {
namespace {

using onnx_io::Dimension;

/// A result of this size takes about the room of the nodes that compute it.
constexpr size_t kSmall = 128;
/// A larger result is computed only if it is at most twice the size of its inputs.
constexpr size_t kCheap = 1 << 16;

/// A constant target for a Reshape whose target has symbols. Zero copies an input's extent, and -1
/// is safe only beside extents that cannot be zero.
std::optional<Shape> constant_target(const onnx_io::Node& node, const Knowledge& known) {
  const auto target = known.extents(node.inputs[1]);
  if (!target || known.value(node.inputs[1]) != nullptr) return std::nullopt;
  const std::vector<Dimension> source =
      known.type(node.inputs[0]).dimensions.value_or(std::vector<Dimension>{});
  Shape shape;
  int open = 0;
  for (const Dimension& entry : target->entries) {
    if (entry.extent == 0 && node.get<int64_t>("allowzero") != 0) return std::nullopt;
    const bool copied =
        !entry.symbol.empty() && shape.size() < source.size() && source[shape.size()] == entry;
    shape.push_back(copied ? 0 : entry.extent);
    open += !entry.symbol.empty() && !copied ? 1 : 0;
  }
  const auto positive = std::ranges::count_if(shape, [](int64_t extent) { return extent > 0; });
  return open == 0 || positive + 1 == std::ssize(shape) ? std::optional(shape) : std::nullopt;
}

bool changes_nothing(const onnx_io::Node& node, const Knowledge& known) {
  if (!node.has_input(0) || node.outputs.size() != 1) return false;
  const onnx_io::TensorType before = known.type(node.inputs[0]);
  const onnx_io::TensorType after = known.type(node.outputs[0]);
  if (node.is("Cast")) return size_of(before.element) != 0 && before.element == after.element;
  return (node.is("Reshape") || node.is("Expand")) && before.dimensions && before == after;
}

/// An integer division by zero, or of the least number by -1, would kill the process.
bool may_trap(const onnx_io::Node& node, const Feed& feed) {
  if (!(node.is("Div") || node.is("Mod")) || !node.has_input(1)) return false;
  const Array& divisor = feed.at(node.inputs[1]);
  return !is_floating(divisor.type) &&
         std::ranges::any_of(divisor.integers(), [](int64_t n) { return n == 0 || n == -1; });
}

/// The outputs, if the inputs are known and the outputs are worth computing.
std::vector<Array> run(const onnx_io::Node& node, const onnx_io::Model& model,
                       const Knowledge& known, const CleanupContext& context) {
  // A quantized or 16-bit weight stays so, for its size and for the kernels that read it.
  if (node.op_type.contains("uantize") || !onnx_io::is_pure(node)) return {};
  const Array* source = node.is("Cast") ? known.value(node.inputs[0]) : nullptr;
  if (source != nullptr && is_half(source->type) && source->bytes.size() > kCheap) return {};
  onnx_io::Model alone = onnx_io::blank_model(0);
  alone.opsets = {{.version = model.opset()}};
  Feed feed;
  size_t read = 0;
  for (const std::string& name : onnx_io::reads_of(node)) {
    const Array* array = known.value(name);
    if (array == nullptr) return {};
    if (!feed.emplace(name, *array).second) continue;
    alone.graph.inputs.push_back({.name = name, .type = known.type(name)});
    read += array->bytes.size();
  }
  for (const std::string& name : node.outputs) {
    const onnx_io::TensorType type = known.type(name);
    const std::optional<Shape> shape = type.shape();
    const bool cheap = shape ? element_count(*shape) * size_of(type.element) <=
                                   std::max(kCheap, 2 * read) + context.fold_bytes
                             : node.is("NonZero") && read <= kCheap;
    if (!cheap || size_of(type.element) == 0) return {};
    alone.graph.outputs.push_back({.name = name, .type = {.element = type.element}});
  }
  if (may_trap(node, feed)) return {};
  alone.graph.nodes = {node};
  try {
    return Session(context.runtime, alone, Session::Mode::Reference).run(feed);
  } catch (const OrtError&) {
    return {};
  }
}

/// Which of the nodes with known results to fold. Small results always are. Large ones go in groups
/// that share large values, and a group is folded if it stores no more than it frees, and
/// `spare_bytes`.
std::vector<bool> worth_folding(const onnx_io::Graph& graph, const Knowledge& known,
                                std::vector<bool> folded, size_t spare_bytes) {
  std::vector<size_t> leader(folded.size());
  std::ranges::iota(leader, 0);
  const auto find = [&](size_t i) {
    while (leader[i] != i) i = leader[i] = leader[leader[i]];
    return i;
  };
  const auto size = [&](const std::string& name) {
    return name.empty() ? 0 : known.value(name)->bytes.size();
  };
  std::unordered_map<std::string, size_t> toucher;
  auto other_reads = onnx_io::count_reads(graph);
  for (size_t i = 0; i < folded.size(); ++i) {
    if (!folded[i]) continue;
    for (const std::string& name : graph.nodes[i].inputs) --other_reads[name];
    for (const std::string& name : chain(graph.nodes[i].inputs, graph.nodes[i].outputs)) {
      // Shape reads a tensor without needing its value.
      if (known.value(name) == nullptr || size(name) <= kSmall) continue;
      leader[find(i)] = find(toucher.try_emplace(name, i).first->second);
    }
  }
  const auto producers = onnx_io::producers_of(graph);
  std::vector<int64_t> growth(folded.size());
  for (const auto& [name, node] : toucher) {
    const bool computed = producers.contains(name);
    const bool stays = other_reads[name] > 0;
    if (computed == stays) {
      growth[find(node)] += static_cast<int64_t>(size(name)) * (computed ? 1 : -1);
    }
  }
  for (size_t i = 0; i < folded.size(); ++i) {
    const auto small = [&](const std::string& name) { return size(name) <= kSmall; };
    folded[i] = folded[i] && (std::cmp_less_equal(growth[find(i)], spare_bytes) ||
                              std::ranges::all_of(graph.nodes[i].outputs, small));
  }
  return folded;
}

}  // namespace

int fold_constants(onnx_io::Model& model, onnx_io::NameSet& taken, const CleanupContext& context) {
  onnx_io::Graph& graph = model.graph;
  Knowledge known(model);
  onnx_io::NameSet outputs;
  for (const onnx_io::ValueInfo& output : graph.outputs) outputs.insert(output.name);
  std::vector<bool> folded(graph.nodes.size());
  int changes = 0;
  for (size_t i = 0; i < folded.size() && !context.deadline.passed(); ++i) {
    onnx_io::Node& node = graph.nodes[i];
    if (const auto target =
            node.is("Reshape") && node.has_input(1) ? constant_target(node, known) : std::nullopt) {
      node.inputs[1] = add_constant(model, taken, node.inputs[1], Array::list(*target));
      known.set_value(node.inputs[1], Array::list(*target));
      std::erase_if(node.attributes,
                    [](const onnx_io::Attribute& a) { return a.name == "allowzero"; });
      ++changes;
    }
    known.learn(node);
    if (changes_nothing(node, known)) {
      node = {.op_type = "Identity",
              .inputs = {node.inputs[0]},
              .outputs = node.outputs,
              .name = node.name};
      ++changes;
    }
    if (node.outputs.empty() || std::ranges::any_of(node.outputs, [&](const auto& name) {
          return outputs.contains(name);
        })) {
      continue;
    }
    if (known.value(node.outputs[0]) == nullptr) {
      const std::vector<Array> results = run(node, model, known, context);
      for (size_t k = 0; k < results.size(); ++k) known.set_value(node.outputs[k], results[k]);
    }
    folded[i] = known.value(node.outputs[0]) != nullptr;
  }

  folded = worth_folding(graph, known, std::move(folded), context.fold_bytes);
  std::vector<onnx_io::Node> kept;
  for (size_t i = 0; i < folded.size(); ++i) {
    if (!folded[i]) {
      kept.push_back(std::move(graph.nodes[i]));
      continue;
    }
    for (const std::string& name : graph.nodes[i].outputs) {
      model.add_initializer({.name = name, .array = *known.value(name)});
    }
    ++changes;
  }
  graph.nodes = std::move(kept);
  // What this pass leaves unread is its own to remove, or the file would grow.
  if (changes > 0) remove_dead(model, taken, context);
  return changes;
}

}  // namespace tensormend
