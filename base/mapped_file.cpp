#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace tensormend {

MappedFile MappedFile::open(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (error) throw InputError("cannot read {}: {}", path.string(), error.message());
  if (is_directory(status)) throw InputError("{} is a folder, not a file", path.string());
  if (!is_regular_file(status)) throw InputError("{} is not a regular file", path.string());
  const size_t size = std::filesystem::file_size(path);
  if (size == 0) throw InputError("{} is empty", path.string());

  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* start =
      descriptor < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  error = {errno, std::generic_category()};
  if (descriptor >= 0) close(descriptor);
  if (start == MAP_FAILED) throw InputError("cannot read {}: {}", path.string(), error.message());

  MappedFile file{.bytes = {static_cast<const std::byte*>(start), size},
                  .owner = std::shared_ptr<void>(start, [size](void* p) { munmap(p, size); })};
  if (file.text().starts_with("version https://git-lfs")) {
    throw InputError("{} is a Git LFS pointer; fetch the real file with `git lfs pull`",
                     path.string());
  }
  return file;
}

void MappedFile::prefer_huge_pages() const {
  madvise(const_cast<std::byte*>(bytes.data()), bytes.size(), MADV_HUGEPAGE);
}

void MappedFile::release_pages() const {
  madvise(const_cast<std::byte*>(bytes.data()), bytes.size(), MADV_DONTNEED);
}

}  // namespace tensormend
