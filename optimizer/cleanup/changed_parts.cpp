#include "optimizer/cleanup/changed_parts.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "onnx_io/dataflow.h"
#include "onnx_io/node_digest.h"
#include "onnx_io/types.h"
#include "optimizer/reference/reference.h"

namespace tensormend {
namespace {

bool has_test_data(const onnx_io::Types& types, const std::string& value) {
  const auto type = types.find(value);
  return type != types.end() && type->second.shape() && size_of(type->second.element) != 0;
}

/// One of the two models.
struct Version {
  explicit Version(const onnx_io::Graph& whole) : graph(whole), kept(whole.nodes.size()) {
    for (const onnx_io::StoredTensor& tensor : graph.initializers) stored[tensor.name] = &tensor;
  }

  [[nodiscard]] bool recomputes(const std::string& value) const {
    return producers.contains(value) && !kept[producers.at(value)];
  }
  [[nodiscard]] const std::byte* data_of(const std::string& value) const {
    return stored.contains(value) ? stored.at(value)->array.bytes.data() : nullptr;
  }

  /// The nodes that are not kept, as a model that gives `handed_on`. Its inputs have no types yet.
  [[nodiscard]] onnx_io::Model changed_part(int64_t opset) const {
    onnx_io::Model part = onnx_io::blank_model(opset);
    for (const auto& [node, stays] : std::views::zip(graph.nodes, kept)) {
      if (!stays) part.graph.nodes.push_back(node);
    }
    onnx_io::NameSet taken = names_in(graph);
    for (const std::string& value : handed_on) {
      const std::string copy = onnx_io::unused_name(taken, fmt::to_string(taken.size()));
      part.graph.nodes.push_back({"Identity", {value}, {copy}});
      part.graph.outputs.push_back({.name = copy});
    }
    for (const std::string& value : std::views::keys(count_reads(part.graph))) {
      if (stored.contains(value)) {
        part.add_initializer(*stored.at(value));
      } else if (!recomputes(value) &&
                 !std::ranges::contains(part.graph.outputs, value, &onnx_io::ValueInfo::name)) {
        part.graph.inputs.push_back({.name = value});
      }
    }
    return part;
  }

  const onnx_io::Graph& graph;
  std::unordered_map<std::string, size_t> producers = producers_of(graph);
  std::unordered_map<std::string, const onnx_io::StoredTensor*> stored;
  std::vector<bool> kept;              ///< For each node, whether the other version has it too.
  std::vector<std::string> handed_on;  ///< To kept nodes or the caller, in the same order in both.
};

/// The places of each node that both versions have. A node that gives integers does not count,
/// since random ones would make no sense in their place.
std::vector<std::array<size_t, 2>> kept_nodes(const Version& before, const Version& after,
                                              const onnx_io::Types& types) {
  std::vector<std::array<size_t, 2>> pairs;
  auto next_opaque = after.graph.nodes.begin();
  for (size_t i = 0; i < before.graph.nodes.size(); ++i) {
    const onnx_io::Node& node = before.graph.nodes[i];
    if (node.opaque) {
      next_opaque =
          std::ranges::find_if(next_opaque, after.graph.nodes.end(), &onnx_io::Node::opaque);
      if (next_opaque == after.graph.nodes.end()) throw InternalError("an opaque node is gone");
      pairs.push_back({i, static_cast<size_t>(next_opaque++ - after.graph.nodes.begin())});
      continue;
    }
    const std::string& result = node.outputs.front();
    if (!after.producers.contains(result)) continue;
    const onnx_io::Node& twin = after.graph.nodes[after.producers.at(result)];
    const bool gives_integers =
        has_test_data(types, result) && !is_floating(types.at(result).element);
    if (!gives_integers && twin.inputs == node.inputs && twin.outputs == node.outputs &&
        operation_digest(twin) == operation_digest(node)) {
      pairs.push_back({i, after.producers.at(result)});
    }
  }
  return pairs;
}

}  // namespace

void fence_off_unknown_values(onnx_io::Model& model, const onnx_io::InputShapes& shapes) {
  const onnx_io::Types types = infer_types(onnx_io::with_input_shapes(model, shapes));
  for (onnx_io::Node& node : model.graph.nodes) {
    if (!std::ranges::all_of(reads_of(node), std::bind_front(has_test_data, std::cref(types))))
      node.opaque = true;
  }
}

Distance error_of_changed_parts(const onnx_io::Model& before, const onnx_io::Model& after,
                                const onnx_io::InputShapes& shapes, const OnnxRuntime& runtime,
                                double seconds) {
  const onnx_io::Types types = infer_types(onnx_io::with_input_shapes(before, shapes));
  Version old(before.graph);
  Version now(after.graph);
  const auto pairs = kept_nodes(old, now, types);
  std::unordered_map<std::string, std::string> former_names;
  for (const auto [i, j] : pairs) {
    old.kept[i] = true;
    now.kept[j] = true;
    former_names.insert_range(
        std::views::zip(now.graph.nodes[j].outputs, old.graph.nodes[i].outputs));
  }
  const auto former_name = [&](const std::string& value) {
    return former_names.contains(value) ? former_names.at(value) : value;
  };
  const auto hand_on = [&](const std::string& was, const std::string& is) {
    if (was == former_name(is) && !old.recomputes(was) && !now.recomputes(is) &&
        old.data_of(was) == now.data_of(is)) {
      return;
    }
    old.handed_on.push_back(was);
    now.handed_on.push_back(is);
  };
  for (const auto [i, j] : pairs) {
    for (const auto& [was, is] :
         std::views::zip(reads_of(old.graph.nodes[i]), reads_of(now.graph.nodes[j])))
      hand_on(was, is);
  }
  for (const onnx_io::ValueInfo& output : before.graph.outputs) hand_on(output.name, output.name);
  if (old.handed_on.empty()) return {};

  std::array parts{old.changed_part(before.opset()), now.changed_part(before.opset())};
  for (const size_t side : {0, 1}) {
    for (onnx_io::ValueInfo& input : parts[side].graph.inputs) {
      const std::string name = side == 0 ? input.name : former_name(input.name);
      if (!has_test_data(types, name)) throw OrtError("the shape of {:?} is unknown", name);
      input.type = types.at(name);
      if (!std::ranges::contains(parts[0].graph.inputs, name, &onnx_io::ValueInfo::name))
        parts[0].graph.inputs.push_back({name, input.type});
    }
  }
  auto [feed, expected] = Reference::of(parts[0], runtime, {}, seconds);
  for (const onnx_io::ValueInfo& input : parts[1].graph.inputs) {
    feed[input.name] = feed.at(former_name(input.name));
  }
  const Distance error =
      distance(ReferenceRuns(parts[1], runtime, {&feed, 1}).next(Deadline(seconds)), expected);
  if (error.vacuous) throw OrtError("a changed part gives no finite value");
  return error;
}

}  // namespace tensormend
