// What each generated kernel starts with. NVRTC has the math functions, but no header.

#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define INLINE static __device__ __forceinline__

INLINE float4 load4(const float* from) { return *(const float4*)from; }
INLINE void store4(float* to, float x, float y, float z, float w) {
  *(float4*)to = make_float4(x, y, z, w);
}

// The divisor is positive. Narrow numbers divide several times as fast.
INLINE long floor_div(long a, long divisor) {
  return (a | divisor) >> 32 == 0 ? (unsigned)a / (unsigned)divisor
                                  : a / divisor - (a % divisor < 0);
}
INLINE long floor_mod(long a, long divisor) { return a - floor_div(a, divisor) * divisor; }

// The last digit of a number that is not negative, which loses it.
INLINE int take_digit(int& number, unsigned radix) {
  const int digit = number % radix;
  number /= radix;
  return digit;
}
INLINE long take_digit(long& number, long radix) {
  const long whole = number;
  number = floor_div(whole, radix);
  return whole - number * radix;
}

#ifdef __CUDA_ARCH__
INLINE float from_float16(unsigned short half) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
  return x;
}
INLINE unsigned short to_float16(float x) {
  unsigned short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
}
#endif
INLINE float from_bfloat16(unsigned short half) { return __int_as_float((unsigned)half << 16); }
INLINE unsigned short to_bfloat16(float x) {
  const unsigned bits = __float_as_int(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
INLINE float RoundToFloat16(float x) { return from_float16(to_float16(x)); }
INLINE float RoundToBFloat16(float x) { return from_bfloat16(to_bfloat16(x)); }

INLINE long clamp_index(long index, long extent) {
  if (index < 0) index += extent;
  return index < 0 ? 0 : index < extent ? index : extent - 1;
}

INLINE float Add(float a, float b) { return a + b; }
INLINE float Sub(float a, float b) { return a - b; }
INLINE float Mul(float a, float b) { return a * b; }
// NVRTC never contracts this product with a later addition.
INLINE float RoundedMul(float a, float b) { return __fmul_rn(a, b); }
INLINE float Div(float a, float b) { return a / b; }
// A NaN on either side is the result, which fmaxf would drop.
INLINE float Max(float a, float b) { return a < b || b != b ? b : a; }
INLINE float Min(float a, float b) { return a > b || b != b ? b : a; }
// The second, unless the first is larger.
INLINE float Larger(float a, float b) { return a > b ? a : b; }
INLINE float Abs(float x) { return fabsf(x); }
INLINE float Relu(float x) { return x < 0 ? 0 : x; }
INLINE float LeakyRelu(float x, float alpha) { return x < 0 ? x * alpha : x; }
INLINE float HardSwish(float x) { return x * Min(Relu(x * (1.0f / 6) + 0.5f), 1.0f); }
INLINE float Sqrt(float x) { return sqrtf(x); }
INLINE float Exp(float x) { return expf(x); }
INLINE float FlushingExp(float x) { return expf(x); }
INLINE float Sigmoid(float x) { return 1 / (1 + expf(-x)); }
INLINE float Elu(float x, float alpha) { return x < 0 ? alpha * expm1f(x) : x; }
INLINE float Tanh(float x) { return tanhf(x); }
INLINE float Erf(float x) { return erff(x); }
INLINE float Log(float x) { return logf(x); }
INLINE float Softplus(float x) { return Relu(x) + log1pf(expf(-fabsf(x))); }
// powf may be off by several units, also where the exact power is a float.
INLINE float Pow(float x, float y) { return pow((double)x, (double)y); }
INLINE float Sin(float x) { return sinf(x); }
INLINE float Cos(float x) { return cosf(x); }

INLINE long Add(long a, long b) { return (unsigned long)a + b; }
INLINE long Sub(long a, long b) { return (unsigned long)a - b; }
INLINE long Mul(long a, long b) { return (unsigned long)a * b; }
INLINE long Max(long a, long b) { return a < b ? b : a; }
INLINE long Min(long a, long b) { return a > b ? b : a; }
template <class T>
INLINE T Equal(T a, T b) {
  return a == b;
}
template <class T>
INLINE T Less(T a, T b) {
  return a < b;
}
template <class T>
INLINE T LessOrEqual(T a, T b) {
  return a <= b;
}
template <class T>
INLINE T Where(T holds, T then, T otherwise) {
  return holds != 0 ? then : otherwise;
}

// The first of each `lanes` threads gets the result for them all. The whole warp must call it, and
// with more lanes than that the whole block.
template <class T, T (*reduce)(T, T), int lanes>
INLINE T across(T x) {
  constexpr int width = lanes < 32 ? lanes : 32;
  for (int distance = width / 2; distance > 0; distance /= 2) {
    x = reduce(x, __shfl_down_sync(0xffffffff, x, distance, width));
  }
  if constexpr (lanes > 32) {
    __shared__ T of_warp[32];
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = x;
    __syncthreads();
    if (threadIdx.x % lanes == 0) {
      for (int warp = 1; warp < lanes / 32; ++warp) x = reduce(x, of_warp[threadIdx.x / 32 + warp]);
    }
    __syncthreads();
  }
  return x;
}
