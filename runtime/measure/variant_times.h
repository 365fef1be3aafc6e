#pragma once

#include <vector>

#include "runtime/plan/session.h"

namespace tensormend::native {

/// For each task of a plan, and each of its variants, the numbers of that variant's launches.
using Entries = std::vector<std::vector<std::vector<size_t>>>;
/// For each task, the milliseconds of each variant.
using VariantTimes = std::vector<std::vector<double>>;

/// Times each variant within a run of all tasks, so that its operands are as warm or cold as they
/// will be.
VariantTimes time_variants(PlanSession& session, const Entries& entries, double seconds);

}  // namespace tensormend::native
