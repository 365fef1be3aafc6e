#include "mltp/symbolic/verify_all_extents.h"

#include <array>
#include <ranges>

#include "mltp/build.h"
#include "mltp/symbolic/cutoff.h"

namespace tensormend {
namespace {

constexpr int64_t kMaxWitnesses = 64;

/// Looks for a counterexample where the premise fails: near the typical size, and near the numbers
/// that the programs compare a symbol with.
std::optional<GeneralVerdict> refute(const Tensor& a, const Tensor& b, const Index& symbol,
                                     Binding sizes, const StaticProof& proof) {
  constexpr int64_t kResidues = 8;
  std::set<int64_t> suspects(std::from_range,
                             std::views::iota(symbol.typical(), symbol.typical() + kResidues));
  const auto add_numbers = [&](this const auto& self, const Index& index) -> void {
    if (!free_symbols(index).contains(symbol)) return;
    for (const int64_t beside : {-1, 0, 1, 2}) suspects.insert(std::abs(index.constant()) + beside);
    for (const auto& [coefficient, atom] : index.multiples()) {
      self(atom->left);
      self(atom->right);
    }
  };
  for (const Index& index : chain(indices_in(a), indices_in(b))) add_numbers(index);
  for (const int64_t size : suspects | std::views::take(kMaxWitnesses)) {
    sizes[symbol] = size;
    try {
      Verdict verdict = proof(with_symbols(a, sizes), with_symbols(b, sizes));
      if (verdict.kind == Verdict::Kind::Differs) return {{std::move(verdict), sizes}};
    } catch (const IrError&) {
      continue;  // some tensor is empty at this size
    }
  }
  return std::nullopt;
}

}  // namespace

GeneralVerdict verify_all_extents(const Tensor& a, const Tensor& b, const StaticProof& proof) {
  if (a->extents != b->extents) {
    return {
        {.reason = fmt::format("the results have the shapes {} and {}", a->extents, b->extents)}};
  }
  const std::array programs{a, b};
  Binding sizes;
  for (const Tensor& program : programs) {
    for (const Index& symbol : free_symbols(program)) sizes[symbol] = symbol.typical();
  }
  GeneralVerdict result{{.kind = Verdict::Kind::Equal}};
  std::vector<Shape> witnesses;
  for (const Index& symbol : std::views::keys(sizes)) {
    const std::expected<Cutoff, Index> cutoff = find_cutoff(programs, symbol);
    if (!cutoff) {
      for (const Index& suspect : std::views::keys(sizes)) {
        if (auto refuted = refute(a, b, suspect, sizes, proof)) return std::move(*refuted);
      }
      return {{.reason = fmt::format("{} is irregular in {}", cutoff.error(), symbol)}};
    }
    result.sizes[symbol] = cutoff->least;
    witnesses.push_back(cutoff->witnesses);
  }
  const Shape counts = each(witnesses, std::ranges::ssize);
  if (element_count(counts) > kMaxWitnesses) return {{.reason = "it takes too many sizes"}};
  for (int64_t i = 0; i < element_count(counts); ++i) {
    for (const auto& [size, own, choice] :
         std::views::zip(std::views::values(sizes), witnesses, position_at(i, counts)))
      size = own[choice];
    result.verdict.add(proof(with_symbols(a, sizes), with_symbols(b, sizes)));
    if (!result.verdict.equal()) return {result.verdict, sizes};
  }
  return result;
}

}  // namespace tensormend
