#include "optimizer/search/cost_cache.h"

#include <limits>
#include <ranges>

#include "mltp/build.h"
#include "optimizer/search/pieces.h"

namespace tensormend {
namespace {

constexpr RaceRules kPieceRace{.min_rounds = 3, .precision = 0.012};
constexpr RaceRules kPieceTiming{.seconds = 0.04};

}  // namespace

Probe CostCache::probe_of(std::span<const size_t> nodes) const {
  const auto [reads, writes] = ends_of(import, nodes);
  Digest digest = Digest::of(fmt::format("{} {} {}", import.model.opset(), reads, writes));
  for (const size_t i : nodes) {
    digest = digest.then(Digest::of(import.model.graph.nodes[i].op_type));
    for (const Tensor& node : post_order(import.lowerings[i])) {
      const bool named = node->variable() != nullptr;
      digest = digest.then(named ? Digest::of(fmt::format("{}{}", node->constant, node->shape))
                                 : node->op_digest);
    }
  }
  return {digest, [=, this] { return traits.excerpt(import, nodes); }};
}

Probe CostCache::probe_of(const Tensor& program, std::span<const size_t> nodes) const {
  return {probe_of(nodes).digest.then(program->digest),
          [=, this] { return traits.stand_in(import, program, nodes); }};
}

std::vector<std::optional<Race>> CostCache::race(std::span<const Contest> contests,
                                                 const Deadline& deadline) {
  std::vector<Request> requests;
  for (const auto& [nodes, incumbent, program, hopeless_below, seconds, label] : contests) {
    requests.push_back(
        {{.kind = "race",
          .build = traits.build,
          .label = label,
          .weights = traits.weights,
          .rules = kPieceRace},
         traits.device,
         {incumbent ? probe_of(incumbent, nodes) : probe_of(nodes), probe_of(program, nodes)}});
    requests.back().job.rules.hopeless_below = hopeless_below;
    requests.back().job.rules.seconds = seconds;
  }
  std::vector<std::optional<Race>> races;
  for (const native::Numbers& numbers : measurer_.measure(requests, deadline)) {
    const Digest& piece = requests[races.size()].probes.front().digest;
    if (const std::optional<Race>& race = races.emplace_back(native::race_from(numbers))) {
      double& least = raced_.try_emplace(piece, race->ms[0]).first->second;
      least = std::min(least, race->ms[0]);
    }
  }
  return races;
}

std::vector<double> CostCache::time(std::span<const Operation> operations,
                                    const Deadline& deadline) {
  std::vector<double> ms(operations.size(), std::numeric_limits<double>::infinity());
  std::vector<Request> requests;
  std::vector<double*> places;
  for (const auto& [operation, own] : std::views::zip(operations, ms)) {
    const size_t* node = std::get_if<size_t>(&operation);
    Probe probe = node != nullptr ? probe_of({node, 1}) : probe_of(std::get<Tensor>(operation), {});
    if (const auto found = raced_.find(probe.digest); found != raced_.end()) {
      own = found->second;
      continue;
    }
    requests.push_back(
        {{.kind = "time",
          .build = traits.build,
          .label = node != nullptr ? describe_nodes(import, {node, 1}) : "an operator",
          .weights = traits.weights,
          .rules = kPieceTiming},
         traits.device,
         {std::move(probe)}});
    places.push_back(&own);
  }
  const std::vector<native::Numbers> results = measurer_.measure(requests, deadline);
  for (const auto& [place, numbers] : std::views::zip(places, results)) {
    if (numbers.size() == 1) *place = numbers.front();
  }
  return ms;
}

Tensor operator_alone(const Node& node) {
  std::vector<Tensor> operands;
  for (const Tensor& operand : node.operands) {
    const std::string name = fmt::format("x{}", operands.size());
    operands.push_back(operand->constant ? weight(name, operand->shape)
                                         : input(name, operand->shape));
  }
  return make(node.op, operands);
}

}  // namespace tensormend
