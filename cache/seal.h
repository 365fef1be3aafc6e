#pragma once

#include <algorithm>
#include <string>

#include "base/digest.h"

// The database's file may be damaged in ways that SQLite does not notice, and some values will run.

namespace tensormend {

inline std::string sealed(const std::string& bytes) { return Digest::of(bytes).hex() + bytes; }

/// Empty unless `sealed` gave this.
inline std::string unsealed(const std::string& stored) {
  const std::string bytes = stored.substr(std::min(Digest().hex().size(), stored.size()));
  return sealed(bytes) == stored ? bytes : "";
}

}  // namespace tensormend
