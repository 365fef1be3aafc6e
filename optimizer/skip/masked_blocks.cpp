#include "optimizer/skip/masked_blocks.h"

#include <algorithm>
#include <ranges>

namespace tensormend {
namespace {

/// With fewer, a block's products are too small to be efficient.
constexpr int64_t kLeastQueries = 16;

/// The nodes from the scores' product to `mixer`, if they treat each score alone, but for the
/// softmax, and nothing else reads their results.
std::vector<size_t> nodes_of_attention(const MaskedSoftmax& one, const onnx_io::Node& mixer,
                                       const onnx_io::Import& import, const Wiring& wiring) {
  std::set<const onnx_io::Node*> inner;
  for (std::vector pending{mixer.inputs[0]}; !pending.empty();) {
    const onnx_io::Node& node = wiring.producer(pending.back());
    pending.pop_back();
    if (&node != one.softmax && !is_one_of(node, "Add Cast Div IsNaN MatMul Mul Tanh Where"))
      return {};
    if (import.extents_of(node.outputs[0]) != import.extents_of(mixer.inputs[0])) return {};
    if (!inner.insert(&node).second || node.is("MatMul")) continue;
    for (const std::string& name : node.inputs) {
      if (wiring.follows_product(name)) pending.push_back(name);
    }
  }
  const auto is_within = [&](const onnx_io::Node* node) {
    return node == &mixer || (inner.contains(node) && !node->is("MatMul"));
  };
  std::vector<size_t> nodes;
  for (const onnx_io::Node* node : inner) {
    const std::string& result = node->outputs[0];
    if (!std::ranges::all_of(wiring.readers(result), is_within) || wiring.is_output(result) ||
        result == mixer.inputs[1])
      return {};
    nodes.push_back(node - import.model.graph.nodes.data());
  }
  nodes.push_back(&mixer - import.model.graph.nodes.data());
  return nodes;
}

}  // namespace

void add_masked_blocks(ModelDemand& demand, const onnx_io::Import& import, const Wiring& wiring,
                       const Padding& padding, int64_t blocks) {
  for (const MaskedSoftmax& one : padding.softmaxes) {
    const Extents scores = import.extents_of(one.softmax->outputs[0]).value_or(Extents());
    // A decoder with a past mostly has one query, and would only pay for the guard.
    if (one.mixers.size() != 1 || scores.size() < 2 || scores.end()[-2] != padding.positions ||
        padding.positions.typical() < blocks * kLeastQueries ||
        (blocks > 1 ? one.mask_extents.end()[-2] == 1 : padding.inputs.empty()))
      continue;
    const std::vector<size_t> nodes = nodes_of_attention(one, *one.mixers[0], import, wiring);
    const auto is_free = [&](size_t i) {
      return demand.nodes[i].form == NodeForm::Whole && Reach::of(import, i);
    };
    if (nodes.empty() || !std::ranges::all_of(nodes, is_free)) continue;
    for (const size_t i : nodes) {
      demand.nodes[i].form = NodeForm::Blocked;
      demand.nodes[i].reach = Reach::of(import, i);
    }
    demand.attentions.push_back({nodes, &one, blocks});
  }
}

onnx_io::Value write_in_blocks(const BlockedAttention& attention, const onnx_io::Import& import,
                               const Padding& padding, onnx_io::Builder& builder,
                               onnx_io::SizeBuilder& sizes,
                               const std::function<onnx_io::Value(const std::string&)>& whole) {
  using onnx_io::Value;
  const auto slice = [&](const Value& x, const Index& start, const Value& end, int64_t axis) {
    return builder.node("Slice", {x, sizes.list({start}), end, sizes.list({axis})}, {});
  };
  std::vector<Value> results;
  for (int64_t block = 0; block < attention.blocks; ++block) {
    const Index size = padding.positions / attention.blocks;
    const Index first = size * block;
    const Index end = block + 1 < attention.blocks ? first + size : padding.positions;
    const Value keys =
        padding.visible_keys(*attention.softmax, {first, end - first}, builder, sizes);
    std::unordered_map<std::string, Value> values;
    Value result;
    for (const size_t place : attention.nodes) {
      const onnx_io::Node& node = import.model.graph.nodes[place];
      std::vector<Value> inputs;
      for (const auto& [i, name] : std::views::enumerate(node.inputs)) {
        Value& x = inputs.emplace_back(values.contains(name) ? values.at(name) : whole(name));
        if (values.contains(name)) continue;
        const Extents own = import.extents_of(name).value_or(Extents());
        const auto varies = [&](int64_t axis) {
          return std::ssize(own) >= -axis && own.end()[axis] != 1;
        };
        if (place == attention.nodes.back()) {
          x = slice(x, 0, keys, -2);
          continue;
        }
        const bool is_product = node.is("MatMul");
        if (attention.blocks > 1 && (is_product ? i == 0 : varies(-2)))
          x = slice(x, first, sizes.list({end}), -2);
        if (is_product ? i == 1 : varies(-1)) x = slice(x, 0, keys, -1);
      }
      result = values[node.outputs[0]] = builder.node(node.op_type, inputs, {}, node.attributes);
    }
    results.push_back(result);
  }
  if (results.size() == 1) return results[0];
  return builder.node("Concat", results, {}, {{"axis", int64_t{-2}}});
}

}  // namespace tensormend
