/* Applies the test of growth.h to every site of a history, every owner and every cause. See
 * leaks.h.
 *
 * Sites are judged together, because a leak may be spread over many functions and callers, and
 * apart, because a busy one may hide a leaking one. The widest set that leaks is the suspect. */
#include "prof/tally/analyse/leaks.h"

#include "prof/tally/analyse/movers.h"
#include "prof/tally/analyse/outlook.h"
#include "prof/tally/base/units.h"
#include "prof/tally/symbols/names.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A longer history is read at a stride, which bounds the work for each site. */
#define READINGS_WHOLE 512
/* Each earlier reading is at least this share of its age from the next. */
#define READING_SPACING (1.0 / 128)

/* A fall of this share, and of this many samples, is taken for the end of a session. */
#define FALL_SHARE 0.1
#define FALL_SAMPLES 8

/* One change to a site, at the index of its point. */
struct event {
    size_t point;
    const struct site_value *value;
};

struct member {
    const char *cause, *function;
    enum site_kind kind;
    uint32_t site;
    bool is_sessions; /* a KILL would free it */
};

struct search {
    const struct timeline *timeline;
    struct event *events; /* by site, then by time */
    size_t *first_event;  /* of each site, and one more */
    size_t *points;       /* the indexes of those that are read */
    size_t count;
    struct holding *site, *owner, *cause;
};

static void index_events(struct search *search, size_t site_count)
{
    const struct timeline *timeline = search->timeline;
    size_t *ends = allocate(site_count + 2, sizeof *ends);
    for (size_t i = 0; i < timeline->points.count; i++) {
        const struct timeline_point *point = &timeline->points.items[i];
        for (size_t k = 0; k < point->change_count; k++)
            ends[timeline->changes.items[point->first_change + k].site + 2]++;
    }
    for (size_t site = 1; site < site_count + 2; site++)
        ends[site] += ends[site - 1];
    search->events = allocate(ends[site_count + 1] + 1, sizeof *search->events);
    for (size_t i = 0; i < timeline->points.count; i++) {
        const struct timeline_point *point = &timeline->points.items[i];
        for (size_t k = 0; k < point->change_count; k++) {
            const struct site_change *change = &timeline->changes.items[point->first_change + k];
            search->events[ends[change->site + 1]++] = (struct event){i, &change->value};
        }
    }
    search->first_event = ends;
}

/* Leaves out the point taken at exit, when the program may have freed what it was leaking. */
static void choose_points(struct search *search)
{
    const struct timeline_point *points = search->timeline->points.items;
    size_t end = search->timeline->points.count;
    if (end > 1 && (points[end - 1].head.flags & POINT_EXIT))
        end--;
    size_t *chosen = allocate(end, sizeof *chosen), first = end;
    double now = (double)points[end - 1].head.time_ms, next = INFINITY;
    for (size_t i = end; i-- > 0;) {
        double time = (double)points[i].head.time_ms;
        if (end - i <= READINGS_WHOLE || next - time > (now - time) * READING_SPACING) {
            chosen[--first] = i;
            next = time;
        }
    }
    search->count = end - first;
    search->points = memmove(chosen, chosen + first, search->count * sizeof *chosen);
}

/* A mapping counts by its resident bytes, since address space kills nobody. Untouched bytes of the
 * heap are only an estimate from the last count of pages, whose steps would hide a steady rise. */
static void read_site(const struct search *search, const struct member *member)
{
    uint32_t site = member->site;
    static const struct site_value nothing;
    const struct site_value *value = &nothing;
    size_t event = search->first_event[site], end = search->first_event[site + 1];
    for (size_t i = 0; i < search->count; i++) {
        for (; event < end && search->events[event].point <= search->points[i]; event++)
            value = search->events[event].value;
        double time = (double)search->timeline->points.items[search->points[i]].head.time_ms;
        struct amount amount = site_value_amount(value);
        if (member->kind == SITE_MMAP)
            amount.bytes = site_value_resident(value);
        double age = value->bytes ? fmax(time - (double)value->birth_ms, 0) : 0;
        search->site[i] = (struct holding){time, amount.bytes, amount.count, amount.variance, age};
    }
}

static void add_site_to(const struct search *search, struct holding *sums)
{
    for (size_t i = 0; i < search->count; i++) {
        struct holding *sum = &sums[i];
        const struct holding *more = &search->site[i];
        sum->time_ms = more->time_ms;
        sum->bytes += more->bytes;
        sum->count += more->count;
        sum->variance += more->variance;
        if (more->bytes > 0)
            sum->age_ms += (more->age_ms - sum->age_ms) * more->bytes / sum->bytes;
    }
}

/* The first reading after the last sharp fall, or 0. */
static size_t after_last_fall(const struct holding *readings, size_t count)
{
    for (size_t i = count; i-- > 1;) {
        const struct holding *before = &readings[i - 1];
        double fall = before->bytes - readings[i].bytes;
        if (fall > FALL_SHARE * before->bytes &&
            fall * before->bytes > FALL_SAMPLES * before->variance)
            return i;
    }
    return 0;
}

/* Some members, which are next to each other. It is empty if they do not leak. */
struct candidate {
    const struct member *members;
    size_t count;
    struct suspect suspect;
};

/* A cache that fills, is emptied and fills again is a sawtooth, and no leak. But a session's memory
 * falls because the session ended, which excuses nothing that the next one does. */
static struct candidate judge(const struct search *search, const struct holding *readings,
                              const struct member *members, size_t count)
{
    const struct holding *last = &readings[search->count - 1];
    double interval_ms = (double)search->timeline->interval_ms;
    bool is_sessions = false;
    for (size_t i = 0; i < count; i++)
        is_sessions |= members[i].is_sessions;
    size_t fall = is_sessions ? after_last_fall(readings, search->count) : 0;
    struct suspect suspect = {.live = {last->bytes, last->count, last->variance}};
    suspect.has_returned =
        fall && growth_judge(readings + fall, search->count - fall, interval_ms, &suspect.growth);
    if (suspect.has_returned || growth_judge(readings, search->count, interval_ms, &suspect.growth))
        return (struct candidate){members, count, suspect};
    return (struct candidate){0};
}

static struct candidate faster(struct candidate a, struct candidate b)
{
    return b.suspect.growth.bytes_per_hour > a.suspect.growth.bytes_per_hour ? b : a;
}

static bool same_cause(const struct member *a, const struct member *b)
{
    return a->kind == b->kind && strcmp(a->cause, b->cause) == 0;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int order = a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->cause, b->cause);
    return order ? order : strcmp(a->function, b->function);
}

/* Also adds the members to the readings of their cause. */
static struct candidate judge_owner(const struct search *search, const struct member *members,
                                    size_t count)
{
    struct candidate best = {0};
    memset(search->owner, 0, search->count * sizeof *search->owner);
    for (size_t i = 0; i < count; i++) {
        read_site(search, &members[i]);
        add_site_to(search, search->owner);
        add_site_to(search, search->cause);
        best = faster(best, judge(search, search->site, &members[i], 1));
    }
    struct candidate together = count > 1 ? judge(search, search->owner, members, count) : best;
    return together.count ? together : best;
}

static struct candidate judge_cause(const struct search *search, const struct member *members,
                                    size_t count)
{
    struct candidate best = {0};
    size_t owners = 0;
    memset(search->cause, 0, search->count * sizeof *search->cause);
    for (size_t first = 0, end; first < count; first = end, owners++) {
        for (end = first + 1; end < count && compare_members(&members[first], &members[end]) == 0;)
            end++;
        best = faster(best, judge_owner(search, &members[first], end - first));
    }
    struct candidate together = owners > 1 ? judge(search, search->cause, members, count) : best;
    return together.count ? together : best;
}

/* Lists the sites that gained while the candidate grew, and returns the member that gained most.
 * The others may hold more, but whoever filled them is not behind the growth. */
static const struct member *list_gainers(const struct search *search,
                                         const struct candidate *candidate, uint32_t *sites,
                                         uint32_t *count)
{
    size_t last = search->count - 1, start = 0;
    const struct holding *readings = search->site;
    while (readings[start].time_ms < readings[last].time_ms - candidate->suspect.growth.span_ms)
        start++;
    const struct member *fastest = candidate->members;
    double most = -INFINITY;
    for (size_t i = 0; i < candidate->count; i++) {
        read_site(search, &candidate->members[i]);
        double gain = readings[last].bytes - readings[start].bytes;
        if (gain > 0)
            sites[(*count)++] = candidate->members[i].site;
        if (gain > most) {
            most = gain;
            fastest = &candidate->members[i];
        }
    }
    return fastest;
}

static struct suspect describe(struct profile *profile, const struct search *search,
                               const struct candidate *candidate)
{
    uint32_t *sites = pool_allocate(&profile->pool, candidate->count * sizeof *sites), count = 0;
    const struct member *fastest = list_gainers(search, candidate, sites, &count);
    if (!count)
        sites[count++] = fastest->site;
    uint32_t owner = stack_owner_frame(profile, profile->sites.items[fastest->site].stack);
    uint32_t module = profile->frames.items[owner].module;
    struct suspect suspect = candidate->suspect;
    suspect.function = fastest->function;
    suspect.module = module != NONE ? profile->modules.items[module].path : NULL;
    suspect.group = site_group(profile, fastest->site);
    suspect.kind = fastest->kind;
    suspect.site = fastest->site;
    suspect.sites = sites;
    suspect.site_count = count;
    return suspect;
}

/* Where nothing is known of when a group's memory is freed, as with loadable functions, its owners
 * have nothing in common, and each is a cause of its own. */
static struct member member_of(struct profile *profile, uint32_t index)
{
    const struct site *site = &profile->sites.items[index];
    const char *function = stack_owner_name(profile, site->stack);
    struct group group = site_group(profile, index);
    return (struct member){
        group.lifetime != LIFETIME_UNKNOWN ? group.cause : function, function, site->kind, index,
        group.lifetime == LIFETIME_CONNECTION || group.lifetime == LIFETIME_STATEMENT};
}

static int compare_suspects(const void *left, const void *right)
{
    const struct suspect *a = left, *b = right;
    if (a->growth.bytes_per_hour != b->growth.bytes_per_hour)
        return a->growth.bytes_per_hour < b->growth.bytes_per_hour ? 1 : -1;
    return strcmp(a->function, b->function);
}

static void judge_causes(struct profile *profile, const struct search *search, struct leaks *leaks)
{
    ARRAY(struct member) members = {0};
    for (uint32_t index = 0; index < profile->sites.count; index++) {
        const struct site *site = &profile->sites.items[index];
        /* The site without frames gathers what is too small to keep apart. */
        if (!site->hidden && profile->stacks.items[site->stack].depth &&
            search->first_event[index] < search->first_event[index + 1])
            *ARRAY_PUSH(members) = member_of(profile, index);
    }
    sort_items(members.items, members.count, sizeof *members.items, compare_members);
    for (size_t first = 0, end; first < members.count; first = end) {
        for (end = first + 1;
             end < members.count && same_cause(&members.items[first], &members.items[end]);)
            end++;
        struct candidate candidate = judge_cause(search, &members.items[first], end - first);
        if (candidate.count)
            *ARRAY_PUSH(leaks->suspects) = describe(profile, search, &candidate);
    }
    free(members.items);
}

static double hours_to_limit(const struct timeline *timeline, double bytes_per_hour)
{
    struct limit limit = point_limit(timeline_last(timeline));
    /* The time comes in the unit of the rate. */
    return limit_seconds_left(&limit, bytes_per_hour);
}

/* Time in which no point was taken, because the process was stopped, is no evidence. */
static uint64_t count_intervals(const struct timeline *timeline)
{
    uint64_t regular = 0;
    for (size_t i = 1; i < timeline->points.count; i++)
        regular += (timeline->points.items[i].head.flags & POINT_REGULAR) != 0;
    uint64_t span = timeline_last(timeline)->head.time_ms - timeline->points.items[0].head.time_ms;
    uint64_t elapsed = span / timeline->interval_ms;
    return regular < GROWTH_INTERVALS_NEEDED && regular < elapsed ? regular : elapsed;
}

void leaks_find(struct profile *profile, struct leaks *leaks)
{
    const struct timeline *timeline = profile->timeline;
    *leaks = (struct leaks){
        .intervals = count_intervals(timeline),
        .intervals_needed = GROWTH_INTERVALS_NEEDED,
        .hours_to_limit = -1,
    };
    if (leaks->intervals < leaks->intervals_needed)
        return;

    struct search search = {.timeline = timeline};
    index_events(&search, profile->sites.count);
    choose_points(&search);
    search.site = allocate(search.count, sizeof *search.site);
    search.owner = allocate(search.count, sizeof *search.owner);
    search.cause = allocate(search.count, sizeof *search.cause);
    judge_causes(profile, &search, leaks);
    free(search.events);
    free(search.first_event);
    free(search.points);
    free(search.site);
    free(search.owner);
    free(search.cause);

    sort_items(leaks->suspects.items, leaks->suspects.count, sizeof(struct suspect),
               compare_suspects);
    for (size_t i = 0; i < leaks->suspects.count; i++) {
        struct suspect *suspect = &leaks->suspects.items[i];
        suspect->hours_to_limit = hours_to_limit(timeline, suspect->growth.bytes_per_hour);
        leaks->bytes_per_hour += suspect->growth.bytes_per_hour;
    }
    leaks->hours_to_limit = hours_to_limit(timeline, leaks->bytes_per_hour);
    bool is_sampling = timeline_last(timeline)->head.figures[FIGURE_SAMPLE_PERIOD];
    leaks->has_verdict = leaks->suspects.count > 0 || is_sampling;
}

const char *leaks_no_verdict(struct profile *profile, const struct leaks *leaks)
{
    if (leaks->has_verdict)
        return NULL;
    if (leaks->intervals >= leaks->intervals_needed)
        return "No verdict: profiling is off, so new blocks go unseen. To switch it on: tally set "
               "TARGET prof.active true";
    double seconds = (double)profile->timeline->interval_ms / 1000;
    uint64_t missing = leaks->intervals_needed - leaks->intervals;
    return pool_format(&profile->pool,
                       "The history is too short to show a leak. Ask again in %s; a lower "
                       "history_interval_ms answers sooner.",
                       show_duration((double)missing * seconds).text);
}
