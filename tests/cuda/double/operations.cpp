#include "tests/cuda/double/operations.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "tests/cuda/double/gpu.h"

namespace tensormend::test::gpu {
namespace {

/// Batch, channel, depth, height and width.
using Five = std::array<int64_t, 5>;

/// With `filler` for the spatial axes that it lacks.
Five five(std::vector<int64_t> values, int64_t filler) {
  values.insert(values.begin() + 2, 5 - values.size(), filler);
  return {values[0], values[1], values[2], values[3], values[4]};
}

int64_t count_of(const Five& shape) { return std::ranges::fold_left(shape, 1L, std::multiplies()); }

Five position_of(int64_t number, const Five& shape) {
  Five at{};
  for (size_t axis = at.size(); axis-- > 0; number /= shape[axis]) at[axis] = number % shape[axis];
  return at;
}

/// In row-major order, whatever the strides in memory are.
struct Dense {
  explicit Dense(const Record& tensor)
      : shape(five(tensor.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS), 1)),
        values(count_of(shape)) {}

  /// An axis of one element is broadcast.
  float& operator[](const Five& at) {
    int64_t number = 0;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      number = number * shape[axis] + (shape[axis] == 1 ? 0 : at[axis]);
    }
    return values[number];
  }

  Five shape;
  std::vector<float> values;
};

class Execution {
 public:
  Execution(const Record& pack, Numerics numerics, bool fused)
      : numerics_(numerics), fused_(fused) {
    const auto ids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto pointers = pack.list<float*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    addresses_.insert_range(std::views::zip(ids, pointers));
  }

  void run(const Record& operation) {
    if (operation.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) return pointwise(operation);
    // Both kinds have alpha, beta, the window, w, x and y in a row. Backwards, x is the result.
    const bool forward = operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
    const auto attribute = [&](int i) {
      return static_cast<cudnnBackendAttributeName_t>(
          (forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA
                   : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA) +
          i);
    };
    require(operation.one<float>(attribute(0)) == 1 && operation.one<float>(attribute(1)) == 0,
            "a convolution is neither scaled nor blended");
    const Record& target = operation.part(attribute(forward ? 5 : 4));
    // As on a GPU, only many channels reach the tensor cores.
    const auto channels = [&](int i) { return Dense(operation.part(attribute(i))).shape[1]; };
    numerics_.tf32 |=
        channels(3) % 32 == 0 && ((fused_ && planted("TF32 if fused")) ||
                                  (channels(3) < channels(4) && planted("TF32 if grouped")));
    Dense given = factor(operation.part(attribute(forward ? 4 : 5)));
    Dense result(target);
    convolve(operation.part(attribute(2)), factor(operation.part(attribute(3))),
             forward ? given : result, forward ? result : given, forward);
    write(target, std::move(result));
  }

 private:
  static int64_t id_of(const Record& tensor) {
    return tensor.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
  }

  /// Calls `visit` with each element of `dense`, and its twin in memory.
  void pair_up(const Record& tensor, Dense& dense, void (*visit)(float&, float&)) {
    float* start = addresses_.at(id_of(tensor));
    require(
        reinterpret_cast<intptr_t>(start) % tensor.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) ==
            0,
        "a tensor is as aligned as it says");
    const Five strides = five(tensor.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES), 0);
    const auto offset = [&](int64_t number) {
      return std::ranges::fold_left(
          std::views::zip_transform(std::multiplies(), position_of(number, dense.shape), strides),
          0L, std::plus());
    };
    require_memory(start, sizeof(float) * (offset(std::ssize(dense.values) - 1) + 1));
    for (const auto& [i, value] : std::views::enumerate(dense.values))
      visit(value, start[offset(i)]);
  }

  Dense read(const Record& tensor) {
    if (tensor.one<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0) return virtual_.at(id_of(tensor));
    Dense dense(tensor);
    pair_up(tensor, dense, [](float& own, float& stored) { own = stored; });
    return dense;
  }

  void write(const Record& tensor, Dense dense) {
    if (tensor.one<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0) {
      require(virtual_.emplace(id_of(tensor), std::move(dense)).second, "numbers are unique");
    } else {
      pair_up(tensor, dense, [](float& own, float& stored) { stored = own; });
    }
  }

  Dense factor(const Record& tensor) {
    Dense dense = read(tensor);
    if (numerics_.tf32) std::ranges::transform(dense.values, dense.values.begin(), as_tf32);
    return dense;
  }

  /// y[n, k, p] += w[k, c, r] * x[n, c, p * stride + r * dilation - pad], or the gradient by x.
  static void convolve(const Record& window, Dense w, Dense& x, Dense& y, bool forward) {
    const auto spatial = [&](cudnnBackendAttributeName_t name, int64_t filler) {
      std::vector<int64_t> values = window.list<int64_t>(name);
      values.insert(values.begin(), 2, filler);
      return five(values, filler);
    };
    const Five stride = spatial(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1);
    const Five dilation = spatial(CUDNN_ATTR_CONVOLUTION_DILATIONS, 1);
    const Five pad = spatial(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0);
    const bool flipped =
        planted("flipped kernel") ||
        window.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
    const int64_t filters_in_a_group = y.shape[1] / (x.shape[1] / w.shape[1]);
    const Five rows{y.shape[0], 1, y.shape[2], y.shape[3], 1};
    for (int64_t number = 0; number < count_of(w.shape); ++number) {
      Five tap = position_of(number, w.shape);
      for (size_t axis = 2; flipped && axis < 5; ++axis) tap[axis] = w.shape[axis] - 1 - tap[axis];
      for (int64_t row = 0; row < count_of(rows); ++row) {
        Five to = position_of(row, rows);
        to[1] = tap[0];
        Five from{to[0], tap[0] / filters_in_a_group * w.shape[1] + tap[1]};
        const auto source = [&](size_t axis, int64_t p) {
          return p * stride[axis] + tap[axis] * dilation[axis] - pad[axis];
        };
        from[2] = source(2, to[2]);
        from[3] = source(3, to[3]);
        if (std::min(from[2], from[3]) < 0 || from[2] >= x.shape[2] || from[3] >= x.shape[3])
          continue;
        float* const xs = &x[from];
        float* const ys = &y[to];
        for (int64_t p = 0; p < y.shape[4]; ++p) {
          const int64_t q = source(4, p);
          if (q < 0 || q >= x.shape[4]) continue;
          (forward ? ys[p] : xs[q]) += w.values[number] * (forward ? xs[q] : ys[p]);
        }
      }
    }
  }

  void pointwise(const Record& operation) {
    const auto mode = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                          .one<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    Dense x = read(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
    if (mode == CUDNN_POINTWISE_ADD) {
      Dense b = read(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
      for (const auto& [i, value] : std::views::enumerate(x.values))
        value += b[position_of(i, x.shape)];
    } else {
      require(mode == CUDNN_POINTWISE_RELU_FWD, "the double knows the function");
      for (float& value : x.values)
        value = numerics_.keeps_nans ? std::max(value, 0.0F) : std::max(0.0F, value);
    }
    write(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC), std::move(x));
  }

  Numerics numerics_;
  bool fused_;
  std::map<int64_t, float*> addresses_;
  std::map<int64_t, Dense> virtual_;
};

}  // namespace

void compute(const Record& graph, const Record& variant_pack, Numerics numerics) {
  const auto& operations = graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  Execution execution(variant_pack, numerics, operations.size() > 1);
  for (const auto& operation : operations) execution.run(*operation);
}

}  // namespace tensormend::test::gpu
