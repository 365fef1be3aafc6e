#include "runtime/cuda/gemm.h"

#include <algorithm>
#include <array>
#include <utility>

namespace tensormend::native::cuda {
namespace {

struct Axis {
  int64_t extent = 1;
  int64_t stride = 0;
};

struct Matrices {
  Strided tensor;
  Axis batch;
  Axis rows;
  Axis columns;

  void transpose() { std::swap(rows, columns); }
};

/// Two axes as one, if the outer goes on where the inner ends.
std::optional<Axis> merged(const Axis& outer, const Axis& inner) {
  if (outer.extent == 1) return inner;
  if (inner.extent == 1) return outer;
  if (outer.stride != inner.extent * inner.stride) return std::nullopt;
  return Axis{outer.extent * inner.extent, inner.stride};
}

/// With its batch broadcast to that of `result`.
std::optional<Matrices> matrices_of(const Strided& tensor, const Shape& result) {
  const size_t rank = result.size();
  if (rank < 2 || tensor.shape.size() != rank) return std::nullopt;
  std::optional<Axis> batch = Axis{};
  for (size_t i = 0; batch && i < rank - 2; ++i) {
    if (tensor.shape[i] != 1 && tensor.shape[i] != result[i]) return std::nullopt;
    batch = merged(*batch, {result[i], tensor.shape[i] == 1 ? 0 : tensor.strides[i]});
  }
  if (!batch) return std::nullopt;
  return Matrices{tensor,
                  *batch,
                  {tensor.shape[rank - 2], tensor.strides[rank - 2]},
                  {tensor.shape[rank - 1], tensor.strides[rank - 1]}};
}

std::optional<Gemm::Operand> column_major(const Matrices& matrices) {
  const auto& [tensor, batch, rows, columns] = matrices;
  const int64_t leading = columns.extent == 1 ? rows.extent : columns.stride;
  if ((rows.extent > 1 && rows.stride != 1) || leading < rows.extent ||
      !std::in_range<int>(std::max(leading, columns.extent))) {
    return std::nullopt;
  }
  return Gemm::Operand{tensor, false, static_cast<int>(leading), batch.stride};
}

std::optional<Gemm::Operand> either_way(Matrices matrices) {
  if (auto plain = column_major(matrices)) return plain;
  matrices.transpose();
  std::optional<Gemm::Operand> turned = column_major(matrices);
  if (turned) turned->transposed = true;
  return turned;
}

std::optional<Gemm> gemm_of(Matrices a, Matrices b, Matrices c, Matrices d, bool has_bias) {
  if (a.rows.extent != d.rows.extent || a.columns.extent != b.rows.extent ||
      b.columns.extent != d.columns.extent || c.tensor.shape != d.tensor.shape) {
    return std::nullopt;
  }
  // A batch that shares its weights is more rows.
  const auto runs_on = [](const Matrices* x) { return merged(x->batch, x->rows).has_value(); };
  if (const std::array all{&a, &c, &d}; b.batch.stride == 0 && std::ranges::all_of(all, runs_on)) {
    for (Matrices* x : all) x->rows = merged(std::exchange(x->batch, {}), x->rows).value_or(Axis());
  }
  // A row-major result is its transpose in column-major order, and (AB)' = B'A'.
  if (has_bias || !column_major(c) || !column_major(d)) {
    for (Matrices* matrices : {&a, &b, &c, &d}) matrices->transpose();
    std::swap(a, b);
  }
  const auto first = either_way(a);
  const auto second = either_way(b);
  const auto residual = column_major(c);
  const auto result = column_major(d);
  if (!first || !second || !residual || !result || !std::in_range<int>(d.batch.extent))
    return std::nullopt;
  return Gemm{static_cast<int>(d.rows.extent),
              static_cast<int>(d.columns.extent),
              static_cast<int>(a.columns.extent),
              static_cast<int>(d.batch.extent),
              *first,
              *second,
              *residual,
              *result};
}

}  // namespace

std::optional<Gemm> as_gemm(const LibraryCall& call) {
  const Shape& shape = call.result.shape;
  const auto data = matrices_of(call.data, shape);
  const auto weights = matrices_of(call.weights, shape);
  const auto residual =
      matrices_of(call.residual.shape.empty() ? call.result : call.residual, shape);
  const auto result = matrices_of(call.result, shape);
  if (call.convolves() || call.relu || !data || !weights || !residual || !result)
    return std::nullopt;
  const Strided& bias = call.bias;
  // With one filter or one term, cuBLASLt is not known to have a kernel that adds a bias.
  if (!bias.shape.empty() && (bias.shape.back() != shape.back() || bias.strides.back() != 1 ||
                              shape.back() == 1 || call.data.shape.back() == 1))
    return std::nullopt;
  return gemm_of(*data, *weights, *residual, *result, !bias.shape.empty());
}

}  // namespace tensormend::native::cuda
