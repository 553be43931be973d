/* Any width in standard C, a lane at a time. See narrow.h for the contract. */
typedef struct {
    int8_t lane[BYTE_LANES];
} bytes;

typedef struct {
    int16_t lane[WORD_LANES];
} words;

typedef struct {
    float lane[FLOAT_LANES];
} floats;

/* Defines the function type_name, whose result has `lane_l` in each lane l. */
#define EACH_LANE(type, name, parameters, lane_l)                        \
    static inline type type##_##name parameters                          \
    {                                                                    \
        type result;                                                     \
        for (size_t l = 0; l < sizeof result / sizeof *result.lane; l++) \
            result.lane[l] = (lane_l);                                   \
        return result;                                                   \
    }

static inline int saturated(int x, int top) { return x > top ? top : x < -top - 1 ? -top - 1 : x; }

/* clang-format off */
EACH_LANE(bytes, splat, (int x), (int8_t)x)
EACH_LANE(bytes, add, (bytes a, bytes b), (int8_t)saturated(a.lane[l] + b.lane[l], INT8_MAX))
EACH_LANE(bytes, max, (bytes a, bytes b), a.lane[l] > b.lane[l] ? a.lane[l] : b.lane[l])
EACH_LANE(bytes, rotate, (bytes x), x.lane[(l - 1) % BYTE_LANES])
EACH_LANE(words, splat, (int x), (int16_t)x)
EACH_LANE(words, add, (words a, words b), (int16_t)saturated(a.lane[l] + b.lane[l], INT16_MAX))
EACH_LANE(words, max, (words a, words b), a.lane[l] > b.lane[l] ? a.lane[l] : b.lane[l])
EACH_LANE(words, rotate, (words x, size_t count), x.lane[(l - count) % WORD_LANES])
EACH_LANE(floats, splat, (float x), x)
EACH_LANE(floats, add, (floats a, floats b), a.lane[l] + b.lane[l])
EACH_LANE(floats, max, (floats a, floats b), a.lane[l] > b.lane[l] ? a.lane[l] : b.lane[l])
EACH_LANE(floats, mul, (floats a, floats b), a.lane[l] * b.lane[l])
EACH_LANE(floats, fma, (floats a, floats b, floats c), a.lane[l] * b.lane[l] + c.lane[l])
EACH_LANE(floats, rotate, (floats x, size_t count), x.lane[(l - count) % FLOAT_LANES])
EACH_LANE(floats, reverse, (floats x), x.lane[FLOAT_LANES - 1 - l])
EACH_LANE(floats, if_positive, (floats x, floats a, floats b), x.lane[l] > 0 ? a.lane[l] : b.lane[l])

static inline bool bytes_any_above(bytes a, bytes b)
/* clang-format on */
{
    bool any = false;
    for (size_t l = 0; l < BYTE_LANES; l++) any |= a.lane[l] > b.lane[l];
    return any;
}

static inline unsigned floats_above(floats a, floats b)
{
    unsigned bits = 0;
    for (size_t l = 0; l < FLOAT_LANES; l++) bits |= (unsigned)(a.lane[l] > b.lane[l]) << l;
    return bits;
}
