#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "mltp/tensor.h"

namespace tensormend {

/// E-nodes are numbered in the order of their making, and keep their number.
using NodeId = size_t;
/// An e-class goes by the number of one of its e-nodes. After a merge, `find` gives the current
/// one.
using ClassId = size_t;

struct ENode {
  /// Gives the operator and the shape. Its own operands count only if it is constant: work on
  /// weights alone is free, so such a program is one leaf.
  Tensor term;
  std::vector<ClassId> children;
  bool sealed = false;  ///< No rule may match it.
  bool banned = false;  ///< It closes a cycle, and no program may use it.
};

/// Many equal programs in one graph, after egg (Willsey et al., POPL 2021).
class EGraph {
 public:
  /// Returns the equal e-node if there is one already.
  NodeId add(const Tensor& term, std::vector<ClassId> children);

  /// Adds a whole program, whose inputs stand for the e-classes that `class_of` gives. Returns the
  /// e-node of each subprogram, operands first.
  std::vector<NodeId> add_program(const Tensor& program,
                                  const std::function<ClassId(const Input&)>& class_of);

  /// False if the two were one already. Different shapes are an InternalError.
  bool merge(ClassId a, ClassId b);
  /// Merges the e-classes of e-nodes that earlier merges have made equal.
  void rebuild();

  void seal(NodeId id) { nodes_[id].sealed = true; }
  /// Bans and seals the newest e-node of each cycle that has one numbered `first` or higher.
  void filter_cycles(NodeId first);

  [[nodiscard]] ClassId find(ClassId id) const;
  [[nodiscard]] const ENode& node(NodeId id) const { return nodes_[id]; }
  [[nodiscard]] std::span<const NodeId> members(ClassId id) const {
    return classes_[find(id)].members;
  }
  /// The e-nodes that have the e-class as a child.
  [[nodiscard]] std::span<const NodeId> parents(ClassId id) const {
    return classes_[find(id)].parents;
  }
  /// A program on weights alone that the e-class holds, or null.
  [[nodiscard]] Tensor constant(ClassId id) const;
  /// Whether some program in one of `ids` uses one of `ancestors`.
  [[nodiscard]] bool descends(std::vector<ClassId> ids, std::span<const ClassId> ancestors) const;
  [[nodiscard]] size_t size() const { return nodes_.size(); }

 private:
  struct EClass {
    ClassId leader;
    std::vector<NodeId> members;
    std::vector<NodeId> parents;
  };

  [[nodiscard]] Digest key_of(const ENode& node) const;

  std::vector<ENode> nodes_;
  std::vector<EClass> classes_;
  std::unordered_map<Digest, NodeId> by_key_;
  std::vector<NodeId> stale_;  // e-nodes with a child that has been merged away
};

}  // namespace tensormend
