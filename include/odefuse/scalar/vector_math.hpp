// Binds glibc's vector maths library, libmvec, which `-lm` links on x86-64. Compilers call it by themselves
// only under -ffast-math. A function without a binding is computed lane by lane.
#pragma once

#include "odefuse/scalar/isa.hpp"

#if defined(ODEFUSE_DETAIL_X86) && defined(__x86_64__) && defined(__GLIBC__)

#if ODEFUSE_DETAIL_VECTOR_BYTES == 64
#define ODEFUSE_DETAIL_DOUBLES "_ZGVeN8"
#define ODEFUSE_DETAIL_FLOATS "_ZGVeN16"
#elif ODEFUSE_DETAIL_VECTOR_BYTES == 32
#define ODEFUSE_DETAIL_DOUBLES "_ZGVdN4"
#define ODEFUSE_DETAIL_FLOATS "_ZGVdN8"
#else
#define ODEFUSE_DETAIL_DOUBLES "_ZGVbN2"
#define ODEFUSE_DETAIL_FLOATS "_ZGVbN4"
#endif

namespace odefuse::detail {

using Doubles = Isa<double, vector_bytes>::Vector;
using Floats = Isa<float, vector_bytes>::Vector;

#define ODEFUSE_DETAIL_BIND(name, Vector, symbol)                                \
  Vector libmvec_##name(Vector) noexcept __asm__(symbol) __attribute__((const)); \
  inline Vector vector_function(name##_tag /*function*/, Vector x) { return libmvec_##name(x); }

#define ODEFUSE_DETAIL_BIND_PAIR(name, Vector, symbol)                                   \
  Vector libmvec_##name(Vector, Vector) noexcept __asm__(symbol) __attribute__((const)); \
  inline Vector vector_function(name##_tag /*function*/, Vector x, Vector y) { return libmvec_##name(x, y); }

#define ODEFUSE_DETAIL_UNARY(name)                                      \
  ODEFUSE_DETAIL_BIND(name, Doubles, ODEFUSE_DETAIL_DOUBLES "v_" #name) \
  ODEFUSE_DETAIL_BIND(name, Floats, ODEFUSE_DETAIL_FLOATS "v_" #name "f")

#define ODEFUSE_DETAIL_BINARY(name)                                           \
  ODEFUSE_DETAIL_BIND_PAIR(name, Doubles, ODEFUSE_DETAIL_DOUBLES "vv_" #name) \
  ODEFUSE_DETAIL_BIND_PAIR(name, Floats, ODEFUSE_DETAIL_FLOATS "vv_" #name "f")

// The processor rounds by itself.
#if ODEFUSE_DETAIL_VECTOR_BYTES > 16
#if ODEFUSE_DETAIL_VECTOR_BYTES == 64
#define ODEFUSE_DETAIL_ROUND(type, lanes, x, mode) \
  _mm512_maskz_roundscale_##type((1U << (lanes)) - 1, x, mode)
#else
#define ODEFUSE_DETAIL_ROUND(type, lanes, x, mode) _mm256_round_##type(x, mode)
#endif
#define ODEFUSE_DETAIL_ROUNDING(name, mode)                            \
  inline Doubles vector_function(name##_tag /*function*/, Doubles x) { \
    return ODEFUSE_DETAIL_ROUND(pd, 8, x, mode);                       \
  }                                                                    \
  inline Floats vector_function(name##_tag /*function*/, Floats x) {   \
    return ODEFUSE_DETAIL_ROUND(ps, 16, x, mode);                      \
  }
ODEFUSE_DETAIL_ROUNDING(floor, _MM_FROUND_FLOOR)
ODEFUSE_DETAIL_ROUNDING(ceil, _MM_FROUND_CEIL)
ODEFUSE_DETAIL_ROUNDING(trunc, _MM_FROUND_TRUNC)
#undef ODEFUSE_DETAIL_ROUNDING
#undef ODEFUSE_DETAIL_ROUND
#endif

#if __GLIBC_PREREQ(2, 22)
ODEFUSE_DETAIL_UNARY(log)
ODEFUSE_DETAIL_UNARY(sin)
ODEFUSE_DETAIL_UNARY(cos)
ODEFUSE_DETAIL_BINARY(pow)
#endif

#if __GLIBC_PREREQ(2, 35)
ODEFUSE_DETAIL_UNARY(exp2)
ODEFUSE_DETAIL_UNARY(expm1)
ODEFUSE_DETAIL_UNARY(log2)
ODEFUSE_DETAIL_UNARY(log10)
ODEFUSE_DETAIL_UNARY(log1p)
ODEFUSE_DETAIL_UNARY(cbrt)
ODEFUSE_DETAIL_UNARY(tan)
ODEFUSE_DETAIL_UNARY(asin)
ODEFUSE_DETAIL_UNARY(acos)
ODEFUSE_DETAIL_UNARY(atan)
ODEFUSE_DETAIL_UNARY(sinh)
ODEFUSE_DETAIL_UNARY(cosh)
ODEFUSE_DETAIL_UNARY(asinh)
ODEFUSE_DETAIL_UNARY(acosh)
ODEFUSE_DETAIL_UNARY(atanh)
ODEFUSE_DETAIL_UNARY(erf)
ODEFUSE_DETAIL_UNARY(erfc)
ODEFUSE_DETAIL_BINARY(atan2)
ODEFUSE_DETAIL_BINARY(hypot)
#endif

}  // namespace odefuse::detail

#undef ODEFUSE_DETAIL_DOUBLES
#undef ODEFUSE_DETAIL_FLOATS
#undef ODEFUSE_DETAIL_BIND
#undef ODEFUSE_DETAIL_BIND_PAIR
#undef ODEFUSE_DETAIL_UNARY
#undef ODEFUSE_DETAIL_BINARY
#endif
