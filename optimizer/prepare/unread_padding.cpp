#include "optimizer/prepare/unread_padding.h"

#include <algorithm>

#include "onnx_io/branches.h"
#include "onnx_io/builder.h"
#include "optimizer/reference/observed_shapes.h"
#include "optimizer/reference/survey.h"
#include "optimizer/reference/test_inputs.h"

namespace tensormend {
namespace {

/// Those whose first two extents follow the mask's, at each size that the model is run at.
std::vector<std::string> outputs_by_token(const onnx_io::Model& model, const std::string& mask,
                                          const Context& context) {
  const Feed feed = TestInputs::of(model, context.options).feed(model);
  onnx_io::Import import;
  if (!is_dynamic(model)) {
    import = import_with_observed_shapes(model, context.runtime, feed);
  } else if (const auto seen = survey(model, context.runtime, feed, {},
                                      Deadline(context.budget.seconds_for_a_run() * 2))
                                   .sightings) {
    import.extents = seen->extents;
  }
  std::vector<std::string> names;
  for (const onnx_io::ValueInfo& output : model.graph.outputs) {
    const Extents own = import.extents_of(output.name).value_or(Extents());
    if (output.type.element == ElementType::Float && own.size() == 3 &&
        import.extents_of(mask) == Extents{own[0], own[1]} &&
        producers_of(model.graph).contains(output.name))
      names.push_back(output.name);
  }
  return names;
}

}  // namespace

onnx_io::Model with_padding_zeroed(onnx_io::Model model, const Context& context) {
  constexpr int64_t kFirstOpsetWithWhere = 9;
  const std::string& mask = context.options.unread_padding;
  onnx_io::Graph& graph = model.graph;
  const std::vector inputs = each(model.required_inputs(), &onnx_io::ValueInfo::name);
  if (!std::ranges::contains(inputs, mask)) {
    throw InputError("--unread-padding takes an input, and {:?} is none; the model has {}", mask,
                     inputs);
  }
  const std::vector<std::string> zeroed = outputs_by_token(model, mask, context);
  if (zeroed.empty() || model.opset() < kFirstOpsetWithWhere) {
    throw InputError(
        "--unread-padding needs opset 9, a mask [batch, tokens], and a model that runs and has a "
        "float32 output [batch, tokens, features]");
  }
  onnx_io::NameSet taken = names_in(graph);
  std::unordered_map<std::string, std::string> unmasked;
  for (const std::string& name : zeroed) unmasked[name] = onnx_io::unused_name(taken, "unmasked");
  const std::vector outputs = graph.outputs;
  rename(graph, unmasked);
  graph.outputs = outputs;

  onnx_io::Builder builder(model.opset(), taken);
  const onnx_io::Value live =
      builder.node("Cast", {{mask}}, {}, {{"to", int64_t{std::to_underlying(ElementType::Bool)}}});
  const onnx_io::Value rows =
      builder.node("Reshape", {live, builder.constant(Array::list({0, 0, 1}))}, {});
  const onnx_io::Value zero = builder.constant(Array::of({}, {0}));
  for (const std::string& name : zeroed)
    builder.publish(builder.node("Where", {rows, {unmasked.at(name)}, zero}, {}), name);
  std::move(builder).add_to(model);
  return model;
}

}  // namespace tensormend
