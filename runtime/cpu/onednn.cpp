#include "runtime/cpu/onednn.h"

#include <array>
#include <oneapi/dnnl/dnnl.hpp>

#include "base/openmp.h"

namespace tensormend::native::cpu {
namespace {

using Description = dnnl::memory::desc;
constexpr auto kFloat = dnnl::memory::data_type::f32;

/// oneDNN takes its number of threads from the caller's OpenMP setting.
class Threads {
 public:
  explicit Threads(int count) { omp_set_num_threads(count); }
  ~Threads() { omp_set_num_threads(before_); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

 private:
  int before_ = omp_get_max_threads();
};

Description describe(const Strided& tensor) {
  return tensor.shape.empty() ? Description() : Description(tensor.shape, kFloat, tensor.strides);
}

/// oneDNN gives the groups an axis of their own.
Description stored_weights(const LibraryCall& call) {
  if (call.groups == 1) return describe(call.weights);
  Shape shape = chain(Shape{call.groups}, call.weights.shape);
  shape[1] /= call.groups;
  return describe(call.weights).reshape(shape);
}

dnnl::primitive_desc choose_kernel(const LibraryCall& call, const dnnl::engine& engine) {
  dnnl::post_ops after;
  if (call.relu) after.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(after);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  const Description weights(stored_weights(call).get_dims(), kFloat, dnnl::memory::format_tag::any);
  if (!call.convolves()) {
    return dnnl::matmul::primitive_desc(engine, describe(call.data), weights, describe(call.bias),
                                        describe(call.result), attributes);
  }
  const Shape gaps = each(call.dilations, [](int64_t dilation) { return dilation - 1; });
  return dnnl::convolution_forward::primitive_desc(
      engine, dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
      describe(call.data), weights, describe(call.bias), describe(call.result), call.strides, gaps,
      call.before, call.after, attributes);
}

}  // namespace

std::function<void()> bind_onednn(const LibraryCall& call, std::span<std::byte* const> addresses,
                                  int threads) try {
  const Threads while_choosing(threads);
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const dnnl::primitive_desc kernel = choose_kernel(call, engine);
  dnnl::memory stored(stored_weights(call), engine, addresses[call.weights.buffer]);
  dnnl::memory weights(kernel.weights_desc(), engine);
  dnnl::reorder(stored, weights).execute(stream, stored, weights);

  std::unordered_map<int, dnnl::memory> arguments{
      {DNNL_ARG_WEIGHTS, weights}, {DNNL_ARG_SCRATCHPAD, {kernel.scratchpad_desc(), engine}}};
  for (const auto& [role, tensor] : {std::pair(DNNL_ARG_SRC, &call.data),
                                     {DNNL_ARG_BIAS, &call.bias},
                                     {DNNL_ARG_DST, &call.result}}) {
    if (tensor->shape.empty()) continue;
    arguments[role] = {describe(*tensor), engine, addresses[tensor->buffer]};
  }
  return [primitive = dnnl::primitive(kernel), engine, stream, arguments, threads] {
    const Threads while_running(threads);
    primitive.execute(stream, arguments);
  };
} catch (const dnnl::error& error) {
  throw SystemError("oneDNN cannot run a product of the plan: {}", error.what());
}

bool suits_onednn(const LibraryCall& call) try {
  // Its Relu turns a NaN into zero.
  if (call.transposed || call.relu || !call.residual.shape.empty()) return false;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return !std::string_view(choose_kernel(call, engine).impl_info_str()).contains("ref");
} catch (const dnnl::error&) {
  return false;
}

}  // namespace tensormend::native::cpu
