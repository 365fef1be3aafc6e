#pragma once

#include <string_view>

namespace tensormend::native::cpu {

/// runtime/host/ as a static library. It is compiled with Tensormend, so that making a kernel
/// library needs neither ONNX Runtime's headers nor a C++ compiler.
std::string_view host_archive();

}  // namespace tensormend::native::cpu
