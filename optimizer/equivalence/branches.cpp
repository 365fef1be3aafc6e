#include "optimizer/equivalence/branches.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <set>

#include "onnx_io/dataflow.h"
#include "onnx_io/import.h"
#include "onnx_io/node_digest.h"
#include "onnx_io/randomness.h"

namespace tensormend {

/// The values of a graph, and of those around it.
struct VisibleValues {
  struct Source {
    const onnx_io::Node* node = nullptr;
    std::optional<Array> constant;  ///< For an input, its default.
    bool input = false;
  };

  [[nodiscard]] const Source* find(const std::string& name) const {
    if (const auto found = own.find(name); found != own.end()) return &found->second;
    return outer ? outer->find(name) : nullptr;
  }
  [[nodiscard]] const Array* constant(const std::string& name) const {
    const Source* source = find(name);
    return source != nullptr && source->constant && source->constant->numeric() ? &*source->constant
                                                                                : nullptr;
  }
  [[nodiscard]] const onnx_io::Node* producer(const std::string& name) const {
    const Source* source = find(name);
    return source != nullptr ? source->node : nullptr;
  }

  std::unordered_map<std::string, Source> own;
  std::shared_ptr<const VisibleValues> outer;
};

namespace {

/// How many nodes may lie between a shape and its comparison.
constexpr int kLongestTest = 8;

/// Which of its branches runs does not depend on the opset.
bool is_choice(const onnx_io::Node& node) {
  int graphs = 0;
  for_each_subgraph(node, [&](const onnx_io::Graph&) { ++graphs; });
  return node.op_type == "If" && node.standard() && node.has_input(0) && graphs == 2;
}

/// Returns the index of the first carried input of a Loop or Scan, or nothing for another node.
std::optional<int> find_first_state(const onnx_io::Node& node) {
  if (node.find<std::vector<onnx_io::Graph>>("body") == nullptr) return std::nullopt;
  // Before opset 9 a Scan has a batch axis, and a first input that may be omitted.
  if (node.is("Scan") && node.has_input(0)) return 0;
  return node.is("Loop") && node.inputs.size() >= 2 ? std::optional(2) : std::nullopt;
}

bool is_any_of(const onnx_io::Node& node, std::initializer_list<std::string_view> types) {
  return node.has_input(0) && node.standard() && std::ranges::contains(types, node.op_type);
}

/// `locals` numbers the values that are defined within the branch.
void digest_branch(const onnx_io::Graph& graph, std::unordered_map<std::string, size_t>& locals,
                   Branch& branch) {
  const auto add = [&](const Digest& more) { branch.digest = branch.digest.then(more); };
  const auto define = [&](const std::string& name) { locals.try_emplace(name, locals.size() + 1); };
  const auto read = [&](const std::string& name) {
    const auto local = locals.find(name);
    add({.low = local != locals.end() ? local->second : 0});
    if (local == locals.end() && !name.empty()) branch.reads.push_back(name);
  };
  for (const onnx_io::ValueInfo& input : graph.inputs) define(input.name);
  for (const onnx_io::StoredTensor& tensor : graph.initializers) {
    define(tensor.name);
    add(onnx_io::digest_of(tensor));
  }
  for (const onnx_io::Node& node : graph.nodes) {
    // Under this name a custom or random operator has a digest too.
    onnx_io::Node bare{node.domain + ":" + node.op_type, node.inputs, node.outputs};
    for (const onnx_io::Attribute& attribute : node.attributes) {
      const auto* graphs = std::get_if<std::vector<onnx_io::Graph>>(&attribute.value);
      bare.attributes.push_back(graphs != nullptr ? onnx_io::Attribute{attribute.name} : attribute);
      if (graphs != nullptr) digest_branch(graphs->front(), locals, branch);
    }
    add(onnx_io::operation_digest(bare).value_or(Digest{}));
    std::ranges::for_each(node.inputs, read);
    std::ranges::for_each(node.outputs, define);
  }
  for (const onnx_io::ValueInfo& output : graph.outputs) read(output.name);
}

bool tests_finiteness(const std::string& condition, const VisibleValues& values,
                      int depth = kLongestTest) {
  const onnx_io::Node* node = values.producer(condition);
  if (node == nullptr || depth == 0) return false;
  if (is_any_of(*node, {"Less"})) {
    const Array* bound = values.constant(node->inputs.back());
    return bound != nullptr && bound->size() == 1 && bound->at(0) >= kFiniteBound;
  }
  return is_any_of(*node, {"And"}) &&
         std::ranges::all_of(node->inputs, [&](const std::string& input) {
           return tests_finiteness(input, values, depth - 1);
         });
}

class BranchFinder {
 public:
  explicit BranchFinder(const onnx_io::Model& model)
      : model_(model), types_(onnx_io::infer_types(model, onnx_io::Rules::Trusted)) {}

  std::vector<Branch> find() && {
    walk(model_.graph, nullptr, std::nullopt);
    return std::move(branches_);
  }

 private:
  /// Only `input` and `axis` are set, and `input` is empty for a number that is no extent of one.
  using Extents = std::vector<ExtentTest>;

  void walk(const onnx_io::Graph& graph, std::shared_ptr<const VisibleValues> outer,
            std::optional<size_t> parent) {
    const auto values = std::make_shared<VisibleValues>();
    values->outer = std::move(outer);
    for (const auto& tensor : graph.initializers) values->own[tensor.name].constant = tensor.array;
    for (const onnx_io::ValueInfo& input : graph.inputs) {
      VisibleValues::Source& source = values->own[input.name];
      source.input = !source.constant || !model_.lists_initializers();
    }
    for (const onnx_io::Node& node : graph.nodes) {
      for (const std::string& name : node.outputs) {
        values->own[name] = {&node, onnx_io::value_of_constant(node)};
      }
    }
    for (const onnx_io::Node& node : graph.nodes) {
      size_t next = branches_.size();
      const bool choice = is_choice(node);
      if (choice) add_pair(node, values, parent);
      for_each_subgraph(node, [&](const onnx_io::Graph& inner) {
        walk(inner, values, choice ? std::optional(next++) : parent);
      });
    }
  }

  void add_pair(const onnx_io::Node& node, const std::shared_ptr<const VisibleValues>& values,
                std::optional<size_t> parent) {
    Branch both{.parent = parent, .outside = values};
    follow_condition(node.inputs.front(), both);
    for (const onnx_io::Attribute& attribute : node.attributes) {
      const auto* graphs = std::get_if<std::vector<onnx_io::Graph>>(&attribute.value);
      if (graphs == nullptr) continue;
      const bool otherwise = attribute.name == "else_branch";
      Branch& branch = branches_.emplace_back(both);
      branch.name =
          fmt::format("{}-branch of the If \"{}\"", otherwise ? "else" : "then",
                      node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
      branch.for_non_finite = otherwise && tests_finiteness(node.inputs.front(), *values);
      branch.digest = Digest::of(attribute.name);
      std::unordered_map<std::string, size_t> locals;
      digest_branch(graphs->front(), locals, branch);
    }
  }

  /// Sets the branch's choice and tests.
  void follow_condition(const std::string& condition, Branch& branch) const {
    using Choice = Branch::Choice;
    std::set<std::pair<std::string, Choice>> seen;
    for (std::vector pending{std::pair(condition, Choice::ByData)}; !pending.empty();) {
      auto [name, choice] = pending.back();
      pending.pop_back();
      const VisibleValues::Source* source = branch.outside->find(name);
      if (source == nullptr || !seen.emplace(name, choice).second) continue;
      const onnx_io::Node* node = source->node;
      if (source->input || (node != nullptr && onnx_io::is_random(*node))) {
        branch.choice = std::max(branch.choice, choice);
      }
      if (node == nullptr) continue;
      if (choice == Choice::ByData) add_tests(*node, branch);
      if (is_any_of(*node, {"Shape", "Size"})) {
        if (type_of(node->inputs.front()).shape()) continue;
        choice = Choice::ByShape;
      }
      for (const std::string& read : reads_of(*node)) pending.emplace_back(read, choice);
    }
  }

  void add_tests(const onnx_io::Node& node, Branch& branch) const {
    if (!is_any_of(node, {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"})) return;
    const Array* second = branch.outside->constant(node.inputs.back());
    const Array* numbers = second != nullptr ? second : branch.outside->constant(node.inputs[0]);
    if (numbers == nullptr) return;
    Extents extents =
        extents_in(second != nullptr ? node.inputs.front() : node.inputs.back(), *branch.outside);
    if (numbers->size() != 1 && numbers->size() != std::ssize(extents)) return;
    for (auto [i, test] : std::views::enumerate(extents)) {
      const double value = numbers->at(i % numbers->size());
      if (test.input.empty() || !(std::abs(value) < std::numeric_limits<int32_t>::max())) continue;
      branch.tests.push_back(
          {test.input, test.axis, static_cast<int64_t>(value), node.op_type == "Equal"});
    }
  }

  /// What each element of a list of extents is. Empty if that is not known.
  [[nodiscard]] Extents extents_in(const std::string& list, const VisibleValues& values,
                                   int depth = kLongestTest) const {
    if (const Array* constant = values.constant(list)) {
      return Extents(constant->bytes.size() > onnx_io::kMaxShapeBytes ? 0 : constant->size());
    }
    const onnx_io::Node* node = values.producer(list);
    if (node == nullptr || !node->has_input(0) || depth == 0) return {};
    if (is_any_of(*node, {"Shape"})) {
      return between(extents_of(node->inputs.front()), node->get<int64_t>("start"),
                     node->get<int64_t>("end", std::numeric_limits<int64_t>::max()));
    }
    Extents first = extents_in(node->inputs.front(), values, depth - 1);
    if (first.empty() || is_any_of(*node, {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze"}))
      return first;
    const auto operand = [&](size_t i) {
      const Array* constant = node->has_input(i) ? values.constant(node->inputs[i]) : nullptr;
      return constant != nullptr && !is_floating(constant->type) ? constant->integers() : Shape();
    };
    Extents result;
    if (is_any_of(*node, {"Concat"})) {
      result = std::move(first);
      for (const std::string& input : node->inputs | std::views::drop(1)) {
        result.append_range(extents_in(input, values, depth - 1));
      }
    } else if (is_any_of(*node, {"Gather"})) {
      for (const int64_t i : operand(1)) {
        if (i < -std::ssize(first) || i >= std::ssize(first)) return {};
        result.push_back(first[i < 0 ? i + std::ssize(first) : i]);
      }
    } else if (is_any_of(*node, {"Slice"}) && !operand(1).empty() && !operand(2).empty()) {
      result = between(first, operand(1).front(), operand(2).front());
    }
    return result;
  }

  static Extents between(const Extents& all, int64_t start, int64_t end) {
    const auto place = [&](int64_t i) {
      return all.begin() + std::clamp<int64_t>(i < 0 ? i + std::ssize(all) : i, 0, std::ssize(all));
    };
    return {place(start), std::max(place(start), place(end))};
  }

  /// An inner value has those of the inputs whose symbols it has.
  [[nodiscard]] Extents extents_of(const std::string& value) const {
    constexpr size_t kAnyRank = 33;
    const auto dimensions = type_of(value).dimensions;
    const bool is_input =
        std::ranges::contains(model_.graph.inputs, value, &onnx_io::ValueInfo::name);
    Extents extents;
    if (is_input) {
      const size_t rank = dimensions ? dimensions->size() : kAnyRank;
      for (size_t axis = 0; axis < rank; ++axis) extents.push_back({value, axis});
    } else if (dimensions) {
      for (const onnx_io::Dimension& axis : *dimensions)
        extents.push_back(extent_named(axis.symbol));
    }
    return extents;
  }

  [[nodiscard]] ExtentTest extent_named(const std::string& symbol) const {
    for (const onnx_io::ValueInfo& input : model_.graph.inputs) {
      const auto axes = input.type.dimensions.value_or(std::vector<onnx_io::Dimension>());
      for (size_t axis = 0; axis < axes.size(); ++axis) {
        if (!symbol.empty() && axes[axis].symbol == symbol) return {input.name, axis};
      }
    }
    return {};
  }

  [[nodiscard]] onnx_io::TensorType type_of(const std::string& value) const {
    return types_.contains(value) ? types_.at(value) : onnx_io::TensorType();
  }

  const onnx_io::Model& model_;
  onnx_io::Types types_;
  std::vector<Branch> branches_;
};

/// Numbers the branches as BranchFinder does.
struct BranchTracer {
  /// Returns the sum of the graph's own mark, if it has one, and those of its Ifs.
  onnx_io::ValueInfo trace(onnx_io::Graph& graph, std::optional<size_t> own) {
    std::vector<float> mark(branches);
    if (own) mark[*own] = 1;
    const Shape shape{std::ssize(mark)};
    std::vector constants{constant(Array::of(shape, std::move(mark)))};
    onnx_io::Node sum{"Sum", constants.front().outputs, {fresh()}};
    for (onnx_io::Node& node : graph.nodes) {
      if (!is_choice(node)) {
        const std::optional<int> state = find_first_state(node);
        for_each_subgraph(node, [&](onnx_io::Graph& body) {
          const onnx_io::ValueInfo marks = trace(body, std::nullopt);
          if (!state) return;
          // The marks of all iterations add up in a further carried value.
          const onnx_io::ValueInfo carried{fresh(), marks.type};
          const onnx_io::ValueInfo total{fresh(), marks.type};
          body.nodes.push_back({"Add", {carried.name, marks.name}, {total.name}});
          body.inputs.insert(body.inputs.begin() + *state, carried);
          body.outputs.insert(body.outputs.begin() + (*state == 0 ? 0 : 1), total);
          constants.push_back(constant(Array::of(shape, std::vector<float>(branches))));
          node.inputs.insert(node.inputs.begin() + *state, constants.back().outputs.front());
          sum.inputs.push_back(*node.outputs.insert(node.outputs.begin(), fresh()));
        });
        continue;
      }
      size_t branch = std::exchange(next, next + 2);
      if (std::ranges::contains(forced, branch) || std::ranges::contains(forced, branch + 1)) {
        constants.push_back(constant(Array::adopt(ElementType::Bool, {}, std::string(1, '\0'))));
        node.inputs = constants.back().outputs;
      }
      for_each_subgraph(
          node, [&](onnx_io::Graph& inner) { inner.outputs.push_back(trace(inner, branch++)); });
      sum.inputs.push_back(node.outputs.emplace_back(fresh()));
    }
    graph.nodes.insert_range(graph.nodes.begin(), constants);
    graph.nodes.push_back(sum);
    return {sum.outputs.front(), onnx_io::TensorType::of(ElementType::Float, shape)};
  }

  std::string fresh() { return fmt::format("tensormend/trace{}", names++); }
  onnx_io::Node constant(Array array) {
    return {
        "Constant", {}, {fresh()}, {{"value", onnx_io::StoredTensor{.array = std::move(array)}}}};
  }

  size_t branches = 0;
  std::span<const size_t> forced;
  size_t next = 0;
  size_t names = 0;
};

}  // namespace

bool Branch::same_as(const Branch& other) const {
  const auto same_value = [&](const std::string& own, const std::string& theirs) {
    const Array* first = outside->constant(own);
    const Array* second = other.outside->constant(theirs);
    if (first != nullptr && second != nullptr) return first->digest() == second->digest();
    // Two names are two values only if each model has both.
    return own == theirs || outside->find(theirs) == nullptr || other.outside->find(own) == nullptr;
  };
  return digest == other.digest && std::ranges::equal(reads, other.reads, same_value);
}

std::vector<Branch> branches_of(const onnx_io::Model& model) {
  std::map<std::string, int> counts;
  count_operators(model.graph, counts);
  return counts.contains("If") ? BranchFinder(model).find() : std::vector<Branch>();
}

onnx_io::Model with_branch_trace(onnx_io::Model model, size_t branches,
                                 std::span<const size_t> forced) {
  BranchTracer tracer{.branches = std::max<size_t>(branches, 1), .forced = forced};
  model.graph.outputs.push_back(tracer.trace(model.graph, std::nullopt));
  return model;
}

}  // namespace tensormend
