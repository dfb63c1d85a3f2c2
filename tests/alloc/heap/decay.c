/* Scenarios of decay; test_decay.py gives each its options. They advance the clock until a
 * condition holds. The default decay time is 5 s. */
#include "alloc/heap/decay.h"
#include "alloc/cache/recall.h"
#include "alloc/heap/budget.h"
#include "alloc/heap/heap.h"
#include "alloc/stats/stats.h"
#include "tests/alloc/probe.h"
#include "tests/support/clock.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define SLEEPERS 20
#define WAIT_UNTIL(condition, meanwhile)                                         \
    for (uint64_t limit = os_now_ms() + wait_limit_ms(); gather(), !(condition); \
         clock_advance(20)) {                                                    \
        CHECK(os_now_ms() < limit || (condition));                               \
        meanwhile;                                                               \
    }

/* By the real clock, a busy machine may take far longer. */
static uint64_t wait_limit_ms(void)
{
    return os_getenv("REAL_CLOCK") ? 60000 : 10000;
}

static struct heap_stats stats;
static char *blocks[100000];
static pthread_barrier_t worked;

bool __real_os_barrier_register(void);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument);

bool __wrap_os_barrier_register(void)
{
    return !os_getenv("REFUSE_BARRIER") && __real_os_barrier_register();
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    return os_getenv("REFUSE_THREADS") ? EAGAIN
                                       : __real_pthread_create(thread, attributes, run, argument);
}

static void gather(void)
{
    stats_gather(&stats);
}

static void fill(char **list, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        list[i] = memset(malloc(size), 1, size);
}

static void free_all(char **list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(list[i]);
}

static size_t resident_in(char **list, size_t count, size_t size)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += resident(list[i], size);
    return bytes;
}

/* 40 MiB each of small, large and huge blocks, all touched and then freed. */
static void use_and_free(void)
{
    fill(blocks, 10240, 4 * KIB);
    fill(blocks + 10240, 160, 256 * KIB);
    fill(blocks + 10400, 5, 8 * MIB);
    free_all(blocks, 10405);
}

static size_t still_resident(void)
{
    return resident_in(blocks, 10240, 4 * KIB) + resident_in(blocks + 10240, 160, 256 * KIB) +
           resident_in(blocks + 10400, 5, 8 * MIB);
}

static void idle(void)
{
    use_and_free();
    CHECK(decay_has_thread());
    WAIT_UNTIL(stats.dirty == 0 && stats.cached == 0 && still_resident() < 256 * KIB, (void)0)
    CHECK_THAT(stats.purged_bytes, >=, 119 * MIB);
}

static void take_slow_path(void)
{
    free(malloc(5 * MIB));
}

static void without_thread(void)
{
    use_and_free();
    CHECK(!decay_has_thread());
    WAIT_UNTIL(stats.dirty <= 5 * MIB && still_resident() < 6 * MIB, take_slow_path())
}

static void holes(void)
{
    size_t size = 512, kept = 0;
    fill(blocks, COUNT_OF(blocks), size);
    char *first = blocks[0], *last = blocks[COUNT_OF(blocks) - 1];
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        if (i % 100 == 0)
            blocks[kept++] = blocks[i];
        else
            free(blocks[i]);
    }
    WAIT_UNTIL(resident(first, (size_t)(last - first)) <= (kept + 32) * os_page_size, (void)0)
    for (size_t i = 0; i < kept; i++)
        CHECK(is_filled(blocks[i], size, 1));
}

static void *sleep_after_work(void *pings)
{
    char *own[64];
    for (int round = 0; round < 20; round++) {
        for (size_t size = 64; size <= 256 * KIB; size *= 4) {
            size_t count = size > 16 * KIB ? 4 : COUNT_OF(own);
            fill(own, count, size);
            free_all(own, count);
        }
    }
    pthread_barrier_wait(&worked);
    for (;;) {
        usleep(pings ? 30000 : 1000000);
        if (pings) {
            free(malloc(4 * KIB));
            free(malloc(16 * KIB));
        }
    }
    return NULL;
}

static void start_sleepers(void *pings)
{
    pthread_t thread;
    pthread_barrier_init(&worked, NULL, SLEEPERS + 1);
    for (int i = 0; i < SLEEPERS; i++)
        CHECK(pthread_create(&thread, NULL, sleep_after_work, pings) == 0);
    pthread_barrier_wait(&worked);
}

static void sleepers(void)
{
    start_sleepers(NULL);
    WAIT_UNTIL(stats.cached == 0 && stats.dirty == 0, (void)0)
    CHECK_THAT(stats.recalled_bytes, >, SLEEPERS * 256 * KIB);
}

/* The bins that the pings use are never idle, but only their top blocks are in use. */
static void pingers(void)
{
    start_sleepers("pings");
    WAIT_UNTIL(stats.cached <= SLEEPERS * 64 * KIB, (void)0)
}

static void purge(void)
{
    start_sleepers(NULL);
    use_and_free();
    CHECK_THAT(heap_purge(), >=, 100 * MIB);
    gather();
    CHECK(stats.cached == 0 && stats.dirty == 0 && still_resident() < MIB);
}

static void without_barrier(void)
{
    CHECK(!recall_possible());
    start_sleepers(NULL);
    heap_purge();
    gather();
    CHECK(stats.recalls == 0 && stats.cached > 0 && stats.cached <= SLEEPERS * 320 * KIB);
}

static void at_once(void)
{
    use_and_free();
    CHECK_THAT(still_resident(), <, MIB);
}

static void never(void)
{
    use_and_free();
    for (int tick = 0; tick < 5; tick++) {
        clock_advance(2000);
        decay_tick();
    }
    CHECK_THAT(still_resident(), >=, 120 * MIB);
    heap_set_decay_ms(100);
    WAIT_UNTIL(still_resident() < 256 * KIB, (void)0)
}

static void pressed(void)
{
    start_sleepers(NULL);
    use_and_free();
    heap_set_memory_limit(64 * GIB);
    decay_tick();
    CHECK_THAT(still_resident(), >=, 110 * MIB);
    heap_set_pressure(true);
    WAIT_UNTIL(stats.cached == 0 && still_resident() < 256 * KIB, (void)0)
    use_and_free();
    WAIT_UNTIL(still_resident() < 256 * KIB, (void)0)
    heap_set_pressure(false);
    decay_tick();
    use_and_free();
    decay_tick();
    CHECK_THAT(still_resident(), >=, 110 * MIB);
    budget_set_tight(true);
    WAIT_UNTIL(still_resident() < 256 * KIB, (void)0)
}

static volatile unsigned rings;

static void ring(void)
{
    rings++;
}

static void alarmed(void)
{
    for (size_t size = 4 * KIB; size <= 128 * MIB; size *= 32) {
        heap_purge();
        rings = 0;
        heap_alarm_after(200 * MIB, ring);
        size_t count = 0;
        while (!rings)
            CHECK((blocks[count++] = malloc(size)) && count * size < 210 * MIB + size);
        CHECK_THAT(count * size, >, 190 * MIB);
        blocks[count++] = malloc(50 * MIB);
        CHECK_THAT(rings, ==, 1);
        free_all(blocks, count);
    }
}

static void capped(void)
{
    use_and_free();
    gather();
    CHECK(stats.dirty > 0 && stats.dirty <= LOAD(budget.dirty_max) + MIB);
    CHECK_THAT(still_resident(), <=, LOAD(budget.dirty_max) * 5 / 4 + MIB);
    heap_set_dirty_max(0);
    CHECK_THAT(still_resident(), <, MIB);
}

/* Pages that are used again before they are due are never purged, however often decay ticks. */
static void steady(void)
{
    for (int round = 0; round < 4; round++) {
        use_and_free();
        decay_tick();
    }
    gather();
    CHECK_THAT(stats.purged_bytes, ==, 0);
}

static void quiet(void)
{
    CHECK(decay_has_thread());
    clock_advance(2000);
    uint64_t ticks = LOAD(stats_decay_ticks);
    clock_advance(10000);
    CHECK_THAT(LOAD(stats_decay_ticks) - ticks, ==, 10);
}

static void switched(void)
{
    for (int round = 0; round < 200; round++) {
        heap_set_background_thread(false);
        CHECK(!decay_has_thread());
        heap_set_background_thread(true);
    }
    idle();
}

/* Prints the kernel's flags for the mapping that holds a block. */
static void flags(void)
{
    uintptr_t block = (uintptr_t)malloc(MIB), start, end;
    FILE *maps = fopen("/proc/self/smaps", "r");
    bool inside = false;
    for (char line[512]; fgets(line, sizeof(line), maps);) {
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
            inside = start <= block && block < end;
        else if (inside && strncmp(line, "VmFlags:", 8) == 0)
            fputs(line, stdout);
    }
}

#define SCENARIO(name) \
    {                  \
#name, name    \
    }

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(idle),     SCENARIO(without_thread), SCENARIO(holes),           SCENARIO(sleepers),
        SCENARIO(pingers),  SCENARIO(purge),          SCENARIO(without_barrier), SCENARIO(at_once),
        SCENARIO(never),    SCENARIO(capped),         SCENARIO(steady),          SCENARIO(quiet),
        SCENARIO(switched), SCENARIO(flags),          SCENARIO(pressed),         SCENARIO(alarmed)};
    for (size_t i = 0; count == 2 && i < COUNT_OF(scenarios); i++) {
        if (strcmp(arguments[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
