#include "optimizer/prepare/sparing.h"

#include <algorithm>

#include "onnx_io/write.h"
#include "optimizer/prepare/dynamic_import.h"
#include "optimizer/reference/observed_shapes.h"
#include "optimizer/skip/skip_work.h"

namespace tensormend {
namespace {

/// The test data may have no padding. So packing that covers this share of the work need only not
/// lose, and less must win.
constexpr double kMostOfTheWork = 0.5;
/// What packing may cost on such data.
constexpr double kLeastSpeedup = 0.95;
/// Reading a mask costs each call, the smallest too. So such a win must be one of these.
constexpr double kClearSpeedup = 1.1;
constexpr double kClearSavingMs = 2;

/// The feed with about half of each sequence padded on the right, and with padding on the left and
/// holes. `masks` are inputs [sequences, positions].
std::vector<Feed> padded_versions(const Feed& feed, std::span<const std::string> masks) {
  std::vector<Feed> feeds(masks.empty() ? 0 : 2, feed);
  for (const std::string& name : masks) {
    const Array& mask = feed.at(name);
    const int64_t length = mask.shape.back();
    feeds[0][name] = Array::generate(mask.type, mask.shape, [&](int64_t i) {
      return 5 * (i % length) <= (3 - i / length % 2) * length ? mask.at(i) : 0;
    });
    feeds[1][name] = Array::generate(mask.type, mask.shape, [&](int64_t i) {
      return 3 * (i % length) < length || i % 5 == 3 ? 0 : mask.at(i);
    });
  }
  return feeds;
}

/// Empty if the last of its rewrites is to be kept.
std::string objection_to(Rewrite& rewrite, Candidate& candidate, Candidate& incumbent,
                         const Source& source, Validator& validator) {
  if (static_cast<double>(file_bytes(std::get<onnx_io::Model>(candidate.artifact))) >
      source.max_bytes)
    return "the file would exceed --max-growth with it";
  const Judgement judged =
      validator.judge(candidate, &incumbent, Allowance::Cleanups, Stakes::Heat);
  if (!judged.close_enough()) return "with it the model " + judged.fault;
  const Race race = judged.race.value_or(Race());
  std::tie(rewrite.ms_before, rewrite.ms_after) = race.ms;
  const bool is_level = judged.pace != Pace::Slower;
  const bool wins = judged.pace == Pace::Faster &&
                    (race.speedup > kClearSpeedup || race.ms[0] - race.ms[1] > kClearSavingMs);
  const bool keeps = rewrite.name == kUnreadRows ? is_level
                     : rewrite.name == kPaddedTokens && rewrite.work_skipped >= kMostOfTheWork
                         ? is_level || race.speedup > kLeastSpeedup
                         : wins;
  return keeps ? "" : "the whole model is no faster with it";
}

}  // namespace

void spare_work(Cleaned& cleaned, const Source& source, Validator& validator,
                const Context& context) {
  const bool dynamic = is_dynamic(cleaned.model);
  std::vector<Skip> skips(std::from_range, kSkips);
  std::erase_if(skips, [&](const Skip& skip) {
    const bool branches = dynamic || skip.name != kUnreadRows;
    return context.options.skips(skip.name) || (branches && source.is_for_plan);
  });
  if (skips.empty() || cleaned.model.is_body || !validator.can_time() ||
      !may_skip_work(cleaned.model))
    return;
  const std::optional<onnx_io::Import> import =
      dynamic ? import_for_all_sizes(source, cleaned.model, validator, context)
                    .transform([](DynamicImport found) { return std::move(found.import); })
              : import_with_observed_shapes(cleaned.model, context.runtime, validator.feed());
  if (!import) return;

  const SkipAnalysis analysis(*import);
  std::vector<Skip> kept;
  std::optional<Candidate> best;
  for (const Skip& skip : skips) {
    std::vector<Skip> tried = kept;
    const bool replaces =
        std::erase_if(tried, [&](const Skip& one) { return one.name == skip.name; }) > 0;
    tried.push_back(skip);
    std::optional<Sparing> sparing;
    try {
      sparing = analysis.with(tried);
    } catch (const IrError& error) {
      context.observer.detail(fmt::format("No {}, since {}", skip.name, error.what()));
    }
    if (!sparing || context.budget.until(Phase::Search).passed()) continue;
    if (skip.name != kUnreadRows && cleaned.padded_feeds.empty()) {
      cleaned.padded_feeds = padded_versions(validator.feed(), analysis.mask_inputs());
      validator.add_feeds(cleaned.padded_feeds);
    }
    Candidate candidate{sparing->model};
    const std::string objection = objection_to(
        sparing->last, candidate, best ? *best : validator.original(), source, validator);
    if (!objection.empty()) {
      cleaned.withdrawn.push_back({sparing->last, objection});
      continue;
    }
    if (replaces) cleaned.skips.pop_back();
    cleaned.skips.push_back(sparing->last);
    cleaned.model = std::move(sparing->model);
    kept = std::move(tried);
    best = std::move(candidate);
  }
}

}  // namespace tensormend
