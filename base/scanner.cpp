#include "base/scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/integer.h"

namespace tensormend {

namespace {

/// A line ends in LF, CR LF or a lone CR.
bool ends_line(std::string_view text, size_t offset) {
  return text[offset] == '\n' || (text[offset] == '\r' && !text.substr(offset).starts_with("\r\n"));
}

}  // namespace

Scanner::Scanner(std::string_view text, std::string_view file, size_t first_line)
    : text_(text), file_(file), first_line_(first_line), line_(first_line) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
  advance(0);
}

std::vector<Scanner> Scanner::for_each_line(std::string_view text, std::string_view file) {
  std::vector<Scanner> lines;
  for (size_t start = 0, end = 0; end <= text.size(); ++end) {
    if (end < text.size() && !ends_line(text, end)) continue;
    const std::string_view line = text.substr(start, end - start);
    lines.emplace_back(line.substr(0, line.find('\r')), file, lines.size() + 1);
    start = end + 1;
  }
  return lines;
}

void Scanner::advance(size_t length) {
  offset_ += length;
  for (bool comment = false; !at_end(); ++offset_) {
    if (ends_line(text_, offset_)) {
      ++line_;
      comment = false;
    } else if (at("#")) {
      comment = true;
    } else if (!comment && !std::string_view(" \t\r").contains(text_[offset_])) {
      return;
    }
  }
}

bool Scanner::at(std::string_view sign) const { return rest().starts_with(sign); }

bool Scanner::at_digit() const {
  return !at_end() && std::isdigit(static_cast<unsigned char>(rest().front())) != 0;
}

std::string_view Scanner::next_word(std::string_view also) const {
  const auto in_word = [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.' ||
           also.contains(c);
  };
  return at_digit() ? ""
                    : std::string_view(rest().begin(), std::ranges::find_if_not(rest(), in_word));
}

bool Scanner::accept(std::string_view sign) {
  if (!at(sign)) return false;
  advance(sign.size());
  return true;
}

bool Scanner::accept_word(std::string_view word) { return next_word() == word && accept(word); }

void Scanner::expect(std::string_view sign) {
  if (!accept(sign)) fail(fmt::format("expected '{}'", sign));
}

void Scanner::accept_version(std::string_view format, int newest) {
  if (!accept_word(format)) return;
  const size_t start = offset_;
  if (const int64_t version = integer(); version < 1 || version > newest) {
    fail_at(start, fmt::format("this release reads versions up to {}", newest));
  }
}

std::string Scanner::word(std::string_view also) {
  const std::string_view found = next_word(also);
  if (found.empty()) fail("expected a name");
  advance(found.size());
  return std::string(found);
}

std::string Scanner::name() { return at("\"") ? quoted() : word(); }

std::string Scanner::quoted() {
  const std::string_view source = rest();
  std::string text;
  for (size_t i = 1; i < source.size() && source[i] != '\n'; ++i) {
    if (source[i] == '"') {
      advance(i + 1);
      return text;
    }
    const bool escaped = source[i] == '\\' && i + 1 < source.size();
    if (escaped) ++i;
    text += escaped && source[i] == 'n' ? '\n' : source[i];
  }
  fail("this quote is not closed");
}

template <class Number>
Number Scanner::number() {
  Number value{};
  const auto [end, error] = std::from_chars(rest().begin(), rest().end(), value);
  if (error == std::errc::result_out_of_range) fail("this number is too large");
  if (error != std::errc()) fail("expected a number");
  advance(end - rest().begin());
  return value;
}

int64_t Scanner::integer() {
  const size_t start = offset_;
  const auto value = number<int64_t>();
  if (value > kMaxInteger || value < -kMaxInteger) fail_at(start, "this number is too large");
  return value;
}

float Scanner::real() { return number<float>(); }

void Scanner::fail_at(size_t offset, std::string_view cause) const {
  size_t line = first_line_;
  size_t line_start = 0;
  for (size_t i = 0; i < offset; ++i) {
    if (!ends_line(text_, i)) continue;
    ++line;
    line_start = i + 1;
  }
  throw InputError("{}:{}:{}: {}", file_, line, offset - line_start + 1, cause);
}

}  // namespace tensormend
