#include "runtime/host/arguments.h"

#include <cstring>
#include <utility>

#include "runtime/plan/instruction.h"

namespace tensormend::host {
namespace {

int64_t element_of(const Argument& argument, const TmPort& port, size_t i) {
  if (port.element_bytes == sizeof(int64_t))
    return reinterpret_cast<const int64_t*>(argument.data)[i];
  if (port.element_bytes == sizeof(int32_t))
    return reinterpret_cast<const int32_t*>(argument.data)[i];
  return std::to_integer<int64_t>(argument.data[i]);
}

void count_bytes(Argument& argument, const TmPort& port) {
  argument.bytes = port.element_bytes;
  for (size_t axis = 0; axis < argument.rank; ++axis) argument.bytes *= argument.shape[axis];
}

/// Calls `visit` with each of the argument's numbers and its register, while that returns true.
bool all_numbers(const Argument& argument, const TmTensor& tensor, const TmPort& port, auto visit) {
  if (std::cmp_not_equal(argument.rank, tensor.rank) ||
      std::cmp_less(argument.bytes, tensor.element_count * port.element_bytes))
    return false;
  for (long i = 0; i < tensor.rank; ++i) {
    if (!visit(argument.shape[i], tensor.extents[i])) return false;
  }
  for (long i = 0; i < tensor.element_count; ++i) {
    if (!visit(element_of(argument, port, i), tensor.elements[i])) return false;
  }
  return true;
}

}  // namespace

OrtStatus* read_argument(const OrtApi& api, const OrtValue* value, const TmPort& port,
                         Argument& argument) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  if (OrtStatus* status = api.GetTensorTypeAndShape(value, &info)) return status;
  ONNXTensorElementDataType type{};
  OrtStatus* status = api.GetTensorElementType(info, &type);
  if (status == nullptr) status = api.GetDimensionsCount(info, &argument.rank);
  // No program has that many axes.
  argument.rank = std::min(argument.rank, kMaxRank);
  if (status == nullptr) status = api.GetDimensions(info, argument.shape.data(), argument.rank);
  api.ReleaseTensorTypeAndShapeInfo(info);
  if (status != nullptr) return status;
  if (std::cmp_not_equal(std::to_underlying(type), port.type))
    return bad_input(api, "a part's input lacks the type %d that it was compiled for", port.type);
  count_bytes(argument, port);
  return api.GetTensorMutableData(const_cast<OrtValue*>(value),
                                  reinterpret_cast<void**>(&argument.data));
}

bool fits(const Argument& argument, const TmTensor& tensor, const TmPort& port,
          std::span<const int64_t> registers) {
  return all_numbers(argument, tensor, port,
                     [&](int64_t number, int place) { return number == registers[place]; });
}

bool size_program(const TmProgram& program, const TmPart& part, std::span<const Argument> inputs,
                  std::span<int64_t> registers) {
  const auto all_inputs = [&](auto visit) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (part.inputs[i].is_weight == 0 &&
          !all_numbers(inputs[i], program.inputs[i], part.inputs[i], visit))
        return false;
    }
    return true;
  };
  std::copy_n(program.registers, program.register_count, registers.begin());
  constexpr size_t kWords = sizeof(native::Instruction) / sizeof(int);
  return all_inputs([&](int64_t number, int place) {
           if (place < program.symbol_count) registers[place] = number;
           return true;
         }) &&
         native::execute({reinterpret_cast<const native::Instruction*>(program.instructions),
                          program.instruction_words / kWords},
                         registers) &&
         all_inputs([&](int64_t number, int place) { return number == registers[place]; });
}

OrtStatus* make_output(const OrtApi& api, OrtKernelContext* context, size_t number,
                       const TmTensor& tensor, const TmPort& port,
                       std::span<const int64_t> registers, Argument& output) {
  output.rank = tensor.rank;
  for (long i = 0; i < tensor.rank; ++i) output.shape[i] = registers[tensor.extents[i]];
  count_bytes(output, port);
  OrtValue* value = nullptr;
  OrtStatus* status =
      api.KernelContext_GetOutput(context, number, output.shape.data(), output.rank, &value);
  if (status == nullptr)
    status = api.GetTensorMutableData(value, reinterpret_cast<void**>(&output.data));
  for (long i = 0; status == nullptr && i < tensor.element_count; ++i)
    std::memcpy(output.data + i * port.element_bytes, &registers[tensor.elements[i]],
                port.element_bytes);
  return status;
}

bool copy_overwritten(const TmPart& part, std::span<Argument> inputs,
                      std::span<const Argument> outputs, Pages& copies) {
  const auto room_for = [&](size_t i) -> size_t {
    constexpr size_t kLine = 64;
    const Argument& input = inputs[i];
    const auto overlaps = [&](const Argument& output) {
      return std::less()(input.data, output.data + output.bytes) &&
             std::less()(output.data, input.data + input.bytes);
    };
    const bool moves = part.inputs[i].is_weight == 0 && std::ranges::any_of(outputs, overlaps);
    return moves ? (input.bytes + kLine - 1) / kLine * kLine : 0;
  };
  size_t total = 0;
  for (size_t i = 0; i < inputs.size(); ++i) total += room_for(i);
  if (total == 0) return true;
  if (!copies.allocate(total)) return false;
  std::byte* next = copies.start();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t room = room_for(i);
    if (room == 0) continue;
    std::memcpy(next, inputs[i].data, inputs[i].bytes);
    inputs[i].data = std::exchange(next, next + room);
  }
  return true;
}

}  // namespace tensormend::host
