#include "optimizer/validate/validator.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "mutant_generator/bilinear.h"
#include "onnx_io/export.h"
#include "onnx_io/quantization.h"
#include "onnx_io/randomness.h"
#include "onnx_io/sensitivity.h"
#include "optimizer/cleanup/changed_parts.h"
#include "optimizer/reference/conditioning.h"

namespace tensormend {
namespace {

constexpr double kShareOfTolerance = 0.6;
/// Two sessions of one model can differ by this much, through where their memory lies.
constexpr double kLeastDifference = 0.03;
/// A plan can always fall back on the original itself, so it gets less doubt.
constexpr double kLeastLossOfAPlan = 0.01;
/// A run of a tiny model is mostly overhead, which varies by this much.
constexpr double kLeastMs = 0.02;
/// A run that takes longer, in seconds, refills the caches in its first few percent.
constexpr double kLongRun = 0.1;
constexpr size_t kMostNodesToTime = 20'000;
/// What it takes to build, check and race a candidate, in loads and runs of the original.
constexpr double kLoadsInATrial = 4;
constexpr double kRunsInATrial = 20;

constexpr RaceRules kHeat{.min_rounds = 3,
                          .seconds = 1,
                          .hopeless_below = 0.95,
                          .settled_above = 1.08,
                          .precision = 0.01,
                          .warm = true};
constexpr RaceRules kFinal{.min_rounds = 3, .seconds = 1, .precision = 0.01, .warm = true};
constexpr RaceRules kCloseCall{.min_rounds = 7, .seconds = 3, .precision = 0.01, .warm = true};

/// Why agreement on these outputs would mean little. Empty if it would not.
std::string nothing_to_compare(const onnx_io::Model& model, std::span<const Array> outputs) {
  for (const auto& [port, output] : std::views::zip(model.graph.outputs, outputs)) {
    if (distance({&output, 1}, {&output, 1}).vacuous)
      return fmt::format("the output {:?} has no finite value", port.name);
  }
  return "";
}

Pace pace_of(const Race& race, const Candidate& candidate) {
  const bool has_kernels = !std::holds_alternative<onnx_io::Model>(candidate.artifact);
  const double least_loss =
      has_kernels ? kLeastLossOfAPlan : std::max(race.noise, kLeastDifference);
  if (race.speedup > 1 + std::max(race.noise, kLeastDifference)) return Pace::Faster;
  if (race.speedup > 1 + race.noise) return Pace::Ahead;
  const bool slower = race.speedup < 1 - least_loss && race.ms[1] - race.ms[0] > kLeastMs;
  return slower ? Pace::Slower : Pace::Level;
}

/// Whether more rounds might give another pace.
bool is_close_call(const Race& race, bool few_rounds) {
  const double noise = std::max(race.noise, few_rounds ? kLeastDifference : 0);
  return noise > kCloseCall.precision && std::abs(race.speedup - 1) < kLeastDifference + 2 * noise;
}

/// Returns whether a change of the odd batch items of `feed` changes an output element of `mutant`
/// in an item that it leaves unchanged in `original`.
bool mixes_batch_items(Session& original, Session& mutant, const Feed& feed) {
  const auto& [name, input] = *feed.begin();
  if (input.shape.size() < 3 || input.shape.front() < 2) return false;
  const int64_t item_count = input.shape.front();
  const int64_t item_size = input.size() / item_count;
  const Feed changed{{name, Array::generate(input.type, input.shape, [&](int64_t i) {
                        return i / item_size % 2 == 0 ? input.at(i) : 1 - 3 * input.at(i);
                      })}};
  const auto find_unchanged_items = [&](Session& session) {
    const Array before = session.run(feed).front();
    const Array after = session.run(changed).front();
    const size_t item_bytes = before.bytes.size() / item_count;
    return each(std::views::iota(0Z, item_count), [&](int64_t item) {
      return std::ranges::equal(before.bytes.subspan(item * item_bytes, item_bytes),
                                after.bytes.subspan(item * item_bytes, item_bytes));
    });
  };
  return find_unchanged_items(original) != find_unchanged_items(mutant);
}

std::string has_error(const Distance& error) {
  return fmt::format("has an error of {:.1e}", error.severity());
}

}  // namespace

Validator::Validator(const onnx_io::Model& original, TestInputs inputs, Measurer& measurer,
                     const Context& context)
    : model_(original),
      inputs_(std::move(inputs)),
      measurer_(measurer),
      context_(context),
      allowed_(kShareOfTolerance * context.options.tolerance),
      original_{original} {
  const auto phase = context.budget.enter(Phase::Reference);
  const Deadline clock(0);
  try {
    reference_ =
        Reference::of(original, context.runtime, inputs_, context.budget.seconds_for_a_run());
  } catch (const OrtError& error) {
    obstacle_ = error.what();
    refused_ = dynamic_cast<const TooSlow*>(&error) == nullptr;
    context.budget.reserve(0);
    return;
  }
  load_seconds_ = clock.elapsed();
  if (const std::string fault = nothing_to_compare(original, reference_.outputs); !fault.empty()) {
    if (std::ranges::any_of(std::views::values(inputs_.data), &Array::has_non_finite))
      throw InputError("on the data of --input {}, so nothing could be checked", fault);
    obstacle_ =
        fmt::format("on the test data {}; give real data with --input NAME=FILE.npy", fault);
  } else {
    check_.emplace(original, context.runtime, reference_, allowed_);
  }
  try {
    if (can_time()) {
      const Runner& runner = original_.load(context.runtime);
      const Deadline run(0);
      original_.error = distance(runner.run(feed()), reference_.outputs);
      run_seconds_ = run.elapsed();
      if (original_.too_large_to_race()) original_.runner.reset();
    }
  } catch (const OrtError& error) {
    obstacle_ = fmt::format("ONNX Runtime's own optimizations break it: {}", error.what());
  }
  context.budget.reserve(kLoadsInATrial * load_seconds_ + kRunsInATrial * run_seconds_);
}

bool Validator::quick_to_load() const { return model_.graph.nodes.size() <= kMostNodesToTime; }

bool Validator::sees_all_outputs() const {
  return std::ranges::all_of(reference_.outputs, &Array::numeric);
}

bool Validator::passes_as_deployed() const {
  return original_.error &&
         (original_.error->within(allowed(Allowance::Plan)) || onnx_io::rounds_in_steps(model_));
}

bool Validator::has_time_for_another() const {
  return context_.budget.until(Phase::Kernels).remaining() >
         kLoadsInATrial * load_seconds_ + kRunsInATrial * run_seconds_;
}

double Validator::allowed(Allowance allowance) const {
  const double deployed = std::max(2 * original_.error.value_or(Distance()).severity(), allowed_);
  if (allowance == Allowance::Rewrites) return allowed_;
  return allowance == Allowance::Cleanups ? deployed
                                          : std::min(deployed, context_.options.tolerance);
}

OutputCheck& Validator::check() {
  if (!check_) throw InternalError("there is nothing to check with, because {}", obstacle_);
  if (!std::exchange(has_all_samples_, true)) {
    const auto phase = context_.budget.enter(Phase::Reference);
    check_->add_samples(inputs_, Deadline(context_.budget.seconds_for_a_run() / 2));
  }
  return *check_;
}

void Validator::add_feeds(std::span<const Feed> feeds) {
  const auto phase = context_.budget.enter(Phase::Reference);
  check().add_feeds(feeds, Deadline(context_.budget.seconds_for_a_run()));
}

size_t Validator::nodes_to_leave_alone(const onnx_io::Import& import) {
  // ONNX Runtime's own fusions are the first sign.
  if (!passes_as_deployed() || original_.error.value_or(Distance()).within(allowed_ / 6) ||
      onnx_io::rounds_in_steps(model_))
    return 0;
  const auto phase = context_.budget.enter(Phase::Reference);
  const size_t count = amplified_nodes(import, context_.runtime, reference_, allowed_ / 2,
                                       Deadline(context_.budget.seconds_for_a_run()));
  ill_conditioned_ = count > 0;
  return count;
}

Judgement Validator::judge(Candidate& candidate, Candidate* incumbent, Allowance allowance,
                           Stakes stakes) try {
  const auto phase = context_.budget.enter(Phase::Validation);
  OutputCheck& samples = &candidate == &original_ && check_ ? *check_ : check();
  samples.accept_deployed((allowance == Allowance::Original || ill_conditioned_) &&
                          passes_as_deployed());
  const bool long_runs = run_seconds_ > kLongRun;
  const auto try_out = [&](RaceRules rules) {
    rules.warm_each_round = !long_runs;
    const TrialRules trial{allowed(allowance), rules, context_.budget.seconds_for_a_race()};
    return measurer_.try_out(candidate, incumbent, samples, trial);
  };
  std::optional<Race> race = try_out(stakes == Stakes::Heat ? kHeat : kFinal);
  Distance error = candidate.error.value_or(Distance());
  if (!error.within(allowed(allowance))) {
    context_.observer.detail("A candidate " + has_error(error));
    return {.fault = has_error(error), .error = error};
  }
  if (allowance == Allowance::Cleanups && &candidate != &original_ && !error.within(allowed_)) {
    error = error_unoptimized(std::get<onnx_io::Model>(candidate.artifact), samples);
    if (!error.within(allowed_)) return {.fault = has_error(error), .error = error};
  }
  if (!race) return {.error = error};
  // A busy moment must not decide a final.
  const bool lost = stakes == Stakes::Final && pace_of(*race, candidate) == Pace::Slower;
  if (incumbent != &candidate && (lost || is_close_call(*race, long_runs)) &&
      context_.budget.remaining() > kRunsInATrial * run_seconds_ + kCloseCall.seconds) {
    race = try_out(kCloseCall).value_or(*race);
  }
  context_.observer.detail(
      fmt::format("Error {:.1e}; {:.2f} ms to {:.2f} ms, {:.3f}x give or take {:.3f}", error.norm,
                  race->ms[0], race->ms[1], race->speedup, race->noise));
  return {.error = error, .race = race, .pace = pace_of(*race, candidate)};
} catch (const OrtError& error) {
  return {fmt::format("fails on ONNX Runtime: {}", error.what()), error.what()};
}

bool Validator::passes_all_samples(Candidate& candidate, Allowance allowance) {
  OutputCheck& samples = check();
  samples.accept_deployed((allowance == Allowance::Original || ill_conditioned_) &&
                          passes_as_deployed());
  return samples.error_of(candidate.load(context_.runtime).run).within(allowed(allowance));
}

bool Validator::passes_here(Candidate candidate) try {
  const auto phase = context_.budget.enter(Phase::Validation);
  return passes_all_samples(candidate, Allowance::Plan);
} catch (const OrtError&) {
  return false;
}

bool Validator::agrees_here(Candidate candidate, Allowance allowance) try {
  const auto phase = context_.budget.enter(Phase::Validation);
  const std::vector<Array> outputs = candidate.load(context_.runtime).run(feed());
  return distance(outputs, reference_.outputs).within(allowed_) ||
         passes_all_samples(candidate, allowance);
} catch (const OrtError&) {
  return false;
}

Distance Validator::error_unoptimized(const onnx_io::Model& model, OutputCheck& check) const {
  Session session(context_.runtime, onnx_io::with_fixed_seeds(model), Session::Mode::Reference);
  return check.error_of([&](const Feed& feed) { return session.run(feed); });
}

Distance Validator::error_at_other_shapes(const onnx_io::Model& model) const {
  if (!is_dynamic(model)) return {};
  std::optional<OutputCheck> elsewhere;
  try {
    elsewhere.emplace(model_, context_.runtime,
                      Reference::of(model_, context_.runtime, inputs_.at_other_shapes(model_),
                                    context_.budget.seconds_for_a_run() / 2),
                      allowed_);
  } catch (const OrtError&) {
    return {};  // Not every shape is a valid one.
  }
  return error_unoptimized(model, *elsewhere);
}

Judgement Validator::judge_cleanups(const onnx_io::Model& before, const onnx_io::Model& after) try {
  Distance error;
  if (check_) {
    // A result that runs here gets the other samples itself.
    const bool runs_here = can_time() && measurer_.has_device() && !measurer_.series();
    error = error_unoptimized(after, runs_here ? *check_ : check());
    error = std::ranges::max(error, error_at_other_shapes(after), {}, &Distance::severity);
  } else {
    error = error_of_changed_parts(before, after, inputs_.shapes(), context_.runtime,
                                   context_.budget.seconds_for_a_run());
  }
  if (error.within(allowed_)) return {.error = error};
  return {check_ ? has_error(error) : "has a part that " + has_error(error)};
} catch (const OrtError& error) {
  return {fmt::format(
      "{}: {}", check_ ? "fails on ONNX Runtime" : "has a changed part that cannot be checked",
      error.what())};
}

double Validator::rounding_error(const onnx_io::Import& import, const Replacement& mutant,
                                 onnx_io::DerivedWeights& weights) {
  if (!mutant.is_permitted(import)) return HUGE_VAL;
  const auto [entry, is_new] = rounding_errors_.try_emplace(mutant.program->digest, HUGE_VAL);
  if (!is_new) return entry->second;
  const auto phase = context_.budget.enter(Phase::Validation);
  if (mixes_unlike_weights(mutant.program, std::ref(weights))) return entry->second;
  // A run of the whole brings other kinds of data.
  std::vector kinds{Floats::Normal};
  if (!can_run() || measurer_.series()) kinds.push_back(Floats::Pixels);
  try {
    const auto exported = [&](const Tensor& program) {
      const NamedTensor output{mutant.made ? "made " + program->digest.hex() : mutant.output,
                               program};
      return onnx_io::export_model({&output, 1}, import.model.opset(), std::ref(weights));
    };
    const onnx_io::Model piece =
        mutant.made ? exported(mutant.made) : onnx_io::excerpt(import, mutant.nodes);
    Session before(context_.runtime, piece, Session::Mode::Reference);
    Session after(context_.runtime, exported(mutant.program), Session::Mode::Reference);
    double worst = 0;
    for (const Floats floats : kinds) {
      const Feed feed = random_feed(piece, context_.options.seed, floats);
      worst = std::max(worst, distance(after.run(feed), before.run(feed)).severity());
    }
    if (onnx_io::mixes_positions(mutant.program) &&
        mixes_batch_items(before, after, random_feed(piece, context_.options.seed)))
      return entry->second;
    return entry->second = worst;
  } catch (const OrtError&) {
    return entry->second;
  } catch (const IrError&) {
    return entry->second;
  }
}

}  // namespace tensormend
