#include "alloc/stats/stats.h"

#include "alloc/arena/guarded.h"
#include "alloc/arena/huge.h"
#include "alloc/cache/recall.h"
#include "alloc/cache/registry.h"
#include "alloc/cache/thread.h"
#include "alloc/pages/map.h"

#include <string.h>

_Static_assert(CLASS_LIMIT == CLASS_COUNT, "the statistics have a row for each class");

uint64_t stats_decay_ticks;

/* A pass that a tick of decay disturbed is made again, but not for ever. */
#define PASSES_MOST 4

/* Blocks of one class, in one arena or in all. */
struct tally {
    uint64_t lent, cached, handed_out;
};

static enum block_kind kind_of(unsigned class)
{
    return class_is_small(class) ? KIND_SMALL : KIND_LARGE;
}

static void add_counts(struct block_counts *sum, struct block_counts part)
{
    sum->live += part.live;
    sum->nmalloc += part.nmalloc;
    sum->ndmalloc += part.ndmalloc;
}

static struct block_counts counts_of(struct tally tally, unsigned class)
{
    uint64_t live = tally.lent - size_min(tally.lent, tally.cached);
    uint64_t handed_out = size_max(tally.handed_out, live);
    return (struct block_counts){live * class_size(class), handed_out, handed_out - live};
}

static void add_pool(struct class_stats *row, struct tally *tally, struct class_pool *pool,
                     size_t span_size)
{
    lock_acquire(&pool->lock);
    tally->lent += pool->lent;
    tally->handed_out += pool->served;
    row->spans += pool->spans;
    row->slab_free += pool->spans * span_size - pool->lent * row->size;
    row->slab_clean += pool->clean_pages << os_page_shift;
    lock_release(&pool->lock);
}

/* The caller holds the lock of `spares`. */
static void add_spares(struct class_stats *row, struct tally *tally, struct spares *spares,
                       unsigned class, enum slab_kind kind)
{
    const struct spare_list *list = spares_list(spares, class, kind);
    tally->lent += list->lent;
    tally->handed_out += list->served;
    row->spans += list->lent;
    row->dirty += list->count * (class_is_small(class) ? slab_size(class, kind) : row->size);
}

/* An arena's own figures may go below zero on the way, or even stay there: the blocks in a cache
 * are put down to the arena that it last used, whichever lent them. */
static void add_tally(struct block_counts *of_arena, struct tally *total, struct tally tally,
                      unsigned class)
{
    uint64_t live = tally.lent - tally.cached;
    add_counts(of_arena, (struct block_counts){live * class_size(class), tally.handed_out,
                                               tally.handed_out - live});
    total->lent += tally.lent;
    total->cached += tally.cached;
    total->handed_out += tally.handed_out;
}

static void clamp_counts(struct block_counts *counts)
{
    counts->live = (int64_t)counts->live < 0 ? 0 : counts->live;
    counts->ndmalloc =
        (int64_t)counts->ndmalloc < 0 ? 0 : size_min(counts->ndmalloc, counts->nmalloc);
}

static void add_cache(struct heap_stats *stats, const struct cache *cache, struct tally *totals)
{
    struct block_counts *of_arena = stats->arenas[LOAD_ACQUIRE(cache->arena)->index];
    for (unsigned class = 1; class < CLASS_COUNT; class ++) {
        uint64_t state = LOAD(cache->bins[class].state);
        if (state)
            add_tally(&of_arena[kind_of(class)], &totals[class],
                      (struct tally){0, (uint16_t)state, state >> BIN_COUNT_BITS}, class);
    }
}

static void add_arena(struct heap_stats *stats, struct arena *arena, struct tally *totals)
{
    struct tally tallies[CLASS_COUNT] = {{0, 0, 0}};
    lock_acquire(&arena->spares.lock);
    for (unsigned class = 1; class < CLASS_COUNT; class ++)
        for (enum slab_kind kind = 0; kind < (class_is_small(class) ? SLAB_KIND_COUNT : 1); kind++)
            add_spares(&stats->classes[class], &tallies[class], &arena->spares, class, kind);
    lock_release(&arena->spares.lock);
    for (unsigned class = 1; class < CLASS_COUNT; class ++) {
        struct class_stats *row = &stats->classes[class];
        struct tally *tally = &tallies[class];
        tally->handed_out += registry_past_pops(arena->index, class);
        for (enum slab_kind kind = 0; class_is_small(class) && kind < SLAB_KIND_COUNT; kind++)
            add_pool(row, tally, arena_pool(arena, class, kind), slab_size(class, kind));
        /* A freed sample that the observer holds counts as what it is about to become. */
        uint64_t held = size_min(LOAD(arena->held[class]), tally->lent);
        tally->lent -= held;
        *(class_is_small(class) ? &row->slab_free : &row->dirty) += held * row->size;
        add_tally(&stats->arenas[arena->index][row->kind], &totals[class], *tally, class);
    }
    clamp_counts(&stats->arenas[arena->index][KIND_SMALL]);
    clamp_counts(&stats->arenas[arena->index][KIND_LARGE]);
}

static void add_classes(struct heap_stats *stats, const struct cache *first)
{
    struct tally totals[CLASS_COUNT] = {{0, 0, 0}};
    for (unsigned class = 1; class < CLASS_COUNT; class ++)
        stats->classes[class] =
            (struct class_stats){.size = class_size(class), .kind = kind_of(class)};
    for (const struct cache *cache = first; cache; cache = registry_next_active(cache))
        add_cache(stats, cache, totals);
    FOR_EACH_ARENA (arena)
        add_arena(stats, arena, totals);
    for (unsigned class = 1; class < CLASS_COUNT; class ++) {
        struct class_stats *row = &stats->classes[class];
        row->blocks = counts_of(totals[class], class);
        row->cached = totals[class].lent * row->size - row->blocks.live;
    }
}

/* Huge blocks belong to no arena, so they are put down to the first. */
static void add_huge(struct heap_stats *stats)
{
    struct huge_stats huge = huge_stats();
    size_t guarded = guarded_bytes();
    struct block_counts blocks = {huge.live + guarded, huge.created, huge.destroyed};
    stats->classes[0] = (struct class_stats){
        .kind = KIND_HUGE, .blocks = blocks, .spans = huge.created - huge.destroyed};
    stats->arenas[0][KIND_HUGE] = blocks;
    stats->mapped += huge.own_bytes + guarded;
}

/* The tables are sparse mappings, and count by the part that describes mapped pages. */
static void add_pages(struct heap_stats *stats, struct page_heap *heap)
{
    lock_acquire(&heap->lock);
    size_t tables = heap != &metadata_pages ? map_bytes_for(heap->mapped) : 0;
    for (const struct region *region = heap->regions; region; region = region->next)
        tables += region_table_bytes(region);
    stats->mapped += heap->mapped + tables;
    stats->metadata += tables + (heap != &metadata_pages ? 0 : heap->mapped - heap->free);
    stats->reserved += heap->reserved;
    stats->dirty += heap->dirty;
    stats->clean += heap->free - heap->dirty;
    lock_release(&heap->lock);
    stats->purges += LOAD(heap->purges);
    stats->purged_bytes += LOAD(heap->purged_bytes);
    stats->purge_failures += LOAD(heap->purge_failures);
}

/* Only the classes above 1 KiB touch this part of the page map. */
static void add_ends(struct heap_stats *stats)
{
    size_t described = 0;
    for (unsigned class = TINY_CLASS_COUNT; class < CLASS_COUNT; class ++) {
        const struct class_stats *row = &stats->classes[class];
        described += row->blocks.live + row->cached + row->slab_free + row->dirty;
    }
    stats->mapped += map_end_bytes_for(described);
    stats->metadata += map_end_bytes_for(described);
}

/* Returns false if decay moved memory meanwhile. */
static bool make_pass(struct heap_stats *stats)
{
    memset(stats, 0, sizeof(*stats));
    stats->class_count = CLASS_COUNT;
    stats->arena_count = arena_count();
    stats->decay_ticks = LOAD(stats_decay_ticks);
    stats->threads = registry_count();

    struct registry_reading reading = registry_begin_reading();
    add_classes(stats, reading.first);
    add_huge(stats);
    add_ends(stats);
    FOR_EACH_BLOCK_HEAP (heap)
        add_pages(stats, heap);
    add_pages(stats, &metadata_pages);
    recall_counts(&stats->recalls, &stats->recalled_bytes);
    return registry_end_reading(reading);
}

void stats_gather(struct heap_stats *stats)
{
    for (unsigned passes = 1; !make_pass(stats) && passes < PASSES_MOST; passes++)
        continue;
    for (const struct class_stats *row = stats->classes; row < stats->classes + CLASS_COUNT;
         row++) {
        add_counts(&stats->kinds[row->kind], row->blocks);
        stats->live += row->blocks.live;
        stats->cached += row->cached;
        stats->slab_free += row->slab_free;
        stats->slab_clean += row->slab_clean;
        stats->dirty += row->dirty;
    }
}

void stats_thread(uint64_t *allocated, uint64_t *deallocated)
{
    struct cache *cache = thread_own_cache();
    *allocated = *deallocated = 0;
    if (cache)
        cache_totals(cache, allocated, deallocated);
}
