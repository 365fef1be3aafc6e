#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/deadline.h"

namespace tensormend {

/// A child process, and a pipe that it writes to. It is killed when this object goes, or the thread
/// that made it, by whatever signal. The constructors throw SystemError if it does not start.
class Child {
 public:
  enum class Event : uint8_t { Text, End, Late };

  /// A copy of this process, which runs `work` with its end of the pipe and exits.
  explicit Child(const std::function<void(int)>& work);
  /// A program that is given by its path or is on the PATH, with both its outputs in the pipe.
  explicit Child(std::vector<std::string> command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Waits until it writes, and appends that to `text`.
  Event receive(std::string& text, const Deadline& deadline) const;
  /// Waits for its end. Returns its signal or exit status in words, and nothing for status 0.
  std::string wait();

 private:
  Child();
  void close_far_end();

  pid_t process_ = -1;
  int near_end_ = -1;
  int far_end_ = -1;
};

}  // namespace tensormend
