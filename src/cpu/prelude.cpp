#include "cpu/prelude.h"

namespace tegula::cpu {

const std::string_view prelude = R"(typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef float f32; typedef double f64;
typedef u8 e4m3, e5m2; typedef u16 f16, bf16;
#define INLINE inline __attribute__((always_inline))

template <class To, class From> INLINE To bitcast(From x) { return __builtin_bit_cast(To, x); }

// No load stands under a condition, since GCC 12 can vectorise such loads with the wrong masks.
template <class T> INLINE T choose(bool test, T a, T b) { return test ? a : b; }
template <class T> constexpr T zero = 0;
template <class T> INLINE T load_if(bool test, const T* memory, i64 offset) { return *(test ? memory + offset : &zero<T>); }

template <class T> INLINE T min(T a, T b) { return (a < b) | (a != a) ? a : b; }
template <class T> INLINE T max(T a, T b) { return (a > b) | (a != a) ? a : b; }
template <class T> INLINE T add(T a, T b) { return a + b; }
template <class T> INLINE T abs(T a) { return a < 0 ? -a : a; }
template <class T> INLINE T divide(T a, T b) { return b == 0 ? 0 : T(-1) < 0 && b == T(-1) ? T(-a) : T(a / b); }
template <class T> INLINE T remainder(T a, T b) { return b == 0 || (T(-1) < 0 && b == T(-1)) ? 0 : a % b; }
template <class T> INLINE T shift_left(T a, T b) { return u64(b) < 8 * sizeof(T) ? T(u64(a) << b) : 0; }
template <class T> INLINE T shift_right(T a, T b) { return u64(b) < 8 * sizeof(T) ? a >> b : a < 0 ? T(-1) : 0; }

template <class To, class From> INLINE To saturate(From x) {
  constexpr To high = To(~0ull >> (64 - 8 * sizeof(To) + (To(-1) < 0))), low = To(~high);
  return x != x ? 0 : x >= From(high) ? high : x <= From(low) ? low : To(x);
}

INLINE f32 flushed(f32 x) { return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x; }

INLINE f32 from_bf16(bf16 x) { return bitcast<f32>(u32(x) << 16); }
INLINE bf16 to_bf16(f32 x) {
  u32 bits = bitcast<u32>(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// A float with F bits of fraction and the exponent's bias B. A subnormal gets a leading 1, which is then subtracted: no
// f32 on the way is subnormal, so it does not matter whether the process flushes those to zero.
template <int F, int B> INLINE f32 widen(u32 sign, u32 rest, bool is_special) {
  u32 normal = (rest << (23 - F)) + (u32(127 - B) << 23);
  f32 subnormal = bitcast<f32>(normal + (1 << 23)) - bitcast<f32>(u32(128 - B) << 23);
  u32 bits = choose(rest >> F == 0, bitcast<u32>(subnormal), normal);
  return bitcast<f32>(sign << 31 | bits | (is_special ? 0x7f800000 : 0));
}
// Adding a power of two makes the hardware round at the right place.
template <int F, int B, int Bits> INLINE u32 narrow(f32 x, f32 limit) {
  f32 size = __builtin_fabsf(x) < limit ? __builtin_fabsf(x) : limit;
  i32 exponent = max(i32(bitcast<u32>(size) >> 23), 128 - B);
  u32 place = u32(exponent + 23 - F) << 23, units = bitcast<u32>(size + bitcast<f32>(place)) - place;
  return x != x ? (1 << (Bits - 1)) - 1 : bitcast<u32>(x) >> 31 << (Bits - 1) | (((exponent - 128 + B) << F) + units);
}
INLINE f32 from_f16(f16 x) { return widen<10, 15>(x >> 15, x & 0x7fff, (x & 0x7c00) == 0x7c00); }
INLINE f32 from_e5m2(e5m2 x) { return from_f16(x << 8); }
INLINE f32 from_e4m3(e4m3 x) { return widen<3, 7>(x >> 7, x & 0x7f, (x & 0x7f) == 0x7f); }
INLINE f16 to_f16(f32 x) { return narrow<10, 15, 16>(x, 65536); }
INLINE e5m2 to_e5m2(f32 x) { return narrow<2, 15, 8>(x, 57344); }
INLINE e4m3 to_e4m3(f32 x) { return narrow<3, 7, 8>(x, 448); }

// e^x = 2^n e^r, with |r| <= ln(2) / 2. The power goes on in two halves, so that subnormals and infinity come out right.
INLINE f32 exponential(f32 x) {
  f32 inside = x < -110 ? -110 : x > 90 ? 90 : x, rounded = inside * 1.44269504f + 12582912, n = rounded - 12582912;
  f32 r = inside - n * 0.693359375f + n * 2.12194440e-4f;
  f32 tail = 1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f + r * (1 / 5040.f)))));
  i32 power = bitcast<i32>(rounded) - 0x4b400000, half = power >> 1;
  return (1 + (r + r * r * tail)) * bitcast<f32>(u32(half + 127) << 23) * bitcast<f32>(u32(power - half + 127) << 23);
}

template <class T, int RowStride, int ColumnStride> struct Matrix {
  T* elements;
  INLINE T& operator()(i64 i, i64 j) const { return elements[i * RowStride + j * ColumnStride]; }
  INLINE Matrix from(i64 i, i64 j) const { return {&(*this)(i, j)}; }
};

// Copies a matrix that lies by columns into one that lies by rows, in squares of four.
template <int M, int N, class T, int Pitch, class From> void turn(Matrix<T, Pitch, 1> to, From from) {
  typedef T Four __attribute__((vector_size(4 * sizeof(T)), aligned(sizeof(T)), may_alias));
  constexpr int m = M - M % 4, n = N - N % 4;
  for (i64 i = 0; i < m; i += 4)
    for (i64 j = 0; j < n; j += 4) {
      Four a = (Four&)from(i, j), b = (Four&)from(i, j + 1), c = (Four&)from(i, j + 2), d = (Four&)from(i, j + 3);
      Four ab{a[0], b[0], a[1], b[1]}, cd{c[0], d[0], c[1], d[1]}, later_ab{a[2], b[2], a[3], b[3]}, later_cd{c[2], d[2], c[3], d[3]};
      (Four&)to(i, j) = Four{ab[0], ab[1], cd[0], cd[1]};
      (Four&)to(i + 1, j) = Four{ab[2], ab[3], cd[2], cd[3]};
      (Four&)to(i + 2, j) = Four{later_ab[0], later_ab[1], later_cd[0], later_cd[1]};
      (Four&)to(i + 3, j) = Four{later_ab[2], later_ab[3], later_cd[2], later_cd[3]};
    }
  for (i64 i = 0; i < M; ++i)
    for (i64 j = i < m ? n : 0; j < N; ++j) to(i, j) = from(i, j);
}

// A block of sums stays in three quarters of the vector registers for the whole depth.
#ifdef __AVX512F__
constexpr int vector_bytes = 64, block_vectors = 24, block_width = 4;
#elif defined(__AVX__) || defined(__aarch64__)
constexpr int vector_bytes = 32, block_vectors = 12, block_width = 2;
#else
constexpr int vector_bytes = 16, block_vectors = 12, block_width = 2;
#endif
template <int Rows, int Width, int Depth, class T, int Pitch, class A, class B> INLINE void multiply_block(Matrix<T, Pitch, 1> c, A a, B b) {
  typedef T Vector __attribute__((vector_size(vector_bytes), may_alias));
  constexpr int lanes = vector_bytes / sizeof(T);
  Vector sums[Rows][Width] = {};
  for (i64 k = 0; k < Depth; ++k)
#pragma GCC unroll 12
    for (int i = 0; i < Rows; ++i)
#pragma GCC unroll 4
      for (int j = 0; j < Width; ++j) sums[i][j] += a(i, k) * (Vector&)b(k, j * lanes);
#pragma GCC unroll 12
  for (int i = 0; i < Rows; ++i)
#pragma GCC unroll 4
    for (int j = 0; j < Width; ++j) (Vector&)c(i, j * lanes) += sums[i][j];
}
// A panel of `b`, `Width` vectors wide, stays in the cache while all the rows pass by.
template <int M, int Width, int Depth, class C, class A, class B> __attribute__((noinline)) void multiply_panel(C c, A a, B b) {
  constexpr int rows = Width == 1 ? 12 : block_vectors / Width, rest = M % rows;
  for (i64 i = 0; i < M - rest; i += rows) multiply_block<rows, Width, Depth>(c.from(i, 0), a.from(i, 0), b);
  if constexpr (rest > 0) multiply_block<rest, Width, Depth>(c.from(M - rest, 0), a.from(M - rest, 0), b);
}
// c += a @ b. The rows of `b` and `c` are padded to whole vectors.
template <int M, int N, int K, class T, int Pitch, class A, class B> void multiply(Matrix<T, Pitch, 1> c, A a, B b) {
  constexpr int lanes = vector_bytes / sizeof(T), vectors = (N + lanes - 1) / lanes, rest = vectors % block_width;
  // What was left in the padding may be subnormal, and so slow.
  for (i64 j = N; j < vectors * lanes; ++j) {
    for (i64 k = 0; k < K; ++k) b(k, j) = 0;
    for (i64 i = 0; i < M; ++i) c(i, j) = 0;
  }
  constexpr int whole = (vectors - rest) * lanes;
  for (i64 j = 0; j < whole; j += block_width * lanes) multiply_panel<M, block_width, K>(c.from(0, j), a, b.from(0, j));
  if constexpr (rest > 0) multiply_panel<M, rest, K>(c.from(0, whole), a, b.from(0, whole));
}

// Replaces `*place` by `next` of it, and returns what it was.
template <class T, class Next> INLINE T update(T* place, Next next) {
  T old, wanted;
  __atomic_load(place, &old, __ATOMIC_RELAXED);
  do wanted = next(old); while (!__atomic_compare_exchange(place, &old, &wanted, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return old;
}
template <i64 Period> struct Poller {
  bool (*goes_on)(void*);
  void* context;
  i64 left = Period;
  INLINE bool stops() { return __builtin_expect(--left == 0, 0) && (left = Period, !goes_on(context)); }
};
template <class T> INLINE bool same_bits(T a, T b) { return __builtin_memcmp(&a, &b, sizeof(T)) == 0; }
)";

}  // namespace tegula::cpu
