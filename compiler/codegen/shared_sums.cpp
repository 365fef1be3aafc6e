#include "compiler/codegen/shared_sums.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <ranges>

namespace tensormend::native {
namespace {

using Row = std::map<size_t, double>;

/// `first + ratio * second`, which is one instruction.
struct Pair {
  size_t first;
  size_t second;
  double ratio;
  auto operator<=>(const Pair&) const = default;
};

/// Empty unless a float holds the ratio exactly, so that sharing adds no error of its own.
std::optional<Pair> pair_of(const Row::value_type& a, const Row::value_type& b) {
  const bool a_leads = std::abs(a.second) <= std::abs(b.second);
  const Row::value_type& first = a_leads ? a : b;
  const Row::value_type& second = a_leads ? b : a;
  const double ratio = second.second / first.second;
  if (static_cast<float>(ratio) != ratio) return std::nullopt;
  return Pair{first.first, second.first, ratio};
}

/// With the rows that have each, the commonest first.
std::vector<std::pair<Pair, std::vector<Row*>>> common_pairs(std::span<Row> rows) {
  std::map<Pair, std::vector<Row*>> holders;
  for (Row& row : rows) {
    for (auto a = row.begin(); a != row.end(); ++a) {
      for (auto b = std::next(a); b != row.end(); ++b) {
        if (const std::optional<Pair> pair = pair_of(*a, *b)) holders[*pair].push_back(&row);
      }
    }
  }
  std::erase_if(holders, [](const auto& entry) { return entry.second.size() < 2; });
  std::vector<std::pair<Pair, std::vector<Row*>>> pairs(holders.begin(), holders.end());
  std::ranges::stable_sort(pairs, std::greater(),
                           [](const auto& entry) { return entry.second.size(); });
  return pairs;
}

}  // namespace

SharedSums SharedSums::of(std::span<const double> matrix, size_t columns) {
  std::vector<Row> rows(matrix.size() / columns);
  for (size_t i = 0; i < matrix.size(); ++i) {
    if (matrix[i] != 0) rows[i / columns][i % columns] = matrix[i];
  }
  SharedSums sums;
  for (auto pairs = common_pairs(rows); !pairs.empty(); pairs = common_pairs(rows)) {
    const size_t most = pairs.front().second.size();
    for (auto& [pair, holders] : pairs) {
      std::erase_if(holders, [&](const Row* row) {
        return !row->contains(pair.first) || !row->contains(pair.second);
      });
      // A rarer one might take a term from a pair that this round creates.
      if (holders.size() < 2 || 2 * holders.size() <= most) continue;
      for (Row* row : holders) {
        (*row)[columns + sums.shared.size()] = row->at(pair.first);
        row->erase(pair.first);
        row->erase(pair.second);
      }
      sums.shared.push_back({{pair.first, 1}, {pair.second, pair.ratio}});
    }
  }
  for (const Row& row : rows) {
    Sum& sum = sums.rows.emplace_back();
    for (const auto& [variable, coefficient] : row) sum.push_back({variable, coefficient});
  }
  return sums;
}

}  // namespace tensormend::native
