#pragma once

#include "base/digest.h"

namespace tensormend {

/// Of the libraries' source. It is part of the key of each stored proof and time, since any change
/// to the code may change what they mean.
Digest code_digest();

}  // namespace tensormend
