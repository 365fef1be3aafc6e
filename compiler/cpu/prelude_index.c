// What each generated kernel starts with. The printer defines LANES. It includes no header, since
// <immintrin.h> alone takes longer to parse than a kernel to compile.

#define INLINE static inline __attribute__((always_inline))

#if LANES == 16
#define IOTA ((ivec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
#elif LANES == 8
#define IOTA ((ivec){0, 1, 2, 3, 4, 5, 6, 7})
#else
#define IOTA ((ivec){0, 1, 2, 3})
#endif

#ifdef __clang__
#define permute __builtin_shufflevector
#else
#define permute __builtin_shuffle
#endif

// The divisor is positive. Most processors divide narrow numbers much faster.
INLINE long floor_div(long a, long divisor) {
  if (__builtin_expect((a | divisor) >> 32 == 0, 1)) return (unsigned)a / (unsigned)divisor;
  return a / divisor - (a % divisor < 0);
}
INLINE long floor_mod(long a, long divisor) { return a - floor_div(a, divisor) * divisor; }

INLINE long clamp_index(long index, long extent) {
  if (index < 0) index += extent;
  return index < 0 ? 0 : index < extent ? index : extent - 1;
}

// Each lane gets the result for all lanes.
#define ACROSS(f)                                                                           \
  INLINE vec across_##f(vec v) {                                                            \
    _Pragma("GCC unroll 4") for (int distance = LANES / 2; distance > 0; distance /= 2) v = \
        f(v, permute(v, IOTA ^ distance));                                                  \
    return v;                                                                               \
  }
