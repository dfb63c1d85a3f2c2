/* Scenes that take the library to its system calls, one of which injector.c fails. Each accepts
 * what the interface allows to go wrong. Then the faults end, and everything must work again. */
#include "alloc/base/log.h"
#include "alloc/cache/recall.h"
#include "alloc/heap/heap.h"
#include "prof/lib/mappings/mappings.h"
#include "prof/lib/sample/samples.h"
#include "tests/support/cases.h"
#include "tests/support/refuse.h"
#include "tests/system/faults/client.h"
#include "tests/system/faults/injector.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define EVERY_PART UINT32_MAX
/* So much of a block is written and checked, at its start. */
#define MARKED (8 * KIB)
/* What libc keeps for threads and plug-ins. */
#define LIBC_KEEPS (32 * KIB)

void HeapProfilerStart(const char *prefix);
void HeapProfilerDump(const char *reason);
void HeapProfilerStop(void);

static void check_structures(void)
{
    CHECK(heap_check());
    CHECK(samples_check());
    CHECK(mappings_check());
}

static bool dump(const char *path)
{
    return mallctl("prof.dump", NULL, NULL, path ? &path : NULL, path ? sizeof path : 0) == 0;
}

static void recover(void)
{
    faults_end();
    check_structures();
    for (size_t i = 0; i < SIZE_COUNT; i++) {
        void *block = calloc(1, sizes[i]);
        CHECK(block && is_filled(block, 0, size_min(sizes[i], MARKED)));
        free(block);
    }
    void *block = malloc(100 * MIB);
    CHECK(block && dump("recovered.heap"));
    free(block);
    purge();
    CHECK_THAT(allocated(), <, LIBC_KEEPS);
    CHECK_THAT(statistic("tally.heap.dirty"), <, 2 * MIB);
    CHECK(recall_possible() || fault_hit_registration());
    check_structures();
}

/* Only a fault excuses a failure, and then errno says ENOMEM. */
static void *marked(void *block, size_t size)
{
    CHECK(block || (fault_happened() && errno == ENOMEM));
    return block ? memset(block, 7, size_min(size, MARKED)) : NULL;
}

static void free_marked(void *block, size_t size)
{
    CHECK(!block || is_filled(block, 7, size_min(size, MARKED)));
    errno = EDOM;
    free(block);
    CHECK(errno == EDOM);
}

static void *cleared(size_t size)
{
    void *block = calloc(1, size);
    CHECK(!block || is_filled(block, 0, size_min(size, MARKED)));
    return marked(block, size);
}

/* The second round gets the pages that the first could perhaps not purge. */
static void use_every_size(void)
{
    for (int round = 0; round < 2; round++) {
        void *blocks[SIZE_COUNT];
        for (size_t i = 0; i < SIZE_COUNT; i++)
            blocks[i] = cleared(sizes[i]);
        for (size_t i = 0; i < SIZE_COUNT; i++)
            free_marked(blocks[i], sizes[i]);
        heap_purge();
    }
}

static void use_alignments(void)
{
    for (size_t alignment = 8 * KIB; alignment <= 128 * MIB; alignment *= 4) {
        void *block = marked(memalign(alignment, MARKED), MARKED);
        CHECK(!block || is_aligned(block, alignment));
        free_marked(block, MARKED);
    }
}

/* By copying, in place, and by moving a mapping. */
static void resize_a_block(void)
{
    static const size_t steps[] = {MARKED,   40 * KIB,  3 * MIB,  9 * MIB,  20 * MIB, 70 * MIB,
                                   90 * MIB, 300 * MIB, 80 * MIB, 50 * KIB, MARKED};
    void *block = marked(malloc(MARKED), MARKED);
    for (size_t i = 0; block && i < COUNT_OF(steps); i++) {
        void *resized = realloc(block, steps[i]);
        CHECK(resized ? malloc_usable_size(resized) >= steps[i] : fault_happened());
        block = resized ? resized : block;
        CHECK(is_filled(block, 7, MARKED));
    }
    free_marked(block, MARKED);
}

static void leave_holes(void)
{
    enum {
        COUNT = 256,
        SIZE = 1000,
        KEPT_EVERY = 32
    };
    void *blocks[COUNT];
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT; i++)
            if (round == 0 || i % KEPT_EVERY)
                blocks[i] = cleared(SIZE);
        for (size_t i = 0; i < COUNT; i++)
            if (round == 1 || i % KEPT_EVERY)
                free_marked(blocks[i], SIZE);
        heap_purge();
    }
}

/* More than any address space has, so that the heap surrenders its own. */
static void ask_for_too_much(void)
{
    CHECK_FAILS(malloc(((size_t)1 << 47) - MIB), ENOMEM);
    free_marked(cleared(5 * MIB), 5 * MIB);
}

DRIVEN_CASE(blocks)
{
    use_every_size();
    use_alignments();
    resize_a_block();
    leave_holes();
    ask_for_too_much();
    recover();
}

static pthread_barrier_t turn;

static void *hold_a_cache(void *unused)
{
    free_marked(cleared(100), 100);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    free_marked(cleared(100), 100);
    return unused;
}

DRIVEN_CASE(threads)
{
    pthread_t thread;
    pthread_barrier_init(&turn, NULL, 2);
    if (pthread_create(&thread, NULL, hold_a_cache, NULL) == 0) {
        pthread_barrier_wait(&turn);
        heap_purge();
        pid_t child = fork();
        if (child == 0) {
            free_marked(cleared(5000), 5000);
            recover();
            exit(0);
        }
        join_process(child);
        pthread_barrier_wait(&turn);
        join_thread(thread);
    }
    recover();
}

static void touch(const char *path)
{
    CHECK(close(creat(path, 0600)) == 0);
}

static void dump_and_look(const char *path)
{
    CHECK(dump(path) ? !path || access(path, F_OK) == 0 : fault_happened());
}

DRIVEN_CASE(dumps)
{
    void *block = cleared(20 * MIB);
    dump_and_look(NULL);
    dump_and_look("twice.heap");
    dump_and_look("twice.heap");
    touch("empty.heap");
    dump_and_look("empty.heap");
    CHECK(!dump("missing/x.heap"));
    touch("gperftools.0009.heap");
    HeapProfilerStart("gperftools");
    HeapProfilerDump("asked");
    HeapProfilerStop();
    refuse(SYS_renameat2, ENOSYS, THIS_THREAD);
    dump_and_look("linked.heap");
    free_marked(block, 20 * MIB);
    recover();
}

DRIVEN_CASE(mappings)
{
    char *start = mmap(NULL, 4 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && munmap(start + 2 * MIB, MIB) == 0);
    CHECK(mprotect(start + MIB, 3 * MIB, PROT_READ) == -1 && errno == ENOMEM);
    CHECK(munmap(start, 4 * MIB) == 0);
    int segment = shmget(IPC_PRIVATE, MIB, 0600);
    void *attached = shmat(segment, NULL, 0);
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && shmdt(attached) == 0);
    void *plugin = dlopen("libresolv.so.2", RTLD_NOW);
    dump_and_look(NULL);
    CHECK(plugin ? dlclose(plugin) == 0 : fault_happened());
    recover();
}

DRIVEN_CASE(clients)
{
    void *block = cleared(20 * MIB);
    CHECK(ask(VERB_GET, 0, "stats.allocated", fault_happened) || fault_happened());
    CHECK(ask(VERB_SNAPSHOT, EVERY_PART, NULL, fault_happened) || fault_happened());
    free_marked(block, 20 * MIB);
    recover();
    if (!fault_hit_service())
        WAIT_UNTIL(ask(VERB_SNAPSHOT, EVERY_PART, NULL, NULL));
}

/* Services then share the program's descriptors. */
static void refuse_private_tables(int count, char **words)
{
    const long close_range = 436;
    if (count > 1 && strcmp(words[1], "clients_in_a_sandbox") == 0) {
        refuse(close_range, ENOSYS, THIS_THREAD);
        refuse(SYS_unshare, EPERM, THIS_THREAD);
    }
}

__attribute__((used, section(".preinit_array"))) static void (*const preinit)(int, char **) =
    refuse_private_tables;

DRIVEN_CASE(clients_in_a_sandbox)
{
    CHECK(ask(VERB_GET, 0, "version", fault_happened) || fault_happened());
    recover();
    if (!fault_hit_service())
        WAIT_UNTIL(ask(VERB_GET, 0, "version", NULL));
}

static off_t recorded_bytes(void)
{
    char path[4 * KIB] = "";
    size_t size = sizeof path;
    struct stat status;
    mallctl("tally.history.recording", path, &size, NULL, 0);
    return stat(path, &status) == 0 ? status.st_size : 0;
}

/* Returns once the recording has changed its size so often. */
static void see_recording_grow(int times, bool (*impatient)(void))
{
    while (times-- > 0) {
        off_t before = recorded_bytes();
        WAIT_UNTIL(recorded_bytes() != before || (impatient && impatient()));
    }
}

DRIVEN_CASE(recording)
{
    ssize_t interval_ms = 4;
    see_recording_grow(3, fault_happened);
    /* A new interval takes a new checkpoint. */
    mallctl("tally.history.interval_ms", NULL, NULL, &interval_ms, sizeof interval_ms);
    see_recording_grow(3, fault_happened);
    recover();
    if (!fault_hit_service())
        see_recording_grow(1, NULL);
}

/* The recorder waits to see whether the child is a daemon. */
DRIVEN_CASE(recording_in_a_child)
{
    pid_t child = fork();
    if (child == 0) {
        free_marked(cleared(5 * MIB), 5 * MIB);
        exit(0);
    }
    join_process(child);
    /* The faults must last until the recorder has made its folder. */
    WAIT_UNTIL(recorded_bytes() || fault_happened());
    recover();
}

/* Guarded blocks, and the report of an overflow in one. */
DRIVEN_CASE(memory_errors)
{
    for (size_t size = 100; size < 10 * KIB; size *= 3) {
        char *block = malloc(size);
        if (block)
            memset(opaque(block), 1, size + 1);
        free(block);
    }
    recover();
}

/* The recorder warns, by way of the thread that prints. */
DRIVEN_CASE(warning)
{
    WAIT_UNTIL(log_warning_count() || fault_happened());
}

/* The faults go on to the end, which must come. */
DRIVEN_CASE(last_thread_ends)
{
    CHECK(ask(VERB_GET, 0, "version", fault_happened) || fault_happened());
    usleep(50000); /* The services are harder to stop once they sleep. */
    pthread_exit(NULL);
}
