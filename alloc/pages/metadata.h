/* Metadata: memory for the library's own structures. It lies in regions apart from the program's
 * blocks, and decays like any other memory once it is freed.
 *
 * A caller may hold any lock of its own: the locks taken here come last in the order, and the
 * allocator takes care of them across fork. */
#pragma once

#include "alloc/base/list.h"
#include "alloc/base/lock.h"

#define METADATA_SIZE_MAX (64 * GIB)

/* Zeroed memory, or NULL. It is aligned to 16 bytes, and to a cache line if `size` is
 * a multiple of one. Pages of a large item cost nothing until they are written. It takes a lock
 * that four CPUs share, or above POOL_SIZE_MAX one that all do. */
void *metadata_alloc(size_t size);
/* `size` is what was asked for. NULL is ignored. */
void metadata_free(void *item, size_t size);

/* Returns the array `items`, moved if need be to have room for `count` items of `size` bytes. If
 * memory runs out it returns NULL, and the array stays as it is. */
static inline void *metadata_reserve(void *items, size_t *capacity, size_t count, size_t size)
{
    if (items && count <= *capacity)
        return items;
    size_t larger = size_max(size_max(count, 2 * *capacity), KIB / size);
    void *moved = metadata_alloc(larger * size);
    if (!moved)
        return NULL;
    if (items)
        __builtin_memcpy(moved, items, *capacity * size);
    metadata_free(items, *capacity * size);
    *capacity = larger;
    return moved;
}

/* Items of one size, under the owner's lock. To set one up, zero it and set `size` to a multiple
 * of 8, at most POOL_SIZE_MAX. It keeps at most one empty chunk. */
struct metadata_pool {
    size_t size;
    struct list chunks; /* those with room */
};

#define POOL_SIZE_MAX (8 * KIB)

/* An item with unspecified contents, or NULL. */
void *metadata_pool_take(struct metadata_pool *pool);
void metadata_pool_put(struct metadata_pool *pool, void *item);

/* For the allocator's core. */

enum trim_depth {
    TRIM_IDLE, /* spares the pools in use, which would only take the page heap's lock again */
    TRIM_ALL
};

/* Releases the empty chunks behind metadata_alloc. */
void metadata_trim(enum trim_depth depth);
void metadata_visit_locks(lock_visitor *visit);
