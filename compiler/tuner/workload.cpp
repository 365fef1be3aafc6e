#include "compiler/tuner/workload.h"

#include <algorithm>

#include "mltp/print.h"

namespace tensormend::native::tuner {
namespace {

/// Such a kernel streams its weights from memory, whatever its schedule is.
constexpr double kMostElements = 30e6;

std::string family_of(const RowGroup& group) {
  const auto core = std::ranges::find_if(
      group.stages, [](const Stage& stage) { return stage.product != nullptr; });
  if (core == group.stages.end()) {
    const Nest& nest = group.stages.front().nest;
    if (nest.term) return "reduction";
    return nest.has(Loop::Kind::Unrolled) ? "transform" : "elementwise";
  }
  const auto* conv = core->product->as<Conv>();
  return fmt::format("{}{}{}", conv != nullptr && conv->groups > 1 ? "grouped " : "",
                     name_of(core->product->op), group.stages.size() > 1 ? " in a row group" : "");
}

}  // namespace

std::optional<Workload> workload_of(const Task& task, const LoweredModule& lowered,
                                    const Backend& backend) {
  const auto is_unusual = [](const Stage& stage) {
    return stage.nest.has_dynamic_loop() || stage.nest.integer;
  };
  if (task.group.stages.empty() || std::ranges::any_of(task.group.stages, is_unusual))
    return std::nullopt;
  Workload workload{.family = family_of(task.group), .group = task.group};
  std::map<size_t, size_t> numbers;
  for (Stage& stage : workload.group.stages) {
    stage.operands.clear();
    stage.nest.change_accesses([&](Access& access) {
      const auto [entry, is_new] = numbers.emplace(access.buffer, numbers.size());
      if (is_new) workload.values.push_back(lowered.values[access.buffer]);
      access.buffer = entry->second;
    });
  }
  const auto is_unfit = [](const Value& value) {
    return size_of(value.shape()) > kMostElements || value.type == ElementType::Bool ||
           is_narrow(value.type);
  };
  if (std::ranges::any_of(workload.values, is_unfit)) return std::nullopt;
  LoweredModule alone{.values = workload.values};
  for (const Launch& launch : default_variant(workload.group, alone, backend)) {
    workload.digest = workload.digest.then(Digest::of(std::get<KernelCall>(launch.work).symbol));
    workload.label += (workload.label.empty() ? "" : "; ") + launch.label;
    workload.multiply_adds += launch.multiply_adds;
  }
  return workload;
}

Individual individual_of(const Workload& workload, const Space& space, const Trace& earlier,
                         Random& random) {
  std::vector<Value> values = workload.values;
  auto [trace, nests] = replay(space, workload.group, values, earlier, random);
  Features features = features_of(nests, values);
  return {std::move(trace), Digest::of(to_text(Kernel{.nests = std::move(nests)})),
          std::move(features)};
}

Variant variant_of(const Trace& trace, const RowGroup& group, const Space& space,
                   LoweredModule& lowered, const Backend& backend) {
  Random unused(0);
  return variant_from(group, replay(space, group, lowered.values, trace, unused).nests, lowered,
                      backend);
}

}  // namespace tensormend::native::tuner
