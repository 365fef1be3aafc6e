#pragma once

#include <set>
#include <span>
#include <vector>

#include "compiler/lower.h"
#include "optimizer/context.h"
#include "optimizer/measure/measurer.h"

namespace tensormend::native {

/// One plan with all variants of the tasks that have these signatures, and the default of the
/// others.
struct VariantTrial {
  VariantTrial(const LoweredModule& lowered, const std::set<Digest>& signatures);

  std::vector<Launch> launches;
  Entries entries;
};

/// For each task, the variant that the database has as the fastest, or else the default.
std::vector<size_t> stored_variants(const LoweredModule& lowered, const Backend& backend,
                                    Database& database);

/// For each task of each module, the variant that measures fastest within a run of all: a register
/// tile, a size of block, or an engine of the library. What the database has is not measured again.
/// A task keeps its default if it is too small to matter, or its kernels are not compiled in time.
std::vector<std::vector<size_t>> pick_variants(std::span<const LoweredModule> modules,
                                               const Backend& backend, Measurer& measurer,
                                               const Context& context);

}  // namespace tensormend::native
