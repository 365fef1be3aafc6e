#include "optimizer/targets/native/zero_points.h"

#include <ranges>

#include "compiler/frontend/integer_products.h"
#include "mltp/build.h"
#include "onnx_io/dataflow.h"
#include "optimizer/targets/native/partition.h"

namespace tensormend::native {
namespace {

Tensor times(const Tensor& a, const Tensor& b) { return make(Mul{}, {a, b}); }
Tensor minus(const Tensor& a, const Tensor& b) { return make(Add{}, {a, times(b, scalar(-1))}); }
Tensor ones_like(const Tensor& x) { return filled(x->extents, 1); }

Tensor zero_of_data() { return input("a", {}); }
Tensor zero_of_weights() { return weight("b", {}); }

/// The identity holds for each channel and filter alike, so a few of them stand for all.
Tensor product_like(const IntegerProduct& found, const onnx_io::Import& import) {
  constexpr int64_t kFew = 4;
  if (!found.conv) return make(MatMul{}, {input("x", {kFew, kFew}), weight("w", {kFew, kFew})});
  Conv conv = *found.conv;
  conv.groups = 1;
  const auto narrowed = [&](const std::string& name) {
    return chain(Shape{1, kFew}, spatial(import.ir_shape(name)));
  };
  return make(conv,
              {input("x", narrowed(found.data.name)), weight("w", narrowed(found.weights.name))});
}

}  // namespace

Tensor with_zero_points(const Tensor& product) {
  return make(product->op, {minus(product->operands[0], zero_of_data()),
                            minus(product->operands[1], zero_of_weights())});
}

Tensor with_zero_points_corrected(const Tensor& product, bool fills_padding) {
  const Tensor a = zero_of_data();
  const Tensor& w = product->operands[1];
  Tensor x = product->operands[0];
  Op op = product->op;
  if (auto* conv = std::get_if<Conv>(&op)) {
    if (fills_padding) x = minus(x, a);
    for (size_t i = 0; i < conv->before.size(); ++i) {
      const int64_t before = std::exchange(conv->before[i], 0);
      x = narrow(x, i + 2, -before, x->extents[i + 2] + before + std::exchange(conv->after[i], 0));
    }
    if (fills_padding) x = make(Add{}, {x, a});
  }
  const Tensor columns = make(op, {ones_like(x), w});
  const Tensor rows = make(op, {x, ones_like(w)});
  const Tensor terms = scalar(product->formula.front().summed.product().fixed());
  return minus(minus(make(op, {x, w}), times(a, columns)),
               times(zero_of_weights(), minus(rows, times(terms, a))));
}

std::vector<std::string> prove_zero_points(onnx_io::Import& import, const Prover& prove) {
  const auto producers = producers_of(import.model.graph);
  int proved = 0;
  for (size_t i = 0; i < import.lowerings.size(); ++i) {
    const std::optional found = IntegerProduct::of(import.model.graph.nodes[i], import, producers);
    if (!found) continue;
    const Tensor product = product_like(*found, import);
    if (prove(with_zero_points(product), with_zero_points_corrected(product)).equal()) {
      ++proved;
    } else {
      leave_to_ort(import, {&i, 1});
    }
  }
  if (proved == 0) return {};
  return {fmt::format(
      "The correction for zero points is proved for the windows of {} integer products.", proved)};
}

}  // namespace tensormend::native
