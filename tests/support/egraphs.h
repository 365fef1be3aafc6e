#pragma once

#include <span>
#include <string>

#include "optimizer/egraph/rule.h"

namespace tensormend::test {

ClassId add(EGraph& graph, const Tensor& program);

/// Whether the rules lead from the statement `start` of a program to its statement `goal`.
bool reaches(const std::string& text, std::span<const Rule> rules);

}  // namespace tensormend::test
