// Prints the most float32 operations a second that some threads of this machine can do: those of a
// generated kernel that multiplies and adds within the first cache.

#include <algorithm>
#include <cstdio>
#include <string>

#include "base/deadline.h"
#include "compiler/assemble.h"
#include "compiler/backends.h"
#include "compiler/ir/schedule.h"
#include "runtime/plan/session.h"

namespace tensormend::native {
namespace {

constexpr int64_t kRepeats = 20'000;
constexpr int64_t kDepth = 32;

/// For each thread, a register tile whose operands come round again and again.
Nest busy_nest(const cpu::Isa& isa, int threads) {
  const Shape shape{threads, 6, isa.registers / 8, isa.lanes};
  Nest nest = Nest::over(1, shape, {kRepeats, kDepth});
  const Indices i = nest.variables();
  nest.store.at = {from_digits(i, shape)};
  nest.term = call("Mul", {load({0, {i[5] * 6 + i[1]}}),
                           load({0, {(i[5] * shape[2] + i[2]) * isa.lanes + i[3]}})});
  nest.value = accumulated();
  reorder(nest, std::vector<size_t>{1, 2, 3});
  parallelize(nest, 0);
  unroll(nest, 1);
  unroll(nest, 2);
  vectorize(nest, 3);
  return nest;
}

double peak(int threads) {
  Database database;
  const Backend backend =
      make_backend({.threads = threads}, platform_of("cpu").describe(), database);
  const Nest nest = busy_nest(cpu::best_isa(), threads);
  const LoweredModule lowered{
      .values = {{.extents = {kDepth * 64}}, {.extents = {nest.iterations(false)}}},
      .kernels = {{"busy", {.parameters = {{}, {}}, .nests = {nest}}}},
      .outline = {"cpu", backend.architecture, threads}};
  PlanSession session = session_on_zeros(
      assemble_stand_in(lowered,
                        {{.work = KernelCall{.symbol = "busy",
                                             .buffers = {0, 1},
                                             .extents = threads > 1 ? Shape{threads} : Shape{}}}},
                        backend.link));
  double fastest = 1e9;
  for (const Deadline end(3); !end.passed();) {
    const Deadline clock(0);
    session.run();
    fastest = std::min(fastest, clock.elapsed());
  }
  return 2 * size_of(each(nest.loops, &Loop::extent)) / fastest;
}

}  // namespace
}  // namespace tensormend::native

int main(int argc, char** argv) try {
  fmt::print("{:.0f}\n", tensormend::native::peak(argc > 1 ? std::stoi(argv[1]) : 1));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
