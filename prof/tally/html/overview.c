/* Gathers the analyses of a report, and thins a long history to what a chart can show. */
#include "prof/tally/html/overview.h"

#include <stdlib.h>
#include <string.h>

/* A history of up to this many points is kept whole. Of a longer one, the last points stay, and the
 * rest is cut into stretches, by time and by count, of which the highest and lowest points stay. */
#define WHOLE_POINTS 2000
#define RECENT_POINTS 200
#define STRETCHES 400

static void keep(struct overview *overview, const struct timeline_point *point)
{
    const struct timeline *timeline = overview->profile->timeline;
    bool is_last = point == timeline_last(timeline);
    if (timeline->has_peak && overview->peak == NONE &&
        (timeline->peak.head.time_ms < point->head.time_ms || is_last)) {
        overview->peak = (uint32_t)overview->moments.count;
        *ARRAY_PUSH(overview->moments) = &timeline->peak;
    }
    *ARRAY_PUSH(overview->moments) = point;
}

/* Keeps the extremes of the stretch that begins at `first`, and returns its end. */
static const struct timeline_point *keep_stretch(struct overview *overview,
                                                 const struct timeline_point *first,
                                                 const struct timeline_point *recent)
{
    const struct timeline *timeline = overview->profile->timeline;
    uint64_t span_ms = recent->head.time_ms - timeline->points.items[0].head.time_ms;
    const struct timeline_point *low = first, *high = first, *point = first + 1;
    for (; point < recent && (size_t)(point - first) <= timeline->points.count / STRETCHES &&
           point->head.time_ms - first->head.time_ms <= span_ms / STRETCHES;
         point++) {
        low = point_requested(point) < point_requested(low) ? point : low;
        high = point_requested(point) > point_requested(high) ? point : high;
    }
    keep(overview, low < high ? low : high);
    if (low != high)
        keep(overview, low < high ? high : low);
    return point;
}

static void choose_moments(struct overview *overview)
{
    const struct timeline *timeline = overview->profile->timeline;
    const struct timeline_point *point = timeline->points.items;
    const struct timeline_point *end = point + timeline->points.count;
    keep(overview, point++);
    while (timeline->points.count > WHOLE_POINTS && point < end - RECENT_POINTS)
        point = keep_stretch(overview, point, end - RECENT_POINTS);
    while (point < end)
        keep(overview, point++);
    overview->points_left_out =
        timeline->points.count + timeline->has_peak - overview->moments.count;
}

uint32_t overview_moment(const struct overview *overview, const struct timeline_point *point)
{
    if (point == &overview->profile->timeline->peak)
        return overview->peak;
    uint32_t moment = overview_end(overview);
    while (moment > 0 && overview->moments.items[moment]->head.time_ms > point->head.time_ms)
        moment--;
    return moment - (moment > 0 && moment == overview->peak);
}

bool overview_shows(const struct finding *finding)
{
    return (finding->level > LEVEL_OK && !finding->is_repeat) ||
           strcmp(finding->check, "change") == 0 || strcmp(finding->check, "parts") == 0;
}

const char *overview_about(const struct overview *overview, size_t index)
{
    struct finding *const *findings = overview->assessment->findings.items;
    const struct group *part = &findings[index]->cause.part;
    for (size_t i = 0; part->name && i < index; i++) {
        const struct group *told = &findings[i]->cause.part;
        if (told->name && strcmp(told->advice, part->advice) == 0)
            return "";
    }
    return part->name ? part->advice : "";
}

const char *overview_all_well(const struct overview *overview)
{
    const struct finding *leaks = assessment_finding(overview->assessment, "leaks");
    return leaks && overview->assessment->findings.items[0]->level < LEVEL_WARNING ? leaks->headline
                                                                                   : NULL;
}

/* `names` holds the parts so far, for the heap and for mappings. */
static uint32_t find_part(struct overview *overview, struct profile *profile, struct hash *names,
                          struct group group)
{
    uint32_t part =
        hash_intern(&names[group.kind], group.name, strlen(group.name), overview->parts.count);
    if (part == overview->parts.count) {
        group.name = group_label(profile, &group);
        *ARRAY_PUSH(overview->parts) = group;
    }
    return part;
}

static void list_sites(struct overview *overview, struct profile *profile, struct hash *names)
{
    const struct timeline *timeline = profile == overview->profile ? profile->timeline : NULL;
    bool *once_held = allocate(profile->sites.count, sizeof *once_held);
    for (size_t i = 0; timeline != NULL && i < timeline->changes.count; i++)
        once_held[timeline->changes.items[i].site] = true;
    for (uint32_t i = 0; i < profile->sites.count; i++) {
        if (profile->sites.items[i].hidden ||
            !(once_held[i] || profile->sites.items[i].live.bytes > 0))
            continue;
        uint32_t part = find_part(overview, profile, names, site_group(profile, i));
        *ARRAY_PUSH(overview->sites) = (struct listed_site){profile, i, part, once_held[i]};
    }
    free(once_held);
}

void overview_gather(struct overview *overview, struct profile *profile, struct profile *base)
{
    *overview = (struct overview){.profile = profile, .base = base, .peak = NONE};
    overview->assessment = assess(profile, base);
    overview->explanation = overview->assessment->explanation;
    /* That a moment's figures are rough, the report says itself, for whichever moment it shows. */
    if (overview->explanation->basis < BASIS_COUNTERS)
        explanation_remark(profile, overview->explanation);
    struct hash names[SITE_MMAP + 1] = {0};
    for (size_t i = 0; i < overview->explanation->groups.count; i++)
        find_part(overview, profile, names, overview->explanation->groups.items[i]);
    list_sites(overview, profile, names);
    if (base != NULL)
        list_sites(overview, base, names);
    hash_release(&names[SITE_HEAP]);
    hash_release(&names[SITE_MMAP]);
    if (profile->timeline == NULL)
        return;
    choose_moments(overview);
    overview->settled = overview_moment(overview, outlook_settled(profile));
}

void overview_release(struct overview *overview)
{
    free(overview->sites.items);
    free(overview->parts.items);
    free(overview->moments.items);
}
