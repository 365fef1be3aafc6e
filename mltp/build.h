#pragma once

#include <string>

#include "mltp/box.h"
#include "mltp/tensor.h"

// Shorthands for writing programs. All views made here are composed with a view beneath them, and
// vanish if they are the identity.

namespace tensormend {

Tensor input(std::string name, Extents shape);
Tensor weight(std::string name, Extents shape);
Tensor scalar(const Rational& value);
Tensor filled(Extents shape, const Rational& value);

/// `at` and `where` are in terms of `coordinates(shape)`.
Tensor view(const Tensor& x, Extents shape, Indices at, Mask where = {});
Tensor reshape(const Tensor& x, Extents shape);
/// Axis i of the result is axis `order[i]` of x.
Tensor transpose(const Tensor& x, const Shape& order);
Tensor slice(const Tensor& x, const Box& box);
/// `count` positions along one axis, from `start` on.
Tensor narrow(const Tensor& x, size_t axis, const Index& start, const Index& count);

/// [N, C * blocks..., spatial...] to [N, C, spatial * blocks...], as PyTorch's pixel shuffle. The
/// result has the spatial extents `extents`, and starts `offsets` into the full one.
Tensor depth_to_space(const Tensor& x, const Shape& blocks, const Extents& extents,
                      const Shape& offsets);

/// `make`, except that a view is composed as above.
Tensor make_composed(const Op& op, std::vector<Tensor> operands);

/// A convolution whose output has the spatial extents `extents`. `window.before` may be negative,
/// and `window.after` is chosen to fit. `bias` may be null.
Tensor conv_to_fit(Window window, const Tensor& x, const Tensor& w, const Tensor& bias,
                   const Extents& extents);

/// The bias of a convolution or transposed convolution, or null.
inline Tensor bias_of(const Node& conv) {
  return conv.operands.size() == 3 ? conv.operands[2] : nullptr;
}

/// `y`, which has its channels on axis 1, plus one number for each of them.
Tensor add_bias(const Tensor& y, const Tensor& bias);

/// `program` with `replacement` in place of the subprogram `part`, and the views that meet
/// composed.
Tensor substitute(const Tensor& program, const Tensor& part, const Tensor& replacement);

/// With other values for its symbols. Throws IrError if a tensor is then empty.
Tensor with_symbols(const Tensor& program, const Binding& symbols);
/// The static program for the typical sizes.
Tensor at_typical_sizes(const Tensor& program);
/// The extents, positions and conditions in its dynamic part, which is where symbols can be.
Indices indices_in(const Tensor& program);
std::set<Index> free_symbols(const Tensor& program);

}  // namespace tensormend
