/* See session_listing.h. */
#include "prof/lib/history/session_listing.h"

#include "alloc/base/hash.h"
#include "alloc/base/os.h"
#include "alloc/base/sort.h"
#include "alloc/pages/metadata.h"
#include "alloc/stats/residency.h"
#include "prof/format/point.h"
#include "prof/lib/history/by_key.h"
#include "prof/lib/mappings/mappings.h"
#include "prof/lib/sample/samples.h"
#include "prof/lib/session/meter.h"

#include <math.h>

/* Sessions that may begin while the table is being copied. Later ones wait for the next list. */
#define SPARE_ENTRIES 64
/* The table of shares is at most half full, and takes at most 4 MiB. */
#define SLOTS_FIRST 256
#define SLOTS_MOST 65536
/* Below this, a session's samples are as good as its threads' totals, which are good to about
 * METER_DEVIATION. Those count usable bytes, and only the samples say how much of that is rounding,
 * so a part of their variance stays. */
#define CORRECTED_LEAST (2.0 * MIB)
#define METER_DEVIATION (512.0 * KIB)
#define ROUNDING_VARIANCE 0.04

/* Smaller blocks are taken to be touched. Where the kernel does not say, so are older ones. */
#define MEASURED_LEAST MIB
#define TOUCHED_AFTER_MS 1000

static bool add_present(const struct session_view *view, void *context)
{
    struct listing *listing = context;
    if (listing->count < listing->capacity && (view->bytes || (view->flags & SESSION_OPEN)))
        listing->entries[listing->count++].view = *view;
    return true;
}

/* A session whose bytes have changed since the peak was open then: closing frees them. */
static bool add_past(const struct session_view *view, void *context)
{
    struct session_view past = *view;
    past.bytes = view->peak_bytes;
    past.statement = view->peak_statement;
    past.flags &= SESSION_OPEN | SESSION_SYSTEM;
    past.flags |= view->changed_since_peak ? SESSION_OPEN : 0;
    return !past.bytes || add_present(&past, context);
}

static bool holds_more(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return a->view.bytes != b->view.bytes ? a->view.bytes > b->view.bytes : a->view.id < b->view.id;
}

static void make_index(struct listing *listing, bool by_thread)
{
    for (size_t i = 0; i < listing->count; i++) {
        const struct session_view *view = &listing->entries[i].view;
        uintptr_t thread = view->flags & SESSION_OPEN ? (uintptr_t)view->correction.thread : 0;
        listing->index[i] = (struct by_key){by_thread ? thread : view->id, &listing->entries[i]};
    }
    sort_in_place(listing->index, listing->count, sizeof *listing->index, has_lower_key);
}

static struct entry *find_entry(const struct listing *listing, uint64_t key)
{
    size_t at = first_from_key(listing->index, listing->count, sizeof *listing->index, key);
    return at < listing->count && listing->index[at].key == key ? listing->index[at].entry : NULL;
}

static struct correction *find_correction(const void *thread, void *listing)
{
    struct entry *entry = find_entry(listing, (uintptr_t)thread);
    return entry ? &entry->view.correction : NULL;
}

static uint64_t plus(uint64_t bytes, int64_t change)
{
    return (int64_t)bytes + change > 0 ? bytes + (uint64_t)change : 0;
}

/* Leaves in each correction what is to be added to the session's shares. */
static void read_threads(struct listing *listing)
{
    make_index(listing, true);
    meter_read_threads(find_correction, listing);
    for (size_t i = 0; i < listing->count; i++) {
        struct session_view *view = &listing->entries[i].view;
        view->correction.bytes += view->correction.unread;
        view->run_bytes = plus(view->run_bytes, view->correction.unread);
        view->bytes = plus(view->sampled_bytes, view->correction.bytes);
        if (!(view->flags & SESSION_OPEN) ||
            (double)size_max(view->bytes, view->sampled_bytes) < CORRECTED_LEAST) {
            view->bytes = view->sampled_bytes;
            view->correction.bytes = 0;
        }
    }
}

static bool gather_sessions(struct listing *listing, session_visitor *add, uint64_t mark)
{
    listing->started_ms = os_now_ms();
    listing->capacity = sessions_usage().sessions + SPARE_ENTRIES;
    listing->entries = metadata_alloc(listing->capacity * sizeof *listing->entries);
    listing->index = metadata_alloc(listing->capacity * sizeof *listing->index);
    listing->count = 1;
    if (!listing->entries || !listing->index || !sessions_walk(0, mark, add, listing))
        return false;
    if (add == add_present && listing->count > 1)
        read_threads(listing);
    sort_in_place(listing->entries + 1, listing->count - 1, sizeof(struct entry), holds_more);
    make_index(listing, false);
    return true;
}

static struct share *find_slot(const struct listing *listing, const struct share *key)
{
    uint64_t hash = ((key->site * HASH_MULTIPLIER + key->statement) * HASH_MULTIPLIER + key->rank) *
                    HASH_MULTIPLIER;
    for (size_t at = hash >> 32;; at++) {
        struct share *slot = &listing->shares[at & (listing->slots - 1)];
        if (!slot->estimate.bytes ||
            (slot->rank == key->rank && slot->site == key->site &&
             slot->statement == key->statement && slot->is_current == key->is_current))
            return slot;
    }
}

static bool make_room(struct listing *listing)
{
    if (2 * listing->share_count < listing->slots)
        return true;
    struct share *old = listing->shares;
    size_t old_slots = listing->slots, slots = size_max(2 * old_slots, SLOTS_FIRST);
    struct share *larger = slots <= SLOTS_MOST ? metadata_alloc(slots * sizeof *larger) : NULL;
    if (!larger)
        return false;
    listing->shares = larger;
    listing->slots = slots;
    for (size_t i = 0; i < old_slots; i++) {
        if (old[i].estimate.bytes)
            *find_slot(listing, &old[i]) = old[i];
    }
    metadata_free(old, old_slots * sizeof *old);
    return true;
}

static void add_block(struct listing *listing, struct label label, struct stack *stack,
                      struct estimate estimate, uint64_t born_ms)
{
    const struct entry *entry = find_entry(listing, label.session);
    if (!estimate.bytes || (!entry && born_ms >= listing->started_ms))
        return;
    struct stack_trace trace = stack_trace(stack);
    struct share key = {.rank = entry ? (uint32_t)(entry - listing->entries) : DROPPED,
                        .site = SITE_KEY(trace.id, trace.kind == STACK_MMAP),
                        .stack = stack,
                        .oldest_ms = born_ms};
    if (entry) {
        const struct session_view *view = &entry->view;
        key.statement = label.statement > view->serial ? label.statement : 0;
        key.is_current = (view->flags & SESSION_SAME_STATEMENT) && born_ms >= view->run_ms &&
                         (!key.statement || key.statement == view->statement);
        key.statement = key.is_current ? view->statement : key.statement;
    }
    bool has_room = make_room(listing);
    struct share *slot = listing->slots ? find_slot(listing, &key) : NULL;
    if (!slot || (!slot->estimate.bytes && !has_room)) {
        estimate_add(&listing->entries[key.rank].loose, estimate);
        return;
    }
    if (!slot->estimate.bytes) {
        *slot = key;
        stack_hold(stack);
        listing->share_count++;
    }
    estimate_add(&slot->estimate, estimate);
    slot->oldest_ms = size_min(slot->oldest_ms, born_ms);
}

static void add_untouched(struct listing *listing, const struct sample_facts *facts)
{
    struct entry *entry = find_entry(listing, facts->label.session);
    if (!entry || !(entry->view.flags & SESSION_OPEN))
        return;
    uintptr_t start = round_up((uintptr_t)facts->block, os_page_size);
    size_t size = round_down((uintptr_t)facts->block + facts->size, os_page_size) - start;
    bool is_new = facts->born_ms + TOUCHED_AFTER_MS > listing->started_ms;
    size_t bytes =
        residency_available() ? size - residency_measure(start, size, NULL) : is_new * size;
    entry->view.untouched += bytes;
    entry->view.run_untouched += facts->born_ms >= entry->view.run_ms ? bytes : 0;
}

static bool add_sample(const struct sample_view *view, void *context)
{
    struct listing *listing = context;
    if (!view->facts.label.session)
        return true;
    add_block(listing, view->facts.label, view->stack, view->estimate, view->facts.born_ms);
    if (listing->asks_kernel && view->facts.size >= MEASURED_LEAST)
        add_untouched(listing, &view->facts);
    return true;
}

static bool add_mapping(const struct mapping *mapping, void *context)
{
    if (mapping->label.session && (mapping->flags & MAPPED_ACCESSIBLE))
        add_block(context, mapping->label, mapping->stack, (struct estimate){mapping->size, 1, 0},
                  mapping->born_ms);
    return true;
}

static bool comes_first(const void *left, const void *right)
{
    const struct share *a = left, *b = right;
    return a->rank != b->rank ? a->rank < b->rank : a->estimate.bytes > b->estimate.bytes;
}

size_t listing_count_shares(const struct listing *listing, size_t first, size_t rank)
{
    size_t end = first;
    while (end < listing->share_count && listing->shares[end].rank == rank)
        end++;
    return end - first;
}

/* Spreads a correction over the shares that could be off, each by its variance. What chance cannot
 * explain was never sampled, and so has no site. */
static void correct(struct entry *entry, struct share *shares, size_t count)
{
    double bytes = (double)entry->view.correction.bytes, variance = 0;
    for (size_t i = 0; i < count; i++)
        variance += shares[i].estimate.variance;
    double deviation = METER_DEVIATION + (double)entry->view.correction.doubt;
    double wanted = deviation * deviation + ROUNDING_VARIANCE * variance;
    double spread = fmin(bytes, 3 * sqrt(variance));
    for (size_t i = 0; bytes != 0 && variance > 0 && i < count; i++) {
        struct estimate *estimate = &shares[i].estimate;
        double before = (double)estimate->bytes;
        double after = fmax(before + spread * estimate->variance / variance, 1);
        *estimate = (struct estimate){(uint64_t)after, fmax(estimate->count * after / before, 1),
                                      estimate->variance * fmin(wanted / variance, 1)};
    }
    if (bytes - spread >= CORRECTED_LEAST / 2)
        estimate_add(&entry->loose, (struct estimate){(uint64_t)(bytes - spread), 1,
                                                      METER_DEVIATION * METER_DEVIATION});
}

/* Leaves the shares at the start of their table, by session and then largest first. */
static bool gather_shares(struct listing *listing)
{
    bool whole = samples_walk(add_sample, listing) && mappings_walk(add_mapping, listing);
    for (size_t from = 0, to = 0; from < listing->slots; from++) {
        if (listing->shares[from].estimate.bytes)
            listing->shares[to++] = listing->shares[from];
    }
    sort_in_place(listing->shares, listing->share_count, sizeof(struct share), comes_first);
    for (size_t rank = 0, first = 0, count; rank < listing->count; rank++, first += count) {
        count = listing_count_shares(listing, first, rank);
        correct(&listing->entries[rank], listing->shares + first, count);
    }
    return whole;
}

bool listing_gather(struct listing *listing, bool asks_kernel)
{
    listing->asks_kernel = asks_kernel;
    return gather_sessions(listing, add_present, UINT64_MAX) &&
           (!sessions_usage().sessions || gather_shares(listing));
}

bool listing_gather_peak(struct listing *listing, uint64_t mark)
{
    if (!gather_sessions(listing, add_past, mark))
        return false;
    for (size_t i = 0; i < listing->count; i++)
        listing->entries[i].loose.bytes = listing->entries[i].view.bytes;
    return true;
}

void listing_release(struct listing *listing)
{
    for (size_t i = 0; i < listing->share_count; i++)
        stack_release(listing->shares[i].stack);
    metadata_free(listing->shares, listing->slots * sizeof *listing->shares);
    metadata_free(listing->index, listing->capacity * sizeof *listing->index);
    metadata_free(listing->entries, listing->capacity * sizeof *listing->entries);
}
