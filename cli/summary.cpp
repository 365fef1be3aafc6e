#include "cli/summary.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "cli/words.h"
#include "optimizer/reference/test_inputs.h"

namespace tensormend::cli {
namespace {

/// One entry for each kind of rewrite, the one that saves most first.
std::string list_rewrites(std::span<const Rewrite> rewrites) {
  std::vector<std::pair<Rewrite, size_t>> kinds;
  for (const Rewrite& rewrite : rewrites) {
    const auto same = std::ranges::find_if(kinds, [&](const auto& kind) {
      return kind.first.piece == rewrite.piece && kind.first.parameters == rewrite.parameters &&
             kind.first.ms_before == rewrite.ms_before;
    });
    ++(same == kinds.end() ? kinds.emplace_back(rewrite, 0) : *same).second;
  }
  std::ranges::stable_sort(kinds, {}, [](const auto& kind) {
    return (kind.first.ms_after - kind.first.ms_before) * static_cast<double>(kind.second);
  });
  std::string text;
  for (const auto& [rewrite, count] : kinds) {
    if (!rewrite.argument.empty()) {
      text += fmt::format("  {}\n    {}, {}: {}\n    proved by {}\n", rewrite.piece, rewrite.name,
                          rewrite.parameters, work_skipped_by(rewrite), rewrite.argument);
      continue;
    }
    text += fmt::format(
        "  {}{}\n    {}, {}: {} -> {}, {}\n", rewrite.piece,
        count == 1 ? "" : fmt::format(", {} times", count), rewrite.name, rewrite.parameters,
        milliseconds(rewrite.ms_before), milliseconds(rewrite.ms_after),
        rewrite.corrected_fraction == 0 ? "nothing to correct"
                                        : percent(rewrite.corrected_fraction) + " corrected");
    if (!rewrite.range.empty()) text += fmt::format("    proved for {}\n", rewrite.range);
  }
  return text;
}

/// Nothing if no count changed.
std::string operator_table(const Report& report) {
  if (report.operators_before == report.operators_after) return "";
  std::map<std::string, std::array<int, 2>> rows;
  std::array<int, 2> total{};
  for (const size_t side : {0, 1}) {
    for (const auto& [type, count] : side == 0 ? report.operators_before : report.operators_after) {
      total[side] += rows[type][side] = count;
    }
  }
  const auto row = [](std::string_view name, const auto& before, const auto& after) {
    return fmt::format("{:<24} {:>7} {:>7}\n", name, before, after);
  };
  std::string text = row("Operator", "Before", "After");
  for (const auto& [type, counts] : rows) text += row(type, counts[0], counts[1]);
  return text + row("All", total[0], total[1]);
}

std::string kernels_line(const PlanReport& plan) {
  const std::string kernels = counted(plan.kernels, "generated kernel");
  if (const std::optional<LibraryReport>& library = plan.library) {
    if (library->parts == 0) return fmt::format("Code   {} has no kernels\n", library->file);
    return fmt::format("Code   {}, {}: {} in {}, for {}\n", library->file,
                       file_size(library->bytes), kernels, counted(library->parts, "part"),
                       fmt::join(library->architectures, " and "));
  }
  return fmt::format(
      "Plan   {} and {} for {}, in an arena of {}\n", kernels,
      counted(plan.library_calls, plan.target == "cpu" ? "oneDNN call" : "cuDNN or cuBLAS call"),
      plan.architecture + (plan.tf32 ? " with TF32" : ""), file_size(plan.arena_bytes));
}

std::string plan_lines(const PlanReport& plan) {
  std::string text = kernels_line(plan);
  if (plan.target != "cpu") return text;
  if (plan.fallback_operators.empty())
    return text + (plan.library ? "       Each operator has a kernel\n"
                                : "       No operator needs ONNX Runtime\n");
  std::vector<std::string> operators;
  for (const auto& [type, count] : plan.fallback_operators)
    operators.push_back(fmt::format("{} {}", count, type));
  return text + fmt::format("       ONNX Runtime runs {}{}\n", fmt::join(operators, ", "),
                            plan.fallback_share
                                ? fmt::format(", in {} of the time", percent(*plan.fallback_share))
                                : "");
}

/// With the phases that took a second or more.
std::string phases_line(const Report& report) {
  std::vector<std::string> parts;
  for (const auto& [phase, seconds] : report.phases) {
    if (seconds >= 1) parts.push_back(fmt::format("{} {:.0f}", phase, seconds));
  }
  if (parts.empty()) return "";
  return fmt::format("Took   {:.0f} s: {}\n", report.seconds, fmt::join(parts, ", "));
}

std::string time_line(const Report& report, const Race& race) {
  const std::optional<PlanReport>& plan = report.plan;
  std::string baseline =
      fmt::format("{} ONNX Runtime {} with {}", plan && !plan->library ? "against" : "on",
                  report.runtime_version, counted(report.threads, "thread"));
  if (plan && plan->target != "cpu") baseline += " of the CPU";
  if (plan && plan->remote) {
    if (report.rewrites.empty())
      return fmt::format("Time   {} on {}\n", milliseconds(race.ms[1]), report.hardware);
    baseline = "against the plan without rewrites, on " + report.hardware;
  }
  return fmt::format("Time   {} -> {}, {:.2f}x give or take {:.2f}, {}\n", milliseconds(race.ms[0]),
                     milliseconds(race.ms[1]), race.speedup, race.noise, baseline);
}

/// For the sizes that the user has named, but for the first, which has the line above.
std::string size_lines(const Report& report) {
  std::string text;
  for (const auto& [shapes, named, race] : std::views::drop(report.sizes, 1)) {
    if (!named) continue;
    text += fmt::format("       {} -> {}, {:.2f}x give or take {:.2f}, at {}\n",
                        milliseconds(race.ms[0]), milliseconds(race.ms[1]), race.speedup,
                        race.noise, describe_size(shapes));
  }
  return text;
}

}  // namespace

std::string summarize(const Report& report) {
  std::string text;
  for (const std::string& note : report.notes) text += note + "\n";
  if (!report.plan) text += operator_table(report);
  if (!report.rewrites.empty()) {
    text += fmt::format("Rewrote {}, each proved equal:\n{}",
                        counted(report.rewrites.size(), "piece"), list_rewrites(report.rewrites));
  } else if (report.plan) {
    if (report.plan->measured) text += "No rewrite made the kernels measurably faster.\n";
  } else if (report.cleanups.empty()) {
    text += "Nothing was gained, so the model is unchanged.\n";
  } else {
    text += "The model is cleaned up. No mutant made it measurably faster.\n";
  }
  if (!report.guarded_shapes.empty()) {
    text += fmt::format("The rewrites run at {}. Other shapes take the original path.\n",
                        as_options(report.guarded_shapes));
  }
  if (!report.withdrawn.empty()) {
    text += fmt::format("Tried and withdrew {}; --report gives the reasons.\n",
                        counted(report.withdrawn.size(), "rewrite"));
  }
  if (report.stop_reason == StopReason::TimeLimit) {
    text += "The search met the time limit; more time may find more.\n";
  }
  if (report.plan) text += plan_lines(*report.plan);
  if (const auto& [seconds, measurements, failures, kernels] = report.tuning;
      seconds > 0 || kernels > 0) {
    text += fmt::format("Tuned  {}, {}\n", counted(kernels, "kernel"),
                        seconds > 0 ? fmt::format("after {} in {:.0f} s",
                                                  counted(measurements, "measurement"), seconds)
                                    : "from the database");
  }
  if (report.race) {
    text += time_line(report, *report.race) + size_lines(report);
    const auto [before, after] = report.error.from_unrounded;
    text += after == 0 ? fmt::format("Error  {:.2g} in the 2-norm, {:.2g} at its peak\n",
                                     report.error.norm, report.error.peak)
                       : fmt::format(
                             "Error  {:.2g} -> {:.2g} in the 2-norm, from the function "
                             "without its rounding steps\n",
                             before, after);
  }
  const bool derives = report.plan && report.plan->target == "cpu" && report.plan->weight_bytes > 0;
  text += fmt::format(
      "Size   {} -> {}{}\n", file_size(report.bytes_before), file_size(report.bytes_after),
      derives ? fmt::format(", and {} of weights in memory", file_size(report.plan->weight_bytes))
              : "");
  return text + phases_line(report);
}

std::string summarize(const onnx_io::Import& import, std::span<const PieceMutants> found) {
  std::string text;
  for (const auto& [group, proposed, raced, cut_short, fastest] : found) {
    const Piece& first = group.pieces.front();
    text += fmt::format(
        "{}\n  at {}{}; {} proposed, {} {}\n", describe(import, first),
        fmt::join(node_names(import, first.nodes), ", "),
        group.pieces.size() == 1 ? "" : fmt::format(" and {} more", group.pieces.size() - 1),
        counted(proposed, "mutant"), raced,
        cut_short ? "measured before the time limit" : "promising enough to measure");
    for (const ProvedMutant& candidate : fastest) {
      const Correction& correction = candidate.correction;
      text += fmt::format(
          "  {:5.2f}x  {} -> {}  {}, {}: {}\n", candidate.race.speedup,
          milliseconds(candidate.race.ms[0]), milliseconds(candidate.race.ms[1]),
          candidate.mutant.family, candidate.mutant.parameters,
          correction.regions.empty()
              ? "right everywhere"
              : fmt::format("wrong on {}, corrected in {}{}{}", percent(candidate.wrong_fraction()),
                            counted(correction.regions.size(), "region"),
                            correction.form.empty() ? "" : ", ", correction.form));
      for (const Box& region : correction.regions) text += fmt::format("          {}\n", region);
    }
  }
  return text.empty() ? "No piece of this model has a mutant. Mutants need float32 convolutions of "
                        "static shape, whose weights are not also inputs.\n"
                      : text;
}

}  // namespace tensormend::cli
