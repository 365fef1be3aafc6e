#include "onnx_io/view_digits.h"

#include <algorithm>

namespace tensormend::onnx_io {
namespace {

constexpr size_t kMaxDigits = 24;

struct Cut {
  size_t digit;
  int64_t radix;
};

/// A division of a bare variable by a proper factor of its extent.
std::optional<Cut> find_cut(const Index& index, const Shape& digits) {
  using Kind = Index::Atom::Kind;
  for (const auto& [coefficient, atom] : index.multiples()) {
    for (const Index* inner : {&atom->left, &atom->right}) {
      if (const auto cut = find_cut(*inner, digits)) return cut;
    }
    if (atom->kind != Kind::Quotient && atom->kind != Kind::Remainder) continue;
    for (size_t digit = 0; digit < digits.size(); ++digit) {
      const int64_t radix = atom->number;
      if (atom->left == Index::variable(digit, digits[digit]) && digits[digit] % radix == 0) {
        return Cut{.digit = digit, .radix = radix};
      }
    }
  }
  return std::nullopt;
}

}  // namespace

DigitView DigitView::of(const Shape& source, const Shape& shape, Indices at, Mask where) {
  DigitView view{.source = source, .digits = shape, .at = std::move(at), .where = std::move(where)};
  while (view.digits.size() < kMaxDigits) {
    std::optional<Cut> cut;
    for (const Index& index : view.at) cut = cut ? cut : find_cut(index, view.digits);
    if (!cut) break;
    const auto low = static_cast<ptrdiff_t>(cut->digit) + 1;
    view.digits[cut->digit] /= cut->radix;
    view.digits.insert(view.digits.begin() + low, cut->radix);
    Indices old = coordinates(view.digits);
    old[cut->digit] = old[cut->digit] * cut->radix + old[low];
    old.erase(old.begin() + low);
    view.at = substitute(view.at, old);
    view.where = view.where.substitute(old);
  }
  view.where.require_inside(view.at, source);
  return view;
}

std::vector<size_t> carried_digits(const DigitView& view) {
  std::vector<size_t> carried;
  for (size_t digit = 0; digit < view.digits.size(); ++digit) {
    const auto mentions = [&](const Index& index) { return index.mentions(digit); };
    if (std::ranges::count_if(view.at, mentions) != 1) continue;
    if (std::ranges::any_of(view.where.conditions(), mentions)) continue;
    const Index& index = *std::ranges::find_if(view.at, mentions);
    const int64_t stride = index.coefficient(digit);
    if (!index.is_affine_in(digit) || stride <= 0) continue;
    if (index / stride % view.digits[digit] == Index::variable(digit, view.digits[digit])) {
      carried.push_back(digit);
    }
  }
  return carried;
}

std::optional<std::vector<SourcePart>> source_parts(const DigitView& view,
                                                    std::span<const size_t> carried) {
  std::vector<SourcePart> parts;
  for (size_t axis = 0; axis < view.source.size(); ++axis) {
    std::vector<SourcePart> given;
    for (const size_t digit : carried) {
      if (const int64_t stride = view.at[axis].coefficient(digit); stride != 0) {
        given.push_back({axis, stride, view.digits[digit], digit});
      }
    }
    std::ranges::sort(given, std::greater(), &SourcePart::stride);
    given.push_back({.axis = axis, .stride = 1, .extent = 1});
    int64_t above = view.source[axis];
    for (const SourcePart& part : given) {
      const int64_t top = part.stride * part.extent;
      if (above % top != 0) return std::nullopt;
      if (above > top) parts.push_back({.axis = axis, .stride = top, .extent = above / top});
      if (part.carried) parts.push_back(part);
      above = part.stride;
    }
  }
  return parts;
}

}  // namespace tensormend::onnx_io
