#include "optimizer/egraph/egraph.h"

#include <algorithm>
#include <utility>

namespace tensormend {

Digest EGraph::key_of(const ENode& node) const {
  Digest key = node.term->constant ? node.term->digest : node.term->op_digest;
  for (const ClassId child : node.children) key = key.then({.low = find(child)});
  return key;
}

NodeId EGraph::add(const Tensor& term, std::vector<ClassId> children) {
  ENode node{.term = term, .children = std::move(children)};
  const auto [entry, fresh] = by_key_.try_emplace(key_of(node), nodes_.size());
  const NodeId id = entry->second;
  if (!fresh) return id;
  for (const ClassId child : node.children) classes_[find(child)].parents.push_back(id);
  nodes_.push_back(std::move(node));
  classes_.push_back({.leader = id, .members = {id}});
  return id;
}

std::vector<NodeId> EGraph::add_program(const Tensor& program,
                                        const std::function<ClassId(const Input&)>& class_of) {
  std::unordered_map<Digest, NodeId> added;
  std::vector<NodeId> order;
  for (const Tensor& term : post_order({&program, 1}, [](const Node& n) { return !n.constant; })) {
    std::vector<ClassId> children;
    if (!term->constant) {
      for (const Tensor& operand : term->operands) children.push_back(added.at(operand->digest));
    }
    const auto* variable = term->as<Input>();
    order.push_back(variable != nullptr ? class_of(*variable) : add(term, std::move(children)));
    added[term->digest] = order.back();
  }
  return order;
}

ClassId EGraph::find(ClassId id) const {
  while (classes_[id].leader != id) id = classes_[id].leader;
  return id;
}

Tensor EGraph::constant(ClassId id) const {
  for (const NodeId member : members(id)) {
    if (nodes_[member].term->constant) return nodes_[member].term;
  }
  return nullptr;
}

bool EGraph::descends(std::vector<ClassId> ids, std::span<const ClassId> ancestors) const {
  std::vector<bool> seen(size());
  while (!ids.empty()) {
    const ClassId next = find(ids.back());
    ids.pop_back();
    if (seen[next]) continue;
    seen[next] = true;
    for (const NodeId member : members(next)) {
      if (!nodes_[member].banned) ids.append_range(nodes_[member].children);
    }
  }
  return std::ranges::any_of(ancestors, [&](ClassId id) { return seen[find(id)]; });
}

void EGraph::filter_cycles(NodeId first) {
  for (NodeId id = size(); id-- > first;) {
    // An e-node that is alone in its e-class is older than all that read it.
    if (members(id).size() > 1 && descends(nodes_[id].children, {&id, 1}))
      nodes_[id].sealed = nodes_[id].banned = true;
  }
}

bool EGraph::merge(ClassId a, ClassId b) {
  a = find(a);
  b = find(b);
  if (a == b) return false;
  if (nodes_[a].term->shape != nodes_[b].term->shape) {
    throw InternalError("merging the shapes {} and {}", nodes_[a].term->shape,
                        nodes_[b].term->shape);
  }
  // The smaller joins the larger, which keeps the paths of `find` logarithmic.
  if (classes_[a].members.size() < classes_[b].members.size()) std::swap(a, b);
  const EClass gone = std::exchange(classes_[b], {.leader = a});
  classes_[a].members = chain(std::move(classes_[a].members), gone.members);
  classes_[a].parents = chain(std::move(classes_[a].parents), gone.parents);
  stale_ = chain(std::move(stale_), gone.parents);
  return true;
}

void EGraph::rebuild() {
  while (!stale_.empty()) {
    const NodeId id = stale_.back();
    stale_.pop_back();
    merge(by_key_.try_emplace(key_of(nodes_[id]), id).first->second, id);
  }
}

}  // namespace tensormend
