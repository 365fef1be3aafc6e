#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "runtime/cpu/isa.h"

namespace tensormend::native {

/// Where a plan is to run, and how that machine is reached. The default is this processor.
struct Deployment {
  std::string target = "cpu";

  // For "cpu".
  std::optional<int> threads;      ///< Else those of ONNX Runtime, or all cores of another machine.
  const cpu::Isa* isa = nullptr;   ///< Else the best that the processor has.
  std::filesystem::path compiler;  ///< See `cpu::Compiler::Settings`.

  // For "cuda".
  bool tf32 = false;
  std::string device_description;  ///< In cuDNN's JSON. Without `jobs` nothing is then measured.

  /// For the kernel tuner, on top of the time limit. It needs the device in this machine.
  double seconds_to_tune = 0;
  std::filesystem::path runner;  ///< See `tuner::Testbed`.

  std::filesystem::path jobs;  ///< A folder. If it is given, another machine measures.
};

}  // namespace tensormend::native
