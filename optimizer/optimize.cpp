#include "optimizer/optimize.h"

#include "optimizer/measure/local_measurer.h"
#include "optimizer/pipeline.h"
#include "optimizer/targets/ort/ort_target.h"

namespace tensormend {

Optimized optimize(onnx_io::Model model, const OnnxRuntime& runtime, Database& database,
                   const Options& options, const Observer& observer) {
  TimeBudget budget(options.time_limit, observer);
  const Context context{runtime, database, options, observer, budget};
  LocalMeasurer measurer(runtime, database);
  auto [artifact, report] = run_pipeline(std::move(model), OrtTarget(context), measurer, context);
  return {std::get<onnx_io::Model>(std::move(artifact)), std::move(report)};
}

}  // namespace tensormend
