/* What the workloads share: seeded random numbers, ways to use a block, clocks and threads.
 * Every failure ends the program, so that no figure comes from a run that went wrong. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* The switcher takes these into a server, which may have functions of the same names. */
#pragma GCC visibility push(hidden)

enum {
    CACHE_LINE = 64,
    SMALLEST_PAGE = 4096,
    /* A constructor fills in a few fields; it seldom writes the whole of a big block. */
    HEAD_BYTES = 256,
};

/* Prints `what` and exits with a failure. */
_Noreturn void fail(const char *what);

/* Reads `clock`, in nanoseconds. */
uint64_t clock_ns(clockid_t clock);

/* Returns a field of /proc/self/status that is given in kB, such as "VmRSS:", in bytes. */
size_t status_bytes(const char *field);

/* Returns zeroed, resident memory that does not come from the allocator being measured. */
void *scratch_map(size_t size);

/* Starts a thread with a small stack, so that thousands fit. */
pthread_t start_thread(void *(*function)(void *), void *argument);

/* Advances `state`, which may start at any value, and returns a number below `limit` <= 2^32. */
static inline size_t random_below(uint64_t *state, size_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return ((*state >> 32) * limit) >> 32;
}

/* Returns a size from `least` up to `most`, both powers of two. Each doubling is as likely as any
 * other, so small sizes are the commonest, as in programs. */
static inline size_t random_size(uint64_t *state, size_t least, size_t most)
{
    size_t base = least << random_below(state, __builtin_ctzl(most) - __builtin_ctzl(least));
    return base + random_below(state, base);
}

/* Writes a byte every `stride` bytes of the first `size`, and returns `block`. */
static inline char *touch(char *block, size_t size, size_t stride)
{
    if (!block)
        fail("out of memory");
    for (size_t offset = 0; offset < size; offset += stride)
        ((volatile char *)block)[offset] = 1;
    return block;
}

/* Allocates a block and writes to each cache line of its head. */
static inline char *new_object(size_t size)
{
    return touch(malloc(size), size < HEAD_BYTES ? size : HEAD_BYTES, CACHE_LINE);
}

/* Reads a block that was touched, as a destructor would, and frees it. Accepts NULL. */
static inline void delete_object(char *block)
{
    if (!block)
        return;
    if (*block != 1)
        fail("a block lost its contents");
    free(block);
}

#pragma GCC visibility pop
