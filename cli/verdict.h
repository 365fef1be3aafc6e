#pragma once

#include "cli/common/exit.h"
#include "optimizer/equivalence/compare.h"

namespace tensormend::cli {

inline Exit exit_for(Comparison::Kind verdict) {
  if (verdict == Comparison::Kind::Undecided) return Exit::Undecided;
  return verdict == Comparison::Kind::Differs ? Exit::CheckFailed : Exit::Done;
}

}  // namespace tensormend::cli
