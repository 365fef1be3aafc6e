#include "compiler/codegen/nest_printer.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "base/overloaded.h"

namespace tensormend::native {
namespace {

/// Returns whether `factor` is a constant by which multiplication is exact.
bool is_power_of_two(const Expr& factor) {
  int exponent = 0;
  return factor->as<Number>() != nullptr &&
         std::abs(std::frexp(factor->as<Number>()->value, &exponent)) == 0.5F;
}

}  // namespace

std::string literal(float value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  return fmt::format("{:#}f", value);
}

std::string_view c_type(ElementType type) {
  if (type == ElementType::Float) return "float";
  if (type == ElementType::Bool || type == ElementType::Uint8) return "unsigned char";
  if (type == ElementType::Int8) return "signed char";
  if (is_half(type)) return "unsigned short";
  return type == ElementType::Int32 ? "int" : "long";
}

std::string NestPrinter::print() {
  open([&](const Loop& loop) { return !loop.reduces && !carries(loop); });
  const bool lanes_reduce = nest.has(Loop::Kind::Vector) && nest.loops.back().reduces;
  const std::vector<Indices> tile = instances(nest.variables(), false);
  Names sums(tile.size(), constant(nest.identity()));
  in_term_ = true;
  if (nest.term) sums = carrying_.empty() ? reduce(tile, sums) : reduce_in_parts(tile);
  in_term_ = false;
  for (size_t i = 0; i < tile.size(); ++i) {
    if (nest.term) accumulated_ = lanes_reduce ? across_lanes(sums[i]) : sums[i];
    store(evaluate(nest.value, tile[i]));
  }
  while (scopes.depth() > 0) scopes.close();
  return scopes.text();
}

std::string NestPrinter::select(const Mask& where, const std::string& then,
                                const std::string& otherwise) {
  return define(fmt::format("({}) ? {} : {}", scopes.condition(where), then, otherwise));
}

std::string NestPrinter::define(const std::string& value) {
  return scopes.define(scopes.depth(), number_type_, value);
}

std::string NestPrinter::element(const Access& access, std::string_view further) {
  std::string read =
      fmt::format("b{}[{}{}]", access.buffer, scopes.index(access.at.front()), further);
  if (is_half(type_of(access))) read = fmt::format("from_{}({})", type_of(access), read);
  if (reads_bundles(access)) read = fmt::format("bundle_at(&{})", read);
  return access.where.always() ? read
                               : fmt::format("({}) ? {} : 0", scopes.condition(access.where), read);
}

std::string NestPrinter::row_of(const Lookup& lookup) {
  return fmt::format(" + clamp_index({}, {}) * {}", element(lookup.index.substitute(instance)),
                     scopes.index(lookup.extent), lookup.stride);
}

void NestPrinter::add_where(const Mask& where, const std::string& statement) {
  scopes.add(where.always() ? statement
                            : fmt::format("if ({}) {}", scopes.condition(where), statement));
}

void NestPrinter::open(const std::function<bool(const Loop&)>& wanted) {
  for (const Loop& loop : nest.loops) {
    if (loop.kind == Loop::Kind::Serial && !loop.once() && wanted(loop)) scopes.open(loop);
  }
}

bool NestPrinter::carries(const Loop& loop) const {
  return std::ranges::contains(carrying_, loop.variable, &Loop::variable);
}

std::vector<Indices> NestPrinter::instances(Indices values, bool reducing) const {
  std::vector<Loop> loops = nest.loops;
  std::erase_if(loops, [&](const Loop& loop) {
    return loop.kind != Loop::Kind::Unrolled || loop.reduces != reducing;
  });
  std::vector<Indices> all;
  for_each_position(each(loops, &Loop::extent), [&](const Position& position) {
    for (size_t i = 0; i < loops.size(); ++i) values[loops[i].variable] = position[i];
    all.push_back(values);
  });
  return all;
}

/// It leaves the loops open over which the cache has sums, and gives their places in it.
NestPrinter::Names NestPrinter::reduce_in_parts(std::span<const Indices> tile) {
  Index first;
  int64_t count = std::ssize(tile);
  for (const Loop& loop : std::views::reverse(carrying_)) {
    if (!loop.reduces) first = first + loop.index() * std::exchange(count, count * loop.extent);
  }
  const auto places = [&] {
    Names all;
    while (all.size() < tile.size())
      all.push_back(fmt::format("carried[{}]", scopes.index(first + std::ssize(all))));
    return all;
  };
  scopes.add(fmt::format("{} carried[{}];", number_type_, count));
  scopes.add(fmt::format("for (int i = 0; i < {}; ++i) carried[i] = {};", count,
                         constant(nest.identity())));
  const size_t outside = scopes.depth();
  open([&](const Loop& loop) { return carries(loop); });
  const Names kept = places();
  for (const Names sums = reduce(tile, kept);
       const auto& [place, sum] : std::views::zip(kept, sums)) {
    scopes.add(fmt::format("{} = {};", place, sum));
  }
  while (scopes.depth() > outside) scopes.close();
  open([&](const Loop& loop) { return carries(loop) && !loop.reduces; });
  return places();
}

NestPrinter::Names NestPrinter::reduce(std::span<const Indices> tile, const Names& starts) {
  Names sums;
  for (const std::string& start : starts) sums.push_back(scopes.declare(number_type_, start));
  const size_t outside = scopes.depth();
  open([&](const Loop& loop) { return loop.reduces && !carries(loop); });
  std::vector<std::vector<Indices>> steps;
  for (const Indices& values : tile) steps.push_back(instances(values, true));
  for (size_t step = 0; step < steps.front().size(); ++step) {
    if (nest.prefetch) prefetch(nest.prefetch->substitute(steps.front()[step]));
    for (size_t i = 0; i < tile.size(); ++i) {
      Names operands;
      for (const Expr& part : nest.is_dot() ? nest.term->operands : std::vector{nest.term})
        operands.push_back(evaluate(part, steps[i][step]));
      scopes.add(
          fmt::format("{0} = {1}({0}, {2});", sums[i], nest.reducer, fmt::join(operands, ", ")));
    }
  }
  while (scopes.depth() > outside) scopes.close();
  return sums;
}

std::string NestPrinter::evaluate(const Expr& root, const Indices& values) {
  instance = values;
  evaluated_.clear();
  return evaluate(root);
}

std::string NestPrinter::evaluate(const Expr& node) {
  const Overloaded printed{[&](const Number& op) { return constant(op.value); },
                           [&](const Count& op) { return count(op.value.substitute(instance)); },
                           [&](const Load& op) { return load(op.access); },
                           [&](const Lookup& op) { return look_up(op); },
                           [&](const Accumulated&) { return accumulated_; },
                           [&](const Call& op) { return applied(op, node->operands); },
                           [&](const Choose& op) { return chosen(op, node->operands); },
                           [&](const Combination& op) { return combined(op, node->operands); }};
  if (!evaluated_.contains(node)) evaluated_.emplace(node, std::visit(printed, node->op));
  return evaluated_.at(node);
}

std::string NestPrinter::applied(const Call& op, std::span<const Expr> operands) {
  std::vector<std::string> arguments;
  for (const Expr& operand : operands) arguments.push_back(evaluate(operand));
  // Outside a reduction a product is rounded before it is added, as between two ONNX nodes. With a
  // contracted multiply-add, a * a - b * b would not be zero for a = b.
  const bool rounds = op.function->name == "Mul" && !in_term_ && !nest.integer &&
                      std::ranges::none_of(operands, is_power_of_two);
  return define(
      fmt::format("{}({})", rounds ? "RoundedMul" : op.function->name, fmt::join(arguments, ", ")));
}

std::string NestPrinter::combined(const Combination& op, std::span<const Expr> operands) {
  const Index row = op.row.substitute(instance);
  if (!row.is_constant()) throw InternalError("the row {} is not unrolled", row);
  Names variables;
  for (const Expr& operand : operands) variables.push_back(evaluate(operand));
  const auto key_of = [key = fmt::format("{} {}", fmt::ptr(op.matrix.get()), variables)](
                          int64_t i) { return fmt::format("{} {}", key, i); };
  if (scopes.remembered(key_of(row.constant())).empty()) {
    // All rows at once, while their operands are in registers.
    if (!shared_sums_.contains(op.matrix.get()))
      shared_sums_[op.matrix.get()] = SharedSums::of(*op.matrix, operands.size());
    const auto& [shared, rows] = shared_sums_.at(op.matrix.get());
    for (const SharedSums::Sum& sum : shared) variables.push_back(summed(sum, variables));
    for (const auto& [i, sum] : std::views::enumerate(rows)) {
      const std::string name = summed(sum, variables);
      scopes.remembered(key_of(i)) = name;
    }
  }
  return scopes.remembered(key_of(row.constant()));
}

std::string NestPrinter::summed(SharedSums::Sum sum, const Names& variables) {
  // Ones come first, so that each other term is one fused multiply-add.
  std::ranges::stable_partition(
      sum, [](const SharedSums::Term& term) { return std::abs(term.coefficient) == 1; });
  Names terms;
  for (const auto& [variable, factor] : sum)
    terms.push_back(fmt::format("{} * {}", variables[variable], coefficient(factor)));
  return terms.empty() ? constant(0) : define(fmt::to_string(fmt::join(terms, " + ")));
}

std::string NestPrinter::chosen(const Choose& op, std::span<const Expr> operands) {
  const Mask where = op.where.substitute(instance);
  if (where.always() || where.never()) return evaluate(operands[where.always() ? 0 : 1]);
  const std::string then = evaluate(operands[0]);
  return select(where, then, evaluate(operands[1]));
}

}  // namespace tensormend::native
