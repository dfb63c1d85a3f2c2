/* Takes the points of the history and hands them out. See history.h. */
#include "prof/lib/history/history.h"

#include "alloc/base/os.h"
#include "alloc/options/options.h"
#include "alloc/pages/metadata.h"
#include "prof/lib/history/catalog.h"
#include "prof/lib/history/code.h"
#include "prof/lib/history/figures.h"
#include "prof/lib/history/latest.h"
#include "prof/lib/history/pace.h"
#include "prof/lib/history/session_list.h"
#include "prof/lib/sample/peak.h"
#include "prof/lib/unwind/modules.h"

#include <errno.h>
#include <string.h>

/* The job is woken when the peak has risen by a fiftieth, and by at least this much. */
#define ALARM_SHARE 50
#define ALARM_STEP_LEAST MIB
#define NO_ALARM UINT64_MAX
/* A point's figures serve for the peak if its heap is within a twentieth of it, and replace those
 * of an earlier one if RSS is higher by a hundredth: pages are touched after they are allocated. */
#define NEAR_PEAK_SHARE 20
#define HIGHER_RSS_SHARE 100
/* If the peak moves during a walk, the walk is repeated once. While the heap climbs it would move
 * every time, and the marks that one walk sees are close to each other. */
#define PEAK_TRIES 2
/* An audit during which memory both rose and fell may not add up, and is repeated. */
#define AUDIT_TRIES 3

static struct lock lock;
static struct state {
    struct points points;
    struct resident resident;
    struct heap_stats stats;       /* scratch space */
    struct format_writer sessions; /* scratch space, of which a few pages are touched */
    struct point_head near_peak;   /* the point whose figures stand for the peak */
    uint64_t peak_serial;
    uint32_t stamps;
    unsigned copies; /* excerpts that have yet to hold their stacks; until then, no sweep */
} * state;

static uint64_t origin_ms, interval_ms;
static uint64_t alarm_bytes = NO_ALARM;
static struct pace pace; /* only the job uses it */
static bool stopping;
static page_counter *count_pages;
static void (*on_point)(void);

static void on_peak(void)
{
    uint64_t alarm = LOAD(alarm_bytes);
    if (alarm != NO_ALARM && peak_latest().bytes >= alarm &&
        __atomic_exchange_n(&alarm_bytes, NO_ALARM, __ATOMIC_RELAXED) != NO_ALARM)
        job_wake(&history_job);
}

static bool is_near(const struct point_head *head, const struct heap_peak *peak)
{
    uint64_t heap = head->figures[FIGURE_HEAP_SITES], margin = peak->bytes / NEAR_PEAK_SHARE;
    return heap + margin >= peak->bytes && heap <= peak->bytes + margin;
}

/* Whether the point `now` tells more about the peak than any before it. */
static bool shows_peak_better(const struct point_head *now, const struct heap_peak *peak)
{
    uint64_t rss = state->near_peak.figures[FIGURE_RSS];
    return is_near(now, peak) && (!is_near(&state->near_peak, peak) ||
                                  now->figures[FIGURE_RSS] > rss + rss / HIGHER_RSS_SHARE);
}

/* The list for a point is far shorter than the writer's buffer, so it never reaches a sink. */
static void attach_sessions(struct site_list *sites, const struct heap_peak *peak)
{
    struct format_writer *writer = &state->sessions;
    format_start(writer, NULL, NULL);
    if (peak)
        session_list_write_peak(writer, peak->serial);
    else
        session_list_write_largest(writer);
    sites->sessions = writer->buffer;
    sites->sessions_size = writer->failed ? 0 : writer->finished;
}

static void keep_peak(const struct point_head *now)
{
    for (unsigned tries = 0; tries < PEAK_TRIES; tries++) {
        struct heap_peak peak = peak_latest();
        bool is_better = shows_peak_better(now, &peak);
        if (peak.serial == state->peak_serial && !is_better)
            return;
        if (is_better)
            state->near_peak = *now;

        struct point_head head = {0};
        if (is_near(&state->near_peak, &peak))
            memcpy(head.figures, state->near_peak.figures, sizeof head.figures);
        head.time_ms = size_min(peak.time_ms - size_min(peak.time_ms, origin_ms), now->time_ms);
        head.unix_ms = now->unix_ms - size_min(now->unix_ms, now->time_ms - head.time_ms);
        struct site_list sites = {0};
        catalog_list(CATALOG_PEAK, origin_ms, &state->resident, &sites, &head);
        attach_sessions(&sites, &peak);
        if (points_set_peak(&state->points, &head, &sites))
            state->peak_serial = peak.serial;
        site_list_free(&sites);
    }
}

/* The first point stands for the start of the process, when it held nothing. */
static void add_origin(const struct point_head *now)
{
    struct point_head head = {.unix_ms = now->unix_ms - size_min(now->unix_ms, now->time_ms)};
    head.figures[FIGURE_SAMPLE_PERIOD] = now->figures[FIGURE_SAMPLE_PERIOD];
    points_add(&state->points, &head, &(struct site_list){0});
}

/* Lets go of the lock meanwhile, so that fork and exit do not wait for the audit. Returns what
 * resident_adopt does. */
static bool audit_point(struct point_head *head)
{
    lock_release(&lock);
    uint64_t start_us = os_thread_cpu_us();
    struct page_count *count = metadata_alloc(sizeof *count);
    if (count && !count_pages(count)) {
        metadata_free(count, sizeof *count);
        count = NULL;
    }
    uint64_t cost_us = os_thread_cpu_us() - start_us;
    lock_acquire(&lock);
    uint64_t rss_before = head->figures[FIGURE_RSS];
    figures_measure(head, &state->stats);
    return resident_adopt(&state->resident, count, head, rss_before, os_now_ms(), cost_us);
}

static bool is_late(uint64_t flags)
{
    return state && state->points.count && LOAD(stopping) && !(flags & POINT_EXIT);
}

/* The exit point is taken by one of the program's threads, whose stack may be too small to audit.
 */
static void add_point(struct point_head *head)
{
    struct site_list sites = {0};
    for (unsigned tries = 0; tries < AUDIT_TRIES; tries++) {
        figures_measure(head, &state->stats);
        if (!resident_estimate(&state->resident, head, os_now_ms()) || (head->flags & POINT_EXIT) ||
            audit_point(head))
            break;
    }
    if (is_late(head->flags))
        return;
    catalog_list(CATALOG_NOW, origin_ms, &state->resident, &sites, head);
    attach_sessions(&sites, NULL);
    head->time_ms = os_now_ms() - origin_ms;
    head->flags |= pace_is_near_limit(head) ? POINT_PRESSURE : 0;
    if (state->points.count == 0)
        add_origin(head);
    points_add(&state->points, head, &sites);
    site_list_free(&sites);
    latest_publish(head);
    keep_peak(head);
    if (state->copies == 0)
        catalog_sweep(&state->points);
}

/* Returns the point, whose figures are all 0 if none was taken. */
static struct point_head take_point(uint64_t flags)
{
    struct point_head head = {.flags = flags};
    lock_acquire(&lock);
    if (!is_late(flags) && (state || (state = metadata_alloc(sizeof *state))))
        add_point(&head);
    lock_release(&lock);
    return head;
}

static int64_t step(void)
{
    if (LOAD(stopping))
        return JOB_SLEEP;
    uint64_t flags = 0;
    uint64_t wait_ms =
        pace_next(&pace, os_now_ms(), LOAD(interval_ms), LOAD(alarm_bytes) == NO_ALARM, &flags);
    if (wait_ms)
        return (int64_t)wait_ms;
    uint64_t peak = peak_latest().bytes;
    STORE(alarm_bytes, peak + size_max(peak / ALARM_SHARE, ALARM_STEP_LEAST));
    struct point_head head = take_point(flags);
    pace_took(&pace, os_now_ms(), &head);
    if (on_point)
        on_point();
    return 0;
}

struct job history_job = {.thread = THREAD_JOBS, .step = step};

/* What is being written: a copy of the points, and the stacks that they need, held. */
struct excerpt {
    struct points points;
    enum catalog_reader reader;
    uint32_t stamp;
    struct stack **stacks;
    size_t stack_count, stack_capacity;
    bool failed;
};

static void claim_stack(void *context, uint64_t key)
{
    struct excerpt *excerpt = context;
    void *stacks = metadata_reserve((void *)excerpt->stacks, &excerpt->stack_capacity,
                                    excerpt->stack_count + 1, sizeof(struct stack *));
    excerpt->failed |= !stacks;
    if (!stacks)
        return;
    excerpt->stacks = (struct stack **)stacks;
    struct stack *stack = catalog_claim(key, excerpt->reader, excerpt->stamp);
    if (stack)
        excerpt->stacks[excerpt->stack_count++] = stack;
}

/* The lock is taken for one point at a time, so that the job is not kept waiting. */
static void claim_stacks(struct excerpt *excerpt, size_t first, const struct point *peak)
{
    for (size_t i = first; i < excerpt->points.count; i++) {
        lock_acquire(&lock);
        point_visit_keys(excerpt->points.all[i], claim_stack, excerpt);
        lock_release(&lock);
    }
    lock_acquire(&lock);
    point_visit_keys(peak, claim_stack, excerpt);
    state->copies--;
    lock_release(&lock);
}

static void write_stacks(struct excerpt *excerpt, struct format_writer *writer)
{
    for (size_t i = 0; i < excerpt->stack_count; i++) {
        code_write_stack(writer, stack_trace(excerpt->stacks[i]));
        stack_release(excerpt->stacks[i]);
    }
    metadata_free((void *)excerpt->stacks, excerpt->stack_capacity * sizeof(struct stack *));
}

static void write_modules(struct format_writer *writer, struct history_place *place)
{
    modules_refresh();
    uint64_t id = modules_last_id();
    if (id != place->module_id)
        code_write_modules(writer);
    place->module_id = id;
}

/* Modules come between the stacks and the points, so that if the stream is cut short, the points
 * that it has can still be given function names. */
static bool write_excerpt(struct excerpt *excerpt, struct format_writer *writer,
                          struct history_place *place, size_t budget)
{
    const struct points *points = &excerpt->points;
    bool from_start = place->sequence == 0;
    if (from_start) {
        points_shrink(&excerpt->points, budget);
        place->interval_ms = LOAD(interval_ms);
    }
    size_t first = from_start ? 0 : points_after(points, place->sequence);
    bool follows = first != SIZE_MAX && place->interval_ms == LOAD(interval_ms);
    const struct point *peak =
        points->peak && points->peak->sequence != place->peak_sequence ? points->peak : NULL;
    claim_stacks(excerpt, follows ? first : SIZE_MAX, follows ? peak : NULL);
    if (!follows && !from_start)
        return false;

    writer->failed |= excerpt->failed || !follows;
    if (from_start) {
        points_write_start(writer, place->interval_ms);
        for (unsigned kind = 0; kind < STACK_KIND_COUNT; kind++)
            code_write_stack(writer, (struct stack_trace){.id = STACK_ID_REMAINDER(kind)});
    }
    write_stacks(excerpt, writer);
    if (from_start || excerpt->stack_count)
        write_modules(writer, place);
    for (size_t i = first; i < points->count; i++)
        point_write(points->all[i], writer);
    if (peak) {
        point_write(peak, writer);
        place->peak_sequence = peak->sequence;
    }
    place->sequence = points->sequence;
    return true;
}

static bool write_for(enum catalog_reader reader, struct format_writer *writer,
                      struct history_place *place, size_t budget)
{
    struct excerpt *excerpt = metadata_alloc(sizeof *excerpt);
    lock_acquire(&lock);
    bool has_copy = excerpt && state;
    if (has_copy) {
        points_copy(&excerpt->points, &state->points);
        state->copies++;
        if (!place->stamp)
            place->stamp = ++state->stamps ? state->stamps : ++state->stamps;
        excerpt->stamp = place->stamp;
        excerpt->reader = reader;
    }
    lock_release(&lock);

    bool follows = !has_copy || write_excerpt(excerpt, writer, place, budget);
    writer->failed |= !has_copy;
    if (has_copy)
        points_clear(&excerpt->points);
    metadata_free(excerpt, sizeof *excerpt);
    return follows;
}

void history_write(struct format_writer *writer)
{
    if (!LOAD(interval_ms))
        return;
    take_point(0);
    write_for(CATALOG_REPLY, writer, &(struct history_place){0}, SIZE_MAX);
}

bool history_write_after(struct format_writer *writer, struct history_place *place, size_t budget)
{
    if (!write_for(CATALOG_RECORDER, writer, place, budget))
        return false;
    if (ledger_list_write_after(writer, &place->ledger, budget))
        write_modules(writer, place);
    return true;
}

void history_start(page_counter *counter)
{
    count_pages = counter;
    origin_ms = os_now_ms();
    interval_ms = (uint64_t)options.history_interval_ms;
    history_job.is_enabled = interval_ms != 0;
    peak_on_mark(on_peak);
}

void history_on_point(void (*notify)(void))
{
    on_point = notify;
}

void history_take_exit_point(void)
{
    take_point(POINT_EXIT);
}

void history_threads_start(void)
{
    STORE(stopping, false);
    pace = (struct pace){0};
}

void history_stop(void)
{
    STORE(stopping, true);
}

void history_visit_locks(lock_visitor *visit)
{
    visit(&lock);
}

/* The child has its parent's heap, and so keeps its history. */
void history_fork_child(void)
{
    alarm_bytes = NO_ALARM;
    if (state)
        state->copies = 0;
}

static int write_interval(struct ctl_call *call)
{
    if (!LOAD(interval_ms))
        return EPERM;
    if (call->integer < 1)
        return EINVAL;
    STORE(interval_ms, (uint64_t)call->integer);
    job_wake(&history_job);
    return 0;
}

static int read_points_field(struct ctl_call *call)
{
    lock_acquire(&lock);
    call->number = 0;
    if (state)
        ctl_get_field(call, &state->points);
    lock_release(&lock);
    return 0;
}

static const struct ctl_name names[] = {
    {"tally.history.interval_ms", CTL_SSIZE, CTL_PUBLIC | CTL_MILLISECONDS, ctl_get, write_interval,
     .variable = &interval_ms, .help = "The finest step of the history."},
    {"tally.history.taken", CTL_UINT64, CTL_PUBLIC, read_points_field,
     .help = "Points of the history taken so far.", .argument = offsetof(struct points, sequence)},
    {"tally.history.points", CTL_SIZE, CTL_PUBLIC, read_points_field,
     .help = "Points that the history holds now.", .argument = offsetof(struct points, count)},
    {"tally.history.bytes", CTL_SIZE, CTL_PUBLIC, read_points_field,
     .help = "Memory that those points take.", .argument = offsetof(struct points, bytes)},
};

const struct ctl_table history_names = {names, COUNT_OF(names)};
