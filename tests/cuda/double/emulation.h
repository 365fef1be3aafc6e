#pragma once

#include <string_view>

namespace tensormend::test {

/// C++ after which the text of a CUDA kernel compiles for the host. `run_grid` then runs its
/// blocks.
///
/// Each thread of a block is a fiber, and runs until a barrier or a shuffle stops it. A warp goes
/// as far as it can before the next starts, so a missing barrier lets it read what is not yet
/// written, or overwrite what is not yet read. A barrier that some thread never reaches is a trap.
inline constexpr std::string_view kCudaOnTheHost = R"cpp(
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
  extern "C" float fabsf(float), sqrtf(float), expf(float), expm1f(float), tanhf(float),
      erff(float), logf(float), log1pf(float), sinf(float), cosf(float);
  extern "C" double pow(double, double);
  static float __fmul_rn(float a, float b) {
    volatile float product = a * b;
    return product;
  }
  struct alignas(16) float4 {
    float x, y, z, w;
  };
  static float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
  static float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
  static int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
  static float from_float16(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
  static unsigned short to_float16(float x) {
    return __builtin_bit_cast(unsigned short, (_Float16)x);
  }
  static struct {
    unsigned x;
  } blockIdx, threadIdx, blockDim;

  // Saves the registers that a call must keep, and goes on where another stack has done so.
  __attribute__((naked, noipa, no_sanitize_address)) static void switch_stacks(void** own,
                                                                               void* other) {
    asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
        "mov %rsp, (%rdi); mov %rsi, %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
  }

  struct Barrier {
    unsigned arrived, round;
  };
  static struct Fiber {
    void* stack;
    const Barrier* barrier;
    unsigned round;
    bool done;
    long double offered;
  } fibers[256];
  alignas(16) static void* stacks[256][1 << 15 | 32];
  static void* scheduler;
  static Barrier of_block, of_warps[8];
  static void (*thread_body)();

  static void wait_at(Barrier& barrier, unsigned threads) {
    Fiber& own = fibers[threadIdx.x];
    own.barrier = &barrier, own.round = barrier.round;
    if (++barrier.arrived == threads) barrier = {0, barrier.round + 1};
    switch_stacks(&own.stack, scheduler);
  }
  static void __syncthreads() { wait_at(of_block, blockDim.x); }

  template <class T>
  static T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width) {
    const unsigned own = threadIdx.x;
    if (mask != 0xffffffff || width > 32 || (width & (width - 1)) != 0) __builtin_trap();
    fibers[own].offered = value;
    wait_at(of_warps[own / 32], 32);
    if (own % width + distance < width) value = fibers[own + distance].offered;
    wait_at(of_warps[own / 32], 32);
    return value;
  }

  static void run_fiber() {
    thread_body();
    fibers[threadIdx.x].done = true;
    switch_stacks(&fibers[threadIdx.x].stack, scheduler);
  }

  // Whether any of its threads could go on.
  static bool step_warp(unsigned warp) {
    bool moved = false;
    for (unsigned i = 32 * warp + 32; i-- > 32 * warp;) {
      const Fiber& fiber = fibers[i];
      if (fiber.done || (fiber.barrier && fiber.barrier->round == fiber.round)) continue;
      threadIdx.x = i, moved = true;
      switch_stacks(&scheduler, fiber.stack);
    }
    return moved;
  }

  static void run_block() {
    for (unsigned i = 0; i < blockDim.x; ++i) {
      void** start = &stacks[i][1 << 15];
      *start = (void*)run_fiber;
      fibers[i] = {start - 6};
    }
    for (bool moved = true; moved;) {
      moved = false;
      for (unsigned warp = blockDim.x / 32; warp-- > 0;) {
        while (step_warp(warp)) moved = true;
      }
    }
    for (unsigned i = 0; i < blockDim.x; ++i) {
      if (!fibers[i].done) __builtin_trap();
    }
  }

  template <class... Parameters, class... Taken>
  static void call_kernel(void (*kernel)(Parameters...), void** values, Taken... taken) {
    if constexpr (sizeof...(Taken) == sizeof...(Parameters)) {
      kernel((Parameters)taken...);
    } else {
      call_kernel(kernel, values + 1, taken..., *values);
    }
  }

  // Each argument is a pointer or a long.
  template <auto kernel>
  static void run_grid(void** arguments, unsigned blocks, unsigned threads) {
    static void** values;
    values = arguments, blockDim.x = threads;
    thread_body = [] { call_kernel(kernel, values); };
    for (blockIdx.x = blocks; blockIdx.x-- > 0;) run_block();
  }
)cpp";

}  // namespace tensormend::test
