#pragma once

#include <cstdint>

#include "base/deadline.h"
#include "cache/database.h"
#include "mltp/verify/verify.h"

namespace tensormend {

/// The verifier, with its verdicts kept in the database. A pair whose proof would not end by the
/// deadline is undecided. Several threads may call it at once.
class Prover {
 public:
  Prover(Database& database, uint64_t seed, const Deadline& deadline)
      : database_(database), seed_(seed), deadline_(deadline) {}

  Verdict operator()(const Tensor& a, const Tensor& b) const;

  /// Whether the deadline now leaves a proof less than its usual budget.
  [[nodiscard]] bool is_hurried() const;

 private:
  Database& database_;
  uint64_t seed_;
  Deadline deadline_;
};

}  // namespace tensormend
