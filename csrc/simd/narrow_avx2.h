/* 32 bytes on AVX2 with FMA. See narrow.h for the contract. */
#define HAS_BYTE_LOOKUP

/* Typed by their lanes: held as __m256i, GCC copies each one that a loop carries. */
typedef char bytes __attribute__((vector_size(32)));
typedef short words __attribute__((vector_size(32)));
typedef __m256 floats;

INLINE bytes bytes_splat(int x) { return (bytes)_mm256_set1_epi8((char)x); }
INLINE bytes bytes_add(bytes a, bytes b) { return (bytes)_mm256_adds_epi8((__m256i)a, (__m256i)b); }
INLINE bytes bytes_max(bytes a, bytes b) { return (bytes)_mm256_max_epi8((__m256i)a, (__m256i)b); }
INLINE bool bytes_any_above(bytes a, bytes b)
{
    return _mm256_movemask_epi8(_mm256_cmpgt_epi8((__m256i)a, (__m256i)b)) != 0;
}
INLINE bytes bytes_rotate(bytes v)
{
    __m256i x = (__m256i)v;
    return (bytes)_mm256_alignr_epi8(x, _mm256_permute2x128_si256(x, x, 1), 15);
}

INLINE size_t translate_letters(const uint8_t *from, const uint8_t table[32], uint8_t *to)
{
    __m256i x = _mm256_loadu_si256((const void *)from);
    __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16)));
    __m256i codes = _mm256_blendv_epi8(_mm256_shuffle_epi8(low, x), _mm256_shuffle_epi8(high, x),
                                       _mm256_slli_epi16(x, 3));
    _mm256_storeu_si256((void *)to, codes);
    uint32_t others =
        (uint32_t)_mm256_movemask_epi8(codes | _mm256_subs_epi8(x, _mm256_set1_epi8(64)));
    return others ? lowest_bit(others) : BYTE_LANES;
}

INLINE words words_splat(int x) { return (words)_mm256_set1_epi16((short)x); }
INLINE words words_add(words a, words b)
{
    return (words)_mm256_adds_epi16((__m256i)a, (__m256i)b);
}
INLINE words words_max(words a, words b) { return (words)_mm256_max_epi16((__m256i)a, (__m256i)b); }

INLINE words words_rotate(words v, size_t count)
{
    __m256i x = (__m256i)v;
    __m256i swapped = _mm256_permute2x128_si256(x, x, 1);
    return (words)(count == 1   ? _mm256_alignr_epi8(x, swapped, 14)
                   : count == 2 ? _mm256_alignr_epi8(x, swapped, 12)
                   : count == 4 ? _mm256_permute4x64_epi64(x, 0x93)
                                : swapped);
}

INLINE floats floats_splat(float x) { return _mm256_set1_ps(x); }
INLINE floats floats_add(floats a, floats b) { return _mm256_add_ps(a, b); }
INLINE floats floats_max(floats a, floats b) { return _mm256_max_ps(a, b); }
INLINE floats floats_mul(floats a, floats b) { return _mm256_mul_ps(a, b); }
INLINE floats floats_fma(floats a, floats b, floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE floats floats_rotate(floats x, size_t count)
{
    return (floats)words_rotate((words)x, 2 * count);
}

INLINE unsigned floats_above(floats a, floats b)
{
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ));
}

INLINE floats floats_reverse(floats x)
{
    return _mm256_permutevar8x32_ps(x, _mm256_set_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE floats floats_if_positive(floats x, floats a, floats b)
{
    return _mm256_blendv_ps(b, a, _mm256_cmp_ps(x, _mm256_setzero_ps(), _CMP_GT_OQ));
}
