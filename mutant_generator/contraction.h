#pragma once

#include <functional>
#include <span>
#include <vector>

#include "mltp/tensor.h"
#include "mutant_generator/bilinear.h"

// A product as an index expression, which is what steps rewrite (as in EinNet, Zheng et al., 2023):
//
//     result[kept digits] = bias + the sum over the summed digits of data[...] * weights[...]
//
// It says nothing of layouts or operators. match.h chooses those.

namespace tensormend::steps {

/// An index variable. Layouts order them by their kinds.
struct Digit {
  enum class Kind : uint8_t { Item, Sequence, Position, Tap, Phase, Channel };

  size_t id = 0;
  Index extent = 1;
  Kind kind = Kind::Channel;
  bool summed = false;
  Index value;          ///< Of a kept digit, from the coordinates of the result.
  bool ragged = false;  ///< It counts tiles, the last of which has one output.

  [[nodiscard]] Index index() const { return Index::variable(id, extent); }
};

using Digits = std::vector<Digit>;
/// The digits of each axis of a tensor, the most significant first.
using Axes = std::vector<Digits>;

/// `source[at]` where the mask holds and that lies inside it, and zero elsewhere.
struct Operand {
  /// A tensor whose axes are `axes`.
  static Operand over(Tensor source, const Axes& axes);

  [[nodiscard]] bool mentions(const Digit& digit) const;
  [[nodiscard]] Operand substitute(std::span<const Index> values) const;
  /// The same elements, read from beneath its source if that is a view.
  [[nodiscard]] Operand composed() const;
  /// Its elements as a tensor. Digits that are not in `axes` are zero.
  [[nodiscard]] Tensor laid_out(const Axes& axes) const;

  Tensor source;  ///< Null for no bias.
  Indices at;
  Mask where;
};

/// A bilinear algorithm over three small digits, which are in no list of its contraction. Each
/// operand is transformed along its own, and `output` comes from transforming the products.
struct Mix {
  const Bilinear* algorithm;
  Digit datum;
  Digit weight;
  Digit output;
};

/// The data depends on two digits only by `stride * output + dilation * tap`, so windows overlap.
struct Slide {
  Digit output;
  Digit tap;
  int64_t stride;
  int64_t dilation;
  size_t axis;  ///< Of the data's source.
};

/// The digit that has taken the place of a slide's two in the data.
struct Track {
  Digit position;
  int64_t before;  ///< Output and tap 0 read the position `-before`.
  Index read;      ///< The position for each output and tap.
};

struct Contraction {
  /// For a convolution of either kind or a matmul, by constant weights.
  static Contraction of(const Tensor& product);

  /// A digit that is in no list yet. Throws IrError if there are too many.
  Digit fresh(const Index& extent, Digit::Kind kind, bool summed = false, Index value = 0);
  /// Adds a fresh one.
  Digit add(const Index& extent, Digit::Kind kind, bool summed = false, Index value = 0);
  void remove(const Digit& digit);
  /// Puts `high` in the place of `digit` in the list.
  void exchange(const Digit& digit, const Digit& high);
  /// For `Operand::substitute`: each digit as itself, but for one.
  [[nodiscard]] Indices with(const Digit& digit, const Index& value) const;
  /// Removes a digit, and has all operands read `value` for it.
  void replace(const Digit& digit, const Index& value);
  /// Into a high and a low digit. A ragged end is padded, for a summed digit with zero weights.
  std::pair<Digit, Digit> split(Digit digit, int64_t factor, Digit::Kind kind_of_low);
  /// Splits the digits that `indices` divide, until they divide none.
  void unravel(const Indices& indices);

  [[nodiscard]] std::vector<Slide> slides() const;
  /// Has the data read one digit for the two of a slide. If it is `trimmed`, it leaves out padding.
  Track merge(const Slide& slide, bool trimmed);

  /// In the order of their kinds.
  [[nodiscard]] Digits where(const std::function<bool(const Digit&)>& wanted) const;
  /// The kept digits that both operands have, only the data, and only the weights or the bias.
  [[nodiscard]] Digits groups() const;
  [[nodiscard]] Digits rows() const;
  [[nodiscard]] Digits columns() const;
  [[nodiscard]] Digits terms() const;

  /// The same product without a bias, with an axis for each of `kept` and summed over the rest.
  [[nodiscard]] Contraction onto(const Digits& kept) const;
  /// The piece's result, from the sums in some layout.
  [[nodiscard]] Tensor result_from(Tensor sums, const Axes& axes) const;

  /// Those of the data's source count too.
  [[nodiscard]] double multiplications() const;
  /// With the memory traffic, in multiply-adds. It ranks contractions that have no program yet.
  [[nodiscard]] double cost() const;

  Digits digits;
  Operand data;
  Operand weights;
  Operand bias;
  std::vector<Mix> mixes;
  Extents shape;  ///< Of the result.
  /// From the result to the piece's.
  std::function<Tensor(const Tensor&)> finish = std::identity();
  /// For each digit that there has been, what it is in terms of those that there are.
  Indices meanings;
  /// The products of the piece that the data's source still has.
  int64_t unfolded = 0;
};

/// An axis for each.
Axes apart(const Digits& digits);
/// Their extents' product, at the typical sizes.
double count_of(const Digits& digits);

}  // namespace tensormend::steps
