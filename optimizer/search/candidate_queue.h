#pragma once

#include <map>
#include <set>
#include <vector>

#include "mutant_generator/generator.h"
#include "optimizer/search/target_traits.h"

namespace tensormend {

/// The mutants of one piece that wait for a race.
///
/// Estimates err alike for programs with the same operators, so each race corrects those of its
/// kind. A kind that has not raced yet gets the benefit of the doubt.
class CandidateQueue {
 public:
  CandidateQueue(const Tensor& piece, const TargetTraits& traits);

  /// Drops those that are not promising. Of those that tie, mostly mirror images, one is enough.
  void add(std::vector<Mutant> mutants);
  /// Those that are worth a race, the likeliest to win first. One is if it might save
  /// `least_saving` of the piece's time over the speedup `to_beat`. It must promise more for each
  /// that is taken before it, above all for those of its kind.
  std::vector<Mutant> take(double to_beat, double least_saving);
  void record(const Mutant& mutant, double speedup);

  /// By its estimate alone, the speedup of the cheapest that waits.
  [[nodiscard]] double best_estimate() const;
  [[nodiscard]] bool promising(const Tensor& program) const;

 private:
  struct Entry {
    Mutant mutant;
    Digest kind;
    double cost;  // as a share of the piece's
  };

  [[nodiscard]] double expected(const Entry& entry) const;

  const TargetTraits* traits_;
  Tensor piece_;
  double original_;
  std::vector<Entry> waiting_;
  std::set<double> costs_;
  std::map<Digest, double> errors_;  // by kind, the least ratio of a time to its estimate
};

}  // namespace tensormend
