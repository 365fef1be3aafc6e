#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tensormend {

/// Reads the words, numbers and signs of a text. It skips white space, comments from `#` to the end
/// of the line, and a byte-order mark. A mistake throws InputError with file, line and column.
class Scanner {
 public:
  Scanner(std::string_view text, std::string_view file, size_t first_line = 1);
  /// One scanner for each line, for a format in which lines matter.
  static std::vector<Scanner> for_each_line(std::string_view text, std::string_view file);

  [[nodiscard]] bool at_end() const { return offset_ == text_.size(); }
  [[nodiscard]] size_t offset() const { return offset_; }
  [[nodiscard]] size_t line() const { return line_; }
  [[nodiscard]] bool at(std::string_view sign) const;
  [[nodiscard]] bool at_digit() const;

  /// Consumes `sign` if it comes next.
  bool accept(std::string_view sign);
  /// The same for a whole word.
  bool accept_word(std::string_view word);
  void expect(std::string_view sign);
  /// Consumes a heading such as `mltp 1` if it comes next. A version past `newest` is a mistake.
  void accept_version(std::string_view format, int newest);

  /// Letters, digits, `_`, `.` and the signs in `also`, of which the first is no digit.
  std::string word(std::string_view also = "");
  /// A word, or any text in double quotes.
  std::string name();
  int64_t integer();
  float real();

  [[noreturn]] void fail(std::string_view cause) const { fail_at(offset_, cause); }
  [[noreturn]] void fail_at(size_t offset, std::string_view cause) const;

 private:
  [[nodiscard]] std::string_view rest() const { return text_.substr(offset_); }
  [[nodiscard]] std::string_view next_word(std::string_view also = "") const;
  void advance(size_t length);
  std::string quoted();
  template <class Number>
  Number number();

  std::string_view text_;
  std::string_view file_;
  size_t offset_ = 0;
  size_t first_line_;
  size_t line_;
};

}  // namespace tensormend
