/* The limit, the growth and the time that is left. See limit.h. */
#include "prof/format/limit.h"

#include "prof/format/limit_host.h"

#include <string.h>

#define PATH_SIZE 1024
/* More than the longest file name below. */
#define FILE_NAME_ROOM 32
#define STAT_SIZE 4096
/* Version 1 spells "no limit" as a number just below 2^63. */
#define UNLIMITED ((uint64_t)1 << 60)

/* See limit_trend_growth. The gap lets the readings that are kept span the longest time. */
#define TREND_SHARE 16
#define TREND_LEAST_MS 200
#define TREND_MOST_MS 10000
#define TREND_GAP_MS (TREND_MOST_MS / (LIMIT_TREND_READINGS - 6))
/* A climb has ended if its last third is under a quarter as steep as the whole. */
#define TREND_END_PART 3
#define TREND_END_SLOPE 4

/* The lines of memory.stat that the kernel cannot reclaim without swap. */
static const char *const counted_v1[] = {"total_rss ", "total_shmem ", NULL};
static const char *const counted_v2[] = {
    "anon ",    "shmem ", "kernel_stack ",       "pagetables ", "percpu ", "sock ",
    "vmalloc ", "zswap ", "slab_unreclaimable ", "hugetlb ",    NULL};

/* Where every distribution and container runtime mounts them. Version 1 comes first, because on a
 * system with both it has the memory controller. */
static const struct hierarchy {
    const char *controller, *mount, *max_file, *high_file;
    const char *inherited_key; /* in memory.stat: the limit of ancestors that a container hides */
    const char *const *counted;
} hierarchies[] = {
    {"memory", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", NULL,
     "hierarchical_memory_limit ", counted_v1},
    {"", "/sys/fs/cgroup", "/memory.max", "/memory.high", NULL, counted_v2},
};

static const struct {
    const char *key, *name;
} sources[LIMIT_SOURCE_COUNT + 1] = {
    [LIMIT_MACHINE] = {"machine", "what the machine can give"},
    [LIMIT_CGROUP] = {"cgroup", "the cgroup's limit"},
    [LIMIT_CGROUP_HIGH] = {"cgroup_high", "the cgroup's memory.high"},
    [LIMIT_OPTION] = {"memory_limit", "memory_limit"},
    [LIMIT_SOURCE_COUNT] = {"unknown", "the limit"},
};

/* The path in the line "ID:CONTROLLER,...:PATH" that has the controller, or NULL. */
static const char *find_path(const char *cgroups, const char *controller)
{
    size_t wanted = strlen(controller);
    for (const char *line = cgroups; line; line = keyed_next_line(line)) {
        const char *item = line + strcspn(line, ":\n");
        bool found = false;
        if (*item != ':')
            continue;
        do {
            size_t length = strcspn(++item, ",:\n");
            found |= length == wanted && memcmp(item, controller, length) == 0;
            item += length;
        } while (*item == ',');
        if (found && *item == ':')
            return item + 1;
    }
    return NULL;
}

/* A walk from a cgroup up to the root. */
struct climb {
    const struct limit_subject *subject;
    const struct hierarchy *hierarchy;
    bool has_seen_files; /* of the controller, at some level */
    uint64_t *swap;      /* what the levels so far allow */
    size_t length;       /* of the folder in `path` */
    char path[PATH_SIZE + FILE_NAME_ROOM], text[STAT_SIZE];
};

static void descend(struct climb *climb, const char *part, size_t length)
{
    length = size_min(length, PATH_SIZE - climb->length);
    memcpy(climb->path + climb->length, part, length);
    climb->length += length;
}

static bool read_here(struct climb *climb, const char *file)
{
    memcpy(climb->path + climb->length, file, strlen(file) + 1);
    bool found = climb->subject->read_file(climb->path, climb->text, sizeof climb->text);
    climb->has_seen_files |= found;
    return found;
}

static void lower(struct limit *limit, uint64_t bytes, enum limit_source source)
{
    if (bytes && bytes < (limit->bytes ? limit->bytes : UNLIMITED))
        *limit = (struct limit){.bytes = bytes, .source = source};
}

/* A file's number, where "max" and a missing file mean no bound. */
static uint64_t bound_here(struct climb *climb, const char *file)
{
    return read_here(climb, file) && climb->text[0] != 'm' ? keyed_number(climb->text, "")
                                                           : UNLIMITED;
}

/* Version 1 bounds memory and swap together, and version 2 swap by itself. */
static uint64_t swap_allowed_here(struct climb *climb, uint64_t limit)
{
    if (!climb->hierarchy->inherited_key) {
        uint64_t most = bound_here(climb, "/memory.swap.max");
        return most - size_min(most, bound_here(climb, "/memory.swap.current") % UNLIMITED);
    }
    uint64_t both = bound_here(climb, "/memory.memsw.limit_in_bytes");
    uint64_t swapped =
        read_here(climb, "/memory.stat") ? keyed_number(climb->text, "total_swap ") : 0;
    return both - size_min(both, limit + swapped);
}

/* At a cgroup's limit, unlike at the machine's, a swappiness of 0 means that nothing is swapped. */
static bool swaps_at_limit(struct climb *climb)
{
    bool is_known = read_here(climb, "/memory.swappiness") ||
                    climb->subject->read_file("/proc/sys/vm/swappiness", climb->text, STAT_SIZE);
    return !is_known || keyed_number(climb->text, "");
}

static struct limit limit_here(struct climb *climb, bool hides_ancestors)
{
    const struct hierarchy *hierarchy = climb->hierarchy;
    struct limit limit = {0};
    if (read_here(climb, hierarchy->max_file))
        lower(&limit, keyed_number(climb->text, ""), LIMIT_CGROUP);
    if (hierarchy->high_file && read_here(climb, hierarchy->high_file))
        lower(&limit, keyed_number(climb->text, ""), LIMIT_CGROUP_HIGH);
    bool inherits = hides_ancestors && hierarchy->inherited_key;
    if ((limit.bytes || inherits) && read_here(climb, "/memory.stat")) {
        if (inherits)
            lower(&limit, keyed_number(climb->text, hierarchy->inherited_key), LIMIT_CGROUP);
        for (const char *const *key = hierarchy->counted; *key; key++)
            limit.used += keyed_number(climb->text, *key);
    }
    if (*climb->swap) {
        *climb->swap = size_min(*climb->swap, swap_allowed_here(climb, limit.bytes));
        limit.swap = limit.bytes && swaps_at_limit(climb) ? *climb->swap : 0;
    }
    /* The kernel adds a cgroup's counts up late, and the process's at once. */
    limit.used = size_max(limit.used, climb->subject->own);
    return limit;
}

/* In a container the path may be the host's, and then only the mount itself exists. A path that
 * starts with "/.." leaves our own container, as a server's does when seen from a sidecar: our
 * mount says nothing about it, but the one in its own container does. Lowers `swap` to what the
 * cgroups allow. */
static NOINLINE struct limit limit_of_cgroup(const struct limit_subject *subject,
                                             const struct hierarchy *hierarchy, const char *path,
                                             uint64_t *swap)
{
    struct climb climb = {.subject = subject, .hierarchy = hierarchy, .swap = swap};
    struct limit limit = {0};
    if (starts_with(path, "/..") && strchr("/\n", path[strlen("/..")])) {
        if (!subject->root)
            return limit;
        descend(&climb, subject->root, strlen(subject->root));
        path = "";
    }
    descend(&climb, hierarchy->mount, strlen(hierarchy->mount));
    size_t root = climb.length;
    descend(&climb, path, strcspn(path, "\n"));
    climb.length -= climb.path[climb.length - 1] == '/';

    while (climb.length > root) {
        limit = limit_tighter(limit, limit_here(&climb, false));
        do
            climb.length--;
        while (climb.length > root && climb.path[climb.length] != '/');
    }
    return limit_tighter(limit, limit_here(&climb, !climb.has_seen_files));
}

struct limit limit_find(const struct limit_subject *subject)
{
    struct limit machine = limit_of_machine(subject), cgroup = {0};
    /* A process that has locked its memory cannot be swapped. */
    uint64_t swap = subject->locked > subject->own / 2 ? 0 : machine.swap;
    const char *path = NULL;
    for (size_t i = 0; !path && i < COUNT_OF(hierarchies); i++) {
        if ((path = find_path(subject->cgroups, hierarchies[i].controller)))
            cgroup = limit_of_cgroup(subject, &hierarchies[i], path, &swap);
    }
    machine.swap = swap;
    cgroup.swap = size_min(cgroup.swap, swap);
    struct limit option = {.bytes = subject->option, .used = subject->own, .source = LIMIT_OPTION};
    return limit_tighter(limit_tighter(option, cgroup), machine);
}

uint64_t limit_own(const char *status)
{
    return (keyed_number(status, "RssAnon:") + keyed_number(status, "RssShmem:")) * KIB;
}

struct limit limit_tighter(struct limit first, struct limit second)
{
    if (!first.bytes || !second.bytes)
        return first.bytes ? first : second;
    double left = (double)first.bytes - (double)first.used;
    return left <= (double)second.bytes - (double)second.used ? first : second;
}

uint64_t limit_room(const struct limit *limit)
{
    return limit->bytes - size_min(limit->used, limit->bytes);
}

bool limit_is_guess(const struct limit *limit)
{
    return (double)limit->swap > (1 - LIMIT_BRINK) * (double)limit->bytes;
}

bool limit_reaches(const struct limit *limit, double share)
{
    return limit->bytes && (double)limit->used >= share * (double)limit->bytes;
}

bool limit_is_near(const struct limit *limit)
{
    return limit_reaches(limit, LIMIT_NEAR);
}

bool limit_is_soon(const struct limit *limit, double growth)
{
    double left = limit_seconds_left(limit, growth);
    return left >= 0 && left < LIMIT_SOON_SECONDS;
}

enum limit_risk limit_risk(const struct limit *limit, double growth, uint64_t surge)
{
    if (limit_reaches(limit, LIMIT_BRINK))
        return limit_room(limit) ? RISK_BRINK : RISK_PAST;
    if (limit_is_soon(limit, growth) && (limit_is_near(limit) || surge > limit_room(limit)))
        return RISK_SOON;
    return limit_is_near(limit) ? RISK_NEAR : RISK_NONE;
}

double limit_seconds_left(const struct limit *limit, double growth)
{
    return limit->bytes && growth > 0 ? (double)limit_room(limit) / growth : -1;
}

const char *limit_source_key(uint64_t source)
{
    return sources[size_min(source, LIMIT_SOURCE_COUNT)].key;
}

const char *limit_source_name(uint64_t source)
{
    return sources[size_min(source, LIMIT_SOURCE_COUNT)].name;
}

/* The reading that is `age` before the last. */
static const struct limit_reading *reading_at(const struct limit_trend *trend, size_t age)
{
    return &trend->readings[(trend->count - 1 - age) % LIMIT_TREND_READINGS];
}

/* Whether two limits count the same thing. The machine's moves with the other processes. */
static bool count_alike(const struct limit *first, const struct limit *second)
{
    bool is_cgroup = first->source == LIMIT_CGROUP || first->source == LIMIT_CGROUP_HIGH;
    if (is_cgroup)
        return first->source == second->source && first->bytes == second->bytes;
    return second->source == LIMIT_MACHINE || second->source == LIMIT_OPTION;
}

void limit_trend_add(struct limit_trend *trend, uint64_t time_ms, const struct limit *limit)
{
    struct limit_reading reading = {time_ms, 0};
    if (trend->count) {
        const struct limit_reading *last = reading_at(trend, 0);
        uint64_t change = count_alike(&trend->limit, limit) ? limit->used - trend->limit.used : 0;
        reading.time_ms = size_max(time_ms, last->time_ms);
        reading.grown = (int64_t)((uint64_t)last->grown + change);
        /* A reading that came soon after the one before it gives way to this one. */
        if (trend->count > 1 && last->time_ms - reading_at(trend, 1)->time_ms < TREND_GAP_MS)
            trend->count--;
    }
    trend->readings[trend->count++ % LIMIT_TREND_READINGS] = reading;
    trend->limit = *limit;
}

static uint64_t span_ms(const struct limit_trend *trend, size_t age)
{
    return reading_at(trend, 0)->time_ms - reading_at(trend, age)->time_ms;
}

static double gain(const struct limit_trend *trend, size_t age)
{
    return (double)reading_at(trend, 0)->grown - (double)reading_at(trend, age)->grown;
}

static double slope(const struct limit_trend *trend, size_t age)
{
    uint64_t span = span_ms(trend, age);
    return span ? gain(trend, age) * 1000 / (double)span : 0;
}

/* Whether the growth is to be measured from the reading of this age, which is not the oldest. A
 * large climb is measured from its foot, however brief it is: before that the use may have fallen.
 */
static bool is_long_enough(const struct limit_trend *trend, size_t age)
{
    uint64_t span = span_ms(trend, age);
    double large = (double)trend->limit.bytes / TREND_SHARE;
    bool is_foot = gain(trend, age + 1) - gain(trend, age) < large / TREND_SHARE;
    return span >= TREND_MOST_MS ||
           (gain(trend, age) >= large && (span >= TREND_LEAST_MS || (span && is_foot)));
}

double limit_trend_growth(const struct limit_trend *trend)
{
    size_t kept = size_min(trend->count, LIMIT_TREND_READINGS), whole = 1, end = 1;
    if (kept < 2)
        return 0;
    while (whole + 1 < kept && !is_long_enough(trend, whole))
        whole++;
    while (span_ms(trend, end) < span_ms(trend, whole) / TREND_END_PART)
        end++;
    double growth = slope(trend, whole), latest = slope(trend, end);
    return growth > 0 && latest < growth / TREND_END_SLOPE ? latest : growth;
}
