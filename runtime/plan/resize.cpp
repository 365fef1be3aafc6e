#include <algorithm>

#include "runtime/plan/plan.h"

namespace tensormend::native {

bool resize(Plan& plan, std::span<const Shape> inputs) {
  const Sizing& sizing = plan.sizing.at(0);
  Shape registers = sizing.registers;
  const auto values_of = [&](const Sizing::Registers& places) {
    return each(places, [&](int32_t place) { return registers[place]; });
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Sizing::Registers& places = sizing.inputs[i].extents;
    for (size_t axis = 0; axis < std::min(places.size(), inputs[i].size()); ++axis) {
      if (places[axis] < sizing.symbols) registers[places[axis]] = inputs[i][axis];
    }
  }
  const auto fits = [&](const Shape& shape, const Sizing::Tensor& tensor) {
    return shape == values_of(tensor.extents);
  };
  if (!execute(sizing.instructions, registers) || !std::ranges::equal(inputs, sizing.inputs, fits))
    return false;

  for (size_t i = 0; i < plan.inputs.size(); ++i) plan.inputs[i].shape = inputs[i];
  for (size_t i = 0; i < plan.outputs.size(); ++i)
    plan.outputs[i].shape = values_of(sizing.outputs[i].extents);
  for (size_t i = 0; i < sizing.offsets.size(); ++i) {
    Buffer& buffer = plan.buffers[i];
    if (buffer.memory != Memory::Arena && buffer.memory != Memory::Scratch) continue;
    buffer.offset = registers[sizing.offsets[i]];
    buffer.bytes = registers[sizing.bytes[i]];
  }
  for (size_t i = 0; i < plan.launches.size(); ++i) {
    const Shape numbers = values_of(sizing.launches[i]);
    if (auto* check = std::get_if<RangeCheck>(&plan.launches[i].work)) {
      check->indices.shape.assign(numbers.begin(), numbers.end() - 1);
      check->extent = numbers.back();
    }
    if (auto* call = std::get_if<KernelCall>(&plan.launches[i].work)) {
      const auto symbols = numbers.begin() + std::ssize(call->extents);
      call->extents.assign(numbers.begin(), symbols);
      call->symbols.assign(symbols, numbers.end());
      if (call->points > 0) call->blocks = ceil_div(element_count(call->extents), call->points);
    }
    if (auto* call = std::get_if<LibraryCall>(&plan.launches[i].work)) {
      const std::vector<int64_t*> sizes = sizes_of(*call);
      for (size_t k = 0; k < numbers.size(); ++k) *sizes[k] = numbers[k];
    }
  }
  plan.arena_bytes = registers[sizing.arena_bytes];
  plan.scratch_bytes = registers[sizing.scratch_bytes];
  return true;
}

}  // namespace tensormend::native
