#pragma once

#include "compiler/backend.h"
#include "runtime/cpu/isa.h"

namespace tensormend::native::cpu {

Backend backend(const Isa& isa, int threads);

}  // namespace tensormend::native::cpu
