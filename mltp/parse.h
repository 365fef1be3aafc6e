#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/scanner.h"
#include "mltp/tensor.h"

namespace tensormend {

/// The results of a program in the text form (docs/ir.md): those of its `return`, or else its last
/// statement. A mistake throws InputError, which names `file`, the line and the column.
std::vector<Tensor> parse_program(std::string_view text, std::string_view file = "<text>");

/// The first result.
inline Tensor parse(std::string_view text) { return parse_program(text).front(); }

/// The operator of that name, with no attribute set.
std::optional<Op> blank_operator(std::string_view name);

/// The values of a literal, as in `[1, -1/2]`.
std::vector<Rational> parse_values(Scanner& scanner);

/// The end of a message about an unknown operator. Empty unless the word names an activation.
std::string hint_for_operator(std::string_view word);

}  // namespace tensormend
