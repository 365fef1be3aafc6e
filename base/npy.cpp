#include "base/npy.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "base/scanner.h"

namespace tensormend {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr auto kCodes = std::to_array<std::pair<std::string_view, ElementType>>({
    {"b1", ElementType::Bool},
    {"f2", ElementType::Float16},
    {"f4", ElementType::Float},
    {"f8", ElementType::Double},
    {"i1", ElementType::Int8},
    {"i2", ElementType::Int16},
    {"i4", ElementType::Int32},
    {"i8", ElementType::Int64},
    {"u1", ElementType::Uint8},
    {"u2", ElementType::Uint16},
    {"u4", ElementType::Uint32},
    {"u8", ElementType::Uint64},
});

struct Header {
  ElementType type = ElementType::Undefined;
  bool big_endian = false;
  bool column_major = false;
  std::optional<Shape> shape;
};

void read_type(Scanner& scanner, Header& header) {
  header.big_endian = scanner.at("'>");
  if (!scanner.accept("'<") && !scanner.accept("'>") && !scanner.accept("'|")) {
    scanner.fail("no type");
  }
  for (const auto& [code, type] : kCodes) {
    if (scanner.accept_word(code)) header.type = type;
  }
  scanner.expect("'");
}

/// The header is a Python dictionary with three keys.
Header read_header(std::string_view text) {
  Scanner scanner(text, "");
  Header header;
  scanner.expect("{");
  while (!scanner.accept("}")) {
    if (scanner.accept("'descr':")) {
      read_type(scanner, header);
    } else if (scanner.accept("'fortran_order':")) {
      header.column_major = scanner.accept_word("True");
      if (!header.column_major) scanner.expect("False");
    } else {
      scanner.expect("'shape':");
      scanner.expect("(");
      Shape& shape = header.shape.emplace();
      for (; !scanner.accept(")"); scanner.accept(",")) shape.push_back(scanner.integer());
    }
    scanner.accept(",");
  }
  return header;
}

std::string in_native_order(std::string_view data, const Header& header, const Shape& shape) {
  const size_t width = size_of(header.type);
  std::string bytes(data);
  if (header.column_major && !data.empty()) {
    Shape strides = strides_of(Shape(shape.rbegin(), shape.rend()));
    std::ranges::reverse(strides);
    char* next = bytes.data();
    for_each_position(shape, [&](const Position& position) {
      int64_t offset = 0;
      for (size_t axis = 0; axis < shape.size(); ++axis) offset += position[axis] * strides[axis];
      next += data.copy(next, width, offset * width);
    });
  }
  for (size_t start = 0; header.big_endian && start < bytes.size(); start += width) {
    std::ranges::reverse(std::span(bytes).subspan(start, width));
  }
  return bytes;
}

}  // namespace

Array parse_npy(std::string_view contents, std::string_view file) {
  if (contents.starts_with("PK")) {
    throw InputError(
        "{} is a zip archive; save one array with numpy.save, or give an .npz without a name",
        file);
  }
  constexpr size_t kLengthAt = 8;
  if (!contents.starts_with(kMagic) || contents.size() < kLengthAt + 4) {
    throw InputError("{} is not a .npy file", file);
  }
  const size_t start = kLengthAt + (contents[kMagic.size()] == 1 ? 2 : 4);
  size_t length = 0;
  for (size_t i = start; i-- > kLengthAt;) length = length << 8 | static_cast<uint8_t>(contents[i]);
  if (length > contents.size() - start) throw InputError("{} is truncated", file);

  Header header;
  try {
    header = read_header(contents.substr(start, length));
  } catch (const InputError&) {
    header = {};
  }
  if (!header.shape || header.type == ElementType::Undefined) {
    throw InputError("{} does not hold an array of plain numbers", file);
  }
  const Shape shape = *header.shape;
  if (!is_allowed(each(shape, [](int64_t extent) { return extent == 0 ? 1 : extent; }))) {
    throw InputError("{} has the impossible shape {}", file, shape);
  }
  const std::string_view data = contents.substr(start + length);
  const size_t size = element_count(shape) * size_of(header.type);
  if (data.size() < size) throw InputError("{} is truncated", file);
  return Array::adopt(header.type, shape, in_native_order(data.substr(0, size), header, shape));
}

std::string npy_header(const Array& array) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPreamble = 10;
  const auto* code =
      std::ranges::find(kCodes, array.type, [](const auto& entry) { return entry.second; });
  if (code == kCodes.end()) throw InputError("a .npy file cannot hold {}", array.type);
  std::string text =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}", code->first,
                  fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  text.append(kAlignment - 1 - (kPreamble + text.size()) % kAlignment, ' ') += '\n';
  return std::string(kMagic) +
         std::string{1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)} +
         text;
}

}  // namespace tensormend
