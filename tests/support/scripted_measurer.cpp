#include "tests/support/scripted_measurer.h"

namespace tensormend::test {

void ScriptedMeasurer::run(std::span<const Request* const> requests, const Digest& /*batch*/,
                           const Deadline& /*deadline*/) {
  for (const Request* request : requests) {
    const native::Job& job = jobs.emplace_back(request->job);
    native::Numbers numbers;
    if (job.kind == "time") numbers = {ms(job)};
    if (job.kind == "race") numbers = native::numbers_of(won_by(speedup(job.label)));
    if (job.kind == "ways") {
      // The last variant of each task wins.
      native::VariantTimes times;
      for (const auto& variants : job.entries) times.emplace_back(variants.size(), 2).back() = 1;
      numbers = native::numbers_of(times);
    }
    record(*request, numbers, !busy);
  }
}

Race ScriptedMeasurer::race(Candidate& first, Candidate& second, const Feed& /*feed*/,
                            const TrialRules& /*rules*/) {
  return &first == &second ? won_by(1) : whole(first, second);
}

}  // namespace tensormend::test
