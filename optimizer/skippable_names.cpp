#include "optimizer/skippable_names.h"

#include "mutant_generator/generator.h"
#include "optimizer/cleanup/cleanup.h"
#include "optimizer/prepare/structured_weights.h"
#include "optimizer/rules/rules.h"
#include "optimizer/skip/skip_work.h"

namespace tensormend {

std::vector<std::string> skippable_names() {
  std::vector<std::string> names{"rules",
                                 "mutants",
                                 "partial",
                                 std::string(kUnreadRows),
                                 std::string(kPaddedTokens),
                                 std::string(kMaskedBlocks),
                                 std::string(kStructure)};
  for (const auto& [name, dynamic] : mutant_names()) names.emplace_back(name);
  names = chain(std::move(names), native_rule_names());
  for (const TextRule& rule : builtin_rules()) names.push_back(rule.name);
  for (const Cleanup& cleanup : cleanups()) names.emplace_back(cleanup.name);
  return names;
}

}  // namespace tensormend
