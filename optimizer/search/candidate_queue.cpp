#include "optimizer/search/candidate_queue.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "mltp/print.h"
#include "optimizer/search/estimate.h"

namespace tensormend {
namespace {

/// How far an estimate may still be off after a race of its kind, and before one.
constexpr double kDoubt = 0.92;
constexpr double kBenefit = 0.85;
/// What is left of a mutant's worth after another is taken, and after one of its kind.
constexpr double kAfterAnother = 0.55;
constexpr double kAfterItsKind = 0.45;

Digest kind_of(const Tensor& program) {
  Digest kind;
  for (const Tensor& node : varying_nodes(program)) {
    kind = kind.then(Digest::of(fmt::format("{} {}", name_of(node->op), node->shape.size())));
  }
  return kind;
}

/// A matmul between reshapes is the same call of the same kernel, and could win by noise alone.
bool only_reshapes(const Tensor& program, const Node& piece) {
  const auto adds_work = [](const Tensor& node) {
    return node->as<MatMul>() == nullptr && work_of(*node) > 0;
  };
  const auto same_product = [&](const Tensor& node) {
    return node->as<MatMul>() != nullptr && node->operands[1]->constant &&
           node->shape.back() == piece.shape.back();
  };
  const std::vector<Tensor> nodes = post_order(program);
  return piece.as<MatMul>() != nullptr && std::ranges::none_of(nodes, adds_work) &&
         std::ranges::any_of(nodes, same_product);
}

}  // namespace

CandidateQueue::CandidateQueue(const Tensor& piece, const TargetTraits& traits)
    : traits_(&traits), piece_(piece), original_(traits.estimate(piece)) {}

bool CandidateQueue::promising(const Tensor& program) const {
  return traits_->estimate(program) <= traits_->promising * original_;
}

double CandidateQueue::best_estimate() const {
  return waiting_.empty() ? 1 : 1 / std::ranges::min(std::views::transform(waiting_, &Entry::cost));
}

void CandidateQueue::add(std::vector<Mutant> mutants) {
  for (Mutant& mutant : mutants) {
    const double cost = traits_->estimate(mutant.program) / original_;
    if (cost > traits_->promising || only_reshapes(mutant.program, *piece_) ||
        !costs_.insert(cost).second)
      continue;
    const Digest kind = kind_of(mutant.program);
    waiting_.emplace_back(std::move(mutant), kind, cost);
  }
}

double CandidateQueue::expected(const Entry& entry) const {
  if (errors_.contains(entry.kind)) return entry.cost * errors_.at(entry.kind);
  return entry.cost * kBenefit *
         (errors_.empty() ? 1 : std::min(std::ranges::min(std::views::values(errors_)), 1.2));
}

std::vector<Mutant> CandidateQueue::take(double to_beat, double least_saving) {
  std::vector<Mutant> taken;
  std::multiset<Digest> kinds;
  double bar = 1 / to_beat;
  const auto worth = [&](const Entry& entry) {
    return (bar - kDoubt * expected(entry)) * std::pow(kAfterAnother, taken.size()) *
           std::pow(kAfterItsKind, kinds.count(entry.kind));
  };
  while (true) {
    const auto best = std::ranges::max_element(waiting_, {}, worth);
    if (best == waiting_.end() || worth(*best) < least_saving) return taken;
    bar = std::min(bar, traits_->spread * expected(*best));
    kinds.insert(best->kind);
    taken.push_back(std::move(best->mutant));
    waiting_.erase(best);
  }
}

void CandidateQueue::record(const Mutant& mutant, double speedup) {
  const double error = original_ / traits_->estimate(mutant.program) / std::max(speedup, 1e-3);
  double& least = errors_.try_emplace(kind_of(mutant.program), error).first->second;
  least = std::min(least, error);
}

}  // namespace tensormend
