#include "cli/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <indicators/progress_bar.hpp>
#include <iostream>

namespace tensormend::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

}  // namespace

struct Console::Bar {
  indicators::ProgressBar widget{indicators::option::BarWidth{30},
                                 indicators::option::ShowElapsedTime{true},
                                 indicators::option::Stream{std::cerr}};
  bool shown = false;
};

Console::Console(bool quiet, bool verbose) : verbose_(verbose) {
  if (!quiet && isatty(STDERR_FILENO) != 0) bar_ = std::make_unique<Bar>();
}

Console::~Console() { clear(); }

Observer Console::observer() {
  return {.progress = [this](const std::string& task, double done) { progress(task, done); },
          .detail =
              [this](const std::string& line) {
                if (!verbose_) return;
                clear();
                std::cerr << line << '\n';
              }};
}

void Console::progress(const std::string& task, double done) {
  if (!bar_) return;
  bar_->widget.set_option(indicators::option::PostfixText{task});
  // At 100 the widget would end its line, and the bar could not be removed.
  bar_->widget.set_progress(static_cast<size_t>(std::clamp(100 * done, 0.0, 99.0)));
  bar_->shown = true;
}

void Console::warn(const std::string& message) {
  clear();
  print_error("warning: " + message);
}

void Console::clear() {
  if (!bar_ || !bar_->shown) return;
  std::cerr << kEraseLine << std::flush;
  bar_->shown = false;
}

}  // namespace tensormend::cli
