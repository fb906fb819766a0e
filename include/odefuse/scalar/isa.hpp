// One hardware vector and its mask, for the widest instruction set that the build's target allows.
#pragma once

#include <cmath>
#include <cstddef>

#include "odefuse/core/rough_math.hpp"

// Device code never uses packs, but nvcc's device pass still parses them and rejects vector types.
#if defined(__CUDA_ARCH__) || !defined(__GNUC__)
#define ODEFUSE_DETAIL_VECTOR_BYTES 0
#elif defined(__AVX512F__)
#define ODEFUSE_DETAIL_VECTOR_BYTES 64
#define ODEFUSE_DETAIL_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define ODEFUSE_DETAIL_VECTOR_BYTES 32
#define ODEFUSE_DETAIL_X86(name) _mm256_##name
#elif defined(__SSE2__)
#define ODEFUSE_DETAIL_VECTOR_BYTES 16
#define ODEFUSE_DETAIL_X86(name) _mm_##name
#else
#define ODEFUSE_DETAIL_VECTOR_BYTES 16
#endif

// Only the parts of <immintrin.h> that are in use are let in. nvcc 12.4 lacks builtins that the others need,
// and GCC takes a second to parse them.
#if ODEFUSE_DETAIL_VECTOR_BYTES > 16 && !defined(__clang__) && __GNUC__ < 16 && \
    !defined(_IMMINTRIN_H_INCLUDED)
#define _IMMINTRIN_H_INCLUDED
// clang-format off
#include <smmintrin.h>
#include <avxintrin.h>
#if ODEFUSE_DETAIL_VECTOR_BYTES == 64
#include <avx2intrin.h>
#include <avx512fintrin.h>
#endif
// clang-format on
#undef _IMMINTRIN_H_INCLUDED
#elif ODEFUSE_DETAIL_VECTOR_BYTES > 16
#include <immintrin.h>
#elif defined(ODEFUSE_DETAIL_X86)
#include <emmintrin.h>
#endif

namespace odefuse::detail {

inline constexpr int vector_bytes = ODEFUSE_DETAIL_VECTOR_BYTES;

/// The width is part of the type, so files built for different targets can be linked together.
template <class T, int Bytes>
struct Isa;

template <class T>
struct Isa<T, 0> {
  using Vector = T;
  using Bits = BitsOf<T>;
  using Flags = unsigned;
  static constexpr int lanes = 1;

  ODEFUSE_HD static Vector broadcast(T x) { return x; }
  ODEFUSE_HD static Flags less(T a, T b) { return a < b; }
  ODEFUSE_HD static Flags less_equal(T a, T b) { return a <= b; }
  ODEFUSE_HD static Flags equal(T a, T b) { return a == b; }
  ODEFUSE_HD static Flags invert(Flags m) { return m ^ 1U; }
  ODEFUSE_HD static unsigned bits(Flags m) { return m; }
  ODEFUSE_HD static Flags from_bits(unsigned bits) { return bits & 1U; }
  ODEFUSE_HD static T choose(Flags m, T a, T b) { return m != 0 ? a : b; }
  ODEFUSE_HD static T smaller(T a, T b) { return b < a ? b : a; }
  ODEFUSE_HD static T larger(T a, T b) { return a < b ? b : a; }
  ODEFUSE_HD static T root(T x) { return std::sqrt(x); }
  ODEFUSE_HD static T rough_reciprocal(T x) { return 1 / x; }
};

#if ODEFUSE_DETAIL_VECTOR_BYTES > 0

template <class T>
struct Isa<T, vector_bytes> {
  // NOLINTBEGIN(modernize-use-using): nvcc drops the attribute from an alias of a dependent type.
  typedef T Vector __attribute__((vector_size(ODEFUSE_DETAIL_VECTOR_BYTES)));
  typedef BitsOf<T> Bits __attribute__((vector_size(ODEFUSE_DETAIL_VECTOR_BYTES)));
  // NOLINTEND(modernize-use-using)
  static constexpr int lanes = vector_bytes / sizeof(T);

  static Vector broadcast(T x) { return x - Vector{}; }

#ifdef ODEFUSE_DETAIL_X86
#define ODEFUSE_DETAIL_BY_TYPE(name, suffix, ...)              \
  if constexpr (sizeof(T) == 4) {                              \
    return ODEFUSE_DETAIL_X86(name##_ps##suffix)(__VA_ARGS__); \
  } else {                                                     \
    return ODEFUSE_DETAIL_X86(name##_pd##suffix)(__VA_ARGS__); \
  }
#endif

#if ODEFUSE_DETAIL_VECTOR_BYTES == 64
#if defined(__clang__)
  using Flags = unsigned;  // With masks of eight bits, LLVM 19 can loop for ever in instruction selection.
#else
  using Flags = std::conditional_t<sizeof(T) == 4, __mmask16, __mmask8>;
#endif
  static constexpr Flags all = (1U << lanes) - 1;

  /// The source of every mask. GCC 12 merges a comparison with a later widening of its mask, and may then
  /// spill one byte of the result and reload four. The empty statement keeps the two apart, wherever the
  /// widening is. tools/mask_spills.py looks for that fault in a binary.
  template <int Predicate>
  static Flags compare(Vector a, Vector b) {
    Flags m = [&]{ ODEFUSE_DETAIL_BY_TYPE(cmp, _mask, a, b, Predicate)}();
#if !defined(__clang__)
    __asm__("" : "+k"(m));
#endif
    return m;
  }

  static Flags less(Vector a, Vector b) { return compare<_CMP_LT_OQ>(a, b); }
  static Flags less_equal(Vector a, Vector b) { return compare<_CMP_LE_OQ>(a, b); }
  static Flags equal(Vector a, Vector b) { return compare<_CMP_EQ_OQ>(a, b); }
  static unsigned bits(Flags m) { return m & all; }
  static Flags from_bits(unsigned bits) { return static_cast<Flags>(bits & all); }
  static Vector choose(Flags m, Vector a, Vector b) { ODEFUSE_DETAIL_BY_TYPE(mask_blend, , m, b, a) }
  // The zero-masked forms: GCC 12 warns of an uninitialised value inside the plain ones.
  static Vector smaller(Vector a, Vector b) { ODEFUSE_DETAIL_BY_TYPE(maskz_min, , all, b, a) }
  static Vector larger(Vector a, Vector b) { ODEFUSE_DETAIL_BY_TYPE(maskz_max, , all, b, a) }
  static Vector root(Vector x) { ODEFUSE_DETAIL_BY_TYPE(maskz_sqrt, , all, x) }
  static Vector rough_reciprocal(Vector x) { ODEFUSE_DETAIL_BY_TYPE(maskz_rcp14, , all, x) }
  /// x 2^n
  static Vector scale(Vector x, Vector n) { ODEFUSE_DETAIL_BY_TYPE(maskz_scalef, , all, x, n) }
  static Vector unpack_low(Vector a, Vector b) { ODEFUSE_DETAIL_BY_TYPE(maskz_unpacklo, , all, a, b) }
  static Vector unpack_high(Vector a, Vector b) { ODEFUSE_DETAIL_BY_TYPE(maskz_unpackhi, , all, a, b) }
#else
  using Flags = Bits;

  static Flags less(Vector a, Vector b) { return reinterpret<Flags>(a < b); }
  static Flags less_equal(Vector a, Vector b) { return reinterpret<Flags>(a <= b); }
  static Flags equal(Vector a, Vector b) { return reinterpret<Flags>(a == b); }
  static Vector rough_reciprocal(Vector x) { return T(1) / x; }
  static Flags from_bits(unsigned bits) {
    Bits own{};
    for (int lane = 0; lane < lanes; ++lane) own[lane] = 1U << lane;
    return reinterpret<Flags>((own & bits) == own);
  }
#if ODEFUSE_DETAIL_VECTOR_BYTES == 32
  static Vector choose(Flags m, Vector a, Vector b) {
    ODEFUSE_DETAIL_BY_TYPE(blendv, , b, a, reinterpret<Vector>(m))
  }
  static Vector unpack_low(Vector a, Vector b) { ODEFUSE_DETAIL_BY_TYPE(unpacklo, , a, b) }
  static Vector unpack_high(Vector a, Vector b) { ODEFUSE_DETAIL_BY_TYPE(unpackhi, , a, b) }
#else
  static Vector choose(Flags m, Vector a, Vector b) {
    return reinterpret<Vector>((m & reinterpret<Bits>(a)) | (~m & reinterpret<Bits>(b)));
  }
#endif
#ifdef ODEFUSE_DETAIL_X86
  static unsigned bits(Flags m) { ODEFUSE_DETAIL_BY_TYPE(movemask, , reinterpret<Vector>(m)) }
  static Vector smaller(Vector a, Vector b) { ODEFUSE_DETAIL_BY_TYPE(min, , b, a) }
  static Vector larger(Vector a, Vector b) { ODEFUSE_DETAIL_BY_TYPE(max, , b, a) }
  static Vector root(Vector x) { ODEFUSE_DETAIL_BY_TYPE(sqrt, , x) }
#else
  static unsigned bits(Flags m) {
    unsigned result = 0;
    each<lanes>([&](int i) { result |= static_cast<unsigned>(m[i]) & (1U << i); });
    return result;
  }
  static Vector smaller(Vector a, Vector b) { return choose(less(b, a), b, a); }
  static Vector larger(Vector a, Vector b) { return choose(less(a, b), b, a); }
  static Vector root(Vector x) {
    each<lanes>([&](int i) { x[i] = std::sqrt(x[i]); });
    return x;
  }
#endif
#endif

  static Flags invert(Flags m) { return static_cast<Flags>(~m); }

#if ODEFUSE_DETAIL_VECTOR_BYTES > 16
  /// Reads `Chunks` times 16 bytes at `offset` from each lane's address, and calls `out(k, vector of their
  /// k-th numbers)`. On most processors these loads and a transposition are quicker than a gather
  /// instruction.
  template <int Chunks, class Out>
  static void gather(const char* const* at, std::ptrdiff_t offset, Out out) {
    Vector rows[Chunks][chunk_size];
    load_chunks<Chunks>(at, offset, rows, 0);
    load_chunks<Chunks>(at, offset, rows, 1);
    if constexpr (chunk_size == 4) {
      load_chunks<Chunks>(at, offset, rows, 2);
      load_chunks<Chunks>(at, offset, rows, 3);
    }
    transpose(rows[0], 0, out);
    if constexpr (Chunks == 2) transpose(rows[1], chunk_size, out);
  }

 private:
  static constexpr std::ptrdiff_t chunk_size = 16 / sizeof(T);

  /// `rows[c][first]` gets chunk c of the lanes `first`, `first + chunk_size`, and so on.
  template <int Chunks>
  static void load_chunks(const char* const* at, std::ptrdiff_t offset, Vector (&rows)[Chunks][chunk_size],
                          int first) {
    static_assert(Chunks <= 2);
    const auto from = [=](int n) {
      return reinterpret_cast<const float*>(at[first + n * chunk_size] + offset);
    };
#if ODEFUSE_DETAIL_VECTOR_BYTES == 64
    if constexpr (Chunks == 2) {
      const __m512d low = join(_mm256_loadu_ps(from(0)), _mm256_loadu_ps(from(1)));
      const __m512d high = join(_mm256_loadu_ps(from(2)), _mm256_loadu_ps(from(3)));
      rows[0][first] = reinterpret<Vector>(_mm512_maskz_shuffle_f64x2(0xff, low, high, 0x88));
      rows[1][first] = reinterpret<Vector>(_mm512_maskz_shuffle_f64x2(0xff, low, high, 0xdd));
    } else {
      __m512 four = _mm512_maskz_broadcast_f32x4(0xffff, _mm_loadu_ps(from(0)));
      four = _mm512_maskz_insertf32x4(0xffff, four, _mm_loadu_ps(from(1)), 1);
      four = _mm512_maskz_insertf32x4(0xffff, four, _mm_loadu_ps(from(2)), 2);
      rows[0][first] = reinterpret<Vector>(_mm512_maskz_insertf32x4(0xffff, four, _mm_loadu_ps(from(3)), 3));
    }
#else
    rows[0][first] = reinterpret<Vector>(_mm256_loadu2_m128(from(1), from(0)));
    if constexpr (Chunks == 2)
      rows[1][first] = reinterpret<Vector>(_mm256_loadu2_m128(from(1) + 4, from(0) + 4));
#endif
  }

#if ODEFUSE_DETAIL_VECTOR_BYTES == 64
  static __m512d join(__m256 low, __m256 high) {
    return _mm512_maskz_insertf64x4(0xff, _mm512_maskz_broadcast_f64x4(0xff, _mm256_castps_pd(low)),
                                    _mm256_castps_pd(high), 1);
  }
#endif

  template <class Out>
  static void transpose(const Vector (&row)[chunk_size], int first, Out out) {
    const auto emit = [=](int k, Vector a, Vector b) {
      out(first + k, unpack_low(a, b));
      out(first + k + 1, unpack_high(a, b));
    };
    if constexpr (chunk_size == 2) {
      emit(0, row[0], row[1]);
    } else {
      emit(0, unpack_low(row[0], row[2]), unpack_low(row[1], row[3]));
      emit(2, unpack_high(row[0], row[2]), unpack_high(row[1], row[3]));
    }
  }
#endif
};

#undef ODEFUSE_DETAIL_BY_TYPE
#endif

}  // namespace odefuse::detail
