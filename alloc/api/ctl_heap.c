/* The control names that describe, set or act on the allocator. It keeps no state: arenas share
 * their page heaps, so a name of one arena acts on the whole. */
#include "alloc/api/ctl_tree.h"
#include "alloc/arena/arena.h"
#include "alloc/base/log.h"
#include "alloc/base/observer.h"
#include "alloc/base/os.h"
#include "alloc/cache/recall.h"
#include "alloc/cache/thread.h"
#include "alloc/heap/budget.h"
#include "alloc/heap/decay.h"
#include "alloc/heap/heap.h"
#include "alloc/options/options.h"
#include "alloc/stats/stats.h"
#include "tallymalloc.h"

#include <errno.h>

/* The published gdb recipes purge arenas 0 to 2 without asking how many there are. */
#define RECIPE_ARENAS 3

static size_t count_arenas(void)
{
    return arena_count();
}

static bool is_further_arena(size_t index)
{
    return index == MALLCTL_ARENAS_ALL || index == arena_count() || index < RECIPE_ARENAS ||
           index == CREATED_ARENA;
}

static const struct ctl_range arenas = {count_arenas, is_further_arena};

static int read_version(struct ctl_call *call)
{
    call->string = "tallymalloc " TALLY_VERSION;
    return 0;
}

static int read_has_profiler(struct ctl_call *call)
{
    call->flag = &observer != NULL;
    return 0;
}

static int check_decay_ms(struct ctl_call *call)
{
    return call->integer < -1 ? EFAULT : 0;
}

static int write_decay_ms(struct ctl_call *call)
{
    int error = check_decay_ms(call);
    if (!error)
        heap_set_decay_ms(call->integer);
    return error;
}

static int purge(struct ctl_call *call)
{
    call->number = heap_purge();
    return 0;
}

static int decay(struct ctl_call *call)
{
    (void)call;
    decay_tick();
    return 0;
}

static int read_created_arena(struct ctl_call *call)
{
    call->number = CREATED_ARENA;
    return 0;
}

static int refuse(struct ctl_call *call)
{
    return (int)call->name->argument;
}

static int read_thread_bytes(struct ctl_call *call)
{
    uint64_t bytes[2];
    stats_thread(&bytes[0], &bytes[1]);
    call->number = bytes[call->name->argument];
    return 0;
}

static int read_thread_arena(struct ctl_call *call)
{
    call->number = heap_thread_arena();
    return 0;
}

static int write_thread_arena(struct ctl_call *call)
{
    if (call->number >= arena_count())
        return EFAULT;
    heap_thread_set_arena((unsigned)call->number);
    return 0;
}

static int flush_cache(struct ctl_call *call)
{
    (void)call;
    thread_flush();
    return 0;
}

static int read_warnings(struct ctl_call *call)
{
    log_add_warnings(call->text);
    return 0;
}

static int read_options(struct ctl_call *call)
{
    options_add_report(call->text);
    return 0;
}

#define SETTING (CTL_PUBLIC | CTL_MILLISECONDS)

static const struct ctl_name names[] = {
    {"version", CTL_STRING, CTL_PUBLIC, read_version, .help = "The library's name and version."},
    {"background_thread", CTL_BOOL, CTL_PUBLIC, ctl_get, ctl_set, .get_flag = decay_wants_thread,
     .set_flag = heap_set_background_thread,
     .help = "Whether a thread is wanted to return unused memory."},

    {"config.prof", CTL_BOOL, CTL_PUBLIC, read_has_profiler,
     .help = "Whether the heap profiler is built in."},
    {"config.stats", CTL_BOOL, CTL_PUBLIC, ctl_get, .argument = true,
     .help = "True: statistics are always kept."},
    {"config.debug", CTL_BOOL, CTL_PUBLIC, ctl_get, .help = "False: there is no debugging build."},
    {"config.fill", CTL_BOOL, CTL_PUBLIC, ctl_get, .argument = true,
     .help = "True: the options `junk` and `zero` take effect."},

    {"opt.abort", CTL_BOOL, CTL_PUBLIC, ctl_get, .help = "False: a warning never aborts."},
    {"opt.retain", CTL_BOOL, CTL_PUBLIC, ctl_get, .argument = true,
     .help = "True: purged pages keep their address space."},
    {"opt.muzzy_decay_ms", CTL_SSIZE, CTL_PUBLIC, ctl_get, .help = "0: pages go back in one step."},

    {"arenas.narenas", CTL_UNSIGNED, CTL_PUBLIC, ctl_get, .get_number = count_arenas,
     .help = "Number of arenas."},
    {"arenas.page", CTL_SIZE, CTL_PUBLIC, ctl_get, .variable = &os_page_size,
     .help = "The kernel's page size."},
    {"arenas.quantum", CTL_SIZE, CTL_PUBLIC, ctl_get, .argument = QUANTUM,
     .help = "Alignment of every block."},
    {"arenas.dirty_decay_ms", CTL_SSIZE, SETTING, ctl_get, write_decay_ms,
     .variable = &budget.decay_ms, .help = "The `dirty_decay_ms` in force, for all arenas."},
    {"arenas.muzzy_decay_ms", CTL_SSIZE, SETTING, ctl_get, check_decay_ms,
     .help = "0. Setting it has no effect."},
    {"arenas.create", CTL_UNSIGNED, CTL_LOCAL | CTL_READ_ACTS, read_created_arena, refuse,
     .argument = EAGAIN,
     .help = "4094, whose blocks go to the usual arenas and whose statistics are 0. With hooks it "
             "fails."},
    {"arenas.nbins", CTL_UNSIGNED, CTL_PUBLIC, ctl_get,
     .help = "0: there are no statistics by bin. See `tally.class.<i>`."},

    {"arena.<i>.purge", CTL_ACTION, 0, NULL, purge, .range = &arenas,
     .help = "Returns all that can be returned, from all arenas and all threads' caches."},
    {"arena.<i>.decay", CTL_ACTION, 0, NULL, decay, .range = &arenas,
     .help = "Returns the unused pages whose time is up."},
    {"arena.<i>.dirty_decay_ms", CTL_SSIZE, SETTING, ctl_get, write_decay_ms, .range = &arenas,
     .variable = &budget.decay_ms, .help = "The same setting as `arenas.dirty_decay_ms`."},
    {"arena.<i>.muzzy_decay_ms", CTL_SSIZE, SETTING, ctl_get, check_decay_ms, .range = &arenas,
     .help = "0. Setting it has no effect."},
    {"arena.<i>.extent_hooks", CTL_POINTER, CTL_LOCAL, refuse, refuse, .argument = EFAULT,
     .range = &arenas, .help = "Fails with EFAULT: arenas have no hooks."},
    {"arena.<i>.destroy", CTL_ACTION, CTL_LOCAL, NULL, refuse, .argument = EFAULT, .range = &arenas,
     .help = "Fails with EFAULT: the arenas are fixed."},

    {"thread.allocated", CTL_UINT64, CTL_LOCAL, read_thread_bytes, .argument = 0,
     .help = "Usable bytes that the calling thread has allocated so far."},
    {"thread.deallocated", CTL_UINT64, CTL_LOCAL, read_thread_bytes, .argument = 1,
     .help = "Usable bytes that the calling thread has freed so far."},
    {"thread.arena", CTL_UNSIGNED, CTL_LOCAL, read_thread_arena, write_thread_arena,
     .help = "The calling thread's arena."},
    {"thread.tcache.enabled", CTL_BOOL, CTL_LOCAL, ctl_get, ctl_set,
     .get_flag = heap_thread_cache_enabled, .set_flag = heap_thread_set_cache_enabled,
     .help = "Whether the calling thread caches freed blocks."},
    {"thread.tcache.flush", CTL_ACTION, CTL_LOCAL, NULL, flush_cache,
     .help = "Empties the calling thread's cache."},
    {"thread.idle", CTL_ACTION, CTL_LOCAL, NULL, flush_cache,
     .help = "Empties the calling thread's cache, before a long sleep."},

    {"tcache.create", CTL_UNSIGNED, CTL_LOCAL, ctl_get,
     .help = "0, an id for `MALLOCX_TCACHE` that stands for the calling thread's own cache."},
    {"tcache.flush", CTL_UNSIGNED, CTL_LOCAL, NULL, flush_cache,
     .help = "Empties the calling thread's cache, whatever the id."},
    {"tcache.destroy", CTL_UNSIGNED, CTL_LOCAL, NULL, flush_cache,
     .help = "The same as `tcache.flush`."},

    {"tally.options", CTL_TEXT, CTL_PUBLIC, read_options,
     .help =
         "Each key that was set, one a line: key, value, source and effect, with tabs between."},
    {"tally.warnings", CTL_TEXT, 0, read_warnings,
     .help = "The warnings so far, one a line: the first 24 and the latest 24."},
    {"tally.warning_count", CTL_UINT64, CTL_PUBLIC, ctl_get, .get_number = log_warning_count,
     .help = "Number of warnings so far."},
    {"tally.dirty_max", CTL_SIZE, CTL_PUBLIC, ctl_get, ctl_set, .variable = &budget.dirty_max,
     .set_number = heap_set_dirty_max, .help = "The `dirty_max` in force."},
    {"tally.purge.now", CTL_UINT64, CTL_READ_ACTS, purge,
     .help = "Reading it purges as `arena.<i>.purge` does, and gives the bytes returned."},
    {"tally.decay.thread_running", CTL_BOOL, CTL_PUBLIC, ctl_get, .get_flag = decay_has_thread,
     .help = "Whether a thread returns unused memory now. If not, allocation slow paths do."},
    {"tally.recall.available", CTL_BOOL, CTL_PUBLIC, ctl_get, .get_flag = recall_possible,
     .help = "Whether sleeping threads' caches can be emptied, which needs `membarrier`."},
};

const struct ctl_table ctl_heap_table = {names, COUNT_OF(names)};
