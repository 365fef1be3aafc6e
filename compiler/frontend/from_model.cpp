#include "compiler/frontend/from_model.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/frontend/from_program.h"
#include "compiler/frontend/guards.h"
#include "compiler/frontend/integer_products.h"
#include "compiler/frontend/operators.h"
#include "mltp/build.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/finite_regions.h"
#include "onnx_io/symbolic_import.h"
#include "onnx_io/write.h"

namespace tensormend::native {
namespace {

using onnx_io::NameSet;

/// `call` has its inputs and outputs.
void add_ort_launch(Graph& graph, const onnx_io::Model& model, OrtCall call) {
  auto [message, detached] = onnx_io::serialize(model);
  const Shape length{std::ssize(message)};
  call.model = graph.store(Array::adopt(ElementType::Uint8, length, std::move(message)));
  for (const onnx_io::StoredTensor& weight : detached) {
    call.weights.push_back(graph.port(weight.name, graph.store(weight.array)));
  }
  for (const onnx_io::Node& node : model.graph.nodes) call.operators.push_back(node.op_type);
  const std::string label = fmt::format("{:n}", std::set(std::from_range, call.operators));
  graph.steps.emplace_back(Launch{label, std::move(call)});
}

class ModelLowering {
 public:
  ModelLowering(onnx_io::Import import, std::span<const NamedTensor> replacements)
      : import_(std::move(import)),
        nodes_(import_.model.graph.nodes),
        producers_(onnx_io::producers_of(import_.model.graph)),
        reads_(onnx_io::count_reads(import_.model.graph)),
        lower_(graph_, [this](const Input& variable) { return value_of(variable.name); }) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (import_.lowerings[i]) programs_[nodes_[i].outputs.front()] = import_.lowerings[i];
    }
    for (const auto& [name, constant] : import_.constants) {
      if (is_narrow(constant.array.type) || constant.array.type == ElementType::Int32)
        graph_.typed_weights[name] = constant.array;
    }
    for (const std::optional<Mask>& premise : import_.premises)
      graph_.guard.require(premise.value_or(Mask()));
    for (const auto& [name, program] : replacements) {
      programs_[name] = in_place_of(import_, name, program, graph_.guard);
      for (const std::string& read : onnx_io::inputs_of(program)) ++reads_[read];
    }
    for (const onnx_io::FiniteRegion& region : finite_regions(import_, replacements)) {
      bounded_.insert_range(region.watched);
      outlier_tests_.insert_range(region.outlier_tests);
    }
    watched_ = bounded_;
    watched_.insert_range(std::views::keys(outlier_tests_));
    watched_.insert_range(inputs_before_maxima(import_));
  }

  Graph run() && {
    // Fusion may remove a value whose being empty would be an error.
    for (const Extents& extents : std::views::values(import_.extents)) graph_.add({extents});
    const std::vector<onnx_io::ValueInfo> inputs = import_.model.required_inputs();
    const std::vector<onnx_io::ValueInfo>& outputs = import_.model.graph.outputs;
    for (const onnx_io::ValueInfo& port : chain(inputs, outputs)) {
      if (is_static(port.name)) continue;
      throw InputError(
          "a plan's inputs and outputs are tensors of numbers with static shapes, and {:?} is not "
          "known to be one; `optimize` takes such a model",
          port.name);
    }
    for (const onnx_io::ValueInfo& input : inputs) graph_.inputs.push_back(new_port(input.name));
    for (const onnx_io::ValueInfo& output : outputs) define(output.name);
    // A mutant may read the operand of a tested value, so that nothing else computes that value.
    for (const std::string& name : std::views::keys(outlier_tests_)) define(name);
    for (const onnx_io::ValueInfo& output : outputs) {
      graph_.outputs.push_back(graph_.port(output.name, value_of(output.name)));
    }
    close_part();
    return std::move(graph_);
  }

  std::vector<bool> try_each_node() && {
    std::vector<bool> native(nodes_.size());
    const auto is_native = [&](const std::string& name) {
      return producers_.contains(name) && native[producers_.at(name)];
    };
    const auto is_constant = [&](const std::string& name) {
      return import_.constants.contains(name);
    };
    for (const onnx_io::ValueInfo& input : import_.model.required_inputs()) new_port(input.name);
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const onnx_io::Node& node = nodes_[i];
      const std::vector<std::string> reads = onnx_io::reads_of(node);
      if (node.outputs.empty() || (import_.dynamic() && !import_.premises[i]) ||
          std::ranges::any_of(reads, std::bind_front(&ModelLowering::is_local, this)))
        continue;
      if (import_.sizes.contains(node.outputs.front())) {
        native[i] = node.understood();
        continue;
      }
      if (std::ranges::all_of(node.outputs, is_constant)) {
        native[i] =
            node.understood() && reads == node.inputs && std::ranges::any_of(reads, is_native);
        continue;
      }
      for (const std::string& name : reads) {
        if (!is_constant(name)) new_port(name);
      }
      native[i] = import_.lowerings[i] || add_native(node);
    }
    return native;
  }

 private:
  [[nodiscard]] bool is_static(const std::string& name) const {
    return import_.shape_of(name) && size_of(import_.type_of(name)) != 0;
  }

  /// A value that cannot be in the arena. Each part that reads it has its definition too.
  [[nodiscard]] bool is_local(const std::string& name) const {
    return !is_static(name) || (!import_.constants.contains(name) && !producers_.contains(name) &&
                                !values_.contains(name));
  }

  Port new_port(const std::string& name) {
    if (!values_.contains(name)) {
      Value value{import_.extents_of(name).value_or(Extents()), import_.type_of(name)};
      if (import_.sizes.contains(name)) value.sizes = import_.sizes.at(name);
      values_[name] = graph_.add(std::move(value));
    }
    return graph_.port(name, values_.at(name));
  }

  size_t value_of(const std::string& name) {
    if (import_.sizes.contains(name)) return new_port(name).buffer;
    if (!values_.contains(name)) {
      const auto& [array, origin] = import_.constants.at(name);
      const Tensor leaf = is_narrow(array.type) && is_allowed(array.shape)
                              ? weight(origin, array.shape)
                              : import_.leaf(name);
      values_[name] = leaf ? lower_(leaf) : graph_.store(array);
    }
    return values_.at(name);
  }

  [[nodiscard]] std::vector<std::string> sources_of(const std::string& name) const {
    if (import_.constants.contains(name) || import_.sizes.contains(name)) return {};
    if (programs_.contains(name)) return onnx_io::inputs_of(programs_.at(name));
    return producers_.contains(name) ? onnx_io::reads_of(nodes_[producers_.at(name)])
                                     : std::vector<std::string>();
  }

  /// Depth first, with a stack of its own, since a model may be thousands of nodes deep.
  void define(const std::string& root) {
    std::vector<std::pair<std::string, bool>> stack{{root, false}};
    while (!stack.empty()) {
      const auto [name, ready] = std::move(stack.back());
      stack.pop_back();
      if (ready) {
        add(name);
        if (watched_.contains(name)) watch(name);

      } else if (seen_.insert(name).second) {
        stack.emplace_back(name, true);
        for (const std::string& source : std::views::reverse(sources_of(name))) {
          stack.emplace_back(source, false);
        }
      }
    }
  }

  void add(const std::string& name) {
    if (values_.contains(name) || import_.constants.contains(name) ||
        import_.sizes.contains(name) || is_local(name))
      return;
    if (const auto program = programs_.find(name); program != programs_.end()) {
      close_part();
      const std::optional<size_t> exact = add_integer_product(name);
      values_[name] = exact ? *exact : lower_(program->second);
    } else if (!add_native(nodes_[producers_.at(name)])) {
      add_to_part(producers_.at(name));
    }
  }

  void watch(const std::string& name) {
    close_part();
    const size_t value = value_of(name);
    const size_t statistic = outlier_tests_.contains(name)
                                 ? add_outlier_guard(graph_, value, outlier_tests_.at(name))
                             : bounded_.contains(name) ? add_energy_guard(graph_, value)
                                                       : add_magnitude_guard(graph_, value);
    graph_.watched.push_back(graph_.port(name, statistic));
  }

  /// In the place of a float product of dequantized operands.
  std::optional<size_t> add_integer_product(const std::string& name) {
    if (!producers_.contains(name) || programs_.at(name) != import_.lowerings[producers_.at(name)])
      return std::nullopt;
    const onnx_io::Node& node = nodes_[producers_.at(name)];
    const std::optional product = IntegerProduct::of(node, import_, producers_);
    if (!product || !product->has_bundles || !values_.contains(product->data.name))
      return std::nullopt;
    const Extents extents = programs_.at(name)->extents;
    const onnx_io::Site site{node, import_, extents.typical(), extents, &graph_.guard};
    return dequantized_product(*product, operator_site(site));
  }

  OperatorSite operator_site(const onnx_io::Site& site) {
    const auto operand = [this](const std::string& name) {
      return import_.widened.contains(name) ? lower_(import_.leaf(name)) : value_of(name);
    };
    std::vector<size_t> inputs;
    for (const std::string& name : site.node.inputs)
      inputs.push_back(name.empty() ? 0 : operand(name));
    return {site, graph_, inputs, operand, producers_};
  }

  bool add_native(const onnx_io::Node& node) {
    const auto entry =
        std::ranges::find(native_operators(), node.op_type, &NativeOperator::op_type);
    const Extents extents = import_.extents_of(node.outputs.front()).value_or(Extents{0});
    const auto local = [&](const std::string& name) { return !name.empty() && is_local(name); };
    if (entry == native_operators().end() || node.opaque || !is_allowed(extents.typical()) ||
        std::ranges::any_of(node.inputs, local)) {
      return false;
    }
    close_part();
    const size_t steps_before = graph_.steps.size();
    try {
      const onnx_io::Site site{node, import_, extents.typical(), extents, &graph_.guard};
      const std::vector<size_t> results = lower_natively(*entry, operator_site(site));
      for (const std::string& name : node.outputs | std::views::drop(results.size())) {
        onnx_io::Site::require(name.empty() || !reads_.contains(name));
      }
      for (const auto& [name, value] : std::views::zip(node.outputs, results)) {
        if (!programs_.contains(name)) values_[name] = value;
      }
      return true;
    } catch (const IrError&) {
      graph_.steps.resize(steps_before);
      return false;
    }
  }

  void add_to_part(size_t node) {
    for (const std::string& name : nodes_[node].outputs) {
      if (name.empty() || is_local(name) || programs_.contains(name)) continue;
      part_outputs_.push_back(new_port(name));
    }
    for (std::vector pending{node}; !pending.empty();) {
      const size_t next = pending.back();
      pending.pop_back();
      if (!part_.insert(next).second) continue;
      for (const std::string& name : onnx_io::reads_of(nodes_[next])) {
        if (is_local(name) && producers_.contains(name)) pending.push_back(producers_.at(name));
      }
    }
  }

  /// The open part as a model. It keeps the whole model's opsets and functions.
  onnx_io::Model part_as_model(OrtCall& call) {
    const onnx_io::Model& whole = import_.model;
    onnx_io::Model model{whole.ir_version, whole.opsets, {}, whole.rest};
    if (!whole.graph.sparse_initializers.empty()) model.graph.rest = whole.graph.rest;
    NameSet defined;
    for (const size_t i : part_) {
      for (const std::string& name : onnx_io::reads_of(nodes_[i])) {
        if (!defined.insert(name).second) continue;
        const auto stored =
            std::ranges::find(whole.graph.initializers, name, &onnx_io::StoredTensor::name);
        if (stored != whole.graph.initializers.end()) {
          model.add_initializer(*stored);
        } else if (import_.constants.contains(name)) {
          model.add_initializer({.name = name, .array = import_.constants.at(name).array});
        } else if (!is_local(name)) {
          call.inputs.push_back(graph_.port(name, value_of(name)));
          model.graph.inputs.push_back({.name = name, .type = import_.types.at(name)});
        }
      }
      defined.insert(nodes_[i].outputs.begin(), nodes_[i].outputs.end());
      model.graph.nodes.push_back(nodes_[i]);
    }
    for (const Port& port : call.outputs) {
      model.graph.outputs.push_back({.name = port.name, .type = import_.types.at(port.name)});
    }
    return model;
  }

  /// Those that something else may read. ONNX Runtime fuses nothing across an output.
  std::vector<Port> outputs_of_part() {
    std::unordered_map<std::string, int> inner_reads;
    for (const size_t i : part_) {
      // A later part may have this node too.
      if (std::ranges::any_of(nodes_[i].outputs, [&](const std::string& name) {
            return !name.empty() && is_local(name);
          }))
        continue;
      for (const std::string& name : onnx_io::reads_of(nodes_[i])) ++inner_reads[name];
    }
    std::vector<Port> outputs = std::exchange(part_outputs_, {});
    std::erase_if(outputs, [&](const Port& port) {
      return reads_.contains(port.name) && inner_reads[port.name] == reads_.at(port.name) &&
             !watched_.contains(port.name);
    });
    return outputs;
  }

  void close_part() {
    if (part_.empty()) return;
    OrtCall call{.outputs = outputs_of_part()};
    const onnx_io::Model model = part_as_model(call);
    add_ort_launch(graph_, model, std::move(call));
    part_.clear();
  }

  onnx_io::Import import_;
  const std::vector<onnx_io::Node>& nodes_;
  std::unordered_map<std::string, size_t> producers_;
  std::unordered_map<std::string, int> reads_;
  std::unordered_map<std::string, Tensor> programs_;

  Graph graph_;
  ProgramLowering lower_;
  std::unordered_map<std::string, size_t> values_;
  NameSet seen_;
  NameSet watched_;
  NameSet bounded_;  // the watched values that enter a region
  onnx_io::OutlierTests outlier_tests_;
  // Nodes for ONNX Runtime that follow each other share one part.
  std::set<size_t> part_;
  std::vector<Port> part_outputs_;
};

}  // namespace

Graph graph_of(const onnx_io::Import& import, std::span<const NamedTensor> replacements) {
  return ModelLowering(import, replacements).run();
}

std::vector<bool> nodes_with_kernels(const onnx_io::Import& import) {
  return ModelLowering(import, {}).try_each_node();
}

bool is_wholly_native(const onnx_io::Import& import) {
  const onnx_io::Graph& graph = import.model.graph;
  for (const onnx_io::ValueInfo& port : chain(graph.inputs, graph.outputs)) {
    if (import.sizes.contains(port.name) || !import.shape_of(port.name)) return false;
  }
  for (const auto& [node, native] : std::views::zip(graph.nodes, nodes_with_kernels(import))) {
    if (!native && (node.outputs.empty() || !import.constants.contains(node.outputs.front())))
      return false;
  }
  return true;
}

std::vector<std::string> inputs_before_maxima(const onnx_io::Import& import) {
  NameSet needed;
  for (const onnx_io::Node& node : std::views::reverse(import.model.graph.nodes)) {
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (treats_nan_its_own_way(node, import) || std::ranges::any_of(node.outputs, is_needed))
      needed.insert_range(reads_of(node));
  }
  std::vector<std::string> inputs;
  for (const onnx_io::ValueInfo& input : import.model.required_inputs()) {
    if (needed.contains(input.name) && import.leaf(input.name)) inputs.push_back(input.name);
  }
  return inputs;
}

Graph graph_on_ort(const onnx_io::Model& model, std::span<const Port> inputs,
                   std::span<const Port> outputs) {
  Graph graph;
  OrtCall call;
  std::unordered_map<std::string, Port> ports;
  const auto port_like = [&](const Port& other, std::vector<Port>& of_call) {
    if (!ports.contains(other.name)) {
      ports[other.name] =
          of_call.emplace_back(graph.port(other.name, graph.add({other.shape, other.type})));
    }
    return ports.at(other.name);
  };
  for (const Port& input : inputs) graph.inputs.push_back(port_like(input, call.inputs));
  for (const Port& output : outputs) graph.outputs.push_back(port_like(output, call.outputs));
  if (!call.outputs.empty()) add_ort_launch(graph, model, std::move(call));
  return graph;
}

}  // namespace tensormend::native
