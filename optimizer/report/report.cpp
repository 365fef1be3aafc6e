#include "optimizer/report/report.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "optimizer/version.h"

namespace tensormend {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const Box& box) { return fmt::format("{}", box); }

Json json_of(const Layer& layer) {
  return {{"name", layer.name}, {"operators", layer.operators}, {"ms", layer.ms}};
}

Json json_of(const SizeRace& size) {
  return {{"input_shapes", size.input_shapes}, {"named", size.named},
          {"speedup", size.race.speedup},      {"noise", size.race.noise},
          {"ms_before", size.race.ms[0]},      {"ms_after", size.race.ms[1]}};
}

Json list_of(const auto& items) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(json_of(item));
  return list;
}

Json json_of(const Rewrite& rewrite) {
  return {{"name", rewrite.name},
          {"parameters", rewrite.parameters},
          {"nodes", rewrite.nodes},
          {"wrong_fraction", rewrite.wrong_fraction},
          {"corrected_fraction", rewrite.corrected_fraction},
          {"work_skipped", rewrite.work_skipped},
          {"shape", rewrite.shape},
          {"wrong_boxes", list_of(rewrite.wrong)},
          {"corrected_boxes", list_of(rewrite.corrected)},
          {"proof",
           {{"verdict", rewrite.proof.equal() ? "equal" : "undecided"},
            {"argument", rewrite.argument.empty() ? "samples in a finite field" : rewrite.argument},
            {"range", rewrite.range.empty() ? Json() : Json(rewrite.range)},
            {"boxes", rewrite.proof.boxes},
            {"samples", rewrite.proof.samples},
            {"failure_bound", rewrite.proof.failure_bound}}},
          {"ms_before", rewrite.ms_before},
          {"ms_after", rewrite.ms_after}};
}

}  // namespace

std::string describe_size(const std::map<std::string, Shape>& input_shapes) {
  std::set<Shape> seen;
  std::vector<std::string> words;
  for (const auto& [name, shape] : input_shapes) {
    if (seen.insert(shape).second)
      words.push_back(fmt::format("{}:{}", name, fmt::join(shape, ",")));
  }
  return fmt::to_string(fmt::join(words, " "));
}

std::string_view stop_reason_of(const Report& report) {
  if (report.stop_reason) return format_as(*report.stop_reason);
  return report.plan ? "" : "dynamic shapes";
}

std::string to_json(const Report& report) {
  Json json{
      {"version", Report::kVersion},
      {"speedup", report.race ? report.race->speedup : 1.0},
      {"ms_before", report.race ? Json(report.race->ms[0]) : Json()},
      {"ms_after", report.race ? Json(report.race->ms[1]) : Json()},
      {"error", report.error.norm},
      {"peak_error", report.error.peak},
      {"errors_from_unrounded", report.error.from_unrounded},
      {"rewrites", Json::array()},
      {"exact_rules", report.rules},
      {"cleanups", report.cleanups},
      {"checked", report.checked},
      {"guarded_shapes", report.guarded_shapes},
      {"operators", {{"before", report.operators_before}, {"after", report.operators_after}}},
      {"layers", {{"before", list_of(report.layers[0])}, {"after", list_of(report.layers[1])}}},
      {"sizes", list_of(report.sizes)},
      {"withdrawn", Json::array()},
      {"notes", report.notes},
      {"stop_reason", stop_reason_of(report)},
      {"e_nodes", report.e_nodes},
      {"extraction_gap", report.extraction_gap},
      {"bytes_before", report.bytes_before},
      {"bytes_after", report.bytes_after},
      {"seconds", report.seconds},
      {"phases", Json::object()},
      {"target",
       {{"runtime", "onnxruntime"}, {"provider", report.provider}, {"threads", report.threads}}},
      {"libraries", {{"tensormend", version()}, {"onnxruntime", report.runtime_version}}},
      {"hardware", report.hardware}};
  for (const auto& [phase, seconds] : report.phases) json["phases"][phase] = seconds;
  if (const std::optional<PlanReport>& plan = report.plan) {
    if (!plan->library) json["target"]["runtime"] = "tensormend";
    json["libraries"]["compiler"] = plan->compiler;
    json["plan"] = {
        {"target", plan->target},
        {"architecture", plan->architecture},
        {"tf32", plan->tf32},
        {"measured", plan->measured},
        {"baseline", !report.race ? Json() : Json(plan->remote ? "plan" : "onnxruntime")},
        {"arena_bytes", plan->arena_bytes},
        {"weight_bytes", plan->weight_bytes},
        {"kernels", plan->kernels},
        {"library_calls", plan->library_calls},
        {"tuning",
         {{"seconds", report.tuning.seconds},
          {"measurements", report.tuning.measurements},
          {"failures", report.tuning.failures},
          {"kernels", report.tuning.kernels}}},
        {"multiply_adds", plan->multiply_adds},
        {"fallback_operators", plan->fallback_operators},
        {"fallback_share", plan->fallback_share ? Json(*plan->fallback_share) : Json()}};
    if (const std::optional<LibraryReport>& library = plan->library) {
      json["library"] = {{"file", library->file},
                         {"parts", library->parts},
                         {"bytes", library->bytes},
                         {"architectures", library->architectures}};
    }
  }
  for (const Rewrite& rewrite : report.rewrites) json["rewrites"].push_back(json_of(rewrite));
  for (const auto& [rewrite, reason] : report.withdrawn) {
    json["withdrawn"].emplace_back(json_of(rewrite))["reason"] = reason;
  }
  // Names in a model need not be valid UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tensormend
