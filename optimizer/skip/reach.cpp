#include "optimizer/skip/reach.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "onnx_io/lower.h"
#include "optimizer/skip/wiring.h"

namespace tensormend {
namespace {

using onnx_io::Site;

/// The axis whose coordinate it is, but for an offset.
std::optional<size_t> axis_of(const Index& index, const Extents& extents) {
  for (const auto& [axis, coordinate] : std::views::enumerate(coordinates(extents))) {
    if (coordinate.variables() != 0 && (index - coordinate).variables() == 0) return axis;
  }
  return std::nullopt;
}

/// Builds the reach of one node. What it cannot have throws IrError.
struct Rules {
  [[nodiscard]] Extents extents_of(const std::string& value) const {
    const std::optional<Extents> extents = import.extents_of(value);
    Site::require(extents && is_allowed(extents->typical()));
    return extents.value_or(Extents());
  }
  [[nodiscard]] Extents input(size_t i) const { return extents_of(node.inputs.at(i)); }
  [[nodiscard]] size_t axis(int64_t fallback) const {
    return Site::axis(node.get("axis", fallback), result.size());
  }

  /// At first it reaches anything.
  Reach::Operand& add(size_t i) {
    return reach.operands.at(i).emplace(std::vector<std::optional<Index>>(result.size()),
                                        all_of(input(i)));
  }

  /// The operand's axis `own` goes along the result's axis, or is broadcast to it.
  void align(size_t i, size_t own, size_t along) {
    const Extents extents = input(i);
    if (extents[own] == result[along]) {
      operand(i).at[along] = coordinates(extents)[own];
    } else if (extents[own] != 1) {
      reach.separable[along] = false;
    }
  }

  /// All but the last `inner` axes.
  void broadcast(size_t i, size_t inner = 0) {
    add(i);
    const size_t rank = input(i).size();
    Site::require(inner <= rank && rank <= result.size());
    for (size_t own = 0; own + inner < rank; ++own) align(i, own, own + result.size() - rank);
  }

  void elementwise() {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.has_input(i)) broadcast(i);
    }
  }

  /// Each element along these axes of the result depends on all of the operands'.
  void mix(size_t first, size_t end) {
    for (size_t along = first; along < end; ++along) {
      reach.separable[along] = false;
      for (std::optional<Reach::Operand>& one : reach.operands) {
        if (one) one->at[along].reset();
      }
    }
  }

  void softmax() {
    const bool one_axis = import.model.opset() >= 13;
    const size_t first = axis(one_axis ? -1 : 1);
    broadcast(0);
    mix(first, one_axis ? first + 1 : result.size());
  }

  void normalization() {
    elementwise();
    mix(axis(-1), result.size());
  }

  /// An axis that is reduced has another extent, or else the extent 1.
  void reduction() {
    Site::require(input(0).size() == result.size());
    broadcast(0);
  }

  void joining() {
    for (size_t i = 0; i < (node.is("Split") ? 1 : node.inputs.size()); ++i) broadcast(i);
    mix(axis(0), axis(0) + 1);
    if (node.is("Split")) reach.separable.assign(result.size(), false);
  }

  void matmul() {
    for (const size_t i : {0, 1}) {
      broadcast(i, 2);
      align(i, input(i).size() - 2 + i, result.size() - 2 + i);
    }
  }

  void gemm() {
    for (const size_t i : {0, 1}) {
      add(i);
      align(i, node.get<int64_t>(i == 0 ? "transA" : "transB") == 0 ? i : 1 - i, i);
    }
    if (node.has_input(2)) broadcast(2);
  }

  void transpose() {
    add(0);
    const auto order = node.get<Shape>("perm");
    for (size_t along = 0; along < result.size(); ++along)
      align(0,
            order.empty() ? result.size() - 1 - along : Site::axis(order.at(along), result.size()),
            along);
  }

  void reshape() {
    const Extents source = input(0);
    Site::require(source.product() == result.product());
    const Indices digits = to_digits(from_digits(coordinates(source), source), result);
    add(0).at.assign(digits.begin(), digits.end());
    for (size_t along = 0; along < result.size(); ++along) {
      const std::optional<size_t> own = axis_of(digits[along], source);
      reach.separable[along] = own && source[*own] == result[along];
    }
    reach.only_reshapes = true;
  }

  void slice() {
    const View* view = lowering ? lowering->as<View>() : nullptr;
    Site::require(view != nullptr && view->where.always() && view->at.size() == result.size());
    Reach::Operand& source = add(0);
    const Indices own = coordinates(input(0));
    for (const auto& [along, coordinate] : std::views::enumerate(coordinates(result))) {
      const Index start = view->at[along] - coordinate;
      Site::require(start.variables() == 0);
      source.read[along] = {start, result[along]};
      source.at[along] = own[along] - start;
    }
    reach.only_reshapes = true;
  }

  /// Of one constant index.
  void gather() {
    const auto given = import.constants.find(node.inputs.at(1));
    Site::require(given != import.constants.end() && given->second.array.size() == 1);
    const Extents table = input(0);
    const size_t picked = Site::axis(node.get<int64_t>("axis"), table.size());
    const int64_t index = checked(given->second.array.integers().front());
    const Index start = index < 0 ? table[picked] + index : Index(index);
    Site::require(start.typical() >= 0 && start.typical() < table[picked].typical());
    add(0).read[picked] = {start, 1};
    for (size_t own = 0; own < table.size(); ++own) {
      if (own != picked) align(0, own, own < picked ? own : own + result.size() - table.size());
    }
    reach.only_reshapes = true;
  }

  void convolution() {
    const Conv* conv = lowering && !lowering->dynamic ? lowering->as<Conv>() : nullptr;
    Site::require(conv != nullptr && lowering->operands[0]->variable() != nullptr);
    add(0);
    align(0, 0, 0);
    reach.separable[1] = false;
    reach.window = *conv;
    reach.taps = spatial(lowering->operands[1]->shape);
    // An output that reads nothing but padding would leave its operand empty.
    for (size_t i = 0; i < reach.taps.size(); ++i)
      reach.separable[i + 2] =
          std::max(conv->before[i], conv->after[i]) < conv->reach(i, reach.taps[i]);
  }

  Reach::Operand& operand(size_t i) {
    std::optional<Reach::Operand>& added = reach.operands.at(i);
    return added ? *added : add(i);
  }

  const onnx_io::Import& import;
  const onnx_io::Node& node;
  Tensor lowering;
  Extents result = extents_of(node.outputs.at(0));
  Reach reach{std::vector<std::optional<Reach::Operand>>(node.inputs.size()),
              std::vector(result.size(), true)};
};

struct Rule {
  std::string_view op_types;
  void (*apply)(Rules&);
};

constexpr auto kRules = std::to_array<Rule>({
    {"Abs Cast Cos Elu Erf Exp Gelu HardSigmoid HardSwish Identity IsNaN LeakyRelu Log Neg Not "
     "Reciprocal Relu Sigmoid Sin Softplus Sqrt Tanh",
     [](Rules& r) { r.elementwise(); }},
    {"Add And Clip Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Or Pow PRelu Sub "
     "Sum "
     "Where Xor",
     [](Rules& r) { r.elementwise(); }},
    {"Concat Split", [](Rules& r) { r.joining(); }},
    {"Conv", [](Rules& r) { r.convolution(); }},
    {"Expand", [](Rules& r) { r.broadcast(0); }},
    {"Gather", [](Rules& r) { r.gather(); }},
    {"Gemm", [](Rules& r) { r.gemm(); }},
    {"LayerNormalization RMSNormalization", [](Rules& r) { r.normalization(); }},
    {"LogSoftmax Softmax", [](Rules& r) { r.softmax(); }},
    {"MatMul", [](Rules& r) { r.matmul(); }},
    {"ReduceMax ReduceMean ReduceSum", [](Rules& r) { r.reduction(); }},
    {kReshapes, [](Rules& r) { r.reshape(); }},
    {"Slice", [](Rules& r) { r.slice(); }},
    {"Transpose", [](Rules& r) { r.transpose(); }},
});

}  // namespace

std::optional<Reach> Reach::of(const onnx_io::Import& import, size_t node) try {
  const onnx_io::Node& own = import.model.graph.nodes[node];
  const auto* rule =
      std::ranges::find_if(kRules, [&](const Rule& row) { return is_one_of(own, row.op_types); });
  if (rule == kRules.end() || (own.outputs.size() > 1 && !own.is("Split")) ||
      (import.dynamic() && !import.premises[node]))
    return std::nullopt;
  Rules rules{import, own, import.lowerings[node]};
  rule->apply(rules);
  return rules.reach;
} catch (const IrError&) {
  return std::nullopt;
}

Crop Reach::read_for(const Crop& result, size_t operand, const Extents& extents) const {
  const auto [at, whole] = operands[operand].value_or(Operand{{}, all_of(extents)});
  Crop read = whole;
  for (size_t along = 0; along < at.size(); ++along) {
    if (!separable[along]) continue;
    const auto& [start, count] = result[along];
    if (window && along >= 2) {
      const size_t i = along - 2;
      const Index first = start * window->strides[i] - window->before[i];
      const Index end = first + (count - 1) * window->strides[i] + window->reach(i, taps[i]);
      read[along] = {maximum(first, 0), minimum(end, extents[along]) - maximum(first, 0)};
    } else if (const auto own = at[along].and_then(
                   [&](const Index& index) { return axis_of(index, extents); })) {
      read[*own] = {whole[*own].start + start, count};
    }
  }
  return read;
}

}  // namespace tensormend
