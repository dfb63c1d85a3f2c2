/* The profiler's control names. As in jemalloc, those that would change or write something do not
 * exist without the option `prof`. The handlers take no lock of their own. */
#include "prof/lib/observer/names.h"

#include "alloc/base/log.h"
#include "alloc/base/os.h"
#include "prof/lib/dump/schedule.h"
#include "prof/lib/sample/peak.h"
#include "prof/lib/sample/sampler.h"

#include <errno.h>

/* A mean interval must fit the countdown. */
#define LG_SAMPLE_MAX 62

#define SWITCHES_ALL_LOGGED 20
#define SWITCH_LOG_GAP_MS 60000

static int write_active(struct ctl_call *call)
{
    sampler_set_active(call->flag);
    return call->flag && !options.prof ? ENOENT : 0;
}

/* Any SQL user can switch sampling, and so hide a runaway from the guard. The log keeps a trace,
 * but a loop must not fill the disk: after the first lines, it takes one a minute. */
static void log_sql_switch(bool active)
{
    static uint64_t switches, next_ms;
    uint64_t count = __atomic_add_fetch(&switches, 1, __ATOMIC_RELAXED), now = os_now_ms();
    if (count > SWITCHES_ALL_LOGGED && now < LOAD(next_ms))
        return;
    STORE(next_ms, now + SWITCH_LOG_GAP_MS);
    log_print("tallymalloc: sampling was switched %s from SQL (switch number %llu). The option "
              "sql_switch:false refuses this.",
              active ? "on" : "off", (unsigned long long)count);
}

static int write_sql_active(struct ctl_call *call)
{
    bool changes = options.prof && call->flag != sampler_is_wanted();
    if (changes && !options.sql_switch)
        return EPERM;
    if (changes)
        log_sql_switch(call->flag);
    return write_active(call);
}

static int read_thread_active_init(struct ctl_call *call)
{
    call->flag = options.prof && sampler_thread_active_init();
    return 0;
}

static int dump_now(const char *path, bool capped, struct text *name)
{
    if (!options.prof)
        return ENOENT;
    if (!path && !dump_has_prefix(DUMP_MANUAL))
        return EFAULT;
    return dump_write(&(struct dump_order){.kind = DUMP_MANUAL,
                                           .request = heap_request_jemalloc(),
                                           .capped = capped,
                                           .path = path,
                                           .name = name});
}

static int write_dump(struct ctl_call *call)
{
    return dump_now(call->given ? call->string : NULL, false, NULL);
}

static int read_capped_dump(struct ctl_call *call)
{
    return dump_now(NULL, true, call->text);
}

static int write_prefix(struct ctl_call *call)
{
    return dump_set_prefix(DUMP_MANUAL, call->string ? call->string : "") ? 0 : EFAULT;
}

static int write_reset(struct ctl_call *call)
{
    if (call->given)
        sampler_set_rate((unsigned)size_min(call->number, LG_SAMPLE_MAX));
    return sampler_reset() ? 0 : ENOMEM;
}

static int read_lg_sample(struct ctl_call *call)
{
    call->number = options.prof ? sampler_status().lg_sample : 0;
    return 0;
}

static int write_lg_sample(struct ctl_call *call)
{
    if (call->number > LG_SAMPLE_MAX)
        return EINVAL;
    sampler_set_rate((unsigned)call->number);
    return 0;
}

static int read_interval(struct ctl_call *call)
{
    bool on = options.prof && options.lg_prof_interval >= 0;
    call->number = on ? (uint64_t)1 << options.lg_prof_interval : 0;
    return 0;
}

/* Returns 0 and the caller's state, or why there is none. */
static int find_thread(struct observed_thread **thread)
{
    if (!options.prof)
        return ENOENT;
    *thread = observed_thread_self();
    return *thread ? 0 : EAGAIN;
}

static int read_thread_active(struct ctl_call *call)
{
    struct observed_thread *thread = NULL;
    call->flag = find_thread(&thread) == 0 && sampler_thread_active(thread);
    return 0;
}

static int write_thread_active(struct ctl_call *call)
{
    struct observed_thread *thread = NULL;
    int error = find_thread(&thread);
    if (!error)
        sampler_set_thread_active(thread, call->flag);
    return error;
}

static int read_thread_name(struct ctl_call *call)
{
    struct observed_thread *thread = NULL;
    int error = find_thread(&thread);
    if (!error)
        call->string = sampler_thread_name(thread);
    return error;
}

/* jemalloc's rule: visible ASCII, spaces and tabs. */
static bool is_thread_name(const char *name)
{
    for (; name && *name; name++)
        if ((*name < ' ' || *name > '~') && *name != '\t')
            return false;
    return name != NULL;
}

static int write_thread_name(struct ctl_call *call)
{
    struct observed_thread *thread = NULL;
    int error = find_thread(&thread);
    if (error)
        return error;
    if (!is_thread_name(call->string))
        return EINVAL;
    sampler_set_thread_name(thread, call->string);
    return 0;
}

static int read_peak_bytes(struct ctl_call *call)
{
    call->number = peak_latest().bytes;
    return 0;
}

static int read_stacks(struct ctl_call *call)
{
    struct stacks_usage usage = stacks_usage();
    return ctl_get_field(call, &usage);
}

static int read_sampler(struct ctl_call *call)
{
    struct sampler_status status = sampler_status();
    return ctl_get_field(call, &status);
}

static int read_dumps(struct ctl_call *call)
{
    struct dump_usage usage = dump_usage();
    return ctl_get_field(call, &usage);
}

static const struct ctl_name names[] = {
    {"prof.active", CTL_BOOL, CTL_PUBLIC, ctl_get, write_active, .get_flag = sampler_active,
     .help = "Whether requests are being sampled."},
    {"prof.thread_active_init", CTL_BOOL, CTL_PUBLIC | CTL_NEEDS_PROF, read_thread_active_init,
     ctl_set, .set_flag = sampler_set_thread_active_init,
     .help = "Whether threads that start from now on are sampled."},
    {"prof.dump", CTL_STRING, CTL_LOCAL | CTL_FIRES, NULL, write_dump,
     .help = "Writes a heap_v2 file to the given path, or with none to the next numbered one."},
    {"prof.prefix", CTL_STRING, CTL_LOCAL | CTL_NEEDS_PROF, NULL, write_prefix,
     .help = "Sets the prefix of later dumps' names."},
    {"prof.gdump", CTL_BOOL, CTL_PUBLIC | CTL_LOCAL_WRITE | CTL_NEEDS_PROF, ctl_get, ctl_set,
     .get_flag = schedule_growth_dumps, .set_flag = schedule_set_growth_dumps,
     .help = "Whether a dump is written when the heap reaches a new peak."},
    {"prof.reset", CTL_SIZE, CTL_FIRES | CTL_NEEDS_PROF, NULL, write_reset,
     .help = "Forgets every sample; a value also sets lg_prof_sample."},
    {"prof.lg_sample", CTL_SIZE, CTL_PUBLIC, read_lg_sample,
     .help = "The log2 of the mean number of bytes between samples."},
    {"prof.interval", CTL_UINT64, CTL_PUBLIC, read_interval,
     .help = "The bytes allocated between interval dumps, or 0."},
    {"thread.prof.active", CTL_BOOL, CTL_LOCAL, read_thread_active, write_thread_active,
     .help = "Whether the calling thread is sampled."},
    {"thread.prof.name", CTL_STRING, CTL_LOCAL, read_thread_name, write_thread_name,
     .help = "The name that the calling thread's samples carry in place of the kernel's."},

    {"tally.prof.lg_sample", CTL_SIZE, CTL_PUBLIC | CTL_NEEDS_PROF, read_lg_sample, write_lg_sample,
     .help = "As prof.lg_sample, but it can be set, and earlier samples stay."},
    {"tally.prof.sql_active", CTL_BOOL, CTL_LOCAL, NULL, write_sql_active,
     .help = "As prof.active, for SQL functions: a change is logged, or refused by `sql_switch`."},
    {"tally.prof.dump", CTL_TEXT, CTL_LOCAL | CTL_READ_ACTS, read_capped_dump,
     .help = "Reading it writes a dump that counts against the cap, and gives the file's path."},
    {"tally.prof.live_bytes", CTL_UINT64, CTL_PUBLIC, ctl_get, NULL, .get_number = peak_live_bytes,
     .help = "The estimate of the requested bytes that are live in the heap."},
    {"tally.prof.peak_bytes", CTL_UINT64, CTL_PUBLIC, read_peak_bytes,
     .help = "The highest that tally.prof.live_bytes has been."},
    {"tally.prof.samples", CTL_UINT64, CTL_PUBLIC, read_stacks, .help = "Live samples.",
     .argument = offsetof(struct stacks_usage, samples)},
    {"tally.prof.stacks", CTL_UINT64, CTL_PUBLIC, read_stacks, .help = "Stacks that are kept.",
     .argument = offsetof(struct stacks_usage, stacks)},
    {"tally.prof.evicted_stacks", CTL_UINT64, CTL_PUBLIC, read_stacks,
     .help = "Stacks with nothing live that were evicted.",
     .argument = offsetof(struct stacks_usage, evicted)},
    {"tally.prof.record_bytes", CTL_UINT64, CTL_PUBLIC, read_stacks,
     .help = "Bytes that samples and stacks take.",
     .argument = offsetof(struct stacks_usage, bytes)},
    {"tally.prof.dropped_samples", CTL_UINT64, CTL_PUBLIC, read_sampler,
     .help = "Samples lost for lack of memory or stack, or in a signal handler.",
     .argument = offsetof(struct sampler_status, dropped)},
    {"tally.prof.off_ms", CTL_UINT64, CTL_PUBLIC, read_sampler,
     .help = "How long sampling has been off, since the start or the last reset.",
     .argument = offsetof(struct sampler_status, off_ms)},
    {"tally.prof.dumps.written", CTL_UINT64, CTL_PUBLIC, read_dumps, .help = "Dumps written.",
     .argument = offsetof(struct dump_usage, written)},
    {"tally.prof.dumps.failed", CTL_UINT64, CTL_PUBLIC, read_dumps,
     .help = "Dumps that failed or that the cap refused.",
     .argument = offsetof(struct dump_usage, failed)},
    {"tally.prof.dumps.bytes", CTL_UINT64, CTL_PUBLIC, read_dumps,
     .help = "Bytes of dumps that count against the cap.",
     .argument = offsetof(struct dump_usage, capped_bytes)},
    {"tally.prof.dumps.max_bytes", CTL_UINT64, CTL_PUBLIC | CTL_LOCAL_WRITE, read_dumps, ctl_set,
     .set_number = dump_set_cap, .help = "The cap on automatic and SQL dumps together.",
     .argument = offsetof(struct dump_usage, cap)},
};

const struct ctl_table profiler_names = {names, COUNT_OF(names)};
