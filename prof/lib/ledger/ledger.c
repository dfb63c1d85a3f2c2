/* The large runs that are open. See ledger.h. */
#include "prof/lib/ledger/ledger.h"

#include "alloc/base/hash.h"
#include "alloc/base/os.h"
#include "alloc/pages/metadata.h"
#include "prof/lib/ledger/usage.h"
#include "prof/lib/sample/sampler.h"
#include "prof/lib/sample/shard.h"
#include "prof/lib/session/meter.h"

#define RUN_BUCKETS 256
/* Past the first number, a run that holds little is taken to have ended; past the second, any. */
#define RUNS_WANTED 1024
#define RUNS_MOST 16384
/* A statement closes no more runs than this as it opens its own. Readers close the rest. */
#define CLOSES_MOST 4
/* A run adds to what its accounts hold at once while it holds this much. */
#define HOLDING_LEAST (LARGE_RUN / 2)
/* So many light runs say nothing of a shape that is usually large: they may have been cut short. */
#define STRAY_LIGHT_RUNS 3
/* So many periods say what a shape needs nowadays. */
#define LATEST_PERIODS 8

struct large_run {
    struct large_run *next; /* in its bucket, newest first */
    struct link link;       /* in the queue, by the latest reading */
    uint64_t id, serial;    /* ours; the session's */
    struct open_run shown;
    struct account *accounts[ACCOUNT_KINDS];
    uint64_t held; /* what its accounts count for it */
    bool is_cut;   /* it was killed as it waited */
    struct usage usage;
    struct run_site sites[RUN_SITES];
};

static struct lock lock;
static struct large_run *buckets[RUN_BUCKETS];
static struct list queue;
static size_t run_count;
static uint64_t run_ids, waits, waited_ms;

static struct large_run **bucket_of(uint64_t session)
{
    return &buckets[(session * HASH_MULTIPLIER >> 32) % RUN_BUCKETS];
}

static struct large_run *find_run(uint64_t session, uint64_t serial)
{
    struct large_run *run = *bucket_of(session);
    while (run && (run->shown.session != session || run->serial != serial))
        run = run->next;
    return run;
}

/* The run in a bucket that has the highest id below `before`. */
static struct large_run *next_run(size_t bucket, uint64_t before)
{
    struct large_run *run = buckets[bucket];
    while (run && run->id >= before)
        run = run->next;
    return run;
}

static void set_bytes(struct large_run *run, uint64_t bytes)
{
    uint64_t held = bytes >= HOLDING_LEAST ? bytes : 0;
    for (size_t kind = 0; kind < ACCOUNT_KINDS; kind++) {
        struct account *account = run->accounts[kind];
        account->held += held - run->held;
        account->holders += (uint64_t)((held > 0) - (run->held > 0));
        if (held) {
            run->shown.at_once[kind] = size_max(run->shown.at_once[kind], account->held);
            run->shown.together[kind] = size_max(run->shown.together[kind], account->holders);
        }
    }
    run->held = held;
    run->shown.bytes = bytes;
}

static bool is_listed(const struct open_run *run)
{
    return run->used >= LARGE_RUN || run->waited_ms || run->waiting_ms;
}

static void describe(const struct large_run *run)
{
    for (size_t kind = 0; kind < ACCOUNT_KINDS; kind++)
        account_describe(run->accounts[kind], run->accounts[!kind], run->shown.peak, run->sites);
}

/* Takes a run out of the table, and lets go of the lock for a while. */
static void close_run(struct large_run *run)
{
    struct large_run **place = bucket_of(run->shown.session);
    while (*place != run)
        place = &(*place)->next;
    *place = run->next;
    list_remove(&queue, &run->link);
    run_count--;
    set_bytes(run, 0);
    lock_release(&lock);
    uint64_t used = usage_used(&run->usage), peak = run->shown.peak;
    lock_acquire(&lock);
    run->shown.used = used;
    if (is_listed(&run->shown))
        describe(run);
    for (size_t kind = 0; kind < ACCOUNT_KINDS; kind++) {
        struct period period = {
            .first_ms = run->shown.last_ms,
            .last_ms = run->shown.last_ms,
            .most = peak,
            .used = used,
            .most_used = used,
            .at_once = size_max(run->shown.at_once[kind], peak),
            .together = (uint32_t)size_max(run->shown.together[kind], 1),
            .waiters = run->shown.waited_ms > 0,
            .waited_ms = run->shown.waited_ms,
            .cluster_count = 1,
            .clusters = {{(uint32_t)size_min(peak / KIB, UINT32_MAX), 1}},
        };
        if (is_listed(&run->shown))
            account_enter(run->accounts[kind], &period);
        if (used < LARGE_RUN && peak >= LARGE_RUN && !run->is_cut)
            account_enter_light(run->accounts[kind], run->shown.last_ms);
        account_unpin(run->accounts[kind]);
    }
    run_sites_release(run->sites);
    metadata_free(run, sizeof *run);
}

/* A run that has ended, or that must be taken to have, as the session's next large one begins. */
static struct large_run *find_ended(const struct run_state *state)
{
    for (struct large_run *run = *bucket_of(state->session); run; run = run->next) {
        if (run->shown.session == state->session && run->serial != state->outer &&
            run->serial != state->run)
            return run;
    }
    struct large_run *oldest = LIST_ITEM(queue.first, struct large_run, link);
    return run_count >= RUNS_MOST || (run_count >= RUNS_WANTED && !oldest->held) ? oldest : NULL;
}

static void add_run(const struct run_state *state, const char *shape, const char *user,
                    uint64_t early)
{
    struct large_run *run = metadata_alloc(sizeof *run);
    struct account *by_shape = run ? account_pin(ACCOUNT_SHAPE, shape) : NULL;
    struct account *by_user = by_shape ? account_pin(ACCOUNT_USER, user) : NULL;
    if (!by_user) {
        if (by_shape)
            account_unpin(by_shape);
        metadata_free(run, sizeof *run);
        return;
    }
    run->id = ++run_ids;
    run->serial = state->run;
    run->usage.early = early;
    run->accounts[ACCOUNT_SHAPE] = by_shape;
    run->accounts[ACCOUNT_USER] = by_user;
    run->shown = (struct open_run){state->session, .accounts = {by_shape->id, by_user->id}};
    run->next = *bucket_of(state->session);
    *bucket_of(state->session) = run;
    list_append(&queue, &run->link);
    run_count++;
}

/* Lets go of the lock for a while. */
static NOINLINE void open_run(const struct run_state *state, const struct metered *block)
{
    char shape[SHAPE_SIZE], user[SESSION_USER_SIZE];
    lock_release(&lock);
    meter_name_run(block->born_ms, shape, user);
    lock_acquire(&lock);
    struct large_run *ended;
    for (unsigned i = 0; i < CLOSES_MOST && (ended = find_ended(state)); i++)
        close_run(ended);
    if (!find_run(state->session, state->run))
        add_run(state, shape, user, state->bytes - size_min(state->bytes, block->usable));
}

/* The session's run, brought up to date; or NULL. Its other runs no longer count as holding. */
static struct large_run *update_run(const struct run_state *state, uint64_t now_ms)
{
    for (struct large_run *run = *bucket_of(state->session); run; run = run->next) {
        if (run->shown.session == state->session && run->serial != state->run)
            set_bytes(run, 0);
    }
    struct large_run *run = find_run(state->session, state->run);
    if (!run)
        return NULL;
    set_bytes(run, state->bytes);
    if (run->held || state->peak > run->shown.peak)
        run->shown.last_ms = now_ms;
    list_remove(&queue, &run->link);
    list_append(&queue, &run->link);

    usage_note_level(&run->usage, state->bytes, state->peak);
    run->shown.peak = run->usage.peak;
    return run;
}

static struct run_site *find_site(struct large_run *run, const struct stack *stack)
{
    for (struct run_site *at = run->sites; at < run->sites + RUN_SITES && at->stack; at++) {
        if (stack_trace(at->stack).id == stack_trace(stack).id)
            return at;
    }
    return NULL;
}

/* A new stack takes the place of the one that has held least. */
static void add_to_site(struct large_run *run, struct stack *stack, uint64_t bytes)
{
    struct run_site *site = find_site(run, stack);
    if (!site) {
        site = run->sites;
        for (struct run_site *at = run->sites; at < run->sites + RUN_SITES; at++)
            site = at->peak < site->peak ? at : site;
        stack_hold(stack);
        if (site->stack)
            stack_release(site->stack);
        *site = (struct run_site){.stack = stack};
    }
    site->bytes += bytes;
    site->peak = size_max(site->peak, size_max(site->bytes, 1));
}

static struct metered metered(const struct sample_facts *facts)
{
    uint64_t usable = facts->size + facts->slack;
    uint64_t weight = (uint64_t)(int64_t)(facts->weight * (double)WEIGHT_ONE);
    return (struct metered){facts->label, facts->born_ms, usable,
                            (uint64_t)((wide)usable * weight >> WEIGHT_BITS)};
}

static NOINLINE void note_sample(const struct run_state *state, const struct sample *sample,
                                 const struct metered *block)
{
    lock_acquire(&lock);
    if (state->is_large && !find_run(state->session, state->run))
        open_run(state, block);
    struct large_run *run = find_run(state->session, state->run);
    if (run && block->usable >= BIG_BLOCK)
        usage_add(&run->usage, (uintptr_t)sample->facts.block, block->usable);
    if (run)
        add_to_site(run, sample->stack, block->weighted);
    update_run(state, block->born_ms);
    lock_release(&lock);
}

/* The run that lists a big block. It need not be the one that frees it, which is the default. */
static struct large_run *find_holder(const struct run_state *state, const struct sample *sample)
{
    uint64_t session = sample->facts.label.session;
    for (struct large_run *run = *bucket_of(session); run; run = run->next) {
        if (run->shown.session == session &&
            usage_find(&run->usage, (uintptr_t)sample->facts.block))
            return run;
    }
    return session == state->session ? find_run(session, state->run) : NULL;
}

/* Unless it `is_freed`, realloc may have moved the block already, and its pages tell nothing. */
static NOINLINE void note_retirement(const struct run_state *state, const struct sample *sample,
                                     const struct metered *block, bool is_freed)
{
    uint64_t now_ms = os_now_ms();
    lock_acquire(&lock);
    if (is_freed && state->is_large)
        update_run(state, now_ms);
    struct large_run *run = find_holder(state, sample);
    struct run_site *site = run ? find_site(run, sample->stack) : NULL;
    if (site)
        site->bytes -= size_min(site->bytes, block->weighted);
    struct big_block big = {0};
    if (run && block->usable >= BIG_BLOCK) {
        big = usage_remove(&run->usage, (uintptr_t)sample->facts.block, block->usable);
        run->usage.resized_from_peak = big.was_at_peak && !is_freed;
    }
    uint64_t serial = run ? run->serial : 0;
    lock_release(&lock);
    if (!big.was_at_peak || !is_freed)
        return;
    uint64_t untouched = big_block_untouched(&big);
    lock_acquire(&lock);
    if ((run = find_run(block->label.session, serial)))
        run->usage.untouched += untouched;
    lock_release(&lock);
}

/* A program that has no sessions pays for no reading. */
INLINE bool is_metered(const struct sample *sample)
{
    return sessions_source() == SESSIONS_FROM_SERVER || sample->facts.label.session ||
           sessions_entered();
}

SAMPLE_CODE void *ledger_sample(struct observed_thread *thread, void *block, size_t size,
                                size_t counted, void *caller)
{
    struct sample *sample = sampler_sample(thread, block, size, counted, caller);
    if (!sample || !is_metered(sample))
        return sample;
    struct metered taken = metered(&sample->facts);
    struct run_state state = meter_sample(&taken);
    if (UNLIKELY(state.is_large || state.was_large))
        note_sample(&state, sample, &taken);
    return sample;
}

SAMPLE_CODE void ledger_retire(void *tag)
{
    const struct sample *sample = tag;
    if (is_metered(sample) && !lock_is_interrupted()) {
        struct metered freed = metered(&sample->facts);
        bool is_freed = meter_retire(&freed);
        struct run_state state = meter_latest();
        bool is_foreign = freed.label.session && freed.label.session != state.session;
        if (UNLIKELY(state.is_large ||
                     (freed.usable >= BIG_BLOCK && (state.has_large_outer || is_foreign))))
            note_retirement(&state, sample, &freed, is_freed);
    }
    sampler_retire(tag);
}

void ledger_mark(const struct observed_block *block)
{
    struct run_state state = meter_latest();
    if (!block->is_blank || !state.is_large)
        return;
    uint32_t marks = big_block_mark(block->start, block->usable);
    lock_acquire(&lock);
    struct large_run *run = find_run(state.session, state.run);
    struct big_block *big = run ? usage_find(&run->usage, (uintptr_t)block->start) : NULL;
    if (big)
        big->marks = marks;
    lock_release(&lock);
}

void ledger_leave(void)
{
    struct run_state state = meter_leave();
    if (!state.is_large)
        return;
    uint64_t now_ms = os_now_ms();
    lock_acquire(&lock);
    update_run(&state, now_ms);
    lock_release(&lock);
}

static void add_past(struct statement_need *need, const struct account *account)
{
    const struct periods *periods = &account->periods;
    for (size_t i = periods->count - size_min(periods->count, LATEST_PERIODS); i < periods->count;
         i++) {
        uint64_t bytes;
        need->runs += period_runs(&periods->all[i], &bytes);
        need->usual_peak += bytes;
        need->usual_used += periods->all[i].used;
        need->highest_peak = size_max(need->highest_peak, periods->all[i].most);
    }
    need->usual_peak /= size_max(need->runs, 1);
    need->usual_used /= size_max(need->runs, 1);
    need->is_light = account->light_runs > (need->usual_used >= LARGE_RUN ? STRAY_LIGHT_RUNS : 0);
}

struct statement_need ledger_need(void)
{
    struct run_state state = meter_latest();
    struct statement_need need = {state.session, state.run, state.bytes, state.peak, .runs = 0};
    if (!state.is_large)
        return need;
    lock_acquire(&lock);
    const struct large_run *run = find_run(state.session, state.run);
    if (run && run->accounts[ACCOUNT_SHAPE]->name[0])
        add_past(&need, run->accounts[ACCOUNT_SHAPE]);
    lock_release(&lock);
    return need;
}

void ledger_begin_wait(const void *tag)
{
    const struct sample *sample = tag;
    struct metered block = metered(&sample->facts);
    bool is_noted = meter_latest().is_large;
    struct run_state state = meter_follow();
    if (!is_noted)
        note_sample(&state, sample, &block);
    uint64_t now_ms = os_now_ms();
    lock_acquire(&lock);
    struct large_run *run = find_run(state.session, state.run);
    if (run) {
        run->shown.waiting_ms = now_ms;
        describe(run);
    }
    waits++;
    lock_release(&lock);
}

void ledger_end_wait(bool is_killed)
{
    struct run_state state = meter_latest();
    uint64_t now_ms = os_now_ms();
    lock_acquire(&lock);
    struct large_run *run = find_run(state.session, state.run);
    if (run && run->shown.waiting_ms) {
        uint64_t waited = size_max(now_ms - run->shown.waiting_ms, 1);
        run->shown.waiting_ms = 0;
        run->shown.waited_ms += waited;
        run->is_cut = is_killed;
        waited_ms += waited;
    }
    lock_release(&lock);
}

/* Lets go of the lock for a while, in which the run may be closed by its own thread. */
static void settle_run(struct large_run *run)
{
    uint64_t session = run->shown.session, serial = run->serial;
    struct usage usage = run->usage;
    lock_release(&lock);
    bool goes_on = meter_run_goes_on(session, serial);
    uint64_t used = goes_on ? usage_used(&usage) : 0;
    lock_acquire(&lock);
    if (!(run = find_run(session, serial)))
        return;
    run->shown.used = used;
    if (!goes_on)
        close_run(run);
    else if (is_listed(&run->shown))
        describe(run);
}

static void settle_runs(bool with_waiting)
{
    for (size_t bucket = 0; run_count && bucket < RUN_BUCKETS; bucket++) {
        struct large_run *run;
        for (uint64_t before = UINT64_MAX; (run = next_run(bucket, before));) {
            before = run->id;
            if (with_waiting || !run->shown.waiting_ms)
                settle_run(run);
        }
    }
}

void ledger_learn(void)
{
    lock_acquire(&lock);
    settle_runs(false);
    lock_release(&lock);
}

struct ledger_summary ledger_settle(void)
{
    lock_acquire(&lock);
    settle_runs(true);
    struct ledger_summary summary = {accounts_stamp(),
                                     run_count,
                                     waits,
                                     waited_ms,
                                     {accounts_loss(ACCOUNT_SHAPE), accounts_loss(ACCOUNT_USER)}};
    lock_release(&lock);
    return summary;
}

bool ledger_walk_accounts(uint64_t stamp, void (*visit)(const struct account *, void *context),
                          void *context)
{
    struct account *copy = metadata_alloc(sizeof *copy);
    lock_acquire(&lock);
    for (size_t bucket = 0; copy && bucket < ACCOUNT_BUCKETS; bucket++) {
        const struct account *account;
        for (uint64_t after = 0; (account = accounts_next(bucket, after, stamp));
             after = copy->id) {
            *copy = *account;
            run_sites_hold(copy->sites);
            lock_release(&lock);
            visit(copy, context);
            run_sites_release(copy->sites);
            lock_acquire(&lock);
        }
    }
    lock_release(&lock);
    bool had_memory = copy;
    metadata_free(copy, sizeof *copy);
    return had_memory;
}

void ledger_walk_runs(void (*visit)(const struct open_run *, void *context), void *context)
{
    lock_acquire(&lock);
    for (size_t bucket = 0; run_count && bucket < RUN_BUCKETS; bucket++) {
        const struct large_run *run;
        for (uint64_t before = UINT64_MAX; (run = next_run(bucket, before));) {
            struct open_run copy = run->shown;
            before = run->id;
            lock_release(&lock);
            if (is_listed(&copy))
                visit(&copy, context);
            lock_acquire(&lock);
        }
    }
    lock_release(&lock);
}

void ledger_visit_locks(lock_visitor *visit)
{
    visit(&lock);
}
