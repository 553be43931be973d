/* Eight lanes on AVX-512 (F, DQ, BW, VL). See vector.h for the contract. */
#include <immintrin.h>

#define LANES 8
#define REGISTERS 32
#define HAS_PARTIAL_ACCESS
#define HAS_EXPONENT_ACCESS
#define HAS_TABLE_OF_16

typedef double vec __attribute__((vector_size(64)));
typedef uint64_t ivec __attribute__((vector_size(64)));
typedef __mmask8 vmask;

INLINE vec vsplat(double x) { return _mm512_set1_pd(x); }
INLINE vec vfma(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
INLINE vec vmin(vec a, vec b) { return _mm512_min_pd(a, b); }
INLINE vec vmax(vec a, vec b) { return _mm512_max_pd(a, b); }
INLINE vec vsqrt(vec x) { return _mm512_sqrt_pd(x); }
INLINE vmask vless(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
INLINE vmask vequal(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ); }
INLINE vec vselect(vmask m, vec a, vec b) { return _mm512_mask_blend_pd(m, b, a); }
INLINE unsigned vmask_bits(vmask m) { return m; }
INLINE vmask vmask_of(unsigned bits) { return (vmask)bits; }
INLINE ivec vbits(vec x) { return (ivec)x; }
INLINE vec vfrom_bits(ivec x) { return (vec)x; }
INLINE vec vscale(vec x, vec k) { return _mm512_scalef_pd(x, k); }
INLINE vec vexponent(vec x) { return _mm512_getexp_pd(x); }

INLINE vec vload_first(const double *from, size_t count)
{
    return _mm512_maskz_loadu_pd((vmask)((1u << count) - 1), from);
}

INLINE void vstore_first(double *to, vec x, size_t count)
{
    _mm512_mask_storeu_pd(to, (vmask)((1u << count) - 1), x);
}

INLINE vec vgather(const double *table, const int32_t *index)
{
    return (vec){table[index[0]], table[index[1]], table[index[2]], table[index[3]],
                 table[index[4]], table[index[5]], table[index[6]], table[index[7]]};
}

INLINE vec vpick(const double *table, ivec index)
{
    return _mm512_permutexvar_pd((__m512i)index, _mm512_loadu_pd(table));
}

INLINE vec vrotate(vec x, size_t count)
{
    return _mm512_permutexvar_pd((__m512i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} - count), x);
}

/* By the low 4 bits of the index. */
INLINE vec vpick_of_16(const double *table, ivec index)
{
    return _mm512_permutex2var_pd(_mm512_loadu_pd(table), (__m512i)index,
                                  _mm512_loadu_pd(table + 8));
}

INLINE vec vscale_by_floor(vec x, vec k) { return _mm512_scalef_pd(x, k); }

INLINE vec vsum(vec x)
{
    x += (vec)_mm512_shuffle_f64x2(x, x, 0x4e);
    x += (vec)_mm512_permutex_pd(x, 0x4e);
    return x + (vec)_mm512_permute_pd(x, 0x55);
}

INLINE vec vtop(vec x)
{
    x = vmax(x, _mm512_shuffle_f64x2(x, x, 0x4e));
    x = vmax(x, _mm512_permutex_pd(x, 0x4e));
    return vmax(x, _mm512_permute_pd(x, 0x55));
}

INLINE void vtranspose(vec v[LANES])
{
    vec a[LANES], b[LANES];
    UNROLL_FOR (size_t i = 0; i < 8; i += 2) {
        a[i] = _mm512_unpacklo_pd(v[i], v[i + 1]);
        a[i + 1] = _mm512_unpackhi_pd(v[i], v[i + 1]);
    }
    UNROLL_FOR (size_t i = 0; i < 4; i++) {
        size_t k = i + (i & 2);
        b[k] = _mm512_shuffle_f64x2(a[k], a[k + 2], 0x88);
        b[k + 2] = _mm512_shuffle_f64x2(a[k], a[k + 2], 0xdd);
    }
    UNROLL_FOR (size_t i = 0; i < 4; i++) {
        v[i] = _mm512_shuffle_f64x2(b[i], b[i + 4], 0x88);
        v[i + 4] = _mm512_shuffle_f64x2(b[i], b[i + 4], 0xdd);
    }
}

INLINE vec vzip_evens(vec a, vec b) { return _mm512_unpacklo_pd(a, b); }
INLINE vec vzip_odds(vec a, vec b) { return _mm512_unpackhi_pd(a, b); }
INLINE vec vload_evens(const double *from) { return _mm512_movedup_pd(_mm512_loadu_pd(from)); }
INLINE vec vload_pair(const double *from) { return _mm512_broadcast_f64x2(_mm_loadu_pd(from)); }

INLINE vec vload_pairs(const double *const *runs, size_t i)
{
    __m256d low = _mm256_loadu2_m128d(runs[2] + i, runs[0] + i);
    __m256d high = _mm256_loadu2_m128d(runs[6] + i, runs[4] + i);
    return _mm512_insertf64x4(_mm512_castpd256_pd512(low), high, 1);
}

INLINE void vstore_pairs(double *const *runs, size_t i, vec x)
{
    _mm256_storeu2_m128d(runs[2] + i, runs[0] + i, _mm512_castpd512_pd256(x));
    _mm256_storeu2_m128d(runs[6] + i, runs[4] + i, _mm512_extractf64x4_pd(x, 1));
}

/* Pairs 0 + 1 and 2 + 3 of a, then of b. */
INLINE vec fold_pairs(vec a, vec b)
{
    return (vec)_mm512_shuffle_f64x2(a, b, 0x88) + (vec)_mm512_shuffle_f64x2(a, b, 0xdd);
}

INLINE vec vsum_pairs(const vec v[4])
{
    return fold_pairs(fold_pairs(v[0], v[1]), fold_pairs(v[2], v[3]));
}
