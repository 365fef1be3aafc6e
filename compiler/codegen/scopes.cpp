#include "compiler/codegen/scopes.h"

#include <cmath>
#include <utility>

namespace tensormend::native {

uint64_t variables_in(const Mask& mask) {
  uint64_t variables = 0;
  for (const Index& condition : mask.conditions()) variables |= condition.variables();
  return variables;
}

void Scopes::open(const Loop& loop) {
  narrow_ &= std::in_range<int32_t>(loop.extent);
  const std::string count = index(loop.count());
  blocks_.push_back({.variable = loop.index().variables(),
                     .text = fmt::format("{0:{1}}for ({2} i{3} = 0; i{3} < {4}; ++i{3}) {{\n", "",
                                         2 * blocks_.size(), index_type_, loop.variable, count)});
}

void Scopes::close() {
  const std::string inner = std::move(blocks_.back().text);
  blocks_.pop_back();
  blocks_.back().text += inner;
  add("}");
}

size_t Scopes::depth_of(uint64_t variables) const {
  size_t found = depth();
  while (found > 0 && (blocks_[found].variable & variables) == 0) --found;
  return found;
}

void Scopes::add_to(size_t depth, std::string_view statement) {
  blocks_[depth].text += fmt::format("{:{}}{}\n", "", 2 * depth + 2, statement);
}

void Scopes::add(std::string_view statement) { add_to(depth(), statement); }

std::string Scopes::define(size_t depth, std::string_view type, const std::string& value) {
  std::string& name = blocks_[depth].names[value];
  if (name.empty()) {
    name = fmt::format("t{}", names_++);
    add_to(depth, fmt::format("{} const {} = {};", type, name, value));
  }
  return name;
}

std::string Scopes::declare(std::string_view type, std::string_view initial) {
  std::string name = fmt::format("t{}", names_++);
  add(fmt::format("{} {} = {};", type, name, initial));
  return name;
}

std::string Scopes::atom(const Index::Atom& value) {
  using Kind = Index::Atom::Kind;
  if (value.kind == Kind::Variable) return fmt::format("i{}", value.number);
  if (value.kind == Kind::Symbol) return fmt::format("s{}", value.number);
  const bool by_symbols = value.kind == Kind::Ratio || value.kind == Kind::Modulus;
  std::string text;
  if (value.kind == Kind::Defined) {
    text = index(value.left);
  } else if (value.kind == Kind::Product) {
    text = fmt::format("{} * {}", index(value.left), index(value.right));
  } else if (value.kind == Kind::Minimum || value.kind == Kind::Maximum) {
    text = fmt::format("{0} {2} {1} ? {0} : {1}", index(value.left), index(value.right),
                       value.kind == Kind::Minimum ? '<' : '>');
  } else if (by_symbols || (value.dynamic && value.left.range().min < -kMaxExtent / 1024)) {
    text = fmt::format(
        "{}({}, {})",
        value.kind == Kind::Ratio || value.kind == Kind::Quotient ? "floor_div" : "floor_mod",
        index(value.left), index(by_symbols ? value.divisor : value.number));
  } else {
    // C rounds towards zero, so the dividend is lifted above it. Unsigned division is faster too.
    const int64_t lift = std::max<int64_t>(ceil_div(-value.left.range().min, value.number), 0);
    const Index lifted = value.left + lift * value.number;
    const bool narrow = std::in_range<uint32_t>(lifted.range().max);
    text = fmt::format("({})((unsigned{})({}) {} {})", index_type_, narrow ? "" : " long",
                       index(lifted), value.kind == Kind::Quotient ? '/' : '%', value.number);
    if (value.kind == Kind::Quotient && lift != 0) text += fmt::format(" - {}", lift);
  }
  return define(depth_of(value.variables), index_type_, text);
}

std::string Scopes::index(const Index& value) {
  std::vector<std::string> parts;
  double reach = std::abs(static_cast<double>(value.constant()));
  for (const auto& [coefficient, factor] : value.multiples()) {
    reach += std::abs(static_cast<double>(coefficient)) *
             static_cast<double>(std::max(factor->range.max, -factor->range.min));
    parts.push_back(coefficient == 1 ? atom(*factor)
                                     : fmt::format("{} * {}", atom(*factor), coefficient));
  }
  narrow_ &= reach < 0x1p31;
  if (value.constant() != 0 || parts.empty()) parts.push_back(fmt::to_string(value.constant()));
  return fmt::to_string(fmt::join(parts, " + "));
}

std::string Scopes::condition(const Mask& mask) {
  std::vector<std::string> parts;
  for (const Index& each : mask.conditions()) {
    parts.push_back(define(depth_of(each.variables()), "int", index(each) + " >= 0"));
  }
  return parts.empty() ? "1" : fmt::to_string(fmt::join(parts, " & "));
}

}  // namespace tensormend::native
