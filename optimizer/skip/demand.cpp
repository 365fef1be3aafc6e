#include "optimizer/skip/demand.h"

#include <algorithm>
#include <ranges>

namespace tensormend {
namespace {

Interval hull(const Interval& a, const Interval& b, const Index& extent) {
  if (a == b) return a;
  const Index shift = b.start - a.start;
  if (!shift.is_constant() || !a.count.is_constant() || !b.count.is_constant()) return {0, extent};
  const Index first = minimum(shift, 0);
  return {a.start + first, maximum(a.count, shift + b.count) - first};
}

/// In the operand's coordinates. Empty if one of its elements reaches several tokens.
std::optional<Token> carried_back(const Token& token, const Reach::Operand& operand) {
  Indices values;
  for (const std::optional<Index>& index : operand.at) {
    if (!index &&
        (token.sequence.mentions(values.size()) || token.position.mentions(values.size())))
      return std::nullopt;
    values.push_back(index.value_or(0));
  }
  return Token{token.sequence.substitute(values), token.position.substitute(values)};
}

class Tracer {
 public:
  Tracer(const onnx_io::Import& import, const Wiring& wiring, const std::optional<Padding>& padding,
         bool crops)
      : import_(import), wiring_(wiring), padding_(padding), crops_(crops) {
    for (const onnx_io::ValueInfo& output : import.model.graph.outputs) need_all(output.name);
    if (!padding) return;
    const auto mark = [&](const onnx_io::Node* node, size_t input, size_t axis_from_end) {
      const Indices at = coordinates(extents_of(node->inputs[input]));
      masked_[{node, input}] = {at.front(), at[at.size() - axis_from_end]};
    };
    for (const MaskedSoftmax& one : padding->softmaxes) {
      mark(one.masking, one.scores, 1);
      for (const onnx_io::Node* mixer : one.mixers) mark(mixer, 1, 2);
    }
    for (const Zeroing& one : padding->zeroings) mark(one.node, one.data, 2);
  }

  ModelDemand run() && {
    const std::vector<onnx_io::Node>& nodes = import_.model.graph.nodes;
    demand_.nodes.resize(nodes.size());
    for (size_t i = nodes.size(); i-- > 0;) trace(i);
    onnx_io::NameSet packed;
    for (auto [node, own] : std::views::zip(nodes, demand_.nodes)) {
      // Packing starts with a product, since nothing else pays for it.
      const auto is_packed = [&](const std::string& name) { return packed.contains(name); };
      if (own.form == NodeForm::Whole &&
          (multiplies(node) || std::ranges::any_of(node.inputs, is_packed)) &&
          works_by_rows(node, own)) {
        own.form = NodeForm::Packed;
        packed.insert(node.outputs[0]);
      }
    }
    return std::move(demand_);
  }

 private:
  [[nodiscard]] Extents extents_of(const std::string& value) const {
    return import_.extents_of(value).value_or(Extents());
  }

  void need_all(const std::string& value) { needs_[value].push_back({all_of(extents_of(value))}); }

  /// The one position of that token which a need has, if it has only one.
  static std::optional<Index> only_position(const Need& need, const Token& token,
                                            const Extents& extents) {
    for (const auto& [interval, coordinate] : std::views::zip(need.crop, coordinates(extents))) {
      if (interval.count == 1 && coordinate == token.position && coordinate.variables() != 0)
        return interval.start;
    }
    return std::nullopt;
  }

  Need joined(const std::string& value) {
    const Extents extents = extents_of(value);
    const std::vector<Need>& all = needs_[value];
    if (all.empty()) return {all_of(extents)};
    Need need{all.front().crop};
    for (const Need& one : all) {
      for (size_t axis = 0; axis < extents.size(); ++axis)
        need.crop[axis] = hull(need.crop[axis], one.crop[axis], extents[axis]);
      need.live.insert_range(one.live);
    }
    std::erase_if(need.live, [&](const Token& token) {
      std::set<Index> kept;
      for (const Need& one : all) {
        if (one.live.contains(token)) continue;
        const std::optional<Index> position = only_position(one, token, extents);
        if (!position) return true;
        kept.insert(*position);
      }
      demand_.kept.merge(kept);
      return false;
    });
    return need;
  }

  /// Of a Split, the tokens that all outputs have.
  Need need_of(const onnx_io::Node& node) {
    Need need = joined(node.outputs[0]);
    for (const std::string& other : node.outputs | std::views::drop(1)) {
      const std::set<Token> its = joined(other).live;
      std::erase_if(need.live, [&](const Token& token) { return !its.contains(token); });
    }
    return need;
  }

  void trace(size_t i) {
    const onnx_io::Node& node = import_.model.graph.nodes[i];
    if (node.is("Shape")) return;
    const bool is_data = !node.outputs.empty() && wiring_.follows_product(node.outputs[0]);
    const std::optional<Reach> reach = is_data ? Reach::of(import_, i) : std::nullopt;
    if (!reach) {
      for (const std::string& name : reads_of(node)) need_all(name);
      return;
    }
    ModelDemand::OfNode& own = demand_.nodes[i];
    own.need = need_of(node);
    const Crop whole = all_of(extents_of(node.outputs[0]));
    for (size_t axis = 0; axis < whole.size(); ++axis) {
      if (!crops_ || !reach->separable[axis]) own.need.crop[axis] = whole[axis];
    }
    if (own.need.crop != whole) own.form = NodeForm::Cropped;
    if (own.form == NodeForm::Cropped) own.reach = reach;
    for (const auto& [input, operand] : std::views::enumerate(reach->operands)) {
      const std::string& name = node.inputs[input];
      const Extents extents = extents_of(name);
      Need need{reach->read_for(own.need.crop, input, extents)};
      for (const Token& token : own.need.live) {
        if (const auto back = operand ? carried_back(token, *operand) : std::nullopt)
          need.live.insert(*back);
      }
      if (masked_.contains({&node, input})) need.live.insert(masked_.at({&node, input}));
      if (!need.live.empty() || need.crop != all_of(extents)) own.reach = reach;
      needs_[name].push_back(std::move(need));
    }
  }

  /// Whether each row of the result comes from the same row of each operand that has rows.
  [[nodiscard]] bool works_by_rows(const onnx_io::Node& node,
                                   const ModelDemand::OfNode& own) const {
    if (!padding_ || !own.reach || node.outputs.size() > 1) return false;
    const Extents result = extents_of(node.outputs[0]);
    const std::optional<Token> token = token_of_rows(result, *padding_);
    if (!token || !own.need.live.contains(*token)) return false;
    if (is_one_of(node, kReshapes))
      return token_of_rows(extents_of(node.inputs[0]), *padding_).has_value();
    if (own.reach->only_reshapes || own.reach->window || is_one_of(node, "Expand Transpose"))
      return false;
    for (size_t axis = 0; axis + 1 < result.size(); ++axis) {
      if (!own.reach->separable[axis]) return false;
    }
    return std::ranges::all_of(std::views::zip(node.inputs, own.reach->operands),
                               [&](const auto& entry) {
                                 const auto& [name, operand] = entry;
                                 return !operand || !has_rows(*operand) ||
                                        (extents_of(name).size() == result.size() &&
                                         carried_back(*token, *operand) == token &&
                                         token_of_rows(extents_of(name), *padding_));
                               });
  }

  const onnx_io::Import& import_;
  const Wiring& wiring_;
  const std::optional<Padding>& padding_;
  bool crops_;
  /// For a node's input, the token at which a mask has it count for nothing.
  std::map<std::pair<const onnx_io::Node*, size_t>, Token> masked_;
  std::unordered_map<std::string, std::vector<Need>> needs_;  // one for each reader
  ModelDemand demand_;
};

}  // namespace

ModelDemand ModelDemand::of(const onnx_io::Import& import, const Wiring& wiring,
                            const std::optional<Padding>& padding, bool crops) {
  return Tracer(import, wiring, padding, crops).run();
}

std::vector<bool> ModelDemand::relied_on(const onnx_io::Graph& graph) const {
  std::vector<bool> direct;
  for (const OfNode& own : nodes) direct.push_back(own.reach || own.reads_mask);
  return with_ancestors(graph, direct);
}

bool has_rows(const Reach::Operand& operand) {
  return std::any_of(
      operand.at.begin(), operand.at.end() - 1,
      [](const std::optional<Index>& index) { return index && index->variables() != 0; });
}

std::optional<Token> token_of_rows(const Extents& extents, const Padding& padding) {
  const Extents tokens{padding.sequences, padding.positions};
  Indices at = coordinates(extents);
  if (extents.size() == 2 && extents[0] == tokens.product()) {
    at = to_digits(at[0], tokens);
  } else if (extents.size() != 3 || extents[0] != tokens[0] || extents[1] != tokens[1]) {
    return std::nullopt;
  }
  return Token{at[0], at[1]};
}

}  // namespace tensormend
