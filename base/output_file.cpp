#include "base/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <list>
#include <random>
#include <system_error>

#include "base/error.h"

namespace tensormend {

namespace fs = std::filesystem;

namespace {

std::string last_error() { return std::generic_category().message(errno); }

fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) throw InputError("cannot use the path \"{}\": {}", path.string(), error.message());
  return result;
}

/// Gives the open file `descriptor` the owner, group and mode of `target`, if that exists. If the
/// group cannot be kept, the new group gets no permissions.
void copy_permissions(const fs::path& target, int descriptor) {
  struct stat status{};
  if (stat(target.c_str(), &status) != 0) return;
  const bool keeps_group = fchown(descriptor, status.st_uid, status.st_gid) == 0 ||
                           fchown(descriptor, static_cast<uid_t>(-1), status.st_gid) == 0;
  fchmod(descriptor, status.st_mode & (S_IRWXU | S_IRWXO | (keeps_group ? S_IRWXG : 0)));
}

/// Signals to this thread wait while it lives.
class SignalsHeld {
 public:
  SignalsHeld() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;

 private:
  sigset_t before_{};
};

/// Puts back what is now at `target`, or that nothing is, unless it is dismissed.
class Undo {
 public:
  Undo(fs::path target, fs::path backup) : target_(std::move(target)), backup_(std::move(backup)) {
    was_absent_ = link(target_.c_str(), backup_.c_str()) != 0 && errno == ENOENT;
  }
  ~Undo() {
    if (!dismissed_)
      was_absent_ ? unlink(target_.c_str()) : rename(backup_.c_str(), target_.c_str());
    unlink(backup_.c_str());
  }
  Undo(const Undo&) = delete;
  Undo& operator=(const Undo&) = delete;

  void dismiss() { dismissed_ = true; }

 private:
  fs::path target_;
  fs::path backup_;
  bool was_absent_ = false;
  bool dismissed_ = false;
};

}  // namespace

OutputFile::OutputFile(const fs::path& path) : path_(path), target_(resolved(path)) {
  if (!target_.has_filename() || (fs::exists(target_) && !fs::is_regular_file(target_))) {
    throw InputError("cannot write {}: it is not a regular file", path.string());
  }
  const fs::path directory = target_.parent_path();
  temporary_ = directory / fmt::format(".tensormend-{:08x}.partial", std::random_device()());
  // A replacement stays private until `copy_permissions` gives it those of the file it replaces.
  const mode_t mode = fs::exists(target_) ? 0600 : 0666;
  if (fs::exists("/proc/self/fd")) {
    descriptor_ = open(directory.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  }
  if (descriptor_ < 0) {
    descriptor_ = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    named_ = true;
  }
  if (descriptor_ < 0) throw InputError("cannot write {}: {}", path.string(), last_error());
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (named_) unlink(temporary_.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void OutputFile::flush() {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail();
}

void OutputFile::name() {
  const std::string self = fmt::format("/proc/self/fd/{}", descriptor_);
  if (!named_ &&
      linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0)
    fail();
  named_ = true;
}

void OutputFile::commit() { commit_together(std::array{this}); }

void OutputFile::commit_together(std::span<OutputFile* const> files) {
  // A new file, such as the external data of a private model, follows one that is replaced.
  const auto replaced_file =
      std::ranges::find_if(files, [](const OutputFile* file) { return fs::exists(file->target_); });
  for (OutputFile* file : files) {
    if (replaced_file != files.end())
      copy_permissions((fs::exists(file->target_) ? file : *replaced_file)->target_,
                       file->descriptor_);
    file->flush();
  }
  const SignalsHeld uninterrupted;
  for (OutputFile* file : files) file->name();
  std::list<Undo> replaced;
  for (OutputFile* file : files) {
    if (file != files.back())
      replaced.emplace_back(file->target_, file->temporary_.string() + ".old");
    if (rename(file->temporary_.c_str(), file->target_.c_str()) != 0) file->fail();
    file->named_ = false;
  }
  for (Undo& undo : replaced) undo.dismiss();
}

void OutputFile::fail() const {
  throw SystemError("cannot write {}: {}", path_.string(), last_error());
}

bool same_file(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  return fs::equivalent(a, b, missing) || resolved(a) == resolved(b);
}

}  // namespace tensormend
