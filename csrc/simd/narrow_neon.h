/* 16 bytes on arm64's NEON. See narrow.h for the contract. */
typedef int8x16_t bytes;
typedef int16x8_t words;
typedef float32x4_t floats;

INLINE bytes bytes_splat(int x) { return vdupq_n_s8((int8_t)x); }
INLINE bytes bytes_add(bytes a, bytes b) { return vqaddq_s8(a, b); }
INLINE bytes bytes_max(bytes a, bytes b) { return vmaxq_s8(a, b); }
INLINE bool bytes_any_above(bytes a, bytes b) { return vmaxvq_u8(vcgtq_s8(a, b)) != 0; }
INLINE bytes bytes_rotate(bytes x) { return vextq_s8(x, x, 15); }

INLINE words words_splat(int x) { return vdupq_n_s16((int16_t)x); }
INLINE words words_add(words a, words b) { return vqaddq_s16(a, b); }
INLINE words words_max(words a, words b) { return vmaxq_s16(a, b); }

INLINE words words_rotate(words x, size_t count)
{
    return count == 1 ? vextq_s16(x, x, 7) : count == 2 ? vextq_s16(x, x, 6) : vextq_s16(x, x, 4);
}

INLINE floats floats_splat(float x) { return vdupq_n_f32(x); }
INLINE floats floats_add(floats a, floats b) { return vaddq_f32(a, b); }
INLINE floats floats_max(floats a, floats b) { return vmaxq_f32(a, b); }
INLINE floats floats_mul(floats a, floats b) { return vmulq_f32(a, b); }
INLINE floats floats_fma(floats a, floats b, floats c) { return vfmaq_f32(c, a, b); }
INLINE floats floats_reverse(floats x) { return vrev64q_f32(vextq_f32(x, x, 2)); }

INLINE floats floats_rotate(floats x, size_t count)
{
    return count == 1 ? vextq_f32(x, x, 3) : vextq_f32(x, x, 2);
}

INLINE unsigned floats_above(floats a, floats b)
{
    static const uint32_t bits[] = {1, 2, 4, 8};
    return vaddvq_u32(vandq_u32(vcgtq_f32(a, b), vld1q_u32(bits)));
}

INLINE floats floats_if_positive(floats x, floats a, floats b)
{
    return vbslq_f32(vcgtzq_f32(x), a, b);
}
