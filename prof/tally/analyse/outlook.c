/* See outlook.h. */
#include "prof/tally/analyse/outlook.h"

#include "prof/tally/base/units.h"
#include "prof/tally/model/sessions.h"

#include <math.h>

/* Start-up is over when memory first comes near the least that it holds after an early time. If
 * that is on an early hill, the foot of the hill is taken. For a server the early time ends with
 * its first client, and for any other program with a share of the history. */
#define NEAR_SHARE 0.98
#define EARLY_SHARE 0.1
#define SERVER_EARLY_MS 60000

double point_own(const struct timeline_point *point)
{
    return point_figure(point, FIGURE_RSS_ANON) + point_figure(point, FIGURE_RSS_SHMEM);
}

/* Format 1.0 has a use only under a cgroup's limit. */
static double used_bytes(const struct timeline_point *point)
{
    return fmax(point_figure(point, FIGURE_LIMIT_USED), point_own(point));
}

struct limit point_limit(const struct timeline_point *point)
{
    const uint64_t *figures = point->head.figures;
    return (struct limit){
        .bytes = figures[FIGURE_LIMIT],
        .used = (uint64_t)nearest_integer(used_bytes(point)),
        .source = (enum limit_source)size_min(figures[FIGURE_LIMIT_SOURCE], LIMIT_SOURCE_COUNT)};
}

double point_requested(const struct timeline_point *point)
{
    return point_figure(point, FIGURE_HEAP_SITES) + point_figure(point, FIGURE_MAPPING_SITES);
}

/* A peak that was too brief to be measured is taken to have been all resident. The dirty pages of
 * the point beside it were part of it, and are in that point's use already. */
struct high_point outlook_heap_peak(const struct timeline *timeline)
{
    const struct timeline_point *peak = &timeline->peak;
    const struct timeline_point *beside = timeline_nearest(timeline, peak->head.time_ms);
    double heap = point_figure(beside, FIGURE_HEAP_SITES) - point_late(beside) +
                  point_figure(beside, FIGURE_DIRTY);
    double guess = used_bytes(beside) + fmax(point_figure(peak, FIGURE_HEAP_SITES) - heap, 0);
    return (struct high_point){point_figure(peak, FIGURE_RSS) > 0 ? used_bytes(peak) : guess,
                               timeline->has_peak ? peak : NULL};
}

/* Use stays high for some seconds after a peak, in dirty pages. The peak is where its cause was. */
struct high_point outlook_highest(const struct timeline *timeline)
{
    struct high_point highest = outlook_heap_peak(timeline);
    double most = highest.point ? highest.bytes : -INFINITY;
    for (const struct timeline_point *point = timeline->points.items;
         point <= timeline_last(timeline); point++) {
        double needed = used_bytes(point) - point_figure(point, FIGURE_DIRTY);
        if (needed > most) {
            most = needed;
            highest = (struct high_point){used_bytes(point), point};
        }
    }
    return highest;
}

/* A sum has no id. A user is no sign of a client: reports and exports leave those out. */
static bool has_client(const struct profile *profile, const struct timeline_point *point)
{
    struct session_list list = sessions_at(profile, point);
    for (size_t i = list.first; i < list.first + list.count; i++) {
        if (profile->sessions->all.items[i].id &&
            !(profile->sessions->all.items[i].flags & SESSION_SYSTEM))
            return true;
    }
    return false;
}

const struct timeline_point *outlook_settled(const struct profile *profile)
{
    const struct timeline *timeline = profile->timeline;
    const struct timeline_point *first = timeline->points.items, *last = timeline_last(timeline);
    double start_ms = (double)first->head.time_ms, least = point_requested(last);
    double early_ms = start_ms + EARLY_SHARE * ((double)last->head.time_ms - start_ms);
    const struct timeline_point *settled = first, *point = first + (first < last);
    if (profile->sessions && profile->sessions->source == SESSIONS_FROM_SERVER) {
        while (point < last && point[1].head.time_ms < SERVER_EARLY_MS &&
               !has_client(profile, point + 1))
            point++;
        early_ms = (double)point->head.time_ms;
    }
    for (point = last; point >= first && (double)point->head.time_ms >= early_ms; point--)
        least = fmin(least, point_requested(point));
    while (settled < last && point_requested(settled) < NEAR_SHARE * least)
        settled++;
    for (point = settled; (double)point->head.time_ms < early_ms; point++)
        settled = point_requested(point) < point_requested(settled) ? point : settled;
    return settled;
}

/* The heap's peak is dated by its requests, but its use is that of when their pages were touched.
 */
static uint64_t reached_ms(const struct timeline *timeline, struct high_point top, double least)
{
    uint64_t ms = top.point->head.time_ms;
    for (const struct timeline_point *point = timeline_nearest(timeline, ms);
         top.point == &timeline->peak && point < timeline_last(timeline) &&
         used_bytes(point) < top.bytes - least &&
         point_requested(point + 1) > point_requested(top.point) - least;
         point++)
        ms = size_max(ms, point[1].head.time_ms);
    return ms;
}

/* The square of the rise over its time is greatest at the foot of an even climb. It prefers 100 MiB
 * in 2 s to the 1,000 MiB of the hour that ends with them. */
const struct timeline_point *outlook_foot(const struct profile *profile, struct high_point top,
                                          double least)
{
    const struct timeline_point *foot = NULL, *point = outlook_settled(profile);
    uint64_t top_ms = top.point->head.time_ms, end_ms = reached_ms(profile->timeline, top, least);
    for (double best = 0; point <= timeline_last(profile->timeline) && point->head.time_ms < top_ms;
         point++) {
        double rise = top.bytes - used_bytes(point);
        double sure = fmax(rise - point_late(point), least);
        double steepness = sure * sure / (double)(end_ms - point->head.time_ms);
        if (rise >= least && steepness > best) {
            best = steepness;
            foot = point;
        }
    }
    return foot;
}
