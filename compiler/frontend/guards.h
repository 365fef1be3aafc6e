#pragma once

#include "compiler/ir/graph.h"
#include "onnx_io/outlier_tests.h"

// The stages that decide whether a run must take the fallback path. Each function adds stages that
// read `value`, and returns a value of one element, which must be under `kFiniteBound`.

namespace tensormend::native {

/// The sum of the magnitudes, which detects a NaN or an infinity.
size_t add_magnitude_guard(Graph& graph, size_t value);

/// The sum of the squares, which also bounds each element.
size_t add_energy_guard(Graph& graph, size_t value);

/// The largest energy of a position, or infinity if `value` fails `test`.
size_t add_outlier_guard(Graph& graph, size_t value, const onnx_io::OutlierTest& test);

}  // namespace tensormend::native
