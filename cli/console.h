#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "cli/common/exit.h"
#include "optimizer/options.h"

namespace tensormend::cli {

/// Standard error: warnings, details, and a progress bar if it is a terminal.
class Console {
 public:
  Console(bool quiet, bool verbose);
  ~Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;

  /// It refers to this console.
  Observer observer();
  void progress(const std::string& task, double done);
  void warn(const std::string& message);
  /// Removes the bar. Call it before printing a result.
  void clear();

 private:
  struct Bar;
  std::unique_ptr<Bar> bar_;
  bool verbose_;
};

}  // namespace tensormend::cli
