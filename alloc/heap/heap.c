#include "alloc/heap/heap.h"

#include "alloc/cache/registry.h"
#include "alloc/cache/thread.h"
#include "alloc/heap/background.h"
#include "alloc/heap/budget.h"
#include "alloc/heap/decay.h"

size_t heap_purge(void)
{
    OBSERVE(release_held);
    return decay_purge();
}

/* A tick applies a new setting before the call returns, and the thread then plans its next. */
static void apply_settings(void)
{
    thread_flush();
    decay_tick();
    job_wake(&decay_job);
}

void heap_set_decay_ms(int64_t ms)
{
    STORE(budget.decay_ms, ms);
    apply_settings();
}

void heap_set_dirty_max(size_t bytes)
{
    STORE(budget.dirty_max, bytes);
    apply_settings();
}

void heap_set_background_thread(bool wanted)
{
    decay_want_thread(wanted);
    if (wanted)
        background_enable(&decay_job);
    else
        background_note_no_decay();
}

void heap_set_memory_limit(size_t bytes)
{
    if (LOAD(budget.memory_limit) == bytes)
        return;
    STORE(budget.memory_limit, bytes);
    decay_tick_soon();
}

void heap_set_pressure(bool near_limit)
{
    if (LOAD(budget.pressure) == near_limit)
        return;
    STORE(budget.pressure, near_limit);
    decay_tick_soon();
}

void heap_alarm_after(size_t bytes, void (*ring)(void))
{
    pages_set_alarm(bytes, ring);
}

bool heap_thread_cache_enabled(void)
{
    struct cache *cache = thread_own_cache();
    return cache && cache->enabled;
}

void heap_thread_set_cache_enabled(bool enabled)
{
    struct cache *cache = thread_own_cache();
    if (cache)
        cache->enabled = enabled;
    if (!enabled)
        thread_flush();
}

unsigned heap_thread_arena(void)
{
    return cache_arena(thread_own_cache())->index;
}

void heap_thread_set_arena(unsigned index)
{
    struct cache *cache = thread_own_cache();
    if (!cache)
        return;
    STORE_RELEASE(cache->arena, arena_get(index % arena_count()));
    cache->pinned = true;
}

/* The decay lock keeps purges away, during which pages are in neither state. */
bool heap_check(void)
{
    lock_acquire(&decay_lock);
    lock_acquire(&registry_walk_lock);
    bool sound = pages_check(&metadata_pages);
    FOR_EACH_BLOCK_HEAP (heap)
        sound &= pages_check(heap);
    FOR_EACH_ARENA (arena)
        sound &= class_pools_check(arena) && spares_check(&arena->spares);
    for (struct cache *cache = registry_first(); cache; cache = registry_next(cache)) {
        lock_acquire(&cache->lock);
        sound &= cache_check(cache);
        lock_release(&cache->lock);
    }
    lock_release(&registry_walk_lock);
    lock_release(&decay_lock);
    return sound;
}
