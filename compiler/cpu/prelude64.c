// What a kernel in float64 starts with, in the place of prelude.c. It only derives weights, so it
// adds and multiplies. LANES is 4.

typedef double vec __attribute__((vector_size(32)));
typedef long ivec __attribute__((vector_size(32)));
typedef float narrow __attribute__((vector_size(16)));

#define INLINE static inline __attribute__((always_inline))
#define IOTA ((ivec){0, 1, 2, 3})

#ifdef __clang__
#define permute __builtin_shufflevector
#else
#define permute __builtin_shuffle
#endif

INLINE vec splat(double x) { return x - (vec){0}; }
INLINE vec blend(ivec where, vec then, vec otherwise) {
  return (vec)(((ivec)then & where) | ((ivec)otherwise & ~where));
}

INLINE vec load(const float* from, int count) {
  narrow v = {0};
  __builtin_memcpy(&v, from, 4 * count);
  return __builtin_convertvector(v, vec);
}

INLINE void store(float* to, int count, vec v) {
  const narrow rounded = __builtin_convertvector(v, narrow);
  __builtin_memcpy(to, &rounded, 4 * count);
}

INLINE vec Add(vec a, vec b) { return a + b; }
INLINE vec Mul(vec a, vec b) { return a * b; }
#define RoundedMul Mul
