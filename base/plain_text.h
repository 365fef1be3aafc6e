#pragma once

#include <fmt/format.h>

#include <string>

namespace tensormend {

/// What a `format_as` returns so that fmt does not put it in quotes within a list.
struct PlainText {
  std::string text;
};

}  // namespace tensormend

template <>
struct fmt::formatter<tensormend::PlainText> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const tensormend::PlainText& plain, format_context& context) {
    return fmt::format_to(context.out(), "{}", plain.text);
  }
};
