#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>

#include "base/deadline.h"
#include "optimizer/rules/expression.h"

namespace tensormend {

/// Asks Z3 about conditions over the integers. Each question has a resource limit, which gives the
/// same answers on any machine. Past the deadline, questions throw OutOfTime.
class Smt {
 public:
  enum class Answer : uint8_t { No, Yes, Unknown };

  explicit Smt(const Deadline& deadline);
  ~Smt();
  Smt(const Smt&) = delete;
  Smt& operator=(const Smt&) = delete;

  Answer satisfiable(const Expr& condition);
  bool impossible(const Expr& condition) { return satisfiable(condition) == Answer::No; }

  /// Values of `symbols` at which `condition` can hold, with the least sum of magnitudes found.
  std::optional<Substitution> smallest(const Expr& condition, const std::set<std::string>& symbols);

  void check_time() const {
    if (deadline_.passed()) throw OutOfTime();
  }

 private:
  struct Context;
  const Deadline& deadline_;
  std::unique_ptr<Context> context_;
};

}  // namespace tensormend
