/* Does some work, stops, and prints how far RSS stands above its start some seconds later.
 *
 *     bench_idle sleepers|all-freed|sparse SECONDS
 *
 * Nothing calls the allocator while it waits. The start is read before any thread exists, so
 * thread stacks count against the allocator too. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench/programs/workload.h"

enum {
    SLEEPERS = 500,
    SLEEPER_BYTES = 2 * MIB,
    SLEEPER_LEAST = 16,
    SLEEPER_MOST = 32 * KIB,
    BLOCKS = 1000000,
    BLOCK_LEAST = 64,
    BLOCK_MOST = 1024,
    SPARSE_KEEPS_ONE_IN = 200,
};

static pthread_barrier_t all_asleep;

static void *new_filled(size_t size)
{
    return touch(malloc(size), size, CACHE_LINE);
}

/* The blocks form a list, since an array of them would stay resident on the stack. */
static void *use_and_sleep(void *seed)
{
    void **newest = NULL;
    for (size_t used = 0; used < SLEEPER_BYTES;) {
        size_t size = random_size(seed, SLEEPER_LEAST, SLEEPER_MOST);
        void **block = new_filled(size);
        *block = newest;
        newest = block;
        used += size;
    }
    while (newest) {
        void **older = *newest;
        free(newest);
        newest = older;
    }
    pthread_barrier_wait(&all_asleep);
    for (;;)
        pause();
    return NULL;
}

static void run_sleepers(void)
{
    static uint64_t seeds[SLEEPERS];
    pthread_barrier_init(&all_asleep, NULL, SLEEPERS + 1);
    for (size_t i = 0; i < SLEEPERS; i++) {
        seeds[i] = i;
        start_thread(use_and_sleep, &seeds[i]);
    }
    pthread_barrier_wait(&all_asleep);
}

/* Keeps one block in `keep_one_in`, or none if that is 0. */
static void fill_and_free(size_t keep_one_in)
{
    uint64_t random = 0;
    void **blocks = scratch_map(BLOCKS * sizeof *blocks);
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = new_filled(BLOCK_LEAST + random_below(&random, BLOCK_MOST - BLOCK_LEAST + 1));
    for (size_t i = 0; i < BLOCKS; i++) {
        if (keep_one_in == 0 || i % keep_one_in != 0)
            free(blocks[i]);
    }
    munmap(blocks, BLOCKS * sizeof *blocks);
}

static void run_all_freed(void)
{
    fill_and_free(0);
}

static void run_sparse(void)
{
    fill_and_free(SPARSE_KEEPS_ONE_IN);
}

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {{"sleepers", run_sleepers}, {"all-freed", run_all_freed}, {"sparse", run_sparse}};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 3 && i < COUNT_OF(cases); i++) {
        if (strcmp(argv[1], cases[i].name) != 0)
            continue;
        long start = (long)status_bytes("VmRSS:");
        cases[i].run();
        sleep(strtoul(argv[2], NULL, 10));
        long kept = (long)status_bytes("VmRSS:") - start;
        printf("{\"kept\": %ld, \"start\": %ld, \"peak_rss\": %zu}\n", kept, start,
               status_bytes("VmHWM:"));
        return 0;
    }
    fail("usage: bench_idle sleepers|all-freed|sparse SECONDS");
}
