/* See zeros.h. A "look" is one walk over the heap, in many turns of the job. A page is dropped once
 * two looks in a row have found only zeros in it, so memory that comes and goes is left alone. */
#include "prof/lib/pages/zeros.h"

#include "alloc/options/options.h"
#include "prof/lib/limit/gauge.h"
#include "prof/lib/pages/kernel.h"
#include "prof/lib/pages/zero_marks.h"
#include "prof/lib/pages/zero_start.h"

/* A collapse and a split cost about 3 ms of CPU, which fewer pages do not repay. */
#define PAGES_LEAST 16
/* A collapse needs 2 MiB for a moment, and the server goes on allocating meanwhile. */
#define ROOM_LEAST (16 * MIB)
/* Looks are a quarter of the server's age apart, within these bounds. */
#define GAP_LEAST_MS 2000
#define GAP_MOST_MS 60000
#define GAP_SHARE 4
/* The first waits until the server has started, unless that takes longer than this. */
#define START_MOST_MS 5000
#define START_POLL_MS 250
/* The first looks after the start, which find nearly all there is, may use a fifth of one core. Any
 * other may use a thousandth, and save up 2 s of CPU. */
#define FIRST_LOOKS 4
#define FIRST_TIME_SHARE 5
#define TIME_SHARE 1000
#define SAVED_MS ((uint64_t)2000 * TIME_SHARE)
/* A collapse stops the program's page faults while it copies, so a rest follows. */
#define REST_MS 5
#define PIECES_PER_TURN 8
/* Pages of zeros that cannot be dropped are read again only in every so many looks. */
#define RECOUNT_LOOKS 16
/* A split fails while I/O or a futex holds one of the pages. Each look then tries again. */
#define SPLIT_TRIES 32
#define PROBE_TRIES 3

struct zeros zeros;

static struct look {
    uintptr_t from; /* 0 between looks */
    enum huge_state state;
    bool is_starting;
    unsigned since_start; /* the looks that have ended since the server started */
    uint64_t saved_bytes, kept_bytes;
    uint64_t epoch_ms; /* of the first turn, and then of the first look after the start */
    uint64_t paid_ms;  /* when the work so far will have used no more than its share of time */
} look;

static enum huge_state probed = HUGE_OFF;

/* A piece of the heap as the look finds it. */
struct view {
    struct range range;
    struct zero_spot *spot;
    struct backings backings;
    bool is_free[HUGE_PAGE_PARTS];
};

#define FOR_EACH_PAGE(page, view) \
    for (uintptr_t page = (view)->range.start; (page) < (view)->range.end; (page) += os_page_size)

/* The first page with that backing, or 0. */
static uintptr_t find_backed(const struct view *view, enum backing backing)
{
    FOR_EACH_PAGE (page, view)
        if (view->backings.of[spot_page(page)] == backing)
            return page;
    return 0;
}

/* For a whole spot that has been collapsed. Only a split leaves shared pages in one. */
static bool split(struct view *view)
{
    zero_backings(view->spot, view->range, &view->backings);
    uintptr_t page = find_backed(view, BACKING_OWN);
    if (page && !find_backed(view, BACKING_SHARED)) {
        huge_split(page);
        zero_backings(view->spot, view->range, &view->backings);
    }
    return find_backed(view, BACKING_SHARED);
}

static enum huge_state collapse(uintptr_t start)
{
    long result = huge_collapse_heap(start);
    if (result == -ENOMEM || result == -EBUSY) /* the second is the cgroup's refusal */
        return HUGE_NO_MEMORY;
    return result == 0 ? HUGE_ON : result == -EAGAIN ? HUGE_IN_USE : HUGE_REFUSED;
}

/* Where a split keeps the pages of zeros, a collapse only adds to RSS. So the kernel has to show,
 * on scratch memory, that pages which we have written leave it. */
static enum huge_state probe_on(char *scratch)
{
    static const struct zero_spot unmarked;
    struct view view = {.range = {(uintptr_t)scratch, (uintptr_t)scratch + HUGE_PAGE},
                        .spot = (struct zero_spot *)&unmarked};
    os_advise_huge_pages(scratch, HUGE_PAGE, false);
    for (size_t page = 0; page <= PAGES_LEAST; page++)
        STORE(scratch[page << os_page_shift], (char)(page == 0));
    if (!zero_backings(view.spot, view.range, &view.backings) || view.backings.of[0] != BACKING_OWN)
        return HUGE_UNCOUNTED;
    enum huge_state state = collapse(view.range.start);
    if (state != HUGE_ON)
        return state;
    split(&view);
    for (size_t page = 1; page < HUGE_PAGE_PARTS; page++)
        if (view.backings.of[page] == BACKING_OWN)
            return HUGE_OLD_KERNEL;
    return HUGE_ON;
}

static enum huge_state probe(void)
{
    char *scratch = os_map(HUGE_PAGE, HUGE_PAGE);
    if (!scratch)
        return HUGE_NO_MEMORY;
    enum huge_state state = probe_on(scratch);
    os_unmap(scratch, HUGE_PAGE);
    return state;
}

static bool has_room(char status[GAUGE_STATUS_SIZE])
{
    struct limit limit = gauge_measure(status);
    return !limit.bytes || limit_room(&limit) >= ROOM_LEAST;
}

static enum huge_state state_now(void)
{
    static unsigned refusals;
    char status[GAUGE_STATUS_SIZE];
    if (refusals >= PROBE_TRIES || !huge_can_collapse())
        return HUGE_OLD_KERNEL;
    enum huge_state state = options.thp == THP_NEVER ? HUGE_OPTION : huge_kernel_state();
    if (state != HUGE_ON)
        return state;
    if (huge_process_interleaves())
        return HUGE_NUMA;
    if (!has_room(status))
        return HUGE_PRESSURE;
    if (probed != HUGE_ON)
        refusals += (probed = probe()) == HUGE_OLD_KERNEL;
    return probed;
}

static void find_free_pages(struct view *view, struct region *region)
{
    size_t first = region_page(region, (const char *)view->range.start);
    size_t end = first + (range_size(view->range) >> os_page_shift);
    lock_acquire(&region->heap->lock);
    for (size_t page = first; page < end && (page = run_bitmap_next(&region->free, page)) < end;)
        for (size_t count = run_bitmap_length(&region->free, page, end - page); count--; page++)
            view->is_free[spot_page((uintptr_t)region_address(region, page))] = true;
    lock_release(&region->heap->lock);
}

/* Forgets what no longer holds. A page that the server uses again is never dropped a second time,
 * but the first look after the start cannot tell that from the start's own writes. */
static void update_marks(struct view *view)
{
    FOR_EACH_PAGE (page, view) {
        uint8_t *place = &view->spot->marks[spot_page(page)];
        unsigned marks = *place, backing = view->backings.of[spot_page(page)];
        if (backing == BACKING_OWN && marks & MARK_DROPPED && look.since_start)
            marks |= MARK_SETTLED;
        if (backing == BACKING_OWN)
            marks &= MARK_ZERO | MARK_SETTLED;
        else if (backing == BACKING_NONE && !(marks & MARK_EMPTIED))
            marks = 0;
        if (view->is_free[spot_page(page)])
            marks &= MARK_SHARED;
        if (marks != *place)
            STORE(*place, (uint8_t)marks);
    }
}

static bool is_live_and_own(const struct view *view, uintptr_t page)
{
    return view->backings.of[spot_page(page)] == BACKING_OWN && !view->is_free[spot_page(page)];
}

static bool is_kept(const struct view *view, uintptr_t page)
{
    return is_live_and_own(view, page) && LOAD(view->spot->marks[spot_page(page)]) & MARK_ZERO;
}

static size_t count_kept(const struct view *view)
{
    size_t count = 0;
    FOR_EACH_PAGE (page, view)
        count += is_kept(view, page);
    return count;
}

/* Reads the pages that have `known` as their MARK_ZERO and MARK_SETTLED. While the server starts,
 * data may yet give way to zeros. */
static void read_pages(struct view *view, unsigned known)
{
    FOR_EACH_PAGE (page, view) {
        uint8_t *marks = &view->spot->marks[spot_page(page)];
        if (!is_live_and_own(view, page) || (LOAD(*marks) & (MARK_ZERO | MARK_SETTLED)) != known)
            continue;
        if (zero_page(page)) {
            zero_mark(view->spot, page, MARK_ZERO);
            continue;
        }
        __atomic_fetch_and(marks, (uint8_t)~MARK_ZERO, __ATOMIC_RELAXED);
        zero_mark(view->spot, page, look.is_starting ? 0 : MARK_SETTLED);
    }
}

/* A collapse would bring pages back from swap, and mincore does not tell those from unused ones. */
static bool may_be_swapped(const struct view *view, const char *status)
{
    if (keyed_number(status, "VmSwap:"))
        FOR_EACH_PAGE (page, view)
            if (view->backings.of[spot_page(page)] == BACKING_NONE &&
                !view->is_free[spot_page(page)])
                return true;
    return false;
}

/* Returns HUGE_IN_USE for what keeps only this spot as it is. */
static enum huge_state drop(struct view *view)
{
    char status[GAUGE_STATUS_SIZE];
    if (!has_room(status))
        return HUGE_PRESSURE;
    if (may_be_swapped(view, status))
        return HUGE_IN_USE;
    /* Locked memory can be collapsed, but not split. The page is merely called cold here. */
    if (!huge_split(find_backed(view, BACKING_OWN)))
        return HUGE_LOCKED;
    enum huge_state state = collapse(view->range.start);
    if (state != HUGE_ON)
        return state == HUGE_NO_MEMORY ? state : HUGE_IN_USE;
    STORE(zeros.collapses, zeros.collapses + 1);
    FOR_EACH_PAGE (page, view) {
        zero_mark(view->spot, page,
                  MARK_SHARED | (is_live_and_own(view, page) ? MARK_DROPPED : 0) |
                      (is_kept(view, page) ? MARK_SETTLED : 0));
        __atomic_fetch_and(&view->spot->marks[spot_page(page)], (uint8_t)~MARK_ZERO,
                           __ATOMIC_RELAXED);
    }
    view->spot->splits_left = split(view) ? 0 : SPLIT_TRIES;
    if (!view->spot->splits_left && !look.is_starting)
        update_marks(view);
    return HUGE_ON;
}

/* Returns whether it tried a collapse. One locked spot does not keep us from the others. */
static bool tend(struct view *view, bool is_known)
{
    if (!look.is_starting)
        update_marks(view);
    bool may_drop = (look.state == HUGE_ON || look.state == HUGE_LOCKED) && is_known &&
                    range_size(view->range) == HUGE_PAGE && count_kept(view) >= PAGES_LEAST;
    if (may_drop || zeros.looks % RECOUNT_LOOKS == 0)
        read_pages(view, MARK_ZERO);
    if (!may_drop || count_kept(view) < PAGES_LEAST) {
        read_pages(view, 0);
        return false;
    }
    enum huge_state state = drop(view);
    if (state != HUGE_ON && state != HUGE_IN_USE)
        look.state = state;
    return true;
}

static bool look_at(const struct piece *piece)
{
    struct view view = {.range = piece->range, .spot = zero_spot_at(piece->range.start)};
    if (!view.spot)
        return false;
    if (view.spot->splits_left)
        view.spot->splits_left = split(&view) ? 0 : (uint8_t)(view.spot->splits_left - 1);
    if (piece->region)
        find_free_pages(&view, piece->region);
    bool is_known = zero_backings(view.spot, view.range, &view.backings);
    if (!is_known && look.state == HUGE_ON)
        look.state = HUGE_UNCOUNTED;
    bool tried = !view.spot->splits_left && tend(&view, is_known);

    look.kept_bytes += count_kept(&view) << os_page_shift;
    FOR_EACH_PAGE (page, &view)
        if (zero_is_saved(LOAD(view.spot->marks[spot_page(page)]),
                          view.backings.of[spot_page(page)]))
            look.saved_bytes += os_page_size;
    return tried;
}

static void begin_look(void)
{
    look.is_starting = zero_start_is_on();
    if (!look.is_starting && !look.since_start)
        look.epoch_ms = os_now_ms();
    look.saved_bytes = look.kept_bytes = 0;
    look.state = state_now();
    look.from = os_page_size;
}

/* Returns how long to wait for the next. */
static uint64_t end_look(void)
{
    look.from = 0;
    look.since_start += !look.is_starting;
    STORE(zeros.state, look.state);
    STORE(zeros.saved_bytes, look.saved_bytes);
    STORE(zeros.kept_bytes, look.kept_bytes);
    STORE(zeros.looks, zeros.looks + 1);
    return size_min(size_max((os_now_ms() - look.epoch_ms) / GAP_SHARE, GAP_LEAST_MS), GAP_MOST_MS);
}

/* Returns how long to wait for the next turn. */
static uint64_t look_further(void)
{
    if (!look.epoch_ms)
        look.epoch_ms = os_now_ms();
    if (zero_start_is_on() && os_now_ms() < look.epoch_ms + START_MOST_MS)
        return START_POLL_MS;
    if (!look.from)
        begin_look();
    for (unsigned count = 0; count < PIECES_PER_TURN; count++) {
        struct piece piece;
        enum hold hold = spots_hold(look.from, &piece);
        if (hold != HOLD_TAKEN)
            return hold == HOLD_BUSY ? REST_MS : end_look();
        bool tried = look_at(&piece);
        spots_release(&piece);
        look.from = piece.range.end;
        if (tried)
            return REST_MS;
        jobs_yield();
    }
    return 0;
}

static int64_t step(void)
{
    bool is_first = !zero_start_is_on() && look.since_start < FIRST_LOOKS;
    uint64_t began_us = os_thread_cpu_us(), wait_ms = look_further(), now_ms = os_now_ms();
    uint64_t cost_us = os_thread_cpu_us() - began_us;
    if (is_first)
        return (int64_t)size_max(wait_ms, (cost_us * FIRST_TIME_SHARE + 999) / 1000);
    look.paid_ms = size_max(look.paid_ms, now_ms) + cost_us * TIME_SHARE / 1000;
    return (int64_t)size_max(wait_ms, look.paid_ms - size_min(look.paid_ms, now_ms + SAVED_MS));
}

struct job zeros_job = {.thread = THREAD_JOBS, .step = step};

void zeros_start(bool is_server, bool (*is_starting)(void))
{
    zeros.state = !options.drop_zero_pages    ? HUGE_OFF
                  : !is_server                ? HUGE_NOT_SERVER
                  : options.thp == THP_ALWAYS ? HUGE_OPTION
                                              : HUGE_NO_THREAD;
    zeros_job.is_enabled = zeros.state == HUGE_NO_THREAD;
    if (zeros_job.is_enabled)
        zero_start_begin(is_starting);
}

void zeros_fork_child(void)
{
    look = (struct look){0};
    if (zeros_job.is_enabled)
        zeros.state = HUGE_NO_THREAD;
}
