#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tensormend::cli {

/// Markup. Only a string literal becomes markup, and whatever fills its gaps is escaped unless it
/// is markup itself. So no name from a model or a rule file can be anything but text.
///
///     Html("<td>{}</td>", node.name)
class Html {
 public:
  Html() = default;
  template <size_t N, class... Gaps>
  explicit Html(const char (&pattern)[N], const Gaps&... gaps)  // NOLINT(modernize-avoid-c-arrays)
      : text_(fmt::format(fmt::runtime(pattern), fill(gaps)...)) {}

  Html& operator+=(const Html& more) {
    text_ += more.text_;
    return *this;
  }
  [[nodiscard]] bool empty() const { return text_.empty(); }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  static std::string escape(std::string_view text);

  template <class T>
  static auto fill(const T& gap) {
    if constexpr (std::is_same_v<T, Html>) {
      return gap.text_;
    } else if constexpr (std::is_arithmetic_v<T>) {
      return gap;
    } else {
      return escape(fmt::to_string(gap));
    }
  }

  std::string text_;
};

/// A heading and its body. Nothing if that is empty.
Html section(std::string_view heading, const Html& body);

struct Fact {
  std::string label;
  std::string value;
};

/// A row of large figures.
Html headline(const std::vector<Fact>& facts);
Html fact_list(const std::vector<Fact>& facts);

/// A whole page in valid UTF-8. It has no script, and loads nothing.
std::string page(std::string_view title, const Html& body);

}  // namespace tensormend::cli
