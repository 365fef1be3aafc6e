#pragma once

#include <string_view>

#include "compiler/assemble.h"
#include "compiler/backends.h"
#include "runtime/measure/runner.h"
#include "runtime/plan/session.h"

namespace tensormend::test {

/// For this processor, with two threads.
native::Backend& cpu_backend();

native::LoweredModule lowered_module(const Tensor& program,
                                     native::Variants variants = native::Variants::Default);
/// With the weights of `evaluated`.
native::Plan plan_of(const native::LoweredModule& lowered, std::span<const size_t> picks = {});
native::Plan plan_of(std::string_view text);

/// As few picks as give each variant of each task a turn.
std::vector<std::vector<size_t>> picks_of_each_variant(const native::LoweredModule& lowered);

/// The severity of the distance between a plan and a program in float64, on the inputs of
/// `evaluated`.
double error_against(const native::Plan& plan, const Tensor& program);

/// The mutant of `piece` with these parameters, corrected.
Tensor corrected_mutant(const Tensor& piece, std::string_view parameters);

}  // namespace tensormend::test
