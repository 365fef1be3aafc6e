#pragma once

#include <list>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/nest.h"
#include "mltp/tensor.h"
#include "runtime/plan/plan.h"

namespace tensormend::native {

/// Row-major order, with one axis moved to the inside.
struct Layout {
  size_t inner = 0;
  /// Coordinates of that axis which are this far apart are neighbours in memory. It divides the
  /// extent. A depth-to-space needs it: its channel c is the coordinate `c * step + phase`.
  int64_t step = 1;
  /// A bit for each axis whose slices are used side by side, and so must not share cache sets.
  uint32_t apart = 0;
  bool dense = false;  ///< It has no gaps, which would spread its rows over a CPU's cache sets.
  bool fixed = false;  ///< It suits its readers, as a dot product needs, so no pass changes it.
};

/// A tensor of the graph. Its number is that of its buffer.
struct Value {
  Extents extents;
  ElementType type = ElementType::Float;
  Tensor program;       ///< Of a constant that is derived from weights.
  Array stored;         ///< Any other constant.
  bool pinned = false;  ///< Something but a nest sees it, so it stays in memory, row-major.
  bool per_thread = false;
  Layout layout;
  /// Of a port whose integers are sizes, such as a Shape node gives. No kernel reads or writes it.
  std::optional<Indices> sizes;
  /// The rows of each table that it indexes, by their typical number, which a `RangeCheck` has.
  std::map<int64_t, Index> indexed_rows;
  /// It is the weights of a dot product. Its program has a further, last axis of `kBundle` bytes,
  /// which are one element to a kernel.
  bool bundled = false;

  /// At the typical sizes, as `strides` and `extent` are.
  [[nodiscard]] Shape shape() const { return extents.typical(); }
  [[nodiscard]] bool constant() const { return program || stored.numeric(); }
  /// Whether it can be laid out for each reader at no cost to a run.
  [[nodiscard]] bool packable() const { return program && !pinned; }
  /// The strides, in elements. The layout's step is not in them.
  [[nodiscard]] Extents steps() const;
  [[nodiscard]] Shape strides() const { return steps().typical(); }
  /// The elements of its buffer, gaps included.
  [[nodiscard]] Index length() const;
  [[nodiscard]] int64_t extent() const { return length().typical(); }
  [[nodiscard]] int64_t element_bytes() const {
    return bundled ? kBundle : static_cast<int64_t>(size_of(type));
  }
  [[nodiscard]] Index offset(std::span<const Index> position) const;
};

/// A nest that is not scheduled yet. Its accesses have an index for each axis.
struct Stage {
  Nest nest;
  std::string label;
  Tensor product;  ///< The convolution or matmul that the reduction started as, if any.
  /// An element of each of its two factors, by that factor's own coordinates.
  std::vector<Expr> operands;
  size_t bundled_axis = 0;  ///< Of a dot product's data.
};

using Step = std::variant<Stage, Launch>;

/// By their names, the weights that are neither float32 nor float64. Kernels read them as they are.
using TypedWeights = std::map<std::string, Array>;

/// That of a weight, or of a view of one. Any other constant is float32.
ElementType storage_type(const Tensor& constant, const TypedWeights& weights);

/// A program as steps that run in order. A value is read only after all its stages have run. Most
/// have one; each part of a concatenation has its own, and a patch overwrites its base.
struct Graph {
  std::vector<Value> values;
  std::list<Step> steps;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Port> watched;   ///< See `Plan`.
  std::vector<Port> defaults;  ///< See `Plan`.
  Mask guard;  ///< On the symbols. The graph is right where it holds and no value is empty.
  TypedWeights typed_weights;

  /// With the row-major layout.
  size_t add(Value value);
  /// Zero outside the value. A constant that is one number everywhere needs no load.
  [[nodiscard]] Expr read(size_t value, Indices position, Mask where = {}) const;
  /// The same for an operand that is broadcast to `shape`.
  [[nodiscard]] Expr read_broadcast(size_t value, const Extents& shape) const;
  /// A new value, with a stage that reduces `term` if it is given, and stores `result`.
  size_t compute(std::string label, const Extents& shape, Expr result, Expr term = nullptr,
                 const Extents& summed = {}, Reducer reducer = Reducer::Sum);
  size_t constant(const Tensor& program);
  /// A constant that is not derived from weights.
  size_t store(const Array& array);
  /// Pins the value.
  Port port(std::string name, size_t value);

  /// In order. The pointers last while their steps do.
  std::vector<Stage*> stages();
};

}  // namespace tensormend::native
