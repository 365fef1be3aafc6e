#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "base/overloaded.h"
#include "mltp/parse.h"
#include "mltp/print.h"
#include "optimizer/rules/parse_expression.h"
#include "optimizer/rules/read_rules.h"

namespace tensormend {
namespace {

using Role = RuleScope::Role;

/// The least and the most operands of an operator.
std::pair<size_t, size_t> arity_of(const Op& op) {
  using Arity = std::pair<size_t, size_t>;
  return std::visit(
      []<class T>(const T&) {
        if (std::derived_from<T, Input> || std::same_as<T, Literal>) return Arity(0, 0);
        if (std::derived_from<T, Window>) return Arity(2, 3);
        if (std::same_as<T, Concat>) return Arity(1, kMaxPatterns);
        const bool unary =
            std::same_as<T, View> || std::same_as<T, Sum> || std::same_as<T, Pointwise>;
        return unary ? Arity(1, 1) : Arity(2, 2);
      },
      op);
}

/// Reads one rule, from its opening brace on.
class RuleParser {
 public:
  RuleParser(Scanner& scanner, TextRule& rule) : scanner_(scanner), rule_(rule), scope_(scanner) {}

  void read() {
    scanner_.expect("{");
    while (at_statement()) statement();
    rule_.left = terms();
    const size_t arrow = scanner_.offset();
    scanner_.expect("=>");
    rule_.right = terms();
    if (rule_.left.size() != rule_.right.size()) {
      scanner_.fail_at(arrow, fmt::format("the left has {} results and the right {}",
                                          rule_.left.size(), rule_.right.size()));
    }
    while (scanner_.accept_word("if")) {
      for (bool more = true; more; more = scanner_.accept(",") || scanner_.accept_word("and")) {
        rule_.guards.push_back(ExpressionParser(scanner_, scope_).guard());
      }
    }
    scanner_.expect("}");
    require_bound_by_left();
  }

 private:
  [[nodiscard]] bool at_statement() const {
    Scanner ahead = scanner_;
    ahead.word();
    return ahead.at("=") && !ahead.at("=>");
  }

  void statement() {
    const size_t start = scanner_.offset();
    const std::string name = scanner_.word();
    scanner_.expect("=");
    const size_t operator_start = scanner_.offset();
    Pattern pattern = application(scanner_.word(), operator_start);
    if (named_.contains(name)) {
      scanner_.fail_at(start, fmt::format("{} is defined twice, or used before this", name));
    }
    scope_.give(name, Role::Tensor, start);
    add(std::move(pattern), name, start);
  }

  std::vector<size_t> terms() {
    std::vector<size_t> all;
    for (bool more = true; more; more = scanner_.accept(",")) all.push_back(term());
    return all;
  }

  size_t term() {
    const size_t start = scanner_.offset();
    const std::string name = scanner_.word();
    if (scanner_.at("(") || scanner_.at("[")) {
      Pattern pattern = application(name, start);
      if (pattern.is_variable()) scanner_.fail_at(start, "a variable needs a name: x = input[n]");
      return add(std::move(pattern), fmt::format("#{}", rule_.patterns.size()), start);
    }
    scope_.give(name, Role::Tensor, start);
    return named_.contains(name) ? named_.at(name) : add({.op = Input{}}, name, start);
  }

  size_t add(Pattern pattern, const std::string& name, size_t offset) {
    if (rule_.patterns.size() == kMaxPatterns) {
      scanner_.fail_at(offset, fmt::format("a rule has at most {} tensors", kMaxPatterns));
    }
    pattern.name = name;
    rule_.patterns.push_back(std::move(pattern));
    offsets_.push_back(offset);
    return named_[name] = rule_.patterns.size() - 1;
  }

  Pattern application(const std::string& word, size_t start) {
    if (++depth_ > kMaxRuleNesting) {
      scanner_.fail_at(start, fmt::format("this is nested more than {} deep", kMaxRuleNesting));
    }
    const bool slice = word == "slice";
    const std::optional<Op> op = slice ? View{} : blank_operator(word);
    if (!op || word == Patch::kName || word == Opaque::kName) {
      scanner_.fail_at(start,
                       fmt::format("{} is no operator of a rule{}", word, hint_for_operator(word)));
    }
    Pattern pattern{.op = *op};
    if (scanner_.at("[")) pattern.shape = expressions().list(&ExpressionParser::number);
    if (word == View::kName) pattern.attributes["at"];
    if (!pattern.shape && (word == View::kName || word == Literal::kName)) {
      scanner_.fail(fmt::format("{} needs a shape, such as [1, 3]", word));
    }
    if (scanner_.accept("(") && !scanner_.accept(")")) arguments(pattern, word);
    try {
      const auto [min, max] = arity_of(pattern.op);
      require_operands(std::vector<Extents>(pattern.operands.size()), min, max);
      complete(pattern);
    } catch (const IrError& error) {
      scanner_.fail_at(start, fmt::format("{} {}", word, error.what()));
    }
    --depth_;
    return pattern;
  }

  void arguments(Pattern& pattern, const std::string& word) {
    std::set<std::string> given;
    for (bool more = true; more; more = scanner_.accept(",")) {
      if (!at_statement()) {
        pattern.operands.push_back(term());
        continue;
      }
      const size_t start = scanner_.offset();
      const std::string name = scanner_.word();
      scanner_.expect("=");
      if (!given.insert(name).second) scanner_.fail_at(start, name + " is given twice");
      if (!(word == "slice" ? slice_attribute(pattern, name) : attribute(pattern, name))) {
        scanner_.fail_at(start, fmt::format("{} has no attribute {}", word, name));
      }
    }
    scanner_.expect(")");
  }

  static void complete(Pattern& pattern) {
    if (auto* literal = std::get_if<Literal>(&pattern.op)) {
      if (!pattern.shape || !std::ranges::all_of(*pattern.shape, &Expr::is_constant)) {
        throw IrError("needs a shape of plain numbers");
      }
      literal->shape = each(*pattern.shape, &Expr::number);
      if (!is_allowed(literal->shape)) throw IrError("cannot have the shape {}", literal->shape);
      std::ignore = literal->result_shape({});
    }
    if (auto* pointwise = std::get_if<Pointwise>(&pattern.op)) {
      if (pointwise->function.empty() && pattern.wildcards.empty()) {
        throw IrError("needs a function, as in function=Relu");
      }
      pointwise->fill_defaults({});
    }
  }

  bool slice_attribute(Pattern& pattern, const std::string& name) {
    if (name != "axis" && name != "start" && name != "count") return false;
    const size_t start = scanner_.offset();
    const Expr value = expressions().number();
    if (name == "start" && value.is_constant() && value.number() < 0) {
      scanner_.fail_at(start, "start counts from 0; for the last of axis 0, write start=x[0] - 1");
    }
    pattern.attributes[name] = {value};
    return true;
  }

  bool attribute(Pattern& pattern, const std::string& wanted) {
    if (wanted == "window" && arity_of(pattern.op).second == 3) return window(pattern);
    ExpressionParser indices(scanner_, scope_, pattern.shape.value_or(Exprs{}).size());
    const Overloaded read{
        [&](int64_t&) { pattern.attributes[wanted] = {expressions().number()}; },
        [&](Indices&) { pattern.attributes[wanted] = indices.list(&ExpressionParser::number); },
        [&](Mask&) { pattern.attributes[wanted] = indices.list(&ExpressionParser::condition); },
        [&](Shape&) {
          if (scanner_.at("[")) {
            pattern.wildcards.erase(wanted);
            pattern.attributes[wanted] = expressions().list(&ExpressionParser::number);
          } else {
            pattern.wildcards[wanted] = scope_.read(Role::List);
          }
        },
        [&](std::string& function) { function = function_for(pattern); },
        [&](std::optional<float>& alpha) { alpha = scanner_.real(); },
        [&](std::vector<Rational>& values) { values = parse_values(scanner_); },
        [](std::vector<Box>&) {}};
    bool found = false;
    const auto visit = [&](std::string_view name, auto& value) {
      if (name != wanted) return;
      read(value);
      found = true;
    };
    std::visit(
        [&](auto& op) {
          if constexpr (requires { op.attributes([](auto...) {}); }) op.attributes(visit);
        },
        pattern.op);
    return found;
  }

  /// A list that is given by itself wins over the window's.
  bool window(Pattern& pattern) {
    const size_t start = scanner_.offset();
    const std::string name = scanner_.word();
    for (const std::string_view list : kWindowLists) {
      if (pattern.attributes.contains(list)) continue;
      const std::string full = fmt::format("{}.{}", name, list);
      scope_.give(full, Role::List, start);
      pattern.wildcards.try_emplace(std::string(list), full);
    }
    return true;
  }

  /// A name in lower case stands for any function, unless it is a known one misspelt.
  std::string function_for(Pattern& pattern) {
    const size_t start = scanner_.offset();
    std::string name = scanner_.name();
    if (find_function(name) != nullptr) return name;
    const auto lower = [](unsigned char c) { return std::tolower(c); };
    for (const Function& known : functions()) {
      if (!std::ranges::equal(name, known.name, {}, lower, lower)) continue;
      scanner_.fail_at(start, fmt::format("this function is spelt {}", known.name));
    }
    if (name.empty() || lower(name[0]) != name[0]) {
      scanner_.fail_at(start, fmt::format("{} is no function of the IR", name));
    }
    scope_.give(name, Role::Function, start);
    pattern.wildcards["function"] = name;
    return "";
  }

  ExpressionParser expressions() { return {scanner_, scope_}; }

  static std::set<std::string> names_in(const Pattern& pattern) {
    Exprs all = pattern.shape.value_or(Exprs{});
    for (const auto& [name, values] : pattern.attributes) all = chain(std::move(all), values);
    std::set<std::string> names = symbols_of(all);
    for (const auto& [attribute, name] : pattern.wildcards) names.insert(name);
    return names;
  }

  /// A match of the left side must give a value to all that the rule speaks of.
  void require_bound_by_left() const {
    const std::vector<bool> on_left = rule_.beneath(rule_.left);
    const std::vector<bool> on_right = rule_.beneath(rule_.right);
    std::set<std::string> bound;
    std::set<std::string> used = symbols_of(rule_.guards);
    for (size_t i = 0; i < rule_.patterns.size(); ++i) {
      const Pattern& pattern = rule_.patterns[i];
      (on_left[i] ? bound : used).merge(names_in(pattern));
      if (on_left[i] || (on_right[i] && !pattern.is_variable())) continue;
      scanner_.fail_at(offsets_[i],
                       pattern.name + (on_right[i] ? " does not occur on the left" : " is unused"));
    }
    for (const std::string& name : used) {
      const auto has = [&](Role role) { return scope_.has(name, role); };
      if (bound.contains(name) || !(has(Role::Number) || has(Role::List) || has(Role::Function))) {
        continue;
      }
      scanner_.fail_at(scope_.offset_of(name), name + " does not occur on the left");
    }
  }

  Scanner& scanner_;
  TextRule& rule_;
  RuleScope scope_;
  std::map<std::string, size_t> named_;
  std::vector<size_t> offsets_;  // by pattern
  int depth_ = 0;
};

}  // namespace

std::vector<TextRule> parse_rules(std::string_view text, std::string_view file) {
  Scanner scanner(text, file);
  scanner.accept_version("rules", kRulesVersion);
  std::vector<TextRule> rules;
  std::set<std::string> names;
  while (!scanner.at_end()) {
    const size_t line = scanner.line();
    if (scanner.at("(")) scanner.fail("expected 'rule'; for Tensat's rules, add --format tensat");
    if (!scanner.accept_word("rule")) scanner.fail("expected 'rule'");
    const size_t start = scanner.offset();
    TextRule& rule = rules.emplace_back(scanner.word("-"), std::string(file), line);
    if (!names.insert(rule.name).second) scanner.fail_at(start, rule.name + " is defined twice");
    try {
      RuleParser(scanner, rule).read();
    } catch (const IrError& error) {
      scanner.fail(error.what());
    }
  }
  return rules;
}

}  // namespace tensormend
