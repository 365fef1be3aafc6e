#include "base/scratch_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fstream>
#include <iterator>
#include <mutex>
#include <random>

#include "base/error.h"

namespace tensormend {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "tensormend-scratch-";
/// A younger folder may be about to be locked.
constexpr int kSecondsToLock = 60;

/// A descriptor that holds the folder's lock, or -1. The system frees it however a process ends.
int lock(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0 || flock(descriptor, LOCK_EX | LOCK_NB) == 0) return descriptor;
  close(descriptor);
  return -1;
}

void remove_if_abandoned(const fs::path& folder) {
  struct stat status{};
  if (lstat(folder.c_str(), &status) != 0 || status.st_uid != geteuid() ||
      std::time(nullptr) - status.st_mtime < kSecondsToLock)
    return;
  const int descriptor = lock(folder);
  if (descriptor < 0) return;
  std::error_code ignored;
  fs::remove_all(folder, ignored);
  close(descriptor);
}

void sweep(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator at(parent, error); at != fs::directory_iterator();
       at.increment(error)) {
    if (at->path().filename().string().starts_with(kPrefix)) remove_if_abandoned(at->path());
  }
}

/// Starts the names of the folders of this process and its copies.
const std::string& own_prefix() {
  static const std::string kOwn = fmt::format("{}{:08x}-", kPrefix, std::random_device()());
  return kOwn;
}

/// Removes what starts with `prefix` from a folder, by calls that a signal's handler may make.
void remove_entries(int parent, const char* folder, std::string_view prefix) {
  const int inside = openat(parent, folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  alignas(dirent64) std::array<char, 4096> entries{};
  for (long size = 0; (size = syscall(SYS_getdents64, inside, &entries, sizeof(entries))) > 0;) {
    for (long offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[offset]);
      offset += entry->d_reclen;
      const std::string_view name = entry->d_name;
      if (!name.starts_with(prefix) || name == "." || name == "..") continue;
      if (unlinkat(inside, entry->d_name, 0) == 0) continue;
      // A compiler may still be adding files.
      for (int pass = 0; pass < 100 && unlinkat(inside, entry->d_name, AT_REMOVEDIR) != 0; ++pass) {
        remove_entries(inside, entry->d_name, "");
      }
    }
  }
  close(inside);
}

}  // namespace

void ScratchFolder::remove_on_interrupt() {
  // A handler has no argument but its signal, and must not allocate.
  std::error_code ignored;
  static const pid_t kOwner = getpid();
  static const fs::path kParent = fs::temp_directory_path(ignored) / "";
  own_prefix();
  const auto interrupted = [](int signal) {
    if (getpid() == kOwner) remove_entries(AT_FDCWD, kParent.c_str(), own_prefix());
    if (getpid() == 1) _exit(128 + signal);  // No signal ends a container's first process.
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, interrupted) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

ScratchFolder::ScratchFolder() {
  std::error_code error;
  std::string name = fs::temp_directory_path(error) / fmt::format("{}XXXXXX", own_prefix());
  if (error || mkdtemp(name.data()) == nullptr) {
    throw SystemError("cannot make a temporary folder: {}; set TMPDIR",
                      error ? error.message() : std::strerror(errno));
  }
  path_ = fs::absolute(name);
  lock_ = lock(path_);
  static std::once_flag swept;
  std::call_once(swept, sweep, path_.parent_path());
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  if (lock_ >= 0) close(lock_);
}

std::string ScratchFolder::write(std::string_view name, std::string_view contents) const {
  std::ofstream file(path_ / name, std::ios::binary);
  if (!(file << contents << std::flush)) {
    throw SystemError("cannot write to {}: {}", path_.string(), std::strerror(errno));
  }
  return path_ / name;
}

std::string ScratchFolder::read(std::string_view name) const {
  std::ifstream file(path_ / name, std::ios::binary);
  if (!file) throw SystemError("cannot read {}: {}", (path_ / name).string(), std::strerror(errno));
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace tensormend
