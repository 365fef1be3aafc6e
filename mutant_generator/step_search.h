#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "mutant_generator/generator.h"

namespace tensormend {

/// The programs that compositions of steps make of a piece's last product. It is told of no
/// rewrite.
///
/// It goes breadth first. Of contractions with one fingerprint it keeps one, and of those with the
/// same kinds of step the cheapest few. A program that agrees with the piece at none of some
/// samples in the field is dropped. A mutant's parameters are its steps.
std::vector<Mutant> search_steps(const Tensor& piece, std::span<const std::string> skipped,
                                 int depth);

/// The mutant with those steps, which may be another piece's. Empty if one of them does not apply.
std::optional<Mutant> replay_steps(const Tensor& piece, std::string_view steps,
                                   std::span<const std::string> skipped = {});

}  // namespace tensormend
