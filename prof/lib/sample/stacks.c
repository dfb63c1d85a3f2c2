/* Holding and walking stacks. shard.h has the representation and the lock. */
#include "prof/lib/sample/stacks.h"

#include "prof/lib/sample/shard.h"

struct stack *stacks_intern(enum stack_kind kind, const uintptr_t *frames, unsigned depth)
{
    uint64_t hash = stack_hash(kind, frames, depth);
    struct shard *shard = shard_of(hash);
    lock_acquire(&shard->lock);
    struct stack *stack = shard_intern(shard, hash, kind, frames, depth);
    lock_release(&shard->lock);
    return stack;
}

void stack_hold(struct stack *stack)
{
    struct shard *shard = &shards[stack->shard];
    lock_acquire(&shard->lock);
    stack->holds++;
    lock_release(&shard->lock);
}

void stack_release(struct stack *stack)
{
    struct shard *shard = &shards[stack->shard];
    lock_acquire(&shard->lock);
    shard_release(shard, stack);
    lock_release(&shard->lock);
}

struct stack_trace stack_trace(const struct stack *stack)
{
    return (struct stack_trace){stack->id, stack->kind, stack->depth, stack->frames};
}

void stack_adjust(struct stack *stack, int64_t bytes, int64_t count)
{
    struct shard *shard = &shards[stack->shard];
    lock_acquire(&shard->lock);
    stack_catch_up(stack);
    stack->live.bytes += (uint64_t)bytes;
    stack->live.weight += (uint64_t)count * WEIGHT_ONE;
    stack->total.bytes += bytes > 0 ? (uint64_t)bytes : 0;
    stack->total.count += count > 0 ? (double)count : 0;
    lock_release(&shard->lock);
}

void stacks_open_window(void)
{
    ADD(serials.window, 1);
}

static struct window window_of(const struct stack *stack)
{
    if (stack->window_serial)
        return (struct window){stack->window_bytes, stack->window_total_bytes,
                               weight_to_count(stack->window_weight), stack->window_total_count};
    if (stack->kind != STACK_HEAP)
        return (struct window){0};
    return (struct window){stack->live.bytes, stack->total.bytes,
                           weight_to_count(stack->live.weight), stack->total.count};
}

static struct stack_view view_of(struct stack *stack)
{
    stack_catch_up(stack);
    return (struct stack_view){
        .stack = stack,
        .trace = stack_trace(stack),
        .live = sums_to_estimate(&stack->live),
        .total = stack->total,
        .peak = stack->peak,
        .samples = stack->samples,
        .born_ms = stack->live.bytes ? (uint64_t)(stack->births / stack->live.bytes) : 0,
        .window = window_of(stack),
    };
}

static void add_view(struct stack_view *sum, const struct stack_view *view)
{
    uint64_t bytes = sum->live.bytes + view->live.bytes;
    wide births = (wide)sum->born_ms * sum->live.bytes + (wide)view->born_ms * view->live.bytes;
    sum->born_ms = bytes ? (uint64_t)((births + bytes / 2) / bytes) : 0;
    estimate_add(&sum->live, view->live);
    estimate_add(&sum->total, view->total);
    estimate_add(&sum->peak, view->peak);
    sum->samples += view->samples;
    sum->window.live_bytes += view->window.live_bytes;
    sum->window.total_bytes += view->window.total_bytes;
    sum->window.live_count += view->window.live_count;
    sum->window.total_count += view->window.total_count;
}

static void add_remainders(struct shard *shard, struct stack_view *sums)
{
    for (unsigned kind = 0; kind < STACK_KIND_COUNT; kind++) {
        if (!shard->remainders[kind])
            continue;
        struct stack_view view = view_of(shard->remainders[kind]);
        add_view(&sums[kind], &view);
    }
}

/* Visits parts and wholes alike, each with only its own figures. */
static bool walk_shard(struct shard *shard, stack_visitor *visit, void *context,
                       struct stack_view *remainders)
{
    struct stack_view views[WALK_BATCH];
    bool going = true;
    lock_acquire(&shard->lock);
    shard->walks++;
    add_remainders(shard, remainders);
    for (struct link *link = shard->stacks.first; link && going;) {
        size_t count = 0;
        for (; link && count < WALK_BATCH; link = link->next) {
            views[count] = view_of(LIST_ITEM(link, struct stack, link));
            views[count++].stack->visitors++;
        }
        shard_yield(shard);
        for (size_t i = 0; i < count && going; i++)
            going = visit(&views[i], context);
        lock_acquire(&shard->lock);
        link = views[count - 1].stack->link.next;
        for (size_t i = 0; i < count; i++)
            views[i].stack->visitors--;
    }
    /* A visitor that forked finds the count cleared in the child. */
    shard->walks -= shard->walks > 0;
    lock_release(&shard->lock);
    return going;
}

struct walk {
    stack_visitor *visit;
    void *context;
};

/* No part is evicted while its whole is being visited, so each is found. */
static bool visit_whole(const struct stack_view *view, void *context)
{
    const struct walk *walk = context;
    const struct stack *whole = view->stack;
    if (whole->whole)
        return true;
    struct stack_view sum = *view;
    for (uint64_t rest = LOAD(whole->part_shards); rest; rest &= rest - 1) {
        struct shard *shard = &shards[__builtin_ctzll(rest)];
        lock_acquire(&shard->lock);
        struct stack_view part = view_of(shard_part_of(shard, whole));
        lock_release(&shard->lock);
        add_view(&sum, &part);
    }
    return walk->visit(&sum, walk->context);
}

bool stacks_walk(stack_visitor *visit, void *context)
{
    struct stack_view remainders[STACK_KIND_COUNT] = {0};
    for (unsigned i = 0; i < SHARD_COUNT; i++)
        if (!walk_shard(&shards[i], visit_whole, &(struct walk){visit, context}, remainders))
            return false;
    for (unsigned kind = 0; kind < STACK_KIND_COUNT; kind++) {
        struct stack_view *view = &remainders[kind];
        view->trace = (struct stack_trace){.id = STACK_ID_REMAINDER(kind), .kind = kind};
        if ((view->total.count > 0 || view->peak.count > 0) && !visit(view, context))
            return false;
    }
    return true;
}

static void restart_total(struct shard *shard, struct stack *stack)
{
    lock_acquire(&shard->lock);
    stack->total = sums_to_estimate(&stack->live);
    stack->window_total_bytes = stack->window_bytes;
    stack->window_total_count = weight_to_count(stack->window_weight);
    lock_release(&shard->lock);
}

/* The walk keeps the parts from being evicted meanwhile. */
static bool restart_visited(const struct stack_view *view, void *context)
{
    (void)context;
    if (!view->stack || view->trace.kind != STACK_HEAP)
        return true;
    for (uint64_t rest = LOAD(view->stack->part_shards); rest; rest &= rest - 1) {
        struct shard *shard = &shards[__builtin_ctzll(rest)];
        lock_acquire(&shard->lock);
        struct stack *part = shard_part_of(shard, view->stack);
        lock_release(&shard->lock);
        restart_total(shard, part);
    }
    restart_total(&shards[view->stack->shard], view->stack);
    return true;
}

void stacks_restart_totals(void)
{
    stacks_walk(restart_visited, NULL);
    for (struct shard *shard = shards; shard < shards + SHARD_COUNT; shard++) {
        lock_acquire(&shard->lock);
        struct stack *remainder = shard->remainders[STACK_HEAP];
        lock_release(&shard->lock);
        if (remainder)
            restart_total(shard, remainder);
    }
}

struct stacks_usage stacks_usage(void)
{
    struct stacks_usage usage = {0};
    for (struct shard *shard = shards; shard < shards + SHARD_COUNT; shard++) {
        lock_acquire(&shard->lock);
        usage.stacks += shard->stack_count - shard->part_count;
        usage.samples += shard->sample_count;
        usage.evicted += shard->added - (shard->stack_count - shard->part_count);
        usage.bytes += shard_bytes(shard);
        lock_release(&shard->lock);
    }
    return usage;
}

void stacks_visit_locks(lock_visitor *visit)
{
    for (unsigned i = 0; i < SHARD_COUNT; i++)
        visit(&shards[i].lock);
}

/* The few stacks that a vanished walk was looking at are never evicted, which does no harm. */
void stacks_fork_child(void)
{
    for (unsigned i = 0; i < SHARD_COUNT; i++)
        if (shards[i].walks)
            shards[i].walks = 0;
}
