#include "optimizer/rules/rules.h"

#include <array>
#include <string_view>

#include "optimizer/options.h"
#include "optimizer/rules/read_rules.h"

namespace tensormend {
namespace {

struct BuiltinFile {
  std::string_view name;
  std::string_view text;
};

constexpr std::array kFiles{
#include "builtin_rules.inc"
};

std::vector<Rule> native_rules() { return chain(sibling_rules(), std::vector{split_upsampled()}); }

}  // namespace

std::vector<TextRule> builtin_rules() {
  std::vector<TextRule> all;
  for (const auto& [name, text] : kFiles) all = chain(std::move(all), parse_rules(text, name));
  return all;
}

std::vector<Rule> exact_rules(const Options& options) {
  if (options.skips("rules")) return {};
  std::vector<Rule> rules = native_rules();
  for (const TextRule& text : builtin_rules()) rules.push_back(as_rule(text));
  for (const auto& text : options.rules) rules.push_back(as_rule(*text));
  std::erase_if(rules, [&](const Rule& rule) { return options.skips(rule.name); });
  return rules;
}

std::vector<std::string> native_rule_names() {
  std::vector<std::string> names;
  for (const Rule& rule : chain(native_rules(), view_rules())) names.push_back(rule.name);
  return names;
}

}  // namespace tensormend
