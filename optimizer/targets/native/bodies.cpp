#include "optimizer/targets/native/bodies.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "onnx_io/bodies.h"
#include "optimizer/check_error.h"
#include "optimizer/cleanup/passes.h"
#include "optimizer/reference/body_feeds.h"
#include "optimizer/targets/native/delivery.h"

namespace tensormend::native {
namespace {

using onnx_io::Attribute;
using onnx_io::Model;

/// Of the speedup without the bodies' kernels, which another race has measured.
constexpr double kShareToKeep = 0.9;

/// Null for any other attribute, and for the branches in which Tensormend keeps original nodes.
template <class AttributeType>
auto* open_body(const onnx_io::Node& node, AttributeType& attribute) {
  auto* graphs = std::get_if<std::vector<onnx_io::Graph>>(&attribute.value);
  const bool is_fallback = node.name.starts_with("tensormend/") && attribute.name == "else_branch";
  // The node itself is left to ONNX Runtime, and so may be opaque.
  const bool is_known = node.standard() && (node.op_type == "If" || node.op_type == "Loop");
  return graphs != nullptr && is_known && !is_fallback ? graphs->data() : nullptr;
}

double own_products(const onnx_io::Graph& graph) {
  return static_cast<double>(std::ranges::count_if(graph.nodes, onnx_io::multiplies));
}

double products_in_bodies(const onnx_io::Graph& graph) {
  double count = 0;
  for (const onnx_io::Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (const onnx_io::Graph* body = open_body(node, attribute))
        count += own_products(*body) + products_in_bodies(*body);
    }
  }
  return count;
}

/// Why a body that has these notes is left to ONNX Runtime.
std::string reason_in(std::span<const std::string> notes) {
  const std::string start = fmt::format("{}, since ", kWholeOnOrt);
  for (const std::string& note : notes) {
    if (note.starts_with(start)) return note.substr(start.size(), note.size() - start.size() - 1);
  }
  return "they were not measured to be faster";
}

void add_to(Report& whole, const Report& body) {
  whole.rewrites.append_range(body.rewrites);
  whole.withdrawn.append_range(body.withdrawn);
  for (const auto& [name, count] : body.rules) whole.rules[name] += count;
  if (!whole.plan || !whole.plan->library || !body.plan || !body.plan->library)
    throw InternalError("a library's kernels are not described");
  PlanReport& plan = *whole.plan;
  plan.kernels += body.plan->kernels;
  plan.multiply_adds += body.plan->multiply_adds;
  plan.arena_bytes += body.plan->arena_bytes;
  plan.weight_bytes += body.plan->weight_bytes;
  plan.fallback_share.reset();
  for (const auto& [type, count] : body.plan->fallback_operators)
    plan.fallback_operators[type] += count;
  plan.library->parts += body.plan->library->parts;
  if (plan.library->architectures.empty())
    plan.library->architectures = body.plan->library->architectures;
}

class BodyCompiler {
 public:
  BodyCompiler(const Prepared& prepared, const Feed& typical, const Context& context,
               const CompileBody& compile)
      : model_(prepared.cleaned.model),
        context_(context),
        compile_(compile),
        named_(prepared.survey.named.size()),
        feeds_(chain(std::vector{typical}, std::views::keys(prepared.survey.named),
                     prepared.survey.other_feeds | std::views::drop(named_),
                     prepared.cleaned.padded_feeds)) {}

  /// `result` is made from the cleaned model. Its library is not linked anew.
  void add_all(ModelWithLibrary& result, Report& facts) const {
    const Deadline deadline = context_.budget.for_bodies();
    double products_left = products_in_bodies(result.model.graph);
    for (onnx_io::Node& node : result.model.graph.nodes) {
      for (Attribute& branch : node.attributes) {
        onnx_io::Graph* graph = open_body(node, branch);
        const double products =
            graph == nullptr ? 0 : own_products(*graph) + products_in_bodies(*graph);
        if (products == 0) continue;
        const Deadline share = deadline.share(products / products_left);
        products_left -= products;
        const auto complain = [&](const std::exception& error) {
          facts.notes.push_back(fmt::format("The {} of the {} that gives {:?} has no kernels: {}.",
                                            branch.name, node.op_type, node.outputs.front(),
                                            error.what()));
        };
        try {
          auto [own, report] = compiled(node, branch.name, *graph, share);
          for (const std::string& note : report.notes)
            context_.observer.detail("In a body: " + note);
          if (own.sources.tables.empty()) throw CheckError("{}", reason_in(report.notes));
          result.sources.objects.merge(own.sources.objects);
          result.sources.tables.merge(own.sources.tables);
          replace_body(result.model, *graph, std::move(own.model));
          add_to(facts, report);
        } catch (const InputError& error) {
          complain(error);
        } catch (const CheckError& error) {
          complain(error);
        }
      }
    }
  }

 private:
  [[nodiscard]] std::pair<ModelWithLibrary, Report> compiled(const onnx_io::Node& node,
                                                             std::string_view branch,
                                                             const onnx_io::Graph& graph,
                                                             const Deadline& deadline) const {
    if (deadline.passed()) throw CheckError("there was no time");
    Model body = body_as_model(model_, graph, constants_of(model_));
    const std::vector<BodyFeed> found =
        feeds_of_body(model_, node, branch, body, feeds_, context_.runtime, deadline.share(0.25));
    if (found.empty())
      throw CheckError(
          "it reads a sequence, or needs other data to run, which a further --input can give");
    const Options options = options_for(found);
    TimeBudget budget(deadline.remaining(), context_.observer);
    return compile_(std::move(body),
                    {context_.runtime, context_.database, options, context_.observer, budget});
  }

  /// A body is tuned for the user's sizes that reach it, or else for those at which it can run.
  [[nodiscard]] Options options_for(std::vector<BodyFeed> found) const {
    const auto rank = [&](const BodyFeed& one) {
      return std::pair(one.origin > named_, !one.is_taken);
    };
    std::ranges::stable_sort(found, {}, rank);
    Options options = context_.options.at({.inputs = found.front().feed});
    options.fix_shapes = options.time_layers = options.time_sizes = false;
    std::set<size_t> origins{found.front().origin};
    // With one feed alone each extent is a constant, which the kernels test.
    for (const BodyFeed& one : found | std::views::drop(found.size() > 1 ? 1 : 0)) {
      if (rank(one) == rank(found.front()) && one.origin <= named_ &&
          origins.insert(one.origin).second) {
        options.more_sizes.push_back({.inputs = one.feed});
      } else {
        options.other_feeds.push_back(one.feed);
      }
    }
    return options;
  }

  const Model& model_;
  const Context& context_;
  const CompileBody& compile_;
  size_t named_;  // the feeds after the first that are tuned for
  std::vector<Feed> feeds_;
};

}  // namespace

double share_in_bodies(const onnx_io::Graph& graph) {
  const double inner = products_in_bodies(graph);
  return inner == 0 ? 0 : inner / (inner + own_products(graph));
}

void add_bodies(Delivery& delivery, const Prepared& prepared, Validator& validator,
                const Toolchain& toolchain, const CompileBody& compile) {
  if (!validator.can_check() || share_in_bodies(prepared.cleaned.model.graph) == 0) return;
  const auto phase = toolchain.context.budget.enter(Phase::Kernels);
  ModelWithLibrary whole = std::get<ModelWithLibrary>(delivery.artifact);
  const size_t graphs_before = whole.sources.tables.size();
  if (graphs_before == 0) whole.model = prepared.cleaned.model;
  Report facts = delivery.facts;
  BodyCompiler(prepared, validator.feed(), toolchain.context, compile).add_all(whole, facts);
  if (whole.sources.tables.size() == graphs_before) {
    delivery.facts.notes = facts.notes;
    return;
  }
  whole.library = link_library(whole.sources, toolchain.backend);
  if (facts.plan && facts.plan->library) facts.plan->library->bytes = whole.library.size();
  Candidate candidate{.artifact = std::move(whole), .from_file = true};
  const Judgement judged =
      validator.judge(candidate, validator.can_time() ? &validator.original() : nullptr,
                      Allowance::Original, Stakes::Final);
  const Race race = judged.race.value_or(Race());
  const Race without = delivery.facts.race.value_or(Race());
  const bool falls_behind =
      race.speedup + race.noise < kShareToKeep * (without.speedup - without.noise);
  if (!judged.close_enough() || judged.pace == Pace::Slower || falls_behind) {
    delivery.facts.notes.push_back(
        fmt::format("No If or Loop has kernels, since with them the model {}.",
                    judged.close_enough() ? "is slower" : judged.fault));
    return;
  }
  std::erase_if(facts.notes, [](const std::string& note) { return note.starts_with(kWholeOnOrt); });
  facts.race = judged.race;
  facts.error = judged.error;
  delivery.facts = std::move(facts);
  delivery.artifact = std::move(candidate.artifact);
  delivery.is_original = false;
}

}  // namespace tensormend::native
