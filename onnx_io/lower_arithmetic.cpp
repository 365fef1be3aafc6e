#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "mltp/build.h"
#include "onnx_io/lower.h"

namespace tensormend::onnx_io {
namespace {

Tensor scaled(const Tensor& x, const Rational& factor) {
  return factor == 1 ? x : make(Mul{}, {x, scalar(factor)});
}

Rational exact(double value) {
  const std::optional<Rational> rational = Rational::exactly(value);
  Site::require(rational.has_value());
  return rational.value_or(0);
}

std::vector<Tensor> conv_operands(const Site& site) {
  std::vector operands{site.operand(0), site.operand(1)};
  Site::require(operands[1]->shape.size() >= 3);
  if (site.node.has_input(2)) operands.push_back(site.operand(2));
  return operands;
}

/// With a stride, automatic padding depends on the extents.
Tensor padded_to_same(Tensor x, const Window& window, const Shape& taps, bool lower) {
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    // Runtimes disagree about dilated kernels, and about padding that would be negative.
    Site::require(window.dilations[axis] == 1 && taps[axis] >= stride - 1);
    const Index extent = x->extents[axis + 2];
    const Index padded = (as_extent(ceil_div(extent, stride)) - 1) * stride + taps[axis];
    x = narrow(x, axis + 2, -((maximum(padded - extent, 0) + (lower ? 1 : 0)) / 2), padded);
  }
  return x;
}

Tensor lower_conv(const Site& site) {
  std::vector<Tensor> operands = conv_operands(site);
  if (const auto mode = site.node.get<std::string>("auto_pad");
      mode.starts_with("SAME") && operands[0]->dynamic) {
    const Window window = site.window(operands[0]);
    if (element_count(window.strides) > 1) {
      operands[0] =
          padded_to_same(operands[0], window, spatial(operands[1]->shape), mode == "SAME_LOWER");
      Site::require(site.node.find<Shape>("pads") == nullptr);
      return make(Conv{window}, operands);
    }
  }
  return make(Conv{site.padded_window(operands[0], spatial(operands[1]->shape))}, operands);
}

Tensor lower_conv_transpose(const Site& site) {
  // Which side automatic padding favours has changed between opsets and between runtimes.
  const auto mode = site.node.get<std::string>("auto_pad", "NOTSET");
  Site::require((mode == "NOTSET" || mode == "VALID") &&
                site.node.find<Shape>("output_shape") == nullptr);
  const std::vector<Tensor> operands = conv_operands(site);
  Window window = site.window(operands[0]);
  const Shape extra = site.node.get("output_padding", Shape(window.after.size(), 0));
  Site::require(extra.size() == window.after.size());
  for (size_t axis = 0; axis < extra.size(); ++axis) {
    window.after[axis] = checked(window.after[axis]) - checked(extra[axis]);
  }
  return make(ConvTranspose{window}, operands);
}

Tensor lower_average_pool(const Site& site) {
  const Tensor x = site.operand(0);
  const auto taps = site.node.get<Shape>("kernel_shape");
  Window window = site.padded_window(x, taps);
  Site::require(!x->dynamic || site.node.get<int64_t>("ceil_mode") == 0);
  window.groups = x->extents[1].fixed();
  const bool padded =
      std::ranges::any_of(chain(window.before, window.after), [](int64_t pad) { return pad != 0; });
  Site::require(!padded || site.node.get<int64_t>("count_include_pad") != 0);
  const Shape kernel = chain(Shape{x->shape[1], 1}, taps);
  const Rational weight(1, element_count(taps));
  // Rounded weights would make the mean of nine ones differ from one.
  if (site.import.get_exactness(site.node.outputs.front()) == Exactness::Exact)
    return scaled(make(Conv{window}, {x, filled(kernel, 1)}), weight);
  return make(Conv{window}, {x, filled(kernel, weight)});
}

Tensor reduce(const Site& site, Shape axes, bool mean) {
  const Tensor x = site.operand(0);
  for (int64_t& axis : axes) axis = Site::axis(axis, x->shape.size());
  std::ranges::sort(axes);
  const Tensor sum = make(Sum{axes}, {x});
  const auto share = [&] { return Rational(1, sum->formula.front().summed.product().fixed()); };
  return reshape(mean ? scaled(sum, share()) : sum, site.extents);
}

Shape axes_from(int64_t first, const Site& site) {
  Shape axes(std::max<int64_t>(std::ssize(site.operand(0)->shape) - first, 0));
  std::ranges::iota(axes, first);
  return axes;
}

Tensor lower_reduce(const Site& site) {
  Shape axes = site.list("axes", 1);
  if (axes.empty() && site.node.get<int64_t>("noop_with_empty_axes") != 0) return site.operand(0);
  return reduce(site, axes.empty() ? axes_from(0, site) : axes, site.node.op_type == "ReduceMean");
}

Tensor lower_matmul(const Site& site) {
  Tensor a = site.operand(0);
  Tensor b = site.operand(1);
  if (a->shape.size() == 1) a = reshape(a, {1, a->extents[0]});
  if (b->shape.size() == 1) b = reshape(b, {b->extents[0], 1});
  if (a->dynamic || b->dynamic) {
    // The result's batch, and the first factor's columns, stand for those of the other.
    const size_t matrix = 2 - (site.operand(0)->shape.size() == 1 ? 1 : 0) -
                          (site.operand(1)->shape.size() == 1 ? 1 : 0);
    const Indices batch(site.extents.begin(), site.extents.end() - static_cast<ptrdiff_t>(matrix));
    const Index inner = b->extents.end()[-2].dynamic() ? a->extents.back() : b->extents.end()[-2];
    a = site.broadcast(a, chain(batch, Indices{a->extents.end()[-2], inner}));
    b = site.broadcast(b, chain(batch, Indices{inner, b->extents.back()}));
  }
  return reshape(make(MatMul{}, {a, b}), site.extents);
}

Tensor lower_gemm(const Site& site) {
  const auto matrix = [&](size_t i, std::string_view flag) {
    return site.node.get<int64_t>(flag) != 0 ? transpose(site.operand(i), {1, 0}) : site.operand(i);
  };
  Tensor product = scaled(make(MatMul{}, {matrix(0, "transA"), matrix(1, "transB")}),
                          exact(site.node.get("alpha", 1.0F)));
  if (!site.node.has_input(2)) return product;
  return make(Add{}, {product, scaled(site.operand(2), exact(site.node.get("beta", 1.0F)))});
}

Tensor lower_divide(const Site& site) {
  const Tensor divisor = site.operand(1);
  const auto* literal = divisor->as<Literal>();
  Site::require(literal != nullptr);
  return reshape(scaled(site.operand(0), 1 / literal->values.front()), site.extents);
}

/// The reciprocal root is no polynomial in the variance, so it becomes a weight of its own.
Tensor lower_batch_norm(const Site& site) {
  Site::require(site.node.get<int64_t>("training_mode") == 0 &&
                site.node.get<int64_t>("spatial", 1) == 1 && site.shape.size() >= 2);
  const Array& variance = site.constant(4);
  const double epsilon = site.node.get("epsilon", 1e-5F);
  const Array root = Array::generate(ElementType::Double, variance.shape, [&](int64_t i) {
    return 1 / std::sqrt(variance.at(i) + epsilon);
  });
  const std::string name = "reciprocal_root_" + root.digest().hex();
  site.import.constants[name] = {root, name};

  Shape per_channel(site.shape.size() - 1, 1);
  per_channel[0] = site.shape[1];
  const Tensor scale = make(Mul{}, {site.operand(1), weight(name, root.shape)});
  const Tensor shift =
      make(Add{}, {site.operand(2), scaled(make(Mul{}, {site.operand(3), scale}), -1)});
  return make(Add{}, {make(Mul{}, {site.operand(0), reshape(scale, per_channel)}),
                      reshape(shift, per_channel)});
}

}  // namespace

std::span<const Lowering> arithmetic_lowerings() {
  static constexpr auto kTable = std::to_array<Lowering>({
      {"Add", [](const Site& s) { return make(Add{}, {s.broadcast(0), s.broadcast(1)}); }},
      {"AveragePool", lower_average_pool},
      {"BatchNormalization", lower_batch_norm},
      {"Conv", lower_conv},
      {"ConvTranspose", lower_conv_transpose},
      {"Div", lower_divide},
      {"Gemm", lower_gemm},
      {"GlobalAveragePool", [](const Site& s) { return reduce(s, axes_from(2, s), true); }},
      {"MatMul", lower_matmul},
      {"Mul", [](const Site& s) { return make(Mul{}, {s.broadcast(0), s.broadcast(1)}); }},
      {"Neg", [](const Site& s) { return scaled(s.operand(0), -1); }},
      {"ReduceMean", lower_reduce},
      {"ReduceSum", lower_reduce},
      {"Sub",
       [](const Site& s) { return make(Add{}, {s.broadcast(0), scaled(s.broadcast(1), -1)}); }},
  });
  return kTable;
}

}  // namespace tensormend::onnx_io
