#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "mltp/build.h"
#include "onnx_io/lower.h"

// A Fourier transform is a product by its basis. The search finds the fast form, as it does for a
// basis that an exporter has written out.

namespace tensormend::onnx_io {
namespace {

/// That of 4,096 real samples just fits.
constexpr int64_t kMaxBasisElements = 17'000'000;

struct Basis {
  int64_t length;   ///< Of a period.
  int64_t samples;  ///< That are read.
  int64_t parts;    ///< Of each sample: 1, or 2 for a complex one.
  bool one_sided;
  bool inverse = false;
  Array window;

  [[nodiscard]] int64_t bins() const { return one_sided ? length / 2 + 1 : length; }

  /// [real and then imaginary bins, parts, samples]
  [[nodiscard]] Tensor as_weight(Import& import) const {
    Site::require(length > 0 && length <= kMaxBasisElements && samples > 0 &&
                  (parts == 1 || parts == 2) && (!one_sided || (!inverse && parts == 1)));
    const Shape shape{2 * bins(), parts, samples};
    Site::require(element_count(shape) <= kMaxBasisElements);
    const std::string name =
        "fourier_basis_" +
        Digest::of(fmt::format("{} {} {}", shape, length, inverse)).then(window.digest()).hex();
    if (import.constants.contains(name)) return weight(name, shape);
    // By quarters of a step, so that a sine is a cosine too.
    std::vector<double> cosines;
    for (int64_t i = 0; i < 4 * length; ++i) {
      const double angle =
          std::numbers::pi * static_cast<double>(i) / static_cast<double>(2 * length);
      cosines.push_back(i % (2 * length) == length
                            ? 0
                            : std::cos(angle) / static_cast<double>(inverse ? length : 1));
    }
    const Array array = Array::generate(ElementType::Float, shape, [&](int64_t i) {
      const int64_t row = i / samples / parts;
      const int64_t turn = 4 * (row % bins()) * (i % samples) * (inverse ? 1 : -1) +
                           (i / samples % parts - row / bins()) * length;
      return cosines[floor_mod(turn, 4 * length)] * (window.numeric() ? window.at(i % samples) : 1);
    });
    import.constants[name] = {array, name};
    return weight(name, shape);
  }
};

int64_t scalar_input(const Site& site, size_t i, int64_t absent) {
  if (!site.node.has_input(i)) return absent;
  const Shape values = site.list("", i);
  Site::require(values.size() == 1);
  return values.front();
}

Tensor lower_dft(const Site& site) {
  const Tensor x = site.operand(0);
  const size_t rank = x->shape.size();
  const auto axis = static_cast<size_t>(Site::axis(
      site.opset() >= 20 ? scalar_input(site, 2, -2) : site.node.get<int64_t>("axis", 1), rank));
  Site::require(rank >= 3 && axis + 1 < rank);
  const int64_t given = x->extents[axis].fixed();
  const int64_t length = scalar_input(site, 1, given);
  const Basis basis{length, std::min(given, length), x->extents.back().fixed(),
                    site.node.get<int64_t>("onesided") != 0,
                    site.node.get<int64_t>("inverse") != 0};
  const Tensor weights = basis.as_weight(site.import);
  const int64_t width = basis.parts * basis.samples;

  Extents shape = x->extents;
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  shape.back() = width;
  Indices from = coordinates(shape);
  from.insert(from.begin() + static_cast<ptrdiff_t>(axis), from.back() % basis.samples);
  from.back() = from.back() / basis.samples;
  const Tensor bins =
      make(MatMul{},
           {view(x, shape, from), transpose(reshape(weights, {2 * basis.bins(), width}), {1, 0})});

  Extents result = x->extents;
  result[axis] = basis.bins();
  result.back() = 2;
  Indices at = coordinates(result);
  at.back() = at.back() * basis.bins() + at[axis];
  at.erase(at.begin() + static_cast<ptrdiff_t>(axis));
  return view(bins, result, at);
}

Tensor lower_stft(const Site& site) {
  const Tensor x = site.operand(0);
  const Array window = site.node.has_input(2) ? site.constant(2) : Array();
  const int64_t length = scalar_input(site, 3, window.numeric() ? window.size() : 0);
  const int64_t step = scalar_input(site, 1, 0);
  Site::require(x->shape.size() == 3 && step > 0 && (!window.numeric() || window.size() == length));
  const Basis basis{
      length, length, x->extents.back().fixed(), site.node.get<int64_t>("onesided", 1) != 0,
      false,  window};
  const Tensor bins =
      make(Conv{{.strides = {step}}}, {transpose(x, {0, 2, 1}), basis.as_weight(site.import)});
  const Extents result{bins->extents[0], bins->extents[2], basis.bins(), 2};
  const Indices at = coordinates(result);
  return view(bins, result, {at[0], at[3] * basis.bins() + at[2], at[1]});
}

}  // namespace

std::span<const Lowering> fourier_lowerings() {
  static constexpr auto kTable =
      std::to_array<Lowering>({{"DFT", lower_dft}, {"STFT", lower_stft}});
  return kTable;
}

}  // namespace tensormend::onnx_io
