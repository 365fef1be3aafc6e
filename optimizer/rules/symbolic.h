#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "mltp/tensor.h"
#include "optimizer/rules/expression.h"

// The IR with symbolic extents. Ranks are concrete.

namespace tensormend {

/// By the IR's names. A number is a list of one, and the shape of a variable or view is "shape".
using SymbolicAttributes = std::map<std::string, Exprs, std::less<>>;

/// As Term. Here a read must stay inside its operand wherever `mask` holds.
struct SymbolicTerm {
  struct Read {
    size_t operand;
    Exprs position;
  };
  std::vector<Read> factors;
  Exprs summed;
  Expr mask = 1;
};

struct SymbolicNode;
using SymbolicTensor = std::shared_ptr<const SymbolicNode>;

struct SymbolicNode {
  Op op;  ///< Which operator, with a variable's name, a literal's values or a function.
  std::vector<SymbolicTensor> operands;
  SymbolicAttributes attributes;  ///< With the defaults filled in.
  Exprs shape;
  Expr valid = 1;  ///< Where the operands suit the operator.
  std::vector<SymbolicTerm> formula;
  Digest op_digest;  ///< Of `op` alone.
  Digest digest;

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&op);
  }
  [[nodiscard]] const Input* variable() const {
    return as<Weight>() != nullptr ? as<Weight>() : as<Input>();
  }
};

/// The symbols of a formula: the output's coordinates, and the summation indices.
inline Expr coordinate(size_t axis) { return Expr::symbol(fmt::format("i{}", axis)); }
inline Expr summation_index(size_t i) { return Expr::symbol(fmt::format("#k{}", i)); }
Exprs symbolic_coordinates(size_t rank);

/// Throws IrError if the operands suit the operator at no extents.
SymbolicTensor make_symbolic(Op op, std::vector<SymbolicTensor> operands,
                             SymbolicAttributes attributes);

/// The axis that a constant names. A negative one counts from the end.
size_t axis_of(const Expr& axis, size_t rank);

/// The programs at given values of all symbols. Throws IrError if those do not suit them.
std::vector<Tensor> instantiate(std::span<const SymbolicTensor> programs,
                                const Substitution& values);

}  // namespace tensormend
