#pragma once

#include "optimizer/context.h"
#include "optimizer/target.h"

namespace tensormend {

struct DynamicImport {
  onnx_io::Import import;
  Survey survey;
};

/// The cleaned model with symbols for its extents. From then on the validator checks at other sizes
/// too. Empty if the model is static, runs at no other size, or is not wanted.
std::optional<DynamicImport> import_for_all_sizes(
    const Source& source, const onnx_io::Model& cleaned, Validator& validator,
    const Context& context,
    const std::function<bool(const onnx_io::Import&)>& is_wanted = [](const onnx_io::Import&) {
      return true;
    });

}  // namespace tensormend
