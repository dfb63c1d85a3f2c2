/* Scenarios of many CPUs, many threads and extreme loads; test_scaling.py gives each its options.
 * They count system calls, pages and addresses, and never time. */
#include "alloc/arena/huge.h"
#include "alloc/arena/large.h"
#include "alloc/cache/thread.h"
#include "alloc/heap/budget.h"
#include "alloc/heap/decay.h"
#include "alloc/heap/heap.h"
#include "alloc/pages/map.h"
#include "alloc/stats/stats.h"
#include "tests/alloc/probe.h"

#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 48
#define BUFFERS 5
#define TOUCHED (32 * KIB)

static struct heap_stats stats;
static char *blocks[128 * KIB];
static pthread_barrier_t step;

/* The calls that change the address space, as this thread has made them. */
static __thread volatile size_t purges, commits;
/* Set while there is one thread, so that a lock that is held is the caller's. */
static volatile bool watching_locks;

static void note_call(void)
{
    if (!watching_locks)
        return;
    CHECK(metadata_pages.lock.word == LOCK_FREE);
    FOR_EACH_BLOCK_HEAP (heap)
        CHECK(heap->lock.word == LOCK_FREE);
    FOR_EACH_ARENA (arena)
        CHECK(arena->spares.lock.word == LOCK_FREE);
}

/* Blocks that are freed during the next purge, as if by another thread. */
static volatile size_t freed_meanwhile;

static void note_purge(void)
{
    purges++;
    while (freed_meanwhile)
        free(blocks[--freed_meanwhile]);
}

#define WRAP(type, name, counting, parameters, arguments) \
    type __real_##name parameters;                        \
    type __wrap_##name parameters                         \
    {                                                     \
        note_call();                                      \
        counting;                                         \
        return __real_##name arguments;                   \
    }

WRAP(bool, os_purge, note_purge(), (void *start, size_t size), (start, size))
WRAP(bool, os_commit, commits++, (void *start, size_t size), (start, size))
WRAP(bool, os_unmap, (void)0, (void *start, size_t size), (start, size))
WRAP(void *, os_map, (void)0, (size_t size, size_t alignment), (size, alignment))
WRAP(void *, os_reserve, (void)0, (size_t size, size_t alignment), (size, alignment))

static void run_threads(size_t count, void *(*run)(void *))
{
    static pthread_t threads[256];
    pthread_barrier_init(&step, NULL, (unsigned)count);
    for (uintptr_t i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, run, (void *)i) == 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static size_t resident_heap(void)
{
    size_t bytes = 0;
    FOR_EACH_BLOCK_HEAP (heap)
        for (const struct region *region = heap->regions; region; region = region->next)
            bytes += resident(region->start, region->frontier << os_page_shift);
    return bytes;
}

static void limit(int resource, size_t bytes)
{
    CHECK(setrlimit(resource, &(struct rlimit){bytes, RLIM_INFINITY}) == 0);
}

/* Each refusal comes after some growth, and finds a cache and spares that relief would take. */
static void be_refused(size_t size)
{
    char *growing = malloc(70 * MIB);
    for (size_t i = 0; i < 100; i++) {
        CHECK((blocks[i] = malloc(2 * MIB)));
        free(malloc(64));
        free(malloc(MIB));
        free(malloc(size)); /* granted only where the kernel is set to overcommit always */
        char *grown = realloc(growing, size);
        growing = grown ? realloc(grown, 70 * MIB) : growing;
    }
    CHECK_THAT(purges, ==, 0);
    CHECK(block_pages->regions == block_pages->newest && !block_pages->regions->surrendered);
    CHECK(block_pages->reserved && thread_cache->room);
}

static void refused_by_size(void)
{
    struct sysinfo machine;
    CHECK(sysinfo(&machine) == 0);
    be_refused((machine.totalram + machine.totalswap) * machine.mem_unit + 80 * MIB);
}

static void refused_by_address_space(void)
{
    limit(RLIMIT_AS, GIB);
    be_refused(GIB);
}

/* This limit counts writable pages, as strict overcommit does, so the reserve is of no use to it.
 */
static void refused_by_commit(void)
{
    limit(RLIMIT_DATA, 512 * MIB);
    be_refused(600 * MIB);
}

static void no_call_under_a_lock(void)
{
    watching_locks = true;
    limit(RLIMIT_AS, 3 * GIB);
    for (size_t i = 0; i < 2048; i++)
        CHECK((blocks[i] = malloc(MIB)));
    CHECK_THAT(commits, <, 400); /* steps of 2 MiB would make 1,024 */
    for (size_t i = 0; i < 2048; i++)
        free(blocks[i]);
    CHECK((blocks[0] = malloc(2 * GIB))); /* fits only after relief */
    CHECK(purges && heap_check());
}

static bool finished;

static void *stand_by_or_free(void *role)
{
    char *own[4096];
    while (role && !LOAD(finished)) {
        for (size_t i = 0; i < COUNT_OF(own); i++)
            own[i] = malloc(64);
        for (size_t i = 0; i < COUNT_OF(own); i++)
            free(own[i]);
        usleep(100);
    }
    for (size_t half = 0; !role && half < 2; half++)
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            if ((uintptr_t)blocks[i] / os_page_size % 2 == half)
                free(blocks[i]);
    while (!role && (stats_gather(&stats), stats.dirty > LOAD(budget.dirty_max)))
        usleep(10000);
    STORE(finished, true);
    CHECK_THAT(purges, ==, 0);
    return NULL;
}

static void bystander(void)
{
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = memset(malloc(KIB), 1, KIB);
    CHECK(decay_has_thread());
    run_threads(2, stand_by_or_free);
    CHECK_THAT(stats.purged_bytes, >, 100 * MIB);
}

static void growth_beside_a_large_free(void)
{
    char *unused = malloc(10 * MIB);
    for (size_t i = 0; i < 10; i++)
        CHECK((blocks[i] = malloc(20 * MIB)));
    size_t before = block_pages->purged_bytes;
    free(unused);
    freed_meanwhile = 10;
    CHECK(malloc(20 * MIB) && !freed_meanwhile);
    CHECK_THAT(block_pages->purged_bytes - before, <=, 8 * MIB);
}

static bool sizes_vary;

static void *keep_step(void *index)
{
    static const size_t sizes[BUFFERS] = {1536 * KIB, MIB, 256 * KIB, 160 * KIB, 96 * KIB};
    uint64_t random = (uintptr_t)index;
    for (int round = 0; round < 30; round++) {
        char *buffers[BUFFERS];
        for (size_t i = 0; i < BUFFERS; i++) {
            size_t size = sizes_vary ? sizes[i] / 2 + pick(&random, sizes[i]) : sizes[i];
            /* It fills its class, so that no page is touched for its end. */
            buffers[i] = memset(malloc(class_size(class_of(size))), 1, TOUCHED);
        }
        if (round == 0)
            purges = commits = 0;
        pthread_barrier_wait(&step);
        for (size_t i = 0; i < BUFFERS; i++)
            free(buffers[(i + (size_t)round) % BUFFERS]);
        pthread_barrier_wait(&step);
    }
    CHECK(sizes_vary || (purges == 0 && commits == 0));
    return NULL;
}

static void in_step(void)
{
    run_threads(THREADS, keep_step);
    size_t touched = (size_t)THREADS * BUFFERS * round_up(TOUCHED, os_page_size);
    CHECK_THAT(resident_heap(), <=, (sizes_vary ? 2 * touched : touched) + MIB);
}

static void in_step_varied(void)
{
    sizes_vary = true;
    in_step();
}

static void *hold_buffer(void *index)
{
    free(malloc(64));
    pthread_barrier_wait(&step);
    heap_thread_set_arena(0);
    blocks[(uintptr_t)index] = malloc(MIB);
    pthread_barrier_wait(&step);
    return NULL;
}

/* One thread pays for clean pages only at a new peak. The buffers of many connections always do. */
static void buffers_on_dirty_pages(void)
{
    free(memset(malloc(60 * MIB), 1, 60 * MIB));
    char *block = malloc(2 * MIB);
    CHECK_THAT(resident(block, 2 * MIB), ==, 0);
    free(block);
    CHECK_THAT(resident(malloc(MIB), MIB), ==, MIB);
    arena_at(0)->spares.most_lent_bytes = SIZE_MAX;
    run_threads(THREADS, hold_buffer);
    for (size_t i = 0; i < THREADS; i++)
        CHECK_THAT(resident(blocks[i], MIB), ==, 0);
}

/* One block of each large class is 49 MiB, and only one is live at a time. */
static void sizes_by_turns(void)
{
    for (unsigned class = SMALL_CLASS_COUNT; class < CLASS_COUNT; class ++)
        free(memset(malloc(class_size(class)), 1, class_size(class)));
    CHECK_THAT(resident_heap(), <=, 6 * LARGE_MAX);
    heap_purge();
    char *first[3];
    for (size_t turn = 0; turn < 30; turn++) {
        char *block = malloc((turn % 3 + 1) * MIB);
        CHECK(turn < 3 || block == first[turn % 3]);
        free(first[turn % 3] = block);
    }
}

/* What the growing block has left behind in the page heap is what it adds to the peak. */
static void growing(void)
{
    char *block = NULL;
    for (size_t size = 1000, steps = 0; size < 100 * MIB; size += 1000, steps++) {
        CHECK((block = realloc(block, size)));
        block[size - 1] = (char)steps;
        if (steps % 1000 == 0)
            CHECK(malloc(100 * KIB));
    }
    for (size_t size = 1000, steps = 0; size < 100 * MIB; size += 1000, steps++)
        CHECK(block[size - 1] == (char)steps);
    CHECK_THAT(resident_heap(), <, 20 * MIB);
    CHECK(heap_check());
}

static void *allocate_a_little(void *index)
{
    blocks[(uintptr_t)index] = malloc(40 * KIB);
    return NULL;
}

static bool share_node(const struct arena *one, const struct arena *other)
{
    return cpu_groups_share_node(cpu_group(one->index), cpu_group(other->index));
}

/* 128 CPUs on two nodes. */
static void nodes(void)
{
    run_threads(256, allocate_a_little);
    CHECK(arena_count() == 128 && arena_at(127) && cpu_group_count() == 32);
    struct arena *home = arena_at(127);
    unsigned class = class_of(MIB), near = 0;
    void *block = large_create(home, class, LARGE_AS_FOUND);
    CHECK(map_span(block)->run.region->heap == &block_pages[cpu_group(127)]);
    large_free(map_span(block));
    FOR_EACH_ARENA (arena) {
        near += share_node(arena, home);
        CHECK(large_reuse(arena, class) == (share_node(arena, home) ? block : NULL));
        if (share_node(arena, home))
            large_free(map_span(block));
    }
    CHECK_THAT(near, ==, 64);

    block = huge_create(home, 20 * MIB, 0, CONTENTS_ANY);
    huge_destroy(home, map_span(block));
    FOR_EACH_ARENA (arena) {
        struct run run;
        CHECK(arena_take_dirty_pages(arena, &run, 20 * MIB, 0) == share_node(arena, home));
        if (share_node(arena, home))
            pages_put(run, stamp_now(), 0);
    }
    CHECK(heap_check());
}

/* 1,000 CPUs: more than there are slots. */
static void more_cpus_than_slots(void)
{
    for (int round = 0; round < 4; round++)
        run_threads(250, allocate_a_little);
    CHECK(arena_count() == ARENA_LIMIT && arena_at(ARENA_LIMIT - 1) && heap_check());
}

static size_t count_arenas(void)
{
    size_t count = 0;
    FOR_EACH_ARENA (arena)
        count++;
    return count;
}

/* Stands for another library's handler, which runs after ours has taken every lock. */
static void prepare(void)
{
    size_t arenas = count_arenas(), groups = cpu_group_count();
    CHECK(lock_holds_all && thread_cache == &empty_cache);
    for (int call = 0; call < 20000; call++) /* enough to move over many pretended CPUs */
        free(malloc(100 * KIB));
    heap_thread_set_arena(100);
    CHECK(count_arenas() == arenas && cpu_group_count() == groups);
}

static void register_first(void)
{
    pthread_atfork(prepare, NULL, NULL);
}

__attribute__((used,
               section(".preinit_array"))) static void (*const preinit)(void) = register_first;

static void *fork_without_a_cache(void *unused)
{
    int status;
    pid_t child = fork();
    if (!child)
        _exit(!(malloc(MIB) && heap_check()));
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return unused;
}

static void allocating_fork_handler(void)
{
    run_threads(1, fork_without_a_cache);
    CHECK(heap_check());
}

#define SCENARIO(name)                  \
    if (!strcmp(arguments[1], #name)) { \
        name();                         \
        return 0;                       \
    }

int main(int count, char **arguments)
{
    CHECK(count == 2);
    SCENARIO(refused_by_size)
    SCENARIO(refused_by_address_space)
    SCENARIO(refused_by_commit)
    SCENARIO(no_call_under_a_lock)
    SCENARIO(bystander)
    SCENARIO(growth_beside_a_large_free)
    SCENARIO(in_step)
    SCENARIO(in_step_varied)
    SCENARIO(buffers_on_dirty_pages)
    SCENARIO(sizes_by_turns)
    SCENARIO(growing)
    SCENARIO(nodes)
    SCENARIO(more_cpus_than_slots)
    SCENARIO(allocating_fork_handler)
    return 2;
}
