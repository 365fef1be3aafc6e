#pragma once

#include <limits>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/lower.h"

namespace tensormend::native {

/// Launches whose buffers have their places, but neither code nor constants yet. A plan and a part
/// of a kernel library are both made from one.
struct Blueprint {
  Plan plan;                  ///< At the typical sizes.
  std::vector<Value> values;  ///< For each buffer.
  std::map<std::string, Kernel> kernels;
  Mask guard;                       ///< See `Graph`.
  std::vector<Indices> call_sizes;  ///< See `LoweredModule`.
  std::set<Index> extents;  ///< Of all the graph's values, even those that fusion has removed.
};

/// The first and the last launch that name a buffer.
struct Lifetime {
  size_t first = std::numeric_limits<size_t>::max();
  size_t last = 0;

  [[nodiscard]] bool overlaps(const Lifetime& other) const {
    return first <= other.last && other.first <= last;
  }
};

/// Inputs are kept for the next run, and outputs until then. Derivations have their own clock.
std::vector<Lifetime> lifetimes_of(const Plan& plan);

/// Whether inputs and outputs get room in the arena, or are the caller's memory.
enum class Ports : uint8_t { InArena, Bound };

/// Buffers whose lifetimes do not overlap share memory. With a `deriver`, constants are derived
/// from the weights at load. Those in `Memory::Constants` have no offset yet.
Blueprint blueprint_of(const LoweredModule& lowered, std::vector<Launch> launches,
                       const Backend* deriver, Ports ports = Ports::InArena);

/// The launches of one variant for each task: the one that `picks` gives, or else the default.
std::vector<Launch> launches_of(const LoweredModule& lowered, std::span<const size_t> picks = {});

/// Those of the module's kernels that the launches call.
std::map<std::string, Kernel> kernels_of(const LoweredModule& lowered,
                                         std::span<const Launch> launches);

}  // namespace tensormend::native
