/* See census.h. */
#include "prof/lib/limit/census.h"

#include "alloc/stats/residency.h"
#include "prof/lib/mappings/mappings.h"
#include "prof/lib/sample/peak.h"
#include "prof/lib/sample/sampler.h"

#include <string.h>

/* Asking about every page of a large pool would delay the warning, so about this many, evenly
 * spread, stand for the rest. */
#define PAGES_ASKED 1024
#define SITES_KEPT 16

struct tour {
    struct census *census;
    uint64_t before_ms;
    size_t stride; /* between the pages that are asked about */
    struct site {
        const struct stack *stack; /* only compared */
        struct mapped mapped;
    } sites[SITES_KEPT];
};

static void add_holding(struct holding *sum, const struct holding *part)
{
    sum->count += part->count;
    sum->bytes += part->bytes;
    sum->large += part->large;
    sum->lasting += part->lasting;
}

/* Adds to the holder of the same id and user. A new one takes the place of a smaller one. */
static void keep(struct holder *holders, size_t count, const struct holder *seen)
{
    struct holder *least = holders;
    for (struct holder *holder = holders; holder < holders + count; holder++) {
        if (holder->id == seen->id && strcmp(holder->user, seen->user) == 0) {
            add_holding(&holder->holding, &seen->holding);
            return;
        }
        least = holder->holding.bytes < least->holding.bytes ? holder : least;
    }
    if (seen->holding.bytes > least->holding.bytes)
        *least = *seen;
}

static bool count_session(const struct session_view *view, void *context)
{
    struct tour *tour = context;
    if ((view->flags & (SESSION_OPEN | SESSION_SYSTEM)) != SESSION_OPEN || !view->bytes)
        return true;
    uint64_t large = view->bytes >= CENSUS_LARGE ? view->bytes : 0;
    bool is_lasting = (view->flags & SESSION_SAME_STATEMENT) && view->run_ms <= tour->before_ms;
    struct holder seen = {.id = view->id,
                          .holding = {1, view->bytes, large, is_lasting ? large : 0}};
    memcpy(seen.user, view->user, sizeof seen.user - 1);
    add_holding(&tour->census->all, &seen.holding);
    keep(tour->census->connections, CENSUS_CONNECTIONS, &seen);
    seen.id = 0;
    if (seen.user[0])
        keep(tour->census->users, CENSUS_USERS, &seen);
    return true;
}

static void add_mapped(struct mapped *sum, struct mapped part)
{
    sum->bytes += part.bytes;
    sum->resident += part.resident;
}

static bool count_mapping(const struct mapping *mapping, void *context)
{
    struct tour *tour = context;
    if ((mapping->flags & (MAPPED_ACCESSIBLE | MAPPED_FILE | MAPPED_HUGETLB)) != MAPPED_ACCESSIBLE)
        return true;
    uintptr_t end = mapping->start + mapping->size;
    size_t asked = 0, found = 0;
    for (uintptr_t at = round_up(mapping->start, tour->stride); at < end; at += tour->stride) {
        asked++;
        found += residency_of_page(at);
    }
    /* Of a run of small mappings, the one that is asked about stands for all. */
    struct mapped mapped = {asked * tour->stride, found * tour->stride};
    add_mapped(&tour->census->mappings, mapped);

    struct site *site = tour->sites;
    for (struct site *other = site; other < tour->sites + SITES_KEPT; other++) {
        if (site->stack != mapping->stack &&
            (other->stack == mapping->stack || other->mapped.bytes < site->mapped.bytes))
            site = other;
    }
    if (site->stack != mapping->stack)
        *site = (struct site){.stack = mapping->stack};
    add_mapped(&site->mapped, mapped);
    if (site->mapped.bytes > tour->census->pool.bytes)
        tour->census->pool = site->mapped;
    return true;
}

void census_take(struct census *census, uint64_t before_ms)
{
    struct tour tour = {.census = census, .before_ms = before_ms, .stride = 64 * KIB};
    memset(census, 0, sizeof *census);
    census->heap = peak_live_bytes();
    census->is_sampling = sampler_active() && sessions_walk(1, UINT64_MAX, count_session, &tour);

    uint64_t failures = residency_failures();
    for (uint64_t bytes = mappings_usage().accessible_bytes; bytes / tour.stride > PAGES_ASKED;)
        tour.stride *= 2;
    census->knows_residency = residency_available() && mappings_walk(count_mapping, &tour) &&
                              residency_failures() == failures;
}
