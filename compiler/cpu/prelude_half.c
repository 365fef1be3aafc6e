// One float of 16 bits. A float32 that becomes one has been rounded to it already.

union number {
  float value;
  unsigned bits;
};
#define BITS(x) ((union number){.value = (x)}.bits)
#define VALUE(x) ((union number){.bits = (x)}.value)

INLINE float from_bfloat16(unsigned x) { return VALUE(x << 16); }
INLINE unsigned to_bfloat16(float x) { return BITS(x) >> 16; }

// The two formats' exponents differ by 112. A subnormal float16 is a multiple of 2^-24.
INLINE float from_float16(unsigned x) {
  const unsigned size = x & 0x7fff;
  const unsigned bits = size < 0x400 ? BITS(size * 0x1p-24f) : (size << 13) + ((size < 0x7c00 ? 112 : 224) << 23);
  return VALUE(bits | (x & 0x8000) << 16);
}
INLINE unsigned to_float16(float x) {
  const unsigned size = BITS(x) & 0x7fffffff;
  const unsigned bits = size < BITS(0x1p-14f) ? (unsigned)(VALUE(size) * 0x1p24f)
                                             : (size >> 13) - ((size < 0x7f800000 ? 112 : 224) << 10);
  return bits | (BITS(x) >> 16 & 0x8000);
}
