/* See stand_in.h. Its cases show what is dropped and what is not. races.c shows that nothing is
 * lost. */
#include "tests/prof/lib/pages/stand_in.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define INTERLEAVE 3
static const unsigned long both_nodes = 3;

const char server_version[] = "stand-in";
volatile bool mysqld_server_started;

static void *sleep_on(void *unused)
{
    for (;;)
        pause();
    return unused;
}

void take_queries(void)
{
    mysqld_server_started = true;
    start_thread(sleep_on, NULL);
    free(opaque(malloc(40 * MIB))); /* a slow path, which starts the library's threads */
}

static void touch(volatile char *start, size_t size, char byte)
{
    for (size_t at = 0, page = PAGE; at < size; at += page)
        start[at] = byte;
}

char *touched_zeros(size_t size)
{
    char *block = aligned_alloc(SPOT, size);
    CHECK(block);
    touch(block, size, 0);
    CHECK(is_filled(block, 0, size));
    return block;
}

size_t own_bytes(const void *start, size_t size)
{
    const unsigned exclusive_bit = 56;
    int pagemap = open("/proc/self/pagemap", O_RDONLY);
    size_t own = 0, page = PAGE;
    for (uintptr_t at = (uintptr_t)start; at < (uintptr_t)start + size; at += page) {
        uint64_t entry;
        CHECK(pread(pagemap, &entry, sizeof entry, at / page * sizeof entry) == sizeof entry);
        own += entry >> exclusive_bit & 1 ? page : 0;
    }
    close(pagemap);
    return own;
}

size_t zeros_figure(const char *name)
{
    char whole[64];
    size_t value, size = sizeof value;
    snprintf(whole, sizeof whole, "tally.zero_pages.%s", name);
    CHECK_THAT(mallctl(whole, &value, &size, NULL, 0), ==, 0);
    return value;
}

const char *zeros_state(void)
{
    const char *state;
    size_t size = sizeof state;
    CHECK_THAT(mallctl("tally.zero_pages.state", (void *)&state, &size, NULL, 0), ==, 0);
    return state;
}

void await_looks(unsigned count)
{
    size_t last = zeros_figure("looks") + 1 + count;
    WAIT_UNTIL(zeros_figure("looks") >= last);
}

/* In mappings that refuse them, as the heap does. The kernel may give some to others. */
static size_t on_huge_pages(void)
{
    FILE *smaps = fopen("/proc/self/smaps", "r");
    size_t total = 0, kib = 0;
    for (char line[512]; fgets(line, sizeof line, smaps);) {
        if (strstr(line, "AnonHugePages:"))
            kib = strtoul(strchr(line, ':') + 1, NULL, 10);
        total += strstr(line, "VmFlags:") && strstr(line, " nh") ? kib * KIB : 0;
    }
    fclose(smaps);
    return total;
}

/* While it starts, on any kernel. */

CASE(what_is_cleared_at_the_start_stays_out_of_rss)
{
    start_thread(sleep_on, NULL);
    for (size_t size = 4 * MIB; size <= 128 * MIB; size *= 4) {
        char *block = filled_block(size, 0);
        CHECK_THAT(own_bytes(block, size), <=, 2 * PAGE);
        CHECK(is_filled(block, 0, size));
    }
}

CASE(only_the_heap_and_only_at_the_start)
{
    const size_t size = 8 * MIB;
    char *pool = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_THAT(own_bytes(memset(pool, 0, size), size), ==, size);
    mysqld_server_started = true;
    CHECK_THAT(own_bytes(filled_block(size, 0), size), ==, size);
}

/* Fills of any place, length and byte, over pages that hold a few stray bytes or none. */
CASE(memset_fills_exactly_its_range)
{
    const size_t size = 1 * MIB;
    unsigned char *block = calloc(1, size), *model = calloc(1, size);
    uint64_t seed = 1;
    for (unsigned round = 0; round < 1000; round++) {
        for (unsigned stray = 0; stray < 20; stray++) {
            size_t at = next_random(&seed) % size;
            at = stray % 2 ? at : at | (PAGE - 1);
            block[at] = model[at] = 1 << stray % 8;
        }
        size_t length = random_size(&seed, 20), at = next_random(&seed) % (size - length + 1);
        int byte = (int[]){0, 0, 0, 256, 0, 0, 0, -91}[round % 8];
        CHECK(memset(block + at, byte, length) == block + at);
        for (volatile unsigned char *each = model + at; each < model + at + length; each++)
            *each = byte;
        CHECK(memcmp(block, model, size) == 0);
    }
}

/* As performance_schema does: each array is cleared, and then its records are constructed. */
CASE(zeros_that_constructors_write_go_too)
{
    const size_t size = 8 * MIB;
    char *blocks[16];
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        touch(blocks[i] = filled_block(size, 0), size, 0);
        blocks[i][size / 2 + i] = 1;
    }
    CHECK_THAT(thread_count(), ==, 1);
    CHECK_THAT(status_field("/proc/self/status", "VmHWM:", 10) * KIB, <, 4 * size);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        CHECK(is_filled(blocks[i], 0, size / 2 + i) && blocks[i][size / 2 + i] == 1);
        CHECK(i > COUNT_OF(blocks) - 4 || own_bytes(blocks[i], size) <= 3 * PAGE);
    }
}

/* Once it takes queries, from Linux 6.12. */

DRIVEN_CASE(zeros_go_once_and_the_pool_stays)
{
    const size_t size = 16 * MIB, own_mapping = 64 * MIB;
    take_queries();
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0); /* as MariaDB does */
    char *pool = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    touch(pool, size, 0);
    char *block = touched_zeros(size), *large = touched_zeros(own_mapping);
    for (size_t at = 0; at < size; at += 8 * PAGE)
        block[at + PAGE - 1] = 1;
    WAIT_UNTIL(own_bytes(block, size) == size / 8 && own_bytes(large, own_mapping) == 0);
    await_looks(1);
    CHECK_THAT(zeros_figure("saved_bytes"), ==, size - size / 8 + own_mapping);

    size_t collapses = zeros_figure("collapses");
    touch(block, size, 0);
    await_looks(2);
    CHECK_THAT(zeros_figure("collapses"), ==, collapses);
    CHECK_THAT(zeros_figure("saved_bytes"), ==, own_mapping);
    CHECK_THAT(own_bytes(block, size) + own_bytes(pool, size), ==, 2 * size);
    for (size_t at = 0; at < size; at += 8 * PAGE)
        CHECK(block[at + PAGE - 1] == 1);
    CHECK_THAT(on_huge_pages(), ==, 0);
    CHECK_THAT(prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0), ==, 1);
}

/* Prints the state, and the MiB of 16 that are still resident after the looks that could drop them.
 * An argument names what the server does first. */
DRIVEN_CASE(outcome)
{
    const size_t size = 16 * MIB;
    const char *step = case_arguments[0] ? case_arguments[0] : "";
    if (strcmp(step, "interleave") == 0)
        CHECK(syscall(SYS_set_mempolicy, INTERLEAVE, &both_nodes, 3) == 0);
    char *block = touched_zeros(size);
    if (strcmp(step, "lock") == 0)
        CHECK(mlock(block, size) == 0);
    take_queries();
    if (strcmp(zeros_state(), "no_thread") == 0 || zeros_figure("looks"))
        WAIT_UNTIL(zeros_figure("looks") >= 2);
    /* A busy kernel may refuse a collapse or a split, which a later look then repeats. */
    WAIT_UNTIL(strcmp(zeros_state(), "on") != 0 || own_bytes(block, size) < MIB);
    CHECK(strcmp(step, "huge") == 0 || !on_huge_pages());
    printf("%s %zu\n", zeros_state(), own_bytes(block, size) / MIB);
}

static size_t on_second_node(char *start, size_t size)
{
    size_t bytes = 0;
    for (char *page = start; page < start + size; page += PAGE) {
        int node;
        CHECK(syscall(SYS_move_pages, 0, 1, &page, NULL, &node, 0) == 0);
        bytes += node == 1 ? PAGE : 0;
    }
    return bytes;
}

/* With huge_pages, on two NUMA nodes. The pool is set up as by innodb_numa_interleave. */
DRIVEN_CASE(an_interleaved_pool_stays_so)
{
    const size_t size = 8 * MIB;
    char *pools[2];
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        pools[i] = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(i || syscall(SYS_mbind, pools[i], size, INTERLEAVE, &both_nodes, 3, 0) == 0);
        touch(pools[i], size, 1);
    }
    take_queries();
    WAIT_UNTIL(statistic("tally.huge_pages.mapping_bytes"));
    CHECK_THAT(on_second_node(pools[0], size), ==, size / 2);
}

/* For a look from outside. Each line of input has it write zeros to 8 MiB more of what it holds.
 * With an argument it first becomes that user, and so loses its pagemap. */
DRIVEN_CASE(serve)
{
    char *cleared = filled_block(32 * MIB, 0), *touched = touched_zeros(32 * MIB);
    filled_block(32 * MIB, 1);
    CHECK(!case_arguments[0] || setuid(strtoul(case_arguments[0], NULL, 10)) == 0);
    take_queries();
    for (size_t at = 0; puts(""), fflush(stdout), getchar() != EOF; at += 4 * MIB) {
        touch(cleared + at, 4 * MIB, 0);
        touch(touched + at, 4 * MIB, 0);
    }
}
