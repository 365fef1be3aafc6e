#include "compiler/cuda/print_cuda.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "compiler/codegen/nest_printer.h"
#include "compiler/ir/schedule.h"
#include "runtime/cuda/limits.h"

namespace tensormend::native::cuda {
namespace {

constexpr std::string_view kPrelude =
#include "prelude.cu.inc"
    ;

/// Small blocks spread a small grid over more multiprocessors, and four warps still fill one.
constexpr int64_t kThreadsInABlock = 128;

std::vector<Loop> parallel_loops(const Nest& nest) {
  std::vector<Loop> loops = nest.loops;
  std::erase_if(loops, [](const Loop& loop) { return loop.kind != Loop::Kind::Parallel; });
  return loops;
}

/// The threads that share one point.
int64_t team_size(const Nest& nest) {
  return nest.has(Loop::Kind::Vector) && nest.loops.back().reduces ? nest.loops.back().extent : 1;
}

Index thread_count(const Nest& nest) {
  return Extents(each(parallel_loops(nest), &Loop::count)).product() * team_size(nest);
}

bool has_own_lanes(const Nest& nest) {
  return nest.has(Loop::Kind::Vector) && !nest.loops.back().reduces;
}

Nest with_own_lanes_unrolled(Nest nest) {
  if (has_own_lanes(nest)) unroll(nest, nest.loops.back().variable);
  return nest;
}

class ThreadPrinter final : public NestPrinter {
 public:
  ThreadPrinter(const Nest& printed, std::span<const Parameter> parameters)
      : NestPrinter(with_own_lanes_unrolled(printed), parameters,
                    printed.integer ? "long" : "float", "index_t"),
        vectors_(has_own_lanes(printed) && printed.loops.back().count() == kVector) {}

  /// The whole nest, for blocks of that many threads. Spare threads of a nest with teams wrap
  /// around and repeat the first points, since a shuffle needs the whole warp.
  std::string print_for(int64_t threads) {
    const bool in_block = nest.has(Loop::Kind::Shared);
    if (in_block)
      scopes.add(fmt::format("const index_t i{} = blockIdx.x;", nest.loops.front().variable));
    const std::string count = scopes.index(thread_count(nest));
    scopes.add(
        in_block
            ? fmt::format("for (index_t first = 0; first < {}; first += {}) {{", count, threads)
            : fmt::format("{{ const index_t first = (index_t)blockIdx.x * {};", threads));
    scopes.add("index_t point = first + threadIdx.x;");
    if (team_size(nest) > 1) {
      take_digit(lanes());
    } else {
      scopes.add(fmt::format("if (point >= {}) {};", count, in_block ? "break" : "return"));
    }
    for (const std::vector loops = parallel_loops(nest);
         const Loop& loop : std::views::reverse(loops))
      take_digit(loop);
    return print() + "  }\n";
  }

  [[nodiscard]] bool narrow() const { return scopes.narrow(); }

 private:
  [[nodiscard]] const Loop& lanes() const { return nest.loops.back(); }

  void take_digit(const Loop& loop) {
    if (loop.once()) return;
    scopes.add(fmt::format("const index_t i{} = take_digit(point, {});", loop.variable,
                           scopes.index(loop.count())));
  }

  /// Whether the lanes touch aligned neighbours, all or none. Buffers are aligned too.
  [[nodiscard]] bool is_wide(const Access& access) const {
    if (!vectors_ || nest.integer || converts(access)) return false;
    const Access first{.at = {access.at.front() - lanes().index()}, .where = access.where};
    return !first.mentions(lanes().variable) && first.at.front() % kVector == 0;
  }

  [[nodiscard]] int64_t lane() const { return instance[lanes().variable].constant(); }

  std::string first_lane(const Access& access) {
    return fmt::format("b{} + ({})", access.buffer, scopes.index(access.at.front() - lane()));
  }

  [[nodiscard]] std::string constant(float value) const override {
    return nest.integer ? fmt::format("{}L", value) : literal(value);
  }

  std::string count(const Index& index) override { return define(scopes.index(index)); }

  std::string load(const Access& given) override {
    const Access access = given.substitute(instance);
    if (access.where.never()) return constant(0);
    if (!is_wide(given)) return define(element(access));
    std::string all = fmt::format("load4({})", first_lane(access));
    if (!access.where.always()) {
      all = fmt::format("({}) ? {} : make_float4(0, 0, 0, 0)", scopes.condition(access.where), all);
    }
    return fmt::format("{}.{}", scopes.define(scopes.depth(), "float4", all), "xyzw"[lane()]);
  }

  std::string look_up(const Lookup& lookup) override {
    return define(element(lookup.table.substitute(instance), row_of(lookup)));
  }

  std::string across_lanes(const std::string& sum) override {
    return define(fmt::format("across<{}, {}, {}>({})", nest.integer ? "long" : "float",
                              nest.reducer, lanes().extent, sum));
  }

  void store(const std::string& value) override {
    Access access = nest.store.substitute(instance);
    if (team_size(nest) > 1) access.where.require(-lanes().index());
    if (access.where.never()) return;
    if (!is_wide(nest.store)) {
      const ElementType type = type_of(access);
      return add_where(access.where,
                       fmt::format("b{}[{}] = {};", access.buffer, scopes.index(access.at.front()),
                                   is_half(type) ? fmt::format("to_{}({})", type, value) : value));
    }
    waiting_.push_back(value);
    if (lane() < kVector - 1) return;
    add_where(access.where, fmt::format("store4({}, {});", first_lane(access),
                                        fmt::join(std::exchange(waiting_, {}), ", ")));
  }

  bool vectors_;
  std::vector<std::string> waiting_;  // for the last lane
};

/// A buffer that passes from one nest to the next is not `__restrict__`, which would let loads move
/// across the barrier.
std::string declaration_of(const Kernel& kernel, size_t buffer) {
  const auto writes = [&](const Nest& nest) { return nest.store.buffer == buffer; };
  const bool written = std::ranges::any_of(kernel.nests, writes);
  return fmt::format("{}{}* {}b{}", written ? "" : "const ", c_type(kernel.parameters[buffer].type),
                     written && !writes(kernel.nests.back()) ? "" : "__restrict__ ", buffer);
}

}  // namespace

Grid grid_of(const Kernel& kernel) {
  verify(kernel);
  int64_t threads = kernel.nests.size() == 1 ? kThreadsInABlock : kWarp;
  for (const Nest& nest : kernel.nests) {
    const int64_t team = team_size(nest);
    if (team > kThreadsInATeam || !std::has_single_bit<uint64_t>(team))
      throw InternalError("a kernel is not one for a GPU:\n{}", to_text(kernel));
    const int64_t wanted = kernel.nests.size() == 1 ? team : thread_count(nest).range().max;
    while (threads < std::min(wanted, kThreadsInATeam)) threads *= 2;
  }
  return {threads, kernel.nests.size() == 1 ? threads / team_size(kernel.nests.front()) : 1};
}

std::string print_cuda(const Kernel& kernel, std::string_view symbol) {
  const int64_t threads = grid_of(kernel).threads;
  std::vector<std::string> parameters;
  std::string shared;
  for (const auto& [i, parameter] : std::views::enumerate(kernel.parameters)) {
    if (parameter.per_thread == 0) {
      parameters.push_back(declaration_of(kernel, i));
    } else {
      shared += fmt::format("  __shared__ __align__(16) {} b{}[{}];\n", c_type(parameter.type), i,
                            parameter.per_thread.fixed());
    }
  }
  for (const Index& size : kernel.symbols())
    parameters.push_back(fmt::format("long s{}", atom_of(size).number));
  // A GPU needs several instructions for each operation on 64 bits.
  bool narrow = kernel.symbols().empty();
  std::vector<std::string> bodies;
  for (const Nest& nest : kernel.nests) {
    ThreadPrinter printer(nest, kernel.parameters);
    bodies.push_back(fmt::format(" {{\n{} }}\n", printer.print_for(threads)));
    narrow &= printer.narrow() && std::in_range<int32_t>(thread_count(nest).typical() + threads);
  }
  return fmt::format(
      "{}\ntypedef {} index_t;\n\nextern \"C\" __global__ void __launch_bounds__({}) {}({}) "
      "{{\n{}{}}}\n",
      kPrelude, narrow ? "int" : "long", threads, symbol, fmt::join(parameters, ", "), shared,
      fmt::join(bodies, " __syncthreads();\n"));
}

}  // namespace tensormend::native::cuda
