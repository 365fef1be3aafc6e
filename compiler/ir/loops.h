#pragma once

#include <functional>
#include <span>
#include <vector>

#include "compiler/ir/graph.h"

// What the schedules of any target ask of a nest, and do to it first. Its accesses are as in
// `Backend::schedules`.

namespace tensormend::native {

using Variables = std::vector<size_t>;

/// How far an access moves when a variable goes from 0 to 1.
int64_t stride_of(const Access& access, size_t variable, const Nest& nest);

Variables loops_where(const Nest& nest, const std::function<bool(const Loop&)>& wanted);
Variables loops_of_kind(const Nest& nest, Loop::Kind kind);
/// The serial loops that do not reduce, in the order of the stored elements.
Variables outer_loops(const Nest& nest);

/// Whether all offsets and masks are as plain after fusing two loops as before.
bool run_on(const Nest& nest, size_t outer, size_t inner, std::span<const Value> values);
/// Fuses all outer loops that run on.
void fuse_runs(Nest& nest, std::span<const Value> values);
/// Splits a loop at each of its `digit_bounds`.
void split_digits(Nest& nest, size_t variable);

}  // namespace tensormend::native
