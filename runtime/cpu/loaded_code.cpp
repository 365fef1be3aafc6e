#include "runtime/cpu/loaded_code.h"

#include <dlfcn.h>

#include "base/error.h"

namespace tensormend::native::cpu {

LoadedCode::LoadedCode(std::span<const std::byte> library) : file_(library) {
  if (library.empty()) return;
  handle_ = dlopen(file_.path().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) throw SystemError("cannot load the plan's kernels: {}", dlerror());
}

LoadedCode::~LoadedCode() {
  if (handle_ != nullptr) dlclose(handle_);
}

KernelEntry LoadedCode::find(const std::string& symbol) const {
  void* entry = handle_ == nullptr ? nullptr : dlsym(handle_, symbol.c_str());
  if (entry == nullptr) throw InputError("the plan is damaged: it lacks the kernel {:?}", symbol);
  return reinterpret_cast<KernelEntry>(entry);
}

}  // namespace tensormend::native::cpu
