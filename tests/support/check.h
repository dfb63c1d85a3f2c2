/* Assertions for C tests. Unlike assert(), they stay in an optimised build. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                            \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                \
        }                                                                           \
    } while (0)

/* Compares two integers, and prints both if `left op right` does not hold. */
#define CHECK_THAT(left, op, right)                                                              \
    do {                                                                                         \
        long long left_ = (long long)(left), right_ = (long long)(right);                        \
        if (!(left_ op right_)) {                                                                \
            fprintf(stderr, "%s:%d: failed: %s %s %s (%lld, %lld)\n", __FILE__, __LINE__, #left, \
                    #op, #right, left_, right_);                                                 \
            abort();                                                                             \
        }                                                                                        \
    } while (0)
