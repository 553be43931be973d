/* Four lanes on AVX2 with FMA. See vector.h for the contract. */
#include <immintrin.h>

#define LANES 4
#define REGISTERS 16

typedef double vec __attribute__((vector_size(32)));
typedef uint64_t ivec __attribute__((vector_size(32)));
typedef ivec vmask;

INLINE vec vsplat(double x) { return _mm256_set1_pd(x); }
INLINE vec vfma(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
INLINE vec vmin(vec a, vec b) { return _mm256_min_pd(a, b); }
INLINE vec vmax(vec a, vec b) { return _mm256_max_pd(a, b); }
INLINE vec vsqrt(vec x) { return _mm256_sqrt_pd(x); }
INLINE vmask vless(vec a, vec b) { return (vmask)_mm256_cmp_pd(a, b, _CMP_LT_OQ); }
INLINE vmask vequal(vec a, vec b) { return (vmask)_mm256_cmp_pd(a, b, _CMP_EQ_OQ); }
INLINE vec vselect(vmask m, vec a, vec b) { return _mm256_blendv_pd(b, a, (vec)m); }
INLINE unsigned vmask_bits(vmask m) { return (unsigned)_mm256_movemask_pd((vec)m); }
INLINE vmask vmask_of(unsigned bits) { return (vmask)(((ivec){1, 2, 4, 8} & bits) != 0); }
INLINE ivec vbits(vec x) { return (ivec)x; }
INLINE vec vfrom_bits(ivec x) { return (vec)x; }

INLINE vec vgather(const double *table, const int32_t *index)
{
    return (vec){table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
}

INLINE vec vpick(const double *table, ivec index)
{
    __m256i halves = (__m256i)((index << 1 | index << 33) | (uint64_t)1 << 32);
    __m256 low = _mm256_permutevar8x32_ps((__m256)_mm256_loadu_pd(table), halves);
    __m256 high = _mm256_permutevar8x32_ps((__m256)_mm256_loadu_pd(table + 4), halves);
    return vselect(index << 61, (vec)high, (vec)low);
}

INLINE vec vrotate(vec x, size_t count)
{
    if (count & 1) x = _mm256_permute4x64_pd(x, 0x93);
    return count & 2 ? (vec)_mm256_permute2f128_pd(x, x, 1) : x;
}

INLINE vec vsum(vec x)
{
    x += (vec)_mm256_permute2f128_pd(x, x, 1);
    return x + (vec)_mm256_permute_pd(x, 5);
}

INLINE vec vtop(vec x)
{
    x = vmax(x, _mm256_permute2f128_pd(x, x, 1));
    return vmax(x, _mm256_permute_pd(x, 5));
}

INLINE void vtranspose(vec v[LANES])
{
    vec even_low = _mm256_unpacklo_pd(v[0], v[1]), odd_low = _mm256_unpackhi_pd(v[0], v[1]);
    vec even_high = _mm256_unpacklo_pd(v[2], v[3]), odd_high = _mm256_unpackhi_pd(v[2], v[3]);
    v[0] = _mm256_permute2f128_pd(even_low, even_high, 0x20);
    v[1] = _mm256_permute2f128_pd(odd_low, odd_high, 0x20);
    v[2] = _mm256_permute2f128_pd(even_low, even_high, 0x31);
    v[3] = _mm256_permute2f128_pd(odd_low, odd_high, 0x31);
}

INLINE vec vzip_evens(vec a, vec b) { return _mm256_unpacklo_pd(a, b); }
INLINE vec vzip_odds(vec a, vec b) { return _mm256_unpackhi_pd(a, b); }
INLINE vec vload_evens(const double *from) { return _mm256_movedup_pd(_mm256_loadu_pd(from)); }
INLINE vec vload_pair(const double *from) { return _mm256_broadcast_pd((const void *)from); }

INLINE vec vload_pairs(const double *const *runs, size_t i)
{
    return _mm256_loadu2_m128d(runs[2] + i, runs[0] + i);
}

INLINE void vstore_pairs(double *const *runs, size_t i, vec x)
{
    _mm256_storeu2_m128d(runs[2] + i, runs[0] + i, x);
}

INLINE vec vsum_pairs(const vec v[2])
{
    return _mm256_blend_pd(v[0], v[1], 0xc) + _mm256_permute2f128_pd(v[0], v[1], 0x21);
}
