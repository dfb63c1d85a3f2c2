/* Feeds damaged heap files, ELF files and names to the parsers, under the sanitizers. Whatever a
 * reader accepts goes on through every writer. An argument multiplies the number of rounds. */
#include "prof/report/demangle.h"
#include "prof/report/elf.h"
#include "prof/report/file.h"
#include "prof/report/heap_file.h"
#include "prof/report/names.h"
#include "prof/report/rank.h"
#include "prof/report/writers.h"
#include "tests/support/check.h"

#include <string.h>

#define ROUNDS 1000
#define LOOKUPS 64

#define JEMALLOC_BODY                                                                \
    "heap_v2/524288\n  t*: 3: 4096 [9: 90000]\n  t7: 3: 4096 [0: 0] worker\n"        \
    "@ 0x1010 0x1021 0x9000\n  t*: 2: 4000 [8: 80000]\n  t7: 2: 4000 [0: 0]\n"       \
    "  standard-errors: 10 20\n@ 0x1030\n  t*: 1: 96 [1: 96]\n\nMAPPED_LIBRARIES:\n" \
    "1000-2000 r-xp 00001000 08:01 77 nowhere (deleted)\nbuild-id: 00ff\n"

static const char *const heap_files[] = {
    JEMALLOC_BODY,
    "--- symbol\nbinary=a\n0x1010 _ZN1a1bEv--c\n0x1020 a::operator--(int)\n---\n--- "
    "heap\n" JEMALLOC_BODY,
    "heap profile: 3: 300 [ 5: 500] @ heapprofile\n 2: 200 [ 4: 400] @ 0x1010 0x1021\n"
    " 1: 100 [ 1: 100] @\n\nMAPPED_LIBRARIES:\n1000-2000 r-xp 00000000 00:00 0 [vdso]\n",
};

static size_t random_below(size_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % limit;
}

/* A copy in a block of its exact size, so that any read past the end is caught. */
static char *damaged_copy(const char *original, size_t *size, size_t changes)
{
    if (random_below(8) == 0)
        *size = 1 + random_below(*size);
    char *copy = allocate(*size, 1);
    memcpy(copy, original, *size);
    for (size_t i = 1 + random_below(changes); i > 0; i--) {
        size_t at = random_below(*size), from = random_below(*size);
        size_t length = size_min(1 + random_below(16), *size - size_max(at, from));
        size_t kind = random_below(3);
        if (kind == 0)
            copy[at] = (char)random_below(256);
        else if (kind == 1)
            memmove(copy + at, copy + from, length);
        else
            memset(copy + at,
                   "\0\xff"
                   "9"[random_below(3)],
                   length);
    }
    return copy;
}

static void use_profile(struct profile *profile, FILE *sink)
{
    static profile_writer *const writers[] = {write_heap_symbolized, write_pprof, write_collapsed,
                                              write_flamegraph, write_callgraph};
    struct failure failure;
    names_resolve(profile, NULL);
    for (enum rank_by by = RANK_BY_OWNER; by <= RANK_BY_THREAD; by++) {
        struct ranking ranking;
        rank_profile(profile, &(struct rank_options){.by = by}, &ranking);
        CHECK(ranking.sum.bytes >= 0);
        free(ranking.rows.items);
    }
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        CHECK(writers[i](profile, &(struct write_options){0}, sink, &failure));
}

static bool try_heap_file(const char *data, size_t size, FILE *sink)
{
    struct profile *profile = profile_create("sample");
    struct failure failure;
    bool read = heap_file_read(profile, data, size, &failure);
    if (read)
        use_profile(profile, sink);
    else
        CHECK(strncmp(failure.text, "sample, line ", strlen("sample, line ")) == 0);
    profile_destroy(profile);
    return read;
}

static void test_heap_file(const char *original, size_t rounds, FILE *sink)
{
    size_t accepted = 0;
    CHECK(try_heap_file(original, strlen(original), sink));
    for (size_t round = 0; round < rounds; round++) {
        size_t size = strlen(original);
        char *copy = damaged_copy(original, &size, 2);
        accepted += try_heap_file(copy, size, sink);
        free(copy);
    }
    CHECK(accepted > 0 && accepted < rounds);
}

/* Returns how many addresses near the start of the code were found in some function. */
static size_t try_elf(const char *data, size_t size)
{
    struct elf elf;
    if (!elf_parse(&elf, data, size))
        return 0;
    char build_id[BUILD_ID_TEXT_SIZE];
    uint32_t checksum;
    Elf64_Phdr code;
    elf_build_id(&elf, build_id);
    elf_debug_link(&elf, &checksum);
    elf_code_segment(&elf, 0, &code);
    struct lookup lookups[LOOKUPS];
    uint64_t start = elf_section(&elf, ".text").address % GIB;
    for (size_t i = 0; i < LOOKUPS; i++)
        lookups[i] = (struct lookup){.address = start + 8 * i};
    elf_find_symbols(&elf, lookups, LOOKUPS);
    elf_find_unwind_entries(&elf, lookups, LOOKUPS);
    size_t found = 0;
    for (size_t i = 0; i < LOOKUPS; i++) {
        CHECK(!lookups[i].found || lookups[i].entry <= lookups[i].address);
        CHECK(lookups[i].symbol == NULL || strlen(lookups[i].symbol) < size);
        found += lookups[i].found;
    }
    return found;
}

static void test_elf(size_t rounds)
{
    struct buffer file = {0};
    struct failure failure;
    CHECK(file_read(SAMPLE_ELF, MIB, &file, &failure));
    CHECK(try_elf(file.data, file.size) > 0);
    for (size_t round = 0; round < rounds; round++) {
        size_t size = file.size;
        char *copy = damaged_copy(file.data, &size, 200);
        try_elf(copy, size);
        free(copy);
    }
    free(file.data);
}

static void test_names(size_t rounds)
{
    const char *original = "int (anonymous namespace)::a<&b::operator<(c)>::f[abi:x](d) const::"
                           "{lambda(e)#1}::operator()() && [clone .cold]";
    for (size_t round = 0; round < rounds; round++) {
        struct pool pool = {0};
        size_t size = strlen(original) + 1;
        char *copy = damaged_copy(original, &size, 6);
        copy[size - 1] = '\0';
        CHECK(strlen(shorten(&pool, copy)) <= strlen(copy));
        free(copy);
        pool_release(&pool);
    }
}

int main(int count, char **arguments)
{
    size_t rounds = ROUNDS * (count > 1 ? strtoul(arguments[1], NULL, 10) : 1);
    FILE *sink = fopen("/dev/null", "w");
    CHECK(sink != NULL);
    for (size_t i = 0; i < COUNT_OF(heap_files); i++)
        test_heap_file(heap_files[i], rounds, sink);
    test_elf(3 * rounds);
    test_names(3 * rounds);
    fclose(sink);
    return 0;
}
