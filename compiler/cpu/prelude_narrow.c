// Vectors that are narrower in memory than in registers, and dot products of bytes. Instructions
// are written out, since each compiler has other builtins for them.

#if LANES > 4 && !defined(__SANITIZE_ADDRESS__)
#define HAS_AVX(count) ((count) == LANES)
#else
#define HAS_AVX(count) 0
#endif
#define MEMORY(address, bytes) (*(char (*)[(bytes) * LANES])(address))

#define LOAD(name, type, widen, convert, instruction)                      \
  INLINE vec load_##name(const type* from, int count) {                    \
    vec v = {0};                                                           \
    if (HAS_AVX(count)) {                                                  \
      __asm__(instruction " %1, %0" : "=v"(v) : "m"(MEMORY(from, sizeof(type)))); \
      return widen;                                                        \
    }                                                                      \
    for (int i = 0; i < count; ++i) v[i] = convert(from[i]);               \
    return v;                                                              \
  }

INLINE vec FromInteger(vec x) { return __builtin_convertvector((ivec)x, vec); }

LOAD(uint8, unsigned char, FromInteger(v), , "vpmovzxbd")
LOAD(int8, signed char, FromInteger(v), , "vpmovsxbd")
LOAD(float16, unsigned short, v, from_float16, "vcvtph2ps")
LOAD(bfloat16, unsigned short, (vec)((ivec)v << 16), from_bfloat16, "vpmovzxwd")

// The numbers are whole, and within the type.
INLINE void store_uint8(void* to, int count, vec v) {
  ivec n = __builtin_convertvector(v, ivec);
  if (HAS_AVX(count)) {
#if LANES == 16
    __asm__("vpmovdb %1, %0" : "=m"(MEMORY(to, 1)) : "v"(n));
#elif LANES == 8
    __asm__("vpshufb %1, %0, %0" : "+x"(n) : "x"(0x0c080400 - (ivec){0}));
    const int halves[] = {n[0], n[4]};
    __builtin_memcpy(to, halves, 8);
#endif
    return;
  }
  for (int i = 0; i < count; ++i) ((volatile unsigned char*)to)[i] = n[i];
}
#define store_int8 store_uint8

INLINE void store_float16(unsigned short* to, int count, vec v) {
  if (HAS_AVX(count)) {
    __asm__("vcvtps2ph $0, %1, %0" : "=m"(MEMORY(to, 2)) : "v"(v));
    return;
  }
  for (int i = 0; i < count; ++i) to[i] = to_float16(v[i]);
}
INLINE void store_bfloat16(unsigned short* to, int count, vec v) {
  for (int i = 0; i < count; ++i) to[i] = to_bfloat16(v[i]);
}

// a * b + c. It rounds once on a processor with FMA.
INLINE vec MulAdd(vec a, vec b, vec c) {
#if LANES == 4
  return a * b + c;
#else
  __asm__("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
  return c;
#endif
}

// Each rounds to the nearest, and a tie to the even one.
INLINE vec Round(vec x) {
#if LANES == 16
  __asm__("vrndscaleps $8, %0, %0" : "+v"(x));
  return x;
#elif LANES == 8
  __asm__("vroundps $8, %0, %0" : "+x"(x));
  return x;
#else
  return blend(Abs(x) < 0x1p23f, with_sign_of((Abs(x) + 0x1p23f) - 0x1p23f, x), x);
#endif
}
INLINE vec RoundToFloat16(vec x) {
  const vec size = blend(Abs(x) >= 65520, splat(INFINITY), Abs(x));
  // Its last place is that of a float16 of this size.
  const vec large = (vec)((ivec)Smaller(Larger(size, splat(0x1p-14f)), splat(65520)) & 0x7f800000) * 0x1p13f;
  return with_sign_of((size + large) - large, x);
}
INLINE vec RoundToBFloat16(vec x) {
  const ivec size = (ivec)Smaller(Abs(x), splat(INFINITY));
  const vec rounded = (vec)((size + 0x7fff + (size >> 16 & 1)) & ~0xffff);
  return blend(x != x, splat(NAN), with_sign_of(rounded, x));
}

// The sums of a dot product are int32, in the bits of a `vec`. So are its operands' bytes.
typedef unsigned uvec __attribute__((vector_size(4 * LANES)));
typedef short svec __attribute__((vector_size(4 * LANES)));

INLINE vec LessProduct(vec sum, vec a, vec b) {
  return (vec)((uvec)sum - (uvec)__builtin_convertvector(a, ivec) * (uvec)__builtin_convertvector(b, ivec));
}

INLINE int bundle_at(const unsigned char* from) {
  int bundle;
  __builtin_memcpy(&bundle, from, 4);
  return bundle;
}
INLINE vec splat_bundle(const unsigned char* from) { return (vec)(bundle_at(from) - (ivec){0}); }

INLINE uvec sums_of_pairs(svec a, svec b) {
#if LANES == 4
  __asm__("pmaddwd %1, %0" : "+x"(a) : "x"(b));
  return (uvec)a;
#else
  uvec sums;
  __asm__("vpmaddwd %2, %1, %0" : "=v"(sums) : "v"(a), "v"(b));
  return sums;
#endif
}

INLINE vec Dot(vec sum, vec data, vec weights) {
#if VNNI && LANES == 16
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(data), "v"(weights));
  return sum;
#elif VNNI
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(data), "x"(weights));
  return sum;
#else
  // In 16 bits, the even bytes and then the odd ones.
  const uvec even = sums_of_pairs((svec)data & 0xff, (svec)((uvec)weights << 8) >> 8);
  const uvec odd = sums_of_pairs((svec)((uvec)data >> 8) & 0xff, (svec)weights >> 8);
  return (vec)((uvec)sum + even + odd);
#endif
}

// vpmaddubsw saturates at 2^15, which two products of 255 and 64 do not reach.
INLINE vec SmallDot(vec sum, vec data, vec weights) {
#if VNNI || LANES == 4
  return Dot(sum, data, weights);
#else
  svec pairs;
  __asm__("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(data), "v"(weights));
  return (vec)((uvec)sum + sums_of_pairs(pairs, 1 - (svec){0}));
#endif
}
