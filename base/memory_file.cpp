#include "base/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace tensormend {

MemoryFile::MemoryFile(std::span<const std::byte> bytes)
    : descriptor_(memfd_create("tensormend", MFD_CLOEXEC)) {
  if (descriptor_ >= 0 && write(descriptor_, bytes.data(), bytes.size()) == std::ssize(bytes))
    return;
  const std::string cause = std::generic_category().message(errno);
  close(descriptor_);
  throw SystemError("cannot keep kernels in memory: {}", cause);
}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::filesystem::path MemoryFile::path() const {
  return fmt::format("/proc/self/fd/{}", descriptor_);
}

}  // namespace tensormend
