#include <cublasLt.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <map>
#include <utility>

#include "tests/cuda/double/gpu.h"

using namespace tensormend::test::gpu;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct cublasLtContext {};

namespace {

/// What each of cuBLASLt's descriptors is here. All attributes are numbers or pointers.
using Attributes = std::map<int, int64_t>;

cublasStatus_t cublas_status(const Work& call) {
  return guarded(call) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

Attributes& attributes_of(void* descriptor) { return *static_cast<Attributes*>(descriptor); }

template <class Descriptor>
cublasStatus_t create_with(Descriptor* made, Attributes defaults) {
  *made = reinterpret_cast<Descriptor>(new Attributes(std::move(defaults)));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy_attributes(void* descriptor) {
  delete &attributes_of(descriptor);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_one(void* descriptor, int name, const void* value, size_t bytes, bool wide) {
  return cublas_status([&] {
    require(attributes_of(descriptor).contains(name), "the double knows the attribute");
    require(bytes == (wide ? 8U : 4U), "an attribute has the size that the header gives");
    std::memcpy(&(attributes_of(descriptor)[name] = 0), value, bytes);
  });
}

/// A batch of matrices, each stored column by column, as it is or as its transpose.
struct Stored {
  Stored(const void* first, cublasLtMatrixLayout_t layout, int64_t operation = CUBLAS_OP_N)
      : start(static_cast<float*>(const_cast<void*>(first))),
        rows(attributes_of(layout).at(CUBLASLT_MATRIX_LAYOUT_ROWS)),
        columns(attributes_of(layout).at(CUBLASLT_MATRIX_LAYOUT_COLS)),
        across(attributes_of(layout).at(CUBLASLT_MATRIX_LAYOUT_LD)),
        batch(attributes_of(layout).at(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)),
        step(attributes_of(layout).at(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)) {
    require(across >= rows, "a leading dimension spans the rows");
    require_memory(start, sizeof(float) * (&at(batch - 1, rows - 1, columns - 1) + 1 - start));
    if (operation == CUBLAS_OP_N) return;
    std::swap(rows, columns);
    std::swap(down, across);
  }

  [[nodiscard]] float& at(int64_t matrix, int64_t row, int64_t column) const {
    return start[matrix * step + row * down + column * across];
  }
  [[nodiscard]] bool is_aligned(uint64_t bytes) const {
    return (reinterpret_cast<uintptr_t>(start) | (batch > 1 ? step * sizeof(float) : 0)) % bytes ==
           0;
  }

  float* start;
  int64_t rows;
  int64_t columns;
  int64_t down = 1;
  int64_t across;
  int64_t batch;
  int64_t step;
};

/// d = alpha * a * b + beta * c + bias
struct Product {
  void operator()() const {
    read_weights(a.start);
    for (int64_t matrix = 0; matrix < d.batch; ++matrix) {
      for (int64_t j = 0; j < d.columns; ++j) {
        std::vector<double> sums(d.rows);
        for (int64_t l = 0; l < a.columns; ++l) {
          const float y = rounded(b.at(matrix, l, j));
          for (int64_t i = 0; i < d.rows; ++i) sums[i] += rounded(a.at(matrix, i, l)) * y;
        }
        for (int64_t i = 0; i < d.rows; ++i) {
          d.at(matrix, i, j) = alpha * static_cast<float>(sums[i]) +
                               (beta == 0 ? 0 : beta * c.at(matrix, i, j)) +
                               (bias == nullptr ? 0 : bias[i]);
        }
      }
    }
  }
  [[nodiscard]] float rounded(float x) const { return tf32 ? as_tf32(x) : x; }

  Stored a, b, c, d;
  float alpha, beta;
  const float* bias;
  bool tf32;
};

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t) { return last_fault(); }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  wait_for_device();
  *handle = new cublasLtContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  if (type != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  return create_with(made, {{CUBLASLT_MATRIX_LAYOUT_ROWS, rows},
                            {CUBLASLT_MATRIX_LAYOUT_COLS, columns},
                            {CUBLASLT_MATRIX_LAYOUT_LD, leading},
                            {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1},
                            {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 0}});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t type,
                                        cudaDataType_t scales) {
  if (scales != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  return create_with(made, {{CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, type},
                            {CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_N},
                            {CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N},
                            {CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT},
                            {CUBLASLT_MATMUL_DESC_BIAS_POINTER, 0}});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) {
  return create_with(made, {{CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 0},
                            {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 256},
                            {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 256},
                            {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 256},
                            {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 256}});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t x) {
  return destroy_attributes(x);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t x) { return destroy_attributes(x); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t x) {
  return destroy_attributes(x);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t x,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  return set_one(x, name, value, bytes, name != CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t x,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  return set_one(x, name, value, bytes, name == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t x,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  return set_one(x, name, value, bytes, name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

/// Its algorithm needs all the workspace and all the alignment that it is promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  const Attributes& promised = attributes_of(preference);
  results->algo.data[4] = promised.at(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  for (int i = 0; i < 4; ++i)
    results->algo.data[i] = promised.at(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i);
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t of_a, const void* b,
                              cublasLtMatrixLayout_t of_b, const void* beta, const void* c,
                              cublasLtMatrixLayout_t of_c, void* d, cublasLtMatrixLayout_t of_d,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  if (planted("a hang")) pause();
  if (planted("swapped factors")) std::swap(a, b);
  return cublas_status([&] {
    const Attributes& own = attributes_of(operation);
    const bool has_bias = own.at(CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS;
    const Product product{
        {a, of_a, own.at(CUBLASLT_MATMUL_DESC_TRANSA)},
        {b, of_b, own.at(CUBLASLT_MATMUL_DESC_TRANSB)},
        {c, of_c},
        {d, of_d},
        *static_cast<const float*>(alpha),
        planted("no residual") ? 0 : *static_cast<const float*>(beta),
        has_bias ? std::bit_cast<const float*>(own.at(CUBLASLT_MATMUL_DESC_BIAS_POINTER)) : nullptr,
        own.at(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) != CUBLAS_COMPUTE_32F};
    require(product.a.columns == product.b.rows && product.a.rows == product.d.rows &&
                product.b.columns == product.d.columns && product.c.rows == product.d.rows &&
                product.c.columns == product.d.columns,
            "the matrices fit each other");
    for (size_t i = 0; const Stored& matrices : {product.a, product.b, product.c, product.d}) {
      require(matrices.batch == product.d.batch && matrices.batch < 65536,
              "all have one batch, which fits a grid");
      require(matrices.is_aligned(algorithm->data[i++]), "a matrix is as aligned as was promised");
    }
    if (has_bias) require_memory(product.bias, sizeof(float) * product.d.rows);
    require(workspace_bytes >= algorithm->data[4], "the workspace is as large as was promised");
    require_memory(workspace, workspace_bytes);
    enqueue(planted("no stream") ? nullptr : stream, product);
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
