#pragma once

#include <map>
#include <string>

#include "base/deadline.h"

namespace tensormend {

/// Watches whether this process's threads get the cores that they ask for. A time that was taken
/// while they did not says little about the machine at rest.
class Contention {
 public:
  /// Whether they have waited for a core during a good part of this object's life. Threads that
  /// have ended do not count, and nor does a kernel that keeps no such figures.
  [[nodiscard]] bool disturbed() const;
  [[nodiscard]] double seconds() const { return clock_.elapsed(); }

 private:
  static std::map<std::string, double> seconds_waited_by_thread();

  Deadline clock_{0};
  std::map<std::string, double> before_ = seconds_waited_by_thread();
};

}  // namespace tensormend
