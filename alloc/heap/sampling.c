#include "alloc/heap/sampling.h"

#include "alloc/arena/guarded.h"
#include "alloc/arena/large.h"
#include "alloc/cache/thread.h"
#include "alloc/heap/budget.h"

#include <fenv.h>

/* Kept in the low bits of a tag. */
#define TAG_ARMED ((uintptr_t)1)
#define TAG_OWNS_SLACK ((uintptr_t)2)
#define TAG_FLAGS (TAG_ARMED | TAG_OWNS_SLACK)

#define HOLDING_DIRTY_LEAST (64 * MIB)

__thread bool sampling_in_hook;

static bool may_thin SAMPLE_DATA;

/* By class; 0 stands for all huge blocks. */
static bool slack_promised[CLASS_COUNT];

/* What a thread puts aside while it runs a hook. The observer computes with fractions, which must
 * not set off the program's floating-point traps. */
#ifdef __x86_64__
/* libm's calls would also save the x87 unit, which costs as much as a tenth of a sample. */
#define FLOATS_DEFAULT 0x1f80
#define FLOATS_HOLD(saved) \
    (*(saved) = __builtin_ia32_stmxcsr(), __builtin_ia32_ldmxcsr(FLOATS_DEFAULT))
#define FLOATS_RESTORE(saved) __builtin_ia32_ldmxcsr(*(saved))
typedef unsigned floats_t;
#else
#define FLOATS_HOLD feholdexcept
#define FLOATS_RESTORE fesetenv
typedef fenv_t floats_t;
#endif

struct hook {
    floats_t floats;
    bool was_in_hook;
};

INLINE struct hook hook_enter(void)
{
    struct hook hook = {.was_in_hook = sampling_in_hook};
    FLOATS_HOLD(&hook.floats);
    sampling_in_hook = true;
    return hook;
}

INLINE void hook_leave(struct hook hook)
{
    sampling_in_hook = hook.was_in_hook;
    FLOATS_RESTORE(&hook.floats);
}

/* For a request at which the countdown runs out, or which has none. */
static void offer(struct choice *choice, struct cache *cache)
{
    struct hook hook = hook_enter();
    struct observed_thread *thread = cache ? &cache->observed : choice->stand_in;
    int64_t countdown = -1, counted = (int64_t)choice->counted;
    if (!cache) {
        *thread = (struct observed_thread){0};
        countdown = observer.thread_start(thread);
    } else if (UNLIKELY(LOAD(cache->redraw))) {
        STORE(cache->redraw, false);
        turnover_distrust(cache);
        countdown = observer.thread_start(thread);
    }
    if (countdown >= counted && choice->counted < OBSERVE_ALWAYS)
        countdown -= counted;
    else if (observer.offer(thread, choice->counted, &countdown))
        choice->thread = thread;
    if (cache)
        STORE(cache->countdown, countdown);
    hook_leave(hook);
}

void sampling_begin(struct choice *choice, struct cache *cache, size_t size, unsigned class)
{
    if (!&observer && cache)
        STORE(cache->countdown, INT64_MAX);
    if (!&observer || sampling_in_hook || thread_role == ROLE_LIBRARY)
        return;
    bool may_count = cache && !LOAD(cache->redraw) && size < OBSERVE_ALWAYS;
    if (may_count && !class_is_small(class))
        size = turnover_counted(cache, class, size);
    choice->counted = size;
    int64_t countdown = may_count ? LOAD(cache->countdown) - (int64_t)size : -1;
    if (countdown >= 0)
        STORE(cache->countdown, countdown);
    else
        offer(choice, cache);
}

/* The observer's tag in what a place holds, or NULL. */
INLINE void *bare_tag(const void *kept)
{
    return (uintptr_t)kept > (uintptr_t)TAG_HELD ? (void *)((uintptr_t)kept & ~TAG_FLAGS) : NULL;
}

/* A large block is not held where the settings leave little room for unused memory. */
INLINE bool may_be_held(const struct span *span)
{
    return span->class &&
           (class_is_small(span->class) || budget_dirty_limit() >= HOLDING_DIRTY_LEAST);
}

INLINE struct observed_block observed(const struct span *span, void *block, const void *kept)
{
    size_t usable = span_block_size(span);
    return (struct observed_block){block,
                                   usable,
                                   span_is_slab(span) ? span->stride : usable,
                                   (uintptr_t)kept & TAG_OWNS_SLACK,
                                   may_be_held(span),
                                   span_is_guarded(span),
                                   false};
}

INLINE void sample(const struct choice *choice, void *block, size_t size, enum slack slack,
                   void *caller)
{
    struct span *span = map_span(block);
    __builtin_prefetch(&span->class); /* these arrive while the observer works */
    __builtin_prefetch(&span->only_tag);
    void *tag = observer.sample(choice->thread, block, size, choice->counted, caller);
    if (!tag)
        return;
    if (pages_are_huge && !span_is_slab(span)) /* a pattern could make 2 MiB resident */
        slack = SLACK_OWNED;
    char *kept = (char *)tag + (slack == SLACK_OWNED ? TAG_OWNS_SLACK : 0);
    struct observed_block whole = observed(span, block, kept);
    whole.is_blank = choice->is_blank;
    STORE(*sampling_tag(span, block), kept + (observer.arm(tag, &whole) ? TAG_ARMED : 0));
    if (span_has_entries(span)) /* the observer watches it instead */
        entry_unwatch(block);
    if (!span_is_slab(span)) {
        map_set_class(block, 0);
        span->stamp = stamp_now();
    }
}

void sampling_finish(struct choice *choice, void *block, size_t size, enum slack slack,
                     void *caller)
{
    if (!block)
        return;
    struct hook hook = hook_enter();
    sample(choice, block, size, slack, caller);
    hook_leave(hook);
}

/* Threads may ask about one block at the same time, and then store the same. */
void sampling_grant_slack(const struct span *span, const void *block)
{
    void **tag = sampling_tag(span, block), *kept = tag ? LOAD(*tag) : NULL;
    if (bare_tag(kept) && !((uintptr_t)kept & TAG_OWNS_SLACK))
        STORE(*tag, (char *)kept + TAG_OWNS_SLACK);
}

/* With pages above 4 KiB several classes have one size, and the first stands for them all. */
static bool *promise_for(size_t size)
{
    return &slack_promised[size > LARGE_MAX ? 0 : class_of(class_size(class_of(size)))];
}

void sampling_promise_slack(size_t size)
{
    if (!LOAD(*promise_for(size)))
        STORE(*promise_for(size), true);
}

void sampling_allow_thinning(bool allowed)
{
    STORE(may_thin, allowed);
}

/* realloc and alignment can put a block in a larger class than that of its size. */
bool sampling_slack_is_promised(size_t size, size_t usable)
{
    return LOAD(*promise_for(size)) || LOAD(*promise_for(usable));
}

void sampling_inspect(const struct span *span, void *block, void *caller)
{
    void **tag = sampling_tag(span, block), *kept = tag ? *tag : NULL;
    if (!((uintptr_t)kept & TAG_ARMED))
        return;
    struct observed_block whole = observed(span, block, kept);
    STORE(*tag, (char *)kept - TAG_ARMED);
    struct hook hook = hook_enter();
    observer.inspect(bare_tag(kept), &whole, caller);
    hook_leave(hook);
}

void sampling_retire(struct span *span, const void *block)
{
    void **tag = sampling_tag(span, block);
    if (!tag || !bare_tag(*tag))
        return;
    struct hook hook = hook_enter();
    observer.retire(bare_tag(*tag));
    hook_leave(hook);
    STORE(*tag, NULL);
    if (!span_is_slab(span))
        map_set_class(block, span->class);
}

SAMPLE_CODE bool sampling_free(struct span *span, void *block, void **tag, void *caller)
{
    void *kept = *tag, *bare = bare_tag(kept);
    STORE(*tag, bare ? TAG_RETIRED : NULL);
    if (!bare)
        return false;
    if (!class_is_small(span->class))
        map_set_class(block, span->class);
    if (!class_is_small(span->class) && thread_cache != &empty_cache)
        turnover_note_death(thread_cache, span->class,
                            LOAD(may_thin) ? stamp_age(span->stamp, stamp_now()) : UINT32_MAX);
    struct observed_block whole = observed(span, block, kept);
    struct hook hook = hook_enter();
    if ((uintptr_t)kept & TAG_ARMED)
        observer.inspect(bare, &whole, caller);
    bool is_held = observer.hold(bare, &whole, caller);
    observer.retire(bare);
    hook_leave(hook);
    return is_held;
}

void sampling_report_overflow(const char *block, size_t size, size_t offset, void *caller)
{
    struct hook hook = hook_enter();
    OBSERVE(overflowed, block, size, offset, caller);
    hook_leave(hook);
}

void sampling_describe(const struct span *span, size_t slot, struct misused_block *misused)
{
    const void *kept = span->tags ? LOAD(span->tags[slot]) : NULL;
    bool is_free = span_is_slab(span) ? slab_slot_is_free(span, slot) : span->state != SPAN_IN_USE;
    misused->tag = bare_tag(kept);
    misused->may_have_been_sampled = kept == TAG_HELD || (kept == TAG_RETIRED && is_free);
}

void sampling_hold(void *block)
{
    struct span *span = map_span(block);
    STORE(*sampling_tag(span, block), TAG_HELD);
    ADD(span->arena->held[span->class], 1);
}

void sampling_release(void *block)
{
    struct span *span = map_span(block);
    STORE(*sampling_tag(span, block), TAG_RETIRED);
    SUBTRACT(span->arena->held[span->class], 1);
    if (span_is_slab(span))
        class_pool_take_back(span->class, &block, 1, JUST_FREED);
    else
        large_free(span);
}
