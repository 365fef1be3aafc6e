// Loads and stores of runs, whose vectors are transposed in registers. See runs.h.
//
// A run has `count` members in `room` vectors, which is a power of two. A bit of `valid` says
// whether a member's mask holds. Each of the first `lanes` lanes has its elements `stride` further.

// The lanes are more streams than a processor follows by itself.
#define AHEAD 32
#define UNROLLED _Pragma("GCC unroll 16")

INLINE vec of_both(vec a, vec b, ivec order) {
#ifdef __clang__
  vec v;
  UNROLLED for (int i = 0; i < LANES; ++i) v[i] = order[i] < LANES ? a[order[i]] : b[order[i] - LANES];
  return v;
#else
  return __builtin_shuffle(a, b, order);
#endif
}

// Each round moves the lowest bit of an element's number to the top, or back.
INLINE void transpose(vec* v, int room, int back) {
  const ivec zipped = (IOTA >> 1) + (IOTA & 1) * LANES;
  UNROLLED for (int round = 0; round < __builtin_ctz(room); ++round) {
    vec next[LANES];
    UNROLLED for (int i = 0; i < room / 2; ++i) {
      if (back) {
        next[2 * i] = of_both(v[i], v[room / 2 + i], zipped);
        next[2 * i + 1] = of_both(v[i], v[room / 2 + i], zipped + LANES / 2);
      } else {
        next[i] = of_both(v[2 * i], v[2 * i + 1], IOTA * 2);
        next[room / 2 + i] = of_both(v[2 * i], v[2 * i + 1], IOTA * 2 + 1);
      }
    }
    UNROLLED for (int i = 0; i < room; ++i) v[i] = next[i];
  }
}

static __attribute__((noinline, unused)) void copy_valid(float* to, long to_stride, const float* from,
                                                 long from_stride, int lanes, int valid) {
  for (; valid != 0; valid &= valid - 1) {
    const int member = __builtin_ctz(valid);
    for (int i = 0; i < lanes; ++i) to[i * to_stride + member] = from[i * from_stride + member];
  }
}

typedef union {
  vec vectors[LANES];
  float elements[LANES * LANES];
} Block;

INLINE Block load_run(const float* from, long stride, int lanes, int count, int room, int valid) {
  const int whole = valid == (1 << count) - 1;
  Block block;
  if (!whole || lanes < LANES) {
    UNROLLED for (int i = 0; i < room; ++i) block.vectors[i] = splat(0);
  }
  if (whole) {
    UNROLLED for (int i = 0; i < lanes; ++i) {
      __builtin_prefetch(from + i * stride + AHEAD);
      __builtin_memcpy(block.elements + i * room, from + i * stride, 4 * count);
    }
  } else {
    copy_valid(block.elements, room, from, stride, lanes, valid);
  }
  Block run;
  UNROLLED for (int i = 0; i < room; ++i) run.vectors[i] = block.vectors[i];
  transpose(run.vectors, room, 0);
  return run;
}

INLINE void store_run(vec* v, float* to, long stride, int lanes, int count, int room, int valid) {
  transpose(v, room, 1);
  Block block;
  UNROLLED for (int i = 0; i < room; ++i) block.vectors[i] = v[i];
  if (valid != (1 << count) - 1) {
    copy_valid(to, stride, block.elements, room, lanes, valid);
  } else if (stride == count && count == room && lanes == LANES) {
    UNROLLED for (int i = 0; i < room; ++i) store(to + i * LANES, LANES, v[i]);
  } else {
    UNROLLED for (int i = 0; i < lanes; ++i) {
      __builtin_prefetch(to + i * stride + AHEAD, 1);
      __builtin_memcpy(to + i * stride, block.elements + i * room, 4 * count);
    }
  }
}
