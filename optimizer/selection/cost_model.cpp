#include "optimizer/selection/cost_model.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "mltp/build.h"
#include "mltp/print.h"
#include "onnx_io/export_view.h"
#include "onnx_io/write.h"
#include "optimizer/search/estimate.h"

namespace tensormend {
namespace {

/// What stays in the last cache from one run to the next.
constexpr double kCacheMegabytes = 24;
/// A change of layout, in copies.
constexpr double kReorderCopies = 1.5;
/// An operator within a model costs this share of a whole run that does nothing.
constexpr double kShareOfRun = 0.25;
/// Subtracting noisy times must leave something.
constexpr double kLeastShare = 0.3;

/// The time of a light operator goes with its size, so one measurement serves all of a like size.
bool is_light(const Node& term) {
  return term.as<Add>() != nullptr || term.as<Mul>() != nullptr ||
         term.as<Pointwise>() != nullptr || term.as<Concat>() != nullptr;
}

/// Next to nothing, a copy, and a product.
std::vector<Tensor> rate_probes() {
  return {make(Add{}, {input("a", {1}), input("b", {1})}),
          make(Concat{0}, {input("a", {512, 1024}), input("b", {512, 1024})}),
          make(MatMul{}, {input("x", {256, 512}), weight("w", {512, 512})})};
}

double scale_of(const Node& term) { return is_light(term) ? size_of(term.shape) : 1; }

}  // namespace

bool makes_channels_first(const Node& node) {
  const View* view = node.as<View>();
  return view != nullptr && node.shape.size() == 4 && !view->at.empty() &&
         view->at.back().variables() == 1U << 1;
}

bool makes_channels_last(const Node& node) {
  const View* view = node.as<View>();
  return view != nullptr && view->at.size() == 4 && !node.shape.empty() &&
         view->at[1].mentions(node.shape.size() - 1);
}

bool CostModel::has_layouts() const { return cache_.traits.blocks_channels; }

const CostModel::Rates& CostModel::rates() {
  if (rates_) return *rates_;
  const std::vector<Tensor> probes = rate_probes();
  std::vector<double> ms =
      cache_.time(std::vector<CostCache::Operation>(std::from_range, probes), Deadline::never());
  // Only a fault of another machine leaves one untimed.
  std::ranges::replace(ms, HUGE_VAL, 0);
  return rates_.emplace(ms[0], ms[1] / size_of(probes[1]->shape), ms[2] / work_of(*probes[2]));
}

double CostModel::reorder_ms(const Shape& shape) {
  return has_layouts() ? kReorderCopies * rates().element * size_of(shape) : 0;
}

double CostModel::view_ms(const Node& term) {
  if (!cache_.traits.copies_views) return 0;
  const Digest key = key_of(term);
  if (!known_.contains(key)) {
    known_[key] = kShareOfRun * rates().run +
                  rates().element * onnx_io::view_cost(term.operands[0]->shape, *term.as<View>(),
                                                       cache_.import.model.opset());
  }
  return known_.at(key);
}

/// A weight that fits in the cache was warm when it was measured. In a large model it is not.
double CostModel::cold_ms(double megabytes) {
  if (megabytes == 0 || megabytes >= kCacheMegabytes || cache_.traits.times_cold_weights) return 0;
  if (!ms_per_cold_megabyte_) {
    constexpr int64_t kSide = 4096;
    const bool large =
        1e-6 * static_cast<double>(onnx_io::weight_bytes(cache_.import.model)) > kCacheMegabytes;
    const Tensor stream = make(MatMul{}, {input("x", {1, kSide}), weight("w", {kSide, kSide})});
    const CostCache::Operation probe = stream;
    ms_per_cold_megabyte_ = large ? cache_.time({&probe, 1}, Deadline::never()).front() /
                                        megabytes_of(*stream->operands[1])
                                  : 0;
  }
  return *ms_per_cold_megabyte_ * megabytes * (1 - megabytes / kCacheMegabytes);
}

double CostModel::reorders_within(const Tensor& program) {
  const auto yields_blocked = [](const Node& node) {
    return runs_blocked(node) || makes_channels_first(node);
  };
  double ms = runs_blocked(*program) ? reorder_ms(program->shape) : 0;
  for (const Tensor& node : varying_nodes(program)) {
    for (const Tensor& operand : node->operands) {
      const bool changes = runs_blocked(*node) ? !operand->constant && !yields_blocked(*operand)
                                               : runs_blocked(*operand) && !operand->constant &&
                                                     !makes_channels_last(*node);
      if (changes) ms += reorder_ms(operand->shape);
    }
  }
  return ms;
}

double CostModel::in_context(const Node& meaning, double ms_alone) {
  const double reorders = runs_blocked(meaning)
                              ? reorder_ms(meaning.operands[0]->shape) + reorder_ms(meaning.shape)
                              : 0;
  return std::max(ms_alone - (1 - kShareOfRun) * rates().run - reorders, kLeastShare * ms_alone);
}

Digest CostModel::key_of(const Node& term) {
  if (is_light(term)) {
    const auto whole = [&](const Tensor& operand) { return operand->shape == term.shape; };
    std::string variant;
    if (const auto* function = term.as<Pointwise>()) variant = function->function;
    if (const auto* concat = term.as<Concat>())
      variant = fmt::to_string(std::ssize(term.shape) - concat->axis);
    return Digest::of(fmt::format("{} {} {} {} {}", name_of(term.op), variant,
                                  std::ilogb(size_of(term.shape)), term.operands.size(),
                                  std::ranges::count_if(term.operands, whole)));
  }
  Digest key = term.op_digest;
  if (term.as<Opaque>() != nullptr) return key;
  for (const Tensor& operand : term.operands)
    key = key.then(Digest::of(fmt::format("{}{}", operand->constant, operand->shape)));
  return key;
}

void CostModel::appraise(std::vector<Replacement>& replacements, const Deadline& deadline) {
  const onnx_io::Import& import = cache_.import;
  std::vector<CostCache::Operation> nodes;
  for (const Replacement& replacement : replacements) nodes.append_range(replacement.nodes);
  if (!nodes.empty()) nodes.append_range(rate_probes());  // They would take a batch of their own.
  const std::vector<double> times = cache_.time(nodes, deadline);
  for (auto next = times.begin(); Replacement& replacement : replacements) {
    Rewrite& rewrite = replacement.rewrite;
    const double speedup = rewrite.ms_before / rewrite.ms_after;
    const double raced = replacement.made ? 0 : std::exchange(rewrite.ms_before, 0);
    for (const size_t node : replacement.nodes) {
      // A node that could not be timed alone takes a part of its piece's time.
      const double alone =
          std::isfinite(*next) ? *next : raced / static_cast<double>(replacement.nodes.size());
      ++next;
      rewrite.ms_before += alone;
      const onnx_io::Node& source = import.model.graph.nodes[node];
      const Opaque op{import.ir_shape(source.outputs.front()), source.op_type,
                      static_cast<int64_t>(node)};
      known_[key_of(*make(op))] = in_context(*import.lowerings[node], alone);
    }
    rewrite.ms_after = rewrite.ms_before / speedup;
    double apart = reorders_within(replacement.program) + (1 - kShareOfRun) * rates().run;
    for (const Tensor& term : post_order(replacement.program))
      apart += is_end_view(*term, replacement) ? view_ms(*term) : 0;
    replacement.ms_inside = std::max(rewrite.ms_after - apart, kLeastShare * rewrite.ms_after);
  }
}

const Node* CostModel::meaning_of(const Node& term) const {
  const auto* source = term.as<Opaque>();
  return source == nullptr ? &term : cache_.import.lowerings[source->node].get();
}

bool CostModel::known(const ENode& node) const {
  return node.children.empty() || node.term->as<View>() != nullptr ||
         meaning_of(*node.term) == nullptr || known_.contains(key_of(*node.term));
}

double CostModel::of(const ENode& node, double optimism) {
  const Node& term = *node.term;
  if (node.children.empty()) return cold_ms(megabytes_of(term));
  if (term.as<View>() != nullptr) return view_ms(term);
  if (meaning_of(term) == nullptr) return 0;
  if (const auto found = known_.find(key_of(term)); found != known_.end())
    return found->second * scale_of(term);
  const auto* source = term.as<Opaque>();
  double work = source == nullptr ? work_of(term) : 0;
  if (source != nullptr) {
    for (const Tensor& step : post_order(cache_.import.lowerings[source->node]))
      work += step->as<View>() == nullptr ? work_of(*step) : 0;
  }
  return optimism * (kShareOfRun * rates().run + rates().work * work);
}

void CostModel::measure(std::span<const ENode* const> nodes, const Deadline& deadline) {
  std::vector<const Node*> terms;
  std::vector<CostCache::Operation> operations;
  for (std::set<Digest> keys; const ENode* node : nodes) {
    const Node& term = *node->term;
    const Node& meaning = *meaning_of(term);
    if (!keys.insert(key_of(term)).second) continue;
    // Alone, a reshape would have to copy its result out.
    if (meaning.as<View>() != nullptr && meaning.operands[0]->variable() != nullptr) {
      known_[key_of(term)] = view_ms(meaning);
      continue;
    }
    terms.push_back(&term);
    if (const auto* source = term.as<Opaque>()) {
      operations.emplace_back(static_cast<size_t>(source->node));
    } else {
      operations.emplace_back(operator_alone(term));
    }
  }
  const std::vector<double> times = cache_.time(operations, deadline);
  for (const auto& [term, ms] : std::views::zip(terms, times)) {
    if (std::isfinite(ms) || !deadline.passed())
      known_[key_of(*term)] = in_context(*meaning_of(*term), ms) / scale_of(*term);
  }
}

double CostModel::megabytes_of(const Node& term) const {
  if (const Input* variable = term.variable()) {
    // A source node reads a weight as an input, and a correction reads the same one as a weight.
    const auto stored = cache_.import.constants.find(variable->name);
    if (stored != cache_.import.constants.end())
      return term.constant ? 0 : 1e-6 * static_cast<double>(stored->second.array.bytes.size());
  }
  return term.constant ? 1e-6 * sizeof(float) * size_of(term.shape) : 0;
}

}  // namespace tensormend
