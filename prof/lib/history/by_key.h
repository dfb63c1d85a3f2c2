/* Sorts and searches arrays whose items begin with a uint64_t, their key. No locks. */
#pragma once

#include "alloc/base/sort.h"

static inline bool has_lower_key(const void *left, const void *right)
{
    return *(const uint64_t *)left < *(const uint64_t *)right;
}

/* The index of the first of the sorted items whose key is at least `key`, or else `count`. */
INLINE size_t first_from_key(const void *items, size_t count, size_t size, uint64_t key)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (has_lower_key((const char *)items + middle * size, &key))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
