#include "optimizer/rules/audit/bounded.h"

#include <algorithm>
#include <utility>

namespace tensormend {
namespace {

constexpr int64_t kMaxBound = 8;
constexpr int64_t kMaxInstances = 40'000;
/// A further bound is begun only if the earlier ones took no more than this.
constexpr int64_t kFewInstances = 1'500;
constexpr int kLateTrials = 4;

class Search {
 public:
  Search(Smt& smt, BoundedCheck& result) : smt_(smt), result_(result) {}

  /// The instances in which some symbol reaches `bound`. False if it ends early.
  bool run_level(const Case& subject, int64_t bound) {
    const std::vector<std::string> symbols(std::from_range, subject.symbols());
    Substitution values;
    return assign(subject, symbols, subject.condition, values, bound, bound == 1);
  }

  void probe_large(const Case& subject) {
    std::set<int64_t> sizes{2 * kMaxBound + 1, 131, 1031};
    Exprs exprs{subject.condition};
    for (const SymbolicTensor& tensor : subject.tensors) {
      for (const auto& [name, values] : tensor->attributes) exprs = chain(std::move(exprs), values);
    }
    for (const Expr& part : parts_of(exprs)) {
      const int64_t size = part.is_constant() ? std::abs(part.number()) : 0;
      if (size > 1) sizes.insert({size, size + 1, size + 2, 2 * size + 1});
    }
    const std::set<std::string> symbols = subject.symbols();
    for (const int64_t size : sizes) {
      for (const std::string& name : symbols) {
        const auto values = smt_.smallest(subject.condition && size <= Expr::symbol(name), symbols);
        if (values && !run(subject, *values)) return;
      }
    }
  }

 private:
  bool assign(const Case& subject, std::span<const std::string> open, const Expr& condition,
              Substitution& values, int64_t bound, bool reached) {
    smt_.check_time();
    if (open.empty()) return !reached || run(subject, values);
    // 0, 1, -1, 2, -2 and so on. The condition rejects an extent under 1 at once.
    for (int64_t i = 0; i <= 2 * bound; ++i) {
      const int64_t value = i % 2 == 1 ? (i + 1) / 2 : -i / 2;
      const Expr rest = with_value(condition, open.front(), value);
      if (rest.is(0)) continue;
      values[open.front()] = value;
      if (!assign(subject, open.subspan(1), rest, values, bound,
                  reached || std::abs(value) == bound)) {
        return false;
      }
    }
    return true;
  }

  static Expr with_value(const Expr& condition, const std::string& symbol, int64_t value) try {
    return substitute(condition, {{symbol, value}});
  } catch (const IrError&) {
    return 0;
  }

  bool run(const Case& subject, const Substitution& values) {
    if (const std::optional<Instance> instance = Instance::of(subject, values)) {
      ++result_.instances;
      result_.counterexample =
          find_difference(*instance, result_.instances < 64 ? 32 : kLateTrials);
    }
    return !result_.counterexample && result_.instances < kMaxInstances;
  }

  Smt& smt_;
  BoundedCheck& result_;
};

}  // namespace

BoundedCheck check_small_instances(std::span<const Case> cases, Smt& smt) {
  BoundedCheck result;
  Search search(smt, result);
  while (result.bound < 2 || (result.bound < kMaxBound && result.instances <= kFewInstances)) {
    const auto passes = [&](const Case& next) { return search.run_level(next, result.bound + 1); };
    if (!std::ranges::all_of(cases, passes)) break;
    ++result.bound;
  }
  for (const Case* subject : {&cases.front(), &cases.back()}) {
    if (!result.counterexample) search.probe_large(*subject);
  }
  return result;
}

}  // namespace tensormend
