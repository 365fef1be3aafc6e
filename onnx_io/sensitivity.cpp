#include "onnx_io/sensitivity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "onnx_io/dataflow.h"
#include "onnx_io/filter_statistics.h"
#include "onnx_io/import.h"
#include "onnx_io/quantization.h"

namespace tensormend::onnx_io {
namespace {

constexpr Sensitivity kSignAndZero{.sign = true, .zero = true};
constexpr Sensitivity kAllProperties{.sign = true, .zero = true, .integer = true};

/// Their result jumps, or leaves their domain, at particular values of an operand.
constexpr std::string_view kDiscontinuous =
    "Acos Acosh ArgMax ArgMin Asin Atanh CastLike Ceil Equal Floor Greater GreaterOrEqual Hardmax "
    "Less LessOrEqual Mod NonZero OneHot Range Round Shrink Sign ThresholdedRelu TopK Unique";
/// Their result has no sign, zero or integer that comes from an operand's elements.
constexpr std::string_view kIndependent =
    "BatchNormalization GroupNormalization InstanceNormalization IsInf IsNaN LayerNormalization "
    "Shape Size";
/// Their result is positive, whatever their operand is.
constexpr std::string_view kPositive = "Exp Sigmoid Softmax Softplus";
constexpr std::string_view kRectifiers = "Abs ReduceL1 ReduceL2 ReduceSumSquare Relu";
/// They scale each position by its own norm, which amplifies any error in a zero region.
constexpr auto kPositionNorms = std::to_array<std::string_view>(
    {"LayerNormalization", "LpNormalization", "RMSNormalization", "SimplifiedLayerNormalization"});

class SensitivityAnalyzer {
 public:
  explicit SensitivityAnalyzer(const Model& model) : result_{model.output_sensitivities} {
    for (const ValueInfo& input : model.graph.inputs) {
      if (is_floating(input.type.element)) with_zero_regions_.insert(input.name);
    }
    index_graph(model.graph);
    propagate_through_graph(model.graph);
  }

  SensitivityAnalysis take_result() && { return std::move(result_); }

 private:
  /// Records the constants and producers of `graph`, and isolates the values with packed rows:
  /// those between a Gather by the indices from a NonZero, and the Gather that undoes it.
  void index_graph(const Graph& graph) {
    for (const StoredTensor& tensor : graph.initializers) {
      if (tensor.array.numeric()) constants_[tensor.name] = tensor.array;
    }
    for (const Node& node : graph.nodes) {
      for_each_subgraph(node, [&](const Graph& body) { index_graph(body); });
      if (node.outputs.empty()) continue;
      const std::string& output = node.outputs.front();
      producers_[output] = &node;
      if (const auto array = value_of_constant(node); array && array->numeric())
        constants_[output] = *array;
      if (const Array* source = is_one_of(node, "Cast Identity") ? find_constant(node, 0) : nullptr)
        constants_[output] = Array(*source);
      if (keeps_zero_regions(node)) with_zero_regions_.insert_range(node.outputs);
      const auto is_packed = [&](const std::string& name) { return packed_.contains(name); };
      const bool unpacks =
          node.is("Gather") && !is_packed(node.inputs.back()) && find_constant(node, 1) == nullptr;
      if (is_one_of(node, "Compress NonZero") || (!unpacks && !is_one_of(node, "Shape Size") &&
                                                  std::ranges::any_of(node.inputs, is_packed))) {
        packed_.insert_range(node.outputs);
        if (multiplies(node)) require_exactness(node, Exactness::Isolated);
      }
    }
  }

  /// Returns whether a zero region in an input of the model may reach the result of `node`. A bias
  /// fills it, and so does a summand without such regions.
  [[nodiscard]] bool keeps_zero_regions(const Node& node) const {
    const auto has_regions = [&](const std::string& name) {
      return with_zero_regions_.contains(name);
    };
    if (is_one_of(node, "Add Sub")) return std::ranges::all_of(node.inputs, has_regions);
    return !is_one_of(node, kIndependent) && !(multiplies(node) && is_bias(node, 2)) &&
           std::ranges::any_of(reads_of(node), has_regions);
  }

  [[nodiscard]] const Array* find_constant(const Node& node, size_t input_index) const {
    const auto found =
        node.has_input(input_index) ? constants_.find(node.inputs[input_index]) : constants_.end();
    return found == constants_.end() ? nullptr : &found->second;
  }

  /// Returns whether input `input_index` of `node` is a constant whose elements all meet
  /// `predicate`.
  [[nodiscard]] bool is_constant_with(const Node& node, size_t input_index,
                                      bool (*predicate)(double)) const {
    const Array* array = find_constant(node, input_index);
    return array != nullptr &&
           std::ranges::all_of(std::views::iota(0Z, array->size()),
                               [&](int64_t i) { return predicate(array->at(i)); });
  }

  [[nodiscard]] bool is_square(const Node& node) const {
    return (node.is("Mul") && node.inputs[0] == node.inputs[1]) ||
           (node.is("Pow") && is_constant_with(node, 1, [](double power) { return power == 2; }));
  }

  [[nodiscard]] bool is_bias(const Node& node, size_t input_index) const {
    return is_constant_with(node, input_index, [](double element) { return element != 0; });
  }

  [[nodiscard]] Sensitivity get_sensitivity(const std::string& name) const {
    const auto found = result_.sensitivities.find(name);
    return found == result_.sensitivities.end() ? Sensitivity() : found->second;
  }

  void add_sensitivity(const std::string& name, const Sensitivity& sensitivity) {
    if (sensitivity.any()) result_.sensitivities[name].merge(sensitivity);
  }

  void require_exactness(const Node& node, Exactness exactness) {
    for (const std::string& name : node.outputs)
      result_.exactness[name] = std::max(result_.exactness[name], exactness);
  }

  void propagate_through_graph(const Graph& graph) {
    for (const Node& node : std::views::reverse(graph.nodes)) {
      Sensitivity needed;
      for (const std::string& name : node.outputs) needed.merge(get_sensitivity(name));
      if (multiplies(node) && needed.any()) needed = restrict_to_product(node, needed);
      if (needed.any())
        require_exactness(node, needed.integer ? Exactness::Exact : Exactness::Isolated);
      for_each_subgraph(node, [&](const Graph& body) { propagate_through_body(body, needed); });
      const Sensitivity inherited = transfer_to_operands(node, needed);
      for (const auto& [index, name] : std::views::enumerate(node.inputs)) {
        add_sensitivity(name, inherited);
        add_sensitivity(name, get_operand_sensitivity(node, index));
      }
    }
  }

  /// Adds what the inputs of `body` need to `needed`. A loop carries its outputs to its inputs, so
  /// there is a second pass if that adds anything.
  void propagate_through_body(const Graph& body, Sensitivity& needed) {
    for (bool changed = true; changed;) {
      for (const ValueInfo& output : body.outputs) add_sensitivity(output.name, needed);
      propagate_through_graph(body);
      const Sensitivity before = needed;
      for (const ValueInfo& input : body.inputs) needed.merge(get_sensitivity(input.name));
      changed = needed != before;
    }
  }

  /// Returns the properties among `needed` that `product` passes from its data to its result. With
  /// weights of both signs and a bias, it passes none.
  [[nodiscard]] Sensitivity restrict_to_product(const Node& product, Sensitivity needed) const {
    const size_t index = find_constant(product, 1) != nullptr ? 1 : 0;
    const Array* weights = find_constant(product, index);
    if (weights == nullptr || !is_one_of(product, "Conv ConvTranspose Gemm MatMul")) return needed;
    const FilterStatistics statistics = analyze_filters(product, index, *weights);
    // A sum of non-negative terms is zero only if all are, whatever small bias is added to it.
    const bool keeps_sign = needed.sign && statistics.has_one_signed_filter;
    return {.sign = keeps_sign,
            .zero = needed.zero && (keeps_sign || !is_bias(product, 2)),
            .integer = needed.integer && statistics.is_dyadic};
  }

  /// Returns what the operands of `node` must keep so that its result keeps `needed`.
  [[nodiscard]] Sensitivity transfer_to_operands(const Node& node, Sensitivity needed) const {
    if (!needed.any() || is_one_of(node, kIndependent)) return {};
    if (is_one_of(node, "Add Sub")) {
      for (const size_t index : {0, 1}) {
        // A scalar is an epsilon, which a small error still outweighs.
        if (is_bias(node, index) && find_constant(node, index)->size() > 1) needed.zero = false;
      }
    }
    // The sign of a difference, as of 1 - Exp(x), rests on the exact values of its operands.
    if (needed.sign && node.is("Sub")) needed.integer = true;
    if (needed.integer) return needed;
    if (is_one_of(node, kPositive)) return {};
    // A variance is squared after any rewrite, so only a zero region can disturb it.
    const auto operand = node.has_input(0) ? producers_.find(node.inputs[0]) : producers_.end();
    const bool is_variance = is_one_of(node, "ReduceL2 ReduceSumSquare") ||
                             (is_one_of(node, "GlobalAveragePool ReduceMean ReduceSum") &&
                              operand != producers_.end() && is_square(*operand->second));
    if (is_variance && !with_zero_regions_.contains(node.inputs[0])) return {};
    if (is_square(node) || is_one_of(node, kRectifiers)) needed.sign = false;
    return needed;
  }

  /// Returns what `node` itself relies on in input `input_index`.
  [[nodiscard]] Sensitivity get_operand_sensitivity(const Node& node, size_t input_index) const {
    if (is_one_of(node, "Log Reciprocal Sqrt") || (node.is("Div") && input_index == 1))
      return kSignAndZero;
    if (node.is("Pow") && input_index == 0) {
      const auto is_natural = [](double power) { return power >= 0 && std::floor(power) == power; };
      return is_constant_with(node, 1, is_natural) ? Sensitivity() : kSignAndZero;
    }
    if (is_one_of(node, "DynamicQuantizeLinear QuantizeLinear")) return {.integer = true};
    if (input_index == 0 && std::ranges::contains(kPositionNorms, node.op_type))
      return {.zero = with_zero_regions_.contains(node.inputs[0])};
    const bool truncates =
        node.is("Cast") && !is_floating(static_cast<ElementType>(node.get<int64_t>("to")));
    // A local function or a custom operator may contain anything.
    const bool is_unknown = !node.standard() && node.domain != kOrtDomain;
    return truncates || is_unknown || is_one_of(node, kDiscontinuous) ? kAllProperties
                                                                      : Sensitivity();
  }

  SensitivityAnalysis result_;
  std::unordered_map<std::string, Array> constants_;
  std::unordered_map<std::string, const Node*> producers_;
  NameSet packed_;
  NameSet with_zero_regions_;
};

}  // namespace

SensitivityAnalysis analyze_sensitivity(const Model& model) {
  return SensitivityAnalyzer(model).take_result();
}

bool mixes_positions(const Tensor& program) {
  return std::ranges::any_of(varying_nodes(program), [](const Tensor& node) {
    const auto* matrix =
        node->as<Transform>() != nullptr ? node->operands[0]->as<Literal>() : nullptr;
    return matrix != nullptr && std::ranges::any_of(matrix->values, [](const Rational& entry) {
             return entry.numerator() < 0;
           });
  });
}

bool permits_rewrite(Exactness exactness, const Tensor& program) {
  return exactness == Exactness::Tolerance ||
         (exactness == Exactness::Isolated && !mixes_positions(program));
}

}  // namespace tensormend::onnx_io
