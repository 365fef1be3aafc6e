#include "optimizer/equivalence/compare.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "mltp/print.h"
#include "onnx_io/randomness.h"
#include "optimizer/equivalence/compare_branches.h"
#include "optimizer/equivalence/compare_sides.h"
#include "optimizer/reference/output_check.h"
#include "runtime/measure/distance.h"

namespace tensormend {
namespace {

using Kind = Comparison::Kind;

constexpr size_t kBoxesShown = 8;

std::string output_name(const Side& side, size_t output) {
  if (side.import) {
    return fmt::format("output \"{}\"", side.import->model.graph.outputs[output].name);
  }
  return side.outputs.size() == 1 ? "the result" : fmt::format("result {}", output + 1);
}

std::vector<std::string> describe_difference(const std::string& name, const Verdict& verdict,
                                             const Shape& shape) {
  if (verdict.wrong.empty()) return {fmt::format("In {}, {}.", name, verdict.reason)};
  std::vector<std::string> lines{fmt::format(
      "They differ at {} of {}, and agree outside these boxes, which hold {:.3g}% of it:",
      verdict.witness, name,
      100.0 * static_cast<double>(volume(verdict.wrong)) /
          static_cast<double>(element_count(shape)))};
  for (const Box& box : verdict.wrong | std::views::take(kBoxesShown)) {
    lines.push_back(fmt::format("  {}", box));
  }
  if (verdict.wrong.size() > kBoxesShown) {
    lines.push_back(fmt::format("  and {} more", verdict.wrong.size() - kBoxesShown));
  }
  return lines;
}

/// The verdict on two programs that are linear throughout.
Comparison of_linear(const Side& side, std::span<const Part> parts) {
  Verdict total{.kind = Verdict::Kind::Equal};
  for (const auto& [i, part] : std::views::enumerate(parts)) {
    if (part.verdict.kind == Verdict::Kind::Differs) {
      return {Kind::Differs,
              describe_difference(output_name(side, i), part.verdict, part.ends[0]->shape)};
    }
    total.add(part.verdict);
  }
  if (!total.equal())
    return {Kind::Undecided, {fmt::format("No proof, because {}.", total.reason)}};
  if (total.samples == 0) return {Kind::Equal, {"They are the same program."}};
  return {Kind::Equal,
          {fmt::format(
              "Proved on {} boxes with {} samples. The chance of a false match is under {:.0e}.",
              total.boxes, total.samples, total.failure_bound)}};
}

/// A line for each part. `errors` has those of the parts without a proof, if they could be run.
std::vector<std::string> list_parts(const Side& side, const Alignment& alignment,
                                    std::span<const Distance> errors) {
  std::vector<std::string> lines{""};
  size_t unproved = 0;
  for (const auto& [ends, output, verdict] : alignment.parts) {
    const auto name = side.names.find(ends[0]->digest);
    const std::string end = output                     ? output_name(side, *output)
                            : name != side.names.end() ? fmt::format("\"{}\"", name->second)
                                                       : operator_text(*ends[0], {});
    if (verdict.equal()) {
      lines.push_back(fmt::format("  proved          up to {}", end));
      continue;
    }
    const std::string reason =
        verdict.wrong.empty() ? verdict.reason
                              : fmt::format("they are other polynomials at {}", verdict.witness);
    lines.push_back(errors.empty() ? fmt::format("  not compared    up to {}: {}", end, reason)
                                   : fmt::format("  floating point  up to {}, error {:.1e}: {}",
                                                 end, errors[unproved].severity(), reason));
    ++unproved;
  }
  lines.front() =
      fmt::format("Non-linear operators matched: {}. Parts between them proved: {} of {}.",
                  alignment.matched, alignment.parts.size() - unproved, alignment.parts.size());
  return lines;
}

struct Errors {
  Distance whole;
  std::vector<Distance> parts;    ///< Of those without a proof.
  std::vector<std::string> runs;  ///< The guessed shapes of each run, as options.
};

Errors measure(const Sides& sides, std::vector<Part> parts,
               const std::function<OnnxRuntime()>& runtime, const TestInputs& inputs,
               double seconds) {
  std::erase_if(parts, [](const Part& part) { return part.verdict.equal(); });
  const auto inner = std::ranges::count_if(parts, [](const Part& part) { return !part.output; });
  const auto [expected, actual] =
      run_both(sides, std::span(parts).first(inner), runtime, inputs, seconds);
  const size_t outputs = sides[0].outputs.size();
  Errors errors{distance(std::span(actual).first(outputs), std::span(expected).first(outputs))};
  for (const Part& part : parts) {
    const size_t i = part.output.value_or(outputs + errors.parts.size());
    errors.parts.push_back(distance({&actual[i], 1}, {&expected[i], 1}));
  }
  return errors;
}

/// Returns the error of `second` on the other kinds of test data, which reach the limits of a Clip
/// and integers beyond 0 and 1. It allows for the conditioning of `first` on such data.
Distance measure_other_kinds(const onnx_io::Model& first, const onnx_io::Model& second,
                             const OnnxRuntime& runtime, const TestInputs& inputs,
                             const Options& options) {
  if (onnx_io::draws_random_numbers(first)) return {};
  OutputCheck check(first, runtime, Reference::of(first, runtime, inputs, options.time_limit),
                    options.tolerance);
  check.add_samples(inputs, Deadline(options.time_limit / 2),
                    chain(std::vector{Floats::Large}, kTypicalKinds));
  Session session(runtime, second, Session::Mode::Reference);
  return check.error_of([&](const Feed& feed) { return session.run(feed); });
}

/// Returns the worst run. Models run on each kind of test data. Dynamic ones also run at other
/// sizes, since a batch of one hides mistakes, and so do even extents.
Errors measure(const Sides& sides, const std::vector<Part>& parts,
               const std::function<OnnxRuntime()>& runtime, const Options& options) {
  const auto& [first, second] = sides;
  const TestInputs inputs = first.import ? TestInputs::of(first.import->model, options)
                                         : TestInputs{.seed = options.seed};
  Errors worst = measure(sides, parts, runtime, inputs, options.time_limit);
  if (!first.import || !second.import) return worst;
  const onnx_io::Model& model = first.import->model;
  if (worst.whole.within(options.tolerance) && !worst.whole.vacuous) {
    const Distance error =
        measure_other_kinds(model, second.import->model, runtime(), inputs, options);
    if (!error.within(options.tolerance)) {
      worst.whole = error;
      auto unproved =
          std::views::filter(parts, [](const Part& part) { return !part.verdict.equal(); });
      for (const auto& [part, part_error] : std::views::zip(unproved, worst.parts)) {
        if (part.output == error.output) part_error = error;
      }
    }
  }
  if (inputs.guessed.empty()) return worst;
  std::vector runs{as_options(inputs.guessed)};
  for (const TestInputs& others : {inputs.at_other_shapes(model), inputs.at_odd_shapes(model)}) {
    if (!worst.whole.within(options.tolerance)) break;
    try {
      Errors next = measure(sides, parts, runtime, others, options.time_limit);
      runs.push_back(as_options(others.guessed));
      if (!next.whole.vacuous && !(next.whole.severity() <= worst.whole.severity()))
        worst = std::move(next);
    } catch (const OrtError& error) {
      runs.back() +=
          fmt::format(", but not with {}, where {}", as_options(others.guessed), error.what());
    }
  }
  worst.runs = std::move(runs);
  return worst;
}

/// Weights of one name and shape that are not the same in the two models.
std::vector<std::string> changed_weights(const onnx_io::Import& a, const onnx_io::Import& b) {
  std::vector<std::string> lines;
  std::unordered_map<std::string_view, const Array*> others;
  for (const onnx_io::StoredTensor& tensor : b.model.graph.initializers) {
    others[tensor.name] = &tensor.array;
  }
  for (const auto& [name, first, in_rest, rest] : a.model.graph.initializers) {
    if (!others.contains(name) || !first.numeric() || lines.size() == kBoxesShown) continue;
    if (first.digest() == others.at(name)->digest()) continue;
    const Distance change = distance({others.at(name), 1}, {&first, 1});
    if (change.position.empty()) continue;
    lines.push_back(
        fmt::format("The weight \"{}\" is changed, most at {}.", name, change.position));
  }
  return lines;
}

/// Whether one may be the other with some work on constants done ahead. That rounds a product of
/// scalars, and turns a symmetric weight into itself, so that the field sees the same weights.
bool differ_by_folding(const std::array<Tensor, 2>& ends) {
  std::map<Digest, std::pair<Tensor, int>> uses;
  for (const Tensor& node : chain(post_order(ends[0]), post_order(ends[1]))) {
    if (node->constant) ++uses.try_emplace(node->digest, node, 0).first->second.second;
  }
  int scalars = 0;
  for (const auto& [node, sides] : std::views::values(uses)) {
    if (sides == 2) continue;
    const auto no_broadcast = [&](const Tensor& operand) {
      return element_count(operand->shape) >= element_count(node->shape);
    };
    if (std::ranges::any_of(node->operands, no_broadcast)) return true;
    scalars += node->as<Literal>() != nullptr ? 1 : 0;
  }
  return scalars > 1;
}

/// `errors` has those of the parts without a proof.
bool refutation_stands(std::span<const Part> parts, std::span<const Distance> errors) {
  constexpr double kRounding = 1e-6;
  size_t unproved = 0;
  return std::ranges::any_of(parts, [&](const Part& part) {
    if (part.verdict.equal()) return false;
    const bool rounding = errors[unproved++].within(kRounding);
    return part.verdict.kind == Verdict::Kind::Differs &&
           !(rounding && differ_by_folding(part.ends));
  });
}

/// Lets the error of the outputs decide what no proof has.
void conclude(const Side& side, const Distance& error, double tolerance, Comparison& result) {
  if (error.within(tolerance) && error.vacuous) {
    result.findings.emplace_back(
        "On random data an output has no finite value, so a run shows nothing.");
    return;
  }
  if (error.within(tolerance)) {
    if (result.kind == Kind::Differs)
      result.findings = {"They differ only in constants that one has worked out ahead."};
    result.kind = Kind::Close;
  } else {
    result.kind = Kind::Differs;
    result.findings.push_back(
        error.position.empty() ? fmt::format("They differ in {}.", output_name(side, error.output))
                               : fmt::format("The largest difference is at {} of {}.",
                                             error.position, output_name(side, error.output)));
  }
  result.findings.push_back(
      fmt::format("On random data the relative error is {:.1e} in the 2-norm and {:.1e} at its "
                  "peak; {:g} and {:g} are allowed.",
                  error.norm, error.peak, tolerance, 10 * tolerance));
}

}  // namespace

std::string_view format_as(Kind kind) {
  constexpr std::array<std::string_view, 4> kNames{"equal", "close", "differs", "undecided"};
  return kNames[std::to_underlying(kind)];
}

std::optional<std::string> interface_mismatch(const onnx_io::Model& a, const onnx_io::Model& b) {
  const auto inputs_of = [](const onnx_io::Model& model) {
    std::set<std::string> texts;
    for (const onnx_io::ValueInfo& input : model.required_inputs()) {
      const auto& dimensions = input.type.dimensions;
      std::vector<std::string> extents;
      for (const onnx_io::Dimension& axis :
           dimensions.value_or(std::vector<onnx_io::Dimension>())) {
        extents.push_back(axis.extent < 0 ? "?" : fmt::to_string(axis.extent));
      }
      texts.insert(fmt::format("{} {}{}", input.name, input.type.element,
                               dimensions ? fmt::format("[{}]", fmt::join(extents, ", ")) : ""));
    }
    return fmt::format("({})", fmt::join(texts, ", "));
  };
  if (inputs_of(a) != inputs_of(b)) {
    return fmt::format("One has the inputs {}, the other {}.", inputs_of(a), inputs_of(b));
  }
  if (a.graph.outputs.size() == b.graph.outputs.size()) return std::nullopt;
  return fmt::format("One has {} outputs, the other {}.", a.graph.outputs.size(),
                     b.graph.outputs.size());
}

Comparison compare_files(const std::filesystem::path& a, const std::filesystem::path& b,
                         const std::function<OnnxRuntime()>& runtime, const Options& options) {
  const Sides sides{Side::load(a, options), Side::load(b, options)};
  const auto& [first, second] = sides;
  const bool models = first.import && second.import;
  if (const auto mismatch =
          models ? interface_mismatch(first.import->model, second.import->model) : std::nullopt) {
    return {Kind::Differs, {*mismatch}};
  }
  if (first.outputs.size() != second.outputs.size()) {
    return {Kind::Differs,
            {fmt::format("One has {} results, the other {}.", first.outputs.size(),
                         second.outputs.size())}};
  }

  const Alignment alignment = align(first.comparand(models), second.comparand(models), options.seed,
                                    Deadline(options.time_limit));
  const bool linear = std::ranges::all_of(chain(first.outputs, second.outputs), &Node::linear);
  const auto proved = [](const Part& part) { return part.verdict.equal(); };
  Comparison result =
      linear
          ? of_linear(first, alignment.parts)
          : Comparison{std::ranges::all_of(alignment.parts, proved) ? Kind::Equal : Kind::Undecided,
                       list_parts(first, alignment, {})};
  if (result.kind == Kind::Equal && !options.input_shapes.empty()) {
    result.findings.push_back(
        fmt::format("The proof is for {}.", as_options(options.input_shapes)));
  }
  if (result.kind == Kind::Equal || (result.kind == Kind::Differs && !models)) return result;

  Errors errors;
  try {
    errors = measure(sides, alignment.parts, runtime, options);
  } catch (const std::runtime_error& error) {
    result.findings.push_back(fmt::format("They cannot be run: {}.", error.what()));
    return result;
  }
  if (result.kind == Kind::Differs && errors.whole.within(options.tolerance) &&
      refutation_stands(alignment.parts, errors.parts)) {
    result.findings.emplace_back("Their weights are the same, so the tolerance does not apply.");
    return result;
  }
  if (!linear) result.findings = list_parts(first, alignment, errors.parts);
  if (first.import && second.import) {
    result.findings =
        chain(std::move(result.findings), changed_weights(*first.import, *second.import));
  }
  if (!errors.runs.empty()) {
    result.findings.push_back(
        fmt::format("They are run with {}.", fmt::join(errors.runs, ", and with ")));
  }
  conclude(first, errors.whole, options.tolerance, result);
  if (result.kind != Kind::Close || !first.as_read || !second.as_read) return result;
  Comparison branches = compare_branches(*first.as_read, *second.as_read, runtime(), options);
  if (branches.kind != Kind::Close) return branches;
  result.findings.append_range(branches.findings);
  return result;
}

}  // namespace tensormend
