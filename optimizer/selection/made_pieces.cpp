#include "optimizer/selection/made_pieces.h"

#include <algorithm>
#include <ranges>

#include "mltp/build.h"
#include "optimizer/rules/rules.h"
#include "optimizer/search/prover.h"
#include "optimizer/selection/model_egraph.h"

namespace tensormend {
namespace {

/// The e-node over a value of the model and constants. Null unless it is such a product.
Tensor product_at(const ModelEGraph& egraph, NodeId id,
                  const std::map<ClassId, std::string>& names) {
  const ENode& node = egraph.graph.node(id);
  if (!is_product(*node.term) || node.banned ||
      !names.contains(egraph.graph.find(node.children.front())))
    return nullptr;
  std::vector operands{
      input(names.at(egraph.graph.find(node.children.front())), node.term->operands[0]->shape)};
  for (const ClassId child : node.children | std::views::drop(1)) {
    if (!operands.emplace_back(egraph.graph.constant(child))) return nullptr;
  }
  return make(node.term->op, std::move(operands));
}

/// The nodes of the model that a rule has matched.
std::set<size_t> nodes_behind(const ModelEGraph& egraph, const Application& application) {
  std::set<size_t> nodes;
  for (const NodeId matched : chain(application.match, application.roots)) {
    for (const NodeId id : egraph.graph.members(matched)) {
      if (const auto* source = egraph.graph.node(id).term->as<Opaque>()) nodes.insert(source->node);
    }
  }
  return nodes;
}

}  // namespace

std::vector<Piece> pieces_made_by_rules(const onnx_io::Import& import, std::span<const Piece> own,
                                        const Context& context) {
  const auto phase = context.budget.enter(Phase::Rules);
  const Deadline deadline = context.budget.until(Phase::Search).share(0.15);
  ModelEGraph egraph(import);
  egraph.run(exact_rules(context.options), false,
             {.new_nodes = context.options.node_limit, .deadline = deadline},
             Prover(context.database, context.options.seed, deadline));
  std::map<ClassId, std::string> names;
  for (const auto& [name, id] : egraph.classes) names.emplace(egraph.graph.find(id), name);
  std::set<NodeId> rewritten;
  for (const Application& application : egraph.rewrites) {
    if (application.roots.size() == 1) rewritten.insert_range(application.match);
  }

  std::vector<Piece> pieces;
  for (const Application& application : egraph.rewrites) {
    // A merge of what a rule has split would only undo that.
    if (application.roots.size() > 1 && std::ranges::min(application.match) >= egraph.first_new)
      continue;
    for (const NodeId id : application.made) {
      const Tensor product = rewritten.contains(id) ? nullptr : product_at(egraph, id, names);
      if (!product) continue;
      const std::set<size_t> nodes = nodes_behind(egraph, application);
      pieces.push_back({{nodes.begin(), nodes.end()}, "", product, application.rule});
      for (const Piece& source : own) {
        if (source.output != product->operands[0]->variable()->name) continue;
        std::set<size_t> both = nodes;
        both.insert_range(source.nodes);
        pieces.push_back({{both.begin(), both.end()},
                          "",
                          substitute(product, product->operands[0], source.program),
                          application.rule});
      }
    }
  }
  return pieces;
}

}  // namespace tensormend
