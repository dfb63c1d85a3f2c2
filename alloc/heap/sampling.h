/* The allocator's side of observer.h: runs the countdown on slow paths, and keeps tags. No locks.
 */
#pragma once

#include "alloc/cache/cache.h"

/* What a block's place for a tag may hold instead of one. */
#define TAG_RETIRED ((void *)4) /* the block was a sample when it was last freed */
#define TAG_HELD ((void *)8)    /* it was freed, and the observer holds it */

/* Set while a hook runs on this thread. A request that it makes is served, and nothing more. */
extern HIDDEN __thread bool sampling_in_hook;

/* The outcome of counting one request down. */
struct choice {
    struct observed_thread *thread;   /* NULL unless the request is to be sampled */
    size_t counted;                   /* the bytes that were counted down for it */
    bool is_blank;                    /* the caller may set it: see observed_block */
    struct observed_thread *stand_in; /* for a thread that has no cache */
};

/* Only such a thread needs the room, and the stack of any other may be nearly full. */
#define CHOICE_FOR(cache)                                                                   \
    {                                                                                       \
        .stand_in = LIKELY(cache) ? NULL : __builtin_alloca(sizeof(struct observed_thread)) \
    }

/* Counts a request down. `cache` may be NULL. `class` is that of the block which it will take, or 0
 * if it must not be thinned. */
void sampling_begin(struct choice *choice, struct cache *cache, size_t size, unsigned class);

enum slack {
    SLACK_UNKNOWN, /* the program cannot know how much more than its request the block holds */
    SLACK_OWNED    /* it may use all of the block */
};

/* For a choice with a thread: tags `block` if it is not NULL. A small one must not lie in a plain
 * slab. */
void sampling_finish(struct choice *choice, void *block, size_t size, enum slack slack,
                     void *caller);

/* The place for the tag of a block that the program holds, or NULL in a plain slab. */
INLINE void **sampling_tag(const struct span *span, const void *block)
{
    return span->tags && span_is_slab(span) ? &span->tags[slab_slot_near(span, block)] : span->tags;
}

/* The program has learnt the usable size of this block, or that of any request for `size` bytes. */
void sampling_grant_slack(const struct span *span, const void *block);
void sampling_promise_slack(size_t size);

/* For realloc in place: has a sample checked before its block changes, and retires it afterwards.
 */
void sampling_inspect(const struct span *span, void *block, void *caller);
void sampling_retire(struct span *span, const void *block);

/* Does both for a block that is being freed, and whose `tag` holds something. Returns true if the
 * observer has taken the block, which may then be gone at any moment. */
bool sampling_free(struct span *span, void *block, void **tag, void *caller);

/* Tells the observer of a write at `offset` in a block of `size` bytes that is no sample. */
void sampling_report_overflow(const char *block, size_t size, size_t offset, void *caller);

/* Fills in what is known of the sample in that slot of the span. */
void sampling_describe(const struct span *span, size_t slot, struct misused_block *misused);

/* For the observer. */

/* Whether large requests may be thinned, as turnover.h describes. A thread stops at the next
 * large sample that it frees, or at observed_threads_redraw. */
void sampling_allow_thinning(bool allowed);
/* Whether nallocx has promised the slack of such a block to the program. */
bool sampling_slack_is_promised(size_t size, size_t usable);
/* From `observer.hold`: takes the block, which counts as free from now on. */
void sampling_hold(void *block);
/* Frees a block that was held. The caller holds no lock. */
void sampling_release(void *block);
