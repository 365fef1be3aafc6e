#include "compiler/ir/nest.h"

#include <algorithm>
#include <array>
#include <limits>
#include <ranges>
#include <utility>

#include "base/overloaded.h"

namespace tensormend::native {
namespace {

std::string text_of(const Access& access) {
  std::string text = fmt::format("b{}[{}]", access.buffer, fmt::join(access.at, ", "));
  if (!access.where.always()) text += fmt::format(" if {} >= 0", access.where.conditions());
  if (access.ahead != 0) text += fmt::format(", prefetching {:+}", access.ahead);
  return text;
}

std::string text_of(const ExprNode& node) {
  return std::visit(
      Overloaded{
          [](const Number& op) { return fmt::to_string(op.value); },
          [](const Count& op) { return fmt::format("count({})", op.value); },
          [](const Load& op) { return text_of(op.access); },
          [](const Lookup& op) {
            return fmt::format("lookup({}, {} * {} of {})", text_of(op.table), op.stride,
                               text_of(op.index), op.extent);
          },
          [](const Accumulated&) { return std::string("accumulated"); },
          [](const Call& op) { return std::string(op.function->name); },
          [](const Choose& op) { return fmt::format("choose({} >= 0)", op.where.conditions()); },
          [](const Combination& op) { return fmt::format("row({}, {})", op.row, *op.matrix); }},
      node.op);
}

/// A line for each node. The last is the result.
std::string text_of(const Expr& root, char prefix) {
  const std::vector<Expr> nodes = nodes_of(root);
  const auto name = [&](const Expr& node) {
    return fmt::format("{}{}", prefix, std::ranges::find(nodes, node) - nodes.begin());
  };
  std::string text;
  for (const Expr& node : nodes) {
    text += fmt::format("  {} = {}", name(node), text_of(*node));
    for (const Expr& operand : node->operands) text += " " + name(operand);
    text += "\n";
  }
  return text;
}

}  // namespace

std::string_view format_as(Loop::Kind kind) {
  constexpr std::array kKinds{"shared", "parallel", "serial", "unrolled", "vector"};
  return kKinds[std::to_underlying(kind)];
}

std::string_view format_as(Reducer reducer) {
  constexpr std::array kReducers{"Add", "Max", "Dot", "SmallDot"};
  return kReducers[std::to_underlying(reducer)];
}

void Loop::resize(const Index& count) {
  extent = count.typical();
  dynamic = count.is_constant() ? std::nullopt : std::optional(as_extent(count));
}

Nest Nest::over(size_t buffer, const Extents& shape, const Extents& summed) {
  Nest nest{.store = {buffer, coordinates(shape)}};
  for (const Index& extent : chain(shape, summed)) {
    const size_t variable = nest.loops.size();
    nest.loops.emplace_back(variable, 1, variable >= shape.size()).resize(extent);
  }
  return nest;
}

const Loop& Nest::loop(size_t variable) const {
  const auto found = std::ranges::find(loops, variable, &Loop::variable);
  if (found == loops.end()) throw InternalError("a nest has no loop over i{}", variable);
  return *found;
}

Loop& Nest::loop(size_t variable) { return const_cast<Loop&>(std::as_const(*this).loop(variable)); }

Indices Nest::variables() const {
  Indices all;
  for (const Loop& each : loops) {
    all.resize(std::max(all.size(), each.variable + 1));
    all[each.variable] = each.index();
  }
  return all;
}

int64_t Nest::iterations(bool reducing) const {
  int64_t count = 1;
  for (const Loop& each : loops) count *= each.reduces == reducing ? each.extent : 1;
  return count;
}

bool Nest::has(Loop::Kind kind) const { return std::ranges::contains(loops, kind, &Loop::kind); }

bool Nest::has_dynamic_loop() const {
  return std::ranges::any_of(loops, [](const Loop& each) { return each.dynamic.has_value(); });
}

std::vector<Loop> Nest::carrying_loops() const {
  const auto runs = [](const Loop& loop) {
    return loop.kind == Loop::Kind::Serial && !loop.once();
  };
  std::vector<Loop> found(std::from_range, std::views::filter(loops, runs));
  while (!found.empty() && found.back().reduces) found.pop_back();
  found.erase(found.begin(), std::ranges::find_if(found, &Loop::reduces));
  return found;
}

std::vector<Access> Nest::loads() const { return chain(accesses_of(term), accesses_of(value)); }

std::vector<Access> Nest::loads_of(size_t buffer) const {
  std::vector<Access> found = loads();
  std::erase_if(found, [&](const Access& load) { return load.buffer != buffer; });
  return found;
}

std::vector<Access> Nest::factors() const {
  if (!term || !term->calls("Mul")) return {};
  const auto* first = term->operands[0]->as<Load>();
  const std::vector<Access> second = accesses_of(term->operands[1]);
  if (first == nullptr || second.empty()) return {};
  return {first->access, second.front()};
}

float Nest::identity() const {
  return reducer == Reducer::Max ? -std::numeric_limits<float>::infinity() : 0;
}

void Nest::substitute(std::span<const Index> values) {
  store = store.substitute(values);
  value = native::substitute(value, values);
  term = native::substitute(term, values);
  if (prefetch) prefetch = prefetch->substitute(values);
}

void Nest::change_accesses(const std::function<void(Access&)>& change) {
  term = native::change_accesses(term, change);
  value = native::change_accesses(value, change);
  change(store);
  if (prefetch) change(*prefetch);
}

std::vector<Loop> Kernel::parallel_loops() const {
  std::vector<Loop> loops = nests.front().loops;
  const Loop::Kind kind = nests.size() > 1 ? Loop::Kind::Shared : Loop::Kind::Parallel;
  std::erase_if(loops, [&](const Loop& loop) { return loop.kind != kind || loop.once(); });
  return loops;
}

std::set<Index> Kernel::symbols() const {
  Indices all = each(parameters, &Parameter::per_thread);
  for (const Nest& nest : nests) {
    all.append_range(each(nest.loops, &Loop::count));
    for (const Access& access :
         chain(nest.loads(), std::vector{nest.store, nest.prefetch.value_or(Access())}))
      all.append_range(chain(access.at, access.where.conditions()));
    for (const Expr& node : chain(nodes_of(nest.term), nodes_of(nest.value))) {
      if (const auto* choice = node->as<Choose>()) all.append_range(choice->where.conditions());
      if (const auto* count = node->as<Count>()) all.push_back(count->value);
      if (const auto* lookup = node->as<Lookup>()) all.push_back(lookup->extent);
    }
  }
  std::set<Index> found;
  for (const Index& index : all) found.merge(free_symbols(index));
  return found;
}

std::string to_text(const Kernel& kernel) {
  std::string text = kernel.float64 ? "float64\n" : "";
  for (const auto& [i, parameter] : std::views::enumerate(kernel.parameters)) {
    text += fmt::format("b{}: {}", i, parameter.type);
    text += parameter.per_thread == 0 ? "\n" : fmt::format(", {} a thread\n", parameter.per_thread);
  }
  for (const Nest& nest : kernel.nests) {
    if (nest.integer) text += "int64\n";
    if (nest.patch > 0) text += fmt::format("patch of {}\n", nest.patch);
    for (const Loop& loop : nest.loops) {
      text += fmt::format("{} {} i{} < {}\n", loop.kind, loop.reduces ? "over" : "for",
                          loop.variable, loop.count());
    }
    if (const std::optional<Access>& ahead = nest.prefetch) {
      text += fmt::format("  prefetch {}\n", text_of(*ahead));
    }
    if (nest.term) {
      text += text_of(nest.term, 't') + fmt::format("  {}\n", nest.reducer);
    }
    text += fmt::format("{}  store {}\n", text_of(nest.value, 'v'), text_of(nest.store));
  }
  return text;
}

void verify(const Kernel& kernel) {
  using enum Loop::Kind;
  for (const Nest& nest : kernel.nests) {
    const auto count = [&](Loop::Kind kind) {
      return std::ranges::count(nest.loops, kind, &Loop::kind);
    };
    const auto races = [](const Loop& loop) { return loop.reduces && loop.kind < Serial; };
    const auto endless = [](const Loop& loop) { return loop.kind == Unrolled && loop.dynamic; };
    const auto flat = [&](const Access& access) {
      return access.at.size() == 1 && access.buffer < kernel.parameters.size();
    };
    const bool fits_kernel =
        kernel.nests.size() == 1
            ? count(Shared) == 0
            : count(Shared) == 1 &&
                  nest.loops.front().count() == kernel.nests.front().loops.front().count();
    if (!fits_kernel || count(Vector) > 1 || !std::ranges::is_sorted(nest.loops, {}, &Loop::kind) ||
        std::ranges::any_of(nest.loops, races) || std::ranges::any_of(nest.loops, endless) ||
        !flat(nest.store) || !std::ranges::all_of(nest.loads(), flat)) {
      throw InternalError("a kernel is ill-formed:\n{}", to_text(kernel));
    }
  }
}

}  // namespace tensormend::native
