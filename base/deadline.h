#pragma once

#include <algorithm>
#include <chrono>
#include <exception>

namespace tensormend {

/// Work that has no partial result was stopped by the time limit.
struct OutOfTime : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "it reached the time limit"; }
};

/// A span of wall time that starts when it is made.
class Deadline {
 public:
  explicit Deadline(double seconds) : seconds_(seconds) {}
  static Deadline never() { return Deadline(1e15); }

  [[nodiscard]] double elapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }
  [[nodiscard]] double remaining() const { return std::max(seconds_ - elapsed(), 0.0); }
  [[nodiscard]] bool passed() const { return remaining() == 0; }
  /// A deadline after some share of what remains of this one.
  [[nodiscard]] Deadline share(double part) const { return Deadline(remaining() * part); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double seconds_;
};

}  // namespace tensormend
