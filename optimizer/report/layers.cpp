#include "optimizer/report/layers.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <optional>
#include <ranges>

#include "onnx_io/dataflow.h"
#include "runtime/plan/session.h"

namespace tensormend {
namespace {

using onnx_io::Graph;
using onnx_io::Model;

constexpr double kSeconds = 2;
constexpr int kLeastRuns = 5;
constexpr int kMostRuns = 41;
/// The profiler keeps each kernel of each run in memory.
constexpr size_t kMostEvents = 200'000;
constexpr size_t kNoLayer = -1;
constexpr std::string_view kTag = "layer#";

bool is_product(const onnx_io::Node& node) {
  return node.op_type.contains("Conv") || node.op_type.contains("MatMul") ||
         node.op_type.contains("Gemm") || node.is("Einsum");
}

/// In the order in which the first model computes them.
std::vector<std::string> ends_of_layers(std::span<const Model* const> models) {
  const Graph& graph = models.front()->graph;
  onnx_io::NameSet wanted;
  for (const onnx_io::ValueInfo& output : graph.outputs) wanted.insert(output.name);
  for (const onnx_io::Node& node : graph.nodes) {
    if (is_product(node) && node.has_input(0)) wanted.insert(node.inputs.front());
  }
  for (const Model* model : models) {
    const auto producers = producers_of(model->graph);
    std::erase_if(wanted, [&](const std::string& name) { return !producers.contains(name); });
  }
  std::vector<std::string> ends;
  for (const onnx_io::Node& node : graph.nodes) {
    const auto is_wanted = [&](const std::string& name) { return wanted.contains(name); };
    const auto end = std::ranges::find_if(node.outputs, is_wanted);
    if (end != node.outputs.end()) ends.push_back(*end);
  }
  return ends;
}

/// A node belongs to the first end that needs it, and one that none needs to the last layer.
std::vector<size_t> assign_nodes(const Graph& graph, std::span<const std::string> ends) {
  const auto producers = producers_of(graph);
  std::vector<size_t> layer_of(graph.nodes.size(), kNoLayer);
  for (size_t layer = 0; layer < ends.size(); ++layer) {
    for (std::vector pending{ends[layer]}; !pending.empty();) {
      const auto producer = producers.find(pending.back());
      pending.pop_back();
      if (producer == producers.end() || layer_of[producer->second] != kNoLayer) continue;
      layer_of[producer->second] = layer;
      pending.append_range(reads_of(graph.nodes[producer->second]));
    }
  }
  std::ranges::replace(layer_of, kNoLayer, std::max<size_t>(ends.size(), 1) - 1);
  return layer_of;
}

/// A layer goes by its first product, or else by its last node.
std::vector<std::string> name_layers(const Graph& graph, std::span<const size_t> layer_of,
                                     size_t count) {
  std::vector<std::string> names(count);
  std::vector<bool> settled(count);
  for (const auto& [node, layer] : std::views::zip(graph.nodes, layer_of)) {
    if (settled[layer]) continue;
    names[layer] = node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
    settled[layer] = is_product(node);
  }
  return names;
}

/// ONNX Runtime names a kernel after a node or a value, and does not escape that name in its
/// profile. So each of those is renamed to a tag with the number of its layer.
class Tagger {
 public:
  /// `layer_of` gives the layer of the node at some place.
  void tag(Graph& graph, const std::function<size_t(size_t)>& layer_of) {
    for (size_t i = 0; onnx_io::Node& node : graph.nodes) {
      const size_t layer = layer_of(i++);
      std::ranges::for_each(node.inputs, [&](std::string& name) { rename(name); });
      for_each_subgraph(node, [&](Graph& subgraph) {
        Tagger inner = *this;
        for (const auto& input : subgraph.inputs) inner.tags_.erase(input.name);
        for (const auto& tensor : subgraph.initializers) inner.tags_.erase(tensor.name);
        inner.tag(subgraph, [&](size_t) { return layer; });
        count_ = inner.count_;
      });
      node.name = next_tag(layer);
      for (std::string& name : node.outputs) {
        if (!name.empty()) name = tags_[name] = next_tag(layer);
      }
    }
    for (onnx_io::ValueInfo& info : graph.outputs) rename(info.name);
    for (onnx_io::ValueInfo& info : graph.value_infos) rename(info.name);
  }

 private:
  std::string next_tag(size_t layer) { return fmt::format("{}{}#{}", kTag, layer, count_++); }
  void rename(std::string& name) const {
    if (const auto found = tags_.find(name); found != tags_.end()) name = found->second;
  }

  std::unordered_map<std::string, std::string> tags_;
  size_t count_ = 0;
};

std::optional<size_t> layer_in(std::string_view name) {
  const size_t start = name.find(kTag);
  if (start == std::string_view::npos) return std::nullopt;
  size_t layer = 0;
  std::from_chars(name.data() + start + kTag.size(), name.data() + name.size(), layer);
  return layer;
}

/// A kernel that the runtime has added counts with the one before it, or if it changes the layout
/// for the next one, with that.
std::vector<double> ms_by_layer(std::span<const KernelTime> run, size_t count) {
  std::vector<double> ms(count);
  size_t layer = 0;
  double carried = 0;
  for (const KernelTime& kernel : run) {
    carried += kernel.ms;
    if (kernel.op_type == "ReorderInput") continue;
    layer = std::min(layer_in(kernel.name).value_or(layer), count - 1);
    ms[layer] += std::exchange(carried, 0);
  }
  return ms;
}

std::vector<Layer> describe_layers(const Graph& graph, std::span<const size_t> layer_of,
                                   std::span<const std::string> names, Session& session) {
  std::vector<std::map<std::string_view, int>> counts(names.size());
  for (const auto& [node, layer] : std::views::zip(graph.nodes, layer_of)) {
    ++counts[layer][node.op_type];
  }
  std::vector<std::vector<double>> runs;
  for (const auto& run : session.end_profile()) runs.push_back(ms_by_layer(run, names.size()));
  if (runs.empty()) throw OrtError("its profile has no run");
  // The first run allocates, and a rewrite has more buffers than what it replaces.
  if (runs.size() > 1) runs.erase(runs.begin());
  std::vector<Layer> layers;
  for (size_t i = 0; i < names.size(); ++i) {
    std::vector<double> samples;
    for (const std::vector<double>& run : runs) samples.push_back(run[i]);
    std::ranges::sort(samples);
    const auto counted = [](const auto& entry) {
      return entry.second == 1 ? std::string(entry.first)
                               : fmt::format("{} {}", entry.second, entry.first);
    };
    const auto operators = counts[i] | std::views::transform(counted);
    layers.emplace_back(names[i], fmt::to_string(fmt::join(operators, ", ")),
                        samples[samples.size() / 2]);
  }
  return layers;
}

}  // namespace

Layering cut_into_layers(std::span<const Model* const> models) {
  const std::vector<std::string> ends = ends_of_layers(models);
  Layering layering;
  for (const Model* model : models) layering.layer_of.push_back(assign_nodes(model->graph, ends));
  layering.names = name_layers(models.front()->graph, layering.layer_of.front(),
                               std::max<size_t>(ends.size(), 1));
  return layering;
}

std::vector<std::vector<Layer>> time_layers(std::span<const Model* const> models,
                                            const OnnxRuntime& runtime, const Feed& feed,
                                            const Deadline& deadline) {
  const auto require_time = [&] {
    if (deadline.passed()) throw OrtError("the time limit has come");
  };
  const Layering layering = cut_into_layers(models);
  std::vector<Session> sessions;
  size_t nodes = 1;
  for (const auto& [model, layer_of] : std::views::zip(models, layering.layer_of)) {
    require_time();
    Model tagged = *model;
    Tagger().tag(tagged.graph, [&](size_t node) { return layer_of[node]; });
    sessions.emplace_back(runtime, tagged, Session::Mode::Profiled);
    nodes += layer_of.size();
  }
  const int most_runs = std::clamp(static_cast<int>(kMostEvents / nodes), kLeastRuns, kMostRuns);
  const Deadline enough(kSeconds);
  for (Session& session : sessions) {
    require_time();
    session.run(feed, deadline.remaining());
  }
  for (int runs = 1; runs < kLeastRuns || (runs < most_runs && !enough.passed()); ++runs) {
    // Reading the profile of many small kernels takes as long as running them did.
    if (deadline.remaining() < enough.elapsed() * (1 + 2.0 / runs)) break;
    for (Session& session : sessions) session.time(feed);
  }
  std::vector<std::vector<Layer>> layers;
  for (const auto& [model, layer_of, session] :
       std::views::zip(models, layering.layer_of, sessions)) {
    layers.push_back(describe_layers(model->graph, layer_of, layering.names, session));
  }
  return layers;
}

std::vector<Layer> time_launches(const native::Plan& plan, const OnnxRuntime& runtime,
                                 const Feed& feed, const Deadline& deadline) {
  native::PlanSession session = session_on_zeros(plan, runtime.settings().library);
  for (const native::Port& port : plan.inputs) {
    if (feed.contains(port.name)) session.set_input(port.name, feed.at(port.name));
  }
  std::vector<size_t> all(plan.launches.size());
  std::ranges::iota(all, 0);
  std::vector<double> times(all.size());
  const Deadline first(0);
  session.run_timed(all, times);
  // A profile starts with one more run, which it does not count.
  const double runs = std::min<double>(kLeastRuns, deadline.remaining() / first.elapsed() - 1);
  if (runs >= 1) times = profile(session, static_cast<int>(runs));
  std::vector<Layer> layers;
  for (const auto& [launch, ms] : std::views::zip(plan.launches, times)) {
    layers.emplace_back(fmt::format("launch {}", layers.size() + 1), launch.label, ms);
  }
  return layers;
}

std::string untimed_layers_note(const std::exception& error) {
  return fmt::format("The layers could not be timed: {}", error.what());
}

}  // namespace tensormend
