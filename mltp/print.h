#pragma once

#include <span>
#include <string>
#include <string_view>

#include "mltp/tensor.h"

namespace tensormend {

/// The version of the text form that `to_text` writes, and the newest that `parse_program` reads.
inline constexpr int kTextVersion = 1;

std::string_view name_of(const Op& op);

/// The right side of one statement, as in `conv[1, 8, 4, 4](x, w, strides=[2, 2])`.
std::string operator_text(const Node& node, std::span<const std::string> operand_names);

/// A program in the text form. Subprograms that are among `names` go by their name.
std::string to_text(std::span<const Tensor> results, std::span<const NamedTensor> names = {});
inline std::string to_text(const Tensor& result) { return to_text({&result, 1}); }

}  // namespace tensormend
