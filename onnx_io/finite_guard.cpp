#include "onnx_io/finite_guard.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "onnx_io/branches.h"
#include "onnx_io/builder.h"
#include "onnx_io/export.h"

namespace tensormend::onnx_io {
namespace {

constexpr std::string_view kGuardName = "finite_guard";

class FiniteGuards {
 public:
  FiniteGuards(const Import& import, std::span<const NamedTensor> replacements,
               const ConstantValues& values, Folding folding)
      : import_(import),
        graph_(import.model.graph),
        values_(values),
        folding_(folding),
        reads_(count_reads(graph_)),
        taken_(names_in(graph_)),
        unguarded_(std::from_range, replacements),
        moved_(graph_.nodes.size()),
        result_(import.model) {
    result_.graph.nodes.clear();
    for (const auto& [name, program] : replacements) {
      for (const std::string& read : inputs_of(program)) ++reads_[read];
    }
  }

  void add(const FiniteRegion& region, const WantedSizes& wanted) {
    Model plain = import_.model;
    plain.graph.nodes.clear();
    for (const size_t i : region.nodes) {
      plain.graph.nodes.push_back(graph_.nodes[i]);
      moved_[i] = true;
    }
    plain.graph.outputs = outputs_of(region);
    // So that new names avoid those of all values that a branch can see.
    for (const Node& node : graph_.nodes) {
      for (const std::string& name : node.outputs)
        plain.graph.value_infos.push_back({.name = name});
    }
    const SizedRegion sized = import_.dynamic() ? SizedRegion::of(import_, region, wanted)
                                                : SizedRegion{region.replacements};
    Graph fast =
        branch(splice(plain, sized.replacements, values_, folding_, sized.symbols).graph, "finite");
    Graph slow = branch(plain.graph, "plain");
    Node choice =
        choice_of(result_, add_condition(region, sized), std::move(fast), std::move(slow));
    choice.name = unused_name(taken_, kGuardName);
    for (const ValueInfo& output : plain.graph.outputs) choice.outputs.push_back(output.name);
    result_.graph.nodes.push_back(std::move(choice));
    std::erase_if(unguarded_, [&](const NamedTensor& replacement) {
      return std::ranges::contains(region.replacements, replacement.name, &NamedTensor::name);
    });
  }

  Model finish() && {
    std::vector<Node>& nodes = result_.graph.nodes;
    for (const auto& [node, moved] : std::views::zip(graph_.nodes, moved_)) {
      if (!moved) nodes.push_back(node);
    }
    if (!sort_nodes(result_.graph)) throw IrError("it cannot be put behind a test for finite data");
    // The branches have their own constants.
    for (bool any = true; any;) {
      const auto reads = count_reads(result_.graph);
      any = 0 != std::erase_if(nodes, [&](const Node& node) {
              return node.outputs.size() == 1 && import_.constants.contains(node.outputs[0]) &&
                     reads_.contains(node.outputs[0]) && !reads.contains(node.outputs[0]);
            });
    }
    Model model = splice(result_, unguarded_, values_, folding_);
    drop_orphans(model, graph_);
    store_weights_once(model);
    return model;
  }

 private:
  /// The values that something reads beyond the region and its replacements.
  [[nodiscard]] std::vector<ValueInfo> outputs_of(const FiniteRegion& region) const {
    std::unordered_map<std::string, int> outside = reads_;
    for (const size_t i : region.nodes) {
      for (const std::string& name : reads_of(graph_.nodes[i])) --outside[name];
    }
    for (const auto& [name, program] : region.replacements) {
      for (const std::string& read : inputs_of(program)) --outside[read];
    }
    std::vector<ValueInfo> outputs;
    for (const size_t i : region.nodes) {
      for (const std::string& name : graph_.nodes[i].outputs) {
        if (!name.empty() && (outside[name] > 0 || !reads_.contains(name)))
          outputs.push_back({name, import_.types.at(name)});
      }
    }
    return outputs;
  }

  /// The nodes, with the constants that they read, and with names of their own for all that.
  Graph branch(const Graph& source, const std::string& name) {
    Graph graph{.nodes = source.nodes, .outputs = source.outputs, .name = name};

    const auto producers = producers_of(graph);
    std::set<std::string> own(std::from_range, std::views::keys(producers));
    for (const std::string& read :
         std::set(std::from_range, std::views::keys(count_reads(graph)))) {
      const auto derived = std::ranges::find(source.initializers, read, &StoredTensor::name);
      if (import_.constants.contains(read)) {
        graph.initializers.push_back({.name = read, .array = import_.constants.at(read).array});
      } else if (derived != source.initializers.end() && !reads_.contains(read)) {
        graph.initializers.push_back(*derived);
      } else {
        continue;
      }
      own.insert(read);
    }
    std::unordered_map<std::string, std::string> names;
    for (const std::string& value : own)
      names[value] = unused_name(taken_, fmt::format("{}/{}", name, value));
    rename(graph, names);
    return graph;
  }

  /// Returns the name of a scalar that is the total energy of `value`, and at least `kFiniteBound`
  /// if that fails `test`. Several regions share it.
  std::string add_outlier_statistic(const std::string& value, const OutlierTest& test) {
    std::string& name = outlier_statistics_[value];
    if (!name.empty()) return name;
    name = unused_name(taken_, "energy");
    Builder builder(result_.opset(), taken_);
    const auto apply = [&](std::string_view op_type, const std::vector<Value>& inputs,
                           std::vector<Attribute> attributes = {}) {
      return builder.node(op_type, inputs, {}, std::move(attributes));
    };
    const auto number = [&](float scalar) { return builder.constant(Array::of({}, {scalar})); };
    const auto pool = [&](const Value& x, int64_t radius, int64_t stride) {
      if (radius == 0) return x;
      return apply("MaxPool", {x},
                   {{"kernel_shape", Shape{2 * radius + 1}},
                    {"pads", Shape{radius, radius}},
                    {"strides", Shape{stride}}});
    };
    const std::vector<Attribute> to_scalar{{"keepdims", int64_t{0}}};
    Value energy = builder.node("Mul", {{value}, {value}}, import_.ir_shape(value));
    if (!test.channel_axes.empty()) energy = builder.sum(energy, test.channel_axes);
    // The appended zero keeps the pools valid for an empty tensor.
    const Value flat = apply("Concat",
                             {apply("Reshape", {energy, builder.constant(Array::list({1, 1, -1}))}),
                              builder.constant(Array::of({1, 1, 1}, {0}))},
                             {{"axis", int64_t{2}}});
    const Value windows = pool(flat, test.window_stride - 1, test.window_stride);
    // Truths are floats here, since an old opset has no Where.
    const auto is_under = [&](const Value& x, float ratio, const Value& reference) {
      return apply("Cast", {apply("Less", {apply("Mul", {x, number(ratio)}), reference})},
                   {{"to", int64_t{std::to_underlying(ElementType::Float)}}});
    };
    const auto replace_zeros = [&](const Value& x, const Value& substitute) {
      const Value is_zero = apply("Sub", {number(1), is_under(number(0), 1, x)});
      return apply("Add", {x, apply("Mul", {is_zero, substitute})});
    };
    const Value peak = apply("ReduceMax", {windows}, to_scalar);
    const Value own = replace_zeros(windows, number(OutlierTest::kEnergyOfZeros));
    Value fails = is_under(own, OutlierTest::kMaxEnergyRatio, peak);
    if (test.reference_radius > 0) {
      const Value rest =
          apply("ReduceMax",
                {apply("Mul", {is_under(windows, OutlierTest::kPeakEnergyRatio, peak), windows})},
                to_scalar);
      fails = apply(
          "Add",
          {is_under(own, OutlierTest::kMaxEnergyRatio, pool(windows, test.reference_radius, 1)),
           is_under(replace_zeros(rest, peak), OutlierTest::kMaxEnergyRatio, peak)});
    }
    const Value failure_count = apply("ReduceSum", {fails}, to_scalar);
    builder.publish(apply("Add", {apply("ReduceSum", {flat}, to_scalar),
                                  apply("Mul", {failure_count, number(kFiniteBound)})}),
                    name);
    std::move(builder).add_to(result_);
    taken_.merge(names_in(result_.graph));
    return name;
  }

  /// Returns the name of a boolean that holds if the replacements of `region` may run. A NaN fails
  /// the comparison, as an infinity does.
  std::string add_condition(const FiniteRegion& region, const SizedRegion& sized) {
    std::string name = unused_name(taken_, "is_finite");
    std::vector<std::string> statistics;
    for (const auto& [value, test] : region.outlier_tests)
      statistics.push_back(add_outlier_statistic(value, test));
    Builder builder(result_.opset(), taken_);
    for (const std::string& value : region.watched) {
      if (region.outlier_tests.contains(value)) continue;
      statistics.push_back(
          builder.node("ReduceSumSquare", {{value}}, {}, {{"keepdims", int64_t{0}}}).name);
    }
    std::optional<Value> holds;
    if (!statistics.empty()) {
      Value sum{statistics.front()};
      for (const std::string& term : statistics | std::views::drop(1))
        sum = builder.node("Add", {sum, Value{term}}, {});
      holds = builder.node("Less", {sum, builder.constant(Array::of({}, {kFiniteBound}))}, {});
    }
    if (import_.dynamic()) {
      const Value admitted = sized.admitted(builder);
      holds = holds ? builder.node("And", {*holds, admitted}, {}) : admitted;
    }
    builder.publish(holds.value_or(Value()), name);
    std::move(builder).add_to(result_);
    taken_.merge(names_in(result_.graph));
    return name;
  }

  const Import& import_;
  const Graph& graph_;
  const ConstantValues& values_;
  Folding folding_;
  std::unordered_map<std::string, int> reads_;  // by the nodes, the caller and the replacements
  NameSet taken_;
  std::vector<NamedTensor> unguarded_;
  std::vector<bool> moved_;  // for each node, whether it is under an If
  std::map<std::string, std::string> outlier_statistics_;  // by tested value
  Model result_;
};

}  // namespace

Model splice_behind_finite_guards(const Import& import, std::span<const NamedTensor> replacements,
                                  const ConstantValues& values, Folding folding,
                                  const WantedSizes& wanted) {
  const std::vector<FiniteRegion> regions = finite_regions(import, replacements, import.dynamic());
  if (regions.empty()) return splice(import.model, replacements, values, folding);
  FiniteGuards guards(import, replacements, values, folding);
  for (const FiniteRegion& region : regions) guards.add(region, wanted);
  return std::move(guards).finish();
}

Model without_finite_guards(Model model) {
  for (const Node& node : std::exchange(model.graph.nodes, {})) {
    const auto* branch = node.find<std::vector<Graph>>("else_branch");
    if (!node.is("If") || !node.name.starts_with(fmt::format("tensormend/{}", kGuardName))) {
      model.graph.nodes.push_back(node);
      continue;
    }
    Graph plain = branch->front();
    std::unordered_map<std::string, std::string> names;
    for (const auto& [own, outer] : std::views::zip(plain.outputs, node.outputs))
      names[own.name] = outer;
    rename(plain, names);
    for (StoredTensor& tensor : plain.initializers) model.add_initializer(std::move(tensor));
    model.graph.nodes.append_range(plain.nodes);
  }
  return model;
}

}  // namespace tensormend::onnx_io
