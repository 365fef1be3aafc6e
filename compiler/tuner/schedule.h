#pragma once

#include <functional>
#include <span>

#include "compiler/ir/loops.h"
#include "compiler/tuner/trace.h"

namespace tensormend::native::tuner {

/// A nest that the modules of a space schedule in turn. They tell each other what they have done
/// through its loops alone. Its primitives are those of codegen/schedule.h, and enter the trace.
struct Schedule {
  [[nodiscard]] int64_t extent(size_t variable) const { return nest.loop(variable).extent; }
  /// The serial loops with several iterations, in order.
  [[nodiscard]] Variables open_loops(bool reducing) const;
  /// One of some loops.
  size_t choose_loop(std::string_view site, const Variables& loops, std::vector<double> odds = {});

  size_t split(size_t variable, int64_t factor);
  void fuse(size_t outer, size_t inner);
  void reorder(const Variables& variables);
  void mark(size_t variable, Loop::Kind kind);

  Nest nest;
  std::span<const Value> values;
  Sampler& sampler;
};

/// A small probabilistic program over a schedule's primitives. It must suit any nest, if only by
/// leaving it alone, and decide only through the sampler.
using Module = std::function<void(Schedule&)>;

}  // namespace tensormend::native::tuner
