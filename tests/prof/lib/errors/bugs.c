/* Memory errors, one to a case. Each takes the size of its block, and prints the address that it
 * is about to misuse. The first cases also run on other allocators: see test_peers.py. */
#include "tests/support/cases.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>

/* Enough blocks to overflow any thread cache. */
#define CROWD 3000
#define CROWD_BYTES (8 * MIB)

static size_t size;

/* Tests look for the names and the lines of these. The barrier keeps them apart. */
#define NAMED __attribute__((noinline, used))
#define BARRIER(name) __asm__ volatile("# " name ::: "memory")

NAMED static char *make_block(void)
{
    char *block = malloc(size); /* line: make */
    CHECK(block);
    return memset(block, 0, size_min(size, 64 * KIB));
}

NAMED static void drop_block(void *block)
{
    free(block); /* line: drop */
    BARRIER("drop");
}

NAMED static void drop_wrongly(void *block)
{
    free(block); /* line: wrongly */
    BARRIER("wrongly");
}

NAMED static char read_byte(const volatile char *address)
{
    return *address; /* line: read */
}

static char *announce(char *address)
{
    dprintf(STDOUT_FILENO, "%p\n", (void *)address);
    return opaque(address);
}

/* A block between two live ones, from a thread whose cache is in use. */
static char *begin(void)
{
    size = strtoul(case_arguments[0], NULL, 10);
    for (int round = 0; round < 50; round++)
        free(opaque(malloc(size)));
    opaque(malloc(size));
    char *block = make_block();
    opaque(malloc(size));
    return block;
}

/* Nothing that comes later, such as the flush of a cache, may get the credit for stopping. */
static _Noreturn void survive(void)
{
    _exit(0);
}

static _Noreturn void end_by_freeing(char *address)
{
    drop_wrongly(announce(address));
    survive();
}

DRIVEN_CASE(whose_malloc)
{
    Dl_info info;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &info));
    puts(info.dli_fname);
}

DRIVEN_CASE(twice_in_a_row)
{
    char *block = begin();
    announce(block);
    drop_block(block);
    drop_wrongly(block);
    survive();
}

DRIVEN_CASE(twice_apart)
{
    char *block = begin(), *other = malloc(size);
    announce(block);
    drop_block(block);
    free(opaque(other));
    drop_wrongly(block);
    survive();
}

DRIVEN_CASE(twice_around_a_write)
{
    char *block = begin();
    announce(block);
    drop_block(block);
    if (size <= 64 * KIB) /* a larger one may be unmapped by now */
        memset(opaque(block), 0, 16);
    drop_wrongly(block);
    survive();
}

DRIVEN_CASE(twice_apart_around_a_write)
{
    char *block = begin(), *other = malloc(size);
    announce(block);
    drop_block(block);
    if (size <= 64 * KIB)
        memset(opaque(block), 0, size);
    free(opaque(other));
    drop_wrongly(block);
    survive();
}

DRIVEN_CASE(twice_far_apart)
{
    static void *crowd[CROWD];
    char *block = begin();
    size_t count = size_min(CROWD, 2 + CROWD_BYTES / size);
    announce(block);
    for (size_t i = 0; i < count; i++)
        crowd[i] = malloc(size);
    drop_block(block);
    for (size_t i = 0; i < count; i++)
        free(crowd[i]);
    drop_wrongly(block);
    survive();
}

/* Two blocks in every 64 KiB stay, so that the freed one lies in a hole of a slab that lives on. */
DRIVEN_CASE(twice_around_a_purge)
{
    static char *crowd[CROWD];
    begin();
    size_t count = size_min(CROWD, 4 + CROWD_BYTES / size), step = size_max(32 * KIB / size, 3);
    for (size_t i = 0; i < count; i++)
        crowd[i] = make_block();
    char *block = announce(crowd[count / step / 2 * step + step / 2]);
    for (size_t i = 0; i < count; i++) {
        if (i % step)
            drop_block(crowd[i]);
    }
    malloc_trim(0);
    for (int round = 0; round < 3 && size <= 32 * KIB; round++) { /* opens the bin again */
        char *other = malloc(size);
        CHECK(other != block);
        free(opaque(other));
    }
    drop_wrongly(block);
    survive();
}

static pthread_barrier_t meeting;

static void *free_and_stay(void *block)
{
    for (int round = 0; round < 50; round++)
        free(opaque(malloc(size)));
    drop_block(block);
    pthread_barrier_wait(&meeting);
    for (;;)
        pause();
    return NULL;
}

DRIVEN_CASE(twice_by_two_threads)
{
    char *block = announce(begin());
    pthread_barrier_init(&meeting, NULL, 2);
    start_thread(free_and_stay, block);
    pthread_barrier_wait(&meeting);
    drop_wrongly(block);
    survive();
}

static void realloc_freed(size_t times)
{
    char *block = announce(begin()), *other = malloc(size);
    drop_block(block);
    free(opaque(other));
    opaque(realloc(opaque(block), size * times));
    survive();
}

DRIVEN_CASE(realloc_freed_alike)
{
    realloc_freed(1);
}

DRIVEN_CASE(realloc_freed_larger)
{
    realloc_freed(3);
}

DRIVEN_CASE(misaligned)
{
    end_by_freeing(begin() + 1);
}

DRIVEN_CASE(interior)
{
    end_by_freeing(begin() + 16);
}

DRIVEN_CASE(middle)
{
    char *block = begin();
    end_by_freeing(block + round_up(size / 2, 16));
}

DRIVEN_CASE(realloc_interior)
{
    char *block = begin();
    opaque(realloc(announce(block + 16), size));
    survive();
}

DRIVEN_CASE(not_from_malloc)
{
    _Alignas(16) char on_stack[64] = "";
    begin();
    end_by_freeing(on_stack + 32);
}

/* The rest end by exit, at which the quarantine is checked. */

static void end_one_byte_over(char *block)
{
    *announce(block + size) = 0;
    drop_block(block);
}

DRIVEN_CASE(one_byte_over)
{
    end_one_byte_over(begin());
}

DRIVEN_CASE(far_over)
{
    char *block = begin();
    memset(announce(block + size), 'x', 24);
    drop_block(block);
}

DRIVEN_CASE(write_after_free)
{
    char *block = begin();
    announce(block + 20);
    drop_block(block);
    ((volatile char *)block)[20] = 1;
}

DRIVEN_CASE(read_after_free)
{
    char *block = begin();
    announce(block + 20);
    drop_block(block);
    read_byte(block + 20);
}

/* The cases from here on are for our library alone. */

DRIVEN_CASE(read_past_the_end)
{
    char *block = begin();
    read_byte(announce(block + malloc_usable_size(block)));
}

DRIVEN_CASE(write_after_free_and_fork)
{
    write_after_free();
    pid_t child = fork();
    if (child == 0)
        exit(0);
    join_process(child);
}

DRIVEN_CASE(over_the_usable_size)
{
    char *block = begin();
    memset(block, 1, malloc_usable_size(block));
    *announce(block + malloc_usable_size(block)) = 0;
    drop_block(block);
}

DRIVEN_CASE(over_then_realloc)
{
    char *block = begin();
    *announce(block + size) = 0;
    free(realloc(block, size - 1));
}

DRIVEN_CASE(over_when_reused)
{
    drop_block(begin());
    end_one_byte_over(make_block());
}

/* The block's first user has all of it. */
DRIVEN_CASE(over_after_a_full_block)
{
    char *block = begin();
    opaque((void *)malloc_usable_size(block));
    drop_block(block);
    end_one_byte_over(make_block());
}

DRIVEN_CASE(over_when_cleared)
{
    drop_block(begin());
    end_one_byte_over(calloc(1, size));
}

DRIVEN_CASE(over_when_aligned)
{
    drop_block(begin());
    end_one_byte_over(memalign(64, size));
}

DRIVEN_CASE(over_after_realloc)
{
    char *block = begin();
    end_one_byte_over(realloc(block, size -= 5));
}

/* The size is that of the largest block. No address in it but its start may be freed. */
DRIVEN_CASE(every_interior_address)
{
    size_t most = strtoul(case_arguments[0], NULL, 10);
    for (size = 16; size <= most; size = malloc_usable_size(make_block()) + 1) {
        char *block = make_block();
        size_t usable = malloc_usable_size(block);
        free(opaque(malloc(size)));
        const size_t offsets[] = {8, usable / 2, usable - 1};
        for (size_t i = 0; i < COUNT_OF(offsets); i++) {
            pid_t child = fork();
            if (child == 0)
                end_by_freeing(block + offsets[i]);
            int status;
            CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
            CHECK_THAT(WTERMSIG(status), ==, SIGABRT);
        }
    }
}

/* Overflows at `count` sites that differ in the depth of their stacks, or in their callers. */
NAMED static void overflow_at(unsigned site)
{
    if (site > 1 && site % 2) {
        overflow_at(site / 2);
        BARRIER("odd");
    } else if (site > 1) {
        overflow_at(site / 2);
        BARRIER("even");
    } else {
        char *block = make_block();
        ((volatile char *)block)[size] = 0;
        drop_block(block);
    }
}

NAMED static void write_late(void)
{
    char *block = make_block();
    drop_block(block);
    ((volatile char *)block)[20] = 1;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)context;
    dprintf(STDOUT_FILENO, "handled %d at %p\n", number, info->si_addr);
    _exit(7);
}

static struct sigaction earlier;

/* As a crash reporter does: it puts back the handler that it found, and lets the fault come again.
 */
static void step_aside(int number)
{
    dprintf(STDOUT_FILENO, "stepped aside\n");
    sigaction(number, &earlier, NULL);
}

static void obey(const char *word, unsigned number)
{
    if (strcmp(word, "overflow") == 0) {
        for (unsigned i = 0; i < number; i++)
            overflow_at(1);
    } else if (strcmp(word, "sites") == 0) {
        for (unsigned site = 1; site <= number; site++)
            overflow_at(site);
    } else if (strcmp(word, "refused") == 0) {
        CHECK(nallocx(SIZE_MAX - number, 0) == 0);
    } else if (strcmp(word, "late") == 0) {
        write_late();
    } else if (strcmp(word, "churn") == 0) {
        churn(number, number);
    } else if (strcmp(word, "handler") == 0) {
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
                  NULL);
    } else if (strcmp(word, "reporter") == 0) {
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = step_aside}, &earlier);
    } else if (strcmp(word, "null") == 0) {
        read_byte(opaque(NULL));
    } else if (strcmp(word, "raise") == 0) {
        raise(SIGSEGV);
    } else {
        char *block = make_block();
        drop_block(block);
        if (strcmp(word, "twice") == 0)
            drop_wrongly(block);
        CHECK(strcmp(word, "read") == 0);
        read_byte(block);
    }
}

/* Takes lines of a word and a number, and answers each with "done". */
DRIVEN_CASE(on_command)
{
    size = strtoul(case_arguments[0], NULL, 10);
    char word[16];
    for (unsigned number; scanf("%15s %u", word, &number) == 2;) {
        obey(word, number);
        dprintf(STDOUT_FILENO, "done\n");
    }
}
