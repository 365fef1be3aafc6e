#pragma once

#include "cache/database.h"
#include "onnx_io/model.h"
#include "optimizer/options.h"
#include "optimizer/report/report.h"
#include "runtime/ort/session.h"

namespace tensormend {

struct Optimized {
  onnx_io::Model model;
  Report report;
};

/// A model that computes the same function, cleaned up, and with the rewrites that make it
/// measurably faster on `runtime`. Throws InputError if the options do not fit the model.
Optimized optimize(onnx_io::Model model, const OnnxRuntime& runtime, Database& database,
                   const Options& options = {}, const Observer& observer = {});

}  // namespace tensormend
