/* Two lanes on any GCC or Clang target: SSE2 on x86-64, NEON on arm64. See vector.h. */
#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define LANES 2

typedef double vec __attribute__((vector_size(16)));
typedef uint64_t ivec __attribute__((vector_size(16)));
typedef ivec vmask;

INLINE vec vsplat(double x) { return (vec){x, x}; }
INLINE vec vsqrt(vec x) { return (vec){sqrt(x[0]), sqrt(x[1])}; }
INLINE vmask vless(vec a, vec b) { return (vmask)(a < b); }
INLINE vmask vequal(vec a, vec b) { return (vmask)(a == b); }
INLINE vec vselect(vmask m, vec a, vec b) { return (vec)((m & (ivec)a) | (~m & (ivec)b)); }
INLINE vmask vmask_of(unsigned bits) { return -(ivec){bits & 1, bits >> 1 & 1}; }
INLINE ivec vbits(vec x) { return (ivec)x; }
INLINE vec vfrom_bits(ivec x) { return (vec)x; }

#if defined(__x86_64__) || defined(_M_X64)
INLINE vec vmin(vec a, vec b) { return _mm_min_pd(a, b); }
INLINE vec vmax(vec a, vec b) { return _mm_max_pd(a, b); }
INLINE unsigned vmask_bits(vmask m) { return (unsigned)_mm_movemask_pd((vec)m); }
#else
INLINE vec vmin(vec a, vec b) { return vselect(vless(a, b), a, b); }
INLINE vec vmax(vec a, vec b) { return vselect(vless(b, a), a, b); }
INLINE unsigned vmask_bits(vmask m) { return (unsigned)((m[0] & 1) | (m[1] & 2)); }
#endif

#ifdef __aarch64__
#define REGISTERS 32
INLINE vec vfma(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
#else
#define REGISTERS 16
INLINE vec vfma(vec a, vec b, vec c) { return a * b + c; }
#endif

INLINE vec vgather(const double *table, const int32_t *index)
{
    return (vec){table[index[0]], table[index[1]]};
}

INLINE vec vpick(const double *table, ivec index)
{
    return (vec){table[index[0]], table[index[1]]};
}

INLINE vec vrotate(vec x, size_t count) { return count ? (vec){x[1], x[0]} : x; }
INLINE vec vsum(vec x) { return x + (vec){x[1], x[0]}; }
INLINE vec vtop(vec x) { return vmax(x, (vec){x[1], x[0]}); }

INLINE vec vzip_evens(vec a, vec b) { return (vec){a[0], b[0]}; }
INLINE vec vzip_odds(vec a, vec b) { return (vec){a[1], b[1]}; }
INLINE vec vload_evens(const double *from) { return vsplat(*from); }
INLINE vec vload_pair(const double *from) { return (vec){from[0], from[1]}; }
INLINE vec vload_pairs(const double *const *runs, size_t i) { return vload_pair(runs[0] + i); }
INLINE void vstore_pairs(double *const *runs, size_t i, vec x)
{
    memcpy(runs[0] + i, &x, sizeof x);
}
INLINE vec vsum_pairs(const vec v[1]) { return v[0]; }

INLINE void vtranspose(vec v[LANES])
{
    vec first = vzip_evens(v[0], v[1]), second = vzip_odds(v[0], v[1]);
    v[0] = first;
    v[1] = second;
}
