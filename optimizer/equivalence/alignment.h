#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/deadline.h"
#include "mltp/verify/verify.h"

namespace tensormend {

/// One of two programs that are compared part by part.
struct Comparand {
  std::vector<Tensor> outputs;
  std::unordered_map<Digest, std::string> names;  ///< Of its subprograms, as far as they have any.
  /// The same for variables, and for non-linear operators, that mean the same in both programs.
  /// Empty for one that is like no other.
  std::function<std::optional<Digest>(const Node&)> identity;
  bool weights_by_value = false;  ///< If so, other weights may still be close to its own.
};

/// The linear operators that lead to a pair of matched non-linear ones, or to a pair of outputs.
struct Part {
  std::array<Tensor, 2> ends;
  std::optional<size_t> output;
  Verdict verdict;
};

struct Alignment {
  std::vector<Part> parts;  ///< In an order in which they run. Empty ones are left out.
  size_t matched = 0;       ///< Pairs of non-linear operators that are of one kind.
};

/// Matches the non-linear operators of two programs, and verifies the linear parts between them.
/// Each matched pair counts as one new variable, so the programs are equal if all parts are. Where
/// structure gives no match, a shared name does, and that part stays undecided.
Alignment align(const Comparand& a, const Comparand& b, uint64_t seed, const Deadline& deadline);

}  // namespace tensormend
