/* The sites and stacks of the history. See catalog.h. */
#include "prof/lib/history/catalog.h"

#include "alloc/base/sort.h"
#include "alloc/pages/metadata.h"
#include "prof/lib/history/by_key.h"

#include <math.h>

#define FOUND_LIMIT (CATALOG_SITES + CATALOG_SITES / 2)
/* A sweep reads every point, so it waits until there is something to gain. */
#define SWEEP_STEP 2048
/* A stack is kept for as long as a point names it. With more than HELD_WANTED kept, the history is
 * thinned, down to POINTS_SPARED points. With more than HELD_MOST it is thinned further. */
#define HELD_WANTED ((size_t)2 * CATALOG_SITES)
#define HELD_MOST ((size_t)4 * CATALOG_SITES)
#define POINTS_SPARED ((size_t)2 * POINTS_WHOLE)

struct entry {
    uint64_t id; /* first, for by_key.h */
    struct stack *stack;
    uint32_t stamps[CATALOG_READERS];
    bool named;
};

struct found {
    uint64_t key;        /* first, for by_key.h */
    struct stack *stack; /* held for it, if the catalog lacks it */
    struct site_value value;
};

struct listing {
    enum catalog_moment moment;
    uint64_t origin_ms;
    const struct resident *resident;
    size_t count;
    uint64_t floor; /* sites of no more bytes go to the remainder */
    struct site_value remainders[STACK_KIND_COUNT];
};

static struct entry *entries; /* by id */
static size_t entry_count, entry_capacity, sweep_at = SWEEP_STEP;
static struct found *found; /* FOUND_LIMIT of them, of which few are ever touched */

static struct entry *find(uint64_t id)
{
    size_t at = first_from_key(entries, entry_count, sizeof *entries, id);
    return at < entry_count && entries[at].id == id ? &entries[at] : NULL;
}

static void add_to_remainder(struct listing *listing, uint64_t key, const struct site_value *value)
{
    struct site_value *sum = &listing->remainders[SITE_KEY_IS_MAPPING(key)];
    sum->bytes += value->bytes;
    sum->untouched += value->untouched;
    sum->count += value->count;
    sum->deviation = (uint64_t)hypot((double)sum->deviation, (double)value->deviation);
}

static bool is_larger(const void *left, const void *right)
{
    const struct found *a = left, *b = right;
    return a->value.bytes != b->value.bytes ? a->value.bytes > b->value.bytes : a->key < b->key;
}

static void keep_largest(struct listing *listing, size_t count)
{
    sort_in_place(found, listing->count, sizeof *found, is_larger);
    while (listing->count > count) {
        struct found *site = &found[--listing->count];
        listing->floor = site->value.bytes;
        add_to_remainder(listing, site->key, &site->value);
        if (site->stack)
            stack_release(site->stack);
    }
}

static bool visit_stack(const struct stack_view *view, void *context)
{
    struct listing *listing = context;
    bool is_now = listing->moment == CATALOG_NOW;
    const struct estimate *estimate = is_now ? &view->live : &view->peak;
    if (!estimate->bytes)
        return true;
    struct found site = {
        .key = SITE_KEY(view->trace.id, view->trace.kind == STACK_MMAP),
        .value = {estimate->bytes, (uint64_t)(estimate->count + 0.5),
                  estimate->variance > 0 ? (uint64_t)sqrt(estimate->variance) : 0, 0, 0},
    };
    site.value.untouched =
        size_min(resident_untouched(listing->resident, site.key), estimate->bytes);
    if (is_now && view->born_ms > listing->origin_ms)
        site.value.birth_ms = view->born_ms - listing->origin_ms;

    if (!view->stack || site.value.bytes <= listing->floor) {
        add_to_remainder(listing, site.key, &site.value);
        return true;
    }
    if (!find(view->trace.id)) {
        site.stack = view->stack;
        stack_hold(site.stack);
    }
    found[listing->count++] = site;
    if (listing->count == FOUND_LIMIT)
        keep_largest(listing, CATALOG_SITES);
    return true;
}

/* Merges the new stacks among the first `count` that were found, which are in order. */
static bool enter_found(size_t count)
{
    size_t fresh = 0;
    for (size_t i = 0; i < count; i++)
        fresh += found[i].stack != NULL;
    struct entry *roomy =
        metadata_reserve(entries, &entry_capacity, entry_count + fresh, sizeof *entries);
    if (!roomy)
        return false;
    entries = roomy;
    size_t old = entry_count;
    entry_count += fresh;
    while (fresh > 0) {
        const struct found *site = &found[--count];
        if (!site->stack)
            continue;
        for (; old > 0 && entries[old - 1].id > SITE_KEY_STACK(site->key); old--)
            entries[old - 1 + fresh] = entries[old - 1];
        entries[old + --fresh] = (struct entry){SITE_KEY_STACK(site->key), site->stack, {0}, false};
    }
    return true;
}

void catalog_list(enum catalog_moment moment, uint64_t origin_ms, const struct resident *resident,
                  struct site_list *sites, struct point_head *head)
{
    if (!found && !(found = metadata_alloc(FOUND_LIMIT * sizeof *found))) {
        sites->failed = true;
        return;
    }
    struct listing listing = {.moment = moment, .origin_ms = origin_ms, .resident = resident};
    stacks_walk(visit_stack, &listing);
    sort_in_place(found, listing.count, sizeof *found, has_lower_key);
    if (!enter_found(listing.count)) {
        keep_largest(&listing, 0);
        sites->failed = true;
    }

    uint64_t sums[STACK_KIND_COUNT];
    for (unsigned kind = 0; kind < STACK_KIND_COUNT; kind++) {
        sums[kind] = listing.remainders[kind].bytes;
        site_list_add(sites, SITE_KEY(STACK_ID_REMAINDER(kind), kind), &listing.remainders[kind]);
    }
    for (size_t i = 0; i < listing.count; i++) {
        sums[SITE_KEY_IS_MAPPING(found[i].key)] += found[i].value.bytes;
        site_list_add(sites, found[i].key, &found[i].value);
    }
    head->figures[FIGURE_HEAP_SITES] = sums[STACK_HEAP];
    head->figures[FIGURE_MAPPING_SITES] = sums[STACK_MMAP];
}

static void mark_named(void *context, uint64_t key)
{
    (void)context;
    struct entry *entry = find(SITE_KEY_STACK(key));
    if (entry)
        entry->named = true;
}

static void release_unnamed(const struct points *points)
{
    for (size_t i = 0; i < points->count; i++)
        point_visit_keys(points->all[i], mark_named, NULL);
    point_visit_keys(points->peak, mark_named, NULL);

    size_t kept = 0;
    for (size_t i = 0; i < entry_count; i++) {
        if (!entries[i].named) {
            stack_release(entries[i].stack);
            continue;
        }
        entries[i].named = false;
        entries[kept++] = entries[i];
    }
    entry_count = kept;
}

void catalog_sweep(struct points *points)
{
    if (entry_count < sweep_at)
        return;
    release_unnamed(points);
    size_t count = SIZE_MAX;
    while (points->count < count &&
           entry_count > (points->count > POINTS_SPARED ? HELD_WANTED : HELD_MOST)) {
        count = points->count;
        points_shrink(points, points->bytes - points->bytes / 8);
        release_unnamed(points);
    }
    sweep_at = entry_count + SWEEP_STEP;
}

struct stack *catalog_claim(uint64_t key, enum catalog_reader reader, uint32_t stamp)
{
    struct entry *entry = find(SITE_KEY_STACK(key));
    if (!entry || entry->stamps[reader] == stamp)
        return NULL;
    entry->stamps[reader] = stamp;
    stack_hold(entry->stack);
    return entry->stack;
}
