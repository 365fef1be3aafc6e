#include "optimizer/validate/validate.h"

#include <algorithm>
#include <utility>

#include "base/machine.h"
#include "onnx_io/sensitivity.h"
#include "onnx_io/write.h"
#include "optimizer/rules/text_rule.h"

namespace tensormend {
namespace {

/// An extraction with a wider gap to its bound has run out of time.
constexpr double kSmallGap = 0.02;
/// A challenger must differ from the best so far in this share of the model's time.
constexpr double kLeastChange = 0.03;

/// A rewrite that is withdrawn again keeps the later reason.
void withdraw(std::span<const Rewrite> rewrites, const std::string& reason, Decision& decision) {
  for (const Rewrite& rewrite : rewrites) {
    std::erase_if(decision.withdrawn,
                  [&](const Withdrawal& old) { return old.rewrite.is(rewrite); });
    decision.withdrawn.push_back({rewrite, reason});
  }
}

/// Makes `selection` the decision's, so that none of its rewrites counts as withdrawn.
void adopt(Selection selection, Decision& decision) {
  for (const Rewrite& kept : selection.rewrites()) {
    std::erase_if(decision.withdrawn, [&](const Withdrawal& old) { return old.rewrite.is(kept); });
  }
  decision.selection = std::move(selection);
}

/// The time of the pieces that `some` rewrites, and `others` not in the same way.
double ms_beyond(const Selection& some, const Selection& others) {
  const std::vector<Rewrite> theirs = others.rewrites();
  double ms = 0;
  for (const Rewrite& rewrite : some.rewrites())
    ms +=
        std::ranges::any_of(theirs, std::bind_front(&Rewrite::is, rewrite)) ? 0 : rewrite.ms_before;
  return ms;
}

}  // namespace

class Validation::Heats {
 public:
  Heats(Validation& owner, SearchSpace& space) : owner_(owner), space_(space) {}

  Finalist run() && {
    const std::vector<double>& margins = owner_.prepared_.traits.margins;
    decision_ = {.e_nodes = space_.gained()};
    try {
      // Without any race, a selection must promise more.
      try_margin(validator_.can_run() ? margins.front() : std::ranges::max(margins));
      for (size_t i = 1; races_ && i < margins.size() && has_room(); ++i) {
        if (!tried_.empty() && !has_time()) break;
        try_margin(margins[i]);
      }
    } catch (const OutOfTime&) {
      decision_.stop_reason = StopReason::TimeLimit;
    }
    decision_.stop_reason = std::max(decision_.stop_reason, space_.stop_reason());
    decision_.for_these_weights = !exclusions_.mutants.empty() || !exclusions_.rules.empty();
    adopt(std::move(best_), decision_);
    return {std::move(decision_), std::move(champion_)};
  }

 private:
  bool has_time() {
    if (validator_.has_time_for_another()) return true;
    decision_.stop_reason = StopReason::TimeLimit;
    return false;
  }

  /// Whether a challenger fits beside the champion, within 1 GB and six times the model.
  [[nodiscard]] bool has_room() const {
    const auto [now, peak] = memory_use();
    const auto model = 1e-6 * static_cast<double>(onnx_io::weight_bytes(import_.model));
    return !champion_ || now + (peak - memory_at_start_) < 1000 + 6 * model;
  }

  void try_margin(double margin) {
    do {
      const Selection selection = space_.select(margin, exclusions_);
      if (owner_.context_.options.extractor == Extractor::Ilp && selection.gap > kSmallGap)
        decision_.stop_reason = StopReason::TimeLimit;
      if (selection.empty() || !tried_.insert(selection.digest()).second) return;
      const double change = std::max(ms_beyond(selection, best_), ms_beyond(best_, selection));
      if (champion_ && change < kLeastChange * validator_.original_ms()) return;
      if (settle(selection)) return;
    } while (has_time());
  }

  /// False if it has excluded a part of the selection, so that another may be made.
  bool settle(const Selection& selection) try {
    Candidate candidate = owner_.target_.build(owner_.prepared_, selection, owner_.weights_);
    const double excess = static_cast<double>(candidate.bytes) - owner_.prepared_.traits.max_bytes;
    if (excess > 0) {
      constexpr double kLeastStep = 0.03;
      withdraw(selection.rewrites(), "the file would exceed --max-growth with it", decision_);
      exclusions_.max_megabytes =
          selection.megabytes - std::max(1e-6 * excess, kLeastStep * selection.megabytes);
      return false;
    }
    const auto rounds_badly = [&](double error) { return !validator_.rounds_well(error); };
    if (exclude_mutants(selection, rounds_badly, "its own rounding error exceeds the tolerance"))
      return false;
    if (races_) return challenge(selection, std::move(candidate));
    best_ = selection;
    champion_ = std::move(candidate);
    return true;
  } catch (const IrError& error) {
    blame(selection, 0, error.what());
    return false;
  }

  bool challenge(const Selection& selection, Candidate candidate) {
    const Judgement judged = validator_.judge(candidate, champion_ ? &*champion_ : &plain(),
                                              Allowance::Rewrites, Stakes::Heat);
    if (!judged.close_enough()) {
      if (!champion_ &&
          !validator_.judge(plain(), nullptr, Allowance::Rewrites, Stakes::Heat).close_enough()) {
        // The rewrites may be innocent, and the target may be able to mend the rest.
        best_ = selection;
        races_ = false;
        return true;
      }
      blame(selection, judged.failure.empty() ? 0.5 : 0, "with it the model " + judged.fault);
      return false;
    }
    if (judged.pace < (champion_ ? Pace::Ahead : Pace::Faster)) {
      withdraw(selection.rewrites(), "the whole model is no faster with it", decision_);
      return true;
    }
    withdraw(best_.rewrites(), "the whole model is faster without it", decision_);
    best_ = selection;
    champion_ = std::move(candidate);
    plain_.reset();
    return true;
  }

  /// Without rewrites.
  Candidate& plain() {
    if (plain_) return *plain_;
    const Prepared& prepared = owner_.prepared_;
    if (prepared.is_original && prepared.cleaned.changes.empty() && prepared.cleaned.skips.empty())
      return validator_.original();
    return plain_.emplace(owner_.target_.build(prepared, {}, owner_.weights_));
  }

  /// A rule has no check of its own, so the rules are the first suspects. After them come the
  /// mutants whose own error is at least `share` of the largest.
  void blame(const Selection& selection, double share, const std::string& reason) {
    for (const Rewrite& use : selection.rule_uses) exclusions_.rules.insert(use.name);
    withdraw(selection.rule_uses, reason, decision_);
    if (!selection.rule_uses.empty()) return;
    double worst = 0;
    for (const Replacement& mutant : selection.mutants) worst = std::max(worst, error_of(mutant));
    exclude_mutants(
        selection, [&](double error) { return share == 0 || error >= share * worst; }, reason);
  }

  /// Whether there is any whose rounding error is `guilty`.
  bool exclude_mutants(const Selection& selection, const auto& guilty, const std::string& reason) {
    const size_t before = exclusions_.mutants.size();
    for (const Replacement& mutant : selection.mutants) {
      if (!guilty(error_of(mutant))) continue;
      exclusions_.mutants.insert(mutant.program->digest);
      withdraw({&mutant.rewrite, 1}, reason, decision_);
    }
    return exclusions_.mutants.size() > before;
  }

  double error_of(const Replacement& mutant) {
    return validator_.rounding_error(import_, mutant, owner_.weights_);
  }

  Validation& owner_;
  SearchSpace& space_;
  Validator& validator_ = owner_.validator_;
  const onnx_io::Import& import_ = owner_.prepared_.import;
  bool races_ = validator_.can_run() && !owner_.measurer_.series();
  double memory_at_start_ = memory_use().now;

  std::set<Digest> tried_;
  Exclusions exclusions_;
  Decision decision_;
  Selection best_;
  std::optional<Candidate> champion_;
  std::optional<Candidate> plain_;
};

Validation::Validation(const Prepared& prepared, const Target& target, Validator& validator,
                       const Measurer& measurer, const Context& context)
    : prepared_(prepared),
      target_(target),
      validator_(validator),
      measurer_(measurer),
      context_(context),
      weights_(prepared.import) {}

Finalist Validation::select(SearchSpace& space, std::span<const PieceMutants> mutants) {
  const auto phase = context_.budget.enter(Phase::Validation);
  Finalist finalist = Heats(*this, space).run();
  Decision& decision = finalist.decision;
  decision.runners_up = runners_up(prepared_.import, mutants, decision.selection);
  decision.notes = measurer_.notes();
  for (const auto& rule : context_.options.rules) {
    const auto is_it = [&](const Rewrite& rewrite) { return rewrite.name == rule->name; };
    if (context_.options.skips(rule->name) ||
        std::ranges::any_of(decision.selection.rule_uses, is_it) ||
        std::ranges::any_of(decision.withdrawn, is_it, &Withdrawal::rewrite))
      continue;
    decision.notes.push_back(fmt::format("The rule {} is not used, because {}.", rule->name,
                                         space.why_unused(rule->name)));
  }
  return finalist;
}

Validated Validation::deliver(Finalist finalist) {
  const auto phase = context_.budget.enter(Phase::Validation);
  Decision decision = finalist.decision;
  Delivery delivery = target_.deliver(prepared_, std::move(finalist), weights_, validator_);
  withdraw(decision.selection.rewrites(), delivery.objection, decision);
  adopt(delivery.selection, decision);

  if (delivery.out_of_time) decision.stop_reason = StopReason::TimeLimit;
  return {std::move(decision), std::move(delivery)};
}

std::optional<Validated> Validation::replay(Decision decision) {
  const bool had_rewrites = !decision.selection.empty();
  // Other weights may give the same architecture a sign or an integer to preserve.
  for (const auto& [name, program] : decision.selection.values) {
    if (!onnx_io::permits_rewrite(prepared_.import.get_exactness(name), program))
      return std::nullopt;
  }
  for (const Replacement& mutant : decision.selection.mutants) {
    if (!validator_.rounds_well(validator_.rounding_error(prepared_.import, mutant, weights_)))
      return std::nullopt;
  }
  Validated result = deliver({std::move(decision)});
  // Another machine has had no heat, so its first word on a decision is the last.
  const bool lost = had_rewrites && result.decision.selection.empty();
  const bool tuned = result.delivery.facts.tuning.seconds > 0;
  if (lost && !tuned && !measurer_.series() && validator_.has_time_for_another())
    return std::nullopt;
  if (!result.decision.selection.empty() && !measurer_.series())
    result.decision.notes.emplace_back(
        "An earlier search of this architecture found the rewrites.");
  return result;
}

}  // namespace tensormend
