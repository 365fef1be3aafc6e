#include "optimizer/equivalence/alignment.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "mltp/build.h"

namespace tensormend {
namespace {

bool is_cut(const Node& node) {
  return node.as<Pointwise>() != nullptr || node.as<Opaque>() != nullptr;
}

/// The inputs, or the weights, that some linear programs read.
std::set<Digest> leaves_of(std::span<const Tensor> programs, bool constant) {
  std::set<Digest> leaves;
  for (const Tensor& node : post_order(programs)) {
    if (node->variable() != nullptr && node->constant == constant) leaves.insert(node->digest);
  }
  return leaves;
}

/// Starts the name of a variable that stands for a non-linear operator's result.
constexpr std::string_view kCutPrefix = "cut ";

std::set<Digest> cut_leaves_of(const Tensor& program) {
  std::set<Digest> leaves;
  for (const Tensor& leaf : variables_of(program)) {
    if (leaf->variable()->name.starts_with(kCutPrefix)) leaves.insert(leaf->digest);
  }
  return leaves;
}

/// A non-linear operator, with the linear programs that give its operands.
struct Cut {
  Tensor original;
  std::vector<Tensor> operands;
  Tensor variable;  ///< What stands for its result.
  Digest place;     ///< The same for operators of one kind that depend on the same earlier results.
  Digest digest;    ///< The same if their operands are the same programs too.
  bool matched = false;
};

class Aligner {
 public:
  Aligner(const Comparand& a, const Comparand& b, uint64_t seed, const Deadline& deadline)
      : a_(a), b_(b), seed_(seed), deadline_(deadline) {}

  Alignment run() {
    const std::vector<Tensor> first =
        linearize(a_, [&](Cut cut) { return record(std::move(cut)); });
    const std::vector<Tensor> second = linearize(b_, [&](const Cut& cut) { return match(cut); });
    for (size_t i = 0; i < first.size(); ++i) {
      if (is_cut(*a_.outputs[i]) && is_cut(*b_.outputs[i]) && first[i]->digest == second[i]->digest)
        continue;
      result_.parts.push_back(
          {{a_.outputs[i], b_.outputs[i]}, i, prove({&first[i], 1}, {&second[i], 1})});
    }
    return std::move(result_);
  }

 private:
  /// The outputs, over the variables that `variable_for` gives for the cuts.
  std::vector<Tensor> linearize(const Comparand& side, const auto& variable_for) {
    std::unordered_map<Digest, Tensor> linear;
    const auto all_of = [&](std::span<const Tensor> tensors) {
      std::vector<Tensor> known;
      for (const Tensor& tensor : tensors) known.push_back(linear.at(tensor->digest));
      return known;
    };
    for (const Tensor& node : post_order(side.outputs)) {
      Tensor& result = linear[node->digest];
      if (node->variable() == nullptr && !is_cut(*node)) {
        result = make(node->op, all_of(node->operands));
        continue;
      }
      const Digest identity = side.identity(*node).value_or(Digest{.low = ++unique_});
      result = is_cut(*node)
                   ? variable_for(cut_at(node, identity, all_of(node->operands)))
                   : (node->constant ? weight : input)(name_for(*node, identity), node->shape);
    }
    return all_of(side.outputs);
  }

  /// The verifier's messages should have the user's name where that is the identity.
  static std::string name_for(const Node& variable, const Digest& identity) {
    const std::string& name = variable.variable()->name;
    return identity == Digest::of(name) && !name.starts_with(kCutPrefix) ? name : identity.hex();
  }

  static Cut cut_at(const Tensor& node, const Digest& identity, std::vector<Tensor> operands) {
    Cut cut{
        .original = node, .operands = std::move(operands), .place = identity, .digest = identity};
    for (const Tensor& operand : cut.operands) {
      cut.digest = cut.digest.then(operand->digest);
      cut.place = cut.place.then(Digest::of(fmt::format("{}", operand->shape)));
      for (const Digest& leaf : leaves_of({&operand, 1}, false)) cut.place = cut.place.then(leaf);
    }
    cut.variable = (node->constant ? weight : input)(
        fmt::format("{}{}", kCutPrefix, cut.digest.hex()), node->shape);
    return cut;
  }

  Tensor record(Cut cut) {
    by_digest_.try_emplace(cut.digest, cuts_.size());
    by_place_[cut.place].push_back(cuts_.size());
    if (a_.names.contains(cut.original->digest)) {
      by_name_[a_.names.at(cut.original->digest)] = cuts_.size();
    }
    return cuts_.emplace_back(std::move(cut)).variable;
  }

  Tensor match(const Cut& cut) {
    if (by_digest_.contains(cut.digest)) {
      return join(by_digest_.at(cut.digest), cut, {.kind = Verdict::Kind::Equal});
    }
    std::map<size_t, Verdict> failed;
    for (const size_t i : by_place_[cut.place]) {
      failed[i] = prove(cuts_[i].operands, cut.operands);
      if (failed[i].equal()) return join(i, cut, failed[i]);
    }
    if (const std::optional<size_t> i = namesake_of(cut)) {
      failed.try_emplace(*i, Verdict{.reason = "their non-linear operators do not match"});
      return join(*i, cut, failed[*i]);
    }
    // A verdict that they differ comes from the same weights, and so marks the likeliest partner.
    for (const Verdict::Kind kind : {Verdict::Kind::Differs, Verdict::Kind::Undecided}) {
      for (const auto& [i, verdict] : failed) {
        if (verdict.kind == kind && !cuts_[i].matched) return join(i, cut, verdict);
      }
    }
    return cut.variable;
  }

  [[nodiscard]] std::optional<size_t> namesake_of(const Cut& cut) const {
    const auto name = b_.names.find(cut.original->digest);
    if (name == b_.names.end() || !by_name_.contains(name->second)) return std::nullopt;
    const size_t i = by_name_.at(name->second);
    return cuts_[i].original->shape == cut.original->shape ? std::optional(i) : std::nullopt;
  }

  Tensor join(size_t i, const Cut& cut, Verdict verdict) {
    Cut& partner = cuts_[i];
    partner.matched = true;
    result_.matched += partner.place == cut.place ? 1 : 0;
    const auto computes = [](const Tensor& operand) { return !operand->operands.empty(); };
    if (!verdict.equal() || std::ranges::any_of(chain(cut.operands, partner.operands), computes)) {
      result_.parts.push_back(
          {.ends = {partner.original, cut.original}, .verdict = std::move(verdict)});
    }
    return partner.variable;
  }

  [[nodiscard]] Verdict prove(std::span<const Tensor> a, std::span<const Tensor> b) const {
    Verdict total{.kind = Verdict::Kind::Equal};
    for (const auto& [first, second] : std::views::zip(a, b)) {
      if (first->digest == second->digest) continue;
      // What only one of them reads may be derived from what the other does.
      if (cut_leaves_of(first) != cut_leaves_of(second)) {
        return {.reason = "their non-linear operators do not match"};
      }
      if (a_.weights_by_value && leaves_of({&first, 1}, true) != leaves_of({&second, 1}, true)) {
        return {.reason = "their weights differ"};
      }
      if (deadline_.passed()) return {.reason = "time ran out"};
      total.add(verify(first, second, {.seed = seed_}));
    }
    return total;
  }

  const Comparand& a_;
  const Comparand& b_;
  uint64_t seed_;
  const Deadline& deadline_;
  uint64_t unique_ = 0;
  std::vector<Cut> cuts_;  // of a
  std::unordered_map<Digest, size_t> by_digest_;
  std::unordered_map<Digest, std::vector<size_t>> by_place_;
  std::unordered_map<std::string, size_t> by_name_;
  Alignment result_;
};

}  // namespace

Alignment align(const Comparand& a, const Comparand& b, uint64_t seed, const Deadline& deadline) {
  return Aligner(a, b, seed, deadline).run();
}

}  // namespace tensormend
