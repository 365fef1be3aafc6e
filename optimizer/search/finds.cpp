#include "optimizer/search/finds.h"

#include <algorithm>

#include "mltp/print.h"

namespace tensormend {
namespace {

constexpr size_t kMaxFinds = 16;

Digest form_of(const Tensor& piece) {
  std::string text;
  for (const Tensor& node : varying_nodes(piece)) {
    text += fmt::format("{} {} ", name_of(node->op), node->shape.size());
    const Window* window = node->as<Conv>();
    if (window == nullptr) window = node->as<ConvTranspose>();
    if (window != nullptr)
      text += fmt::format("{}{}{}{}", spatial(node->operands[1]->shape), window->strides,
                          window->dilations, window->groups > 1);
  }
  return Digest::of(text);
}

}  // namespace

std::vector<std::string> Finds::recall(const Tensor& piece) const {
  return table_.find(form_of(piece)).value_or(std::vector<std::string>());
}

void Finds::remember(const Tensor& piece, const Mutant& winner) const {
  // A further round's are the steps of another piece.
  const std::string steps = winner.parameters.substr(0, winner.parameters.find(kThen));
  std::vector<std::string> finds = recall(piece);
  std::erase(finds, steps);
  finds.insert(finds.begin(), steps);
  finds.resize(std::min(finds.size(), kMaxFinds));
  table_.store(form_of(piece), finds);
}

}  // namespace tensormend
