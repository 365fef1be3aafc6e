#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "base/output_file.h"
#include "onnx_io/model.h"

namespace tensormend {

/// What a library is linked from.
struct LibrarySources {
  std::set<std::string> objects;              ///< The bytes of each kernel's.
  std::map<std::string, std::string> tables;  ///< The C text of each graph's, by its domain.
};

/// A standard model, and a library of custom operators that runs parts of it faster.
struct ModelWithLibrary {
  onnx_io::Model model;
  std::string library;  ///< The bytes of a shared library.
  LibrarySources sources;
};

/// The model's path, with the ending .so.
std::filesystem::path library_path_for(const std::filesystem::path& model_path);

/// Writes both files, and commits them together. Returns the model's bytes.
size_t write_with_library(const ModelWithLibrary& compiled, OutputFile& model, OutputFile& library);

}  // namespace tensormend
