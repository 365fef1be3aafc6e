#include "compiler/tuner/evolve.h"

#include <algorithm>
#include <ranges>

namespace tensormend::native::tuner {
namespace {

constexpr size_t kPopulation = 32;
constexpr int kGenerations = 3;
constexpr size_t kBreeders = 8;
constexpr double kRandomShare = 0.05;
/// A small space runs out of new samples.
constexpr size_t kTriesForASample = 8;

struct Ranked {
  Individual individual;
  float score;
};

/// Adds a generation to all before it, and puts the likeliest first.
void rank_in(std::vector<Ranked>& all, std::vector<Individual> generation, const CostModel& model) {
  const std::vector features(std::from_range,
                             std::views::transform(generation, &Individual::features));
  for (const std::vector<float> scores = model.scores(features);
       const auto& [individual, score] : std::views::zip(generation, scores)) {
    const auto same = [&](const Ranked& other) {
      return other.individual.kernels == individual.kernels;
    };
    if (std::ranges::none_of(all, same)) all.push_back({std::move(individual), score});
  }
  std::ranges::stable_sort(all, std::greater(), &Ranked::score);
}

}  // namespace

std::vector<Individual> evolve(const Workload& workload, const Space& space, const CostModel& model,
                               std::span<const Trace> parents, std::set<Digest> known, size_t count,
                               Random& random) {
  const auto born_of = [&](const Trace& trace) {
    return individual_of(workload, space, trace, random);
  };
  std::vector<Ranked> all;
  if (model.trained()) {
    std::vector<Individual> generation;
    for (const Trace& parent : parents) generation.push_back(born_of(parent));
    while (generation.size() < kPopulation) generation.push_back(born_of({}));
    rank_in(all, std::move(generation), model);
  }
  for (int age = 0; !all.empty() && age < kGenerations; ++age) {
    std::vector<Individual> children;
    while (children.size() < kPopulation) {
      const Trace& parent = all[random() % std::min(kBreeders, all.size())].individual.trace;
      children.push_back(born_of(mutated(parent, random)));
    }
    rank_in(all, std::move(children), model);
  }

  std::vector<Individual> chosen;
  const auto take = [&](Individual individual) {
    if (known.insert(individual.kernels).second) chosen.push_back(std::move(individual));
  };
  const size_t by_rank = count - std::binomial_distribution<size_t>(count, kRandomShare)(random);
  // Candidates with one score are mostly alike in all that matters.
  for (float last = -1; Ranked& ranked : all) {
    if (chosen.size() < by_rank && std::exchange(last, ranked.score) != ranked.score)
      take(std::move(ranked.individual));
  }
  for (size_t tries = 0; chosen.size() < count && tries < kTriesForASample * count; ++tries)
    take(born_of({}));
  return chosen;
}

}  // namespace tensormend::native::tuner
