#include "runtime/ort/model_with_library.h"

#include "onnx_io/write.h"

namespace tensormend {

std::filesystem::path library_path_for(const std::filesystem::path& model_path) {
  return std::filesystem::path(model_path).replace_extension(".so");
}

size_t write_with_library(const ModelWithLibrary& compiled, OutputFile& model,
                          OutputFile& library) {
  library.write(compiled.library);
  return onnx_io::write_model(compiled.model, model, {&library});
}

}  // namespace tensormend
