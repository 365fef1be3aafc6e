#pragma once

#include <span>

#include "compiler/ir/nest.h"

// Schedule primitives. Each changes how a nest runs, and never what it stores. Loops go by their
// variables, which stay the same when other loops change.

namespace tensormend::native {

/// Makes two loops of one: the outer keeps the variable, and the inner, of `factor` iterations, is
/// returned. If the factor does not divide the extent, the last block is moved back to end with it:
///
///     for i < 10: f(i)    becomes    for i < 3: for j < 4: f(min(4 * i, 6) + j)
///
/// So no loop has a tail. In a reduction the terms that come twice are left out the second time.
/// If a dynamic extent turns out to be under the factor, the inner loop is that short.
size_t split(Nest& nest, size_t variable, int64_t factor);

/// `split` for a reduction, whose inner loop then has `factor` iterations at any extent. Those past
/// the end add nothing.
size_t split_padded(Nest& nest, size_t variable, int64_t factor);

/// How many blocks of up to `most` iterations a dynamic number needs, as a multiple of `threads`,
/// and the multiple of `tile` that fills them evenly.
std::pair<Index, Index> even_blocks(const Index& count, int64_t most, int64_t tile = 1,
                                    int threads = 1);

/// `split` for a dynamic loop that does not reduce. Its blocks have at most `most` iterations, and
/// are as few as can be, so that they hardly overlap.
size_t split_evenly(Nest& nest, size_t variable, int64_t most);

/// Makes one loop of two that both reduce, or both do not. It has the variable of `outer`.
void fuse(Nest& nest, size_t outer, size_t inner);

/// Moves the given loops to the inside, in that order.
void reorder(Nest& nest, std::span<const size_t> variables);

inline void parallelize(Nest& nest, size_t variable) {
  nest.loop(variable).kind = Loop::Kind::Parallel;
}
/// A dynamic loop is unrolled to its most iterations, and those that it lacks repeat its last.
void unroll(Nest& nest, size_t variable);
inline void vectorize(Nest& nest, size_t variable) {
  nest.loop(variable).kind = Loop::Kind::Vector;
}

/// The proper divisors of a loop's extent at which some access cuts its variable into digits, in
/// rising order. A split at such a divisor removes a division.
Shape digit_bounds(const Nest& nest, size_t variable);

}  // namespace tensormend::native
