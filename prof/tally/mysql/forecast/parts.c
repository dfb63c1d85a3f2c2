/* See parts.h. */
#include "prof/tally/mysql/forecast/parts.h"

#include "prof/tally/base/units.h"
#include "prof/tally/mysql/analysis/advice.h"
#include "prof/tally/mysql/analysis/groups.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* InnoDB maps a descriptor with each page of its pool, and touches them all at its start. */
#define POOL_DESCRIPTOR_BYTES 376
#define SESSION_PART "connections and open tables"

/* The groups of performance_schema's instruments, after "memory/". The first match counts. Those
 * with no group are counted in another way. */
static const struct {
    const char *pattern, *group;
} instruments[] = {
    {"innodb/buf_buf_pool", NULL},
    {"innodb/log_buffer_memory", NULL},
    {"mysys/KEY_CACHE", NULL},
    {"temptable/physical_disk", NULL},
    {"performance_schema/*", "performance_schema itself"},
    {"sql/TABLE", "table cache and partitions"},
    {"innodb/partitioning", "table cache and partitions"},
    {"sql/TABLE_SHARE::*", "dictionary"},
    {"sql/dd::*", "dictionary"},
    {"sql/Prepared_statement::*", "prepared statements"},
    {"sql/sp_head::*", "stored programs"},
    {"sql/user_var_entry*", "user variables"},
    {"sql/NET::buff", "network buffers"},
    {"sql/Filesort_buffer::*", "sort buffers"},
    {"sql/JOIN_CACHE", "join buffers"},
    {"temptable/physical_ram", "internal temporary tables"},
};

struct namer {
    struct profile *profile;
    struct explanation *explanation;
    const struct variables *variables;
};

static double number(const struct namer *namer, enum variable variable)
{
    return variable_number(namer->variables, variable);
}

static struct group describe(const struct namer *namer, const char *name, enum site_kind kind)
{
    struct group group = {name, name, "", "", .kind = kind};
    enum release releases = server_releases(profile_server(namer->profile));
    for (size_t i = 0; rule_tables[i]; i++) {
        for (const struct rule *rule = rule_tables[i]; rule->name; rule++) {
            if (strcmp(rule->name, name) != 0)
                continue;
            struct purpose purpose = rule_purpose(rule, releases, &namer->profile->pool);
            return (struct group){name,           purpose.cause,    purpose.variables,
                                  purpose.advice, purpose.lifetime, .named = true,
                                  .kind = kind};
        }
    }
    group.named = strcmp(name, SESSION_PART) == 0;
    group.advice = group.named ? "All that the SQL layer has taken since its start. A connection's "
                                 "share is MEMORY_USED in information_schema.PROCESSLIST."
                               : "performance_schema counts it under this name.";
    return group;
}

/* Until fit_groups(), `resident` is the most that the counters allow. */
static void add(const struct namer *namer, const char *name, enum site_kind kind, double requested,
                double resident)
{
    struct explanation *explanation = namer->explanation;
    if (requested <= 0)
        return;
    size_t at = 0;
    while (at < explanation->groups.count && strcmp(explanation->groups.items[at].name, name) != 0)
        at++;
    if (at == explanation->groups.count)
        *ARRAY_PUSH(explanation->groups) = describe(namer, name, kind);
    explanation->groups.items[at].share.requested += nearest_integer(requested);
    explanation->groups.items[at].share.resident += nearest_integer(fmin(requested, resident));
}

static void add_block(const struct namer *namer, const char *name, double bytes)
{
    add(namer, name, SITE_HEAP, bytes, bytes);
}

static void add_instruments(const struct namer *namer)
{
    for (size_t i = 0; i < namer->variables->instrument_count; i++) {
        const struct instrument *instrument = &namer->variables->instruments[i];
        size_t at = 0;
        while (at < COUNT_OF(instruments) && fnmatch(instruments[at].pattern, instrument->name, 0))
            at++;
        const char *name = at < COUNT_OF(instruments) ? instruments[at].group : instrument->name;
        if (name)
            add_block(namer, name, instrument->bytes);
    }
}

/* MariaDB maps its caches, and its instruments of memory are off by default. */
static void add_counters_of_mariadb(const struct namer *namer)
{
    add(namer, "Aria page cache", SITE_MMAP, number(namer, VARIABLE_ARIA_CACHE),
        number(namer, VARIABLE_ARIA_BLOCKS) * number(namer, VARIABLE_ARIA_BLOCK_SIZE));
    add_block(namer, "dictionary", number(namer, VARIABLE_DICTIONARY_BYTES));
    if (number(namer, VARIABLE_BYTES_AT_START) > 0)
        add_block(namer, SESSION_PART,
                  number(namer, VARIABLE_BYTES_USED) - number(namer, VARIABLE_BYTES_AT_START));
    for (size_t i = 0; i < namer->variables->instrument_count; i++) {
        const struct instrument *instrument = &namer->variables->instruments[i];
        if (fnmatch("performance_schema/*", instrument->name, 0) == 0)
            add_block(namer, "performance_schema itself", instrument->bytes);
    }
}

static void add_groups(const struct namer *namer)
{
    double pages = number(namer, VARIABLE_POOL_PAGES), page = number(namer, VARIABLE_PAGE_SIZE);
    double used = pages - number(namer, VARIABLE_POOL_FREE_PAGES);
    double descriptors = pages * POOL_DESCRIPTOR_BYTES;
    add(namer, knowledge->pool, SITE_MMAP, pages * page + descriptors,
        fmax(used * page + descriptors - (double)namer->explanation->hugetlb, 0));
    bool is_mariadb = server_releases(profile_server(namer->profile)) & MARIADB;
    add(namer, "key cache", is_mariadb ? SITE_MMAP : SITE_HEAP, number(namer, VARIABLE_KEY_BUFFER),
        number(namer, VARIABLE_KEY_BLOCKS) * number(namer, VARIABLE_KEY_BLOCK_SIZE));
    if (is_mariadb) {
        add_counters_of_mariadb(namer);
    } else {
        add_block(namer, "redo log buffer", number(namer, VARIABLE_LOG_BUFFER));
        add_instruments(namer);
    }
}

/* Shrinks the groups of a kind alike, by `share` and until they fit in `room`. Returns their sum.
 */
static struct share fit_groups(struct explanation *explanation, enum site_kind kind, double share,
                               uint64_t room)
{
    struct group *groups = explanation->groups.items;
    double most = 0;
    for (size_t i = 0; i < explanation->groups.count; i++)
        most += groups[i].kind == kind ? (double)groups[i].share.resident : 0;
    share = fmin(share, (double)room / fmax(most, 1));
    struct share sum = {0};
    for (size_t i = 0; i < explanation->groups.count; i++) {
        if (groups[i].kind != kind)
            continue;
        groups[i].share.resident = (int64_t)((double)groups[i].share.resident * share);
        sum.resident += groups[i].share.resident;
        sum.requested += groups[i].share.requested;
    }
    return sum;
}

static void take_walk(struct explanation *explanation, const struct survey *survey)
{
    const struct glibc_counts *heap = &survey->heap;
    uint64_t cached = size_min(heap->cached, heap->live), live = heap->live - cached;
    double resident_share = (double)heap->live / fmax((double)heap->requested, 1);
    explanation->heap = (struct heap_split){.live = (int64_t)live,
                                            .cached = (int64_t)cached,
                                            .dirty = (int64_t)heap->free_pages,
                                            .gaps = (int64_t)heap->gaps};
    fit_groups(explanation, SITE_HEAP, resident_share, live);
    fit_groups(explanation, SITE_MMAP, 1, survey->anonymous.bytes);
    struct share *categories = explanation->categories;
    categories[CATEGORY_HEAP_LIVE] =
        (struct share){(int64_t)live, .requested = (int64_t)(heap->requested - cached)};
    categories[CATEGORY_HEAP_FREE].resident = heap_split_free(&explanation->heap);
    categories[CATEGORY_ALLOCATOR].resident = (int64_t)heap->tables;
    categories[CATEGORY_MMAP].resident = (int64_t)survey->anonymous.bytes;
}

/* Nothing tells another allocator's memory from the server's own mappings, but the counters. */
static void take_counters(struct explanation *explanation, const struct survey *survey)
{
    struct share *categories = explanation->categories;
    categories[CATEGORY_MMAP] = fit_groups(explanation, SITE_MMAP, 1, survey->anonymous.bytes);
    categories[CATEGORY_HEAP_LIVE] =
        fit_groups(explanation, SITE_HEAP, 1,
                   survey->anonymous.bytes - (uint64_t)categories[CATEGORY_MMAP].resident);
    explanation->heap.live = categories[CATEGORY_HEAP_LIVE].resident;
}

static void find_unnamed(struct explanation *explanation)
{
    explanation->unnamed[SITE_HEAP] = explanation->categories[CATEGORY_HEAP_LIVE].resident;
    explanation->unnamed[SITE_MMAP] = explanation->categories[CATEGORY_MMAP].resident;
    for (size_t i = 0; i < explanation->groups.count; i++) {
        const struct group *group = &explanation->groups.items[i];
        explanation->unnamed[group->kind] -= group->share.resident;
    }
}

static int compare_groups(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    if (a->share.resident != b->share.resident)
        return a->share.resident > b->share.resident ? -1 : 1;
    return strcmp(a->name, b->name);
}

struct explanation *explain_survey(struct profile *profile, const struct survey *survey,
                                   const struct variables *variables)
{
    struct explanation *explanation = pool_allocate(&profile->pool, sizeof *explanation);
    *explanation = (struct explanation){.basis = BASIS_OUTSIDE,
                                        .server = profile_server(profile)->name,
                                        .rss = (int64_t)survey->rss,
                                        .swap = (int64_t)survey->swap,
                                        .hugetlb = (int64_t)survey->hugetlb,
                                        .threads = (int64_t)survey->threads};
    if (variables)
        add_groups(&(struct namer){profile, explanation, variables});
    profile_own(profile, explanation->groups.items, free);
    (survey->is_walked ? take_walk : take_counters)(explanation, survey);
    sort_items(explanation->groups.items, explanation->groups.count, sizeof(struct group),
               compare_groups);
    struct share *categories = explanation->categories;
    categories[CATEGORY_MMAP].resident += (int64_t)survey->mapped_files;
    categories[CATEGORY_STACKS].resident = (int64_t)survey->stacks;
    categories[CATEGORY_FILES].resident = (int64_t)survey->programs;
    categories[CATEGORY_UNEXPLAINED].resident = explanation->rss;
    for (size_t i = 0; i < CATEGORY_UNEXPLAINED; i++)
        categories[CATEGORY_UNEXPLAINED].resident -= categories[i].resident;
    if (variables)
        find_unnamed(explanation);
    return explanation;
}
