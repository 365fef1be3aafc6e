#include "onnx_io/einsum.h"

#include <algorithm>
#include <ranges>

namespace tensormend::onnx_io {
namespace {

constexpr std::string_view kEllipsis = "...";

/// With a label for each of the axes that an ellipsis stands for. Those labels are no letters, and
/// fall to 1 at the last such axis.
std::string spelled_out(std::string term, int64_t hidden) {
  const size_t place = term.find(kEllipsis);
  if (place == std::string::npos) return term;
  Site::require(hidden >= 0 && std::cmp_less(hidden, kMaxRank));
  std::string labels;
  for (; hidden > 0; --hidden) labels += static_cast<char>(hidden);
  return term.replace(place, kEllipsis.size(), labels);
}

}  // namespace

Einsum Einsum::of(const Site& site) {
  auto equation = site.node.get<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<std::string> terms;
  std::vector<Extents> operands;
  std::map<char, Index> extents;
  std::map<char, int> uses;
  int64_t hidden = 0;
  // The term of a scalar is empty, so each gets a comma after it.
  const std::string left = equation.substr(0, arrow) + ',';
  for (const auto text :
       std::views::split(left, ',') | std::views::take(std::ranges::count(left, ','))) {
    Site::require(site.node.has_input(terms.size()));
    const Extents& shape = operands.emplace_back(
        site.import.extents_of(site.node.inputs[terms.size()]).value_or(Extents{0}));
    const int64_t own = std::ssize(shape) - std::ssize(text) + std::ssize(kEllipsis);
    const std::string& term = terms.emplace_back(spelled_out({std::from_range, text}, own));
    Site::require(term.size() == shape.size());
    if (std::string_view(text).contains(kEllipsis)) hidden = std::max(hidden, own);
    for (const auto& [label, extent] : std::views::zip(term, shape)) {
      Index& known = extents.try_emplace(label, extent).first->second;
      if (known == 1) known = extent;
      if (extent != 1) site.assume_equal(known, extent);
      ++uses[label];
    }
  }
  Site::require(terms.size() == site.node.inputs.size());
  std::string kept = spelled_out(
      arrow == std::string::npos ? std::string(kEllipsis) : equation.substr(arrow + 2), hidden);
  for (const auto& [label, count] : uses) {
    if (arrow == std::string::npos && count == 1 && label > hidden) kept += label;
  }
  Einsum sum;
  std::map<char, Index> variables;
  for (const char label : kept) {
    Site::require(extents.contains(label) && !variables.contains(label));
    variables[label] = Index::variable(sum.result.size(), extents.at(label));
    sum.result.push_back(extents.at(label));
  }
  for (const auto& [label, extent] : extents) {
    if (variables.try_emplace(label, Index::variable(variables.size(), extent)).second)
      sum.summed.push_back(extent);
  }
  for (const auto& [term, shape] : std::views::zip(terms, operands)) {
    Indices& at = sum.positions.emplace_back();
    for (const auto& [label, extent] : std::views::zip(term, shape))
      at.push_back(extent == 1 ? 0 : variables.at(label));
  }
  return sum;
}

}  // namespace tensormend::onnx_io
