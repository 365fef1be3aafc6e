#pragma once

#include <nlohmann/json.hpp>

#include "mltp/verify/verify.h"

namespace tensormend {

// How the database spells a verdict.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progression, start, step, count)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verdict, kind, wrong, witness, reason, boxes, samples,
                                   failure_bound)

}  // namespace tensormend
