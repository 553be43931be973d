/* The vector type and its primitives: the only code that knows an instruction set.
 *
 * `vec` holds LANES doubles and takes + - * / like a double. `ivec` holds as many 64-bit
 * integers. `vmask` holds one truth value a lane and takes & and |. Each back end supplies:
 *
 *   vsplat(x)                  x in every lane
 *   vfma(a, b, c)              a * b + c, fused where the hardware can
 *   vsqrt(x)                   the square root
 *   vmin(a, b), vmax(a, b)     b where either is NaN
 *   vless, vequal              false where either is NaN
 *   vselect(m, a, b)           m ? a : b
 *   vmask_bits, vmask_of       between a mask and an integer with one bit a lane
 *   vbits, vfrom_bits          between a vec and its bit patterns
 *   vtranspose(v)              LANES vectors, in place
 *   vrotate(v, count)          lane l moves to lane l + count, wrapping round; count < LANES
 *   vsum(v), vtop(v)           the sum or the largest of the lanes, in every lane
 *   vgather(table, index)      table[index[lane]]
 *   vpick(table, index)        the same for a table of 8
 *
 * With more than one lane, lanes 2k and 2k + 1 are pair k, and a back end also supplies:
 *
 *   vzip_evens(a, b)           pair k holds lane 2k of a and of b; vzip_odds, lane 2k + 1
 *   vload_evens(from)          pair k holds from[2k] twice; may read LANES values
 *   vload_pair(from)           every pair holds from[0] and from[1]
 *   vload_pairs(runs, i)       pair k holds runs[2k][i] and the next value; vstore_pairs undoes it
 *   vsum_pairs(v)              pair k holds the sum of the pairs of v[k]
 *
 * and may replace the portable versions below. */
#ifndef HMMC_SIMD_VECTOR_H
#define HMMC_SIMD_VECTOR_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "isa.h"

#if defined(__GNUC__) || defined(__clang__)
#define NOINLINE __attribute__((noinline))
#define PREFETCH(address) __builtin_prefetch(address)
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define FORCE_INLINE inline __attribute__((always_inline))
#else
#define NOINLINE __declspec(noinline)
#define PREFETCH(address) (void)(address)
#define RARELY(condition) (condition)
#define FORCE_INLINE __forceinline
#endif

/* HMMC_SMALL_CODE is for sanitized builds, which would spend minutes on specialised copies. */
#ifdef HMMC_SMALL_CODE
#define INLINE static inline
#else
#define INLINE static FORCE_INLINE
#endif

/* A loop of constant length, to be unrolled. Given a count, Clang unrolls before inlining has made
 * the loop's length a constant. */
#if defined(HMMC_SMALL_CODE)
#define UNROLL_FOR for
#elif defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLL_FOR _Pragma("clang loop unroll(full)") for
#elif defined(__GNUC__)
#define UNROLL_FOR _Pragma("GCC unroll 16") for
#else
#define UNROLL_FOR for
#endif

#if defined(HMMC_WIDTH_ONE) || !(defined(__GNUC__) || defined(__clang__))
#include "scalar.h"
#elif defined(HMMC_TARGET_avx512)
#include "avx512.h"
#elif defined(HMMC_TARGET_avx2)
#include "avx2.h"
#else
#include "baseline.h"
#endif

#define ALL_LANES ((1u << LANES) - 1)

INLINE vec vzero(void) { return vsplat(0.0); }
INLINE bool vany(vmask mask) { return vmask_bits(mask) != 0; }
INLINE bool vall(vmask mask) { return vmask_bits(mask) == ALL_LANES; }
INLINE vec vabs(vec x) { return vfrom_bits(vbits(x) & INT64_MAX); }

/* a + b on the units that multiply, which leaves the adders to take maxima. */
INLINE vec vadd_beside_max(vec a, vec b)
{
#if LANES > 2
    vec one = vsplat(1);
    __asm__("" : "+v"(one)); /* or the compiler would turn it back into an addition */
    return vfma(a, one, b);
#else
    return a + b;
#endif
}

/* Has x computed here and now. GCC otherwise finishes one chain of operations before it begins the
 * next, and the processor cannot look far enough ahead to overlap them. */
INLINE vec vin_order(vec x)
{
#if LANES > 1 && defined(__x86_64__) && !defined(__clang__) && !defined(HMMC_SMALL_CODE)
    __asm__ volatile("" : "+v"(x));
#endif
    return x;
}

/* The position of the lowest bit that is set. */
INLINE size_t lowest_bit(uint64_t bits)
{
#if defined(__GNUC__) || defined(__clang__)
    return (size_t)__builtin_ctzll(bits);
#else
    size_t position = 0;
    while (!(bits >> position & 1)) position++;
    return position;
#endif
}

INLINE size_t count_bits(uint64_t bits)
{
#if defined(__GNUC__) || defined(__clang__)
    return (size_t)__builtin_popcountll(bits);
#else
    size_t count = 0;
    for (; bits; bits &= bits - 1) count++;
    return count;
#endif
}

/* Loads and stores need no alignment. */
INLINE vec vload(const double *from)
{
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void vstore(double *to, vec x) { memcpy(to, &x, sizeof x); }

INLINE double vlane(vec x, size_t lane)
{
    double lanes[LANES];
    vstore(lanes, x);
    return lanes[lane];
}

/* One lane of x in every lane, without a trip through memory. */
INLINE vec vspread(vec x, size_t lane)
{
#if LANES == 8
    return _mm512_permutexvar_pd(_mm512_set1_epi64((long long)lane), x);
#else
    return vsplat(vlane(x, lane));
#endif
}

INLINE vec lane_numbers(void)
{
    static const double numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return vload(numbers);
}

/* The values of signed 64-bit integers. */
INLINE vec vfrom_int64(ivec x)
{
#if LANES == 1
    return (double)(int64_t)x;
#else
    typedef int64_t signed_ivec __attribute__((vector_size(sizeof x)));
    return __builtin_convertvector((signed_ivec)x, vec);
#endif
}

#ifndef HAS_PARTIAL_ACCESS
/* The first `count` <= LANES lanes only; the others load as 0. */
INLINE vec vload_first(const double *from, size_t count)
{
    double lanes[LANES];
    UNROLL_FOR (size_t lane = 0; lane < LANES; lane++) lanes[lane] = lane < count ? from[lane] : 0;
    return vload(lanes);
}

INLINE void vstore_first(double *to, vec x, size_t count)
{
    UNROLL_FOR (size_t lane = 0; lane < LANES; lane++)
        if (lane < count) to[lane] = vlane(x, lane);
}
#endif

/* Adding this leaves a small whole number in the low bits of a double. */
#define INTEGER_MAGIC 0x1.8p52

/* The nearest whole number, for |x| < 2^51. */
INLINE vec vround(vec x) { return (x + INTEGER_MAGIC) - INTEGER_MAGIC; }

/* Whole numbers below 2^51, as integers. */
INLINE ivec vintegers(vec x) { return vbits(x + INTEGER_MAGIC) - vbits(vsplat(INTEGER_MAGIC)); }

#ifndef HAS_EXPONENT_ACCESS
/* x * 2^k for whole k. Below k = -1022 the result may be 0, and above 1023 too small. */
INLINE vec vscale(vec x, vec k)
{
    vec biased = vmin(vmax(k, vsplat(-1023)), vsplat(1023)) + (INTEGER_MAGIC + 1023);
    return x * vfrom_bits(vbits(biased) << 52);
}

/* floor(log2(x)) for x > 0, and -inf for 0. A subnormal may give -1023. */
INLINE vec vexponent(vec x)
{
    vec k = vfrom_bits(vbits(x) >> 52 | vbits(vsplat(0x1p52))) - (0x1p52 + 1023);
    return vselect(vequal(x, vzero()), vsplat(-INFINITY), k);
}
#endif

/* Lane i of the result is the sum of the lanes of v[i]. */
INLINE vec vsum_each(const vec v[LANES])
{
#if LANES == 1
    return v[0];
#else
    vec pairs[LANES / 2];
    UNROLL_FOR (size_t k = 0; k < LANES / 2; k++)
        pairs[k] = vzip_evens(v[2 * k], v[2 * k + 1]) + vzip_odds(v[2 * k], v[2 * k + 1]);
    return vsum_pairs(pairs);
#endif
}

/* Kernels set their own floating-point mode, and put the caller's back. They round to nearest, trap
 * nothing and read subnormal inputs as they are. On x86 they flush subnormal results to zero, since
 * those are slow. */
#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
INLINE unsigned begin_flushing(void)
{
    const unsigned flush_and_mask_all = 0x9f80;
    unsigned before = _mm_getcsr();
    _mm_setcsr(flush_and_mask_all | (before & 0x3f));
    return before;
}
INLINE void end_flushing(unsigned before) { _mm_setcsr(before); }
#elif defined(__aarch64__)
/* Arm's flush-to-zero bit also zeroes inputs, so the mode is FPCR's default, 0. Writing that
 * register can stall the processor, and most callers leave it at 0. */
INLINE void set_fpcr(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
INLINE unsigned begin_flushing(void)
{
    uint64_t before;
    __asm__ volatile("mrs %0, fpcr" : "=r"(before));
    if (before) set_fpcr(0);
    return (unsigned)before;
}
INLINE void end_flushing(unsigned before)
{
    if (before) set_fpcr(before);
}
#else
INLINE unsigned begin_flushing(void) { return 0; }
INLINE void end_flushing(unsigned before) { (void)before; }
#endif

#endif
