// Elementary functions in float32, to a few units in the last place.

INLINE vec with_sign_of(vec magnitude, vec x) {
  return (vec)((ivec)magnitude | ((ivec)x & ~0x7fffffff));
}
INLINE vec power_of_two(ivec n) { return (vec)((n + 127) << 23); }

// Splits e^x into 2^n * (1 + result). With |x - n ln 2| <= ln 2 / 2, Taylor's series to the seventh
// power is exact to 2e-8. ln 2 comes in two parts, so that n times the first is exact.
INLINE vec exp_parts(vec x, ivec* n) {
  const vec shifted = x * 1.44269504f + 0x1.8p23f;
  const vec whole = shifted - 0x1.8p23f;
  const vec r = (x - whole * 0.693359375f) + whole * 2.12194440e-4f;
  *n = (ivec)shifted - (ivec)splat(0x1.8p23f);
  const vec tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
  return r + r * r * (0.5f + r * (1.0f / 6 + r * tail));
}

// Splits e^x into 2^n * result / 2, for |x| up to 105. The polynomial is a minimax fit, good to 3e-9.
// `biased` gets a number whose low bits are n + 126.
INLINE vec exp_mantissa(vec x, vec* biased) {
  *biased = x * 1.44269504f + (0x1.8p23f + 126);
  const vec n = *biased - (0x1.8p23f + 126);
  const vec r = (x - n * 0.693359375f) + n * 2.12194440e-4f;
  const vec tail = 0.083336778f + r * (0.01673742012f + r * 0.00276292256f);
  return 2 + r * (2 + r * (0.99999988f + r * (0.333330422f + r * tail)));
}

// Under 1.7e-38 the power's bits are those of zero, since subnormal numbers are very slow on some
// processors.
INLINE vec FlushingExp(vec x) {
  vec biased;
  const vec mantissa = exp_mantissa(Larger(splat(-87.3f), Smaller(splat(89), x)), &biased);
  return mantissa * (vec)((ivec)biased << 23);
}

// The power of two is applied in two halves, so that the result underflows gradually. Where it
// would round to zero the second half is zero, which avoids the slow subnormal path.
INLINE vec Exp(vec x) {
  vec biased;
  const vec mantissa = exp_mantissa(Larger(splat(-104), Smaller(splat(89), x)), &biased);
  const ivec exponent = (ivec)biased - (ivec)splat(0x1.8p23f + 127);
  return RoundedMul(mantissa * power_of_two(exponent >> 1),
                    blend(x < -104, splat(0), power_of_two(exponent - (exponent >> 1))));
}

// e^x - 1 for x <= 0, accurate near zero too.
INLINE vec expm1_of_negative(vec x) {
  ivec n;
  const vec fraction = exp_parts(Max(x, splat(-30)), &n);
  return fraction * power_of_two(n) + (power_of_two(n) - 1);
}

INLINE vec Sigmoid(vec x) { return 1 / (1 + FlushingExp(-x)); }
INLINE vec Elu(vec x, vec alpha) { return blend(x < 0, alpha * expm1_of_negative(-Abs(x)), x); }

INLINE vec Tanh(vec x) {
  const vec e = expm1_of_negative(Abs(x) * -2);
  return with_sign_of(Abs(e / (e + 2)), x);
}

// A minimax quotient of polynomials, good to 3e-7 up to where the result rounds to 1.
INLINE vec Erf(vec x) {
  const vec s = x * x;
  const vec p = 0.3104316f + s * (0.0669233575f + s * (0.0083959233f + s * 0.000300189829f));
  const vec q = 0.162163064f + s * (0.0243806429f + s * (0.00211538677f + s * 1.75639834e-05f));
  const vec size = Abs(x) * (1.12837887f + s * p) / (1 + s * (0.608438015f + s * q));
  return with_sign_of(blend(s > 15.2f, splat(1), Smaller(splat(1), size)), x);
}

typedef double wide __attribute__((vector_size(8 * LANES)));
#define WIDEN(x) __builtin_convertvector(x, wide)
#define NARROW(x) __builtin_convertvector(x, vec)
#define ROUNDED(x) (((x) + 0x1.8p52) - 0x1.8p52)

// ln x in float64, for a finite x > 0. With x = 2^n * m and m near 1, ln m = 2 atanh((m-1) /
// (m+1)).
INLINE void logarithm(vec x, wide* result) {
  const ivec tiny = x < 0x1p-126f;
  const ivec bits = (ivec)blend(tiny, x * 0x1p24f, x);
  const ivec n = (bits - (ivec)splat(0.70710678f)) >> 23;
  const wide m = WIDEN((vec)(bits - n * (1 << 23)));
  const wide s = (m - 1) / (m + 1);
  const wide q = s * s;
  const wide series = 1.0 / 5 + q * (1.0 / 7 + q * (1.0 / 9 + q * (1.0 / 11 + q * (1.0 / 13))));
  *result = WIDEN(n - (tiny & 24)) * 0.6931471805599453 + 2 * s * (1 + q * (1.0 / 3 + q * series));
}

INLINE vec Log(vec x) {
  wide y;
  logarithm(x, &y);
  const vec special = blend(x == 0, splat(-INFINITY), blend(x > 0, x, splat(NAN)));
  return blend((x > 0) & (x < INFINITY), NARROW(y), special);
}

// ln(1 + u) = u * ln(w) / (w - 1) for w = 1 + u as it is rounded.
INLINE vec Softplus(vec x) {
  const vec u = Exp(-Abs(x));
  const vec w = 1 + u;
  return Relu(x) + blend(w == 1, u, u * Log(w) / (w - 1));
}

// e^x for |x| up to 105, computed in float64 to a relative 1e-11 and rounded once.
INLINE vec exp_of_wide(const wide* x) {
  typedef long bits __attribute__((vector_size(8 * LANES)));
  const wide biased = *x * 1.4426950408889634 + (0x1.8p52 + 1023);
  const wide r = *x - (biased - (0x1.8p52 + 1023)) * 0.6931471805599453;
  const wide tail = 1.0 / 720 + r * (1.0 / 5040 + r * (1.0 / 40320 + r * (1.0 / 362880)));
  const wide series = 1 + r * (1 + r * (0.5 + r * (1.0 / 6 + r * (1.0 / 24 + r * (1.0 / 120 + r * tail)))));
  return NARROW(series * (wide)((bits)biased << 52));
}

// The result is exact wherever the true power is a float32.
INLINE vec Pow(vec x, vec y) {
  const vec size = Abs(x);
  wide exponent;
  logarithm(size, &exponent);
  exponent *= WIDEN(y);
  const vec estimate = blend((size > 0) & (size < INFINITY), NARROW(exponent), Log(size) * y);
  const vec saturated = blend(estimate < 0, splat(0), estimate * INFINITY);
  const vec magnitude =
      blend(size == 1, splat(1), blend(Abs(estimate) < 105, exp_of_wide(&exponent), saturated));
  // From 2^24 up each number is even.
  const vec small = blend(Abs(y) < 0x1p24f, y, splat(0));
  const ivec whole = __builtin_convertvector(small, ivec);
  const ivec fractional = (__builtin_convertvector(whole, vec) != small) | (y != y);
  const vec signed_power =
      blend(((whole & 1) != 0) & ~fractional, with_sign_of(magnitude, x), magnitude);
  return blend(y == 0, splat(1),
               blend((x < 0) & (x > -INFINITY) & fractional, splat(NAN), signed_power));
}

// sin(x + 2 pi * turns). The parts of 1 / (2 pi) have 28 bits, so each product with x is exact, and
// so is its distance to an integer. Rounding a number beyond 2^51 may take three turns.
INLINE vec sine(vec x, double turns) {
  static const double parts[] = {0x28be60dp-28,  0xb939105p-56,  0x4a7f09dp-84, 0x5f47d4dp-112,
                                 0x377036dp-140, 0x8a5664fp-168, 0x10e4107p-196};
  const int large = !(across_Max(Abs(x))[0] < 0x1p20f);
  wide sum = turns - (wide){0};
  for (int i = 0; i < (large ? 7 : 3); ++i) {
    wide product = WIDEN(x) * parts[i];
    for (int turn = 0; turn < (large ? 3 : 1); ++turn) product -= ROUNDED(product);
    sum += product;
  }
  sum -= ROUNDED(sum);
  const wide halves = ROUNDED(2 * sum);
  const vec r = NARROW((sum - halves / 2) * (1 - 2 * halves * halves) * 6.283185307179586);
  const vec q = r * r;
  const vec tail = 1.0f / 362880 + q * (-1.0f / 39916800 + q * (1.0f / 6227020800.0f));
  return r + r * q * (-1.0f / 6 + q * (1.0f / 120 + q * (-1.0f / 5040 + q * tail)));
}

INLINE vec Sin(vec x) { return sine(x, 0); }
INLINE vec Cos(vec x) { return sine(x, 0.25); }
