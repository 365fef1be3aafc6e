#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "optimizer/egraph/egraph.h"

namespace tensormend {

/// The e-nodes that a rule has found, in an order of its own.
using Match = std::vector<NodeId>;

/// What a rule says of one match: the e-classes `roots` hold `left`, which equals `right`.
struct Equation {
  std::vector<ClassId> roots;
  std::vector<Tensor> left;
  std::vector<Tensor> right;
  std::map<std::string, ClassId> leaves;  ///< What each variable of the two sides stands for.
};

/// An exact rewrite. A linear equation is not trusted, and goes to the verifier. One that is not
/// linear is beyond the verifier, so `apply` gives it only if it is certain.
struct Rule {
  std::string name;
  std::function<std::vector<Match>(const EGraph&)> search;
  std::function<std::optional<Equation>(const EGraph&, const Match&)> apply;
};

}  // namespace tensormend
