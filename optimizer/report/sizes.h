#pragma once

#include "optimizer/context.h"
#include "optimizer/measure/candidate.h"
#include "optimizer/reference/test_inputs.h"
#include "optimizer/report/report.h"

namespace tensormend {

/// Fills `Report::sizes` for a dynamic model, unless its result is a plan or was not timed.
///
/// The first size has the report's own race. The result then races `original` at the other sizes
/// that the options name, and if they ask for it on the `size_ladder`. A size is left out if either
/// side refuses it or time is up, with a note unless it is a refused one of the ladder.
void race_at_sizes(Report& report, Candidate& original, const Artifact& result,
                   const TestInputs& first, const Context& context);

}  // namespace tensormend
