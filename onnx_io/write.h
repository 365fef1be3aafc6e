#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "base/output_file.h"
#include "onnx_io/model.h"

namespace tensormend::onnx_io {

/// Where a model's external data goes: its own name with `.data` appended.
std::filesystem::path data_path_for(const std::filesystem::path& model_path);

/// Writes and commits `file`, and returns the bytes written in all. Large tensors go to the data
/// file if the model came with external data or is over protobuf's limit of 2 GB.
/// `companions` are committed together with it.
size_t write_model(const Model& model, OutputFile& file, std::vector<OutputFile*> companions = {});

/// The bytes of all tensors in a model.
size_t weight_bytes(const Model& model);

/// About the size of the model's file, and never less if it has no external data.
size_t file_bytes(const Model& model);

/// A model for a runtime in this process. Its large initializers are not copied: the message names
/// them as external data, to be supplied from `detached`.
struct InMemoryModel {
  std::string message;
  std::vector<StoredTensor> detached;
};

InMemoryModel serialize(const Model& given);

}  // namespace tensormend::onnx_io
