// The vectors of a kernel in float32, and their arithmetic.

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int ivec __attribute__((vector_size(4 * LANES)));
typedef float unaligned __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

// Subtracting zero keeps the sign of a zero, so it folds away.
INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec blend(ivec where, vec then, vec otherwise) {
  return (vec)(((ivec)then & where) | ((ivec)otherwise & ~where));
}

// These touch the first `count` lanes only. ASan cannot see into a masked instruction.
INLINE vec load(const float* from, int count) {
  if (count == LANES) return *(const unaligned*)from;
  vec v = {0};
#if LANES == 16 && !defined(__SANITIZE_ADDRESS__)
  v = __builtin_ia32_loadups512_mask(from, v, (1 << count) - 1);
#elif LANES == 8 && !defined(__SANITIZE_ADDRESS__)
  v = __builtin_ia32_maskloadps256((const vec*)from, IOTA < count);
#else
  for (int i = 0; i < count; ++i) v[i] = from[i];
#endif
  return v;
}

INLINE vec load_where(const float* from, ivec where) {
  vec v = {0};
#if LANES == 16 && !defined(__SANITIZE_ADDRESS__)
  v = __builtin_ia32_loadups512_mask(from, v, __builtin_ia32_cvtd2mask512(where));
#elif LANES == 8 && !defined(__SANITIZE_ADDRESS__)
  v = __builtin_ia32_maskloadps256((const vec*)from, where);
#else
  for (int i = 0; i < LANES; ++i) v[i] = where[i] ? from[i] : 0;
#endif
  return v;
}

INLINE void store(float* to, int count, vec v) {
  if (count == LANES) {
    *(unaligned*)to = v;
    return;
  }
#if LANES == 16 && !defined(__SANITIZE_ADDRESS__)
  __builtin_ia32_storeups512_mask(to, v, (1 << count) - 1);
#else
  if (__builtin_constant_p(count)) {
    __builtin_memcpy(to, &v, 4 * count);
  } else {
    for (int i = 0; i < count; ++i) ((volatile float*)to)[i] = v[i];
  }
#endif
}

INLINE vec Add(vec a, vec b) { return a + b; }
INLINE vec Sub(vec a, vec b) { return a - b; }
INLINE vec Mul(vec a, vec b) { return a * b; }
// The empty asm keeps the compiler from contracting the product with a later addition.
INLINE vec RoundedMul(vec a, vec b) {
  vec product = a * b;
  __asm__("" : "+v"(product));
  return product;
}
INLINE vec Div(vec a, vec b) { return a / b; }
// The second, unless the first is larger, or smaller. Each is one instruction.
#if LANES == 16
#define EXTREME(f, a, b) __builtin_ia32_##f##ps512_mask(a, b, a, -1, 4)
#elif LANES == 8
#define EXTREME(f, a, b) __builtin_ia32_##f##ps256(a, b)
#else
#define EXTREME(f, a, b) __builtin_ia32_##f##ps(a, b)
#endif
#ifdef __clang__
INLINE vec Larger(vec a, vec b) { return blend(a > b, a, b); }
INLINE vec Smaller(vec a, vec b) { return blend(a < b, a, b); }
#else
INLINE vec Larger(vec a, vec b) { return EXTREME(max, a, b); }
INLINE vec Smaller(vec a, vec b) { return EXTREME(min, a, b); }
#endif
// A NaN on either side is the result. The test folds away for a constant.
INLINE vec Max(vec a, vec b) { return blend(b != b, b, Larger(b, a)); }
INLINE vec Min(vec a, vec b) { return blend(b != b, b, Smaller(b, a)); }
INLINE vec Abs(vec x) { return (vec)((ivec)x & 0x7fffffff); }
INLINE vec Relu(vec x) { return Larger(splat(0), x); }
INLINE vec LeakyRelu(vec x, vec alpha) { return blend(x < 0, x * alpha, x); }
INLINE vec HardSwish(vec x) { return x * Min(Relu(x * (1.0f / 6) + 0.5f), splat(1)); }

INLINE vec truth(ivec holds) { return (vec)(holds & (ivec)splat(1)); }
INLINE vec Equal(vec a, vec b) { return truth(a == b); }
INLINE vec Less(vec a, vec b) { return truth(a < b); }
INLINE vec LessOrEqual(vec a, vec b) { return truth(a <= b); }
INLINE vec Where(vec holds, vec then, vec otherwise) { return blend(holds != 0, then, otherwise); }

INLINE vec Sqrt(vec x) {
  for (int i = 0; i < LANES; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
}

ACROSS(Add)
ACROSS(Max)
