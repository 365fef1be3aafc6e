#include "mutant_generator/step_search.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "mltp/build.h"
#include "mltp/evaluate.h"
#include "mutant_generator/match.h"
#include "mutant_generator/steps/steps.h"

namespace tensormend {
namespace {

using steps::Contraction;
using steps::Step;

/// The contractions that are kept at one depth, of one set of steps.
constexpr size_t kWidth = 32;
/// Of a set that has several steps which save, or one that rearranges.
constexpr size_t kNarrowWidth = 4;
/// No later step makes up for more than this many times the piece's multiplications.
constexpr double kMaxDetour = 4;

struct State {
  Contraction product;
  std::string text;  // each step, with a comma after it
  std::set<const Step*> taken;
  bool is_leaf = false;
  double cost = product.cost();
};

/// Whether its data has zeros between. No product is worth running on those.
bool is_spread(const Contraction& product) {
  const View* view = product.data.source->as<View>();
  return view != nullptr && !view->where.always();
}

/// Equal for contractions that do the same work, as do steps in another order and mirror images.
Digest fingerprint_of(const State& state) {
  std::multiset<std::string> parts;
  for (const steps::Digit& digit : state.product.digits) {
    parts.insert(fmt::format("{} {} {} {}", digit.extent.typical(), digit.summed,
                             state.product.data.mentions(digit),
                             state.product.weights.mentions(digit)));
  }
  for (const steps::Mix& mix : state.product.mixes)
    parts.insert(mix.algorithm->output->digest.hex());
  for (const Step* step : state.taken) parts.emplace(step->name);
  return Digest::of(fmt::format("{} {} {}", parts, state.product.unfolded, state.cost));
}

/// A program's values in the field, away from the ends, where padding hides a difference, and from
/// the middle, where a seam may lie.
std::vector<Residue> samples_of(const Tensor& program) {
  return each(Shape{3, 4, 8}, [&](int64_t elevenths) {
    const Grid grid = each(program->shape, [&](int64_t n) { return Shape{n * elevenths / 11}; });
    const std::optional<Demand> demand = trace_demand(program, grid, {.operations = 1e7});
    return demand ? evaluate_in_field(*demand, 0).front() : Residue();
  });
}

class StepSearch {
 public:
  StepSearch(Contraction start, bool must_reach, std::span<const std::string> skipped)
      : start_{std::move(start)}, must_reach_(must_reach), skipped_(skipped) {}

  /// Empty unless the piece has a product by constant weights, and only steps could gain on it.
  static std::optional<StepSearch> of(const Tensor& piece, std::span<const std::string> skipped) {
    std::vector<Tensor> products = varying_nodes(piece);
    std::erase_if(products, [](const Tensor& node) { return !is_product(*node); });
    if (products.empty() || !products.back()->operands[1]->constant) return std::nullopt;
    const Tensor last = products.back();
    Contraction start = Contraction::of(last);
    // A shorter piece has the mutants that leave the rest of this one alone.
    const bool has_structure = start.weights.composed().source->variable() == nullptr;
    if (last != piece && (!has_structure || start.unfolded > 0)) return std::nullopt;
    if (last != piece)
      start.finish = [=](const Tensor& result) { return substitute(piece, last, result); };
    return StepSearch(std::move(start), last != piece || last->operands[0]->as<Input>() == nullptr,
                      skipped);
  }

  [[nodiscard]] std::vector<State> explore(int depth) const {
    const bool deep = depth > kDefaultDepth;
    std::vector<State> all{start_};
    std::set<Digest> seen;
    for (size_t begin = 0; depth-- > 0 && begin < all.size();) {
      std::map<std::set<const Step*>, std::vector<State>> by_steps;
      for (const State& parent : std::span(all).subspan(begin)) {
        if (parent.is_leaf && !deep) continue;
        for (State& child : children_of(parent, true)) {
          if (seen.insert(fingerprint_of(child)).second)
            by_steps[child.taken].push_back(std::move(child));
        }
      }
      begin = all.size();
      for (auto& [taken, states] : by_steps) {
        std::ranges::stable_sort(states, {}, &State::cost);
        const auto count = [&](Step::Role role) {
          return std::ranges::count(taken, role, &Step::role);
        };
        const bool narrow = count(Step::Role::Saves) > 1 || count(Step::Role::Rearranges) > 0;
        all.append_range(states |
                         std::views::take((narrow ? kNarrowWidth : kWidth) * (deep ? 2 : 1)));
      }
    }
    return all;
  }

  [[nodiscard]] std::optional<Mutant> replay(std::string_view text) const {
    for (State state = start_;;) {
      for (const steps::Match& match : steps::matches()) {
        if (state.text + std::string(match.text) == text) return mutant_of(state, match);
      }
      std::vector<State> children = children_of(state, false);
      const auto next = std::ranges::find_if(
          children, [&](const State& child) { return text.starts_with(child.text); });
      if (next == children.end()) return std::nullopt;
      state = std::move(*next);
    }
  }

  [[nodiscard]] std::optional<Mutant> mutant_of(const State& state, const steps::Match& match) const
      try {
    const std::string_view name = state.taken.empty() ? match.name : (*state.taken.begin())->name;
    if (state.product.unfolded > 0 || must_reach(state) || std::ranges::contains(skipped_, name))
      return std::nullopt;
    const Tensor program = match.program(state.product);
    if (!program) return std::nullopt;
    return Mutant{name, state.text + std::string(match.text), program};
  } catch (const IrError&) {
    return std::nullopt;  // it would be beyond the IR's limits
  }

 private:
  [[nodiscard]] bool must_reach(const State& state) const {
    return (must_reach_ && state.taken.empty()) || is_spread(state.product);
  }

  [[nodiscard]] steps::Moves moves_of(const Step& step, const Contraction& product) const try {
    return step.moves(product, [&](const Contraction& part) {
      const Contraction best =
          std::ranges::min(StepSearch(part, false, skipped_).explore(2), {},
                           [](const State& state) { return std::pair(state.is_leaf, state.cost); })
              .product;
      return best.slides().empty() ? steps::as_matmul(best) : steps::as_conv(best);
    });
  } catch (const IrError&) {
    return {};
  }

  [[nodiscard]] std::vector<State> children_of(const State& parent, bool pruned) const {
    std::vector<State> children;
    const double before = parent.product.multiplications();
    const auto has_taken = [&](auto moves) {
      return std::ranges::contains(parent.taken, moves, &Step::moves);
    };
    for (const Step& step : steps::all_steps()) {
      // Factoring would undo a fold.
      if (std::ranges::contains(skipped_, step.name) || (must_reach(parent) && !step.reaches) ||
          (start_.product.shape.dynamic() && !step.dynamic) ||
          (step.moves == steps::factor_weights && has_taken(&steps::fold_source)))
        continue;
      const double bar = step.role == Step::Role::Saves ? before : kMaxDetour * multiplications_;
      for (auto& [text, result] : moves_of(step, parent.product)) {
        if (pruned && result.multiplications() >= bar) continue;
        State& child =
            children.emplace_back(std::move(result), parent.text + text + ", ", parent.taken,
                                  parent.is_leaf || step.role == Step::Role::Rearranges);
        child.taken.insert(&step);
      }
    }
    return children;
  }

  State start_;
  double multiplications_ = start_.product.multiplications();
  bool must_reach_;
  std::span<const std::string> skipped_;
};

}  // namespace

std::vector<Mutant> search_steps(const Tensor& piece, std::span<const std::string> skipped,
                                 int depth) try {
  std::vector<Mutant> mutants;
  const std::optional<StepSearch> search = StepSearch::of(piece, skipped);
  if (!search) return mutants;
  std::set<Digest> programs{piece->digest};
  std::vector<Residue> expected;
  for (const State& state : search->explore(depth)) {
    const size_t first = mutants.size();
    for (const steps::Match& match : steps::matches()) {
      std::optional<Mutant> mutant = search->mutant_of(state, match);
      if (mutant && programs.insert(mutant->program->digest).second)
        mutants.push_back(std::move(*mutant));
    }
    if (mutants.size() == first ||
        !std::ranges::contains(state.taken, &steps::move_seams, &Step::moves))
      continue;
    if (expected.empty()) expected = samples_of(piece);
    const std::vector<Residue> actual = samples_of(mutants.back().program);
    if (std::ranges::equal(actual, expected, std::not_equal_to())) mutants.resize(first);
  }
  return mutants;
} catch (const IrError&) {
  return {};  // the piece is at the IR's limits
}

std::optional<Mutant> replay_steps(const Tensor& piece, std::string_view steps,
                                   std::span<const std::string> skipped) try {
  return StepSearch::of(piece, skipped).and_then([&](const StepSearch& search) {
    return search.replay(steps);
  });
} catch (const IrError&) {
  return std::nullopt;
}

}  // namespace tensormend
