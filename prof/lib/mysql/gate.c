/* See gate.h. */
#include "prof/lib/mysql/gate.h"

#include "alloc/base/hash.h"
#include "alloc/base/os.h"
#include "alloc/cache/thread.h"
#include "prof/lib/ledger/ledger.h"
#include "prof/lib/mysql/locks.h"
#include "prof/lib/mysql/orders.h"
#include "prof/lib/mysql/probe.h"
#include "prof/lib/mysql/work.h"
#include "prof/lib/sample/sampler.h"
#include "prof/lib/sample/samples.h"
#include "prof/lib/session/meter.h"

#include <string.h>

/* A smaller statement is an ordinary one. MariaDB's request 3.7 MB, which they hardly touch. */
#define LARGE_MYSQL (2 * MIB)
#define LARGE_MARIADB (4 * MIB)
/* One that takes more than this away from the places cannot be relied on to come to one. */
#define ASTRAY_MOST (8 * MIB)
#define ORDINARY_MOST (8 * MIB)
/* One that asks for so much may be worth ending, whatever its shape has used before. */
#define LIGHT_MOST (64 * MIB)
/* Nothing wakes a waiting thread for a KILL, or for another connection's sake. */
#define LOOK_MS 50
#define FLUSH_LOOK_MS 250
/* So many pairs of a run and a stack are remembered, for all threads together. */
#define LG_STACKS_KEPT 12
#define NEVER_AGAIN ((uint64_t)1 << 62)
/* The servers' number for a wait that is a sleep. */
#define WAIT_SLEEP 1

extern void begin_wait(struct thd *, int kind) IMPORT("thd_wait_begin");
extern void end_wait(struct thd *) IMPORT("thd_wait_end");
extern void begin_wait8(struct thd *, int kind) IMPORT("_Z14thd_wait_beginP3THDi");
extern void end_wait8(struct thd *) IMPORT("_Z12thd_wait_endP3THD");

/* Of the thread's latest large statement. Amounts are what that held. */
struct __attribute__((may_alias)) own {
    bool is_stored; /* its work has been stored since the thread's latest sample */
    bool has_rows;  /* it has written or locked some */
    bool gets_looks;
    uint64_t session, run;
    uint64_t first;   /* when it first came here */
    uint64_t looked;  /* when its work was last looked at */
    uint64_t placed;  /* when it was last at a place */
    uint64_t covered; /* by its loans so far */
    struct loan loan;
};

_Static_assert(sizeof(struct own) <= sizeof empty_cache.observed.gate_words, "it must fit");

/* Only a thread that has a cache has a large statement. */
INLINE struct own *own(void)
{
    return (struct own *)thread_cache->observed.gate_words;
}

/* Only a guard acts on a small plain read. Without one, looks would just slow each read of a BLOB.
 * Once they have begun, they go on to the statement's end. */
static bool gets_looks(struct thd *thd, uint64_t bytes)
{
    own()->first = own()->first ? own()->first : bytes;
    own()->gets_looks = own()->gets_looks || bytes >= ORDINARY_MOST || orders_has_guard() ||
                        !work_is_plain_read(thd);
    return own()->gets_looks;
}

/* To seek a file costs too much for a shape whose runs are light, until one has outgrown them. A
 * small statement needs it too: the guard ends one that is stuck in a hold, whatever its size. */
static bool seeks_file(uint64_t bytes)
{
    return bytes >= size_min(2 * own()->first, LIGHT_MOST) || !ledger_need().is_light;
}

/* A statement's own command replaces what a prepared one is run by. But a SELECT replaces no other:
 * the server also says SELECT while it reads a view or one of its own tables for a statement. */
static void look(struct thd *thd, struct run_work *work, uint64_t bytes)
{
    struct work_sight sight = work_look(thd, seeks_file(bytes));
    const char *command = sight.command;
    if (command &&
        (starts_with(command, "execute_") || (work->command && strcmp(command, "select") == 0)))
        command = NULL;
    work->flags = (work->flags & ~(unsigned)(WORK_SEEN | WORK_FILE_UNKNOWN)) | sight.flags;
    work->command = command ? command : work->command;
    work->query_id = sight.flags ? sight.query_id : work->query_id;
    own()->looked = work->command && sight.flags ? bytes : 0;
}

/* The server learns of a statement's views, functions and triggers only as it opens its tables. So
 * each new stack gets a look of its own: one that shows the statement running is then never newer
 * than what is known of it. */
static bool is_new_stack(uint64_t id)
{
    static uint64_t kept[1 << LG_STACKS_KEPT];
    uint64_t run = (own()->session * HASH_MULTIPLIER + own()->run) * HASH_MULTIPLIER;
    uint64_t key = (run ^ id) * HASH_MULTIPLIER;
    uint64_t *place = &kept[key >> (64 - LG_STACKS_KEPT)];
    bool is_new = LOAD(*place) != key;
    if (is_new)
        STORE(*place, key);
    return is_new;
}

static bool is_command(const struct run_work *work, const char *command)
{
    return work->command && strcmp(work->command, command) == 0;
}

static bool builds_index(const struct run_work *work)
{
    return probe_family() == FAMILY_MYSQL8 && (work->flags & WORK_FIRST_INNODB) &&
           (is_command(work, "alter_table") || is_command(work, "create_index") ||
            is_command(work, "optimize"));
}

static bool is_plain_select(const struct run_work *work)
{
    return is_command(work, "select") && !own()->has_rows &&
           !(work->flags & (WORK_OPEN_MEMORY | WORK_OPEN_UNPROVEN | WORK_CLUSTER));
}

/* A shape whose runs touch little of what they ask for is an ordinary one, however much that is:
 * MariaDB sizes a sort buffer by the table, and not by the rows that it will sort. So is one that
 * has never needed much more than it takes before it can wait. */
static bool is_ordinary(const struct statement_need *need)
{
    return need->is_light ||
           (need->runs && size_max(need->highest_peak, need->bytes) < ORDINARY_MOST);
}

/* For a statement that waits. Returns false if its shape has turned out to be an ordinary one. */
static bool learn_need(struct run_work *work)
{
    struct statement_need need = ledger_need();
    if ((work->expected = need.highest_peak))
        run_work_expect(own()->session, own()->run, work->expected);
    return !is_ordinary(&need);
}

/* A thread pool is told of the wait, so that it runs other connections meanwhile. That takes the
 * latch of a group of its threads, and may start one. No place lies under either. Returns false if
 * the statement is not to wait again. */
static bool hold(struct thd *thd, const struct sample *sample, struct run_work *work,
                 uint64_t bytes)
{
    struct tickets tickets;
    if (!probe_can_see_kill() || !locks_list(thd, &tickets) || probe_is_killed(thd))
        return false;
    void (*begin)(struct thd *, int) = begin_wait ? begin_wait : begin_wait8;
    void (*end)(struct thd *) = begin_wait ? end_wait : end_wait8;
    work->held_ms = os_now_ms();
    work->flags |= WORK_HELD;
    ledger_begin_wait(sample);
    work->expected = 0;
    run_work_store(own()->session, own()->run, work);
    orders_count_hold(true);
    if (begin && end)
        begin(thd, WAIT_SLEEP);
    bool is_in_the_way = false;
    uint64_t flush_look_ms = work->held_ms + LOOK_MS;
    for (uint32_t *bell = orders_bell(own()->session), rung;; os_wait(bell, rung, LOOK_MS)) {
        rung = LOAD_ACQUIRE(*bell);
        struct run_work now = run_work_load(own()->session, own()->run);
        if (!(now.flags & WORK_HELD) || now.grant >= bytes || !orders_hold() ||
            probe_is_killed(thd))
            break;
        if (!work->expected && !learn_need(work))
            break;
        bool seeks_flush = os_now_ms() >= flush_look_ms;
        flush_look_ms += seeks_flush ? FLUSH_LOOK_MS : 0;
        is_in_the_way = locks_are_wanted(&tickets) || (seeks_flush && locks_delay_flush(&tickets));
        if (is_in_the_way)
            break;
    }
    if (begin && end)
        end(thd);
    ledger_end_wait(probe_is_killed(thd));
    orders_count_hold(false);
    work->flags &= ~(unsigned)WORK_HELD;
    return !is_in_the_way;
}

static void take_turn(struct thd *thd, const struct sighting *sighting, const struct sample *sample,
                      struct run_work *work, uint64_t bytes)
{
    bool is_placed = !sighting->is_system &&
                     orders_allow_wait(sample_trace(sample), sighting->user) &&
                     work->grant < NEVER_AGAIN && is_plain_select(work);
    struct statement_need need = is_placed ? ledger_need() : (struct statement_need){0};
    is_placed &= !is_ordinary(&need);
    uint64_t covered = size_max(own()->covered, work->grant);
    bool must_wait = is_placed && bytes > covered && !orders_borrow(&own()->loan, bytes - covered);
    if (is_placed && (must_wait || own()->looked == bytes)) {
        own()->has_rows = !locks_has_no_rows(thd, work->flags & WORK_NAMES_INNODB);
        is_placed = is_plain_select(work);
    }
    if (is_placed)
        own()->placed = own()->covered = bytes;
    bool may_wait = own()->placed && !own()->has_rows && bytes <= own()->placed + ASTRAY_MOST;
    work->flags = (work->flags & ~(unsigned)WORK_MAY_WAIT) | (may_wait ? WORK_MAY_WAIT : 0);
    if (is_placed && must_wait && !hold(thd, sample, work, bytes))
        run_work_grant(own()->session, own()->run, NEVER_AGAIN);
}

static void await_kill(uint64_t session)
{
    for (uint32_t *bell = orders_bell(session), rung;; os_wait(bell, rung, LOOK_MS)) {
        rung = LOAD_ACQUIRE(*bell);
        if (orders_pause(session) == PAUSE_NONE)
            return;
    }
}

static NOINLINE void pass(struct sample *sample, struct run_state run, uint64_t step)
{
    struct sighting sighting;
    struct thd *thd = probe_see(&sighting);
    if (!thd || sighting.id != run.session)
        return;
    if (own()->session != run.session || own()->run != run.run) {
        orders_repay(&own()->loan);
        *own() = (struct own){.session = run.session, .run = run.run};
    }
    struct run_work work = run_work_load(run.session, run.run);
    work.flags &= ~(unsigned)WORK_BEHIND;
    own()->is_stored = true;
    work.step = size_max(work.step, step);
    work.wanted = step;
    if (sighting.witness.text && gets_looks(thd, run.bytes) &&
        (is_new_stack(sample_trace(sample).id) || run.bytes >= 2 * own()->looked ||
         orders_pause(run.session)))
        look(thd, &work, run.bytes);
    if (own()->looked == run.bytes && builds_index(&work))
        probe_note_builder(&sighting);
    if (sighting.witness.text && orders_hold() && !orders_pause(run.session))
        take_turn(thd, &sighting, sample, &work, run.bytes);
    if (orders_pause(run.session)) {
        work.flags |= WORK_PAUSED;
        run_work_store(run.session, run.run, &work);
        await_kill(run.session);
        work.flags &= ~(unsigned)WORK_PAUSED;
    }
    run_work_store(run.session, run.run, &work);
}

/* A reader can see a sample before the look that follows it, and is told so. */
SAMPLE_CODE void *gate_sample(struct observed_thread *thread, void *block, size_t size,
                              size_t counted, void *caller)
{
    struct run_state before = meter_latest();
    bool falls_behind = UNLIKELY(own()->is_stored) && !lock_is_interrupted();
    if (falls_behind) {
        own()->is_stored = false;
        run_work_fall_behind(own()->session, own()->run);
    }
    void *sample = ledger_sample(thread, block, size, counted, caller);
    struct run_state run = meter_latest();
    bool is_large = run.bytes >= LARGE_MYSQL &&
                    (run.bytes >= LARGE_MARIADB || probe_family() != FAMILY_MARIADB);
    is_large |= falls_behind && own()->session == run.session && own()->run == run.run;
    if (UNLIKELY(is_large || orders_pause(run.session)) && sample) {
        /* realloc's new block is not all growth. */
        uint64_t from = before.session == run.session && before.run == run.run ? before.bytes : 0;
        pass(sample, run, size_min(size, run.bytes - size_min(from, run.bytes)));
    }
    return sample;
}

SAMPLE_CODE void gate_retire(void *tag)
{
    ledger_retire(tag);
    if (UNLIKELY(orders_any_pause()) && !lock_is_interrupted() &&
        orders_pause(meter_latest().session) == PAUSE_IN_MALLOC_OR_FREE)
        await_kill(meter_latest().session);
}

/* A pause has every thread come here with its next request, which is then a sample for certain. */
int64_t gate_thread_start(struct observed_thread *thread)
{
    int64_t interval = sampler_thread_start(thread);
    struct sighting sighting;
    bool is_awaited = UNLIKELY(orders_any_pause()) && !lock_is_interrupted() &&
                      probe_see(&sighting) && orders_pause(sighting.id);
    return is_awaited ? sampler_take_next(thread) : interval;
}
