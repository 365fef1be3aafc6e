#include "base/isolation.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

namespace tensormend {
namespace {

void write_all(int pipe, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(pipe, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) _exit(1);
    if (written > 0) bytes.remove_prefix(written);
  }
}

}  // namespace

Isolated::Isolated(const std::function<void(const Send&)>& work)
    : child_([&](int pipe) {
        prctl(PR_SET_DUMPABLE, 0);
        for (const int fatal : {SIGFPE, SIGSEGV, SIGBUS}) std::signal(fatal, SIG_DFL);
        try {
          work([&](std::string_view message) {
            const size_t size = message.size();
            write_all(pipe, {reinterpret_cast<const char*>(&size), sizeof(size)});
            write_all(pipe, message);
          });
        } catch (...) {
          _exit(1);
        }
      }) {}

std::optional<std::string> Isolated::receive(const Deadline& deadline) {
  const auto await = [&](size_t bytes, const Deadline& until) {
    while (received_.size() < bytes) {
      if (child_.receive(received_, until) != Child::Event::Text) return false;
    }
    return true;
  };
  size_t size = 0;
  if (!await(sizeof(size), deadline)) return std::nullopt;
  std::memcpy(&size, received_.data(), sizeof(size));
  received_.erase(0, sizeof(size));
  received_.reserve(size);
  // A message that has begun is in time.
  if (!await(size, Deadline::never())) return std::nullopt;
  std::string message = std::move(received_);
  received_ = message.substr(size);
  message.resize(size);
  return message;
}

}  // namespace tensormend
