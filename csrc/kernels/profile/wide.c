/* Forward with an exponent of its own for every weight, so that nothing can underflow.
 *
 * Where a hit cannot begin anew at any node for a modest price, as in global mode, a state
 * that is 2^-2000 of the row's best can still turn out to be the explanation. No scaling of
 * whole rows is safe there. */
#include "simd/elementary.h"

/* mantissa * 2^exponent. Mantissas stay within a few dozen bits of 1 and are never 0: zero is
 * an exponent so low that no product of real weights gets near it. */
typedef struct {
    vec mantissa, exponent;
} number;

#define ZERO_EXPONENT -0x1p100

INLINE number from_log(vec x)
{
    vmask is_zero = vless(x, vsplat(-0x1p50));
    x = vselect(is_zero, vzero(), x);
    vec whole = vround(x);
    return (number){vexp_near_zero((x - whole) * LN_2),
                    vselect(is_zero, vsplat(ZERO_EXPONENT), whole)};
}

INLINE number plus(number a, number b)
{
    vec top = vmax(a.exponent, b.exponent);
    return (number){vscale(a.mantissa, a.exponent - top) + vscale(b.mantissa, b.exponent - top),
                    top};
}

INLINE number times(number a, number b)
{
    return (number){a.mantissa * b.mantissa, a.exponent + b.exponent};
}

INLINE number times_plus(number a, number b, number c) { return plus(times(a, b), c); }

INLINE number rotated(number a, size_t count)
{
    return (number){vrotate(a.mantissa, count), vrotate(a.exponent, count)};
}

INLINE number tidy(number a)
{
    vec excess = vexponent(a.mantissa);
    return (number){vscale(a.mantissa, -excess), a.exponent + excess};
}

#include "recursion.h"

#define TOGETHER 1

INLINE void start_sequence(const tables *t, size_t length, row *r) { start_row(t, length, r); }

INLINE void step(const tables *t, size_t count, row *const rows[], const uint8_t symbols[])
{
    advance(t, count, rows, symbols, NULL);
}

static double total(const row *r)
{
    number weight = times(r->after, r->leave);
    double exponent = vlane(weight.exponent, 0);
    return exponent < ZERO_EXPONENT / 2 ? -INFINITY : log2(vlane(weight.mantissa, 0)) + exponent;
}

#include "forward.h"

const profile_method KERNEL(profile_wide) = {.prepare = prepare, .score = score};
