#include "optimizer/skip/masks.h"

#include <algorithm>
#include <ranges>

#include "onnx_io/branches.h"
#include "onnx_io/builder.h"

namespace tensormend {
namespace {

using onnx_io::Import;

std::optional<double> scalar_of(const Import& import, const std::string& name) {
  const auto found = import.constants.find(name);
  if (found == import.constants.end() || found->second.array.size() != 1) return std::nullopt;
  return found->second.array.at(0);
}

bool keeps_floats(const onnx_io::Node& node) {
  return node.is("Cast") && node.get<int64_t>("to") == std::to_underlying(ElementType::Float);
}

std::string unexpanded(std::string mask, const Wiring& wiring) {
  while (wiring.producer(mask).is("Expand")) mask = wiring.producer(mask).inputs[0];
  return mask;
}

/// The first input of a Mul or an Add that follows a product, if the other does not.
std::optional<size_t> data_beside_mask(const onnx_io::Node& node, const Wiring& wiring) {
  const bool first = wiring.follows_product(node.inputs[0]);
  return first == wiring.follows_product(node.inputs[1]) ? std::nullopt
                                                         : std::optional<size_t>(first ? 0 : 1);
}

void find_mixers(const std::string& weights, const Import& import, const Wiring& wiring,
                 std::vector<const onnx_io::Node*>& mixers) {
  for (const onnx_io::Node* reader : wiring.readers(weights)) {
    if (reader->is("MatMul") && reader->inputs[0] == weights) mixers.push_back(reader);
    const bool keeps_zeros =
        keeps_floats(*reader) || (reader->is("Where") && reader->inputs[2] == weights &&
                                  scalar_of(import, reader->inputs[1]) == 0);
    if (keeps_zeros) find_mixers(reader->outputs[0], import, wiring, mixers);
  }
}

}  // namespace

std::vector<MaskedSoftmax> masked_softmaxes(const Import& import, const Wiring& wiring) {
  std::vector<MaskedSoftmax> found;
  for (const onnx_io::Node& node : import.model.graph.nodes) {
    std::optional<size_t> scores = node.is("Add") ? data_beside_mask(node, wiring) : std::nullopt;
    if (node.is("Where") && !wiring.follows_product(node.inputs[0])) {
      for (const size_t i : {1, 2}) {
        if (wiring.follows_product(node.inputs[i]) && scalar_of(import, node.inputs[3 - i]))
          scores = i;
      }
    }
    if (!scores) continue;
    const onnx_io::Node* reader = &wiring.only_reader(node.outputs[0]);
    while (keeps_floats(*reader)) reader = &wiring.only_reader(reader->outputs[0]);
    if (!reader->is("Softmax")) continue;
    const std::string mask = unexpanded(node.inputs[node.is("Add") ? 1 - *scores : 0], wiring);
    MaskedSoftmax& one = found.emplace_back(&node, *scores, mask, reader);
    find_mixers(reader->outputs[0], import, wiring, one.mixers);
    one.mask_extents = import.extents_of(mask).value_or(Extents());
    const Extents all = import.extents_of(node.outputs[0]).value_or(Extents());
    one.tells_sequences =
        !all.empty() && one.mask_extents.size() == all.size() && one.mask_extents[0] == all[0];
  }
  return found;
}

std::vector<Zeroing> zeroings(const Import& import, const Wiring& wiring) {
  std::vector<Zeroing> found;
  for (const onnx_io::Node& node : import.model.graph.nodes) {
    if (const auto data = node.is("Mul") ? data_beside_mask(node, wiring) : std::nullopt)
      found.emplace_back(&node, *data, unexpanded(node.inputs[1 - *data], wiring));
    if (node.is("Where") && !wiring.follows_product(node.inputs[0]) &&
        scalar_of(import, node.inputs[2]) == 0)
      found.emplace_back(&node, 1, unexpanded(node.inputs[0], wiring));
  }
  return found;
}

}  // namespace tensormend
