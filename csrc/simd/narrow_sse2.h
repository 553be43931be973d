/* 16 bytes on SSE2. See narrow.h for the contract. */
typedef __m128i bytes;
typedef __m128i words;
typedef __m128 floats;

INLINE bytes bytes_splat(int x) { return _mm_set1_epi8((char)x); }
INLINE bytes bytes_add(bytes a, bytes b) { return _mm_adds_epi8(a, b); }
INLINE bool bytes_any_above(bytes a, bytes b)
{
    return _mm_movemask_epi8(_mm_cmpgt_epi8(a, b)) != 0;
}
INLINE bytes bytes_rotate(bytes x) { return _mm_slli_si128(x, 1) | _mm_srli_si128(x, 15); }

/* SSE2 has only the unsigned maximum. */
INLINE bytes bytes_max(bytes a, bytes b)
{
    bytes sign = bytes_splat(INT8_MIN);
    return _mm_max_epu8(a ^ sign, b ^ sign) ^ sign;
}

INLINE words words_splat(int x) { return _mm_set1_epi16((short)x); }
INLINE words words_add(words a, words b) { return _mm_adds_epi16(a, b); }
INLINE words words_max(words a, words b) { return _mm_max_epi16(a, b); }

INLINE words words_rotate(words x, size_t count)
{
    if (count == 1) return _mm_or_si128(_mm_slli_si128(x, 2), _mm_srli_si128(x, 14));
    return count == 2 ? _mm_shuffle_epi32(x, 0x93) : _mm_shuffle_epi32(x, 0x4e);
}

INLINE floats floats_splat(float x) { return _mm_set1_ps(x); }
INLINE floats floats_add(floats a, floats b) { return a + b; }
INLINE floats floats_max(floats a, floats b) { return _mm_max_ps(a, b); }
INLINE floats floats_mul(floats a, floats b) { return a * b; }
INLINE floats floats_fma(floats a, floats b, floats c) { return a * b + c; }
INLINE floats floats_rotate(floats x, size_t count)
{
    return (floats)words_rotate((words)x, 2 * count);
}
INLINE floats floats_reverse(floats x) { return _mm_shuffle_ps(x, x, 0x1b); }
INLINE unsigned floats_above(floats a, floats b)
{
    return (unsigned)_mm_movemask_ps(_mm_cmpgt_ps(a, b));
}

INLINE floats floats_if_positive(floats x, floats a, floats b)
{
    floats is_positive = _mm_cmpgt_ps(x, _mm_setzero_ps());
    return _mm_or_ps(_mm_and_ps(is_positive, a), _mm_andnot_ps(is_positive, b));
}
