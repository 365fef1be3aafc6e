#include "mltp/symbolic/paths.h"

#include <algorithm>

#include "mltp/build.h"

namespace tensormend {
namespace {

/// Paths multiply in a deep residual program.
constexpr size_t kMaxPaths = 2000;

std::optional<Index> follow(const Node& node, Paths::Path path, Paths& paths) {
  if (node.constant || node.variable() != nullptr) {
    if (!node.constant) {
      path.variable = node.variable();
      path.bounds.require_inside(path.position, node.extents);
    }
    paths.all.push_back(std::move(path));
    return paths.all.size() > kMaxPaths ? std::optional(Index(std::ssize(paths.all)))
                                        : std::nullopt;
  }
  for (const Term& term : node.formula) {
    if (term.summed.dynamic()) return term.summed.product();
    const Indices summed = coordinates(term.summed, paths.variables.size());
    paths.variables.append_range(summed);
    const Indices values = chain(path.position, summed);
    const Mask given = Mask(path.given).require(term.mask.substitute(values));
    if (given.never()) continue;
    const auto varies = [&](const Read& read) { return !node.operands[read.operand]->constant; };
    for (const Read& read : term.factors) {
      const Paths::Path next{
          .position = substitute(read.position, values),
          .given = given,
          .bears_mask = varies(read) || std::ranges::none_of(term.factors, varies)};
      if (auto obstacle = follow(*node.operands[read.operand], next, paths)) return obstacle;
    }
  }
  return std::nullopt;
}

void add_definitions(const Index& index, Indices& definitions) {
  for (const Index& symbol : outer_symbols(index)) {
    if (atom_of(symbol).kind != Index::Atom::Kind::Defined ||
        std::ranges::contains(definitions, symbol))
      continue;
    add_definitions(atom_of(symbol).left, definitions);
    definitions.push_back(symbol);
  }
}

}  // namespace

std::expected<Paths, Index> paths_through(std::span<const Tensor> programs) {
  const Extents& extents = programs.front()->extents;
  Paths paths{.extents = extents, .variables = coordinates(extents)};
  for (const Tensor& program : programs) {
    if (auto obstacle = follow(*program, {.position = coordinates(extents)}, paths))
      return std::unexpected(std::move(*obstacle));
    paths.symbols.merge(free_symbols(program));
    for (const Index& index : indices_in(program)) add_definitions(index, paths.definitions);
  }
  return paths;
}

}  // namespace tensormend
