/* The malloc family, with glibc's behaviour in every corner. */
#include "alloc/heap/background.h"
#include "alloc/heap/heap.h"
#include "alloc/heap/resize.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

/* Each fast path starts a cache line, so that it spans as few as it can. */
#define HOT __attribute__((aligned(CACHE_LINE)))

EXPORT HOT void *malloc(size_t size)
{
    void *block;
    return LIKELY(allocate_quickly(size, &block)) ? block : allocate_slowly(size, CALLER);
}

EXPORT HOT void free(void *block)
{
    release_quickly(block, NULL);
}

/* Too big for any block if the product overflows. */
INLINE size_t product(size_t count, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

static NOINLINE void *calloc_slowly(size_t size, void *caller)
{
    return allocate(&(struct request){size, size, 0, CONTENTS_ZERO, SLACK_UNKNOWN, caller});
}

/* pthread_create calls calloc, which is how we learn of a second thread that never allocates. */
EXPORT void *calloc(size_t count, size_t size)
{
    size_t bytes = product(count, size);
    void *block;
    if (UNLIKELY(background_may_be_due() || bytes > SMALL_MAX) || !allocate_quickly(bytes, &block))
        return calloc_slowly(bytes, CALLER);
    return memset(block, 0, bytes);
}

static NOINLINE void *realloc_slowly(void *block, size_t size, void *caller)
{
    if (!block)
        return allocate_quickly(size, &block) ? block : allocate_slowly(size, caller);
    if (size)
        return resize_loosely(block, size, caller);
    release_quickly(block, caller);
    return NULL;
}

INLINE void *reallocate(void *block, size_t size, void *caller)
{
    return resize_quickly(block, size) ? block : realloc_slowly(block, size, caller);
}

EXPORT HOT void *realloc(void *block, size_t size)
{
    return reallocate(block, size, CALLER);
}

EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
    return reallocate(block, product(count, size), CALLER);
}

/* Any alignment is rounded up to a power of two. */
static void *allocate_rounded(size_t alignment, size_t size, void *caller)
{
    if (alignment > SIZE_MAX / 2 + 1) {
        errno = EINVAL;
        return NULL;
    }
    return allocate_aligned(size, alignment > 1 ? (size_t)2 << log2_floor(alignment - 1) : 0,
                            caller);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    return allocate_rounded(alignment, size, CALLER);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    return allocate_rounded(alignment, size, CALLER);
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size)
{
    if (alignment < sizeof(void *) || (alignment & (alignment - 1)))
        return EINVAL;
    void *block = allocate_aligned(size, alignment, CALLER);
    if (!block)
        return ENOMEM;
    *result = block;
    return 0;
}

EXPORT void *valloc(size_t size)
{
    heap_start();
    return allocate_aligned(size, os_page_size, CALLER);
}

EXPORT void *pvalloc(size_t size)
{
    heap_start();
    return allocate_aligned(size > PTRDIFF_MAX ? size : round_up(size, os_page_size), os_page_size,
                            CALLER);
}

EXPORT size_t malloc_usable_size(void *block)
{
    return block ? usable_size_granted(block, CALLER) : 0;
}

/* Callers get sizes wrong, and a sampled block must not reach a bin, so these ignore the size. */
EXPORT void free_sized(void *block, size_t size)
{
    (void)size;
    release_quickly(block, NULL);
}

EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment;
    (void)size;
    release_quickly(block, NULL);
}

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmissing-attributes"
#endif
#define ALSO(name, target) extern EXPORT __typeof__(target)(name) __attribute__((alias(#target)))

ALSO(cfree, free);
ALSO(__libc_malloc, malloc);
ALSO(__libc_calloc, calloc);
ALSO(__libc_realloc, realloc);
ALSO(__libc_free, free);
ALSO(__libc_memalign, memalign);
ALSO(__libc_valloc, valloc);
ALSO(__libc_pvalloc, pvalloc);
