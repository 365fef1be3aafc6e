#include "optimizer/search/mutant_search.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "base/parallel.h"
#include "corrector/cheaper.h"
#include "optimizer/search/candidate_queue.h"
#include "optimizer/search/finds.h"
#include "optimizer/search/prover.h"

namespace tensormend {
namespace {

constexpr double kLeastRaceSeconds = 0.08;
constexpr double kMostRaceSeconds = 0.4;
constexpr size_t kBeam = 2;
/// A mutant of a mutant must promise this, which rules out those that only undo or reshape it.
constexpr double kLeastProgress = 0.985;
/// The fastest few go on, even if they lose a little: their views may cancel with a neighbour's.
constexpr double kWorthKeeping = 0.75;
constexpr double kWorthProving = 0.55;  ///< Of the leader's speed.
constexpr double kWorthBreeding = 0.65;
/// A race ends early for a mutant that is under this share of the best speedup so far.
constexpr double kOutclassed = 0.85;
/// A leader with this speedup takes its piece's place in races. That is quicker, and two mutants
/// are told apart better in turns than each against a third.
constexpr double kClearLead = 1.25;
/// A mutant with this share of the leader's speed is a close call, and races the leader itself.
constexpr double kCloseCall = 0.88;
/// A deep search races what might save this much less.
constexpr double kDeepSaving = 0.2;

/// The search within one piece. A mutant is raced as it is, which is the best that it could do.
/// Only one that then leads is verified, and raced again with its correction if it needs one.
class PieceSearch {
 public:
  PieceSearch(PieceGroup group, const TargetTraits& traits, const Options& options)
      : result{std::move(group)},
        piece_(result.group.program),
        time_(traits.estimate(piece_)),
        traits_(&traits),
        skipped_(chain(options.skip, traits.futile_families)),
        queue_(piece_, traits) {}

  /// The estimated time of one of the group's pieces, and of all.
  [[nodiscard]] double time() const { return time_; }
  [[nodiscard]] double weight() const {
    return time_ * static_cast<double>(result.group.pieces.size());
  }
  [[nodiscard]] const ProvedMutant* leader() const {
    const auto found =
        std::ranges::find_if(field_, [](const ProvedMutant& one) { return one.proof.equal(); });
    return found == field_.end() ? nullptr : &*found;
  }
  [[nodiscard]] double best() const {
    return leader() == nullptr ? 1 : std::max(leader()->race.speedup, 1.0);
  }

  /// What it may be expected to reach. Before any race, half of what the estimates say.
  [[nodiscard]] double prospect() const {
    if (result.raced == 0) return queue_.best_estimate() / 2;
    return corrected_.empty() ? best() : std::max(best(), corrected_.front().race.speedup / 2);
  }

  /// The nodes that compute just what its first piece does. None if a rule has made that.
  [[nodiscard]] std::span<const size_t> nodes() const {
    const Piece& piece = result.group.pieces.front();
    return piece.rule.empty() ? piece.nodes : std::span<const size_t>();
  }
  /// Those of the model's own, which come first.
  [[nodiscard]] std::span<const Piece> pieces() const {
    const std::vector<Piece>& all = result.group.pieces;
    return {all.begin(),
            std::ranges::find_if(all, [](const Piece& one) { return !one.rule.empty(); })};
  }

  void propose(const Effort& effort) {
    std::vector<Mutant> mutants = generate_mutants(piece_, skipped_, effort);
    result.proposed = mutants.size();
    queue_.add(std::move(mutants));
  }

  /// The next round's: the leaders' corrections, close calls, and what might save `least_saving` of
  /// the piece.
  std::vector<ProvedMutant> entrants(double least_saving) {
    std::vector<ProvedMutant> all = std::exchange(corrected_, {});
    for (const Mutant& mutant : queue_.take(std::max(best(), covered), least_saving))
      all.push_back({mutant, {mutant.program}});
    if (best() < std::max(kClearLead, covered) || (1 - kCloseCall) / best() < least_saving)
      return all;
    for (const ProvedMutant& one : field_ | std::views::take(traits_->kept)) {
      if (&one != leader() && one.race.speedup > kCloseCall * best() &&
          !met_a_leader_.contains(one.correction.program->digest))
        all.push_back(one);
    }
    return all;
  }

  /// `race` is against the piece, or else against a `leader` with that race of its own.
  void record(ProvedMutant entrant, const Race& race, const std::optional<Race>& leader) {
    const Tensor program = entrant.correction.program;
    entrant.race = race;
    if (leader) {
      const double speedup = leader->speedup * race.speedup;
      entrant.race = {
          speedup, leader->speedup * race.noise, {leader->ms[0], leader->ms[0] / speedup}};
      met_a_leader_.insert(program->digest);
    }
    const bool again = std::erase_if(field_, [&](const ProvedMutant& old) {
                         return old.correction.program == program;
                       }) > 0;
    if (entrant.wrong.empty() && !again) {
      ++result.raced;
      queue_.record(entrant.mutant, entrant.race.speedup);
    }
    const auto slower = [&](const ProvedMutant& other) {
      return other.race.speedup < entrant.race.speedup;
    };
    const auto place = std::ranges::find_if(field_, slower);
    field_.insert(place, std::move(entrant));
  }

  /// The mutant that entrants race in the place of the piece, if any.
  std::optional<ProvedMutant> incumbent() {
    if (best() < kClearLead) return std::nullopt;
    met_a_leader_.insert(leader()->correction.program->digest);
    return *leader();
  }

  /// Queues the mutants of the leaders, and of those whose corrections are yet to race.
  void breed() {
    for (const ProvedMutant& parent : chain(corrected_, field_ | std::views::take(kBeam))) {
      if (parent.race.speedup < kWorthBreeding * covered ||
          !parents_.insert(parent.mutant.program->digest).second)
        continue;
      std::vector<Mutant> children = mutate_again(parent.mutant, skipped_);
      result.proposed += children.size();
      const double bar = kLeastProgress * traits_->estimate(parent.mutant.program);
      std::erase_if(children,
                    [&](const Mutant& child) { return traits_->estimate(child.program) > bar; });
      for (const Mutant& child : children) inherited_[child.program->digest] = parent.wrong;
      queue_.add(std::move(children));
    }
  }

  /// Verifies until the first `count` that are worth keeping are proved. Those that turn out wrong
  /// leave the field, and come back corrected if there is `another_round`.
  void verify(size_t count, const Prover& prove, bool another_round, const Deadline& deadline) {
    size_t mended = 0;
    for (size_t i = 0; i < std::min(count, field_.size());) {
      ProvedMutant& entrant = field_[i];
      if (entrant.race.speedup < std::max(kWorthKeeping * covered, kWorthProving * best())) return;
      // A correction makes a proof long, so only the leader and one more get theirs.
      if (i >= kBeam && !entrant.wrong.empty() && !entrant.proof.equal()) return;
      if (!entrant.proof.equal() && deadline.passed()) {
        result.cut_short = true;
        return;
      }
      if (!entrant.proof.equal()) entrant.proof = verdict_on(entrant, prove);
      if (entrant.proof.equal()) {
        ++i;
        continue;
      }
      result.cut_short |= entrant.proof.kind == Verdict::Kind::Undecided && prove.is_hurried();
      if (another_round && entrant.wrong.empty() && mended++ < kBeam) mend(entrant);
      field_.erase(field_.begin() + static_cast<ptrdiff_t>(i));
    }
  }

  PieceMutants finish() && {
    std::erase_if(field_, [](const ProvedMutant& one) { return !one.proof.equal(); });
    result.fastest.assign_range(field_ | std::views::take(traits_->kept));
    return std::move(result);
  }

  PieceMutants result;
  /// The speedup that its mutants need to match those of a larger piece around it.
  double covered = 1;

 private:
  /// The child of a wrong mutant is taken to be wrong in the same boxes. If it is in others too,
  /// its correction fails its proof.
  Verdict verdict_on(const ProvedMutant& entrant, const Prover& prove) {
    const std::vector<Box>& inherited = inherited_[entrant.correction.program->digest];
    if (!inherited.empty()) return {.kind = Verdict::Kind::Differs, .wrong = inherited};
    return prove(piece_, entrant.correction.program);
  }

  void mend(const ProvedMutant& entrant) {
    const std::vector<Box>& wrong = entrant.proof.wrong;
    if (wrong.empty() || std::ranges::contains(skipped_, std::string_view("partial"))) return;
    const Tensor& program = entrant.mutant.program;
    const Correction plain = correct(piece_, program, wrong);
    if (plain.program == piece_) return;
    for (const Correction& correction :
         chain(std::vector{plain}, cheaper_corrections(piece_, program, plain))) {
      if (queue_.promising(correction.program))
        corrected_.push_back({entrant.mutant, correction, wrong, entrant.race});
    }
  }

  Tensor piece_;
  double time_;
  const TargetTraits* traits_;
  std::vector<std::string> skipped_;
  CandidateQueue queue_;
  std::vector<ProvedMutant> field_;  // the fastest first, proved or not
  std::vector<ProvedMutant> corrected_;
  std::set<Digest> parents_;
  std::map<Digest, std::vector<Box>> inherited_;  // where the parent of a mutant is wrong
  std::set<Digest> met_a_leader_;
};

void find_covered(std::span<PieceSearch> searches, size_t nodes) {
  /// What the rest of a larger piece might gain by mutants of its own.
  constexpr double kSpeedupOfTheRest = 3;
  std::vector<std::vector<std::pair<const Piece*, const PieceSearch*>>> around(nodes);
  for (const PieceSearch& search : searches) {
    for (const Piece& piece : search.pieces()) {
      for (const size_t node : piece.nodes) around[node].emplace_back(&piece, &search);
    }
  }
  for (PieceSearch& search : searches) {
    search.covered = search.pieces().empty() ? 1 : HUGE_VAL;
    for (const Piece& piece : search.pieces()) {
      double needed = 1;
      for (const auto& [other, its] : around[piece.nodes.front()]) {
        if (other == &piece || !std::ranges::includes(other->nodes, piece.nodes)) continue;
        const double after = its->time() / its->prospect();
        const double rest = (its->time() - search.time()) / kSpeedupOfTheRest;
        if (its->prospect() > 1)
          needed = std::max(needed, search.time() / std::max(after - rest, after / 4));
      }
      search.covered = std::min(search.covered, needed);
    }
  }
}

/// The model's estimated time with the leaders so far. Pieces overlap, so a node counts once.
double estimated_time(const CostCache& costs, std::span<const PieceSearch> searches) {
  std::vector<double> speedups(costs.import.lowerings.size(), 1);
  for (const PieceSearch& search : searches) {
    for (const Piece& piece : search.pieces()) {
      for (const size_t node : piece.nodes)
        speedups[node] = std::max(speedups[node], search.best());
    }
  }
  double total = 0;
  for (const auto& [lowering, speedup] : std::views::zip(costs.import.lowerings, speedups))
    total += lowering ? costs.traits.estimate(lowering) / speedup : 0;
  return total;
}

std::string label_of(const ProvedMutant& entrant) {
  const Correction& correction = entrant.correction;
  const std::string form = correction.form.empty() ? "corrected" : correction.form;
  return fmt::format("{}, {}{}", entrant.mutant.family, entrant.mutant.parameters,
                     correction.regions.empty() ? "" : ", " + form);
}

/// One batch of races. Without `fresh` it has only corrections.
void race_entrants(std::span<PieceSearch> searches, bool fresh, CostCache& costs,
                   const Context& context) {
  find_covered(searches, costs.import.lowerings.size());
  const double total = estimated_time(costs, searches);
  const double least = fresh ? costs.traits.least_saving * total *
                                   (context.options.depth() > kDefaultDepth ? kDeepSaving : 1)
                             : HUGE_VAL;
  std::vector<std::tuple<PieceSearch*, ProvedMutant, std::optional<Race>>> entrants;
  std::vector<CostCache::Contest> contests;
  for (PieceSearch& search : searches) {
    const Piece& piece = search.result.group.pieces.front();
    const std::optional<ProvedMutant> incumbent = search.incumbent();
    const double share = search.weight() / std::max(search.best(), search.covered) / total;
    const double seconds =
        std::clamp(share * costs.traits.seconds_to_race, kLeastRaceSeconds, kMostRaceSeconds);
    const Tensor unmutated = search.nodes().empty() ? search.result.group.program : nullptr;
    for (ProvedMutant& entrant : search.entrants(least / search.weight())) {
      contests.push_back({search.nodes(), incumbent ? incumbent->correction.program : unmutated,
                          entrant.correction.program, kOutclassed * (incumbent ? 1 : search.best()),
                          seconds, describe(costs.import, piece) + " by " + label_of(entrant)});
      entrants.emplace_back(&search, std::move(entrant),
                            incumbent ? std::optional(incumbent->race) : std::nullopt);
    }
  }
  // A leader may have its correction and its proof in the time of the next phase.
  const Deadline deadline = context.budget.until(fresh ? Phase::Search : Phase::Rules);
  const std::vector<std::optional<Race>> races = costs.race(contests, deadline);
  for (const auto& [entry, contest, race] : std::views::zip(entrants, contests, races)) {
    auto& [search, entrant, leader] = entry;
    search->result.cut_short |= !race && deadline.passed();
    if (!race) continue;
    context.observer.detail(
        fmt::format("{}: {:.2f}x{}", contest.label, race->speedup, leader ? " the leader" : ""));
    search->record(std::move(entrant), *race, leader);
  }
}

}  // namespace

double ProvedMutant::wrong_fraction() const {
  return static_cast<double>(volume(wrong)) / size_of(mutant.program->shape);
}

std::vector<PieceMutants> search_mutants(std::vector<PieceGroup> groups, CostCache& costs,
                                         const Context& context) {
  if (context.options.skips("mutants")) return {};
  const auto phase = context.budget.enter(Phase::Search);
  const Deadline to_search = context.budget.until(Phase::Search);
  const Deadline to_prove = context.budget.until(Phase::Rules);
  const Prover prove(context.database, context.options.seed, to_prove);
  std::vector<PieceSearch> searches;
  for (PieceGroup& group : groups)
    searches.emplace_back(std::move(group), costs.traits, context.options);
  std::ranges::stable_sort(searches, std::greater(), &PieceSearch::weight);
  const auto for_each_piece = [&](const auto& work) {
    in_parallel(searches.size(), [&](size_t i) { work(searches[i]); });
  };

  const int depth = context.options.depth();
  const Finds finds(context.database, native::target_name(costs.traits.build, costs.traits.device));
  const Deadline to_propose = to_search.share(0.5);
  for_each_piece([&](PieceSearch& search) {
    search.result.cut_short = to_propose.passed();
    if (!search.result.cut_short)
      search.propose({depth, finds.recall(search.result.group.program)});
  });
  const int rounds = costs.traits.rounds + depth - kDefaultDepth;
  for (int round = 1; round <= rounds; ++round) {
    context.budget.show(static_cast<double>(round) / (rounds + 1));
    race_entrants(searches, true, costs, context);
    for_each_piece([&](PieceSearch& search) {
      search.verify(1, prove, true, to_prove);
      if (round < rounds && !to_search.passed()) search.breed();
    });
  }
  race_entrants(searches, false, costs, context);
  for_each_piece([&](PieceSearch& search) { search.verify(1, prove, false, to_prove); });
  for_each_piece(
      [&](PieceSearch& search) { search.verify(costs.traits.kept, prove, false, to_search); });

  std::vector<PieceMutants> found;
  for (PieceSearch& search : searches) {
    if (depth > kDefaultDepth && search.best() > 1)
      finds.remember(search.result.group.program, search.leader()->mutant);
    if (search.result.proposed > 0 || search.result.cut_short)
      found.push_back(std::move(search).finish());
  }
  return found;
}

}  // namespace tensormend
