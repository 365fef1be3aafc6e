#include "mutant_generator/generator.h"

#include <algorithm>
#include <array>
#include <utility>

#include "mltp/build.h"
#include "mutant_generator/collapse.h"
#include "mutant_generator/match.h"
#include "mutant_generator/regroup.h"
#include "mutant_generator/slabs.h"
#include "mutant_generator/step_search.h"
#include "mutant_generator/steps/steps.h"

namespace tensormend {
namespace {

constexpr std::string_view kSlabs = "slabs";

std::vector<Mutant> proposals(const Family& family, const Tensor& piece) try {
  if (piece->dynamic && !family.dynamic) return {};
  return family.propose(piece);
} catch (const IrError&) {
  return {};  // a mutant would be beyond the IR's limits
}

}  // namespace

std::span<const Family> families() {
  static constexpr std::array kFamilies{
      Family{.name = "collapse", .propose = collapse, .dynamic = true},
      Family{.name = "regroup", .propose = regroup},
      Family{.name = kSlabs, .propose = slabs},
  };
  return kFamilies;
}

std::map<std::string_view, bool> mutant_names() {
  std::map<std::string_view, bool> names;
  for (const Family& family : families()) names.emplace(family.name, family.dynamic);
  for (const steps::Step& step : steps::all_steps()) names.emplace(step.name, step.dynamic);
  for (const steps::Match& match : steps::matches()) names.emplace(match.name, false);
  return names;
}

std::vector<Mutant> generate_mutants(const Tensor& piece, std::span<const std::string> skipped,
                                     const Effort& effort) {
  std::vector<Mutant> mutants;
  for (const Family& family : families()) {
    if (std::ranges::contains(skipped, family.name)) continue;
    for (Mutant& mutant : proposals(family, piece)) {
      mutant.family = family.name;
      mutants.push_back(std::move(mutant));
    }
  }
  mutants.append_range(search_steps(piece, skipped, effort.depth));
  for (const std::string& find : effort.finds) {
    if (std::ranges::contains(mutants, find, &Mutant::parameters)) continue;
    if (auto mutant = replay_steps(piece, find, skipped)) mutants.push_back(std::move(*mutant));
  }
  return mutants;
}

std::vector<Mutant> mutate_again(const Mutant& parent, std::span<const std::string> skipped,
                                 const Effort& effort) {
  const auto products = [](const Tensor& node) {
    return is_product(*node) && node->operands[1]->constant
               ? element_count(node->shape) * element_count(node->formula.front().summed.typical())
               : 0;
  };
  const Tensor largest = std::ranges::max(post_order(parent.program), {}, products);
  if (products(largest) == 0) return {};
  // Derived weights are slow to evaluate, so the families see plain variables.
  std::vector<Tensor> variables;
  Binding symbols;
  for (const Tensor& operand : largest->operands) {
    Extents extents = operand->extents;
    for (Index& extent : extents) {
      if (!extent.dynamic()) continue;
      const Index own = Index::symbol(symbols.size(), extent.typical());
      symbols[own] = std::exchange(extent, own);
    }
    variables.push_back(
        (variables.empty() ? input : weight)(fmt::format("inner {}", variables.size()), extents));
  }

  const Tensor alone = make(largest->op, variables);
  std::vector<Mutant> mutants = generate_mutants(alone, skipped, effort);
  for (Mutant& mutant : mutants) {
    Tensor in_place = with_symbols(mutant.program, symbols);
    for (size_t i = 0; i < variables.size(); ++i)
      in_place = substitute(in_place, with_symbols(variables[i], symbols), largest->operands[i]);
    mutant = {.family = parent.family,
              .parameters = fmt::format("{}{}{}", parent.parameters, kThen, mutant.parameters),
              .program = substitute(parent.program, largest, in_place),
              .step = {{alone, mutant.program, symbols}}};
  }
  if (std::ranges::contains(skipped, kSlabs)) return mutants;
  for (const Mutant& cut : proposals({kSlabs, slabs}, parent.program)) {
    mutants.emplace_back(parent.family,
                         fmt::format("{}{}{}", parent.parameters, kCutInto, cut.parameters),
                         cut.program);
  }
  return mutants;
}

}  // namespace tensormend
