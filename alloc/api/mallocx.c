/* jemalloc's mallocx family. The flags that choose an arena or a thread cache are hints that we
 * have no use for, since any block may be freed anywhere. */
#include "alloc/heap/heap.h"
#include "alloc/heap/resize.h"

#include <tallymalloc.h>

#define ALIGNMENT_BITS 0x3f

static size_t alignment_of(int flags)
{
    return (size_t)1 << (flags & ALIGNMENT_BITS);
}

/* The room is the whole usable size, because MALLOCX_ZERO promises to clear all of that, and
 * rallocx to keep it. */
static struct request request_for(size_t size, int flags, void *caller)
{
    heap_start();
    size_t alignment = alignment_of(flags), room = usable_size_for(size, alignment);
    return (struct request){size,        room ? room : SIZE_MAX,
                            alignment,   flags & MALLOCX_ZERO ? CONTENTS_ZERO : CONTENTS_ANY,
                            SLACK_OWNED, caller};
}

EXPORT void *mallocx(size_t size, int flags)
{
    if (!(flags & MALLOCX_ZERO))
        return allocate_aligned(size, alignment_of(flags), CALLER);
    struct request request = request_for(size, flags, CALLER);
    return allocate(&request);
}

EXPORT void *rallocx(void *block, size_t size, int flags)
{
    struct request request = request_for(size, flags, CALLER);
    return resize_exactly(block, &request);
}

/* A block that already has a size within the range is grown if it can be, and never shrunk. */
EXPORT size_t xallocx(void *block, size_t size, size_t extra, int flags)
{
    struct request most = request_for(size + size_min(extra, SIZE_MAX - size), flags, CALLER);
    struct request least = request_for(size, flags, CALLER);
    if (!resize_in_place(block, &most) && extra && usable_size_granted(block, CALLER) < size)
        resize_in_place(block, &least);
    return usable_size_granted(block, CALLER);
}

EXPORT size_t sallocx(const void *block, int flags)
{
    (void)flags;
    return usable_size_granted(block, CALLER);
}

EXPORT void dallocx(void *block, int flags)
{
    (void)flags;
    release_quickly(block, NULL);
}

EXPORT void sdallocx(void *block, size_t size, int flags)
{
    (void)size;
    (void)flags;
    release_quickly(block, NULL);
}

EXPORT size_t nallocx(size_t size, int flags)
{
    heap_start();
    size_t usable = usable_size_for(size, alignment_of(flags));
    if (usable)
        sampling_promise_slack(usable);
    return usable;
}
