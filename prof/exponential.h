/* The two functions of the exponential distribution that a sample needs, each within one part in
 * 1e8. libm's are more exact, but in a server their code and tables are never in the cache, and
 * took a sixth of a sample's time. */
#pragma once

#include "alloc/base.h"

#include <math.h>
#include <string.h>

#define MANTISSA_BITS 52

/* -log(uniform), for a normal number in (0, 1]. */
INLINE double exponential_quantile(double uniform)
{
    /* uniform = near_one * 2^exponent, with near_one between the roots of 1/2 and 2. */
    const double lowest = M_SQRT1_2;
    int64_t bits, lowest_bits;
    memcpy(&bits, &uniform, sizeof bits);
    memcpy(&lowest_bits, &lowest, sizeof lowest_bits);
    int64_t exponent = (bits - lowest_bits) >> MANTISSA_BITS;
    bits -= exponent * ((int64_t)1 << MANTISSA_BITS);
    double near_one;
    memcpy(&near_one, &bits, sizeof near_one);

    /* log((1 + s) / (1 - s)) = 2 (s + s^3 / 3 + s^5 / 5 + ...) */
    double s = (1 - near_one) / (1 + near_one), s2 = s * s;
    double series = 2 + s2 * (2.0 / 3 + s2 * (2.0 / 5 + s2 * (2.0 / 7 + s2 * (2.0 / 9))));
    return s * series - (double)exponent * M_LN2;
}

/* 1 - exp(-ratio), for a ratio from 0 to 16. */
INLINE double exponential_probability(double ratio)
{
    /* A Pade approximant for a small part of the ratio. Two parts both miss with the square of the
     * chance that one does. */
    enum {
        DOUBLINGS = 5
    };
    double x = ratio / (1 << DOUBLINGS), x2 = x * x;
    double odd = x * (0.5 + x2 * (1.0 / 120)), even = 1 + x2 * 0.1;
    double chance = 2 * odd / (even + odd);
#pragma GCC unroll 5
    for (int i = 0; i < DOUBLINGS; i++)
        chance *= 2 - chance;
    return chance;
}
