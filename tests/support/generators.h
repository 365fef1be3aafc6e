#pragma once

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "mltp/box.h"
#include "mltp/tensor.h"

// Random programs. Each draws from RapidCheck, so it must be called within a property, and a
// failure shrinks.

namespace tensormend::test {

/// From `min` to `max`, inclusive.
int64_t pick(int64_t min, int64_t max);

Box random_box(const Shape& shape);
/// An index over the given variables.
Index random_index(const Indices& variables, int depth);

/// [N, C, spatial...], with 1 to 3 spatial axes.
Tensor random_images();
Tensor random_conv(const Tensor& x);
Tensor random_conv_transpose(const Tensor& x);
/// It keeps the rank.
Tensor random_view(const Tensor& x);
/// An MLTP of a few layers, which may have any linear operator.
Tensor random_program();

/// A few layers on images of any batch and size, some of them exact mutants. It has other operators
/// than linear ones.
Tensor random_dynamic_network();
/// For each free symbol of a program: mostly small, and now and then zero.
Binding random_sizes(const Tensor& program);

/// A copy with one operator changed, and the same shape. It may or may not be equal.
Tensor damaged(const Tensor& program);

/// Shows a program if the property fails, and returns it.
Tensor logged(const Tensor& program);

}  // namespace tensormend::test
