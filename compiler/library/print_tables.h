#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/blueprint.h"
#include "onnx_io/parts.h"

namespace tensormend::native {

/// The programs of one part, as `TmPart` has them. They are blueprints of its `import_of`, with
/// `Ports::Bound`. The last watches no data.
using PartCode = std::vector<Blueprint>;

/// The code of all parts for one instruction set.
struct LibraryVersion {
  const Backend* backend = nullptr;
  std::vector<PartCode> parts;
};

struct Tables {
  std::string text;    ///< A file of C, which defines the `TmGraph` of runtime/host/tables.h.
  std::string domain;  ///< Of the operators. It stands for the model, its parts and their code.
};

/// The model's own weights come as a part's inputs, and any other constant is embedded. No name
/// from the model reaches the text.
Tables print_tables(const onnx_io::Import& import, std::span<const onnx_io::Part> parts,
                    std::span<const LibraryVersion> versions);

/// A file of C that lists the graphs of these domains for runtime/host/register.cpp.
std::string print_index(std::span<const std::string> domains);

}  // namespace tensormend::native
