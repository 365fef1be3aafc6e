#include "compiler/assemble.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "base/block.h"
#include "compiler/sizing.h"

namespace tensormend::native {
namespace {

constexpr size_t kStandInBytes = size_t{256} << 20;

/// Gives the plan its constants: zeros, and then the code. Those beyond `wrap_at` start over.
std::span<std::byte> allocate_constants(Plan& plan, std::string_view code, size_t wrap_at) {
  size_t next = 0;
  size_t end = 0;
  for (Buffer& buffer : plan.buffers) {
    if (buffer.memory != Memory::Constants) continue;
    buffer.offset = next < wrap_at ? next : 0;
    next = aligned(buffer.offset + buffer.bytes);
    end = std::max(end, next);
  }
  plan.code = plan.buffers.size();
  plan.buffers.push_back({Memory::Constants, end, code.size()});
  const Block constants = Block::allocate(end + code.size());
  std::ranges::copy(std::as_bytes(std::span(code)), constants.bytes.subspan(end).begin());
  plan.constants = constants.bytes;
  plan.owner = constants.owner;
  return constants.bytes;
}

}  // namespace

Plan make_plan(const Backend& backend, const LoweredModule& lowered,
               const onnx_io::ConstantValues& values, std::span<const size_t> picks) {
  Blueprint blueprint = blueprint_of(lowered, launches_of(lowered, picks), backend.deriver.get());
  if (std::ranges::any_of(blueprint.extents, &Index::dynamic))
    blueprint.plan.sizing = {sizing_of(blueprint, Ports::InArena)};
  auto& [plan, sources, kernels, guard, call_sizes, extents] = blueprint;
  const std::span constants =
      allocate_constants(plan, backend.link(kernels), std::numeric_limits<size_t>::max());
  for (const auto& [buffer, source] : std::views::zip(plan.buffers, sources)) {
    if (buffer.memory != Memory::Constants) continue;
    const Array array = source.program ? values(source.program) : source.stored;
    if (array.bytes.size() != buffer.bytes) throw InternalError("a constant has the wrong size");
    std::ranges::copy(array.bytes, constants.subspan(buffer.offset).begin());
  }
  plan.derived = std::make_shared<DerivedMemory>();
  validate(plan);
  backend.check(plan);
  return std::move(plan);
}

Plan assemble_stand_in(const LoweredModule& lowered, std::vector<Launch> launches,
                       const Link& link) {
  auto [plan, sources, kernels, guard, call_sizes, extents] =
      blueprint_of(lowered, std::move(launches), nullptr);
  allocate_constants(plan, link(kernels), kStandInBytes);
  plan.leading_zeros = plan.buffers.back().offset;
  return plan;
}

}  // namespace tensormend::native
