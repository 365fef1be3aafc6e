#include "optimizer/equivalence/compare_branches.h"

#include <algorithm>
#include <array>
#include <deque>
#include <limits>
#include <ranges>
#include <set>

#include "base/deadline.h"
#include "onnx_io/function_bodies.h"
#include "onnx_io/randomness.h"
#include "optimizer/equivalence/branches.h"
#include "optimizer/reference/reference.h"
#include "runtime/measure/distance.h"

namespace tensormend {
namespace {

using onnx_io::InputShapes;

/// A test such as `length < 2^30` is no reason to fill the memory.
constexpr double kMostElementsToTry = 1 << 27;

/// `shapes` with each dynamic extent changed by `change(input, axis, symbol, extent)`.
InputShapes with_extents(const onnx_io::Model& model, InputShapes shapes, const auto& change) {
  for (const onnx_io::ValueInfo& input : model.graph.inputs) {
    if (!shapes.contains(input.name)) continue;
    Shape& shape = shapes.at(input.name);
    const auto declared =
        input.type.dimensions.value_or(std::vector<onnx_io::Dimension>(shape.size()));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (declared[axis].extent < 0) {
        shape[axis] = change(input.name, axis, declared[axis].symbol, shape[axis]);
      }
    }
  }
  return shapes;
}

/// `shapes` with the extents that `tests` name at their bounds, plus `offset` for an inequality.
InputShapes at_bounds(const onnx_io::Model& model, InputShapes shapes,
                      std::span<const ExtentTest> tests, int64_t offset) {
  std::map<std::pair<std::string, size_t>, int64_t> by_axis;
  std::map<std::string, int64_t> by_symbol;
  for (const auto& [name, axis, value, equality] : tests) {
    if (!shapes.contains(name)) continue;
    const auto& declared =
        std::ranges::find(model.graph.inputs, name, &onnx_io::ValueInfo::name)->type.dimensions;
    Shape& shape = shapes.at(name);
    if (!declared) shape.resize(value < 0 ? axis : std::max(shape.size(), axis + 1), 1);
    const int64_t extent = equality ? value : value + offset;
    if (extent < 0 || axis >= shape.size()) continue;
    by_axis[{name, axis}] = extent;
    if (declared) by_symbol[(*declared)[axis].symbol] = extent;
  }
  by_symbol.erase("");
  const auto change = [&](const std::string& name, size_t axis, const std::string& symbol,
                          int64_t extent) {
    if (by_axis.contains({name, axis})) return by_axis.at({name, axis});
    return by_symbol.contains(symbol) ? by_symbol.at(symbol) : extent;
  };
  return with_extents(model, std::move(shapes), change);
}

/// For a condition that names no extent to try. Not each shape is a valid one, so they are several.
std::vector<InputShapes> shapes_around(const onnx_io::Model& model, const InputShapes& shapes) {
  const auto scaled = [&](int64_t factor, int64_t more, size_t axes = -1) {
    return with_extents(model, shapes, [&](const auto&, size_t axis, const auto&, int64_t extent) {
      return axis < axes ? factor * extent + more : extent;
    });
  };
  return {TestInputs{.guessed = shapes}.at_other_shapes(model).guessed, scaled(1, 1, 1),
          scaled(1, 1), scaled(2, 0), scaled(0, 1)};
}

/// In the middle of each input, since a border is often computed apart.
Feed with_one_nan(Feed feed) {
  for (Array& array : std::views::values(feed)) {
    if (!is_floating(array.type)) continue;
    int64_t middle = 0;
    for (const int64_t extent : array.shape) middle = middle * extent + extent / 2;
    array = Array::generate(array.type, array.shape, [&](int64_t i) {
      return i == middle ? std::numeric_limits<double>::quiet_NaN() : array.at(i);
    });
  }
  return feed;
}

/// Goes from each run to shapes that may flip a condition that it has met.
class BranchTour {
 public:
  BranchTour(const onnx_io::Model& a, const onnx_io::Model& b, const OnnxRuntime& runtime,
             const Options& options)
      : sides_{Toured{a, branches_of(a)}, Toured{b, branches_of(b)}},
        runtime_(runtime),
        options_(options),
        deadline_(options.time_limit),
        given_(TestInputs::of(a, options)) {
    for (const size_t side : {0, 1}) {
      for (const Branch& branch : sides_[side].branches) {
        const auto same = [&](const Branch& other) { return branch.same_as(other); };
        sides_[side].states.push_back(
            {.shared = std::ranges::any_of(sides_[1 - side].branches, same)});
      }
    }
    start_ = given_.guessed;
    start_.insert(given_.chosen.begin(), given_.chosen.end());
  }

  Comparison run() && {
    if (!sides_[0].branches.empty() || !sides_[1].branches.empty()) visit(start_);
    for (; !wishes_.empty() && difference_.empty(); wishes_.pop_front()) {
      if (!wishes_.front().first->ran) visit(wishes_.front().second);
    }
    if (!difference_.empty()) return {Comparison::Kind::Differs, {difference_}};
    std::vector<std::string> findings;
    for (const auto& [side, name] : std::views::zip(sides_, std::array{"first", "second"})) {
      for (const size_t i : side.missed()) {
        findings.push_back(
            fmt::format("In the {} model, the {} has never run.", name, side.branches[i].name));
      }
    }
    if (!findings.empty()) {
      findings.push_back(obstacle_.empty() ? "--input-shape or --input may reach it." : obstacle_);
      return {Comparison::Kind::Undecided, findings};
    }
    if (agreed_.empty()) return {Comparison::Kind::Close};
    return {Comparison::Kind::Close,
            {fmt::format("To reach their branches, they are also run {}.",
                         fmt::join(agreed_, ", and "))}};
  }

 private:
  struct State {
    bool shared = false;
    bool ran = false;  ///< In a run on which the models agree.
    bool sought = false;
  };

  struct Toured {
    /// The outermost of the branches that must still run.
    [[nodiscard]] std::vector<size_t> missed() const {
      std::vector<size_t> places;
      for (size_t i = 0; i < branches.size(); ++i) {
        const std::optional<size_t> parent = branches[i].parent;
        const bool dead = branches[i].choice == Branch::Choice::Fixed && states[i ^ 1].ran;
        if (!states[i].ran && !states[i].shared && !dead && (!parent || states[*parent].ran)) {
          places.push_back(i);
        }
      }
      return places;
    }

    const onnx_io::Model& model;
    std::vector<Branch> branches;
    std::vector<State> states;
    std::vector<size_t> forced;
  };

  enum class Trial : uint8_t { Plain, WithNan, Forced, Flipped, WideIntegers };

  void visit(const InputShapes& shapes) {
    const auto too_large = [](const Shape& shape) {
      return std::ranges::fold_left(shape, 1.0, std::multiplies()) > kMostElementsToTry;
    };
    if (shapes != start_ && std::ranges::any_of(std::views::values(shapes), too_large)) return;
    if (!visited_.insert(shapes).second) return;
    TestInputs inputs{.guessed = shapes, .data = given_.data, .seed = given_.seed};
    if (shapes != start_) {
      std::erase_if(inputs.data, [&](const auto& entry) { return shapes.contains(entry.first); });
    }
    const std::optional<Feed> feed = attempt(inputs, Trial::Plain);
    if (!feed || !seek_from(shapes)) return;

    // A merged decoder takes its branch from an input.
    for (const auto& [name, flag] : *feed) {
      if (flag.type != ElementType::Bool || flag.size() != 1) continue;
      inputs.data = *feed;
      inputs.data[name] =
          Array::generate(flag.type, flag.shape, [&](int64_t) { return flag.at(0) == 0 ? 1 : 0; });
      attempt(inputs, Trial::Flipped);
    }
    inputs.data = widen_integers(sides_[0].model, *feed, inputs.seed, {0, 255});
    const auto is_unchanged = [&](const auto& entry) {
      return entry.second.bytes.data() == feed->at(entry.first).bytes.data();
    };
    if (!std::ranges::all_of(inputs.data, is_unchanged)) attempt(inputs, Trial::WideIntegers);
    inputs.data = with_one_nan(*feed);
    attempt(inputs, Trial::WithNan);
    // A NaN may not come as far as a later test, or may leave no finite output to compare.
    for (Toured& side : sides_) {
      for (size_t i = 0; i < side.branches.size(); ++i) {
        if (side.branches[i].for_non_finite && !side.states[i].shared) side.forced.push_back(i);
      }
    }
    inputs.data = *feed;
    if (!sides_[0].forced.empty() || !sides_[1].forced.empty()) attempt(inputs, Trial::Forced);
    for (Toured& side : sides_) side.forced.clear();
    seek_from(shapes);
  }

  /// Wishes for the other side of each If that has newly run. True if one that must run depends on
  /// data.
  bool seek_from(const InputShapes& shapes) {
    const onnx_io::Model& model = sides_[0].model;
    bool by_data = false;
    for (Toured& side : sides_) {
      for (size_t i = 0; i < side.branches.size(); ++i) {
        State& state = side.states[i];
        if (state.ran || !side.states[i ^ 1].ran || std::exchange(state.sought, true)) continue;
        const Branch& branch = side.branches[i];
        for (const int64_t offset : {1, -1, 0}) {
          wishes_.emplace_back(&state, at_bounds(model, shapes, branch.tests, offset));
        }
        if (state.shared) continue;
        by_data = by_data || branch.choice == Branch::Choice::ByData;
        if (branch.choice != Branch::Choice::ByShape) continue;
        for (const InputShapes& other : shapes_around(model, shapes)) {
          wishes_.emplace_back(&state, other);
        }
      }
    }
    return by_data;
  }

  /// Runs both, and gives their data if they agree on it.
  std::optional<Feed> attempt(const TestInputs& inputs, Trial trial) {
    if (!difference_.empty()) return std::nullopt;
    const std::string how = describe(inputs.guessed, trial);
    const auto fail = [&](std::string_view reason) {
      obstacle_ = fmt::format("A run {} shows nothing, because {}.", how, reason);
      return std::nullopt;
    };
    if (deadline_.passed()) return fail("time ran out");
    const auto traced = [](const Toured& side) {
      return with_branch_trace(side.model, side.branches.size(), side.forced);
    };
    Feed feed;
    std::array<std::vector<Array>, 2> outputs;
    try {
      Reference first = Reference::of(traced(sides_[0]), runtime_, inputs, deadline_.remaining());
      feed = std::move(first.feed);
      outputs = {
          std::move(first.outputs),
          Session(runtime_, onnx_io::with_fixed_seeds(traced(sides_[1])), Session::Mode::Reference)
              .run(feed, deadline_.remaining())};
    } catch (const std::runtime_error& error) {
      return fail(
          fmt::format("the {} model fails: {}", feed.empty() ? "first" : "second", error.what()));
    }

    const std::vector<onnx_io::ValueInfo>& names = sides_[0].model.graph.outputs;
    const Distance error = distance(std::span(outputs[1]).first(names.size()),
                                    std::span(outputs[0]).first(names.size()));
    if (!error.within(options_.tolerance)) {
      const std::string fault = fmt::format(
          "the relative error of output \"{}\" is {:.1e} in the 2-norm and {:.1e} at its peak{}",
          names[error.output].name, error.norm, error.peak,
          error.position.empty() ? "" : fmt::format(", {}", error.position));
      if (trial == Trial::Forced) return fail(fault);
      difference_ = fmt::format("In a run {}, {}.", how, fault);
      return std::nullopt;
    }
    if (error.vacuous) return fail("an output has no finite value");
    for (const size_t side : {0, 1}) {
      for (auto [i, state] : std::views::enumerate(sides_[side].states)) {
        // An operator such as Relu may turn NaNs into zeros, which agree whatever came before.
        if (trial == Trial::WithNan && sides_[side].branches[i].for_non_finite) continue;
        state.ran = state.ran || outputs[side].back().at(i) > 0;
      }
    }
    if (trial != Trial::Plain || inputs.guessed != start_) agreed_.push_back(how);
    return feed;
  }

  static std::string describe(const InputShapes& shapes, Trial trial) {
    std::vector<std::string> words;
    if (trial == Trial::WithNan) words.emplace_back("on data with a NaN");
    if (trial == Trial::Forced) words.emplace_back("on the paths for non-finite data");
    if (trial == Trial::Flipped) words.emplace_back("on data with a boolean input negated");
    if (trial == Trial::WideIntegers) words.emplace_back("on data with larger integers");
    if (!shapes.empty()) words.push_back("with " + as_options(shapes));
    return words.empty() ? "on the test data" : fmt::to_string(fmt::join(words, " "));
  }

  std::array<Toured, 2> sides_;
  const OnnxRuntime& runtime_;
  const Options& options_;
  Deadline deadline_;
  TestInputs given_;
  InputShapes start_;
  std::deque<std::pair<const State*, InputShapes>> wishes_;  // A branch, and what may reach it.
  std::set<InputShapes> visited_;
  std::vector<std::string> agreed_;
  std::string obstacle_;  // Why the last run that showed nothing did so.
  std::string difference_;
};

}  // namespace

Comparison compare_branches(const onnx_io::Model& a, const onnx_io::Model& b,
                            const OnnxRuntime& runtime, const Options& options) {
  std::array models{a, b};
  for (onnx_io::Model& model : models) {
    // If one is dynamic and the other is not, they have only the chosen shapes in common.
    if (interface_mismatch(a, b)) model = at_chosen_shapes(model, options);
    inline_functions(model);
  }
  return BranchTour(models[0], models[1], runtime, options).run();
}

}  // namespace tensormend
