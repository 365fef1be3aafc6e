#include "base/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace tensormend {
namespace {

[[noreturn]] void cannot_start(int code) {
  throw SystemError("cannot start a process: {}", std::strerror(code));
}

/// posix_spawn cannot ask for a signal at the parent's death, and fork would copy the page tables
/// of a whole model for each kernel that is compiled. Sets `error` if the program does not start.
[[gnu::noinline]] pid_t spawn(char* const* arguments, int output, volatile int& error) {
  const pid_t process = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (process < 0) error = errno;
  if (process != 0) return process;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  execvp(arguments[0], arguments);
  error = errno;
  _exit(1);
}

}  // namespace

Child::Child() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) cannot_start(errno);
  near_end_ = ends[0];
  far_end_ = ends[1];
}

Child::Child(const std::function<void(int)>& work) : Child() {
  process_ = fork();
  if (process_ < 0) cannot_start(errno);
  if (process_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    work(far_end_);
    _exit(0);
  }
  close_far_end();
}

Child::Child(std::vector<std::string> command) : Child() {
  std::vector<char*> arguments;
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  volatile int error = 0;
  process_ = spawn(arguments.data(), far_end_, error);
  if (error != 0) cannot_start(error);
  close_far_end();
}

Child::~Child() {
  if (process_ > 0) {
    kill(process_, SIGKILL);
    wait();
  }
  close_far_end();
  close(near_end_);
}

void Child::close_far_end() {
  if (far_end_ >= 0) close(std::exchange(far_end_, -1));
}

Child::Event Child::receive(std::string& text, const Deadline& deadline) const {
  while (true) {
    // It looks once more after the deadline, since this process may have been suspended.
    const double seconds = std::min(deadline.remaining(), 60.0);
    pollfd waiting{.fd = near_end_, .events = POLLIN};
    if (poll(&waiting, 1, 1 + static_cast<int>(1e3 * seconds)) <= 0) {
      if (seconds == 0) return Event::Late;
      continue;
    }
    std::array<char, 65536> some{};
    const ssize_t size = read(near_end_, some.data(), some.size());
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0) return Event::End;
    text.append(some.data(), size);
    return Event::Text;
  }
}

std::string Child::wait() {
  int status = 0;
  while (process_ > 0 && waitpid(process_, &status, 0) < 0 && errno == EINTR) {
  }
  process_ = -1;
  if (WIFSIGNALED(status)) return strsignal(WTERMSIG(status));
  return status == 0 ? "" : fmt::format("exit status {}", WEXITSTATUS(status));
}

}  // namespace tensormend
