#include "optimizer/targets/ort/shape_guard.h"

#include "onnx_io/write.h"

namespace tensormend {
namespace {

/// Shapes that no input has, so that the test data takes the general branch.
onnx_io::InputShapes unreachable(onnx_io::InputShapes shapes) {
  for (auto& [name, shape] : shapes) {
    if (!shape.empty()) ++shape.front();
  }
  return shapes;
}

/// A guard whose condition is for other shapes, and whose branches are those of the real one.
onnx_io::Model forced_to_general(const onnx_io::Model& general, const onnx_io::InputShapes& shapes,
                                 const onnx_io::Model& real, onnx_io::SharedWeights placement,
                                 const onnx_io::Model& tuned) {
  onnx_io::Model model = onnx_io::guarded(general, tuned, unreachable(shapes), placement);
  model.graph.nodes.back().attributes = real.graph.nodes.back().attributes;
  return model;
}

}  // namespace

std::expected<Delivery, std::string> behind_shape_guard(const onnx_io::Model& general,
                                                        const onnx_io::Model& tuned,
                                                        const onnx_io::InputShapes& shapes,
                                                        double max_bytes, Validator& validator) {
  const auto judge = [&](const onnx_io::Model& model, Stakes stakes) {
    Candidate candidate{model};
    return validator.judge(candidate, &validator.original(), Allowance::Rewrites, stakes);
  };
  std::string reason = "the guarded model would exceed --max-growth";
  for (const auto placement :
       {onnx_io::SharedWeights::Outside, onnx_io::SharedWeights::InEachBranch}) {
    const onnx_io::Model model = onnx_io::guarded(general, tuned, shapes, placement);
    if (static_cast<double>(onnx_io::file_bytes(model)) > max_bytes) break;
    if (!validator.can_run())
      return Delivery{.artifact = model, .facts = {.guarded_shapes = shapes}};
    Judgement judged =
        judge(forced_to_general(general, shapes, model, placement, tuned), Stakes::Heat);
    if (judged.race && judged.pace == Pace::Slower) {
      reason = fmt::format(
          "behind a guard, other shapes would run at {:.2f}x; --fix-shapes needs no guard",
          judged.race->speedup);
      continue;
    }
    if (judged.close_enough()) judged = judge(model, Stakes::Final);
    if (judged.pace == Pace::Faster) {
      return Delivery{
          .artifact = model,
          .facts = {.race = judged.race, .error = judged.error, .guarded_shapes = shapes}};
    }
    reason = judged.close_enough()
                 ? "behind a guard the gain is within the noise; --fix-shapes needs no guard"
                 : "the guarded model " + judged.fault;
  }
  return std::unexpected(reason);
}

}  // namespace tensormend
