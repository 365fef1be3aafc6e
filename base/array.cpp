#include "base/array.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace tensormend {
namespace {

/// A float of 16 bits, `kMantissa` of which follow the point.
template <int kMantissa>
class SmallFloat {
 public:
  SmallFloat() = default;

  explicit SmallFloat(double value) : bits_(std::signbit(value) ? kSign : 0) {
    const double size = std::abs(value);
    if (std::isnan(value)) {
      bits_ |= kInfinity | kOne / 2;
    } else if (size != 0) {
      const int exponent = std::clamp(std::ilogb(size), 1 - kBias, kBias + 1);
      const double units = std::nearbyint(std::ldexp(size, kMantissa - exponent));
      bits_ |=
          static_cast<uint16_t>(std::min<double>((exponent + kBias - 1) * kOne + units, kInfinity));
    }
  }

  explicit operator double() const {
    const int magnitude = bits_ & ~kSign;
    const int exponent = std::max(magnitude / kOne, 1);
    double size = std::ldexp(magnitude - (exponent - 1) * kOne, exponent - kBias - kMantissa);
    if (magnitude == kInfinity) size = std::numeric_limits<double>::infinity();
    if (magnitude > kInfinity) size = std::numeric_limits<double>::quiet_NaN();
    return (bits_ & kSign) != 0 ? -size : size;
  }

 private:
  static constexpr int kSign = 0x8000;
  static constexpr int kOne = 1 << kMantissa;
  static constexpr int kInfinity = kSign - kOne;
  static constexpr int kBias = (1 << (14 - kMantissa)) - 1;

  uint16_t bits_ = 0;
};

/// Calls `visit` with a value of the C++ type for `type`.
template <class Visit>
auto with_type(ElementType type, Visit visit) {
  switch (type) {
    case ElementType::Float:
      return visit(float{});
    case ElementType::Double:
      return visit(double{});
    case ElementType::Float16:
      return visit(SmallFloat<10>{});
    case ElementType::BFloat16:
      return visit(SmallFloat<7>{});
    case ElementType::Bool:
    case ElementType::Uint8:
      return visit(uint8_t{});
    case ElementType::Int8:
      return visit(int8_t{});
    case ElementType::Uint16:
      return visit(uint16_t{});
    case ElementType::Int16:
      return visit(int16_t{});
    case ElementType::Uint32:
      return visit(uint32_t{});
    case ElementType::Int32:
      return visit(int32_t{});
    case ElementType::Uint64:
      return visit(uint64_t{});
    case ElementType::Int64:
      return visit(int64_t{});
    default:
      throw InternalError("elements of type {} are no numbers", type);
  }
}

template <class T>
T load(std::span<const std::byte> bytes, int64_t offset) {
  static_assert(std::endian::native == std::endian::little, "ONNX stores little-endian data");
  T value;
  std::memcpy(&value, bytes.data() + offset * sizeof(T), sizeof(T));
  return value;
}

struct TypeFacts {
  std::string_view name;
  size_t size;
};

constexpr std::array<TypeFacts, 17> kTypes{{
    {"undefined", 0},
    {"float32", 4},
    {"uint8", 1},
    {"int8", 1},
    {"uint16", 2},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"string", 0},
    {"bool", 1},
    {"float16", 2},
    {"float64", 8},
    {"uint32", 4},
    {"uint64", 8},
    {"complex64", 0},
    {"complex128", 0},
    {"bfloat16", 2},
}};

}  // namespace

size_t size_of(ElementType type) {
  const size_t number = std::to_underlying(type);
  return number < kTypes.size() ? kTypes[number].size : 0;
}

bool is_floating(ElementType type) {
  return type == ElementType::Float || type == ElementType::Double ||
         type == ElementType::Float16 || type == ElementType::BFloat16;
}

std::string format_as(ElementType type) {
  const size_t number = std::to_underlying(type);
  return number < kTypes.size() ? std::string(kTypes[number].name) : fmt::format("type {}", number);
}

Array Array::generate(ElementType type, Shape shape, const std::function<double(int64_t)>& value) {
  return with_type(type, [&]<class T>(T) {
    std::vector<T> elements(element_count(shape));
    for (int64_t i = 0; i < std::ssize(elements); ++i) elements[i] = static_cast<T>(value(i));
    return adopt(type, std::move(shape), std::move(elements));
  });
}

double Array::at(int64_t offset) const {
  return with_type(type, [&]<class T>(T) { return static_cast<double>(load<T>(bytes, offset)); });
}

bool Array::has_non_finite() const {
  for (int64_t i = is_floating(type) ? size() : 0; i-- > 0;) {
    if (!std::isfinite(at(i))) return true;
  }
  return false;
}

Shape Array::integers() const {
  Shape values(size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    constexpr auto kLimit = static_cast<double>(kMaxInteger);
    values[i] = type == ElementType::Int64
                    ? load<int64_t>(bytes, i)
                    : static_cast<int64_t>(std::fmin(std::fmax(at(i), -kLimit), kLimit));
  }
  return values;
}

Digest Array::digest() const {
  return Digest::of(fmt::format("{}{}", type, shape)).then(Digest::of(bytes));
}

}  // namespace tensormend
