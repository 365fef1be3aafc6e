#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/digest.h"
#include "base/shape.h"

namespace tensormend {

/// ONNX's numbers for the types that Tensormend computes with. Other values pass through.
enum class ElementType : uint8_t {
  Undefined = 0,
  Float = 1,
  Uint8 = 2,
  Int8 = 3,
  Uint16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Double = 11,
  Uint32 = 12,
  Uint64 = 13,
  BFloat16 = 16,
};

/// A guard passes while its statistic of the data, such as a sum of squares, is under this bound.
inline constexpr float kFiniteBound = 1e18F;

/// In bytes. Zero for a type that is not listed above, and for strings.
size_t size_of(ElementType type);
bool is_floating(ElementType type);
inline bool is_half(ElementType type) { return is_floating(type) && size_of(type) == 2; }
inline bool is_byte(ElementType type) {
  return type == ElementType::Uint8 || type == ElementType::Int8;
}
/// Whether it is smaller than a float32, which holds each of its numbers exactly.
inline bool is_narrow(ElementType type) { return is_half(type) || is_byte(type); }
std::string format_as(ElementType type);

/// A tensor's data in row-major order. Copies share the bytes, which never change.
struct Array {
  ElementType type = ElementType::Undefined;
  Shape shape;
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;

  /// Takes over a string or vector that holds the bytes.
  template <class Buffer>
  static Array adopt(ElementType type, Shape shape, Buffer buffer) {
    const auto owner = std::make_shared<const Buffer>(std::move(buffer));
    return {type, std::move(shape), std::as_bytes(std::span(*owner)), owner};
  }
  static Array of(Shape shape, std::vector<float> values) {
    return adopt(ElementType::Float, std::move(shape), std::move(values));
  }
  static Array list(Shape values) {
    Shape shape{std::ssize(values)};
    return adopt(ElementType::Int64, std::move(shape), std::move(values));
  }
  /// Element i is `value(i)`, converted to `type`, which has a size.
  static Array generate(ElementType type, Shape shape, const std::function<double(int64_t)>& value);

  [[nodiscard]] int64_t size() const { return element_count(shape); }
  /// Whether `at` and `integers` can read it.
  [[nodiscard]] bool numeric() const { return size_of(type) != 0; }
  [[nodiscard]] double at(int64_t offset) const;
  /// With each element converted.
  [[nodiscard]] Array as(ElementType wanted) const {
    return wanted == type ? *this : generate(wanted, shape, std::bind_front(&Array::at, this));
  }
  [[nodiscard]] bool has_non_finite() const;
  /// Exact for 64-bit integers too.
  [[nodiscard]] Shape integers() const;
  [[nodiscard]] Digest digest() const;
};

}  // namespace tensormend
