#include <algorithm>
#include <ranges>

#include "cli/pages/figures.h"
#include "cli/pages/pages.h"
#include "cli/summary.h"
#include "cli/words.h"
#include "optimizer/reference/test_inputs.h"

namespace tensormend::cli {
namespace {

/// Rewrites that differ only in their nodes.
struct Entry {
  Rewrite rewrite;
  std::string reason;  ///< Why they were withdrawn.
  std::vector<std::string> places;
};

void add(std::vector<Entry>& entries, const Rewrite& rewrite, const std::string& reason) {
  const auto key = [](const Rewrite& r) {
    return std::tie(r.name, r.parameters, r.piece, r.ms_before, r.ms_after, r.corrected);
  };
  const auto same = std::ranges::find_if(entries, [&](const Entry& entry) {
    return key(entry.rewrite) == key(rewrite) && entry.reason == reason;
  });
  Entry& entry = same == entries.end() ? entries.emplace_back(rewrite, reason) : *same;
  entry.places.push_back(fmt::to_string(fmt::join(rewrite.nodes, ", ")));
}

std::string proof_of(const Verdict& proof) {
  if (!proof.equal()) return "None: " + proof.reason;
  if (proof.samples == 0) return "Equal over the real numbers, by a proof that needs no samples.";
  return fmt::format(
      "Equal over the real numbers, for any weights. The output was cut into {} {}, and compared "
      "at "
      "{} in a finite field. The chance of a false match is at most {:.1e}.",
      proof.boxes, proof.boxes == 1 ? "box" : "boxes", counted(proof.samples, "position"),
      proof.failure_bound);
}

std::string correction_of(const Rewrite& rewrite) {
  if (rewrite.corrected_fraction == 0) return "None. It is right everywhere.";
  return fmt::format("The mutant is wrong on {} of the output, and {} is computed again.",
                     percent(rewrite.wrong_fraction), percent(rewrite.corrected_fraction));
}

/// Those that save most come first.
Html articles(std::vector<Entry> entries) {
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
    return (entry.rewrite.ms_after - entry.rewrite.ms_before) *
           static_cast<double>(entry.places.size());
  });
  Html all;
  for (const auto& [rewrite, reason, places] : entries) {
    const bool skips = !rewrite.argument.empty();
    const Html facts = fact_list(
        {{"Withdrawn", reason.empty() ? "" : fmt::format("Because {}.", reason)},
         {"Replaces", rewrite.piece},
         {"At", fmt::to_string(fmt::join(places, "; "))},
         {skips ? "Time of the model" : "Time alone",
          fmt::format("{} → {}", milliseconds(rewrite.ms_before), milliseconds(rewrite.ms_after))},
         {"Work", skips ? work_skipped_by(rewrite) + "." : ""},
         {"Correction",
          skips ? "None. It is wrong only where nothing reads." : correction_of(rewrite)},
         {"Proof", skips ? fmt::format("By {}.", rewrite.argument) : proof_of(rewrite.proof)},
         {"Input shapes", rewrite.range}});
    all += Html("<article><div><h3>{}, {}{}</h3>\n{}</div>\n{}</article>\n", rewrite.name,
                rewrite.parameters,
                places.size() == 1 ? "" : fmt::format(" ({} times)", places.size()), facts,
                skips ? Html() : fault_picture(rewrite.shape, rewrite.wrong, rewrite.corrected));
  }
  return all;
}

Html outcome_of(const Report& report) {
  std::vector<Fact> facts;
  if (const std::optional<Race>& race = report.race) {
    facts = {
        {"Speedup", fmt::format("{:.2f}x ± {:.2f}", race->speedup, race->noise)},
        {"Time", fmt::format("{} → {}", milliseconds(race->ms[0]), milliseconds(race->ms[1]))}};
  }
  facts.push_back(
      {"Error", report.checked ? fmt::format("{:.2g}", report.error.norm) : "unchecked"});
  facts.push_back({"Size", fmt::format("{} → {}", file_size(report.bytes_before),
                                       file_size(report.bytes_after))});
  Html outcome = headline(facts);
  for (const std::string& note : report.notes) outcome += Html("<p>{}</p>\n", note);
  return outcome;
}

/// The table and the list of rewrites are two measurements, so this says where they disagree.
Html layers_of_result(const Report& report) {
  constexpr double kNoise = 1.03;
  Html layers = layer_chart(report.layers, {"Before", report.plan ? "Plan" : "After"});
  if (layers.empty() || report.rewrites.empty()) return layers;
  if (report.plan) {
    return layers += Html(
               "<p>The first table is of ONNX Runtime. A rewrite's time alone is against the "
               "plan's own kernels for that piece, so it does not compare with that table.</p>\n");
  }
  std::vector<std::string> slower;
  for (const auto& [before, after] : std::views::zip(report.layers[0], report.layers[1])) {
    if (after.operators != before.operators && after.ms > kNoise * before.ms) {
      slower.push_back(before.name);
    }
  }
  if (!slower.empty()) {
    layers += Html("<p>Changed, and yet slower in this table: {}.</p>\n",
                   fmt::to_string(fmt::join(slower, "; ")));
  }
  return layers += Html(
             "<p>A rewrite's time alone can differ from its layer's. The profiler adds time for "
             "each kernel, and a rewrite has more kernels than what it replaces. A layer also "
             "holds the changes of layout beside it, and finds the caches as the layer before has "
             "left them. The speedup at the top has decided, and is from whole runs without the "
             "profiler.</p>\n");
}

std::string listed(const std::map<std::string, int>& counts) {
  const auto item = [](const auto& entry) {
    return fmt::format("{} {}", entry.second, entry.first);
  };
  return fmt::to_string(fmt::join(counts | std::views::transform(item), ", "));
}

Html circumstances_of(const Report& report) {
  const std::optional<PlanReport>& plan = report.plan;
  const std::string runtime =
      fmt::format("ONNX Runtime {}, {} provider, {}", report.runtime_version, report.provider,
                  counted(report.threads, "thread"));
  return fact_list(
      {{"Hardware", report.hardware},
       {"Baseline", plan && plan->remote ? "The plan without rewrites" : runtime},
       {"Plan", plan ? fmt::format("{} and {} for {}", counted(plan->kernels, "generated kernel"),
                                   counted(plan->library_calls, "library call"), plan->architecture)
                     : ""},
       {"Shapes", as_options(report.guarded_shapes)},
       {"Clean-ups", listed(report.cleanups)},
       {"Before", listed(report.operators_before)},
       {"After", plan ? "" : listed(report.operators_after)},
       {"Search", fmt::format("{:.0f} s, {} gained, {}", report.seconds,
                              counted(report.e_nodes, "e-node"), stop_reason_of(report))}});
}

}  // namespace

std::string to_html(const Report& report, std::string_view model) {
  std::vector<Entry> kept;
  std::vector<Entry> withdrawn;
  for (const Rewrite& rewrite : report.rewrites) add(kept, rewrite, "");
  for (const auto& [rewrite, reason] : report.withdrawn) add(withdrawn, rewrite, reason);

  Html body = outcome_of(report);
  body += section("Speedup by size", size_chart(report.sizes));
  body +=
      section("Rewrites", kept.empty() ? Html("<p>The result has none.</p>\n") : articles(kept));
  body += section("Time by layer", layers_of_result(report));
  body += section("Tried and withdrawn", articles(withdrawn));
  body += section("Summary", Html("<pre>{}</pre>\n", summarize(report)));
  body += section("The run", circumstances_of(report));
  return page(fmt::format("{}, {}", model, report.plan ? "compiled" : "optimized"), body);
}

}  // namespace tensormend::cli
