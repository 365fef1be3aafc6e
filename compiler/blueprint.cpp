#include "compiler/blueprint.h"

#include <algorithm>
#include <ranges>

#include "compiler/derive.h"

namespace tensormend::native {
namespace {

/// The largest first, each at the lowest offset that is free for all of its life. Returns the bytes
/// that they take.
size_t place(std::vector<size_t> waiting, std::span<Buffer> buffers,
             std::span<const Lifetime> lifetimes) {
  std::ranges::stable_sort(waiting, std::greater(), [&](size_t i) { return buffers[i].bytes; });
  std::multimap<size_t, size_t> placed;  // by offset
  size_t end = 0;
  for (const size_t i : waiting) {
    Buffer& buffer = buffers[i];
    for (const auto& [offset, other] : placed) {
      if (!lifetimes[i].overlaps(lifetimes[other])) continue;
      if (buffer.offset + buffer.bytes <= offset) break;
      buffer.offset = std::max(buffer.offset, aligned(offset + buffers[other].bytes));
    }
    placed.emplace(buffer.offset, i);
    end = std::max(end, buffer.offset + buffer.bytes);
  }
  return end;
}

void place_all(Plan& plan, Ports ports) {
  std::map<Memory, std::vector<size_t>> members;
  for (size_t i = 0; i < plan.buffers.size(); ++i) members[plan.buffers[i].memory].push_back(i);
  if (ports == Ports::Bound) {
    for (const Port& port : chain(plan.inputs, plan.outputs))
      std::erase(members[Memory::Arena], port.buffer);
  }
  const std::vector<Lifetime> lifetimes = lifetimes_of(plan);
  plan.arena_bytes = place(members[Memory::Arena], plan.buffers, lifetimes);
  plan.temporary_bytes = place(members[Memory::Temporary], plan.buffers, lifetimes);
  plan.scratch_bytes = aligned(place(members[Memory::Scratch], plan.buffers, lifetimes));
  for (const size_t i : members[Memory::Derived]) {
    plan.buffers[i].offset = plan.derived_bytes;
    plan.derived_bytes += aligned(plan.buffers[i].bytes);
  }
}

/// Gives buffers to the values of a module, and of the derivations of its constants.
class BufferNumbering {
 public:
  /// The buffer of each value of one module that has got one.
  using Numbers = std::map<size_t, size_t>;

  BufferNumbering(Blueprint& blueprint, const Backend* deriver, const TypedWeights& weights)
      : blueprint_(blueprint), deriver_(deriver), weights_(weights) {}

  /// Turns a value's number into its buffer's. A value that varies goes to `memory`.
  auto renumbering(const LoweredModule& lowered, Numbers& numbers, Memory memory) {
    return [this, &lowered, &numbers, memory](size_t& number) {
      if (!numbers.contains(number)) numbers[number] = buffer_for(lowered.values[number], memory);
      number = numbers.at(number);
    };
  }

 private:
  size_t add(Memory memory, const Value& value) {
    const int64_t elements = (value.per_thread ? share_of(value) : value.length()).typical();
    blueprint_.plan.buffers.push_back(
        {memory, 0, static_cast<size_t>(elements * value.element_bytes())});
    blueprint_.values.push_back(value);
    return blueprint_.values.size() - 1;
  }

  size_t buffer_for(const Value& value, Memory memory) {
    if (value.program && deriver_ != nullptr)
      return buffer_for(as_it_lies(value.program), value.type);
    if (value.constant()) return add(Memory::Constants, value);
    return add(value.per_thread ? Memory::Scratch : memory, value);
  }

  size_t buffer_for(const Tensor& constant, ElementType type) {
    const std::pair key(constant->digest, type);
    if (constants_.contains(key)) return constants_.at(key);
    Value value{constant->extents, type, constant};
    if (constant->variable() != nullptr && type != ElementType::Float)
      value = {.extents = value.extents,
               .type = type,
               .stored = weights_.at(constant->variable()->name)};
    const std::optional<Derivation> derivation = derivation_of(constant, type, weights_, *deriver_);
    const size_t buffer = add(derivation ? Memory::Derived : Memory::Constants, value);
    if (derivation) add_launches(*derivation, buffer);
    return constants_[key] = buffer;
  }

  void add_launches(const Derivation& derivation, size_t result) {
    const auto& [lowered, leaves] = derivation;
    Numbers numbers{{lowered.outline.outputs.front().buffer, result}};
    for (const auto& [port, leaf] : std::views::zip(lowered.outline.inputs, leaves))
      numbers[port.buffer] = buffer_for(leaf, port.type);
    for (Launch& launch : launches_of(lowered)) {
      for_each_buffer(launch, renumbering(lowered, numbers, Memory::Temporary));
      blueprint_.plan.derivations.push_back(std::move(launch));
    }
    blueprint_.kernels.insert_range(lowered.kernels);
  }

  Blueprint& blueprint_;
  const Backend* deriver_;
  const TypedWeights& weights_;
  std::map<std::pair<Digest, ElementType>, size_t> constants_;
};

}  // namespace

std::vector<Lifetime> lifetimes_of(const Plan& plan) {
  std::vector<Lifetime> lifetimes(plan.buffers.size());
  for (const auto* launches : {&plan.derivations, &plan.launches}) {
    for (size_t i = 0; i < launches->size(); ++i) {
      for_each_buffer((*launches)[i], [&](size_t buffer) {
        lifetimes[buffer] = {std::min(lifetimes[buffer].first, i), i};
      });
    }
  }
  for (const Port& port : plan.inputs) lifetimes[port.buffer] = {0, plan.launches.size()};
  for (const Port& port : chain(plan.outputs, plan.watched))
    lifetimes[port.buffer].last = plan.launches.size();
  return lifetimes;
}

Blueprint blueprint_of(const LoweredModule& lowered, std::vector<Launch> launches,
                       const Backend* deriver, Ports ports) {
  Blueprint blueprint{.plan = lowered.outline, .kernels = kernels_of(lowered, launches)};
  Plan& plan = blueprint.plan;
  plan.launches = std::move(launches);
  BufferNumbering numbering(blueprint, deriver, lowered.typed_weights);
  BufferNumbering::Numbers numbers;
  const auto renumber = numbering.renumbering(lowered, numbers, Memory::Arena);
  for (Port& port : plan.inputs) renumber(port.buffer);
  for (Launch& launch : plan.launches) for_each_buffer(launch, renumber);
  for (auto* kind : {&plan.outputs, &plan.watched, &plan.defaults}) {
    for (Port& port : *kind) renumber(port.buffer);
  }
  place_all(plan, ports);
  blueprint.guard = lowered.guard;
  blueprint.call_sizes = lowered.call_sizes;
  for (const Value& value : lowered.values) blueprint.extents.insert_range(value.extents);
  return blueprint;
}

std::vector<Launch> launches_of(const LoweredModule& lowered, std::span<const size_t> picks) {
  std::vector<Launch> launches;
  for (size_t i = 0; i < lowered.tasks.size(); ++i) {
    launches.append_range(lowered.tasks[i].variants.at(i < picks.size() ? picks[i] : 0));
  }
  return launches;
}

std::map<std::string, Kernel> kernels_of(const LoweredModule& lowered,
                                         std::span<const Launch> launches) {
  std::map<std::string, Kernel> kernels;
  for (const Launch& launch : launches) {
    if (const auto* call = std::get_if<KernelCall>(&launch.work)) {
      kernels.try_emplace(call->symbol, lowered.kernels.at(call->symbol));
    }
  }
  return kernels;
}

}  // namespace tensormend::native
