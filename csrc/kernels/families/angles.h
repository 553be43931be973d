/* The terms of a featurewise family of angles. Sines and cosines are of half the angle: the usual
 * cos(x - mean) - 1 would cancel near the mean. */
#ifndef HMMC_KERNELS_ANGLES_H
#define HMMC_KERNELS_ANGLES_H

#include "family.h"
#include "simd/circular.h"

struct direction {
    double sine, cosine;
};
struct terms {
    vec sine, cosine;
};

INLINE struct direction direction_of(double angle)
{
    return (struct direction){sin(angle / 2), cos(angle / 2)};
}

INLINE struct terms terms_of(vec x)
{
    struct terms at;
    vsincos_up_to_sign(x * 0.5, &at.sine, &at.cosine);
    return at;
}

INLINE vec sine_of_gap(struct terms at, struct direction mean)
{
    return vfma(at.sine, vsplat(mean.cosine), at.cosine * -mean.sine);
}

INLINE vec cosine_of_gap(struct terms at, struct direction mean)
{
    return vfma(at.cosine, vsplat(mean.cosine), at.sine * mean.sine);
}

#endif
