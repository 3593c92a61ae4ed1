/* What the public headers need in order to declare. With HALYARD_LINKED this is all that they include of detail/, so it
 * is C99 and C++11. */
#ifndef HALYARD_DETAIL_BASE_LINKAGE_H
#define HALYARD_DETAIL_BASE_LINKAGE_H

#if !defined(__linux__) || !defined(__LP64__)
#error "Halyard needs 64-bit Linux"
#endif

#if !defined(HALYARD_LINKED) && !defined(__cplusplus) && __STDC_VERSION__ < 201112L
#error "Halyard needs C11: compile with -std=c11, or define HALYARD_LINKED and compile halyard/halyard.c as C11"
#define HALYARD_LINKED /* so that no other error follows */
#endif

#include <stddef.h>
#include <stdint.h>

/* Whether the public headers include their definitions. halyard.c defines HY_IMPL_EXPORTS. */
#if !defined(HALYARD_LINKED) || defined(HY_IMPL_EXPORTS)
#define HY_IMPL_DEFINES 1
#else
#define HY_IMPL_DEFINES 0
#endif

#if HY_IMPL_DEFINES && defined(__NVCOMPILER) && !defined(__SIZEOF_INT128__)
#error "Halyard needs __int128: use a newer nvc, or define HALYARD_LINKED and compile halyard/halyard.c with GCC"
#endif

#ifdef __cplusplus
#define HY_IMPL_EXTERN extern "C"
#else
#define HY_IMPL_EXTERN extern
#endif

/* Header-only, a public function is still a real call. The library is then compiled alike whatever arguments a file
 * gives it, and the user's code after a set-up call is not taken for cold. */
#if defined(HALYARD_LINKED)
#define HY_API HY_IMPL_EXTERN
#elif !defined(__OPTIMIZE__)
#define HY_API static inline
#elif defined(__clang__) || defined(__CUDACC__) || defined(__NVCOMPILER)
#define HY_API static __attribute__((noinline, unused))
#else
#define HY_API static __attribute__((noipa, unused))
#endif

#if defined(__CUDACC__)
#define HY_IMPL_ANYWHERE __host__ __device__
#elif defined(__HIP__)
#define HY_IMPL_ANYWHERE __attribute__((host, device))
#else
#define HY_IMPL_ANYWHERE
#endif

#endif
