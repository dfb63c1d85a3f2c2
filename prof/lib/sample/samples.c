/* Adding, retiring and walking samples. shard.h has the representation and the lock. */
#include "prof/lib/sample/samples.h"

#include "alloc/base/cpu.h"
#include "prof/lib/sample/peak.h"
#include "prof/lib/sample/shard.h"
#include "prof/lib/session/sessions.h"

/* The most entries, vacant or not, that a walk passes while it holds the lock. */
#define WALK_STEPS (4 * WALK_BATCH)

/* A stack is hot from so many samples in a second. Below that rate its home's lock is idle, and
 * parts would only cost memory: some 600 bytes for each of up to 63. */
#define HOT_SAMPLES 64
#define HOT_MS 1000

static struct sample *late SAMPLE_DATA;

/* What a sample adds to its stack. Nothing here is rounded in floating point, so the answer is the
 * same on any thread, whatever its rounding mode.
 *
 * A block of s bytes that was sampled with weight w has the variance estimate s^2 w (w - 1). */
INLINE struct sums sums_of(const struct sample_facts *facts)
{
    uint64_t weight = (uint64_t)(int64_t)(facts->weight * (double)WEIGHT_ONE);
    uint64_t bytes = (uint64_t)(((wide)facts->size * weight + WEIGHT_ONE / 2) >> WEIGHT_BITS);
    return (struct sums){bytes, weight, (wide)bytes * (bytes - facts->size)};
}

/* Changes a shard's live bytes, and returns as peak_publish. The caller holds its lock. */
INLINE bool change_live(struct shard *shard, uint64_t change)
{
    uint64_t live = shard->live_bytes + change, published = shard->published_bytes;
    STORE(shard->live_bytes, live);
    if (LIKELY(live <= published && shard->may_lag))
        return false;
    uint64_t drift = live > published ? live - published : published - live;
    return drift > live >> PEAK_SHIFT && peak_publish(shard);
}

/* Enters a sample whose stack is held for it. Returns as change_live. */
INLINE bool enter(struct shard *shard, struct sample *sample, const struct sums *sums)
{
    struct stack *stack = sample->stack;
    struct estimate estimate = sums_to_estimate(sums);
    uint64_t window = stack_catch_up(stack);
    stack->samples++;
    stack->live.bytes += sums->bytes;
    stack->live.weight += sums->weight;
    stack->live.variance += sums->variance;
    stack->births += (wide)sums->bytes * sample->facts.born_ms;
    estimate_add(&stack->total, estimate);
    if (UNLIKELY(window)) {
        stack->window_bytes += sums->bytes;
        stack->window_weight += sums->weight;
        stack->window_total_bytes += sums->bytes;
        stack->window_total_count += estimate.count;
    }
    sample->window_serial = (uint32_t)window;
    sample->counted = true;
    shard->sample_count++;
    return change_live(shard, sums->bytes);
}

/* Undoes `enter`, but for the totals. Returns the sample's bytes. */
INLINE uint64_t withdraw(struct shard *shard, struct sample *sample)
{
    struct stack *stack = sample->stack;
    struct sums sums = sums_of(&sample->facts);
    uint64_t window = stack_catch_up(stack);
    stack->samples--;
    stack->live.bytes -= sums.bytes;
    stack->live.weight -= sums.weight;
    stack->live.variance -= sums.variance;
    stack->births -= (wide)sums.bytes * sample->facts.born_ms;
    if (UNLIKELY(window) && sample->window_serial == (uint32_t)window) {
        stack->window_bytes -= sums.bytes;
        stack->window_weight -= sums.weight;
    }
    sample->counted = false;
    shard->sample_count--;
    change_live(shard, -sums.bytes);
    if (sample->facts.label.session)
        sessions_adjust(sample->facts.label, -(int64_t)sums.bytes, LOAD(serials.mark));
    return sums.bytes;
}

/* An entry from the pool, first in the list and not counted, or NULL. */
SAMPLE_CODE static NOINLINE struct sample *take_entry(struct shard *shard)
{
    shard->pool.size = sizeof(struct sample);
    struct sample *entry = metadata_pool_take(&shard->pool);
    if (entry) {
        entry->stack = NULL;
        entry->counted = false;
        list_prepend(&shard->samples, &entry->link);
        shard->pooled_count++;
    }
    return entry;
}

SAMPLE_CODE static NOINLINE void put_entry(struct shard *shard, struct sample *entry)
{
    list_remove(&shard->samples, &entry->link);
    metadata_pool_put(&shard->pool, entry);
    shard->pooled_count--;
}

void samples_retire_later(struct sample *sample)
{
    sample->next_late = LOAD(late);
    while (!__atomic_compare_exchange_n(&late, &sample->next_late, sample, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
}

static NOINLINE void retire_late(void)
{
    for (struct sample *next = __atomic_exchange_n(&late, NULL, __ATOMIC_ACQUIRE); next;) {
        struct sample *sample = next;
        next = sample->next_late;
        samples_retire(sample);
    }
}

/* Counts a sample that was taken in the stack's home, and returns whether the stack is hot. */
INLINE bool warm(struct stack *stack, uint64_t now_ms)
{
    if ((uint32_t)now_ms - stack->heat_ms >= HOT_MS) {
        stack->heat_ms = (uint32_t)now_ms;
        stack->heat = 0;
    }
    return ++stack->heat >= HOT_SAMPLES;
}

/* Returns the stack's part in this shard, held and with the shard locked, or else NULL. */
INLINE struct stack *lock_part(struct shard *shard, uint64_t hash, const uintptr_t *frames,
                               unsigned depth)
{
    if (!LOAD(shard->part_count))
        return NULL;
    lock_acquire(&shard->lock);
    struct stack *part = shard_find(shard, hash, STACK_HEAP, frames, depth);
    if (!part)
        lock_release(&shard->lock);
    return part;
}

SAMPLE_CODE struct sample *samples_add(struct sample_facts *facts, const uintptr_t *frames,
                                       unsigned depth)
{
    if (UNLIKELY(LOAD(late)))
        retire_late();
    uint64_t hash = stack_hash(STACK_HEAP, frames, depth);
    struct sums sums = sums_of(facts);
    facts->label = sessions_charge(sums.bytes, LOAD(serials.mark), facts->born_ms);
    struct shard *local = &shards[cpu_slot() % SHARD_COUNT], *shard = local;
    struct sample *sample = NULL;
    bool is_high = false, wants_part = false;
    struct stack *stack = lock_part(local, hash, frames, depth);
    if (!stack) {
        shard = shard_of(hash);
        lock_acquire(&shard->lock);
        stack = shard_intern(shard, hash, STACK_HEAP, frames, depth);
        wants_part = stack && shard != local && warm(stack, facts->born_ms);
    }
    if (LIKELY(stack))
        sample = stack->own_sample.stack ? take_entry(shard) : &stack->own_sample;
    if (LIKELY(sample)) {
        sample->stack = stack;
        sample->facts = *facts;
        sample->shard = (uint8_t)(shard - shards);
        is_high = enter(shard, sample, &sums);
    } else if (stack) {
        shard_release(shard, stack);
    }
    lock_release(&shard->lock);
    if (UNLIKELY(wants_part) && sample)
        shard_add_part(local, stack);
    if (UNLIKELY(!sample) && facts->label.session)
        sessions_adjust(facts->label, -(int64_t)sums.bytes, LOAD(serials.mark));
    if (UNLIKELY(is_high))
        peak_settle();
    return sample;
}

SAMPLE_CODE size_t sample_size(const struct sample *sample)
{
    return sample->facts.size;
}

SAMPLE_CODE struct stack_trace sample_trace(const struct sample *sample)
{
    return stack_trace(sample->stack);
}

SAMPLE_CODE uint64_t samples_retire(struct sample *sample)
{
    struct shard *shard = &shards[sample->shard];
    struct stack *stack = sample->stack;
    lock_acquire(&shard->lock);
    uint64_t bytes = LIKELY(sample->counted) ? withdraw(shard, sample) : 0;
    if (sample == &stack->own_sample)
        sample->stack = NULL;
    else
        put_entry(shard, sample);
    shard_release(shard, stack);
    lock_release(&shard->lock);
    return bytes;
}

/* A cursor is an entry in a shard's list that keeps a walk's place while the lock is free. It is
 * not on the walker's stack, because a forked child keeps the list and loses the walker.
 *
 * Moves one that is not last past at most WALK_BATCH samples, and stores them. Returns how many. */
static size_t cursor_advance(struct shard *shard, struct sample *cursor, struct sample **batch)
{
    size_t count = 0;
    struct link *last = cursor->link.next;
    for (unsigned steps = 1;; steps++, last = last->next) {
        batch[count] = LIST_ITEM(last, struct sample, link);
        count += batch[count]->counted;
        if (!last->next || count == WALK_BATCH || steps == WALK_STEPS)
            break;
    }
    list_remove(&shard->samples, &cursor->link);
    list_insert(&shard->samples, last, &cursor->link);
    return count;
}

/* Is called with the shard's lock held, lets go of it for a while, and returns with it held. */
typedef bool batch_handler(struct shard *shard, struct sample **batch, size_t count, void *context);

static bool for_each_batch(batch_handler *handle, void *context)
{
    bool going = true;
    for (struct shard *shard = shards; going && shard < shards + SHARD_COUNT; shard++) {
        lock_acquire(&shard->lock);
        struct sample *cursor = shard->sample_count ? take_entry(shard) : NULL;
        going = cursor || !shard->sample_count;
        if (cursor) {
            struct sample *batch[WALK_BATCH];
            while (going && cursor->link.next)
                going = handle(shard, batch, cursor_advance(shard, cursor, batch), context);
            put_entry(shard, cursor);
        }
        lock_release(&shard->lock);
    }
    return going;
}

struct walk {
    sample_visitor *visit;
    void *context;
};

static bool visit_batch(struct shard *shard, struct sample **batch, size_t count, void *context)
{
    const struct walk *walk = context;
    struct sample_view views[WALK_BATCH];
    for (size_t i = 0; i < count; i++) {
        struct stack *stack = batch[i]->stack;
        struct sums sums = sums_of(&batch[i]->facts);
        views[i] = (struct sample_view){batch[i]->facts, sums_to_estimate(&sums), stack, stack->id};
        stack->visitors++;
    }
    shard_yield(shard);
    bool going = true;
    for (size_t i = 0; i < count && going; i++)
        going = walk->visit(&views[i], walk->context);
    lock_acquire(&shard->lock);
    for (size_t i = 0; i < count; i++)
        views[i].stack->visitors--;
    return going;
}

bool samples_walk(sample_visitor *visit, void *context)
{
    return for_each_batch(visit_batch, &(struct walk){visit, context});
}

static bool forget_batch(struct shard *shard, struct sample **batch, size_t count, void *context)
{
    (void)context;
    for (size_t i = 0; i < count; i++)
        withdraw(shard, batch[i]);
    shard_yield(shard);
    lock_acquire(&shard->lock);
    return true;
}

bool samples_forget(void)
{
    bool whole = for_each_batch(forget_batch, NULL);
    stacks_restart_totals();
    peak_restart();
    return whole;
}

static bool check_sums(struct shard *shard)
{
    struct sums rest = {0};
    uint64_t samples = 0, counted = 0;
    for (struct link *link = shard->samples.first; link; link = link->next) {
        const struct sample *sample = LIST_ITEM(link, struct sample, link);
        if (!sample->counted)
            continue;
        struct sums sums = sums_of(&sample->facts);
        rest = (struct sums){rest.bytes + sums.bytes, rest.weight + sums.weight,
                             rest.variance + sums.variance};
        samples++;
    }
    if (rest.bytes != shard->live_bytes || samples != shard->sample_count)
        return false;
    for (struct link *link = shard->stacks.first; link; link = link->next) {
        const struct stack *stack = LIST_ITEM(link, struct stack, link);
        if (stack->kind != STACK_HEAP)
            continue;
        rest = (struct sums){rest.bytes - stack->live.bytes, rest.weight - stack->live.weight,
                             rest.variance - stack->live.variance};
        counted += stack->samples;
    }
    return counted == samples && !rest.bytes && !rest.weight && !rest.variance;
}

bool samples_check(void)
{
    bool good = true;
    for (struct shard *shard = shards; good && shard < shards + SHARD_COUNT; shard++) {
        lock_acquire(&shard->lock);
        good = shard_check(shard) && check_sums(shard);
        lock_release(&shard->lock);
    }
    return good;
}
