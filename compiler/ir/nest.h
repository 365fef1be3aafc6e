#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/array.h"
#include "compiler/ir/expr.h"

// The loop-nest IR. It says what runs in which order, and nothing about the machine.

namespace tensormend::native {

struct Loop {
  enum class Kind : uint8_t {
    Shared,    ///< The parallel loop that all nests of a kernel have around them.
    Parallel,  ///< Its iterations may run at once. Within a shared loop, only on a GPU.
    Serial,
    Unrolled,
    Vector  ///< Its iterations are the lanes of one register.
  };

  size_t variable = 0;
  int64_t extent = 1;  ///< At the typical sizes, if it is dynamic.
  bool reduces = false;
  Kind kind = Kind::Serial;
  std::optional<Index> dynamic;  ///< Its extent, if that has symbols.
  /// Of a dynamic loop that has been unrolled: the iterations that are no repeats.
  Index distinct;

  [[nodiscard]] Index count() const { return dynamic.value_or(extent); }
  [[nodiscard]] bool once() const { return !dynamic && extent == 1; }
  [[nodiscard]] Index index() const { return Index::variable(variable, count()); }
  void resize(const Index& count);
};

std::string_view format_as(Loop::Kind kind);

enum class Reducer : uint8_t {
  Sum,
  Max,
  /// The term multiplies two loads, each of `kBundle` bytes in a row: unsigned data, and signed
  /// weights. It sums all those products exactly, in int32.
  Dot,
  SmallDot  ///< The same for weights from -64 to 64, two of whose products fit in int16.
};
inline constexpr int64_t kBundle = 4;

/// The function that a printer adds a term with.
std::string_view format_as(Reducer reducer);

/// For each point of the loops that do not reduce:
///
///     accumulated = the reduction of `term` over the other loops
///     store = value
///
/// Points are independent, and two that store to one element store the same number.
struct Nest {
  std::vector<Loop> loops;  ///< The outermost first.
  Access store;
  Expr value;
  Expr term;  ///< Null without a reduction.
  Reducer reducer = Reducer::Sum;
  /// It computes in int64. All its buffers are pinned, so it is fused with no other nest.
  bool integer = false;
  std::optional<Access> prefetch;  ///< Beside each term. It may lie outside its buffer.
  /// On a GPU: how many of the last parallel loops are a block's patch. See cuda/patches.h.
  size_t patch = 0;

  /// Stores each element of `buffer`, from variables 0, 1 and so on. Those of `summed` follow.
  static Nest over(size_t buffer, const Extents& shape, const Extents& summed = {});

  [[nodiscard]] const Loop& loop(size_t variable) const;
  Loop& loop(size_t variable);
  /// Each variable as itself, by number: the start of a substitution.
  [[nodiscard]] Indices variables() const;
  /// Of the loops that reduce, or of the others, at the typical sizes.
  [[nodiscard]] int64_t iterations(bool reducing) const;
  [[nodiscard]] bool has(Loop::Kind kind) const;
  [[nodiscard]] bool has_dynamic_loop() const;
  [[nodiscard]] bool is_dot() const { return reducer >= Reducer::Dot; }
  /// The serial loops from the first that reduces to the last that does not. Within them a
  /// reduction is interrupted, and a cache carries its sums from one part to the next.
  [[nodiscard]] std::vector<Loop> carrying_loops() const;
  /// Of the term, and then of the value.
  [[nodiscard]] std::vector<Access> loads() const;
  [[nodiscard]] std::vector<Access> loads_of(size_t buffer) const;
  /// The two loads that the term multiplies, or none. The second may be the first of several, from
  /// which a weight is decoded.
  [[nodiscard]] std::vector<Access> factors() const;
  /// What a reduction starts from.
  [[nodiscard]] float identity() const;

  void substitute(std::span<const Index> values);
  /// The store included.
  void change_accesses(const std::function<void(Access&)>& change);
};

struct Parameter {
  ElementType type = ElementType::Float;
  /// If not zero, the buffer has this many elements for each thread, which sees only its own. On a
  /// GPU it is a block's shared memory.
  Index per_thread = 0;
};

/// What one launch runs. Each access is an offset into one of the parameters.
struct Kernel {
  std::vector<Parameter> parameters;
  std::vector<Nest> nests;  ///< Several only within a shared loop.
  bool float64 = false;     ///< It computes in float64, from and to buffers of float32.

  /// The shared loop, or else the parallel ones, the outermost first.
  [[nodiscard]] std::vector<Loop> parallel_loops() const;
  /// The free ones, whose values it is called with.
  [[nodiscard]] std::set<Index> symbols() const;
};

/// A text that tells any two different kernels apart.
std::string to_text(const Kernel& kernel);

/// Throws InternalError unless each nest has its loops in an order that printers know: parallel,
/// serial, unrolled, vector.
void verify(const Kernel& kernel);

}  // namespace tensormend::native
