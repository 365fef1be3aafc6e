#include "optimizer/search/pieces.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "mltp/build.h"
#include "onnx_io/dataflow.h"

namespace tensormend {
namespace {

constexpr size_t kMaxNodes = 12;
constexpr int64_t kMaxProducts = 4;

/// The one input of a linear program, or null.
Tensor sole_input(const Tensor& program) {
  if (!program || !program->linear) return nullptr;
  std::vector<Tensor> inputs = variables_of(program);
  std::erase_if(inputs, [](const Tensor& variable) { return variable->constant; });
  return inputs.size() == 1 ? inputs.front() : nullptr;
}

int64_t count_products(const Tensor& program) {
  return std::ranges::count_if(varying_nodes(program),
                               [](const Tensor& node) { return is_product(*node); });
}

/// `program`, with `source` for its input, and the views on either side of the seam composed. Null
/// if their indices would be beyond the IR's limits.
Tensor after(const Tensor& source, const Tensor& program) try {
  return rewrite(program, [&](const Tensor& node, std::vector<Tensor> operands) {
    if (node->constant) return node;
    return node->as<Input>() != nullptr ? source : make_composed(node->op, std::move(operands));
  });
} catch (const IrError&) {
  return nullptr;
}

/// An input keeps its own extents, whose symbols may have narrower ranges than those in `from`.
Tensor replace_in_order(const Tensor& program, std::span<const Tensor> from,
                        std::span<const Tensor> to) {
  return replace_variables(program, [&](const Tensor& variable) {
    const auto name = [](const Tensor& tensor) { return tensor->variable()->name; };
    const Tensor& other = to[std::ranges::find(from, name(variable), name) - from.begin()];
    return other->dynamic ? input(name(other), variable->extents) : other;
  });
}

/// Its variables. Whatever a rule derives from weights counts as one.
std::vector<Tensor> leaves_of(const Piece& piece) {
  if (piece.rule.empty()) return variables_of(piece.program);
  std::vector<Tensor> leaves =
      post_order({&piece.program, 1}, [](const Node& node) { return !node.constant; });
  std::erase_if(leaves, [](const Tensor& node) {
    return node->constant ? variables_of(node).empty() : node->variable() == nullptr;
  });
  return leaves;
}

Tensor over_generic_leaves(const Tensor& program, std::span<const Tensor> leaves) {
  std::map<Digest, Tensor> generic;
  for (int weights = 0; const Tensor& leaf : leaves) {
    generic[leaf->digest] = leaf->constant ? weight(fmt::format("w{}", ++weights), leaf->extents)
                                           : input("x", leaf->extents);
  }
  return rewrite(program, [&](const Tensor& node, std::vector<Tensor> operands) {
    if (generic.contains(node->digest)) return generic.at(node->digest);
    return operands == node->operands ? node : make(node->op, std::move(operands));
  });
}

}  // namespace

Tensor with_generic_names(const Tensor& program) {
  return over_generic_leaves(program, variables_of(program));
}

Tensor PieceGroup::instantiate(const Tensor& mutant, const Piece& piece) const {
  return replace_in_order(mutant, variables_of(program), leaves_of(piece));
}

std::vector<Piece> pieces_of(const onnx_io::Import& import) {
  const onnx_io::Graph& graph = import.model.graph;
  const auto reads = onnx_io::count_reads(graph);
  std::unordered_map<std::string, std::vector<Piece>> ending_at;  // chains that may go on
  std::vector<Piece> pieces;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Tensor source = sole_input(import.lowerings[i]);
    if (!source ||
        import.get_exactness(graph.nodes[i].outputs.front()) == onnx_io::Exactness::Exact)
      continue;
    std::vector<Piece> chains{{.program = source}};
    if (auto earlier = ending_at.extract(source->variable()->name)) {
      chains = chain(std::move(chains), earlier.mapped());
    }
    const std::string& output = graph.nodes[i].outputs.front();
    for (Piece& piece : chains) {
      piece.nodes.push_back(i);
      piece.output = output;
      piece.program = after(piece.program, import.lowerings[i]);
      if (!piece.program) break;
      const int64_t products = count_products(piece.program);
      if (piece.nodes.size() > kMaxNodes || products > kMaxProducts) break;
      if (reads.contains(output) && reads.at(output) == 1) ending_at[output].push_back(piece);
      if (products > 0) pieces.push_back(piece);
    }
  }
  return pieces;
}

std::vector<PieceGroup> grouped(std::span<const Piece> pieces) {
  std::map<Digest, size_t> group_of;
  std::vector<PieceGroup> groups;
  for (const Piece& piece : pieces) {
    const Tensor generic = over_generic_leaves(piece.program, leaves_of(piece));
    const auto [entry, fresh] = group_of.try_emplace(generic->digest, groups.size());
    if (fresh) groups.push_back({.program = generic});
    groups[entry->second].pieces.push_back(piece);
  }
  return groups;
}

ChainEnds ends_of(const onnx_io::Import& import, std::span<const size_t> nodes) {
  if (nodes.empty()) return {};
  const onnx_io::Graph& graph = import.model.graph;
  const auto name = &onnx_io::ValueInfo::name;
  const Tensor source = sole_input(import.lowerings[nodes.front()]);
  return {source && std::ranges::contains(graph.inputs, source->variable()->name, name),
          std::ranges::contains(graph.outputs, graph.nodes[nodes.back()].outputs.front(), name)};
}

std::string describe_nodes(const onnx_io::Import& import, std::span<const size_t> nodes) {
  std::map<std::string_view, int> counts;
  for (const size_t i : nodes) ++counts[import.model.graph.nodes[i].op_type];
  std::vector<std::string> items;
  for (const auto& [type, count] : counts) items.push_back(fmt::format("{} {}", count, type));
  return fmt::to_string(fmt::join(items, ", "));
}

std::vector<std::string> node_names(const onnx_io::Import& import, std::span<const size_t> nodes) {
  std::vector<std::string> names;
  for (const size_t i : nodes) {
    const onnx_io::Node& node = import.model.graph.nodes[i];
    names.push_back(node.name.empty() ? node.outputs.front() : node.name);
  }
  return names;
}

std::string describe(const onnx_io::Import& import, const Piece& piece) {
  std::vector<std::string_view> types;
  for (const size_t i : piece.nodes) types.push_back(import.model.graph.nodes[i].op_type);
  return fmt::format("{}{}{}: {} to {}", fmt::join(types, ", "),
                     piece.rule.empty() ? "" : " after ", piece.rule,
                     sole_input(piece.program)->shape, piece.program->shape);
}

}  // namespace tensormend
