#include "optimizer/targets/native/size_variants.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "compiler/frontend/from_model.h"
#include "onnx_io/symbolic_import.h"
#include "optimizer/targets/native/library_parts.h"

namespace tensormend::native {
namespace {

using onnx_io::Import;
using onnx_io::Part;

constexpr double kLeastGain = 1.05;
constexpr int kBisections = 3;
constexpr RaceRules kVariantRace{
    .min_rounds = 5, .seconds = 0.5, .hopeless_below = 0.95, .settled_above = 1.15};

/// What sizes are ordered by: the elements that a part's weights are multiplied into, or else those
/// of its inputs. A decoder's inputs say little, since they are mostly its past.
Index load_of(const Import& whole, const Part& part) {
  const Import import = import_of(whole, part);
  Index elements;
  onnx_io::NameSet weights(std::from_range, std::views::keys(import.constants));
  const auto is_weight = [&](const std::string& name) { return weights.contains(name); };
  for (const onnx_io::Node& node : import.model.graph.nodes) {
    if (std::ranges::all_of(node.inputs, is_weight)) {
      weights.insert_range(node.outputs);
    } else if (onnx_io::multiplies(node) && std::ranges::any_of(node.inputs, is_weight)) {
      elements = elements + import.extents_of(node.outputs[0]).value_or(Extents()).product();
    }
  }
  if (elements.dynamic()) return elements;
  for (const onnx_io::ValueInfo& input : import.model.required_inputs())
    elements = elements + import.extents_of(input.name).value_or(Extents()).product();
  return elements;
}

class SizeVariants {
 public:
  SizeVariants(const Attempt& attempt, const Import& import, Validator& validator,
               const Context& context)
      : versions(attempt.versions),
        import_(import),
        validator_(validator),
        context_(context),
        values_(attempt.selection.values) {}

  /// Its speedup at the named size, if one is added.
  std::optional<double> add_for(const Feed& feed, const Import& there) {
    const Runner present = runner_with({});
    std::vector<PartCode> best;
    double gain = kLeastGain;
    for (const bool with_mutants : {false, true}) {
      if (with_mutants && values_.empty()) break;
      const auto values = std::span(values_).first(with_mutants ? values_.size() : 0);
      std::vector<PartCode> variant = programs_for(there, values);
      if (variant.empty()) continue;
      if (const double speedup = speedup_at(feed, present, runner_with(variant)); speedup > gain) {
        gain = speedup;
        best = std::move(variant);
      }
    }
    if (best.empty()) return std::nullopt;
    const double share = crossover(feed, present, runner_with(best));
    for (auto [code, part] : std::views::zip(best, parts_)) {
      const int64_t typical = load_of(import_, part).typical();
      const Index load = load_of(there, part);
      for (Blueprint& program : code) {
        const int64_t threshold =
            std::llround(std::pow(typical, 1 - share) * std::pow(load.typical(), share));
        program.guard.require(load.typical() < typical ? std::min(threshold, typical - 1) - load
                                                       : load - std::max(threshold, typical + 1));
      }
    }
    std::vector<LibraryVersion> extended = with(best);
    if (!validator_.passes_here({package(import_, parts_, extended)})) return std::nullopt;
    versions = std::move(extended);
    return gain;
  }

  [[nodiscard]] ModelWithLibrary packaged() const { return package(import_, parts_, versions); }

  std::vector<LibraryVersion> versions;

 private:
  /// At most one for each part. Empty if a mutant cannot be written at so small a size.
  [[nodiscard]] std::vector<PartCode> programs_for(const Import& there,
                                                   std::span<const NamedTensor> values) const try {
    const Backend& backend = *versions.front().backend;
    std::vector<PartCode> all;
    for (const Part& part : parts_) {
      PartCode& code = all.emplace_back();
      if (!std::ranges::contains(nodes_with_kernels(import_of(there, part)), false))
        code = {
            blueprint_of_part(lower_graph(graph_of_part(there, part, values), backend), backend)};
    }
    return all;
  } catch (const IrError&) {
    return {};
  }

  /// With those programs tried first.
  [[nodiscard]] std::vector<LibraryVersion> with(std::span<const PartCode> first) const {
    std::vector<LibraryVersion> all = versions;
    for (auto [code, own] : std::views::zip(all.front().parts, first))
      code.insert_range(code.begin(), own);
    return all;
  }

  [[nodiscard]] Runner runner_with(std::span<const PartCode> first) const {
    return library_runner(context_.runtime, package(import_, parts_, with(first)), false);
  }

  static double speedup_at(const Feed& feed, const Runner& present, const Runner& variant) {
    return race(std::bind_front(present.time, feed), std::bind_front(variant.time, feed),
                kVariantRace)
        .speedup;
  }

  /// The share of the way from the first size to the named one, beyond which the variant is ahead.
  [[nodiscard]] double crossover(const Feed& named, const Runner& present,
                                 const Runner& variant) const {
    double behind = 0;
    double ahead = 1;
    for (int step = 0; step < kBisections; ++step) {
      const double middle = (behind + ahead) / 2;
      try {
        (speedup_at(feed_between(validator_.feed(), named, middle), present, variant) > 1
             ? ahead
             : behind) = middle;
      } catch (const OrtError&) {
        break;  // The model does not take each size.
      }
    }
    return (behind + ahead) / 2;
  }

  const Import& import_;
  Validator& validator_;
  const Context& context_;
  std::vector<NamedTensor> values_;
  std::vector<Part> parts_ = parts_with_kernels(import_);
};

}  // namespace

std::vector<std::string> add_size_variants(Attempt& attempt, const Import& import,
                                           const Survey& survey, Validator& validator,
                                           const Context& context) {
  if (survey.named.empty()) return {};
  const auto phase = context.budget.enter(Phase::Kernels);
  // A later variant is tried first, so the sizes that are furthest from the first come last.
  const auto elements = [](const Feed& feed) {
    return std::ranges::fold_left(each(std::views::values(feed), &Array::size), 1.0, std::plus());
  };
  auto named = survey.named;
  std::ranges::sort(named, {}, [&](const auto& size) {
    return std::abs(std::log(elements(size.first) / elements(validator.feed())));
  });
  SizeVariants variants(attempt, import, validator, context);
  std::vector<std::string> notes;
  try {
    for (const auto& [feed, sightings] : named) {
      const std::optional<double> gain = variants.add_for(feed, with_sightings(import, sightings));
      if (!gain) continue;
      attempt.candidate.artifact = variants.packaged();
      attempt.versions = variants.versions;
      onnx_io::InputShapes shapes;
      for (const auto& [name, array] : feed) shapes[name] = array.shape;
      notes.push_back(
          fmt::format("Sizes near {} have kernels of their own, which are {:.2f}x as fast there.",
                      as_options(shapes), *gain));
    }
  } catch (const OutOfTime&) {
    notes.emplace_back("There was no time to tune for each further size.");
  }
  return notes;
}

}  // namespace tensormend::native
