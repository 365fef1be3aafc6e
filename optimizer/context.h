#pragma once

#include "cache/database.h"
#include "optimizer/options.h"
#include "optimizer/time_budget.h"
#include "runtime/ort/session.h"

namespace tensormend {

/// What a caller gives to one run of the pipeline. No stage leaves a result in it.
struct Context {
  const OnnxRuntime& runtime;
  Database& database;
  const Options& options;
  const Observer& observer;
  TimeBudget& budget;
};

}  // namespace tensormend
