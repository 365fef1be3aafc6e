#pragma once

#include <filesystem>

#include "onnx_io/model.h"

namespace tensormend::onnx_io {

/// Reads a model and maps its external data, which must lie within the model's folder. Whatever is
/// not a well-formed model throws an InputError that says what it is instead.
Model read_model(const std::filesystem::path& path);

}  // namespace tensormend::onnx_io
