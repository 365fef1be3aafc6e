#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/child.h"

namespace tensormend {

/// Work that may crash or never end, in a copy of this process. It has no effect but the messages
/// that it sends, and is killed when this object goes. No other thread of this process may be at
/// work when it starts, and none is there in the copy.
class Isolated {
 public:
  using Send = std::function<void(std::string_view)>;

  /// An exception ends the work.
  explicit Isolated(const std::function<void(const Send&)>& work);

  /// The next message. Empty if the work has ended without one, or the deadline comes first.
  std::optional<std::string> receive(const Deadline& deadline);

 private:
  Child child_;
  std::string received_;
};

}  // namespace tensormend
