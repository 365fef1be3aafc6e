#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "mltp/index.h"
#include "mltp/mask.h"

namespace tensormend {

/// Asks Z3 what the index simplifier cannot see. Each question has a resource limit, not a time
/// limit, so that the answers are the same on any machine. No answer counts as "no".
class Solver {
 public:
  Solver();
  ~Solver();
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;

  /// Whether a = b for all values of the variables at which `given` holds.
  bool proves_equal(const Index& a, const Index& b, const Mask& given = {});

  /// The amount by which `index` moves whenever variable `id` grows by one, wherever `given` holds.
  std::optional<int64_t> constant_step(const Index& index, size_t id, const Mask& given);

  /// Whether `condition >= 0` keeps its truth whenever variable `id` grows by one.
  bool proves_steady(const Index& condition, size_t id, const Mask& given);

 private:
  struct Context;
  Context& context();

  std::unique_ptr<Context> context_;  // made at first use, since most proofs need none
};

}  // namespace tensormend
