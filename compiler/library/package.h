#pragma once

#include "compiler/library/print_tables.h"
#include "runtime/ort/model_with_library.h"

namespace tensormend::native {

/// The model with a node for each part, and the library that has their kernels. There is at least
/// one version, and the best comes first.
ModelWithLibrary package(const onnx_io::Import& import, std::span<const onnx_io::Part> parts,
                         std::span<const LibraryVersion> versions);

/// Without sources it registers nothing.
std::string link_library(const LibrarySources& sources, const Backend& backend);

}  // namespace tensormend::native
