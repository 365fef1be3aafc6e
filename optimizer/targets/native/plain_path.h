#pragma once

#include <string>
#include <vector>

#include "compiler/backend.h"
#include "optimizer/target.h"

namespace tensormend::native {

/// The model with its overridable initializers as constants. An initializer that is also an input
/// may be overridden. Few callers do, so a plan takes it for a weight, and has a plain path on
/// which it is an input with a default.
onnx_io::Model frozen(onnx_io::Model model);

/// One launch, in which ONNX Runtime runs `original`. It has the ports of `import`.
Plan plan_on_ort(const onnx_io::Model& original, const onnx_io::Import& import,
                 const Backend& backend);

/// `plan` with the path that it takes when an initializer is overridden, or a watched value is not
/// finite. Where only a maximum's NaN is at stake, ONNX Runtime must be `trusted` to run that path.
Plan with_plain_path(Plan plan, const Source& source, const onnx_io::Import& import,
                     const Backend& backend, bool trusted,
                     const std::function<Plan()>& without_rewrites,
                     std::vector<std::string>& notes);

/// Their names, types and shapes.
std::vector<Port> ports_of(const onnx_io::Import& import,
                           std::span<const onnx_io::ValueInfo> values);

}  // namespace tensormend::native
