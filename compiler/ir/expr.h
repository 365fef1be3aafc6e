#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "mltp/mask.h"

// What a loop nest computes for one element, in float32 or in int64.

namespace tensormend::native {

/// One element of a buffer. Where the mask fails, a load gives zero and a store does nothing.
struct Access {
  size_t buffer = 0;
  Indices at;  ///< An index for each axis, or one offset once the buffer has a layout.
  Mask where;
  int64_t ahead = 0;  ///< Unless it is zero, the element that much further on is prefetched.

  [[nodiscard]] bool mentions(size_t variable) const;
  [[nodiscard]] Access substitute(std::span<const Index> values) const;
  auto operator<=>(const Access&) const = default;
};

/// A function of numbers, under its ONNX name if it has one. Each printer has a definition for
/// each, and for those that make sense in int64. A truth is 0 or 1. Only a CPU has those for narrow
/// types: `Round` and its like, and two for the int32 that a dot product gives. `LessProduct`
/// subtracts the product of two whole floats from it, and `FromInteger` makes it a float. `MulAdd`,
/// a fused multiply-add, is also for a CPU only. `FlushingExp` may give zero for results under
/// 2e-38.
struct Intrinsic {
  std::string_view name;
  size_t arity = 1;
  bool keeps_zero = false;  ///< If its first argument is zero, and the others are finite.
  bool cheap = true;        ///< Costs no more than a load, so it may be computed again.
};

std::span<const Intrinsic> intrinsics();

struct Number {
  float value;
};
/// An index, as a number.
struct Count {
  Index value;
};
struct Load {
  Access access;
};
/// The element that lies `stride` times an integer after `table`. The integer is read at `index`,
/// counts from the end if it is negative, and is clamped to the `extent`.
struct Lookup {
  Access table;
  Access index;
  int64_t stride;
  Index extent;
};
/// The result of the nest's reduction.
struct Accumulated {};
struct Call {
  const Intrinsic* function;
};
/// The first operand where the mask holds, and else the second. Both are evaluated.
struct Choose {
  Mask where;
};
/// One row of a matrix times the operands. The loops that `row` mentions must be unrolled, so that
/// zeros and ones cost nothing.
struct Combination {
  std::shared_ptr<const std::vector<double>> matrix;
  Index row;
};

struct ExprNode;
/// Immutable. Equal pointers are computed once.
using Expr = std::shared_ptr<const ExprNode>;

struct ExprNode {
  std::variant<Number, Count, Load, Lookup, Accumulated, Call, Choose, Combination> op;
  std::vector<Expr> operands;

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&op);
  }
  [[nodiscard]] bool calls(std::string_view name) const {
    return as<Call>() != nullptr && as<Call>()->function->name == name;
  }
};

inline Expr expr(ExprNode node) { return std::make_shared<const ExprNode>(std::move(node)); }
inline Expr number(float value) { return expr({Number{value}}); }
inline Expr count_of(Index value) { return expr({Count{std::move(value)}}); }
inline Expr load(Access access) { return expr({Load{std::move(access)}}); }
inline Expr accumulated() { return expr({Accumulated{}}); }
Expr call(std::string_view function, std::vector<Expr> arguments);
Expr choose(Mask where, const Expr& then, Expr otherwise);

/// `value` where the mask holds and zero elsewhere. It reads nothing elsewhere.
Expr masked(const Expr& value, const Mask& where);

/// Each distinct node once, operands first. A null expression has none.
std::vector<Expr> nodes_of(const Expr& root);
/// The distinct ones.
std::vector<Access> accesses_of(const Expr& root);

/// Rebuilds from the leaves up. `rebuild` gets a copy of each node, with its new operands.
Expr rewrite(const Expr& root, const std::function<Expr(ExprNode)>& rebuild);
Expr change_accesses(const Expr& root, const std::function<void(Access&)>& change);
Expr substitute(const Expr& root, std::span<const Index> values);
/// Puts `replacement(access)` for each load of `buffer`.
Expr replace_loads(const Expr& root, size_t buffer,
                   const std::function<Expr(const Access&)>& replacement);

}  // namespace tensormend::native
