#pragma once

#include <cstdint>
#include <filesystem>

#include "base/output_file.h"
#include "runtime/plan/plan.h"

// docs/formats.md describes the format.

namespace tensormend::native {

inline constexpr uint32_t kPlanVersion = 4;

/// Writes and commits `file`, and returns its size.
size_t write_plan(const Plan& plan, OutputFile& file);

/// The same for two plans only if their files are.
Digest digest_of(const Plan& plan);

/// Throws InputError if the file is no plan, or is truncated, damaged or of a later version. The
/// file is mapped, so it may be replaced or removed while the plan lives, but not written over.
Plan read_plan(const std::filesystem::path& path);

/// Whether a file starts as a plan does, or ends in .plan.
bool is_plan(const std::filesystem::path& path);

}  // namespace tensormend::native
