/* The control names of statistics: jemalloc's under stats, and the accounting itself under tally.
 * Each reads the snapshot in its call, so there is no state and no lock here. */
#include "alloc/api/ctl_snapshot.h"
#include "alloc/api/ctl_tree.h"
#include "alloc/arena/arena.h"
#include "alloc/base/os.h"
#include "tallymalloc.h"

static size_t count_arenas(void)
{
    return arena_count();
}

static size_t count_none(void)
{
    return 0;
}

static bool means_all_arenas(size_t index)
{
    return index == MALLCTL_ARENAS_ALL || index == arena_count();
}

static bool is_all_or_created(size_t index)
{
    return means_all_arenas(index) || index == CREATED_ARENA;
}

static size_t count_classes(void)
{
    size_t count = ctl_snapshot_acquire()->class_count;
    ctl_snapshot_release();
    return count;
}

static const struct ctl_range arenas = {count_arenas, is_all_or_created};
static const struct ctl_range all_arenas = {count_none, is_all_or_created};
static const struct ctl_range classes = {count_classes, NULL};

static int read_epoch(struct ctl_call *call)
{
    /* jemalloc gives the epoch that the same call is about to begin. */
    call->number = ctl_snapshot_epoch() + call->given;
    return 0;
}

static int write_epoch(struct ctl_call *call)
{
    (void)call;
    ctl_snapshot_refresh();
    return 0;
}

static int read_heap(struct ctl_call *call)
{
    return ctl_get_field(call, call->stats);
}

static int read_arena(struct ctl_call *call)
{
    const struct heap_stats *stats = call->stats;
    if (call->index == CREATED_ARENA)
        return 0;
    return ctl_get_field(call,
                         means_all_arenas(call->index) ? stats->kinds : stats->arenas[call->index]);
}

static int read_class(struct ctl_call *call)
{
    return ctl_get_field(call, &call->stats->classes[call->index]);
}

static int read_class_kind(struct ctl_call *call)
{
    static const char *const kinds[] = {
        [KIND_SMALL] = "small", [KIND_LARGE] = "large", [KIND_HUGE] = "huge"};
    call->string = kinds[call->stats->classes[call->index].kind];
    return 0;
}

static int read_active(struct ctl_call *call)
{
    call->number = stats_active(call->stats);
    return 0;
}

static int read_resident(struct ctl_call *call)
{
    call->number = stats_resident(call->stats);
    return 0;
}

static int read_unretained(struct ctl_call *call)
{
    call->number = stats_unretained(call->stats);
    return 0;
}

static int read_active_pages(struct ctl_call *call)
{
    if (call->index != CREATED_ARENA)
        call->number = round_up(stats_active(call->stats), os_page_size) >> os_page_shift;
    return 0;
}

static int read_dirty_pages(struct ctl_call *call)
{
    if (call->index != CREATED_ARENA)
        call->number = call->stats->dirty >> os_page_shift;
    return 0;
}

#define STATISTIC (CTL_PUBLIC | CTL_SNAPSHOT)
/* What follows the type in the row of a field of the heap, of an arena or of a class. */
#define HEAP(field) STATISTIC, read_heap, .argument = offsetof(struct heap_stats, field)
#define ARENA(kind, field) \
    STATISTIC, read_arena, \
        .range = &arenas,  \
        .argument = (kind) * sizeof(struct block_counts) + offsetof(struct block_counts, field)
#define CLASS(field) \
    STATISTIC, read_class, .range = &classes, .argument = offsetof(struct class_stats, field)

static const char same_as_nmalloc[] = "The same as `nmalloc`, which counts cached blocks too.";

static const struct ctl_name names[] = {
    {"epoch", CTL_UINT64, 0, read_epoch, write_epoch,
     .help = "Writing any value refreshes the statistics that `mallctl` reads."},

    {"stats.allocated", CTL_SIZE, HEAP(live),
     .help = "Bytes that the program holds, at their usable size."},
    {"stats.active", CTL_SIZE, STATISTIC, read_active,
     .help = "Bytes that are live, cached, or free on slab pages that have not gone back."},
    {"stats.metadata", CTL_SIZE, HEAP(metadata), .help = "Bytes of the library's own structures."},
    {"stats.resident", CTL_SIZE, STATISTIC, read_resident,
     .help = "Active, dirty and metadata bytes: the most that the heap can add to the RSS."},
    {"stats.mapped", CTL_SIZE, STATISTIC, read_unretained,
     .help = "Mapped bytes, less the retained ones."},
    {"stats.retained", CTL_SIZE, HEAP(clean),
     .help = "Bytes of address space that are mapped, free and cost no memory."},

    {"stats.arenas.<i>.small.allocated", CTL_SIZE, ARENA(KIND_SMALL, live),
     .help = "Live bytes in small blocks, which lie in slabs."},
    {"stats.arenas.<i>.small.nmalloc", CTL_UINT64, ARENA(KIND_SMALL, nmalloc),
     .help = "Small blocks allocated so far."},
    {"stats.arenas.<i>.small.ndalloc", CTL_UINT64, ARENA(KIND_SMALL, ndmalloc),
     .help = "Small blocks freed so far."},
    {"stats.arenas.<i>.small.ndmalloc", CTL_UINT64, ARENA(KIND_SMALL, ndmalloc),
     .help = "The same as `ndalloc`, in Percona Server's spelling."},
    {"stats.arenas.<i>.small.nrequests", CTL_UINT64, ARENA(KIND_SMALL, nmalloc),
     .help = same_as_nmalloc},
    {"stats.arenas.<i>.large.allocated", CTL_SIZE, ARENA(KIND_LARGE, live),
     .help = "Live bytes in large blocks, which have a class and pages of their own."},
    {"stats.arenas.<i>.large.nmalloc", CTL_UINT64, ARENA(KIND_LARGE, nmalloc),
     .help = "Large blocks allocated so far."},
    {"stats.arenas.<i>.large.ndalloc", CTL_UINT64, ARENA(KIND_LARGE, ndmalloc),
     .help = "Large blocks freed so far."},
    {"stats.arenas.<i>.large.ndmalloc", CTL_UINT64, ARENA(KIND_LARGE, ndmalloc),
     .help = "The same as `ndalloc`, in Percona Server's spelling."},
    {"stats.arenas.<i>.large.nrequests", CTL_UINT64, ARENA(KIND_LARGE, nmalloc),
     .help = same_as_nmalloc},
    {"stats.arenas.<i>.huge.allocated", CTL_SIZE, ARENA(KIND_HUGE, live),
     .help = "Live bytes in huge blocks, which are too big for any class."},
    {"stats.arenas.<i>.huge.nmalloc", CTL_UINT64, ARENA(KIND_HUGE, nmalloc),
     .help = "Huge blocks allocated so far."},
    {"stats.arenas.<i>.huge.ndalloc", CTL_UINT64, ARENA(KIND_HUGE, ndmalloc),
     .help = "Huge blocks freed so far."},
    {"stats.arenas.<i>.huge.ndmalloc", CTL_UINT64, ARENA(KIND_HUGE, ndmalloc),
     .help = "The same as `ndalloc`, in Percona Server's spelling."},
    {"stats.arenas.<i>.huge.nrequests", CTL_UINT64, ARENA(KIND_HUGE, nmalloc),
     .help = "The same as `nmalloc`."},
    {"stats.arenas.<i>.pactive", CTL_SIZE, STATISTIC, read_active_pages, .range = &all_arenas,
     .help = "`stats.active` in pages. Only for all arenas together."},
    {"stats.arenas.<i>.pdirty", CTL_SIZE, STATISTIC, read_dirty_pages, .range = &all_arenas,
     .help = "`tally.heap.dirty` in pages. Only for all arenas together."},
    {"stats.arenas.<i>.pmuzzy", CTL_SIZE, CTL_PUBLIC, ctl_get, .range = &all_arenas,
     .help = "0: pages go back in one step. Only for all arenas together."},

    {"tally.heap.mapped", CTL_UINT64, HEAP(mapped),
     .help = "Bytes of the heap: the sum of the six states that follow."},
    {"tally.heap.live", CTL_UINT64, HEAP(live),
     .help = "Bytes that the program holds, at their usable size."},
    {"tally.heap.cached", CTL_UINT64, HEAP(cached), .help = "Free bytes in threads' caches."},
    {"tally.heap.slab_free", CTL_UINT64, HEAP(slab_free),
     .help = "Free bytes inside slabs that are in use."},
    {"tally.heap.dirty", CTL_UINT64, HEAP(dirty),
     .help = "Free bytes that wait for their time to go back to the kernel."},
    {"tally.heap.clean", CTL_UINT64, HEAP(clean), .help = "Free bytes that cost no memory."},
    {"tally.heap.metadata", CTL_UINT64, HEAP(metadata),
     .help = "Bytes of the library's own structures, the profiler's included."},
    {"tally.heap.slab_clean", CTL_UINT64, HEAP(slab_clean),
     .help = "The part of `slab_free` that costs no memory."},
    {"tally.heap.reserved", CTL_UINT64, HEAP(reserved),
     .help = "Bytes of address space beyond `mapped` that are not yet writable."},
    {"tally.heap.threads", CTL_UINT64, HEAP(threads), .help = "Threads that have a cache."},

    {"tally.purge.calls", CTL_UINT64, HEAP(purges),
     .help = "Times that pages were given back to the kernel."},
    {"tally.purge.bytes", CTL_UINT64, HEAP(purged_bytes), .help = "Bytes given back so far."},
    {"tally.purge.failures", CTL_UINT64, HEAP(purge_failures),
     .help = "Times that the kernel refused pages, as it does locked ones."},
    {"tally.decay.ticks", CTL_UINT64, HEAP(decay_ticks), .help = "Steps of decay so far."},
    {"tally.recall.count", CTL_UINT64, HEAP(recalls),
     .help = "Times that a thread's cache was emptied for it."},
    {"tally.recall.bytes", CTL_UINT64, HEAP(recalled_bytes),
     .help = "Bytes taken back from caches in that way."},

    {"tally.class.<i>.size", CTL_SIZE, CLASS(size),
     .help = "Usable size of a block of this class. Class 0, of size 0, holds the huge blocks."},
    {"tally.class.<i>.kind", CTL_STRING, STATISTIC, read_class_kind, .range = &classes,
     .help = "\"small\", \"large\" or \"huge\"."},
    {"tally.class.<i>.live", CTL_UINT64, CLASS(blocks.live),
     .help = "Bytes that the program holds."},
    {"tally.class.<i>.cached", CTL_UINT64, CLASS(cached), .help = "Free bytes in threads' caches."},
    {"tally.class.<i>.slab_free", CTL_UINT64, CLASS(slab_free),
     .help = "Free bytes inside slabs that are in use."},
    {"tally.class.<i>.slab_clean", CTL_UINT64, CLASS(slab_clean),
     .help = "The part of `slab_free` that costs no memory."},
    {"tally.class.<i>.dirty", CTL_UINT64, CLASS(dirty),
     .help = "Bytes in empty slabs and large blocks that arenas keep as spares."},
    {"tally.class.<i>.spans", CTL_UINT64, CLASS(spans), .help = "Slabs or large blocks in use."},
    {"tally.class.<i>.nmalloc", CTL_UINT64, CLASS(blocks.nmalloc),
     .help = "Blocks allocated so far."},
    {"tally.class.<i>.ndalloc", CTL_UINT64, CLASS(blocks.ndmalloc), .help = "Blocks freed so far."},
};

const struct ctl_table ctl_stats_table = {names, COUNT_OF(names)};
