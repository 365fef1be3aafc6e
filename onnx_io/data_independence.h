#pragma once

#include "onnx_io/dataflow.h"
#include "onnx_io/import.h"

namespace tensormend::onnx_io {

/// What is the same in all runs of a model, whatever data its inputs hold. One run shows it.
struct DataIndependent {
  NameSet shapes;  ///< The tensors whose shapes are.
  NameSet values;  ///< Those of them whose elements are too.
  NameSet sizes;   ///< Those values that are computed from a shape, and not from constants alone.
};

/// It starts from the import's constants and static shapes, and passes only through operators that
/// are understood.
DataIndependent find_data_independent(const Import& import);

}  // namespace tensormend::onnx_io
