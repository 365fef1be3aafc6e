#include "runtime/jobs/workers.h"

#include <unistd.h>

#include "base/child.h"
#include "base/error.h"

namespace tensormend::native {
namespace {

// A message is one of these, a text, and a zero.
constexpr char kSucceeded = '+';
constexpr char kFailed = '-';

using Work = std::function<std::string(size_t)>;

std::string message_for(size_t i, const Work& work) try {
  return kSucceeded + work(i);
} catch (const std::exception& error) {
  return kFailed + std::string(error.what());
}

void serve(int pipe, size_t first, size_t count, const Work& work) {
  for (size_t i = first; i < count; ++i) {
    const std::string message = message_for(i, work);
    const bool sent = write(pipe, message.c_str(), message.size() + 1) > std::ssize(message);
    if (!sent || message.front() == kFailed) break;
  }
}

class Worker {
 public:
  Worker(size_t first, size_t count, const Work& work)
      : child_([&](int pipe) { serve(pipe, first, count, work); }) {}

  Outcome next(double seconds) {
    for (const Deadline deadline(seconds); !received_.contains('\0');) {
      const Child::Event event = child_.receive(received_, deadline);
      if (event == Child::Event::Late)
        return {false, fmt::format("it took over {:.3g} s", seconds)};
      if (event == Child::Event::End) return {false, fmt::format("it crashed: {}", child_.wait())};
    }
    const std::string message = received_.substr(0, received_.find('\0'));
    received_.erase(0, message.size() + 1);
    return {message.front() == kSucceeded, message.substr(1)};
  }

 private:
  Child child_;
  std::string received_;
};

}  // namespace

void in_workers(size_t count, const Work& work, const std::function<double(size_t)>& seconds,
                const std::function<void(size_t, const Outcome&)>& take) {
  for (size_t i = 0; i < count;) {
    Worker worker(i, count, work);
    for (bool alive = true; alive && i < count; ++i) {
      const Outcome outcome = worker.next(seconds(i));
      alive = outcome.succeeded;
      take(i, outcome);
    }
  }
}

}  // namespace tensormend::native
