/* See gauge.h. Only counters are read: nothing here makes the kernel walk the address space or take
 * its lock. */
#include "prof/lib/limit/gauge.h"

#include "alloc/base/descriptors.h"
#include "alloc/base/os.h"
#include "alloc/options/options.h"

#include <sys/sysinfo.h>

/* Any SQL user may read the names below, so however many do, they measure only this often. */
#define FRESH_MS 200
/* A longer time, some thirty years, is as good as never. */
#define SECONDS_LEFT_MOST 1e9

static struct lock lock;
static struct limit_trend trend;
static struct gauge_reading latest;

static uint64_t option;
static uint64_t begun_ms; /* when the latest measurement began */
static void (*option_changed)(void);

struct limit gauge_measure(char *status)
{
    struct sysinfo machine = {0};
    char cgroups[GAUGE_STATUS_SIZE];
    /* The main thread's files lack their figures once that thread has ended. */
    descriptors_read_file("/proc/thread-self/cgroup", cgroups, sizeof cgroups);
    descriptors_read_file("/proc/thread-self/status", status, GAUGE_STATUS_SIZE);
    OS_CALL(SYS_sysinfo, &machine);
    return limit_find(&(struct limit_subject){
        .read_file = descriptors_read_file,
        .cgroups = cgroups,
        .own = limit_own(status),
        .locked = keyed_number(status, "VmLck:") * KIB,
        .option = LOAD(option),
        .ram = (uint64_t)machine.totalram * machine.mem_unit,
    });
}

struct gauge_reading gauge_read(void)
{
    char status[GAUGE_STATUS_SIZE];
    struct gauge_reading reading = {.time_ms = os_now_ms()};
    STORE(begun_ms, reading.time_ms);
    reading.limit = gauge_measure(status);
    reading.rss = keyed_number(status, "VmRSS:") * KIB;
    reading.peak_rss = keyed_number(status, "VmHWM:") * KIB;
    reading.others = reading.limit.used - limit_own(status);

    lock_acquire(&lock);
    if (reading.time_ms >= latest.time_ms) {
        limit_trend_add(&trend, reading.time_ms, &reading.limit);
        reading.growth = (int64_t)limit_trend_growth(&trend);
        double left = limit_seconds_left(&reading.limit, (double)reading.growth);
        reading.ms_left = left >= 0 && left < SECONDS_LEFT_MOST ? (int64_t)(left * 1000) : -1;
        latest = reading;
    }
    reading = latest;
    lock_release(&lock);
    return reading;
}

static struct gauge_reading recent_reading(void)
{
    lock_acquire(&lock);
    struct gauge_reading reading = latest;
    lock_release(&lock);
    uint64_t begun = LOAD(begun_ms), now = os_now_ms();
    bool is_our_turn =
        now >= begun + FRESH_MS && __atomic_compare_exchange_n(&begun_ms, &begun, now, false,
                                                               __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return is_our_turn || !reading.time_ms ? gauge_read() : reading;
}

void gauge_start(void (*on_change)(void))
{
    option = options.memory_limit;
    option_changed = on_change;
}

uint64_t gauge_option(void)
{
    return LOAD(option);
}

void gauge_visit_locks(lock_visitor *visit)
{
    visit(&lock);
}

void gauge_fork_child(void)
{
    trend.count = 0;
    latest.time_ms = 0;
}

static int write_option(struct ctl_call *call)
{
    STORE(option, call->number);
    gauge_read();
    option_changed();
    return 0;
}

/* Reads the 64 bits whose offset is the name's argument. */
static int read_field(struct ctl_call *call)
{
    struct gauge_reading reading = recent_reading();
    return ctl_get_field(call, &reading);
}

static int read_source(struct ctl_call *call)
{
    call->string = limit_source_key(recent_reading().limit.source);
    return 0;
}

#define FIELD(field) CTL_PUBLIC, read_field, .argument = offsetof(struct gauge_reading, field)

static const struct ctl_name names[] = {
    {"tally.memory_limit", CTL_SIZE, CTL_PUBLIC, ctl_get, write_option, .variable = &option,
     .help = "The `memory_limit` in force: 0 is none."},
    {"tally.limit.bytes", CTL_UINT64, FIELD(limit.bytes),
     .help = "The limit: of `memory_limit`, the cgroups and the machine, the one with least room."},
    {"tally.limit.source", CTL_STRING, CTL_PUBLIC, read_source,
     .help = "Which that is: memory_limit, cgroup, cgroup_high or machine."},
    {"tally.limit.used", CTL_UINT64, FIELD(limit.used), .help = "The bytes that count against it."},
    {"tally.limit.others", CTL_UINT64, FIELD(others),
     .help = "The part of those that other processes in the cgroup and the kernel hold."},
    {"tally.limit.swap", CTL_UINT64, FIELD(limit.swap),
     .help = "The bytes that the kernel can still swap out at the limit."},
    {"tally.limit.growth", CTL_SSIZE, FIELD(growth),
     .help = "The bytes a second by which the use grows."},
    {"tally.limit.ms_left", CTL_SSIZE, FIELD(ms_left),
     .help = "The milliseconds until that growth reaches the limit: -1 is never."},
    {"tally.limit.rss", CTL_UINT64, FIELD(rss), .help = "RSS, with the pages of files."},
    {"tally.limit.peak_rss", CTL_UINT64, FIELD(peak_rss), .help = "The highest RSS so far."},
};

const struct ctl_table gauge_names = {names, COUNT_OF(names)};
