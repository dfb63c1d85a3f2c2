/* Times a malloc and free under 25 frames, when the block is sampled and when it is not.
 *
 *     bench_sample_cost SIZE PAIRS
 *
 * The mean interval is set to about an eighth of the size: nearly every block is then sampled, yet
 * the profiler still draws each interval and computes each weight. */
#include "bench/programs/mallctl.h"
#include "bench/programs/workload.h"

#include <execinfo.h>
#include <stdbool.h>
#include <stdio.h>

enum {
    FRAMES = 25,
    LG_MEANS_PER_BLOCK = 3,
    /* So long an interval that nothing is sampled. */
    LG_NEVER = 50,
    REUSE_TRIALS = 100,
};

static size_t size, pairs;

static void control(const char *name, void *value, size_t value_size)
{
    mallctl_function *mallctl = find_mallctl();
    if (!mallctl || mallctl(name, NULL, NULL, value, value_size) != 0)
        fail("this allocator has no profiler");
}

static __attribute__((noinline)) double time_pairs(void)
{
    void *frames[2 * FRAMES];
    if (backtrace(frames, COUNT_OF(frames)) != FRAMES)
        fail("the stack has the wrong depth");
    uint64_t start = 0;
    for (size_t i = 0; i < pairs + pairs / 10; i++) {
        if (i == pairs / 10)
            start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        free(touch(malloc(size), 1, 1));
    }
    return (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / (double)pairs;
}

/* Each level is a function of its own, as in a server: recursion would flatter a cache of rules. */
typedef double level(unsigned remaining);
static level *const levels[FRAMES];

#define LEVEL(n)                                                             \
    static __attribute__((noinline)) double level_##n(unsigned remaining)    \
    {                                                                        \
        volatile double room[(n) + 1];                                       \
        room[n] = remaining ? levels[(n) + 1](remaining - 1) : time_pairs(); \
        return room[n];                                                      \
    }
#define LEVEL_NAME(n) level_##n,
/* clang-format off */
#define EACH_LEVEL(DO)                                                          \
    DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11)   \
    DO(12) DO(13) DO(14) DO(15) DO(16) DO(17) DO(18) DO(19) DO(20) DO(21) DO(22)
/* clang-format on */

EACH_LEVEL(LEVEL) // NOLINT(clang-analyzer-core.CallAndMessage): the last level calls no other
static level *const levels[FRAMES] = {EACH_LEVEL(LEVEL_NAME)};

/* The share of sampled requests that get the very block that an unsampled one has just freed. Only
 * a cache that serves both can give it every time. */
static double measure_reuse(void)
{
    unsigned reused = 0;
    for (unsigned i = 0; i < REUSE_TRIALS; i++) {
        control("prof.active", &(bool){false}, sizeof(bool));
        char *block = touch(malloc(size), 1, 1);
        uintptr_t address = (uintptr_t)block;
        control("prof.active", &(bool){true}, sizeof(bool));
        free(block);
        block = touch(malloc(size), 1, 1);
        reused += (uintptr_t)block == address;
        free(block);
    }
    return (double)reused / REUSE_TRIALS;
}

int main(int count, char **arguments)
{
    if (count != 3)
        fail("usage: bench_sample_cost SIZE PAIRS");
    size = strtoul(arguments[1], NULL, 10);
    pairs = strtoul(arguments[2], NULL, 10);
    if (size < 2 << LG_MEANS_PER_BLOCK || !pairs)
        fail("the size must be at least 16, and there must be a pair");
    void *frames[FRAMES];
    /* The first level and time_pairs make two frames. */
    unsigned remaining = FRAMES - 2 - (unsigned)backtrace(frames, FRAMES);

    size_t lg_sample = 63 - (size_t)__builtin_clzl(size) - LG_MEANS_PER_BLOCK;
    control("prof.reset", &lg_sample, sizeof lg_sample);
    double sampled = level_0(remaining), reused = measure_reuse();
    control("prof.reset", &(size_t){LG_NEVER}, sizeof(size_t));
    printf("{\"sampled_ns\": %.1f, \"plain_ns\": %.1f, \"reused\": %.2f}\n", sampled,
           level_0(remaining), reused);
    return 0;
}
