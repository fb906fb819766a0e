/// @file
/// Compiler-specific spellings, and the floating-point modes that the library refuses.
#pragma once

#include "odefuse/core/version.hpp"

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || defined(_M_FP_FAST)
#error \
    "odefuse: -ffast-math (or -Ofast, -ffinite-math-only, -fassociative-math) removes the NaN checks that detect a failed trajectory; add -fno-fast-math for this file"
#endif

#if defined(__CUDACC__)
#define ODEFUSE_HD __host__ __device__
#else
/// Marks a function that may run on the CPU and on a GPU. Under nvcc it is `__host__ __device__`.
#define ODEFUSE_HD
#endif

// Up to Clang 20, a deduction guide serves device code only if it is marked as a function would be.
#if defined(__CUDA__) && defined(__clang__) && __clang_major__ <= 20
#define ODEFUSE_DETAIL_GUIDE ODEFUSE_HD
#else
#define ODEFUSE_DETAIL_GUIDE
#endif

// Precedes an ODEFUSE_HD template that calls host code for some arguments, and then never runs on a GPU.
#if defined(__NVCC__)
#define ODEFUSE_DETAIL_MAY_CALL_HOST _Pragma("nv_exec_check_disable")
#else
#define ODEFUSE_DETAIL_MAY_CALL_HOST
#endif

// FLATTEN inlines everything below a hot function, down to the next NOINLINE. Clang flattens one level only,
// so every inline function does that too. Sanitized builds gain nothing from either and compile slowly.
#if defined(__CUDA_ARCH__)
#define ODEFUSE_DETAIL_INLINE ODEFUSE_HD __forceinline__
#define ODEFUSE_DETAIL_FLATTEN
#elif defined(__clang__) && defined(__OPTIMIZE__)
#define ODEFUSE_DETAIL_INLINE ODEFUSE_HD inline __attribute__((always_inline, flatten))
#define ODEFUSE_DETAIL_FLATTEN __attribute__((flatten))
#elif defined(__GNUC__) && !defined(__NO_INLINE__) && !defined(__SANITIZE_ADDRESS__)
#define ODEFUSE_DETAIL_INLINE ODEFUSE_HD inline
#define ODEFUSE_DETAIL_FLATTEN __attribute__((flatten))
#else
#define ODEFUSE_DETAIL_INLINE ODEFUSE_HD inline
#define ODEFUSE_DETAIL_FLATTEN
#endif

// GCC would otherwise clone such a function for each caller, and clones may round differently.
#if defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
#define ODEFUSE_DETAIL_HOST_NOINLINE __attribute__((noinline, noclone))
#elif defined(__GNUC__)
#define ODEFUSE_DETAIL_HOST_NOINLINE __attribute__((noinline))
#else
#define ODEFUSE_DETAIL_HOST_NOINLINE
#endif
#define ODEFUSE_DETAIL_NOINLINE ODEFUSE_HD ODEFUSE_DETAIL_HOST_NOINLINE

// A hot loop is a function of its own on the CPU, and part of its kernel on a GPU.
#if defined(__CUDA_ARCH__)
#define ODEFUSE_DETAIL_HOT ODEFUSE_DETAIL_INLINE
#else
#define ODEFUSE_DETAIL_HOT ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN
#endif

// Precedes a loop that is mostly short, which unrolling would slow down.
#if defined(__CUDA_ARCH__) || defined(__clang__)
#define ODEFUSE_DETAIL_ROLLED _Pragma("unroll 1")
#else
#define ODEFUSE_DETAIL_ROLLED
#endif

// Host code that runs once for each solve is compiled for size, which is much quicker.
#if defined(__GNUC__) && !defined(__CUDACC__)
#define ODEFUSE_DETAIL_COLD __attribute__((cold))
#else
#define ODEFUSE_DETAIL_COLD
#endif

// A function whose result depends on its arguments alone.
#if defined(__GNUC__)
#define ODEFUSE_DETAIL_CONST __attribute__((const))
#else
#define ODEFUSE_DETAIL_CONST
#endif

// One for the whole process, even among shared libraries that hide their symbols.
#if defined(__GNUC__)
#define ODEFUSE_DETAIL_SHARED_SYMBOL __attribute__((visibility("default")))
#else
#define ODEFUSE_DETAIL_SHARED_SYMBOL
#endif
