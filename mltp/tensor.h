#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/digest.h"
#include "mltp/formula.h"
#include "mltp/ops/arithmetic.h"
#include "mltp/ops/assembly.h"
#include "mltp/ops/convolution.h"
#include "mltp/ops/leaves.h"
#include "mltp/ops/nonlinear.h"
#include "mltp/ops/view.h"

namespace tensormend {

/// The table of operators. Each has a name and a shape rule, and may have attributes and a formula.
using Op = std::variant<Input, Weight, Literal, View, Conv, ConvTranspose, Add, Mul, MatMul,
                        Transform, Sum, Concat, Patch, Pointwise, Opaque>;

struct Node;

/// A tensor, and with it the immutable program that computes it.
using Tensor = std::shared_ptr<const Node>;

struct Node {
  Op op;
  std::vector<Tensor> operands;
  Shape shape;  ///< At the typical sizes, which is all that costs go by.
  Extents extents;
  Formula formula;        ///< Its masks also keep each read inside its operand.
  Digest op_digest;       ///< Of the operator alone.
  Digest digest;          ///< Of the whole program.
  bool constant = false;  ///< Depends on weights and literals alone, and on no symbol.
  bool linear = false;    ///< An MLTP: each element is a polynomial in the variables.
  bool dynamic = false;   ///< Some extent in the program has a symbol.
  double degree = 0;      ///< A bound on that polynomial's degree.

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&op);
  }
  /// The input or weight that this is, or null.
  [[nodiscard]] const Input* variable() const {
    return as<Weight>() != nullptr ? as<Weight>() : as<Input>();
  }
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Applies `op` exactly as given. Throws IrError if the operands do not suit it.
Tensor make(Op op, std::vector<Tensor> operands = {});

/// Each distinct subprogram once, operands first. It does not look inside what `enter` refuses.
std::vector<Tensor> post_order(std::span<const Tensor> roots,
                               const std::function<bool(const Node&)>& enter = nullptr);
inline std::vector<Tensor> post_order(const Tensor& root) { return post_order({&root, 1}); }

/// The same for the subprograms that depend on an input.
std::vector<Tensor> varying_nodes(const Tensor& root);

/// Whether it is a convolution of either kind, or a matmul, that depends on an input.
inline bool is_product(const Node& node) {
  return !node.constant && (node.as<Conv>() != nullptr || node.as<ConvTranspose>() != nullptr ||
                            node.as<MatMul>() != nullptr);
}

/// The inputs and weights of a program, in order of first use.
std::vector<Tensor> variables_of(const Tensor& root);

/// Rebuilds a program from the leaves up. `rebuild` gets each node and its new operands.
Tensor rewrite(const Tensor& root,
               const std::function<Tensor(const Tensor&, std::vector<Tensor>)>& rebuild);

/// Replaces each variable for which `replacement` returns a tensor.
Tensor replace_variables(const Tensor& root,
                         const std::function<Tensor(const Tensor&)>& replacement);

}  // namespace tensormend
