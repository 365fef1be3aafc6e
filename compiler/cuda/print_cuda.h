#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/nest.h"

namespace tensormend::native::cuda {

/// The floats of the widest load.
inline constexpr int64_t kVector = 4;

/// The most that share a reduction, and the most in a block.
inline constexpr int64_t kThreadsInATeam = 256;

struct Grid {
  int64_t threads;  ///< In each block.
  int64_t points;   ///< Of the kernel's `parallel_loops`, in each block.
};

/// Each point of a nest's parallel loops is a thread, and the last of them varies fastest. A vector
/// loop that reduces has a *team*: a thread for each lane, all in one block. Any other is one
/// thread's, which reads and writes `kVector` floats at once where they are aligned neighbours.
///
/// Each iteration of a shared loop is a block. Its threads go through the points of one nest, wait
/// for each other, and go on to the next.
Grid grid_of(const Kernel& kernel);

/// A file of CUDA C++ that defines the kernel `symbol`. It takes a pointer for each parameter that
/// is not in shared memory, and then a long for each of its symbols.
std::string print_cuda(const Kernel& kernel, std::string_view symbol);

}  // namespace tensormend::native::cuda
