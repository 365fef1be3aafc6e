#include "optimizer/targets/native/partition.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "compiler/frontend/from_model.h"
#include "mutant_generator/step_search.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/finite_regions.h"
#include "onnx_io/node_digest.h"

namespace tensormend::native {
namespace {

/// By the product of its strides, which is how many times its useful work a kernel does.
constexpr int64_t kMostWasteToKeep = 4;
constexpr int64_t kMostWasteToTry = 16;
/// A node for ONNX Runtime needs its operands in another layout, so it must save this much.
constexpr double kHandicapOfAPart = 1.15;

bool multiplies(const Tensor& lowering) {
  return lowering && std::ranges::any_of(varying_nodes(lowering),
                                         [](const Tensor& node) { return is_product(*node); });
}

/// The node, and those that have the same operator with the same unusual attributes.
std::vector<size_t> with_its_like(const onnx_io::Import& import, size_t culprit) {
  const std::vector<onnx_io::Node>& nodes = import.model.graph.nodes;
  if (nodes[culprit].attributes.empty() || multiplies(import.lowerings[culprit])) return {culprit};
  std::vector<size_t> alike;
  for (size_t i = culprit; i < nodes.size(); ++i) {
    if (nodes[i].is(nodes[culprit].op_type) &&
        operation_digest(nodes[i]) == operation_digest(nodes[culprit]))
      alike.push_back(i);
  }
  return alike;
}

}  // namespace

void leave_to_ort(onnx_io::Import& import, std::span<const size_t> nodes) {
  for (const size_t i : nodes) {
    import.model.graph.nodes[i].opaque = true;
    import.lowerings[i] = nullptr;
  }
}

std::vector<size_t> nodes_on_bytes(const onnx_io::Import& import) {
  const auto has_one = [&](const std::string& name) { return is_byte(import.type_of(name)); };
  std::vector<size_t> found;
  for (const auto& [i, node] : std::views::enumerate(import.model.graph.nodes)) {
    if (std::ranges::any_of(chain(node.inputs, node.outputs), has_one)) found.push_back(i);
  }
  return found;
}

std::vector<size_t> lower_to_phases(onnx_io::Import& import, const Prover& prove) {
  std::vector<size_t> too_slow;
  for (size_t i = 0; i < import.lowerings.size(); ++i) {
    Tensor& lowering = import.lowerings[i];
    const auto* window = lowering ? lowering->as<ConvTranspose>() : nullptr;
    const int64_t waste = window == nullptr ? 1 : element_count(window->strides);
    if (waste <= kMostWasteToKeep) continue;
    // For all sizes only the search can prove the phases, and only of short strides.
    const std::optional<Mutant> form =
        import.dynamic() ? std::nullopt : replay_steps(lowering, "output phases, as conv");
    if (form && !onnx_io::needs_finite_data(form->program) &&
        prove(lowering, form->program).equal()) {
      lowering = form->program;
    } else if (waste > kMostWasteToTry) {
      too_slow.push_back(i);
    }
  }
  return too_slow;
}

void require_kernels(const onnx_io::Import& import, const Backend& backend) {
  std::set<std::string> missing;
  for (const Graph graph = graph_of(import); const Step& step : graph.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (const auto* part = launch == nullptr ? nullptr : std::get_if<OrtCall>(&launch->work))
      missing.insert_range(part->operators);
  }
  if (missing.empty() || backend.falls_back) return;
  throw InputError(
      "the target {} has no kernel for {} with these types, shapes and attributes; it computes on "
      "floats, integers of 32 or 64 bits and booleans, in tensors that are not empty, and --target "
      "cpu takes any operator",
      backend.target, fmt::join(missing, ", "));
}

Disagreements settle_disagreements(onnx_io::Import& import,
                                   const std::function<Candidate(const onnx_io::Import&)>& draft,
                                   Validator& validator, const Deadline& deadline) {
  const size_t count = import.lowerings.size();
  const auto passes_with_first = [&](size_t native) {
    onnx_io::Import cut = import;
    leave_to_ort(cut, std::vector(std::from_range, std::views::iota(native, count)));
    return validator.passes_here(draft(cut));
  };
  if (passes_with_first(count)) return {};
  Disagreements found{.settled = false};
  if (!passes_with_first(0)) return found;
  for (size_t good = 0; !found.settled; found.settled = passes_with_first(count)) {
    for (size_t bad = count; bad > good + 1;) {
      if (deadline.passed()) return found;
      const size_t middle = std::midpoint(good, bad);
      (passes_with_first(middle) ? good : bad) = middle;
    }
    if (good == count || import.model.graph.nodes[good].opaque) return found;
    const std::vector<size_t> culprits = with_its_like(import, good++);
    leave_to_ort(import, culprits);
    for (const size_t node : culprits) {
      found.notes.push_back(fmt::format(
          "ONNX Runtime runs the {} node {:?}, since with a generated kernel for it the plan fails "
          "its check.",
          import.model.graph.nodes[node].op_type, node_names(import, {&node, 1}).front()));
    }
  }
  return found;
}

std::vector<size_t> losing_products(CostCache& own, CostCache& theirs, const Deadline& deadline) {
  std::vector<CostCache::Operation> products;
  for (size_t i = 0; i < own.import.lowerings.size(); ++i) {
    if (multiplies(own.import.lowerings[i])) products.emplace_back(i);
  }
  const std::vector<double> own_ms = own.time(products, deadline);
  const std::vector<double> their_ms = theirs.time(products, deadline);
  std::vector<size_t> losers;
  for (size_t i = 0; i < products.size(); ++i) {
    if (own_ms[i] > kHandicapOfAPart * their_ms[i]) losers.push_back(std::get<size_t>(products[i]));
  }
  return losers;
}

}  // namespace tensormend::native
