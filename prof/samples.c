/* Adding, retiring and walking samples. shard.h has the representation and the lock. */
#include "prof/samples.h"

#include "prof/shard.h"
#include "prof/watermark.h"

/* What a sample adds to its stack. Nothing here is rounded in floating point, so the answer is the
 * same on any thread, whatever its rounding mode.
 *
 * A block of s bytes that was sampled with weight w has the variance estimate s^2 w (w - 1). */
static struct sums sums_of(const struct sample_facts *facts)
{
    uint64_t weight = (uint64_t)(int64_t)(facts->weight * (double)WEIGHT_ONE);
    uint64_t bytes = (uint64_t)(((wide)facts->size * weight + WEIGHT_ONE / 2) >> WEIGHT_BITS);
    return (struct sums){bytes, weight, (wide)bytes * (bytes - facts->size)};
}

/* Returns whether this made a mark. */
static bool change_live_bytes(struct shard *shard, uint64_t change)
{
    shard->live_bytes += change;
    int64_t drift = watermark_drift(shard->live_bytes, &shard->published_bytes);
    return drift && watermark_publish(drift);
}

/* Enters a sample whose stack is held for it. Returns whether this made a mark. */
static bool enter(struct shard *shard, struct sample *sample)
{
    struct stack *stack = sample->stack;
    struct sums sums = sums_of(&sample->facts);
    struct estimate estimate = sums_to_estimate(&sums);
    stack_catch_up(stack);
    stack->samples++;
    stack->live.bytes += sums.bytes;
    stack->live.weight += sums.weight;
    stack->live.variance += sums.variance;
    stack->births += (wide)sums.bytes * sample->facts.born_ms;
    estimate_add(&stack->total, estimate);

    sample->window_serial = (uint32_t)stack->window_serial;
    stack->window_bytes += sums.bytes;
    stack->window_weight += sums.weight;
    stack->window_total_bytes += sums.bytes;
    stack->window_total_count += estimate.count;

    list_prepend(&shard->samples, &sample->link);
    shard->sample_count++;
    return change_live_bytes(shard, sums.bytes);
}

/* Undoes `enter`, but for the totals. Returns the sample's bytes. */
static uint64_t withdraw(struct shard *shard, struct sample *sample)
{
    struct stack *stack = sample->stack;
    struct sums sums = sums_of(&sample->facts);
    stack_catch_up(stack);
    stack->samples--;
    stack->live.bytes -= sums.bytes;
    stack->live.weight -= sums.weight;
    stack->live.variance -= sums.variance;
    stack->births -= (wide)sums.bytes * sample->facts.born_ms;
    if (sample->window_serial == (uint32_t)stack->window_serial) {
        stack->window_bytes -= sums.bytes;
        stack->window_weight -= sums.weight;
    }

    list_remove(&shard->samples, &sample->link);
    shard->sample_count--;
    sample->stack = NULL;
    change_live_bytes(shard, -sums.bytes);
    shard_release(shard, stack);
    return sums.bytes;
}

static struct sample *take_record(struct shard *shard)
{
    shard->pool.size = sizeof(struct sample);
    return pool_take(&shard->pool);
}

struct sample *samples_add(const struct sample_facts *facts, const uintptr_t *frames,
                           unsigned depth)
{
    uint64_t hash = stack_hash(STACK_HEAP, frames, depth);
    struct shard *shard = shard_of(hash);
    bool marked = false;
    lock_acquire(&shard->lock);
    struct sample *sample = take_record(shard);
    struct stack *stack = sample ? shard_intern(shard, hash, STACK_HEAP, frames, depth) : NULL;
    if (LIKELY(stack)) {
        sample->stack = stack;
        sample->facts = *facts;
        sample->shard = (uint32_t)(shard - shards);
        marked = enter(shard, sample);
    } else if (sample) {
        pool_put(&shard->pool, sample);
        sample = NULL;
    }
    lock_release(&shard->lock);
    if (marked)
        watermark_notify();
    return sample;
}

uint64_t samples_retire(struct sample *sample)
{
    struct shard *shard = &shards[sample->shard];
    lock_acquire(&shard->lock);
    uint64_t bytes = sample->stack ? withdraw(shard, sample) : 0;
    pool_put(&shard->pool, sample);
    lock_release(&shard->lock);
    return bytes;
}

/* A cursor is a record in a shard's list that keeps a walk's place while the lock is free. It is
 * not on the walker's stack, because a forked child keeps the list and loses the walker. */
static struct sample *cursor_open(struct shard *shard)
{
    struct sample *cursor = take_record(shard);
    if (cursor) {
        cursor->stack = NULL;
        list_prepend(&shard->samples, &cursor->link);
    }
    return cursor;
}

static void cursor_close(struct shard *shard, struct sample *cursor)
{
    list_remove(&shard->samples, &cursor->link);
    pool_put(&shard->pool, cursor);
}

/* Moves past at most WALK_BATCH samples, and stores them. Returns how many. */
static size_t cursor_advance(struct shard *shard, struct sample *cursor, struct sample **batch)
{
    size_t count = 0;
    for (struct link *link = cursor->link.next; link && count < WALK_BATCH; link = link->next) {
        batch[count] = LIST_ITEM(link, struct sample, link);
        count += batch[count]->stack != NULL;
    }
    if (count) {
        list_remove(&shard->samples, &cursor->link);
        list_insert(&shard->samples, &batch[count - 1]->link, &cursor->link);
    }
    return count;
}

/* Is called with the shard's lock held, lets go of it for a while, and returns with it held. */
typedef bool batch_handler(struct shard *shard, struct sample **batch, size_t count, void *context);

static bool for_each_batch(batch_handler *handle, void *context)
{
    bool going = true;
    for (struct shard *shard = shards; going && shard < shards + SHARD_COUNT; shard++) {
        lock_acquire(&shard->lock);
        struct sample *cursor = shard->sample_count ? cursor_open(shard) : NULL;
        going = cursor || !shard->sample_count;
        if (cursor) {
            struct sample *batch[WALK_BATCH];
            for (size_t count; going && (count = cursor_advance(shard, cursor, batch));)
                going = handle(shard, batch, count, context);
            cursor_close(shard, cursor);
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
    watermark_restart();
    return whole;
}

bool shard_check_samples(struct shard *shard)
{
    struct sums rest = {0};
    uint64_t samples = 0, counted = 0;
    for (struct link *link = shard->samples.first; link; link = link->next) {
        const struct sample *sample = LIST_ITEM(link, struct sample, link);
        if (!sample->stack)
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
