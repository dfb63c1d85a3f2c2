/* Sorts a process's mappings by what they are for, and measures each. It reads no smaps, for which
 * the kernel would hold up the process's own calls to mmap. See survey.h. */
#include "prof/tally/outside/survey.h"

#include "prof/format/limit.h"
#include "prof/format/scan.h"
#include "prof/tally/base/file.h"
#include "prof/tally/symbols/binary.h"

#include <stdlib.h>
#include <string.h>

/* The guard below a thread's stack is one page, of any size. */
#define GUARD_MOST (64 * KIB)
/* More than this after a program's data is a mapping that the kernel has joined to its bss. */
#define BSS_MOST (32 * MIB)

struct mapping {
    uint64_t start, end;
    bool is_accessible, is_executable;
    const char *path; /* "" if it is anonymous */
};

struct surveyor {
    const struct target *target;
    struct survey *survey;
    struct pool *pool;
    ARRAY(struct mapping) mappings;
    struct hash programs; /* the paths of files with code */
    uint64_t stack_size;
    struct glibc_reader reader;
};

static bool read_mappings(struct surveyor *surveyor)
{
    struct buffer maps = {0};
    target_file(surveyor->target, "maps", &maps);
    struct scan text = {maps.data, maps.data + maps.size};
    struct maps_line line;
    for (struct scan each; scan_line(&text, &each);) {
        if (!scan_maps_line(each, &line))
            continue;
        const char *path = pool_copy(surveyor->pool, line.path.at, scan_size(&line.path));
        *ARRAY_PUSH(surveyor->mappings) =
            (struct mapping){line.start, line.end, line.readable, line.executable,
                             starts_with(path, "[anon:") ? "" : path};
        if (line.executable && *path)
            hash_intern(&surveyor->programs, path, strlen(path), 0);
    }
    free(maps.data);
    return surveyor->mappings.count;
}

static bool is_program(const struct surveyor *surveyor, const struct mapping *mapping)
{
    return hash_find(&surveyor->programs, mapping->path, strlen(mapping->path)) == 0;
}

/* The mapping that ends where this one starts, or NULL. */
static const struct mapping *just_below(const struct surveyor *surveyor,
                                        const struct mapping *mapping)
{
    bool touches = mapping != surveyor->mappings.items && mapping[-1].end == mapping->start;
    return touches ? mapping - 1 : NULL;
}

static bool is_guarded(const struct surveyor *surveyor, const struct mapping *mapping)
{
    const struct mapping *guard = just_below(surveyor, mapping);
    return guard && !guard->is_accessible && !*guard->path &&
           guard->end - guard->start <= GUARD_MOST && mapping->is_accessible && !*mapping->path &&
           mapping->start % GLIBC_HEAP_SPACING;
}

static int compare_sizes(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a < b) - (a > b);
}

/* The kernel may join a stack to the mapping above it. So no stack is taken to be larger than the
 * largest size that several have. */
static uint64_t find_stack_size(const struct surveyor *surveyor)
{
    enum {
        SEVERAL = 3
    };
    ARRAY(uint64_t) sizes = {0};
    for (size_t i = 0; i < surveyor->mappings.count; i++) {
        const struct mapping *mapping = &surveyor->mappings.items[i];
        if (is_guarded(surveyor, mapping))
            *ARRAY_PUSH(sizes) = mapping->end - mapping->start;
    }
    sort_items(sizes.items, sizes.count, sizeof *sizes.items, compare_sizes);
    size_t at = 0;
    while (at + SEVERAL <= sizes.count && sizes.items[at] != sizes.items[at + SEVERAL - 1])
        at++;
    uint64_t size =
        sizes.count ? sizes.items[at + SEVERAL <= sizes.count ? at : sizes.count - 1] : 0;
    free(sizes.items);
    return size;
}

static bool has_arena(struct surveyor *surveyor)
{
    for (size_t i = 0; i < surveyor->mappings.count; i++) {
        const struct mapping *mapping = &surveyor->mappings.items[i];
        if (mapping->is_accessible && !*mapping->path && mapping->start % GLIBC_HEAP_SPACING == 0 &&
            glibc_is_heap(&surveyor->reader, mapping->start))
            return true;
    }
    return false;
}

/* A plug-in may bring along an allocator that serves nothing, so glibc's arenas are looked for
 * first. The loader has a malloc of its own in some versions. The usual allocators are known by
 * name, since an upgrade may have removed their files. */
static const char *find_allocator(struct surveyor *surveyor)
{
    if (has_arena(surveyor))
        return "glibc";
    const char *found = NULL;
    for (size_t i = 0; i < surveyor->mappings.count; i++) {
        const struct mapping *mapping = &surveyor->mappings.items[i];
        const char *name = path_base(mapping->path);
        if (!mapping->is_executable || *mapping->path != '/' || starts_with(name, "ld-linux") ||
            starts_with(name, "ld-2"))
            continue;
        if (starts_with(name, "libc.so") || starts_with(name, "libc-2"))
            found = "glibc";
        else if (starts_with(name, "libjemalloc") || starts_with(name, "libtcmalloc") ||
                 binary_exports(pool_format(surveyor->pool, "/proc/%d/root%s",
                                            surveyor->target->thread, mapping->path),
                                "malloc"))
            return name;
    }
    return found;
}

static struct residence measure(struct surveyor *surveyor, enum depth depth, uint64_t start,
                                uint64_t end)
{
    window_aim(&surveyor->reader.window, depth, end);
    return window_count(&surveyor->reader.window, start, end);
}

static void measure_anonymous(struct surveyor *surveyor, const struct mapping *mapping)
{
    struct survey *survey = surveyor->survey;
    uint64_t start = mapping->start, end = mapping->end;
    if (is_guarded(surveyor, mapping)) {
        start = size_min(end, start + surveyor->stack_size);
        survey->stacks += measure(surveyor, DEPTH_NONE, mapping->start, start).bytes;
    }
    struct residence rest = survey->is_walked ? glibc_read_mapping(&surveyor->reader, start, end)
                                              : measure(surveyor, DEPTH_HEADS, start, end);
    const struct mapping *below = just_below(surveyor, mapping);
    if (!*mapping->path && below && is_program(surveyor, below) && end - start <= BSS_MOST) {
        survey->programs += rest.bytes;
    } else {
        survey->anonymous.bytes += rest.bytes;
        survey->anonymous.zeros += rest.zeros;
        survey->anonymous.zero_runs += rest.zero_runs;
    }
}

static void measure_mappings(struct surveyor *surveyor)
{
    struct survey *survey = surveyor->survey;
    const struct mapping *past = surveyor->mappings.items + surveyor->mappings.count;
    for (const struct mapping *mapping = surveyor->mappings.items; mapping < past; mapping++) {
        const char *path = mapping->path;
        uint64_t start = mapping->start;
        bool is_heap = strcmp(path, "[heap]") == 0;
        bool is_hugetlb =
            survey->hugetlb && (starts_with(path, "/anon_hugepage") || starts_with(path, "/SYSV"));
        if (!mapping->is_accessible || is_hugetlb)
            continue;
        if (is_heap && survey->is_walked) {
            while (mapping + 1 < past && strcmp(mapping[1].path, path) == 0)
                mapping++;
            glibc_read_main(&surveyor->reader, start, mapping->end);
        } else if (is_heap || !*path) {
            measure_anonymous(surveyor, mapping);
        } else if (strcmp(path, "[stack]") == 0) {
            survey->stacks += measure(surveyor, DEPTH_NONE, start, mapping->end).bytes;
        } else {
            *(is_program(surveyor, mapping) ? &survey->programs : &survey->mapped_files) +=
                measure(surveyor, DEPTH_FILE, start, mapping->end).bytes;
        }
    }
}

/* Returns the part of RSS that is pages of files. */
static uint64_t read_totals(const struct target *target, struct survey *survey)
{
    struct buffer status = {0};
    buffer_add_text(&status, "");
    target_file(target, "status", &status);
    survey->rss = keyed_number(status.data, "VmRSS:") * KIB;
    survey->swap = keyed_number(status.data, "VmSwap:") * KIB;
    survey->hugetlb = keyed_number(status.data, "HugetlbPages:") * KIB;
    survey->threads = keyed_number(status.data, "Threads:");
    uint64_t files = keyed_number(status.data, "RssFile:") * KIB;
    free(status.data);
    return files;
}

bool survey_take(const struct target *target, progress_hook *progress, struct pool *pool,
                 struct survey *survey)
{
    *survey = (struct survey){0};
    uint64_t files = read_totals(target, survey);
    struct surveyor surveyor = {.target = target, .survey = survey, .pool = pool};
    struct remote remote;
    if (remote_open(&remote, target, progress) && read_mappings(&surveyor)) {
        glibc_open(&surveyor.reader, &remote.source);
        survey->sight = remote.source.copy ? SIGHT_CONTENTS : SIGHT_PAGES;
        survey->allocator = find_allocator(&surveyor);
        survey->is_walked = survey->sight == SIGHT_CONTENTS && survey->allocator &&
                            strcmp(survey->allocator, "glibc") == 0;
        surveyor.stack_size = find_stack_size(&surveyor);
        measure_mappings(&surveyor);
        survey->heap = surveyor.reader.counts;
        glibc_close(&surveyor.reader);
        read_totals(target, survey);
    } else {
        survey->programs = files;
        survey->anonymous.bytes = survey->rss - size_min(files, survey->rss);
    }
    remote_close(&remote);
    hash_release(&surveyor.programs);
    free(surveyor.mappings.items);
    return survey->rss;
}
