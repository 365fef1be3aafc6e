#pragma once

#include <functional>

#include "onnx_io/import.h"

namespace tensormend::onnx_io {

/// Returns the largest absolute value in `array`, or zero if it is empty.
double find_max_magnitude(const Array& array);

/// Returns an upper bound on the magnitude of the output elements of node `node_index`, and of the
/// sums within it. `get_bound` gives the bound of each input that is not constant. The node must
/// give finite values from finite ones. Dynamic extents count with their typical values.
double bound_output_magnitude(const Import& import, size_t node_index,
                              const std::function<double(const std::string&)>& get_bound);

}  // namespace tensormend::onnx_io
