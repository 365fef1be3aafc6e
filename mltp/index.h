#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/plain_text.h"
#include "base/shape.h"

namespace tensormend {

/// Inclusive bounds.
struct Range {
  int64_t min = 0;
  int64_t max = 0;
  auto operator<=>(const Range&) const = default;
};

/// An integer expression: a constant plus multiples of atoms.
///
/// Variables carry their ranges, and every operation simplifies as it builds. So an Index is always
/// in canonical form, and `(4 * i + j) / 4` with j in 0..3 is `i` from the start. Equal forms have
/// equal values; the converse is common but not certain.
///
/// An extent that is known only at run time is a *symbol*. Such an extent is always a constant
/// times some symbols, since any other expression gets a symbol that it defines. So a stride is one
/// term, and an index can be divided by it.
class Index {
 public:
  struct Atom;
  struct Multiple {
    int64_t coefficient;
    std::shared_ptr<const Atom> atom;
  };

  Index(int64_t constant = 0);

  /// Variable number `id`, from 0 to `extent - 1`.
  static Index variable(size_t id, const Index& extent);
  /// A free symbol, from `least` up. Costs are estimated and measured at its `typical` value.
  static Index symbol(size_t id, int64_t typical, int64_t least = 1);

  [[nodiscard]] int64_t constant() const { return constant_; }
  [[nodiscard]] std::span<const Multiple> multiples() const { return multiples_; }
  [[nodiscard]] bool is_constant() const { return multiples_.empty(); }
  /// Throws IrError unless it is a constant.
  [[nodiscard]] int64_t fixed() const;
  /// Whether it has a symbol, even if only in the extent of a variable.
  [[nodiscard]] bool dynamic() const { return dynamic_; }
  /// Holds every value, and may be wider.
  [[nodiscard]] Range range() const { return range_; }
  /// A bit for each variable that occurs. Variables from 63 up share the last bit.
  [[nodiscard]] uint64_t variables() const { return variables_; }
  [[nodiscard]] bool mentions(size_t id) const;
  /// The factor of variable `id` where it stands outside any other atom.
  [[nodiscard]] int64_t coefficient(size_t id) const;
  /// Whether variable `id` stands inside no product, division, remainder, minimum or maximum.
  [[nodiscard]] bool is_affine_in(size_t id) const;
  /// How far a step of that variable moves it, if that depends on symbols at most.
  [[nodiscard]] std::optional<Index> slope(size_t id) const;
  /// Its terms that have variables, each as one atom and a factor that has none.
  [[nodiscard]] std::vector<std::pair<Index, Index>> summands() const;
  /// The other terms.
  [[nodiscard]] Index offset() const;

  /// Symbols have their typical values.
  [[nodiscard]] int64_t evaluate(std::span<const int64_t> values) const;
  /// The same for an index without variables.
  [[nodiscard]] int64_t typical() const { return evaluate({}); }
  [[nodiscard]] Index substitute(std::span<const Index> values) const;
  /// With other values for some symbols, free or defined.
  [[nodiscard]] Index bind(const std::map<Index, Index>& symbols) const;

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(const Index& a, int64_t factor);
  /// At most one of the two has variables.
  friend Index operator*(const Index& a, const Index& b);
  /// Rounds down. The divisor is positive, and has no variable.
  friend Index operator/(const Index& a, int64_t divisor);
  friend Index operator/(const Index& a, const Index& divisor);
  /// Never negative. The divisor is positive, and has no variable.
  friend Index operator%(const Index& a, int64_t divisor);
  friend Index operator%(const Index& a, const Index& divisor);
  friend Index minimum(const Index& a, const Index& b);
  friend Index maximum(const Index& a, const Index& b);

  friend std::strong_ordering operator<=>(const Index& a, const Index& b);
  friend bool operator==(const Index& a, const Index& b) { return (a <=> b) == 0; }

 private:
  friend struct IndexAlgebra;
  Index(int64_t constant, std::vector<Multiple> multiples);

  int64_t constant_;
  std::vector<Multiple> multiples_;  // sorted by atom, with no zero coefficient
  Range range_;
  uint64_t variables_ = 0;
  bool dynamic_ = false;
};

struct Index::Atom {
  enum class Kind : uint8_t {
    Variable,   ///< Number `number`. If its extent is dynamic, that is `left`.
    Quotient,   ///< left / number
    Remainder,  ///< left % number. It keeps its quotient in `right`.
    Minimum,
    Maximum,
    Symbol,   ///< Number `number`, with the typical value `right`.
    Defined,  ///< A symbol for `left`, which a program may take to be positive.
    Product,  ///< left * right. Both are atoms, and `right` has no variable.
    Ratio,    ///< left / divisor
    Modulus   ///< left % divisor. It keeps its quotient in `right`.
  };

  Kind kind;
  int64_t number = 0;
  Index left;
  Index right;
  Range range;
  uint64_t variables = 0;
  Index divisor;  ///< A product of symbols.
  bool dynamic = false;
  int depth = 0;  ///< Greater than that of any atom within it.
};

Index minimum(const Index& a, const Index& b);
Index maximum(const Index& a, const Index& b);
inline Index operator*(int64_t factor, const Index& a) { return a * factor; }
inline Index operator-(const Index& a) { return a * -1; }
inline Index operator-(const Index& a, const Index& b) { return a + -b; }
inline Index ceil_div(const Index& a, int64_t divisor) { return (a + (divisor - 1)) / divisor; }

/// An index without variables, in the form of an extent. From here on it is taken to be positive.
Index as_extent(const Index& value);

/// Whether it is so for all values of the variables and symbols. False if that is not plain to see.
bool is_non_negative(const Index& index);

/// Variables are written i0, i1 and so on, free symbols s0 and s1, and defined ones in braces.
PlainText format_as(const Index& index);

using Indices = std::vector<Index>;
/// Values for symbols.
using Binding = std::map<Index, Index>;

Indices substitute(std::span<const Index> indices, std::span<const Index> values);

/// Those that it has, within definitions and the extents of variables too.
std::set<Index> free_symbols(const Index& index);
/// The free and defined ones on which its value depends directly.
std::set<Index> outer_symbols(const Index& index);

/// The one atom of a variable, a symbol or the like.
inline const Index::Atom& atom_of(const Index& lone) { return *lone.multiples().front().atom; }

}  // namespace tensormend
