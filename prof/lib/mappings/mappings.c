/* The table of the program's mappings. Pieces never overlap, each holds its stack, and a stack's
 * live figures are the sum of its accessible pieces. Neighbours from one call that are alike are
 * one piece, so committing a reservation page by page does not grow the table.
 *
 * The lock guards the tree, the pool and the totals. A signal handler that interrupts a thread
 * under any lock of the library cannot take it, and leaves its report for the next holder. */
#include "prof/lib/mappings/mapping_changes.h"

#include "alloc/base/observer.h"
#include "alloc/base/os.h"
#include "alloc/pages/metadata.h"
#include "prof/lib/mappings/mapping_tree.h"
#include "prof/lib/sample/peak.h"
#include "prof/lib/session/sessions.h"
#include "prof/lib/unwind/machine.h"
#include "prof/lib/unwind/modules.h"
#include "prof/lib/unwind/unwind.h"

#include <sys/prctl.h>

/* Reports that can wait at once. Any call outside such a handler takes them all. */
#define DEFERRED_MAX 256
/* Bounds the time for which a walk holds the lock, and the stack that it needs. */
#define WALK_BATCH 16

enum tracking {
    TRACKING_UNDECIDED,
    TRACKING_ON,
    TRACKING_OFF
};

enum deferred_state {
    DEFERRED_FREE,
    DEFERRED_FILLING,
    DEFERRED_READY
};

struct report {
    struct mapping_change change;
    struct mapping mapping; /* for CHANGE_MAP */
};

static enum tracking tracking;
static uint64_t last_ticket;

static struct lock lock;
static struct mapping_tree tree;
static struct metadata_pool pool;
static struct mappings_usage usage;

static unsigned deferred_count;
static struct deferred {
    enum deferred_state state;
    struct report report;
} deferred[DEFERRED_MAX];

static bool is_accessible(const struct mapping *mapping)
{
    return mapping->flags & MAPPED_ACCESSIBLE;
}

static void account(const struct mapping *mapping, int64_t bytes, int64_t count)
{
    usage.count += (uint64_t)count;
    *(is_accessible(mapping) ? &usage.accessible_bytes : &usage.reserved_bytes) += (uint64_t)bytes;
    if (is_accessible(mapping))
        stack_adjust(mapping->stack, bytes, count);
    if (is_accessible(mapping) && mapping->label.session)
        sessions_adjust(mapping->label, bytes, peak_latest().serial);
}

static struct piece *next_piece(const struct piece *piece)
{
    return mapping_tree_find(&tree, piece_end(piece));
}

/* Removes a piece, and takes `bytes` from the figures: its size, or 0 if a neighbour gets them. */
static void discard(struct piece *piece, size_t bytes)
{
    mapping_tree_remove(&tree, piece);
    account(&piece->mapping, -(int64_t)bytes, -1);
    stack_release(piece->mapping.stack);
    metadata_pool_put(&pool, piece);
}

/* Makes sure that no piece spans `address`. Without memory for that, the piece is forgotten. */
static void cut_at(uintptr_t address)
{
    struct piece *piece = mapping_tree_find(&tree, address);
    if (!piece || piece->mapping.start >= address)
        return;
    struct piece *rest = metadata_pool_take(&pool);
    if (!rest) {
        ADD(usage.dropped, 1);
        discard(piece, piece->mapping.size);
        return;
    }
    *rest = *piece;
    rest->mapping.start = address;
    rest->mapping.size = piece_end(piece) - address;
    piece->mapping.size -= rest->mapping.size;
    stack_hold(rest->mapping.stack);
    account(&rest->mapping, 0, 1);
    mapping_tree_insert(&tree, rest);
}

/* Joins the pieces on either side of `address`, if they are alike. */
static void join_at(uintptr_t address)
{
    struct piece *piece = mapping_tree_find(&tree, address - 1);
    struct piece *next = piece && piece_end(piece) == address ? next_piece(piece) : NULL;
    if (!next || next->mapping.start != address || next->ticket != piece->ticket ||
        next->mapping.flags != piece->mapping.flags)
        return;
    size_t size = next->mapping.size;
    discard(next, 0);
    piece->mapping.size += size;
}

static void unmap(uintptr_t start, uintptr_t end, uint64_t ticket)
{
    cut_at(start);
    cut_at(end);
    for (struct piece *piece = mapping_tree_find(&tree, start), *next;
         piece && piece->mapping.start < end; piece = next) {
        next = next_piece(piece);
        if (piece->ticket < ticket)
            discard(piece, piece->mapping.size);
    }
    join_at(start);
    join_at(end);
}

/* Takes over the caller's hold on the mapping's stack. */
static void map(const struct mapping *mapping, uint64_t ticket)
{
    uintptr_t end = mapping->start + mapping->size;
    unmap(mapping->start, end, UINT64_MAX);
    struct piece *piece = mapping->stack ? metadata_pool_take(&pool) : NULL;
    if (!piece) {
        ADD(usage.dropped, 1);
        if (mapping->stack)
            stack_release(mapping->stack);
        return;
    }
    *piece = (struct piece){
        .ticket = ticket, .origin = mapping->start, .origin_end = end, .mapping = *mapping};
    mapping_tree_insert(&tree, piece);
    account(mapping, (int64_t)mapping->size, 1);
}

static void protect(const struct mapping_change *change)
{
    uintptr_t end = change->start + change->size;
    for (uintptr_t at = change->start; at < end;) {
        struct piece *piece = mapping_tree_find(&tree, at);
        if (!piece || piece->mapping.start >= end)
            return;
        uintptr_t from = size_max(at, piece->mapping.start);
        at = size_min(end, piece_end(piece));
        if (piece->ticket > change->ticket ||
            (piece->mapping.flags & MAPPED_ACCESSIBLE) == change->flags)
            continue;
        cut_at(from);
        cut_at(at);
        piece = mapping_tree_find(&tree, from);
        if (piece && piece->mapping.start == from) {
            account(&piece->mapping, -(int64_t)piece->mapping.size, -1);
            piece->mapping.flags ^= MAPPED_ACCESSIBLE;
            account(&piece->mapping, (int64_t)piece->mapping.size, 1);
        }
        join_at(from);
        join_at(at);
    }
}

static void detach(uintptr_t origin, uint64_t ticket)
{
    uintptr_t end = UINTPTR_MAX;
    for (struct piece *piece = mapping_tree_find(&tree, origin), *next;
         piece && piece->mapping.start < end; piece = next) {
        next = next_piece(piece);
        if (piece->origin == origin && (piece->mapping.flags & MAPPED_SYSV) &&
            piece->ticket < ticket) {
            end = piece->origin_end;
            discard(piece, piece->mapping.size);
        }
    }
}

static void apply(const struct report *report)
{
    const struct mapping_change *change = &report->change;
    switch (change->kind) {
    case CHANGE_MAP:
        map(&report->mapping, change->ticket);
        break;
    case CHANGE_UNMAP:
        unmap(change->start, change->start + change->size, change->ticket);
        break;
    case CHANGE_PROTECT:
        protect(change);
        break;
    case CHANGE_DETACH:
        detach(change->start, change->ticket);
        break;
    }
}

static void defer(const struct report *report)
{
    for (struct deferred *slot = deferred; slot < deferred + DEFERRED_MAX; slot++) {
        enum deferred_state expected = DEFERRED_FREE;
        if (__atomic_compare_exchange_n(&slot->state, &expected, DEFERRED_FILLING, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            slot->report = *report;
            ADD(deferred_count, 1);
            STORE_RELEASE(slot->state, DEFERRED_READY);
            return;
        }
    }
    ADD(usage.dropped, 1);
}

static struct deferred *oldest_deferred(void)
{
    struct deferred *oldest = NULL;
    for (struct deferred *slot = deferred; slot < deferred + DEFERRED_MAX; slot++) {
        if (LOAD_ACQUIRE(slot->state) == DEFERRED_READY &&
            (!oldest || slot->report.change.ticket < oldest->report.change.ticket))
            oldest = slot;
    }
    return oldest;
}

/* Takes the lock and brings the table up to date. A deferred mapping's stack is its caller alone.
 */
static void enter(void)
{
    lock_acquire(&lock);
    for (struct deferred *slot; LOAD(deferred_count) > 0 && (slot = oldest_deferred());) {
        struct report report = slot->report;
        STORE_RELEASE(slot->state, DEFERRED_FREE);
        SUBTRACT(deferred_count, 1);
        if (report.change.kind == CHANGE_MAP) {
            uintptr_t frame = module_frame(strip_signature((uintptr_t)report.change.caller));
            report.mapping.stack = stacks_intern(STACK_MMAP, &frame, 1);
        }
        apply(&report);
    }
}

/* A child that ran no fork handler may have a lock whose holder is gone. */
static bool may_lock(void)
{
    return lock_depth == 0 && os_process_is_adopted();
}

static NOINLINE struct stack *take_stack(const void *caller)
{
    uintptr_t frames[STACK_DEPTH_MAX];
    return stacks_intern(STACK_MMAP, frames, unwind(caller, frames, STACK_DEPTH_MAX));
}

void mappings_report(const struct mapping_change *change)
{
    struct report report = {.change = *change};
    if (change->kind == CHANGE_MAP) {
        report.mapping = (struct mapping){.start = change->start,
                                          .size = change->size,
                                          .flags = change->flags,
                                          .thread_id = os_thread_id(),
                                          .born_ms = os_now_ms()};
        OS_CALL(SYS_prctl, PR_GET_NAME, report.mapping.thread_name);
    }
    if (!may_lock()) {
        defer(&report);
        return;
    }
    if (change->kind == CHANGE_MAP) {
        report.mapping.stack = take_stack(change->caller);
        report.mapping.label =
            sessions_label(change->size, peak_latest().serial, report.mapping.born_ms);
    }
    enter();
    apply(&report);
    lock_release(&lock);
}

bool mappings_flags_at(uintptr_t address, unsigned *flags)
{
    if (!may_lock()) {
        ADD(usage.dropped, 1);
        return false;
    }
    enter();
    const struct piece *piece = mapping_tree_find(&tree, address);
    bool found = piece && piece->mapping.start <= address;
    if (found)
        *flags = piece->mapping.flags;
    lock_release(&lock);
    return found;
}

uint64_t mappings_ticket(void)
{
    return __atomic_add_fetch(&last_ticket, 1, __ATOMIC_SEQ_CST);
}

bool mappings_tracked(void)
{
    if (UNLIKELY(LOAD_ACQUIRE(tracking) == TRACKING_UNDECIDED) && lock_depth == 0)
        observed_thread_self();
    return LOAD_ACQUIRE(tracking) == TRACKING_ON;
}

/* Copies the mappings from `from` up, with their stacks held. Returns how many. */
static size_t copy_batch(uintptr_t from, struct mapping *batch)
{
    size_t count = 0;
    enter();
    for (const struct piece *piece = mapping_tree_find(&tree, from); piece && count < WALK_BATCH;
         piece = next_piece(piece)) {
        struct mapping *copy = &batch[count++];
        *copy = piece->mapping;
        /* A piece may have been joined to one that the walk has already visited. */
        copy->start = size_max(from, copy->start);
        copy->size = piece_end(piece) - copy->start;
        stack_hold(copy->stack);
    }
    lock_release(&lock);
    return count;
}

bool mappings_walk(mapping_visitor *visit, void *context)
{
    struct mapping batch[WALK_BATCH];
    bool going = true;
    uintptr_t from = 0;
    for (size_t count; going && (count = copy_batch(from, batch)) > 0;) {
        from = batch[count - 1].start + batch[count - 1].size;
        for (size_t i = 0; i < count; i++) {
            going = going && visit(&batch[i], context);
            stack_release(batch[i].stack);
        }
    }
    return going;
}

struct mappings_usage mappings_usage(void)
{
    enter();
    struct mappings_usage copy = usage;
    lock_release(&lock);
    return copy;
}

static bool is_sound(const struct piece *piece)
{
    return piece->mapping.size > 0 && piece->mapping.stack &&
           (piece->mapping.start | piece->mapping.size) % os_page_size == 0 &&
           piece->mapping.start >= piece->origin && piece_end(piece) <= piece->origin_end &&
           (!piece->lower || piece->lower->priority <= piece->priority) &&
           (!piece->higher || piece->higher->priority <= piece->priority);
}

bool mappings_check(void)
{
    struct mappings_usage sum = {0};
    bool sound = true;
    uintptr_t end = 0;
    enter();
    for (struct piece *piece = mapping_tree_find(&tree, 0); piece; piece = next_piece(piece)) {
        sound &= is_sound(piece) && piece->mapping.start >= end;
        end = piece_end(piece);
        sum.count++;
        *(is_accessible(&piece->mapping) ? &sum.accessible_bytes : &sum.reserved_bytes) +=
            piece->mapping.size;
    }
    sound &= sum.count == usage.count && sum.accessible_bytes == usage.accessible_bytes &&
             sum.reserved_bytes == usage.reserved_bytes;
    lock_release(&lock);
    return sound;
}

void mappings_start(bool wanted)
{
    pool.size = sizeof(struct piece);
    STORE_RELEASE(tracking, wanted ? TRACKING_ON : TRACKING_OFF);
}

void mappings_visit_locks(lock_visitor *visit)
{
    visit(&lock);
}
