/* The recursion in plain doubles. */
#ifndef HMMC_PROFILE_DOUBLES_H
#define HMMC_PROFILE_DOUBLES_H

#include "simd/elementary.h"

typedef vec number;

INLINE number from_log(vec x)
{
    x = vmax(x, vsplat(-1100));
    vec whole = vround(x);
    return vscale(vexp_near_zero((x - whole) * LN_2), whole);
}

INLINE number plus(number a, number b) { return a + b; }
INLINE number times(number a, number b) { return a * b; }
INLINE number times_plus(number a, number b, number c) { return vfma(a, b, c); }
INLINE number rotated(number a, size_t count) { return vrotate(a, count); }
INLINE number tidy(number a) { return a; }

#include "recursion.h"

#define TOGETHER (REGISTERS > 16 ? 4 : 2)

#endif
