#pragma once

#include <optional>

#include "runtime/plan/plan.h"

namespace tensormend::native::cuda {

/// A matmul in cuBLAS's terms, where matrices are column-major: for each of the batch,
///
///     d[m, n] = op(a)[m, k] * op(b)[k, n] + c[m, n] + bias[m]
struct Gemm {
  struct Operand {
    Strided tensor;
    bool transposed = false;
    int leading = 1;   ///< From one stored column to the next.
    int64_t step = 0;  ///< From one matrix of the batch to the next.
  };

  int m = 1;
  int n = 1;
  int k = 1;
  int batch = 1;
  Operand a;
  Operand b;
  Operand c;  ///< It is `d` if there is no residual.
  Operand d;
};

/// Empty if a matrix has no unit stride, or the batch has no single step. So it is for a Relu,
/// since cuBLASLt does not say what its own does with a NaN.
std::optional<Gemm> as_gemm(const LibraryCall& call);

}  // namespace tensormend::native::cuda
