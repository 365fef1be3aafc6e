#pragma once

#include <stdexcept>

#include "base/error.h"

namespace tensormend {

/// No plan gives the model's outputs within the tolerance.
struct CheckError : FormattedError<std::runtime_error> {
  using FormattedError::FormattedError;
};

}  // namespace tensormend
