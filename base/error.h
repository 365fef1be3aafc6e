#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>
#include <utility>

namespace tensormend {

/// Gives an exception type a constructor that formats its message.
template <class Base>
class FormattedError : public Base {
 public:
  template <class... Arguments>
  explicit FormattedError(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : Base(fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

/// The user's file or option is at fault. The message is one line that they can act on.
struct InputError : FormattedError<std::runtime_error> {
  using FormattedError::FormattedError;
};

/// The machine let us down: a full disk, a missing library.
struct SystemError : FormattedError<std::runtime_error> {
  using FormattedError::FormattedError;
};

/// A bug in Tensormend.
struct InternalError : FormattedError<std::logic_error> {
  using FormattedError::FormattedError;
};

/// An ill-formed program. It is a bug, unless a reader of users' files catches and translates it.
struct IrError : InternalError {
  using InternalError::InternalError;
};

}  // namespace tensormend
