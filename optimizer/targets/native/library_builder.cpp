#include "optimizer/targets/native/library_builder.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "compiler/assemble.h"
#include "compiler/backends.h"
#include "optimizer/search/pieces.h"
#include "optimizer/targets/native/library_parts.h"
#include "optimizer/targets/native/partition.h"
#include "optimizer/targets/native/size_variants.h"

namespace tensormend::native {
namespace {

using onnx_io::Part;

/// A processor with less is served by the model's functions, unless the library is made for it.
constexpr int64_t kLanesOfAvx2 = 8;

}  // namespace

std::vector<Backend> LibraryBuilder::lesser_backends() const {
  std::vector<Backend> backends;
  for (const cpu::Isa& isa : cpu::instruction_sets()) {
    const cpu::Isa& own = *cpu::find_isa(backend.architecture);
    if (isa.lanes < kLanesOfAvx2 ||
        (isa.lanes >= own.lanes && (isa.lanes != kLanesOfAvx2 || own.without_vnni != &isa)))
      continue;
    Deployment there = deployment;
    there.isa = &isa;
    backends.push_back(make_backend(there, backend.device, context.database,
                                    [this] { return context.budget.out_of_time_for_kernels(); }));
  }
  return backends;
}

Decision LibraryBuilder::narrowed(Decision decision) {
  // ONNX Runtime's optimizations may get the model wrong, and then there is nothing to give back
  // to.
  if (!validator.passes_as_deployed()) return decision;
  const auto phase = context.budget.enter(Phase::Kernels);
  const std::vector<size_t> losers = nodes_of_losing_parts(
      backend, import, decision.selection.values, measurer, context.budget.until(Phase::Kernels));
  leave_to_ort(import, losers);
  if (!losers.empty())
    notes.push_back(
        fmt::format("ONNX Runtime runs {}, where kernels were not measured to be faster.",
                    describe_nodes(import, losers)));
  std::erase_if(decision.runners_up, [&](const RunnerUp& other) {
    return std::ranges::find_first_of(other.nodes, losers) != other.nodes.end();
  });
  return decision;
}

Candidate LibraryBuilder::draft(const onnx_io::Import& other) const {
  return draft_library(backend, other, {});
}

Graph LibraryBuilder::graph_with(const Selection& selection) const {
  return graph_of_parts(import, selection.values);
}

Attempt LibraryBuilder::without_kernels() {
  // Work that is skipped pays on ONNX Runtime too.
  const onnx_io::Model& model =
      prepared.cleaned.skips.empty() ? prepared.source.original : prepared.cleaned.model;
  return {.candidate = {.artifact = ModelWithLibrary{model, link_library({}, backend)},
                        .from_file = true},
          .has_kernels = false};
}

bool LibraryBuilder::add_plain_paths(LibraryVersion& version, Parts parts) {
  const Backend& own = *version.backend;
  LibraryVersion plain{&own};
  bool has_any = false;
  for (const auto& [part, code] : std::views::zip(parts, version.parts)) {
    if (!code.front().plan.watched.empty()) {
      code.push_back(blueprint_of_part(lower_graph(graph_of_part(import, part, {}), own), own));
      has_any = true;
    }
    plain.parts.push_back({code.back()});
  }
  // They have kernels that the rewrites have kept out of each check.
  return !has_any || validator.agrees_here({package(import, parts, {&plain, 1})});
}

std::optional<LibraryVersion> LibraryBuilder::version_for(const Backend& lesser, Parts parts,
                                                          const Selection& selection) try {
  LibraryVersion version{&lesser};
  for (const Part& part : parts) {
    version.parts.push_back({blueprint_of_part(
        lower_graph(graph_of_part(import, part, selection.values), lesser), lesser)});
  }
  if (add_plain_paths(version, parts) &&
      validator.passes_here({package(import, parts, {&version, 1})}))
    return version;
  return std::nullopt;
} catch (const OutOfTime&) {
  return std::nullopt;
}

Attempt LibraryBuilder::wrapped(const Choice& choice, const Selection& selection) {
  const std::vector<Part> parts = parts_with_kernels(import);
  Attempt attempt = parts.empty() ? without_kernels() : Attempt{.candidate = {.from_file = true}};
  if (parts.empty() || !import.dynamic()) attempt.objection = "ONNX Runtime runs its nodes";
  if (parts.empty()) return attempt;

  std::map<Digest, size_t> chosen;
  for (const auto& [task, pick] : std::views::zip(choice.lowered.tasks, choice.picks))
    chosen[task.signature] = pick;
  std::vector<LibraryVersion> versions{{&backend}};
  for (const Part& part : parts) {
    const LoweredModule lowered =
        parts.size() == 1 ? choice.lowered
                          : choice.lower_alike(graph_of_part(import, part, selection.values));
    std::vector<size_t> picks;
    for (const Task& task : lowered.tasks) picks.push_back(chosen[task.signature]);
    versions.front().parts.push_back({blueprint_of_part(lowered, backend, picks)});
  }
  const bool has_plain_paths = add_plain_paths(versions.front(), parts);
  attempt.core =
      assemble_stand_in(choice.lowered, launches_of(choice.lowered, choice.picks), backend.link);
  for (const Backend& lesser : lesser_) {
    if (std::optional<LibraryVersion> version = version_for(lesser, parts, selection))
      versions.push_back(std::move(*version));
  }
  ModelWithLibrary compiled = package(import, parts, versions);
  const bool runs_alone = !validator.passes_as_deployed() ||
                          validator.agrees_here({compiled.model}, Allowance::Original);
  if (!has_plain_paths || !runs_alone) attempt.candidate.error = Distance{.norm = HUGE_VAL};
  attempt.candidate.artifact = std::move(compiled);
  attempt.versions = std::move(versions);
  attempt.candidate.bytes = weight_bytes(attempt.core);
  attempt.selection = within_parts(selection, import, parts);
  return attempt;
}

Artifact LibraryBuilder::finished(Attempt attempt, Report& facts) {
  if (attempt.has_kernels)
    facts.notes.append_range(
        add_size_variants(attempt, import, prepared.survey, validator, context));
  const auto architectures = each(attempt.versions, [](const LibraryVersion& version) {
    return version.backend->architecture;
  });
  const auto& [model, library, sources] = std::get<ModelWithLibrary>(attempt.candidate.artifact);
  if (!facts.plan) throw InternalError("a library's kernels are not described");
  PlanReport& described = *facts.plan;
  const size_t parts = attempt.versions.empty() ? 0 : attempt.versions.front().parts.size();
  described.library.emplace(parts, library.size(), architectures);
  described.fallback_operators.clear();
  for (const onnx_io::Node& node : model.graph.nodes) {
    if (!onnx_io::is_part(node) && !node.is("Constant") && !onnx_io::is_choice_of_a_part(node)) {
      ++described.fallback_operators[node.op_type];
    }
  }
  if (attempt.has_kernels)
    described.fallback_share =
        described.fallback_operators.empty() ? std::optional(0.0) : std::nullopt;
  for (const Backend& lesser : lesser_) {
    if (!attempt.has_kernels || std::ranges::contains(architectures, lesser.architecture)) continue;
    facts.notes.push_back(
        fmt::format("The library has no code for {}, which was not compiled and checked in time.",
                    lesser.architecture));
  }
  return std::move(attempt.candidate.artifact);
}

}  // namespace tensormend::native
