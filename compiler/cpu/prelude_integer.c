// The vectors of a kernel in int64, and their arithmetic. It wraps around.

typedef long vec __attribute__((vector_size(8 * LANES)));
typedef unsigned long bits __attribute__((vector_size(8 * LANES)));
typedef vec ivec;

INLINE vec splat(long x) { return x - (vec){0}; }
INLINE vec blend(ivec where, vec then, vec otherwise) {
  return (then & where) | (otherwise & ~where);
}

INLINE vec load(const long* from, int count) {
  vec v = {0};
  for (int i = 0; i < count; ++i) v[i] = from[i];
  return v;
}

INLINE void store(long* to, int count, vec v) {
  for (int i = 0; i < count; ++i) to[i] = v[i];
}

INLINE vec Add(vec a, vec b) { return (vec)((bits)a + (bits)b); }
INLINE vec Sub(vec a, vec b) { return (vec)((bits)a - (bits)b); }
INLINE vec Mul(vec a, vec b) { return (vec)((bits)a * (bits)b); }
INLINE vec Max(vec a, vec b) { return blend(a > b, a, b); }
INLINE vec Min(vec a, vec b) { return blend(a < b, a, b); }
INLINE vec Equal(vec a, vec b) { return -(a == b); }
INLINE vec Less(vec a, vec b) { return -(a < b); }
INLINE vec LessOrEqual(vec a, vec b) { return -(a <= b); }
INLINE vec Where(vec holds, vec then, vec otherwise) { return blend(holds != 0, then, otherwise); }
ACROSS(Add)
