#include "optimizer/targets/native/library_parts.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/frontend/from_model.h"
#include "compiler/frontend/operators.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/finite_regions.h"
#include "onnx_io/node_digest.h"
#include "onnx_io/symbolic_import.h"
#include "optimizer/search/pieces.h"
#include "optimizer/targets/break_even.h"

namespace tensormend::native {
namespace {

using onnx_io::Import;
using onnx_io::NameSet;
using onnx_io::Part;

/// A cut may cost the nodes around it a change of layout or a fusion, which no part alone shows.
constexpr double kLeastSpeedup = 1.05;
constexpr double kLeastMsSaved = 0.005;
/// Of a dynamic model's estimated time. Shape arithmetic cuts such a model into many small parts.
constexpr double kLeastShareOfAPart = 0.01;
constexpr RaceRules kPartRace{.min_rounds = 5,
                              .seconds = 0.2,
                              .hopeless_below = 0.9,
                              .settled_above = 1.2,
                              .precision = 0.015};

NameSet values_of(const Import& import, const Part& part) {
  NameSet names;
  for (const size_t i : part.nodes) names.insert_range(import.model.graph.nodes[i].outputs);
  return names;
}

std::vector<NamedTensor> replacements_among(const NameSet& names,
                                            std::span<const NamedTensor> values) {
  const auto is_own = [&](const NamedTensor& value) { return names.contains(value.name); };
  return {std::from_range, std::views::filter(values, is_own)};
}

/// None if one of them reads a value that the part cannot see.
std::optional<std::vector<NamedTensor>> replacements_in(const Import& import, const Part& part,
                                                        std::span<const NamedTensor> values) {
  NameSet visible = values_of(import, part);
  std::vector<NamedTensor> own = replacements_among(visible, values);
  visible.insert_range(part.inputs);
  for (const NamedTensor& value : own) {
    for (const std::string& read : onnx_io::inputs_of(value.tensor)) {
      if (!visible.contains(read)) return std::nullopt;
    }
  }
  return own;
}

/// The same for parts that differ only in their names and weights.
Digest digest_of_form(const Import& import, const Part& part, const LoweredModule& lowered) {
  Digest digest;
  for (const size_t i : part.nodes)
    digest = digest.then(operation_digest(import.model.graph.nodes[i]).value_or(Digest()));
  for (const Task& task : lowered.tasks) digest = digest.then(task.signature);
  return digest;
}

bool is_whole_model(const Import& import, const Part& part) {
  return std::ranges::all_of(std::views::iota(0UZ, import.lowerings.size()), [&](size_t i) {
    const std::vector<std::string>& outputs = import.model.graph.nodes[i].outputs;
    return std::ranges::binary_search(part.nodes, i) ||
           (!outputs.empty() && import.constants.contains(outputs.front()));
  });
}

}  // namespace

std::vector<size_t> nodes_unfit_for_a_library(const Import& import) {
  const onnx_io::Graph& graph = import.model.graph;
  NameSet overridable;
  for (const onnx_io::StoredTensor& tensor : graph.initializers) {
    if (!import.constants.contains(tensor.name)) overridable.insert(tensor.name);
  }
  std::vector<size_t> unfit;
  for (const auto& [i, node] : std::views::enumerate(graph.nodes)) {
    if (treats_nan_its_own_way(node, import) ||
        std::ranges::any_of(node.inputs,
                            [&](const std::string& name) { return overridable.contains(name); }))
      unfit.push_back(i);
  }
  return unfit;
}

std::vector<Part> parts_with_kernels(const Import& import) {
  std::vector<bool> chosen = nodes_with_kernels(import);
  // A part knows only the symbols of its own inputs, which may be too few for a node's rule.
  for (bool settled = !import.dynamic(); !std::exchange(settled, true);) {
    for (const Part& part : parts_of(import.model.graph, chosen)) {
      for (const auto& [i, has_kernel] :
           std::views::zip(part.nodes, nodes_with_kernels(import_of(import, part)))) {
        if (has_kernel) continue;
        chosen[i] = settled = false;
      }
    }
  }
  return parts_of(import.model.graph, chosen);
}

std::vector<size_t> nodes_outside_worthy_parts(const Import& import, const TargetTraits& traits) {
  const auto time_of = [&](const auto& nodes) {
    double time = 0;
    for (const size_t i : nodes)
      time += import.lowerings[i] ? traits.estimate(import.lowerings[i]) : 0;
    return time;
  };
  const auto all = std::views::iota(0UZ, import.lowerings.size());
  const double least = kLeastShareOfAPart * time_of(all);
  std::set<size_t> outside(std::from_range, all);
  for (const Part& part : parts_with_kernels(import)) {
    if (time_of(part.nodes) < least) continue;
    for (const size_t i : part.nodes) outside.erase(i);
  }
  return {std::from_range, outside};
}

Selection within_parts(Selection selection, const Import& import, std::span<const Part> parts) {
  std::vector<NamedTensor> kept;
  NameSet nodes;
  for (const Part& part : parts) {
    if (const auto own = replacements_in(import, part, selection.values)) {
      kept.append_range(*own);
      nodes.insert_range(node_names(import, part.nodes));
    }
  }
  const auto is_gone = [&](const Rewrite& rewrite) {
    return std::ranges::any_of(rewrite.nodes,
                               [&](const std::string& name) { return !nodes.contains(name); });
  };
  selection.values = std::move(kept);
  std::erase_if(selection.mutants,
                [&](const Replacement& mutant) { return is_gone(mutant.rewrite); });
  std::erase_if(selection.rule_uses, is_gone);
  if (selection.values.empty()) selection.rules.clear();
  return selection;
}

Graph graph_of_part(const Import& import, const Part& part, std::span<const NamedTensor> values) {
  const Import own = import_of(import, part);
  const auto mutants = replacements_in(import, part, values).value_or(std::vector<NamedTensor>());
  Graph graph = graph_of(own, mutants);
  // Only a part that watches its data has plain kernels to turn to.
  if (!graph.watched.empty()) graph.guard.require(past_break_even(kKernelOverheads, own, mutants));
  return graph;
}

Graph graph_of_parts(const Import& import, std::span<const NamedTensor> values) {
  const std::vector<Part> parts = parts_with_kernels(import);
  Part all;
  NameSet known;
  for (const Part& part : parts) {
    for (const std::string& name : part.inputs) {
      if (known.insert(name).second) all.inputs.push_back(name);
    }
    known.insert_range(part.outputs);
    all.nodes.append_range(part.nodes);
    all.outputs.append_range(part.outputs);
  }
  return graph_of_part(import, all,
                       within_parts({.values = {std::from_range, values}}, import, parts).values);
}

Blueprint blueprint_of_part(const LoweredModule& lowered, const Backend& backend,
                            std::span<const size_t> picks) {
  return blueprint_of(lowered, launches_of(lowered, picks), backend.deriver.get(), Ports::Bound);
}

Candidate draft_library(const Backend& backend, const Import& import,
                        std::span<const NamedTensor> values) {
  const std::vector<Part> parts = parts_with_kernels(import);
  LibraryVersion version{&backend};
  size_t bytes = 0;
  for (const Part& part : parts) {
    PartCode& code = version.parts.emplace_back();
    code = {blueprint_of_part(lower_graph(graph_of_part(import, part, values), backend), backend)};
    code.front().plan.watched.clear();
    bytes += weight_bytes(code.front().plan);
  }
  return {package(import, parts, {&version, 1}), bytes};
}

std::vector<size_t> nodes_of_losing_parts(const Backend& backend, const Import& import,
                                          std::span<const NamedTensor> values, Measurer& measurer,
                                          const Deadline& deadline) {
  std::vector<Part> parts = parts_with_kernels(import);
  if (parts.size() == 1 && is_whole_model(import, parts.front())) return {};
  // The deadline may leave out the last.
  std::ranges::stable_sort(parts, std::greater(),
                           [](const Part& part) { return part.nodes.size(); });
  std::vector<Request> requests;
  for (const Part& part : parts) {
    const Digest form =
        digest_of_form(import, part, lower_graph(graph_of_part(import, part, values), backend));
    const auto on_ort = [&] {
      const Import own = import_of(import, part);
      return Artifact(with_typical_inputs(own.model, own));
    };
    const auto as_kernels = [&] {
      const Import own = import_of(import, part);
      auto compiled = std::get<ModelWithLibrary>(draft_library(backend, own, values).artifact);
      compiled.model = with_typical_inputs(std::move(compiled.model), own);
      return Artifact(std::move(compiled));
    };
    requests.push_back({{.kind = "race",
                         .build = backend.build,
                         .label = describe_nodes(import, part.nodes),
                         .rules = kPartRace},
                        backend.device.name,
                        {{form, on_ort}, {form.then(form), as_kernels}}});
  }
  std::vector<size_t> losers;
  for (const auto results = measurer.measure(requests, deadline);
       const auto& [part, numbers] : std::views::zip(parts, results)) {
    const std::optional<Race> race = race_from(numbers);
    if (!race || race->speedup < kLeastSpeedup || race->ms[0] - race->ms[1] < kLeastMsSaved)
      losers.append_range(part.nodes);
  }
  return losers;
}

}  // namespace tensormend::native
