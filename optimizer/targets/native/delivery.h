#pragma once

#include "optimizer/targets/native/kernel_builder.h"

namespace tensormend::native {

inline constexpr std::string_view kWholeOnOrt = "ONNX Runtime runs the whole model";

/// See `Target::deliver`. In order of preference the result has the decision's rewrites and its
/// fastest kernels, its default kernels, no rewrites, and no kernels. Throws CheckError if none
/// passes.
Delivery deliver_kernels(const Toolchain& toolchain, KernelBuilder& builder,
                         const Prepared& prepared, const Decision& decision, Validator& validator);

}  // namespace tensormend::native
