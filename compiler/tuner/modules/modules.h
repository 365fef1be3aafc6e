#pragma once

#include "compiler/lower.h"
#include "compiler/tuner/schedule.h"
#include "runtime/cpu/isa.h"

namespace tensormend::native::tuner {

/// Compute-at for a whole row group: the rows of a block, within which its stages run one after
/// another and keep their values in a CPU thread's or a GPU block's own memory. Zero for no blocks.
int64_t block_rows(const RowGroup& group, Sampler& sampler);

/// Fuses loops that run on, and splits those whose digits an access takes apart. It samples
/// nothing.
void simplify_loops(Schedule& schedule);

/// The loop, or the digit of one, that fills a CPU's vectors.
Module vector_lanes(const cpu::Isa& isa);
/// On a GPU: a loop that one thread reads as a vector, a reduction that a team shares, or neither.
void thread_lanes(Schedule& schedule);

/// For a reduction: unrolled rows by columns, whose sums fit into the registers.
Module register_tile(int64_t registers);

/// The innermost loop of each sort. The others go by their strides.
void order_loops(Schedule& schedule);
/// Some steps of the innermost loops of a reduction.
void unroll_reduction(Schedule& schedule);

/// Splits each serial loop into levels, and interleaves those as `structure` says: S for a level of
/// the loops that do not reduce, and R for one of those that do. The register tile is a last S. If
/// an S follows an R, the sums are cached between the parts of the reduction.
Module multi_level_tiling(std::string structure);

/// Spreads some of the outer loops over a CPU's threads.
Module parallel_loops(int threads);
/// Makes a GPU's threads of all loops that do not reduce. A block gets the innermost levels.
void bind_threads(Schedule& schedule);
/// Whether the innermost two of those are a patch, which goes through shared memory.
void share_patch(Schedule& schedule);

}  // namespace tensormend::native::tuner
