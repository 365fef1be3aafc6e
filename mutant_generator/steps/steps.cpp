#include "mutant_generator/steps/steps.h"

#include <array>

namespace tensormend::steps {

std::span<const Step> all_steps() {
  using enum Step::Role;
  static constexpr auto kSteps = std::to_array<Step>({
      {.name = "factor", .moves = factor_weights, .dynamic = true, .reaches = true},
      {.name = "mirror", .moves = add_mirrored, .reaches = true},
      {.name = "fold", .moves = fold_source, .role = Opens, .reaches = true},
      {.name = "toom-cook", .moves = filter_fast, .dynamic = true},
      {.name = "strassen", .moves = multiply_fast, .dynamic = true},
      {.name = "ragged", .moves = drop_ragged_tiles},
      {.name = "as-matmul", .moves = shift_sums, .role = Rearranges},
      {.name = "enumerator", .moves = move_seams, .role = Rearranges},
      {.name = "phases", .moves = split_by_pace, .role = Opens, .dynamic = true},
      {.name = "phases", .moves = split_by_period, .role = Opens, .dynamic = true, .reaches = true},
  });
  return kSteps;
}

}  // namespace tensormend::steps
