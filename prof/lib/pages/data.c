/* See data.h. */
#include "prof/lib/pages/data.h"

#include "alloc/arena/span.h"
#include "alloc/heap/budget.h"
#include "alloc/options/options.h"
#include "alloc/pages/map.h"
#include "alloc/stats/residency.h"
#include "prof/lib/mappings/mappings.h"
#include "prof/lib/pages/code.h"
#include "prof/lib/pages/kernel.h"
#include "prof/lib/pages/zero_marks.h"

/* A spot is dense if at most a quarter of it is unused. All spots together may add a hundredth of
 * what is on huge pages: 10 MiB for a pool of 1 GiB. */
#define UNUSED_MOST (HUGE_PAGE_PARTS / 4)
#define ADDED_SHARE 100
/* A spot must stay dense and unpurged for 2 s. Each setback doubles that, up to 9 minutes, so a
 * spot that is purged every few seconds is not copied again and again. */
#define CALM_MS 2000
#define SETBACKS_MOST 8
/* Swapping or a fork can break up a huge page unseen. Collapsing a whole one again costs little. */
#define RENEW_MS (3600 * 1000)
/* Looks are a second apart while a spot is about to be collapsed, and else four. Each spot costs a
 * few microseconds, so larger processes wait longer: 13 s for 100 GiB. */
#define BUSY_GAP_MS 1000
#define IDLE_GAP_MS 4000
#define SPOTS_PER_GAP_MS 4
/* A collapse stops the program's page faults while it copies, so a rest follows that is as long as
 * it took, and this much more. */
#define REST_MS 1
#define LOCK_RETRY_MS 10
/* So that the figures and the broken huge pages need not wait until a pool of 100 GiB has moved. */
#define COLLAPSES_PER_LOOK 4096
/* A larger mapping is a sparse reservation. */
#define MAPPING_MOST (4096 * GIB)

struct spot {
    stamp_t since;   /* when it turned dense or huge; 0 if it is neither */
    stamp_t born;    /* of the mapping that it was last seen in */
    uint16_t purges; /* purge_count at the last look */
    uint16_t added;  /* pages that its collapse made resident */
    uint8_t setbacks;
    bool is_huge, was_huge;
};

static struct spot_notes notes = {.size = sizeof(struct spot)};

/* One walk over all memory. */
struct look {
    struct huge_data sum;
    int64_t allowance; /* the bytes that may still be added */
    size_t spots, collapses;
    bool is_busy, has_left_interleaved;
};

/* What a look finds in one spot. */
struct contents {
    uint64_t resident[HUGE_PAGE_PARTS / 64];
    size_t absent; /* pages that are not resident */
    size_t idle;   /* pages that are, although the allocator has given them back */
    bool is_heap, was_purged;
};

struct huge_data huge_data;

/* `born` tells a mapping from an earlier one at the same address. It is 0 for the heap and bss. */
static struct spot *spot_at(uintptr_t address, stamp_t born)
{
    struct spot *spot = spot_note(&notes, address);
    if (spot && spot->born != born)
        *spot = (struct spot){.born = born};
    return spot;
}

static void measure(uintptr_t address, struct contents *contents)
{
    residency_measure(address, HUGE_PAGE, contents->resident);
    zero_correct_residency((struct range){address, address + HUGE_PAGE}, contents->resident);
    contents->absent = HUGE_PAGE_PARTS;
    for (size_t word = 0; word < COUNT_OF(contents->resident); word++)
        contents->absent -= count_bits(contents->resident[word]);
}

static void set_back(struct spot *spot)
{
    if (spot->setbacks < SETBACKS_MOST)
        spot->setbacks++;
    spot->since = 0;
    spot->is_huge = false;
}

/* A purge takes pages out of RSS, but the kernel keeps the whole huge page, and charges the cgroup
 * for it, until it is split or memory runs short. */
static void break_up(uintptr_t address, struct spot *spot, const struct contents *contents)
{
    for (size_t page = 0; page < HUGE_PAGE_PARTS; page++) {
        if (bit_is_set(contents->resident, page)) {
            huge_split(address + (page << os_page_shift));
            break;
        }
    }
    set_back(spot);
}

static void collapse(struct look *look, uintptr_t address, struct spot *spot,
                     const struct contents *contents)
{
    long result =
        contents->is_heap ? huge_collapse_heap(address) : huge_collapse(address, HUGE_PAGE);
    if (result == -ENOMEM || result == -EBUSY) /* the second is the cgroup's refusal */
        look->sum.state = HUGE_NO_MEMORY;
    if (result != 0) {
        set_back(spot);
        return;
    }
    if (!spot->is_huge) {
        spot->added = (uint16_t)(contents->absent + contents->idle);
        look->allowance += (int64_t)(HUGE_PAGE / ADDED_SHARE - (contents->absent << os_page_shift));
    }
    spot->is_huge = spot->was_huge = true;
    spot->since = stamp_now();
}

/* What a program has given back of its own mapping must not be brought in again, so only a first
 * collapse may add to one. */
static bool is_dense(const struct spot *spot, const struct contents *contents)
{
    bool may_add = contents->is_heap || !spot->was_huge;
    return contents->absent + contents->idle <= (may_add ? UNUSED_MOST : 0);
}

/* Returns whether it tried a collapse. */
static bool tend(struct look *look, uintptr_t address, struct spot *spot,
                 const struct contents *contents)
{
    stamp_t now = stamp_now();
    look->spots++;
    if (spot->is_huge && (contents->absent || contents->was_purged))
        break_up(address, spot, contents);
    if (!spot->is_huge && (contents->was_purged || !is_dense(spot, contents)))
        spot->since = 0;
    else if (!spot->since)
        spot->since = now;

    uint32_t age = stamp_age(spot->since, now);
    uint32_t wait = spot->is_huge ? RENEW_MS : (uint32_t)CALM_MS << spot->setbacks;
    bool is_wanted =
        spot->since && look->sum.state == HUGE_ON && !LOAD(budget.pressure) &&
        (!contents->absent || (int64_t)(contents->absent << os_page_shift) <= look->allowance);
    look->is_busy |= is_wanted && age + IDLE_GAP_MS > wait;
    bool tries = is_wanted && age >= wait && look->collapses++ < COLLAPSES_PER_LOOK;
    if (tries)
        collapse(look, address, spot, contents);

    if (spot->is_huge)
        *(contents->is_heap ? &look->sum.heap_bytes : &look->sum.mapping_bytes) += HUGE_PAGE;
    look->sum.added_bytes += (spot->is_huge ? spot->added : contents->idle) << os_page_shift;
    return tries;
}

static void rest_after_collapse(uint64_t began_ms)
{
    jobs_rest(size_min(REST_MS + os_now_ms() - began_ms, BUSY_GAP_MS));
}

static void look_at_range(struct look *look, struct range range, stamp_t born)
{
    for (uintptr_t address = round_up(range.start, HUGE_PAGE);
         address + HUGE_PAGE <= range.end && !jobs_are_dismissed(); address += HUGE_PAGE) {
        uint64_t began_ms = os_now_ms();
        struct spot *spot = spot_at(address, born);
        if (!spot)
            return;
        struct contents contents = {0};
        measure(address, &contents);
        if (tend(look, address, spot, &contents))
            rest_after_collapse(began_ms);
    }
}

static bool look_at_mapping(const struct mapping *mapping, void *look)
{
    if (mapping->flags != MAPPED_ACCESSIBLE || mapping->size < HUGE_PAGE ||
        mapping->size > MAPPING_MOST)
        return true;
    if (huge_mapping_interleaves(mapping->start))
        ((struct look *)look)->has_left_interleaved = true;
    else
        look_at_range(look, (struct range){mapping->start, mapping->start + mapping->size},
                      (stamp_t)mapping->born_ms | 1);
    return !jobs_are_dismissed();
}

/* Another thread may free the slab meanwhile. Metadata stays mapped, and this is an estimate. */
static bool is_purged_in_slab(const char *address)
{
    const struct span *span = map_span(address);
    unsigned class = span ? LOAD(span->class) : 0;
    if (!class || !class_is_small(class))
        return false;
    size_t page = (size_t)(address - LOAD(span->run.start)) >> os_page_shift;
    return page < 64 && LOAD(span->clean_pages) >> page & 1;
}

/* A collapse makes clean pages resident. They stay so while the huge page is whole, and go to decay
 * once it is not. The caller holds the decay lock, so that no decay or fork comes between the
 * steps.
 */
static bool look_at_heap_spot(struct look *look, struct region *region, char *start)
{
    struct spot *spot = spot_at((uintptr_t)start, 0);
    if (!spot)
        return false;
    uint16_t purges = purge_count(start);
    struct contents contents = {.is_heap = true, .was_purged = purges != spot->purges};
    spot->purges = purges;
    measure((uintptr_t)start, &contents);
    if (spot->was_huge && (!spot->is_huge || contents.was_purged)) {
        purge_note_resident(region, region_page(region, start), contents.resident);
        for (size_t page = 0; page < HUGE_PAGE_PARTS; page++)
            contents.idle += bit_is_set(contents.resident, page) &&
                             is_purged_in_slab(start + (page << os_page_shift));
    }
    return tend(look, (uintptr_t)start, spot, &contents);
}

static void look_at_heap(struct look *look)
{
    struct piece piece = {0};
    for (enum hold hold; !jobs_are_dismissed();) {
        if ((hold = spots_hold(piece.range.end, &piece)) == HOLD_END)
            return;
        if (hold == HOLD_BUSY) {
            jobs_rest(LOCK_RETRY_MS);
            continue;
        }
        uint64_t began_ms = os_now_ms();
        bool tried = piece.region && range_size(piece.range) == HUGE_PAGE &&
                     look_at_heap_spot(look, piece.region, (char *)piece.range.start);
        spots_release(&piece);
        if (tried)
            rest_after_collapse(began_ms);
        jobs_yield();
    }
}

static enum huge_state state_now(void)
{
    enum huge_state state = huge_kernel_state();
    if (state != HUGE_ON)
        return state;
    if (!huge_can_collapse())
        return HUGE_OLD_KERNEL;
    if (!residency_available())
        return HUGE_UNCOUNTED;
    if (huge_process_interleaves())
        return HUGE_NUMA;
    return LOAD(budget.pressure) ? HUGE_PRESSURE : HUGE_ON;
}

/* Returns how long to wait for the next. Huge pages that exist are tended whatever the state. */
static int64_t look_once(void)
{
    uint64_t huge = huge_data.mapping_bytes + huge_data.heap_bytes;
    struct look look = {.sum.state = state_now(),
                        .allowance = (int64_t)(huge / ADDED_SHARE - huge_data.added_bytes)};
    if (look.sum.state == HUGE_ON || (notes.sheets && look.sum.state != HUGE_UNCOUNTED)) {
        look_at_range(&look, huge_code.bss, 0);
        mappings_walk(look_at_mapping, &look);
        if (options.thp == THP_DEFAULT)
            look_at_heap(&look);
    }
    if (look.sum.state == HUGE_ON && look.has_left_interleaved)
        look.sum.state = HUGE_NUMA;
    STORE(huge_data.state, look.sum.state);
    STORE(huge_data.mapping_bytes, look.sum.mapping_bytes);
    STORE(huge_data.heap_bytes, look.sum.heap_bytes);
    STORE(huge_data.added_bytes, look.sum.added_bytes);
    return (int64_t)size_max(look.is_busy ? BUSY_GAP_MS : IDLE_GAP_MS,
                             look.spots / SPOTS_PER_GAP_MS);
}

struct job huge_data_job = {.thread = THREAD_JOBS, .step = look_once};

void huge_data_start(void)
{
    huge_data = (struct huge_data){.state = options.huge_pages ? HUGE_NO_THREAD : HUGE_OFF};
    huge_data_job.is_enabled = options.huge_pages;
}
