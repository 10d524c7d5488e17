// The few macros of the library.
#pragma once

#ifdef __FAST_MATH__
#error "retape needs IEEE arithmetic for masks, NaN checks and exact replay: drop -ffast-math"
#endif

/// Marks a function that both backends call, such as a functor's value and derivative.
#ifdef __CUDACC__
#define RETAPE_HOST_DEVICE __host__ __device__
#else
#define RETAPE_HOST_DEVICE
#endif

/// Marks a definition in a .ipp file. By default each header includes its .ipp file, and the
/// function is inline. With RETAPE_COMPILED, the target retape::compiled holds the one definition.
/// In neither mode is the body copied into users' code, where it would be optimised once per call.
/// GCC rejects this attribute on `= default`, so such a function is written with `{}`.
#ifdef RETAPE_COMPILED
#define RETAPE_INLINE
#else
#define RETAPE_INLINE inline __attribute__((noinline))
#endif

// One copy of the machine code: no inlining and, under GCC, no specialised clones.
#if defined(__clang__) || defined(__CUDACC__)
#define RETAPE_SINGLE_COPY [[gnu::noinline]]
#else
#define RETAPE_SINGLE_COPY [[gnu::noipa]]
#endif
