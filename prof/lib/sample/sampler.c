/* Drawing intervals, weighing samples, and the switches. See sampler.h. */
#include "prof/lib/sample/sampler.h"

#include "alloc/arena/span.h"
#include "alloc/base/os.h"
#include "alloc/heap/sampling.h"
#include "alloc/options/options.h"
#include "prof/lib/sample/exponential.h"
#include "prof/lib/sample/samples.h"
#include "prof/lib/session/sessions.h"
#include "prof/lib/unwind/stack_bounds.h"
#include "prof/lib/unwind/unwind.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>

/* Asking the kernel for a thread's name costs about as much as the rest of a sample. Threads name
 * themselves early, so ask for the first few samples and then only now and then. */
#define NAME_EAGER_SAMPLES 16
#define NAME_REFRESH_MS 1000

/* From this many means up, a request is missed less often than a weight can show. */
#define CERTAIN_RATIO 16.0
/* Keeps a weight within its fixed point. Only a sample of probability 1e-12 is affected. */
#define WEIGHT_MAX 0x1p40
/* Leaves the countdown room to go below zero. */
#define INTERVAL_MAX 0x1p62

/* The default rate. */
#define THINNED_LG_LEAST 19

/* A draw is one long chain of arithmetic, so several take little longer than one. */
#define DRAW_BATCH 4

/* Between the states of a SplitMix64 generator. */
#define RANDOM_STEP 0x9e3779b97f4a7c15U

struct __attribute__((may_alias)) thread_state {
    uint64_t random;
    double draws[DRAW_BATCH]; /* intervals to come, in means */
    uint64_t name_ms;         /* when `name` was read */
    uint8_t name_reads, draws_left;
    uint32_t forks; /* `id` is good while this is the process's count */
    int id;
    uint8_t lg_drawn;   /* the rate of the interval that is running */
    uint8_t lg_offered; /* and of the one before, which chose the sample being taken */
    bool started, excluded;
    char name[THREAD_NAME_SIZE];
    char given_name[GIVEN_NAME_SIZE];
};

_Static_assert(sizeof(struct thread_state) <= sizeof(struct observed_thread), "the state must fit");

/* Read on every sample. */
static struct {
    bool enabled, active, thread_active_init;
    uint8_t lg_sample;
    uint64_t insisted_ms; /* until when a guard keeps sampling on, or 0 */
    uint32_t forks;
    void (*listener)(int64_t bytes);
} __attribute__((aligned(CACHE_LINE))) settings SAMPLE_DATA;

static uint64_t seeds; /* the generator from which each thread takes its own seed */

static struct lock status_lock;
/* `off_ms` leaves out a period that is still going on, which began at `off_since_ms`. */
static struct sampler_status kept;
static uint64_t off_since_ms;
static bool is_wanted; /* `active`, but for a guard */

static struct thread_state *state_of(struct observed_thread *thread)
{
    return (struct thread_state *)thread;
}

static uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

static uint64_t random_seed(void)
{
    uint64_t seed = 0;
    if (OS_CALL(SYS_getrandom, &seed, sizeof seed, GRND_NONBLOCK) == sizeof seed)
        return seed;
    return scramble((uintptr_t)&seed ^ os_now_ms()) ^ (uint64_t)os_thread_id();
}

static double mean_of(unsigned lg_sample)
{
    return (double)((int64_t)1 << lg_sample);
}

SAMPLE_CODE static NOINLINE void draw_batch(struct thread_state *state)
{
    for (unsigned i = 0; i < DRAW_BATCH; i++) {
        state->random += RANDOM_STEP;
        double uniform = (double)(int64_t)((scramble(state->random) >> 11) + 1) * 0x1p-53;
        state->draws[i] = exponential_quantile(uniform);
    }
    state->draws_left = DRAW_BATCH;
}

/* The floor of an exponential variable is below s exactly when the variable is. */
INLINE int64_t draw_interval(struct thread_state *state)
{
    state->lg_drawn = LOAD(settings.lg_sample);
    if (!settings.enabled)
        return (int64_t)INTERVAL_MAX;
    if (state->lg_drawn == 0)
        return -1;
    if (!state->draws_left)
        draw_batch(state);
    double interval = state->draws[--state->draws_left] * mean_of(state->lg_drawn);
    return (int64_t)(interval < INTERVAL_MAX ? interval : INTERVAL_MAX);
}

static double weight_of(size_t size, unsigned lg_sample)
{
    double ratio = (double)(int64_t)size / mean_of(lg_sample);
    if (lg_sample == 0 || size >= OBSERVE_ALWAYS || ratio >= CERTAIN_RATIO)
        return 1;
    return ratio > 1 / WEIGHT_MAX ? exponential_weight(ratio) : WEIGHT_MAX;
}

/* Thinning is not for someone who has asked for a closer look, or who cares for freed blocks too: a
 * listener counts them to know when a dump is due. */
static void choose_thinning(void)
{
    sampling_allow_thinning(LOAD(settings.lg_sample) >= THINNED_LG_LEAST && !options.prof_accum &&
                            !LOAD(settings.listener));
}

void sampler_start(void)
{
    seeds = options.prof_seed ? scramble(options.prof_seed) : random_seed();
    settings.enabled = options.prof;
    settings.active = is_wanted = options.prof && options.prof_active;
    settings.thread_active_init = options.prof_thread_active_init;
    settings.lg_sample = (uint8_t)options.lg_prof_sample;
    sessions_set_rate(settings.lg_sample);
    choose_thinning();
    settings.forks = 1;
    kept.lg_sample_min = settings.lg_sample;
    kept.started_ms = off_since_ms = os_now_ms();
    kept.gaps = !settings.active;
}

int64_t sampler_thread_start(struct observed_thread *thread)
{
    struct thread_state *state = state_of(thread);
    if (!state->started) {
        state->started = true;
        state->random = scramble(ADD(seeds, RANDOM_STEP));
        sampler_set_thread_active(thread, LOAD(settings.thread_active_init));
    }
    return draw_interval(state);
}

int64_t sampler_take_next(struct observed_thread *thread)
{
    state_of(thread)->lg_drawn = 0;
    return -1;
}

SAMPLE_CODE bool sampler_offer(struct observed_thread *thread, size_t size, int64_t *interval)
{
    (void)size;
    struct thread_state *state = state_of(thread);
    state->lg_offered = state->lg_drawn;
    *interval = draw_interval(state);
    if (!LOAD(settings.active) || (state->excluded && !LOAD(settings.insisted_ms)))
        return false;
    bool is_lost = lock_is_interrupted() || UNLIKELY(stack_is_short());
    if (is_lost)
        ADD(kept.dropped, 1);
    return !is_lost;
}

static void refresh_identity(struct thread_state *state, size_t size, uint64_t now_ms)
{
    if (UNLIKELY(state->forks != settings.forks)) {
        state->forks = settings.forks;
        state->id = os_thread_id();
        state->name_reads = 0;
    }
    if (state->given_name[0])
        return;
    if (state->name_reads < NAME_EAGER_SAMPLES)
        state->name_reads++;
    else if (now_ms - state->name_ms < NAME_REFRESH_MS && size < OBSERVE_ALWAYS)
        return;
    state->name_ms = now_ms;
    OS_CALL(SYS_prctl, PR_GET_NAME, state->name);
}

SAMPLE_CODE void *sampler_sample(struct observed_thread *thread, void *block, size_t size,
                                 size_t counted, void *caller)
{
    struct thread_state *state = state_of(thread);
    uintptr_t frames[STACK_DEPTH_MAX];
    struct sample_facts facts = {
        .block = block,
        .size = size,
        .slack = (uint32_t)size_min(span_block_size(map_span(block)) - size, UINT32_MAX),
        .weight = weight_of(counted, state->lg_offered),
        .born_ms = os_now_ms(),
    };
    refresh_identity(state, size, facts.born_ms);
    facts.thread_id = state->id;
    memcpy(facts.thread_name, state->name, THREAD_NAME_SIZE);

    struct sample *sample = samples_add(&facts, frames, unwind(caller, frames, STACK_DEPTH_MAX));
    if (UNLIKELY(!sample))
        ADD(kept.dropped, 1);
    void (*listener)(int64_t) = LOAD(settings.listener);
    if (UNLIKELY(listener) && sample)
        listener((int64_t)((double)size * facts.weight));
    return sample;
}

SAMPLE_CODE void sampler_retire(void *tag)
{
    if (lock_is_interrupted()) {
        samples_retire_later(tag);
        return;
    }
    uint64_t bytes = samples_retire(tag);
    void (*listener)(int64_t) = LOAD(settings.listener);
    if (UNLIKELY(listener))
        listener(-(int64_t)bytes);
}

void sampler_listen(void (*listener)(int64_t bytes))
{
    STORE(settings.listener, listener);
    choose_thinning();
}

struct sampler_status sampler_status(void)
{
    lock_acquire(&status_lock);
    struct sampler_status status = {
        .enabled = options.prof,
        .active = settings.active,
        .lg_sample = settings.lg_sample,
        .lg_sample_min = kept.lg_sample_min,
        .started_ms = kept.started_ms,
        .resets = kept.resets,
        .reset_ms = kept.reset_ms,
        .gaps = kept.gaps,
        .off_ms = kept.off_ms,
        .last_off_ms = settings.active ? kept.last_off_ms : os_now_ms(),
        .threads_excluded = LOAD(kept.threads_excluded),
        .dropped = LOAD(kept.dropped),
    };
    if (!status.active)
        status.off_ms += status.last_off_ms - off_since_ms;
    lock_release(&status_lock);
    return status;
}

bool sampler_active(void)
{
    return LOAD(settings.active);
}

bool sampler_is_wanted(void)
{
    return options.prof && LOAD(is_wanted);
}

/* The caller holds the status lock. */
static void apply_switches(void)
{
    bool active = options.prof && (is_wanted || settings.insisted_ms);
    if (active == settings.active)
        return;
    STORE(settings.active, active);
    if (active) {
        kept.last_off_ms = os_now_ms();
        kept.off_ms += kept.last_off_ms - off_since_ms;
    } else {
        off_since_ms = os_now_ms();
        kept.gaps++;
    }
}

bool sampler_set_active(bool active)
{
    lock_acquire(&status_lock);
    bool was_active = sampler_is_wanted();
    STORE(is_wanted, active);
    apply_switches();
    lock_release(&status_lock);
    return was_active;
}

int64_t sampler_insist(uint64_t ms)
{
    lock_acquire(&status_lock);
    uint64_t now_ms = os_now_ms(), until_ms = size_max(settings.insisted_ms, now_ms + ms);
    STORE(settings.insisted_ms, until_ms > now_ms ? until_ms : 0);
    apply_switches();
    lock_release(&status_lock);
    return (int64_t)(until_ms - now_ms);
}

void sampler_set_rate(unsigned lg_sample)
{
    lock_acquire(&status_lock);
    bool lowered = lg_sample < settings.lg_sample;
    STORE(settings.lg_sample, (uint8_t)lg_sample);
    sessions_set_rate(lg_sample);
    choose_thinning();
    if (lg_sample < kept.lg_sample_min)
        kept.lg_sample_min = lg_sample;
    lock_release(&status_lock);
    if (lowered)
        observed_threads_redraw();
}

bool sampler_reset(void)
{
    bool whole = samples_forget();
    lock_acquire(&status_lock);
    kept.resets++;
    kept.reset_ms = off_since_ms = os_now_ms();
    kept.gaps = !settings.active;
    kept.off_ms = kept.last_off_ms = 0;
    kept.lg_sample_min = settings.lg_sample;
    lock_release(&status_lock);
    return whole;
}

bool sampler_thread_active_init(void)
{
    return LOAD(settings.thread_active_init);
}

void sampler_set_thread_active_init(bool active)
{
    STORE(settings.thread_active_init, active);
}

bool sampler_thread_active(const struct observed_thread *thread)
{
    return !((const struct thread_state *)thread)->excluded;
}

void sampler_set_thread_active(struct observed_thread *thread, bool active)
{
    state_of(thread)->excluded = !active;
    if (!active)
        STORE(kept.threads_excluded, true);
}

const char *sampler_thread_name(const struct observed_thread *thread)
{
    return ((const struct thread_state *)thread)->given_name;
}

void sampler_set_thread_name(struct observed_thread *thread, const char *name)
{
    struct thread_state *state = state_of(thread);
    size_t length = strnlen(name, GIVEN_NAME_SIZE - 1);
    memmove(state->given_name, name, length);
    state->given_name[length] = 0;
    memset(state->name, 0, THREAD_NAME_SIZE);
    memcpy(state->name, state->given_name, size_min(length, THREAD_NAME_SIZE - 1));
    state->name_reads = 0;
}

void sampler_visit_locks(lock_visitor *visit)
{
    visit(&status_lock);
}

void sampler_fork_child(void)
{
    settings.forks++;
}
