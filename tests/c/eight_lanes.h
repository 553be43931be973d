/* Runs the AVX-512 kernels on a processor that has only AVX2, for tests: the intrinsics that
 * csrc/simd uses, a lane at a time. Compile every file with
 *
 *     -include tests/c/eight_lanes.h -mno-avx512f -Wno-psabi
 *
 * Unlike the real masked loads and stores, these are seen by AddressSanitizer. */

/* Calls get AVX-512. The declaration and the definition, which say (void), stay as they are. */
#define hmmc_best_isa(parameters) BEST_ISA_##parameters
#define BEST_ISA_ HMMC_ISA_AVX512
#define BEST_ISA_void hmmc_best_isa(void)

#ifdef HMMC_TARGET_avx512
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xmmintrin.h>

/* The guards of GCC's and Clang's own immintrin.h. */
#define _IMMINTRIN_H_INCLUDED
#define __IMMINTRIN_H
/* No register holds eight lanes, so hints about registers go. */
#define __asm__(...)

typedef double __m512d __attribute__((vector_size(64)));
typedef long long __m512i __attribute__((vector_size(64)));
typedef double __m256d __attribute__((vector_size(32)));
typedef unsigned char __mmask8;
enum { _CMP_EQ_OQ, _CMP_LT_OQ };

#define LANE_BY_LANE(name, parameters, lane_l)                                    \
    static inline __m512d _mm512_##name parameters                                \
    {                                                                             \
        __m512d result = {0};                                                     \
        _Pragma("GCC unroll 8") for (int l = 0; l < 8; l++) result[l] = (lane_l); \
        return result;                                                            \
    }

static inline double times_power_of_two(double x, double k)
{
    if (!isfinite(k)) return x * (k < 0 ? 0 : k);
    return ldexp(x, (int)floor(k < -4096 ? -4096 : k > 4096 ? 4096 : k));
}

/* clang-format off */
LANE_BY_LANE(set1_pd, (double x), x)
LANE_BY_LANE(loadu_pd, (const double *from), from[l])
LANE_BY_LANE(maskz_loadu_pd, (__mmask8 m, const double *from), m >> l & 1 ? from[l] : 0)
LANE_BY_LANE(fmadd_pd, (__m512d a, __m512d b, __m512d c), fma(a[l], b[l], c[l]))
LANE_BY_LANE(min_pd, (__m512d a, __m512d b), a[l] < b[l] ? a[l] : b[l])
LANE_BY_LANE(max_pd, (__m512d a, __m512d b), a[l] > b[l] ? a[l] : b[l])
LANE_BY_LANE(sqrt_pd, (__m512d x), sqrt(x[l]))
LANE_BY_LANE(scalef_pd, (__m512d x, __m512d k), times_power_of_two(x[l], k[l]))
LANE_BY_LANE(getexp_pd, (__m512d x), logb(x[l]))
LANE_BY_LANE(mask_blend_pd, (__mmask8 m, __m512d a, __m512d b), m >> l & 1 ? b[l] : a[l])
LANE_BY_LANE(unpacklo_pd, (__m512d a, __m512d b), (l & 1 ? b : a)[l & 6])
LANE_BY_LANE(unpackhi_pd, (__m512d a, __m512d b), (l & 1 ? b : a)[l | 1])
LANE_BY_LANE(movedup_pd, (__m512d x), x[l & 6])
LANE_BY_LANE(broadcast_f64x2, (__m128d x), x[l & 1])
LANE_BY_LANE(castpd256_pd512, (__m256d x), l < 4 ? x[l] : NAN)
LANE_BY_LANE(insertf64x4, (__m512d a, __m256d b, int half), l / 4 == half ? b[l & 3] : a[l])
LANE_BY_LANE(permute_pd, (__m512d x, int bits), x[(l & 6) | (bits >> l & 1)])
LANE_BY_LANE(permutex_pd, (__m512d x, int bits), x[(l & 4) | (bits >> 2 * (l & 3) & 3)])
LANE_BY_LANE(permutexvar_pd, (__m512i at, __m512d x), x[at[l] & 7])
LANE_BY_LANE(permutex2var_pd, (__m512d a, __m512i at, __m512d b), (at[l] & 8 ? b : a)[at[l] & 7])
LANE_BY_LANE(shuffle_f64x2, (__m512d a, __m512d b, int bits),
             (l < 4 ? a : b)[2 * (bits >> (l & 6) & 3) + (l & 1)])

static inline __m512i _mm512_set1_epi64(long long x) { return (__m512i){0} + x; }
/* clang-format on */

static inline __m256d _mm512_extractf64x4_pd(__m512d x, int half)
{
    return (__m256d){x[4 * half], x[4 * half + 1], x[4 * half + 2], x[4 * half + 3]};
}

static inline __m256d _mm512_castpd512_pd256(__m512d x) { return _mm512_extractf64x4_pd(x, 0); }

static inline __m256d _mm256_loadu2_m128d(const double *high, const double *low)
{
    return (__m256d){low[0], low[1], high[0], high[1]};
}

static inline void _mm256_storeu2_m128d(double *high, double *low, __m256d x)
{
    low[0] = x[0], low[1] = x[1], high[0] = x[2], high[1] = x[3];
}

static inline void _mm512_mask_storeu_pd(double *to, __mmask8 m, __m512d x)
{
    for (int l = 0; l < 8; l++)
        if (m >> l & 1) to[l] = x[l];
}

static inline __mmask8 _mm512_cmp_pd_mask(__m512d a, __m512d b, int relation)
{
    __mmask8 m = 0;
    for (int l = 0; l < 8; l++) m |= (relation == _CMP_LT_OQ ? a[l] < b[l] : a[l] == b[l]) << l;
    return m;
}
#endif
