#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "onnx_io/model.h"

namespace tensormend {

/// A comparison of one extent of an input with a constant.
struct ExtentTest {
  std::string input;
  size_t axis = 0;
  int64_t value = 0;  ///< Negative where a guard tests that the input has no such axis.
  bool equality = false;
};

struct VisibleValues;

/// One side of an If.
struct Branch {
  /// What its condition depends on.
  enum class Choice : uint8_t { Fixed, ByShape, ByData };

  std::string name;  ///< For the user.
  std::optional<size_t> parent;
  Choice choice = Choice::Fixed;
  std::vector<ExtentTest> tests;  ///< Those that lead to its condition.
  /// It is the else-branch of a test that a number is less than the largest float. That is the
  /// plain path beside a mutant, and is right for finite data too.
  bool for_non_finite = false;

  Digest digest;                   ///< Of its nodes and their wiring, without any names.
  std::vector<std::string> reads;  ///< What it takes from outside.
  std::shared_ptr<const VisibleValues> outside;

  /// Whether it is `other`, but for the renaming that clean-ups and guards do.
  [[nodiscard]] bool same_as(const Branch& other) const;
};

/// At any depth, parents first. The branches 2n and 2n + 1 are those of one If. They refer to
/// `model`.
std::vector<Branch> branches_of(const onnx_io::Model& model);

/// The model with a last output that counts the runs of each of its `branches`, within loops too.
/// The Ifs of the else-branches `forced` always take those.
onnx_io::Model with_branch_trace(onnx_io::Model model, size_t branches,
                                 std::span<const size_t> forced = {});

}  // namespace tensormend
