#include "onnx_io/finite_regions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>
#include <utility>

#include "onnx_io/dataflow.h"
#include "onnx_io/region_bounds.h"
#include "onnx_io/sensitivity.h"

namespace tensormend::onnx_io {
namespace {

/// The largest bound on a value within a region. The rest of float32's range is for the sums of a
/// mutant's transforms.
constexpr double kMaxMagnitude = 1e34;
/// From this bound on, a region ends at the next node that is in no piece.
constexpr double kMagnitudeToEndRegion = 1e28;

/// Beside the nodes that have a lowering.
constexpr auto kKeepFinite = std::to_array<std::string_view>({"AveragePool",
                                                              "Clip",
                                                              "Gather",
                                                              "Gelu",
                                                              "GlobalMaxPool",
                                                              "GroupNormalization",
                                                              "HardSigmoid",
                                                              "InstanceNormalization",
                                                              "LayerNormalization",
                                                              "LRN",
                                                              "Max",
                                                              "MaxPool",
                                                              "Min",
                                                              "Mish",
                                                              "Pad",
                                                              "PRelu",
                                                              "ReduceMax",
                                                              "Reshape",
                                                              "Resize",
                                                              "Slice",
                                                              "Softmax",
                                                              "Split",
                                                              "Sum",
                                                              "Tile",
                                                              "Transpose",
                                                              "Upsample"});

bool is_rearranged_weight(const Tensor& constant) {
  return std::ranges::all_of(post_order(constant), [](const Tensor& node) {
    return node->as<Weight>() != nullptr || node->as<Concat>() != nullptr ||
           (node->as<View>() != nullptr && node->formula.front().mask.always());
  });
}

bool keeps_finite(const Import& import, size_t place, bool to_guard_sizes) {
  const Node& node = import.model.graph.nodes[place];
  const Tensor& lowering = import.lowerings[place];
  const auto is_plain_tensor = [&](const std::string& name) {
    return name.empty() || (import.shape_of(name) && size_of(import.type_of(name)) != 0);
  };
  if (!node.understood() || !std::ranges::all_of(chain(node.inputs, node.outputs), is_plain_tensor))
    return false;
  // A region's guard must tell all extents within it from those of its inputs.
  const auto is_size = [&](const std::string& name) { return import.sizes.contains(name); };
  if (to_guard_sizes &&
      (!import.premises[place] || std::ranges::any_of(chain(node.inputs, node.outputs), is_size)))
    return false;
  // The magnitude bound of a product is infinite if a weight is not finite.
  if (lowering &&
      std::ranges::any_of(post_order(lowering), [](const Tensor& t) { return is_product(*t); }))
    return true;
  for (const std::string& name : node.inputs) {
    if (import.constants.contains(name) && import.constants.at(name).array.has_non_finite())
      return false;
  }
  if (node.is("Div")) {
    if (!import.constants.contains(node.inputs[1])) return false;
    const Array& divisor = import.constants.at(node.inputs[1]).array;
    return std::ranges::none_of(std::views::iota(0Z, divisor.size()),
                                [&](int64_t i) { return divisor.at(i) == 0; });
  }
  // Powers of the data overflow long before the data does. A gate such as a sigmoid is no power.
  if (node.is("Mul") && node.inputs[0] == node.inputs[1]) return false;
  if (node.is("Cast")) return !is_floating(import.type_of(node.inputs[0]));
  return lowering || std::ranges::contains(kKeepFinite, node.op_type);
}

/// A mask that is added before a Softmax is far over the bound by design, so what follows is
/// watched anew. After attention that is the product with the values, which unlike the scores is
/// small.
bool is_last_of_its_region(const Node& node, const Tensor& lowering) {
  const auto multiplies_data = [](const Tensor& t) {
    return is_product(*t) && !t->operands[0]->constant && !t->operands[1]->constant;
  };
  return node.is("Softmax") ||
         (lowering && std::ranges::any_of(varying_nodes(lowering), multiplies_data));
}

/// Returns whether `node` can give a result with outliers from operands without any, as a
/// subtracted mean, an added mask or a scale for each channel does.
bool may_create_outliers(const Import& import, const Node& node, const Tensor& lowering) {
  const auto is_scalar = [&](const std::string& name) {
    return import.constants.contains(name) && import.constants.at(name).array.size() == 1;
  };
  return is_one_of(node, "Add BatchNormalization Concat Gather Max Min Sub Sum") ||
         (node.is("Pad") && !lowering) ||
         (is_one_of(node, "Div Mul") && std::ranges::none_of(node.inputs, is_scalar));
}

/// Returns whether `node` joins a product's result with something of an unrelated scale: with a
/// value for which `follows_product` is false, or with a large constant. Either may be a mask.
bool joins_unrelated_scale(const Import& import, const Node& node,
                           const std::function<bool(const std::string&)>& follows_product) {
  return is_one_of(node, "Add Concat Max Min Pad Sub Sum") &&
         std::ranges::any_of(node.inputs, [&](const std::string& name) {
           if (!is_floating(import.type_of(name)) || import.widened.contains(name)) return false;
           if (!import.constants.contains(name)) return !follows_product(name);
           const double magnitude = find_max_magnitude(import.constants.at(name).array);
           return magnitude * magnitude > OutlierTest::kMaxEnergyRatio;
         });
}

struct RegionPartition {
  /// By the largest number of region ends on a path to them. A path between two nodes of one level
  /// cannot pass through a node of none, which would raise it.
  std::map<int, FiniteRegion> regions;
  /// By node: whether a test for outliers in its inputs also holds for its outputs.
  std::vector<bool> is_transparent;
};

RegionPartition partition_into_regions(const Import& import, bool to_guard_sizes) {
  struct ValueState {
    int level = 0;
    double bound = 0;  ///< Within its level. It is zero for a value that is watched there.
    bool follows_product = false;
  };
  const std::vector<Node>& nodes = import.model.graph.nodes;
  RegionPartition partition{.is_transparent = std::vector<bool>(nodes.size())};
  std::unordered_map<std::string, ValueState> states;
  for (const auto& [index, node] : std::views::enumerate(nodes)) {
    if (node.outputs.empty() || import.constants.contains(node.outputs.front())) continue;
    ValueState state{.follows_product = multiplies(node)};
    for (const std::string& name : reads_of(node)) {
      state.level = std::max(state.level, states[name].level);
      state.follows_product |= states[name].follows_product;
    }
    const auto compute_bound = [&] {
      return bound_output_magnitude(import, index, [&](const std::string& name) {
        const ValueState& input = states[name];
        return input.level == state.level && input.bound > 0 ? input.bound
                                                             : std::sqrt(double{kFiniteBound});
      });
    };
    state.bound = keeps_finite(import, index, to_guard_sizes) ? compute_bound() : HUGE_VAL;
    if (std::isfinite(state.bound) && state.bound > kMaxMagnitude) {
      ++state.level;
      state.bound = compute_bound();
    }
    bool ends_region = true;
    if (state.bound <= kMaxMagnitude) {
      const Tensor& lowering = import.lowerings[index];
      partition.regions[state.level].nodes.push_back(index);
      const auto follows_product = [&](const std::string& name) {
        return states[name].follows_product;
      };
      const bool is_transparent =
          !is_last_of_its_region(node, lowering) &&
          !(state.follows_product ? joins_unrelated_scale(import, node, follows_product)
                                  : may_create_outliers(import, node, lowering));
      partition.is_transparent[index] = is_transparent;
      ends_region = !is_transparent ||
                    (state.bound > kMagnitudeToEndRegion && !(lowering && lowering->linear));
    }
    if (ends_region) state = {state.level + 1, 0, state.follows_product};
    for (const std::string& name : node.outputs) states[name] = state;
  }
  return partition;
}

void find_watched(FiniteRegion& region, const Import& import,
                  std::span<const NamedTensor> replacements) {
  std::unordered_map<std::string, std::vector<std::string>> sources;
  for (const size_t i : region.nodes) {
    const Node& node = import.model.graph.nodes[i];
    for (const std::string& name : node.outputs) sources[name] = reads_of(node);
  }
  std::vector<std::string> pending;
  for (const auto& [name, program] : replacements) {
    if (!sources.contains(name)) continue;
    region.replacements.push_back({name, program});
    sources[name] = inputs_of(program);
    if (needs_finite_data(program)) pending.push_back(name);
  }
  for (NameSet seen; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (!seen.insert(name).second || import.constants.contains(name)) continue;
    if (sources.contains(name)) {
      pending.append_range(sources.at(name));
    } else if (import.leaf(name)) {
      region.watched.push_back(name);
    }
  }
}

}  // namespace

bool needs_finite_data(const Tensor& program) {
  return std::ranges::any_of(varying_nodes(program), [](const Tensor& node) {
    if (!is_product(*node) && node->as<Mul>() == nullptr && node->as<Transform>() == nullptr)
      return false;
    return std::ranges::any_of(std::span(node->operands).first(2), [](const Tensor& factor) {
      return factor->constant && !is_rearranged_weight(factor);
    });
  });
}

std::vector<FiniteRegion> finite_regions(const Import& import,
                                         std::span<const NamedTensor> replacements,
                                         bool to_guard_sizes) {
  std::vector<FiniteRegion> found;
  const auto needs_guard = [&](const NamedTensor& value) {
    return to_guard_sizes || needs_finite_data(value.tensor);
  };
  if (std::ranges::none_of(replacements, needs_guard)) return found;
  size_t placed = 0;
  auto [regions, is_transparent] = partition_into_regions(import, to_guard_sizes);
  for (FiniteRegion& region : std::views::values(regions)) {
    find_watched(region, import, replacements);
    std::vector<std::string> mixed_values;
    for (const auto& [name, program] : region.replacements) {
      if (mixes_positions(program)) mixed_values.push_back(name);
    }
    region.outlier_tests = find_outlier_tests(import, mixed_values, is_transparent);
    placed += std::ranges::count_if(region.replacements, needs_guard);
    if (to_guard_sizes ? !region.replacements.empty() : !region.watched.empty())
      found.push_back(std::move(region));
  }
  if (std::cmp_less(placed, std::ranges::count_if(replacements, needs_guard)))
    throw IrError("it has a constant that is not finite, or so large that its sums may overflow");
  return found;
}

std::vector<std::string> inputs_of(const Tensor& program) {
  std::vector<std::string> names;
  for (const Tensor& node : varying_nodes(program)) {
    if (const auto* variable = node->as<Input>()) names.push_back(variable->name);
  }
  return names;
}

}  // namespace tensormend::onnx_io
