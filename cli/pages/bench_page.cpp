#include "cli/pages/figures.h"
#include "cli/pages/pages.h"
#include "cli/words.h"

namespace tensormend::cli {

std::string to_html(const BenchResult& result) {
  const Race& race = result.race;
  Html body = headline({{"Speedup of B", fmt::format("{:.2f}x ± {:.2f}", race.speedup, race.noise)},
                        {"A", milliseconds(race.ms[0])},
                        {"B", milliseconds(race.ms[1])},
                        {"Outputs", result.outputs_in_a_word()}});
  for (const std::string& finding : result.outputs.findings) body += Html("<p>{}</p>\n", finding);
  body += fact_list({{"A", result.files[0]},
                     {"B", result.files[1]},
                     {"Error", fmt::format("{:.2g} in the 2-norm, {:.2g} at its peak",
                                           result.error.norm, result.error.peak)},
                     {"Hardware", result.hardware},
                     {"Runtime", fmt::format("ONNX Runtime {}, {}", result.runtime_version,
                                             counted(result.threads, "thread"))}});
  body += section("Time by layer", layer_chart(result.layers, {"A", "B"}));
  return page(fmt::format("{} against {}", result.files[0], result.files[1]), body);
}

}  // namespace tensormend::cli
