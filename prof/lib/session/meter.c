/* See meter.h. */
#include "prof/lib/session/meter.h"

#include "alloc/cache/registry.h"
#include "alloc/cache/thread.h"
#include "prof/format/ledger_fields.h"
#include "prof/lib/session/table.h"

#include <inttypes.h>
#include <string.h>

/* While it is being sampled at the default rate, a thread does not grow by more than this between
 * two readings. */
#define UNSEEN_MOST ((int64_t)(8 * MIB))

struct totals {
    int64_t bytes; /* allocated less freed */
    uint64_t freed;
};

struct __attribute__((may_alias)) meter {
    struct totals totals; /* at the latest reading */
    struct run_state run;
    /* Since that reading: what samples stood for that were the session's own, less those that it
     * retired; and what those of others stood for that it retired. */
    int64_t sampled;
    uint64_t foreign;
};

_Static_assert(sizeof(struct meter) <= sizeof empty_cache.observed.meter_words, "it must fit");

/* A thread that has no cache has no totals, and must not write here. */
INLINE struct meter *meter(void)
{
    return (struct meter *)thread_cache->observed.meter_words;
}

static struct totals totals_of(struct cache *cache)
{
    uint64_t allocated, freed;
    cache_totals(cache, &allocated, &freed);
    return (struct totals){(int64_t)(allocated - freed), freed};
}

/* Some `bytes` may be in the wrong session's level. */
static void distrust(struct correction *correction, uint64_t bytes)
{
    int64_t step = (int64_t)size_min(bytes, (uint64_t)imaxabs(correction->bytes));
    correction->bytes += correction->bytes < 0 ? step : -step;
    correction->doubt += bytes;
}

static void move_level(struct session *session, int64_t change)
{
    session->level += change;
    if (session->run.base > session->level)
        session->run.base = session->level;
}

/* Enters what the thread has done since its latest reading. `change` comes first, and then `block`,
 * which is negative if it was freed. */
static struct run_state enter(struct session *session, int64_t change, int64_t block, bool may_peak)
{
    change += (int64_t)meter()->foreign;
    distrust(&session->correction, meter()->foreign);
    session->correction.bytes += change + block - meter()->sampled;
    int64_t kept = (int64_t)session->run.kept + meter()->sampled;
    session->run.kept = kept > 0 ? (uint64_t)kept : 0;
    if (change > UNSEEN_MOST && !session->run.samples) /* sampling was off */
        session->run.base += change;
    move_level(session, change);
    uint64_t before = run_bytes(session);
    move_level(session, block);
    if (may_peak)
        session->run.peak = size_max(session->run.peak, size_max(before, run_bytes(session)));
    bool is_statement = session->witness.text || (session->flags & SESSION_RUNNING);
    struct run_state run = {
        .session = session->id,
        .run = session->run.serial,
        .outer = session->outer.serial,
        .bytes = run_bytes(session),
        .peak = session->run.peak,
        .is_large = is_statement && (session->run.peak >= LARGE_RUN || session->run.is_followed),
        .was_large = session->was_large,
        .has_large_outer = session->outer.peak >= LARGE_RUN && session->outer.kept,
    };
    session->was_large = run.is_large;
    return run;
}

/* Makes `now` the latest reading, of the thread and of its session, which may be NULL. */
static struct run_state take_reading(struct session *session, struct totals now, int64_t block,
                                     bool may_peak)
{
    int64_t change = now.bytes - meter()->totals.bytes - block;
    meter()->totals = now;
    struct run_state run = {0};
    if (session) {
        session->correction.thread = thread_cache;
        session->correction.thread_id = thread_cache->thread_id;
        session->correction.thread_bytes = now.bytes;
        run = enter(session, change, block, may_peak);
    }
    meter()->sampled = 0;
    meter()->foreign = 0;
    return meter()->run = run;
}

/* The thread has gone over to another session, at some time since its latest reading. What it has
 * freed meanwhile is put down to the one that it left, and what it has allocated to the new one. */
static NOINLINE void hand_over(int64_t change)
{
    change = change < 0 ? change : 0;
    struct session_shard *shard = lock_shard(meter()->run.session);
    struct session *session = *place_of(shard, meter()->run.session);
    if (session) {
        distrust(&session->correction, (uint64_t)-change);
        session->correction.bytes += change - meter()->sampled;
        move_level(session, change);
        if (session->correction.thread == thread_cache)
            session->correction.thread = NULL;
    }
    lock_release(&shard->lock);
    meter()->totals.bytes += change;
    meter()->sampled = 0;
}

SAMPLE_CODE struct run_state meter_sample(const struct metered *block)
{
    uint64_t id = block->label.session;
    if (thread_cache == &empty_cache)
        return meter()->run;
    struct totals now = totals_of(thread_cache);
    bool has_moved = meter()->run.session && meter()->run.session != id;
    if (has_moved)
        hand_over(now.bytes - meter()->totals.bytes - (int64_t)block->usable);
    if (!id)
        return take_reading(NULL, now, 0, true);
    meter()->sampled += (int64_t)block->weighted;
    struct session_shard *shard = lock_shard(id);
    struct session *session = *place_of(shard, id);
    if (session && has_moved)
        distrust(&session->correction,
                 (uint64_t)(now.bytes - meter()->totals.bytes) - block->usable);
    struct run_state run = take_reading(session, now, (int64_t)block->usable, true);
    if (session)
        session->run.samples++;
    lock_release(&shard->lock);
    return run;
}

/* Another thread has freed a sample of this session's. */
static void take_back(const struct metered *block)
{
    struct session_shard *shard = lock_shard(block->label.session);
    struct session *session = *place_of(shard, block->label.session);
    if (session && block->label.statement >= session->serial) {
        distrust(&session->correction, block->weighted);
        if (block->born_ms < session->run.began_ms)
            session->run.base -= (int64_t)block->weighted;
        move_level(session, -(int64_t)block->weighted);
    }
    lock_release(&shard->lock);
}

SAMPLE_CODE bool meter_retire(const struct metered *block)
{
    uint64_t id = sessions_entered() ? sessions_entered() : meter()->run.session;
    bool is_own = id && block->label.session == id;
    if (!is_own && block->label.session)
        take_back(block);
    if (thread_cache == &empty_cache)
        return false;
    if (is_own)
        meter()->sampled -= (int64_t)block->weighted;
    else
        meter()->foreign += block->weighted;
    if (!id)
        return false;

    /* realloc retires a block that it has not freed, or after it has made a larger one. That may be
     * for a statement that no sample has seen yet, so it is left to the next to raise a peak. */
    struct totals now = totals_of(thread_cache);
    int64_t usable = (int64_t)block->usable;
    bool is_freed = now.freed - meter()->totals.freed >= block->usable &&
                    now.bytes + usable - meter()->totals.bytes <= UNSEEN_MOST / 2;
    struct session_shard *shard = lock_shard(id);
    take_reading(*place_of(shard, id), now, is_own && is_freed ? -usable : 0, is_freed);
    lock_release(&shard->lock);
    return is_freed;
}

struct run_state meter_leave(void)
{
    if (thread_cache == &empty_cache)
        return meter()->run;
    uint64_t id = sessions_entered();
    struct totals now = totals_of(thread_cache);
    struct session_shard *shard = lock_shard(id);
    struct session *session = id ? *place_of(shard, id) : NULL;
    struct run_state run = take_reading(session, now, 0, true);
    if (session)
        session->correction.thread = NULL;
    lock_release(&shard->lock);
    meter()->run = (struct run_state){0};
    return run;
}

struct run_state meter_latest(void)
{
    return meter()->run;
}

struct run_state meter_follow(void)
{
    struct session_shard *shard = lock_shard(meter()->run.session);
    struct session *session = *place_of(shard, meter()->run.session);
    if (session && session->run.serial == meter()->run.run)
        meter()->run.is_large = session->was_large = session->run.is_followed = true;
    lock_release(&shard->lock);
    return meter()->run;
}

void meter_name_run(uint64_t now_ms, char shape[SHAPE_SIZE], char user[SESSION_USER_SIZE])
{
    struct label label = {meter()->run.session, 0};
    struct witness witness = {0};
    user[0] = 0;
    struct session_shard *shard = lock_shard(label.session);
    const struct session *session = *place_of(shard, label.session);
    if (session) {
        witness = session->witness;
        label.statement = session->current ? session->current->serial : session->serial;
        memcpy(user, session->user, SESSION_USER_SIZE);
    }
    lock_release(&shard->lock);
    if (witness.text && !witness.digest && !sessions_entered())
        sessions_name_statement(&witness, 0, 0, now_ms, &label);
    sessions_statement(label, shape);
}

bool meter_run_goes_on(uint64_t id, uint64_t run)
{
    struct witness witness = {0};
    unsigned flags = 0;
    struct session_shard *shard = lock_shard(id);
    struct session *session = *place_of(shard, id);
    if (session && (session->run.serial == run || session->outer.serial == run)) {
        witness =
            (struct witness){session->witness.owner, session->witness.owner_mark, .length = 0};
        flags = session->flags;
    }
    lock_release(&shard->lock);
    return sessions_present_flags(id, flags, &witness) & SESSION_RUNNING;
}

void meter_read_threads(struct correction *(*find)(const void *thread, void *context),
                        void *context)
{
    lock_acquire(&registry_walk_lock);
    for (struct cache *cache = registry_first(); cache; cache = registry_next(cache)) {
        struct correction *correction = find(cache, context);
        if (!correction || correction->thread_id != cache->thread_id ||
            LOAD(cache->life) != CACHE_OWNED)
            continue;
        int64_t unread = totals_of(cache).bytes - correction->thread_bytes;
        correction->unread = imaxabs(unread) <= UNSEEN_MOST ? unread : 0;
    }
    lock_release(&registry_walk_lock);
}
