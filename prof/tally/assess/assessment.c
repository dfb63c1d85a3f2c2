/* Gathers the figures of an assessment, and runs its checks. */
#include "prof/tally/assess/checks.h"

#include <stdlib.h>
#include <string.h>

static void check_by_knowledge(struct assessment *assessment)
{
    if (assessment->explanation->server && knowledge->check)
        knowledge->check(assessment);
}

/* Findings of one level keep this order, but for those whose results the later ones quote. */
static assessment_check *const checks[] = {
    check_errors,    check_by_knowledge, check_sessions,  check_limit, check_growth,
    check_past_peak, check_statements,   check_leaks,     check_swap,  check_change,
    check_parts,     check_idle,         check_untracked,
};

/* The library's own figure for growth, by the same function, from the points up to `end`. */
static double replay_growth(const struct timeline *timeline, const struct timeline_point *end)
{
    struct limit_trend trend = {0};
    for (const struct timeline_point *point = timeline->points.items;
         point <= timeline_last(timeline) && point->head.time_ms <= end->head.time_ms; point++) {
        struct limit limit = point_limit(point);
        limit_trend_add(&trend, point->head.time_ms, &limit);
    }
    return limit_trend_growth(&trend);
}

static void measure(struct assessment *assessment)
{
    const struct headroom *room = assessment->is_present ? assessment->profile->room : NULL;
    const struct timeline *timeline = assessment->profile->timeline;
    if (room || timeline)
        assessment->limit = room ? room->limit : point_limit(timeline_shown(timeline));
    assessment->growth = room && room->has_growth ? room->growth
                         : timeline ? replay_growth(timeline, timeline_shown(timeline))
                                    : NAN;
    assessment->seconds_left = limit_seconds_left(&assessment->limit, assessment->growth);
    const struct explanation *explanation = assessment->explanation;
    /* Huge pages are reserved apart from the limit, and swapped ones are in use already. */
    for (size_t i = 0; explanation->server && i < explanation->groups.count; i++) {
        const struct group *group = &explanation->groups.items[i];
        if (group->kind == SITE_MMAP && strcmp(group->name, knowledge->pool) == 0)
            assessment->untouched =
                fmax((double)group->share.requested - (double)group->share.resident -
                         (double)explanation->hugetlb - (double)explanation->swap,
                     0);
    }
}

static void look_back(struct assessment *assessment)
{
    struct profile *profile = assessment->profile;
    const struct timeline *timeline = profile->timeline;
    const struct timeline_point *shown = timeline_shown(timeline);
    assessment->foot =
        outlook_foot(profile, (struct high_point){(double)point_limit(shown).used, shown},
                     notable_bytes(assessment));
    assessment->change =
        movers_between(profile, timeline->base ? timeline->base : outlook_settled(profile), NULL);
    if (shown != timeline_last(timeline))
        return;
    assessment->highest = outlook_highest(timeline);
    leaks_find(profile, &assessment->leaks);
}

static void release_assessment(void *thing)
{
    struct assessment *assessment = thing;
    blame_release(&assessment->blame);
    free(assessment->leaks.suspects.items);
    free(assessment->kills.items);
    free((void *)assessment->findings.items);
    free(assessment);
}

struct assessment *assess(struct profile *profile, struct profile *base)
{
    struct assessment *assessment = allocate(1, sizeof *assessment);
    profile_own(profile, assessment, release_assessment);
    *assessment = (struct assessment){
        .profile = profile,
        .base = base,
        .explanation = explain_profile(profile),
        .is_present = profile->process.live && !(profile->timeline && profile->timeline->selected),
        .safe_pool = -1};
    blame_within(profile, &(struct blame_scope){0}, &assessment->blame);
    measure(assessment);
    if (profile->timeline)
        look_back(assessment);
    assessment->climb = movers_between(profile, assessment->foot, NULL);
    if (base)
        assessment->change = movers_against(profile, base);
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        checks[i](assessment);
    return assessment;
}
