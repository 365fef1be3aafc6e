#include "runtime/measure/contention.h"

#include <filesystem>
#include <fstream>

namespace tensormend {

std::map<std::string, double> Contention::seconds_waited_by_thread() {
  std::map<std::string, double> seconds;
  std::error_code error;
  for (std::filesystem::directory_iterator thread("/proc/self/task", error), end; thread != end;
       thread.increment(error)) {
    double running_ns = 0;
    double waiting_ns = 0;
    std::ifstream(thread->path() / "schedstat") >> running_ns >> waiting_ns;
    seconds[thread->path().filename()] = 1e-9 * waiting_ns;
  }
  return seconds;
}

bool Contention::disturbed() const {
  // One thread that waits holds the others up at each barrier, so the worst counts.
  constexpr double kMostShare = 0.2;
  constexpr double kSecondsToWake = 0.005;
  for (const auto& [thread, seconds] : seconds_waited_by_thread()) {
    const double waited = seconds - (before_.contains(thread) ? before_.at(thread) : 0);
    if (waited > kSecondsToWake + kMostShare * clock_.elapsed()) return true;
  }
  return false;
}

}  // namespace tensormend
