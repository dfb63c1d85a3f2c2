/* Words and arithmetic that every file of the library uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
/* A server takes samples with cold caches, so what each one needs is kept on a few pages. */
#define SAMPLE_CODE __attribute__((section(".text.hot")))
#define SAMPLE_DATA __attribute__((section(".data.hot")))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define CACHE_LINE 64

/* Relaxed access to a field that other threads read or write without its lock. */
#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define STORE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELAXED)
#define ADD(field, amount) __atomic_add_fetch(&(field), (amount), __ATOMIC_RELAXED)
#define SUBTRACT(field, amount) __atomic_sub_fetch(&(field), (amount), __ATOMIC_RELAXED)
#define LOAD_ACQUIRE(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define STORE_RELEASE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELEASE)

/* `a` less `b`, or 0 if `b` is more. */
INLINE size_t size_less(size_t a, size_t b)
{
    return a > b ? a - b : 0;
}

INLINE size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

INLINE size_t size_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* `unit` is a power of two in both of these. */
INLINE size_t round_down(size_t value, size_t unit)
{
    return value & ~(unit - 1);
}

INLINE size_t round_up(size_t value, size_t unit)
{
    return round_down(value + unit - 1, unit);
}

/* The position of the highest set bit. `value` is not 0. */
INLINE unsigned log2_floor(size_t value)
{
    return 63U ^ (unsigned)__builtin_clzll(value);
}

/* Most masks are empty, and without a popcount instruction the count is a call. */
INLINE size_t count_bits(uint64_t mask)
{
    return mask ? (size_t)__builtin_popcountll(mask) : 0;
}

/* Decodes the UTF-8 character at `bytes`. Returns its length, or 0 if it is not valid. */
INLINE size_t character_decode(const char *bytes, size_t available, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = (unsigned char)bytes[0];
    if (*code < 0x80)
        return 1;
    size_t length = (size_t)__builtin_clz(~(*code << 24));
    if (length < 2 || length >= COUNT_OF(least) || length > available)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | ((unsigned char)bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

/* Whether a character of text from outside must be escaped: a control, or a mark that reorders or
 * breaks lines. */
INLINE bool character_is_unsafe(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

INLINE bool starts_with(const char *text, const char *start)
{
    return __builtin_strncmp(text, start, __builtin_strlen(start)) == 0;
}
