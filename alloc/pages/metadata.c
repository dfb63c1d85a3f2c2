/* A pool carves items from aligned chunks, each with a header at its start. A chunk is filled
 * from the front, so its unused tail is never touched. */
#include "alloc/pages/metadata.h"

#include "alloc/pages/pages.h"

#include <string.h>

#define CHUNK_SIZE (64 * KIB)
/* One for each size that pool_index tells apart. */
#define POOL_COUNT 56

struct chunk {
    struct link link;
    struct metadata_pool *pool;
    struct region *region;
    void *free; /* items that were put back, each pointing to the next */
    size_t carved, used;
} __attribute__((aligned(CACHE_LINE)));

/* The pools behind metadata_alloc: a set for each group of CPUs. */
static struct shard {
    struct lock lock;
    uint64_t used; /* a bit for each pool that has handed something out since the last trim */
    struct metadata_pool pools[POOL_COUNT];
} __attribute__((aligned(CACHE_LINE))) shards[CPU_GROUP_LIMIT];

static struct chunk *chunk_of(const void *item)
{
    return (struct chunk *)round_down((uintptr_t)item, CHUNK_SIZE);
}

static bool chunk_is_full(const struct chunk *chunk, size_t size)
{
    return !chunk->free && chunk->carved + size > CHUNK_SIZE;
}

/* `lock`, if not NULL, is dropped while the pages are taken, since that may need the kernel. */
static struct chunk *chunk_create(struct metadata_pool *pool, struct lock *lock)
{
    struct run run;
    if (lock)
        lock_release(lock);
    bool taken = pages_take(&metadata_pages, &run, CHUNK_SIZE, CHUNK_SIZE, PAGES_ANY);
    if (lock)
        lock_acquire(lock);
    if (!taken)
        return NULL;
    struct chunk *chunk = (struct chunk *)run.start;
    *chunk = (struct chunk){.pool = pool, .region = run.region, .carved = sizeof(struct chunk)};
    list_prepend(&pool->chunks, &chunk->link);
    return chunk;
}

void *metadata_pool_take(struct metadata_pool *pool)
{
    struct chunk *chunk = LIST_ITEM(pool->chunks.first, struct chunk, link);
    if (!chunk && !(chunk = chunk_create(pool, NULL)))
        return NULL;
    void *item = chunk->free;
    if (item) {
        chunk->free = *(void **)item;
    } else {
        item = (char *)chunk + chunk->carved;
        chunk->carved += pool->size;
    }
    chunk->used++;
    if (chunk_is_full(chunk, pool->size))
        list_remove(&pool->chunks, &chunk->link);
    return item;
}

/* Releases the empty chunk, if there is one. It is kept last, so that the others fill first. */
static void metadata_pool_trim(struct metadata_pool *pool)
{
    struct chunk *chunk = LIST_ITEM(pool->chunks.last, struct chunk, link);
    if (!chunk || chunk->used)
        return;
    list_remove(&pool->chunks, &chunk->link);
    pages_put((struct run){(char *)chunk, CHUNK_SIZE, chunk->region}, stamp_now(), 0);
}

void metadata_pool_put(struct metadata_pool *pool, void *item)
{
    struct chunk *chunk = chunk_of(item);
    if (chunk_is_full(chunk, pool->size))
        list_prepend(&pool->chunks, &chunk->link);
    *(void **)item = chunk->free;
    chunk->free = item;
    if (--chunk->used || pool->chunks.last == &chunk->link)
        return;
    list_remove(&pool->chunks, &chunk->link);
    metadata_pool_trim(pool);
    list_append(&pool->chunks, &chunk->link);
}

/* Sizes step by 16 bytes up to 256, and then eight times to each doubling. */
static unsigned step_shift(size_t size)
{
    return size <= 256 ? 4 : log2_floor(size - 1) - 3;
}

static size_t pool_index(size_t size)
{
    return (step_shift(size) - 4) * 8 + ((size_max(size, 1) - 1) >> step_shift(size));
}

void *metadata_alloc(size_t size)
{
    if (size > POOL_SIZE_MAX) {
        struct run run;
        if (size > METADATA_SIZE_MAX ||
            !pages_take(&metadata_pages, &run, round_up(size, os_page_size), 0, PAGES_ANY))
            return NULL;
        pages_zero(run);
        return run.start;
    }
    struct shard *shard = &shards[cpu_group(cpu_slot())];
    struct metadata_pool *pool = &shard->pools[pool_index(size)];
    lock_acquire(&shard->lock);
    pool->size = round_up(size_max(size, 1), (size_t)1 << step_shift(size));
    shard->used |= (uint64_t)1 << pool_index(size);
    bool has_room = pool->chunks.first || chunk_create(pool, &shard->lock);
    void *item = has_room ? metadata_pool_take(pool) : NULL;
    lock_release(&shard->lock);
    return item ? memset(item, 0, size) : NULL;
}

void metadata_free(void *item, size_t size)
{
    if (!item)
        return;
    if (size > POOL_SIZE_MAX) {
        struct run run = {item, round_up(size, os_page_size), pages_metadata_region(item)};
        pages_put(run, stamp_now(), 0);
        return;
    }
    struct metadata_pool *pool = chunk_of(item)->pool;
    struct shard *shard = &shards[(size_t)((char *)pool - (char *)shards) / sizeof(*shard)];
    lock_acquire(&shard->lock);
    metadata_pool_put(pool, item);
    lock_release(&shard->lock);
}

void metadata_trim(enum trim_depth depth)
{
    for (struct shard *shard = shards; shard < shards + cpu_group_count(); shard++) {
        lock_acquire(&shard->lock);
        for (size_t index = 0; index < POOL_COUNT; index++)
            if (depth == TRIM_ALL || !(shard->used >> index & 1))
                metadata_pool_trim(&shard->pools[index]);
        shard->used = 0;
        lock_release(&shard->lock);
    }
}

void metadata_visit_locks(lock_visitor *visit)
{
    for (struct shard *shard = shards; shard < shards + cpu_group_count(); shard++)
        visit(&shard->lock);
    pages_visit_locks(&metadata_pages, visit);
}
