/* 64 bytes on AVX-512. See narrow.h for the contract. */
#define HAS_BYTE_LOOKUP

/* Typed by their lanes: held as __m512i, GCC copies each one that a loop carries. */
typedef char bytes __attribute__((vector_size(64)));
typedef short words __attribute__((vector_size(64)));
typedef __m512 floats;

INLINE bytes bytes_splat(int x) { return (bytes)_mm512_set1_epi8((char)x); }
INLINE bytes bytes_add(bytes a, bytes b) { return (bytes)_mm512_adds_epi8((__m512i)a, (__m512i)b); }
INLINE bytes bytes_max(bytes a, bytes b) { return (bytes)_mm512_max_epi8((__m512i)a, (__m512i)b); }
INLINE bool bytes_any_above(bytes a, bytes b)
{
    return _mm512_cmpgt_epi8_mask((__m512i)a, (__m512i)b) != 0;
}
INLINE bytes bytes_rotate(bytes v)
{
    __m512i x = (__m512i)v;
    return (bytes)_mm512_alignr_epi8(x, _mm512_alignr_epi32(x, x, 12), 15);
}

INLINE size_t translate_letters(const uint8_t *from, const uint8_t table[32], uint8_t *to)
{
    __m512i x = _mm512_loadu_si512(from);
    __m512i low = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table));
    __m512i high = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)(table + 16)));
    __m512i codes = _mm512_mask_shuffle_epi8(
        _mm512_shuffle_epi8(low, x), _mm512_test_epi8_mask(x, _mm512_set1_epi8(16)), high, x);
    _mm512_storeu_si512(to, codes);
    uint64_t others = _mm512_movepi8_mask(codes | _mm512_subs_epi8(x, _mm512_set1_epi8(64)));
    return others ? lowest_bit(others) : BYTE_LANES;
}

INLINE words words_splat(int x) { return (words)_mm512_set1_epi16((short)x); }
INLINE words words_add(words a, words b)
{
    return (words)_mm512_adds_epi16((__m512i)a, (__m512i)b);
}
INLINE words words_max(words a, words b) { return (words)_mm512_max_epi16((__m512i)a, (__m512i)b); }

INLINE words words_rotate(words v, size_t count)
{
    __m512i x = (__m512i)v;
    if (count == 1) return (words)_mm512_alignr_epi8(x, _mm512_alignr_epi32(x, x, 12), 14);
    return (words)(count == 2   ? _mm512_alignr_epi32(x, x, 15)
                   : count == 4 ? _mm512_alignr_epi32(x, x, 14)
                   : count == 8 ? _mm512_alignr_epi32(x, x, 12)
                                : _mm512_alignr_epi32(x, x, 8));
}

INLINE floats floats_splat(float x) { return _mm512_set1_ps(x); }
INLINE floats floats_add(floats a, floats b) { return _mm512_add_ps(a, b); }
INLINE floats floats_max(floats a, floats b) { return _mm512_max_ps(a, b); }
INLINE floats floats_mul(floats a, floats b) { return _mm512_mul_ps(a, b); }
INLINE floats floats_fma(floats a, floats b, floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE floats floats_rotate(floats x, size_t count)
{
    return (floats)words_rotate((words)x, 2 * count);
}
INLINE unsigned floats_above(floats a, floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }

INLINE floats floats_reverse(floats x)
{
    return _mm512_permutexvar_ps(
        _mm512_set_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15), x);
}

INLINE floats floats_if_positive(floats x, floats a, floats b)
{
    return _mm512_mask_blend_ps((__mmask16)floats_above(x, _mm512_setzero_ps()), b, a);
}
