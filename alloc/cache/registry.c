#include "alloc/cache/registry.h"

#include "alloc/options/options.h"
#include "alloc/pages/metadata.h"

#include <string.h>

/* Threads that ended unseen are also looked for whenever the registry has doubled, plus this many.
 */
#define REAP_MARGIN 64

/* A reap stops asking the kernel once it has found so many threads alive, which takes about 0.1 ms.
 * Those that have ended do not count, so the last thread's end is always noticed. */
#define LIVING_PER_REAP 128

struct lock registry_walk_lock;

static struct lock front_lock;
static struct list caches;
static size_t owned, reap_at = REAP_MARGIN;

/* Fork does not take this one. It comes before the walk lock. */
static struct lock reading_lock;

/* Under the walk lock. */
static struct list active;
static struct cache *next_to_ask; /* or NULL for the first */
static unsigned readers;          /* two, if a fork handler reads beside another thread */
static bool is_untidy;            /* a reader kept something from being removed */
static bool has_orphans;
static uint64_t changes;
static uint64_t past_pops[ARENA_LIMIT][CLASS_COUNT];

struct cache *registry_first(void)
{
    lock_acquire(&front_lock);
    struct cache *first = LIST_ITEM(caches.first, struct cache, link);
    lock_release(&front_lock);
    return first;
}

struct cache *registry_first_active(void)
{
    struct cache *woken = LOAD(caches_woken);
    if (woken)
        woken = __atomic_exchange_n(&caches_woken, NULL, __ATOMIC_ACQUIRE);
    for (; woken; woken = woken->next_woken)
        list_prepend(&active, &woken->active_link);
    return LIST_ITEM(active.first, struct cache, active_link);
}

/* The cache has no bins, and is on the list. The caller holds its lock too, and there is no reader.
 */
static void deactivate(struct cache *cache)
{
    uint64_t *past = past_pops[LOAD_ACQUIRE(cache->arena)->index];
    for (unsigned class = 1; class < COUNT_OF(cache->bins); class ++) {
        uint64_t pops = cache->bins[class].state >> BIN_COUNT_BITS;
        if (pops) {
            past[class] += pops;
            cache->popped_before += pops * class_size(class);
            CACHE_STORE(cache->bins[class].state, 0);
        }
    }
    memset(cache->used_bins, 0, sizeof(cache->used_bins));
    list_remove(&active, &cache->active_link);
    cache->active = false;
}

static void remove_cache(struct cache *cache)
{
    if (next_to_ask == cache)
        next_to_ask = registry_next(cache);
    lock_acquire(&front_lock);
    list_remove(&caches, &cache->link);
    lock_release(&front_lock);
    metadata_free(cache, sizeof(*cache));
}

/* Takes an active cache off that list if it has no bins, and off both if its thread has ended. */
static void settle(struct cache *cache)
{
    if (LOAD(cache->room) || !lock_try(&cache->lock))
        return;
    bool ended = LOAD(cache->life) == CACHE_ENDED;
    if (!cache->room)
        deactivate(cache);
    lock_release(&cache->lock);
    if (ended)
        remove_cache(cache);
}

static void tidy(void)
{
    is_untidy = readers != 0;
    for (struct cache *cache = registry_first_active(), *next; cache && !readers; cache = next) {
        next = registry_next_active(cache);
        settle(cache);
    }
}

/* Empties a cache for good. It is left active, so that `tidy` finds it. */
static void end(struct cache *cache)
{
    lock_acquire(&cache->lock);
    cache_drain(cache);
    cache_activate(cache);
    STORE(cache->life, CACHE_ENDED);
    lock_release(&cache->lock);
}

/* A thread that first allocates after its destructors have run never calls registry_leave. */
static void find_ended(void)
{
    struct cache *cache = next_to_ask ? next_to_ask : registry_first(), *start = cache;
    for (unsigned living = LIVING_PER_REAP; cache && living;) {
        if (LOAD(cache->life) == CACHE_OWNED && os_thread_exists(cache->thread_id)) {
            living--;
        } else if (LOAD(cache->life) == CACHE_OWNED) {
            end(cache);
            __atomic_sub_fetch(&owned, 1, __ATOMIC_SEQ_CST);
        }
        cache = cache->link.next ? registry_next(cache) : registry_first();
        if (cache == start)
            break;
    }
    next_to_ask = cache;
}

struct cache *registry_join(void)
{
    int thread_id = os_process_is_adopted() ? os_thread_id() : 0;
    if (registry_count() >= LOAD(reap_at) && !lock_depth && lock_try(&registry_walk_lock)) {
        registry_reap(REAP_UNSEEN);
        lock_release(&registry_walk_lock);
    }
    struct cache *cache = metadata_alloc(sizeof(*cache));
    if (!cache)
        return NULL;
    cache->arena = arena_here();
    cache->enabled = options.tcache;
    cache->thread_id = thread_id;
    lock_acquire(&front_lock);
    list_prepend(&caches, &cache->link);
    lock_release(&front_lock);
    __atomic_add_fetch(&owned, 1, __ATOMIC_SEQ_CST);
    return cache;
}

size_t registry_count(void)
{
    return __atomic_load_n(&owned, __ATOMIC_SEQ_CST);
}

/* Once the cache has ended, whoever holds the walk lock may remove it. */
void registry_leave(struct cache *cache)
{
    lock_acquire(&cache->lock);
    cache_drain(cache);
    lock_release(&cache->lock);
    bool walks = lock_try(&registry_walk_lock);
    end(cache);
    if (walks) {
        is_untidy |= readers != 0;
        if (!readers && registry_first_active())
            settle(cache);
        lock_release(&registry_walk_lock);
    }
    __atomic_sub_fetch(&owned, 1, __ATOMIC_SEQ_CST);
}

void registry_reap(enum reap_depth depth)
{
    for (struct cache *cache = has_orphans ? registry_first() : NULL; cache;
         cache = registry_next(cache))
        if (LOAD(cache->life) == CACHE_ORPHANED)
            end(cache);
    has_orphans = false;
    if (depth == REAP_UNSEEN) {
        find_ended();
        STORE(reap_at, 2 * registry_count() + REAP_MARGIN);
    }
    tidy();
}

void registry_note_change(void)
{
    changes++;
}

struct registry_reading registry_begin_reading(void)
{
    lock_acquire(&reading_lock);
    lock_acquire(&registry_walk_lock);
    readers++;
    struct registry_reading reading = {registry_first_active(), changes};
    lock_release(&registry_walk_lock);
    return reading;
}

bool registry_end_reading(struct registry_reading reading)
{
    lock_acquire(&registry_walk_lock);
    bool undisturbed = changes == reading.changes;
    readers--;
    if (is_untidy)
        tidy();
    lock_release(&registry_walk_lock);
    lock_release(&reading_lock);
    return undisturbed;
}

uint64_t registry_past_pops(unsigned arena, unsigned class)
{
    return past_pops[arena][class];
}

void registry_fork_child(struct cache *own)
{
    for (struct cache *cache = registry_first(); cache; cache = registry_next(cache))
        if (cache != own && cache->life == CACHE_OWNED)
            cache->life = CACHE_ORPHANED;
    has_orphans = true;
    readers = 0;
    reading_lock = (struct lock){0};
    owned = own != NULL;
    if (own)
        own->thread_id = os_thread_id();
}

void registry_visit_locks(lock_visitor *visit)
{
    visit(&registry_walk_lock);
    visit(&front_lock);
}

void registry_visit_cache_locks(lock_visitor *visit)
{
    for (struct link *link = caches.first; link; link = link->next)
        visit(&LIST_ITEM(link, struct cache, link)->lock);
}
