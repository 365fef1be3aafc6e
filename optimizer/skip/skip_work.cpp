#include "optimizer/skip/skip_work.h"

#include <algorithm>
#include <ranges>

#include "optimizer/search/pieces.h"
#include "optimizer/skip/guard.h"
#include "optimizer/skip/masked_blocks.h"
#include "optimizer/skip/sparing_nodes.h"

namespace tensormend {
namespace {

using onnx_io::Import;

struct Description {
  std::string_view name;
  NodeForm form;
  std::string_view parameters;
  std::string_view argument;
  double least;  ///< Of the model's multiplications, to be worth a race.
};

constexpr std::string_view kByTheMask = "intervals and a test of the mask";
constexpr auto kDescriptions = std::to_array<Description>({
    {kUnreadRows, NodeForm::Cropped, "only what is read", "demand", 0.02},
    {kPaddedTokens, NodeForm::Packed, "only the live tokens", kByTheMask, 0.1},
    {kMaskedBlocks, NodeForm::Blocked, "keys up to the last live one", kByTheMask, 0.02},
});

/// At the typical sizes.
double multiplications(const Import& import, const onnx_io::Node& node) {
  if (!multiplies(node) || node.inputs.size() < 2) return 0;
  const auto shape = [&](const std::string& name) {
    return import.shape_of(name).value_or(Shape());
  };
  const Shape data = shape(node.inputs[0]);
  const Shape weights = shape(node.inputs[1]);
  if (data.empty() || weights.empty()) return 0;
  const double results =
      size_of(shape(node.is("ConvTranspose") ? node.inputs[0] : node.outputs[0]));
  if (node.op_type.starts_with("Conv"))
    return results * size_of(Shape(weights.begin() + 1, weights.end()));
  return results *
         static_cast<double>(node.get<int64_t>("transA") == 0 ? data.back() : data.front());
}

/// The nodes that have its form, and what that saves. Empty if that is little.
std::optional<Rewrite> rewrite_of(const Skip& skip, const Import& import,
                                  const ModelDemand& demand) {
  const auto& [name, form, parameters, argument, least] =
      *std::ranges::find(kDescriptions, skip.name, &Description::name);
  std::vector<size_t> nodes;
  double all = 0;
  double saved = 0;
  for (const auto& [i, own] : std::views::enumerate(demand.nodes)) {
    const onnx_io::Node& node = import.model.graph.nodes[i];
    const double work = multiplications(import, node);
    all += work;
    if (own.form != form) continue;
    nodes.push_back(i);
    const double kept = size_of(Extents(each(own.need.crop, &Interval::count)).typical()) /
                        size_of(import.shape_of(node.outputs[0]).value_or(Shape()));
    saved += work * (form == NodeForm::Cropped ? 1 - kept : 1);
  }
  if (saved == 0 || saved < least * all) return std::nullopt;
  return Rewrite{.name = std::string(name),
                 .parameters = skip.blocks > 1 ? fmt::format("{}, for each of {} blocks of queries",
                                                             parameters, skip.blocks)
                                               : std::string(parameters),
                 .piece = fmt::format("{} nodes", nodes.size()),
                 .nodes = node_names(import, nodes),
                 .proof = {Verdict::Kind::Equal},
                 .argument = std::string(argument),
                 .work_skipped = saved / all};
}

}  // namespace

bool may_skip_work(const onnx_io::Model& model) {
  if (model.opset() < onnx_io::SizeBuilder::kFirstOpset) return false;
  const Wiring wiring(model.graph);
  const auto picks = [](const onnx_io::Node* node) { return is_one_of(*node, "Gather Slice"); };
  return !masked_softmaxes(onnx_io::with_constants(model), wiring).empty() ||
         std::ranges::any_of(model.graph.nodes, [&](const onnx_io::Node& node) {
           return picks(&node) && wiring.follows_product(node.inputs[0]) &&
                  std::ranges::all_of(wiring.readers(node.inputs[0]), picks);
         });
}

std::optional<Sparing> SkipAnalysis::with(std::span<const Skip> skips) const {
  const auto has = [&](std::string_view name) {
    return std::ranges::contains(skips, name, &Skip::name);
  };
  const bool needs_masks = has(kPaddedTokens) || has(kMaskedBlocks);
  if (needs_masks && !padding_) return std::nullopt;
  const std::optional<Padding> none;
  const bool packs = has(kPaddedTokens) && !mask_inputs().empty();
  ModelDemand demand = ModelDemand::of(import_, wiring_, packs ? padding_ : none, has(kUnreadRows));
  if (padding_ && has(kMaskedBlocks))
    add_masked_blocks(demand, import_, wiring_, *padding_, skips.back().blocks);
  const std::optional<Rewrite> last = rewrite_of(skips.back(), import_, demand);
  if (!last) return std::nullopt;

  for (const MaskedSoftmax& one :
       needs_masks&& padding_ ? std::span(padding_->softmaxes) : std::span<const MaskedSoftmax>())
    demand.nodes[one.masking - import_.model.graph.nodes.data()].reads_mask = true;
  for (const Zeroing& one :
       packs&& padding_ ? std::span(padding_->zeroings) : std::span<const Zeroing>())
    demand.nodes[one.node - import_.model.graph.nodes.data()].reads_mask = true;
  const DemandGuard guard(import_, demand, needs_masks);
  const onnx_io::Model model = with_sparing_nodes(import_, demand, padding_, guard.symbols());
  // What a mask leaves is a dynamic extent, so that gets a body even in a static model.
  return Sparing{import_.dynamic() || needs_masks ? guard.around(model) : model, *last};
}

}  // namespace tensormend
