#pragma once

#include <span>
#include <string>
#include <vector>

#include "optimizer/egraph/rule.h"
#include "optimizer/rules/text_rule.h"

namespace tensormend {

struct Options;

/// Those of the files in optimizer/rules/builtin, which are compiled into the program.
std::vector<TextRule> builtin_rules();

/// Native rules that bring the views of neighbouring mutants together.
std::vector<Rule> view_rules();

/// Native rules that merge parallel convolutions or matmuls.
std::vector<Rule> sibling_rules();

/// A decoder convolves an upsampled image and a skip connection, concatenated. This makes that a
/// sum of convolutions, so that a mutant can run the first at its own size.
Rule split_upsampled();

/// A rule in text, as one that an e-graph can use. It also finds `add` and `mul` with their
/// operands swapped.
Rule as_rule(TextRule text);

/// All but the view rules, with the user's, less those that are skipped.
std::vector<Rule> exact_rules(const Options& options);

/// The names of the rules that are written in C++.
std::vector<std::string> native_rule_names();

}  // namespace tensormend
