/* See orders.h. */
#include "prof/lib/mysql/orders.h"

#include "alloc/base/os.h"
#include "alloc/heap/background.h"
#include "alloc/options/options.h"
#include "prof/lib/ledger/ledger.h"
#include "prof/lib/sample/sampler.h"
#include "prof/lib/session/run_work.h"
#include "prof/lib/session/sessions.h"
#include "prof/lib/socket/service.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define PLACES_MOST 320
#define EXEMPT_SIZE (4 * KIB)
/* Sessions that share a bell wake each other for nothing. */
#define BELL_COUNT 256
/* The most by which a hold outlasts the guard's word. */
#define LAG_MOST_MS 10000

static struct lock lock;

static struct {
    uint64_t watch_until_ms, hold_until_ms, lag_then_ms;
    uint64_t credit, renewal;
    uint64_t paused, pause_until_ms;
    enum pause_kind pause_kind;
    size_t place_count;
    struct place {
        uintptr_t start;
        uint32_t size;
        enum place_kind kind;
    } places[PLACES_MOST];    /* by address */
    char exempt[EXEMPT_SIZE]; /* each user between two newlines */
} orders;

static uint32_t bells[BELL_COUNT];
static uint64_t held, waits;

/* A herd starves the thread that hears the guard. To release the herd for that would keep it so. */
bool orders_hold(void)
{
    uint64_t until_ms = LOAD(orders.hold_until_ms);
    if (!until_ms)
        return false;
    uint64_t lag_ms = service_lag_ms();
    lag_ms -= size_min(lag_ms, LOAD(orders.lag_then_ms));
    return os_now_ms() < until_ms + size_min(lag_ms, LAG_MOST_MS);
}

bool orders_has_guard(void)
{
    return os_now_ms() < LOAD(orders.watch_until_ms);
}

static enum place_kind kind_at(uintptr_t frame)
{
    size_t low = 0, high = orders.place_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (orders.places[middle].start < frame)
            low = middle + 1;
        else
            high = middle;
    }
    const struct place *place = low ? &orders.places[low - 1] : NULL;
    return place && frame - place->start <= place->size ? place->kind : PLACE_NONE;
}

/* The innermost frame is the server's own wrapper of malloc, which may have no name. */
static bool is_at_place(struct stack_trace trace)
{
    bool is_direct = true, has_place = false, has_root = false;
    for (unsigned i = 0; i < trace.depth; i++) {
        enum place_kind kind = kind_at(trace.frames[i]);
        if (kind == PLACE_FORBIDDEN)
            return false;
        has_place |= kind == PLACE_ANYWHERE_IN || (kind == PLACE_DIRECT && is_direct);
        has_root |= kind == PLACE_ROOT;
        is_direct &= i == 0 || kind == PLACE_WRAPPER;
    }
    return has_place && has_root && trace.depth < STACK_DEPTH_MAX;
}

bool orders_allow_wait(struct stack_trace trace, const char *user)
{
    char line[SESSION_USER_SIZE + 2];
    struct text text = text_fixed(line, sizeof line);
    text_format(&text, "\n%s\n", user);
    lock_acquire(&lock);
    bool allowed = user[0] && !strstr(orders.exempt, line) && is_at_place(trace);
    lock_release(&lock);
    return allowed;
}

bool orders_borrow(struct loan *loan, uint64_t bytes)
{
    lock_acquire(&lock);
    bool is_covered = bytes <= orders.credit;
    if (is_covered) {
        orders.credit -= bytes;
        *loan = (struct loan){bytes + (loan->renewal == orders.renewal ? loan->bytes : 0),
                              orders.renewal};
    }
    lock_release(&lock);
    return is_covered;
}

void orders_repay(struct loan *loan)
{
    if (!loan->bytes)
        return;
    lock_acquire(&lock);
    orders.credit += loan->renewal == orders.renewal ? loan->bytes : 0;
    lock_release(&lock);
    loan->bytes = 0;
}

bool orders_any_pause(void)
{
    return LOAD(orders.paused) && os_now_ms() < LOAD(orders.pause_until_ms);
}

enum pause_kind orders_pause(uint64_t session)
{
    if (LIKELY(LOAD(orders.paused) != session) || !session)
        return PAUSE_NONE;
    lock_acquire(&lock);
    enum pause_kind kind =
        orders.paused == session && orders_any_pause() ? orders.pause_kind : PAUSE_NONE;
    lock_release(&lock);
    return kind;
}

uint32_t *orders_bell(uint64_t session)
{
    return &bells[session % BELL_COUNT];
}

static void ring(uint64_t session)
{
    __atomic_add_fetch(orders_bell(session), 1, __ATOMIC_RELEASE);
    os_wake(orders_bell(session), INT_MAX);
}

void orders_count_hold(bool begins)
{
    ADD(held, begins ? 1 : UINT64_MAX);
    ADD(waits, begins);
}

void orders_visit_locks(lock_visitor *visit)
{
    visit(&lock);
}

/* Reads `count` decimal numbers, or none. */
static bool take_numbers(const char **text, uint64_t *numbers, size_t count)
{
    const char *at = *text ? *text : "";
    int saved = errno;
    for (char *end; count; count--, at = end) {
        *numbers++ = strtoull(at, &end, 10);
        if (end == at)
            break;
    }
    errno = saved;
    *text = count ? *text : at;
    return !count;
}

static int64_t end_watch(void)
{
    int64_t left_ms = sampler_insist(0);
    return left_ms ? left_ms : JOB_SLEEP;
}

struct job orders_job = {.thread = THREAD_JOBS, .step = end_watch};

static int write_watch(struct ctl_call *call)
{
    if (!options.prof)
        return ENOENT;
    sampler_insist(GUARD_SAMPLING_MS);
    background_enable(&orders_job);
    job_wake(&orders_job);
    STORE(orders.watch_until_ms, os_now_ms() + GUARD_HOLD_MS + LAG_MOST_MS); /* as long as a hold */
    if (call->name->argument) {
        STORE(orders.hold_until_ms, os_now_ms() + GUARD_HOLD_MS);
        STORE(orders.lag_then_ms, service_lag_ms());
    }
    return 0;
}

/* A list that is cut short might lack a forbidden function, so it is refused whole. */
static int write_places(struct ctl_call *call)
{
    uint64_t fields[3], end = 0;
    size_t count = 0;
    const char *text = call->string;
    lock_acquire(&lock);
    for (; count < PLACES_MOST && take_numbers(&text, fields, COUNT_OF(fields)); count++) {
        orders.places[count] =
            (struct place){end + fields[0], (uint32_t)fields[1], (enum place_kind)fields[2]};
        end += fields[0] + fields[1];
    }
    bool is_whole = !text || !text[strspn(text, " ")];
    orders.place_count = is_whole ? count : 0;
    lock_release(&lock);
    return is_whole ? 0 : EINVAL;
}

static int write_exempt(struct ctl_call *call)
{
    const char *users = call->string ? call->string : "";
    if (strlen(users) >= EXEMPT_SIZE)
        return EINVAL;
    lock_acquire(&lock);
    memcpy(orders.exempt, users, strlen(users) + 1);
    lock_release(&lock);
    return 0;
}

static int write_grants(struct ctl_call *call)
{
    uint64_t credit, grant[3];
    const char *text = call->string;
    if (!take_numbers(&text, &credit, 1))
        return EINVAL;
    lock_acquire(&lock);
    orders.credit = credit;
    orders.renewal++;
    lock_release(&lock);
    while (take_numbers(&text, grant, COUNT_OF(grant))) {
        run_work_grant(grant[0], grant[1], grant[2]);
        ring(grant[0]);
    }
    /* Those that wait should know what the first of their shape has needed. */
    if (LOAD(held))
        ledger_learn();
    return 0;
}

/* One pause never cuts another short: its KILL may be on its way. */
static int write_pause(struct ctl_call *call)
{
    uint64_t fields[2];
    const char *text = call->string;
    if (!take_numbers(&text, fields, COUNT_OF(fields)) || fields[1] > PAUSE_IN_MALLOC_OR_FREE)
        return EINVAL;
    lock_acquire(&lock);
    bool is_busy = orders_any_pause() && (fields[1] != PAUSE_NONE || orders.paused != fields[0]);
    if (!is_busy) {
        orders.pause_kind = (enum pause_kind)fields[1];
        STORE(orders.pause_until_ms, os_now_ms() + GUARD_PAUSE_MS);
        STORE(orders.paused, fields[1] == PAUSE_NONE ? 0 : fields[0]);
    }
    lock_release(&lock);
    if (!is_busy && fields[1] != PAUSE_NONE)
        observed_threads_redraw();
    ring(fields[0]);
    return is_busy ? EBUSY : 0;
}

static int read_count(struct ctl_call *call)
{
    call->number = call->name->argument ? LOAD(waits) : LOAD(held);
    return 0;
}

static const struct ctl_name names[] = {
    {"tally.guard.watch", CTL_ACTION, 0, NULL, write_watch,
     .help = "For the guard: keeps sampling on for a few seconds."},
    {"tally.guard.hold", CTL_ACTION, 0, NULL, write_watch, .argument = true,
     .help = "The same, and lets large statements wait for a second."},
    {"tally.guard.places", CTL_STRING, 0, NULL, write_places,
     .help = "For the guard: where they may wait."},
    {"tally.guard.exempt", CTL_STRING, 0, NULL, write_exempt,
     .help = "For the guard: the users who never wait."},
    {"tally.guard.grants", CTL_STRING, 0, NULL, write_grants,
     .help = "For the guard: how much they may take."},
    {"tally.guard.pause", CTL_STRING, 0, NULL, write_pause,
     .help = "For the guard: stops a session until its KILL arrives."},
    {"tally.guard.held", CTL_UINT64, CTL_PUBLIC, read_count, .argument = 0,
     .help = "Statements that wait for memory now."},
    {"tally.guard.waits", CTL_UINT64, CTL_PUBLIC, read_count, .argument = 1,
     .help = "How often one has waited."},
};

const struct ctl_table guard_names = {names, COUNT_OF(names)};
