#pragma once

#include <onnxruntime_c_api.h>

#include <array>
#include <cstdio>

#include "runtime/host/workspace.h"

// The tensors of one call of a part. Failures are statuses, and null stands for none.

namespace tensormend::host {

inline OrtStatus* out_of_memory(const OrtApi& api) {
  return api.CreateStatus(ORT_FAIL, "Tensormend's kernels are out of memory");
}

OrtStatus* bad_input(const OrtApi& api, const char* format, auto... numbers) {
  std::array<char, 256> message{};
  std::snprintf(message.data(), message.size(), format, numbers...);
  return api.CreateStatus(ORT_INVALID_ARGUMENT, message.data());
}

OrtStatus* read_argument(const OrtApi& api, const OrtValue* value, const TmPort& port,
                         Argument& argument);

/// Whether it has the extents, and any sizes, that the registers give.
bool fits(const Argument& argument, const TmTensor& tensor, const TmPort& port,
          std::span<const int64_t> registers);

/// Fills the registers from the inputs that are no weights. False if the program is not for them.
bool size_program(const TmProgram& program, const TmPart& part, std::span<const Argument> inputs,
                  std::span<int64_t> registers);

/// Has ONNX Runtime allocate an output, and fills it if its elements are sizes.
OrtStatus* make_output(const OrtApi& api, OrtKernelContext* context, size_t number,
                       const TmTensor& tensor, const TmPort& port,
                       std::span<const int64_t> registers, Argument& output);

/// A caller may bind an output to an input's memory, which most models' last node alone would
/// write. Such inputs move to `copies`. False if there is no memory.
bool copy_overwritten(const TmPart& part, std::span<Argument> inputs,
                      std::span<const Argument> outputs, Pages& copies);

}  // namespace tensormend::host
