#include "optimizer/search/prover.h"
#include "cache/table.h"
#include "optimizer/search/json_forms.h"

namespace tensormend {

namespace {

/// A search cannot wait as long for one proof as `verify` does.
constexpr double kMostOperations = 6e9;

double affordable_operations(const Deadline& deadline) {
  // What a slow core evaluates of each program in a second.
  constexpr double kOperationsPerSecond = 2e8;
  return kOperationsPerSecond * std::max(deadline.remaining(), 0.5);
}

}  // namespace

bool Prover::is_hurried() const { return affordable_operations(deadline_) < kMostOperations; }

Verdict Prover::operator()(const Tensor& a, const Tensor& b) const {
  const Table<Verdict> proofs{database_, "proof"};
  const Digest subject = a->digest.then(b->digest);
  if (std::optional<Verdict> stored = proofs.find(subject)) return std::move(*stored);
  VerifyOptions options{.seed = seed_};
  const bool hurried = is_hurried();
  options.budget.operations = std::min(affordable_operations(deadline_), kMostOperations);
  Verdict verdict = verify(a, b, options);
  if (!hurried || verdict.kind != Verdict::Kind::Undecided) proofs.store(subject, verdict);
  return verdict;
}

}  // namespace tensormend
