#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "base/scanner.h"
#include "optimizer/rules/read_rules.h"

namespace tensormend {
namespace {

/// Translates the lines of one rule. Equal subterms become one pattern.
class Translator {
 public:
  explicit Translator(TextRule& rule) : rule_(rule) {}

  void add_line(Scanner& scanner) {
    rule_.left.push_back(term(scanner, 0));
    scanner.expect("=>");
    rule_.right.push_back(term(scanner, 0));
    if (!scanner.at_end()) scanner.fail("expected the end of the line");
  }

 private:
  size_t term(Scanner& scanner, int depth) {
    if (depth >= kMaxRuleNesting) {
      scanner.fail(fmt::format("this is nested more than {} deep", kMaxRuleNesting));
    }
    if (rule_.patterns.size() >= kMaxPatterns) {
      scanner.fail(fmt::format("a rule has at most {} tensors", kMaxPatterns));
    }
    if (scanner.accept("?")) return add({.name = scanner.word(), .op = Input{}});
    if (!scanner.accept("(")) scanner.fail("expected '(' or a variable such as ?input_1");
    const size_t result = form(scanner, depth + 1);
    scanner.expect(")");
    return result;
  }

  size_t form(Scanner& scanner, int depth) {
    const auto pair = [&] { return std::vector{term(scanner, depth), term(scanner, depth)}; };
    const size_t start = scanner.offset();
    const std::string word = scanner.word();
    if (word == "ewadd") return add({.op = Add{}, .operands = pair()});
    if (word == "ewmul") return add({.op = Mul{}, .operands = pair()});
    if (word == "relu") return activated(term(scanner, depth), "Relu");
    if (word == "matmul") {
      const std::string function = activation(scanner);
      return activated(add({.op = MatMul{}, .operands = of_rank(pair(), 2)}), function);
    }
    if (word == "concat") {
      const int64_t axis = number(scanner, "an axis", 0, kMaxTensatRank - 1);
      const int64_t rank = number(scanner, "the rank", axis + 1, kMaxTensatRank);
      return add(
          {.op = Concat{}, .operands = of_rank(pair(), rank), .attributes = {{"axis", {axis}}}});
    }
    if (word == "conv2d") {
      const Exprs strides{number(scanner, "a stride", 1, kMaxExtent),
                          number(scanner, "a stride", 1, kMaxExtent)};
      const bool same = number(scanner, "the padding", 0, 1) == 0;
      const std::string function = activation(scanner);
      return activated(convolution(of_rank(pair(), 4), strides, same), function);
    }
    if (word == "split_0" || word == "split_1") return half(scanner, depth, word == "split_0");
    scanner.fail_at(start, fmt::format("{} is no operator that this reader knows", word));
  }

  size_t convolution(const std::vector<size_t>& operands, const Exprs& strides, bool same) {
    Pattern conv{.op = Conv{}, .operands = operands, .attributes = {{"strides", strides}}};
    // A symbol, which the shapes determine and the prover enumerates.
    if (operands[0] != operands[1]) {
      const size_t id = groups_.try_emplace(operands, groups_.size() + 1).first->second;
      conv.attributes["groups"] = {Expr::symbol(fmt::format("groups_{}", id))};
    }
    for (int64_t axis = 0; same && axis < 2; ++axis) {
      const Expr length = extent(operands[0], axis + 2);
      const Expr taps = extent(operands[1], axis + 2);
      const Expr total =
          Expr::of(Expr::Kind::Maximum, {taps - 1 - (length - 1) % strides[axis], 0});
      conv.attributes["before"].push_back(total / 2);
      conv.attributes["after"].push_back(total - total / 2);
    }
    return add(std::move(conv));
  }

  size_t half(Scanner& scanner, int depth, bool first) {
    scanner.expect("(");
    const size_t start = scanner.offset();
    if (!scanner.accept_word("split")) scanner.fail("expected 'split'");
    const int64_t axis = number(scanner, "an axis", 0, kMaxTensatRank - 1);
    const size_t whole = term(scanner, depth);
    scanner.expect(")");
    const std::optional<Expr> cut = seam(whole, axis);
    if (!cut) scanner.fail_at(start, fmt::format("no concat has joined on axis {}", axis));
    return add({.op = View{},
                .operands = {whole},
                .attributes = {{"axis", {axis}}, {first ? "count" : "start", {*cut}}}});
  }

  /// Where the latest concat on an axis joined.
  [[nodiscard]] std::optional<Expr> seam(size_t index, int64_t axis) const {
    const Pattern& pattern = rule_.patterns[index];
    const std::vector<size_t>& operands = pattern.operands;
    if (std::holds_alternative<Conv>(pattern.op)) {
      return axis < 2 ? seam(operands[axis], 0) : std::nullopt;
    }
    if (std::holds_alternative<MatMul>(pattern.op)) {
      return axis < 2 ? seam(operands[axis], axis) : std::nullopt;
    }
    if (pattern.attributes.contains("axis") && pattern.attributes.at("axis").front().is(axis)) {
      if (std::holds_alternative<Concat>(pattern.op)) return extent(operands[0], axis);
      // A half has the seams that its part of the concat had, which only a direct split shows.
      const Pattern& whole = rule_.patterns[operands[0]];
      if (!std::holds_alternative<Concat>(whole.op) ||
          !whole.attributes.at("axis").front().is(axis)) {
        return std::nullopt;
      }
      return seam(whole.operands[pattern.attributes.contains("count") ? 0 : 1], axis);
    }
    for (const size_t operand : operands) {
      if (auto found = seam(operand, axis)) return found;
    }
    return std::nullopt;
  }

  static int64_t number(Scanner& scanner, std::string_view what, int64_t min, int64_t max) {
    const size_t start = scanner.offset();
    const int64_t value = scanner.integer();
    if (value < min || value > max) {
      scanner.fail_at(start, fmt::format("{} is from {} to {} here", what, min, max));
    }
    return value;
  }

  static std::string activation(Scanner& scanner) {
    constexpr std::array kFunctions{"", "Sigmoid", "Relu", "Tanh"};
    return kFunctions[number(scanner, "an activation", 0, 3)];
  }

  size_t activated(size_t operand, const std::string& function) {
    return function.empty() ? operand : add({.op = Pointwise{function}, .operands = {operand}});
  }

  std::vector<size_t> of_rank(std::vector<size_t> operands, int64_t rank) {
    for (const size_t operand : operands) {
      rule_.guards.push_back(equal(rank_of(rule_.patterns[operand].name), rank));
    }
    return operands;
  }

  [[nodiscard]] Expr extent(size_t pattern, int64_t axis) const {
    return element_of(rule_.patterns[pattern].name, axis);
  }

  size_t add(Pattern pattern) {
    const auto* function = std::get_if<Pointwise>(&pattern.op);
    Digest key =
        Digest::of(fmt::format("{} {} {} {}", pattern.name, pattern.op.index(), pattern.operands,
                               function != nullptr ? function->function : ""));
    for (const auto& [name, values] : pattern.attributes) {
      for (const Expr& value : values) key = key.then(Digest::of(name)).then(value.digest());
    }
    const auto [entry, fresh] = known_.try_emplace(key, rule_.patterns.size());
    if (pattern.name.empty()) pattern.name = fmt::format("#{}", entry->second);
    if (fresh) rule_.patterns.push_back(std::move(pattern));
    return entry->second;
  }

  static constexpr int64_t kMaxTensatRank = 4;

  TextRule& rule_;
  std::map<Digest, size_t> known_;
  std::map<std::vector<size_t>, size_t> groups_;  // by a convolution's operands
};

}  // namespace

std::vector<TextRule> parse_tensat(std::string_view text, size_t lines_per_rule,
                                   std::string_view file) {
  std::vector<Scanner> lines = Scanner::for_each_line(text, file);
  std::erase_if(lines, [](const Scanner& line) { return line.at_end(); });
  std::vector<TextRule> rules;
  for (const auto group : std::views::chunk(lines, static_cast<ptrdiff_t>(lines_per_rule))) {
    if (group.size() < lines_per_rule) group.front().fail("this line has no partner");
    const size_t line = group.front().line();
    Translator translator(
        rules.emplace_back(fmt::format("line-{}", line), std::string(file), line));
    for (Scanner& scanner : group) translator.add_line(scanner);
  }
  return rules;
}

}  // namespace tensormend
