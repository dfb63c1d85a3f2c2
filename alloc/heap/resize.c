#include "alloc/heap/resize.h"

#include "alloc/arena/guarded.h"
#include "alloc/arena/huge.h"
#include "alloc/arena/large.h"
#include "alloc/heap/fill.h"
#include "alloc/heap/misuse.h"
#include "alloc/heap/relief.h"
#include "alloc/pages/sparse.h"

#include <errno.h>
#include <string.h>

/* The room to give a block of `usable` bytes that is to hold `size`. One that grows by little gets
 * a sixth more, which keeps the copying linear. With its class's rounding, that is the most that
 * resize_keeps allows.
 *
 * Larger steps would outgrow that in every call. They get a half more if that makes a large block,
 * whose untouched pages cost nothing. It keeps the room for as long as it goes on growing. */
static size_t room_for(const void *block, size_t usable, size_t size)
{
    if (resize_keeps(usable, size))
        return usable;
    size_t used = live_size(block, usable), ample = size + size / 2;
    if (size <= used)
        return size;
    if (size <= usable)
        return usable;
    size_t step = size - used;
    if (step > used / 6 && step <= used / 2 && ample > SMALL_MAX && ample <= LARGE_MAX)
        return ample;
    return size - usable <= usable / 6 ? size + size / 6 : size;
}

/* Gives the span's block the usable size of the request, without a new span. */
static bool reshape(struct cache *cache, struct span *span, const struct request *request,
                    enum os_remap_mode mode)
{
    unsigned class = class_for(request->room, request->alignment);
    size_t wanted = usable_size_for(request->room, request->alignment);
    if (wanted == span_block_size(span))
        return true;
    if (!span->class)
        return wanted && !class && huge_resize(cache_arena(cache), span, wanted, mode);
    return class && !class_is_small(class) && !class_is_small(span->class) &&
           thread_role != ROLE_ABORTING && large_resize(span, class);
}

/* Returns where the block is now, or NULL if it has to be copied. */
static void *resize_span(struct cache *cache, struct span *span, void *block,
                         const struct request *request, enum os_remap_mode mode)
{
    size_t before = span_block_size(span);
    if (span_is_guarded(span) || (request->alignment && (uintptr_t)block % request->alignment))
        return NULL;
    sampling_inspect(span, block, request->caller);
    misuse_check_end(span, block, request->caller);
    if (!reshape(cache, span, request, request->alignment > os_page_size ? OS_IN_PLACE : mode))
        return NULL;
    size_t after = span_block_size(span);
    block = span->class ? block : span->run.start;
    sampling_retire(span, block);
    if (cache && after != before) {
        cache_count(&cache->direct_freed, before);
        cache_count(&cache->direct_allocated, after);
    }
    bool wants_zero = request->contents == CONTENTS_ZERO || options.zero;
    if (after > before && wants_zero && span->run.region)
        sparse_clear((char *)block + before, after - before);
    else if (after > before && !wants_zero && fill_new_with_junk())
        memset((char *)block + before, JUNK_NEW, after - before);
    return block;
}

static void *copy(struct cache *cache, void *block, size_t usable, const struct request *request,
                  enum slab_kind kind)
{
    void *moved = obtain(cache, request, kind);
    if (moved) {
        size_t kept = size_min(usable, size_min(request->room, request_extent(request)));
        if (kept <= SMALL_MAX)
            memcpy(moved, block, kept);
        else
            sparse_copy(moved, block, kept);
        release_quickly(block, request->caller);
    }
    return moved;
}

/* Whether a large block would grow to a class of which a free one is at hand. That one's pages are
 * resident. Growing in place would fault in others, and leave one more free block of that class. */
static bool has_free_block_for(struct cache *cache, const struct span *span,
                               const struct request *request)
{
    unsigned class = class_for(request->room, request->alignment);
    if (!cache || class_is_small(span->class) || class <= span->class)
        return false;
    return bin_count(&cache->bins[class]) ||
           LOAD(spares_list(&cache_arena(cache)->spares, class, SLAB_PLAIN)->count);
}

/* If `request` cannot be met, `fallback_room` is tried in place of its room. */
__attribute__((nonnull)) static void *resize(void *block, struct request request,
                                             size_t fallback_room)
{
    struct cache *cache = thread_own_cache();
    struct span *span = span_of_block(block, request.caller);
    struct choice choice = CHOICE_FOR(cache);
    sampling_begin(&choice, cache, size_min(request.size, PTRDIFF_MAX), 0);
    enum slab_kind kind = choice.thread ? SLAB_SAMPLED : SLAB_PLAIN;
    /* A sample needs a place for its tag. In such a slab, other blocks miss the fast path. */
    bool may_stay = !span_is_slab(span) || !span->tags == (kind == SLAB_PLAIN);
    void *result = NULL;
    for (;; request.room = fallback_room) {
        if (may_stay && !has_free_block_for(cache, span, &request))
            result = resize_span(cache, span, block, &request, OS_MAY_MOVE);
        if (!result)
            result = copy(cache, block, span_block_size(span), &request, kind);
        /* A mapping needs room only for what it gains. */
        if (!result && !span->run.region && request.room > span_block_size(span))
            relieve(request.room - span_block_size(span));
        if (!result) /* better to lose the sample than to fail */
            result = resize_span(cache, span, block, &request, OS_MAY_MOVE);
        if (result || request.room == fallback_room)
            break;
    }
    if (result == block && span_has_entries(span))
        live_begin(block, span->class, request_extent(&request));
    finish_sample(&choice, result == block && !may_stay ? NULL : result, &request);
    after_allocation();
    if (!result)
        errno = ENOMEM;
    return result;
}

void *resize_loosely(void *block, size_t size, void *caller)
{
    size_t usable = usable_size(block, caller);
    size_t room = room_for(block, usable, size);
    if (fill_is_on() && size <= LARGE_MAX) /* what a block gives up must come back filled */
        room = size;
    unsigned class = class_of(room);
    void *moved;
    if (usable <= SMALL_MAX && room != usable && room <= SMALL_MAX &&
        pop_counted(class, class_is_tiny(class), size, size, &moved)) {
        memcpy(moved, block, size_min(usable, size));
        release_quickly(block, caller);
        return moved;
    }
    /* When memory is short, growth does without its extra room and a shrinking block stays. */
    return resize(block, (struct request){size, room, 0, CONTENTS_ANY, SLACK_UNKNOWN, caller},
                  size_max(size, usable));
}

void *resize_exactly(void *block, const struct request *request)
{
    return resize(block, *request, request->room);
}

/* A small block cannot change its size, so nothing has happened that the observer should know. */
bool resize_in_place(void *block, const struct request *request)
{
    struct cache *cache = thread_own_cache();
    struct span *span = span_of_block(block, request->caller);
    if (span_is_slab(span) || span_is_guarded(span))
        return usable_size_for(request->room, request->alignment) == span_block_size(span);
    if (!resize_span(cache, span, block, request, OS_IN_PLACE))
        return false;
    struct choice choice = CHOICE_FOR(cache);
    sampling_begin(&choice, cache, request->size, 0);
    if (choice.thread) /* xallocx returns the usable size, with the contents intact up to there */
        sampling_finish(&choice, block, request->size, SLACK_OWNED, request->caller);
    after_allocation();
    return true;
}
