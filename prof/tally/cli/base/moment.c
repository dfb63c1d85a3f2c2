/* From a typed time to a point of the history. See moment.h. */
#include "prof/tally/cli/base/moment.h"

#include "prof/tally/base/times.h"
#include "prof/tally/base/units.h"
#include "prof/tally/model/timeline.h"

#include <stdlib.h>
#include <time.h>

/* A time that is typed to the minute, or copied from the kernel's log, may lie just outside. */
#define ABSOLUTE_SLACK_MS 60000

#define TIME_HELP                                                                           \
    "is not a time.\nTry peak, start, -10m, '2 hours ago', +30s (after the start), 14:05, " \
    "'yesterday 3pm' or '2025-03-01 14:05:09'."

static const char *const flag_names[] = {"at", "since", "split"};

bool moment_wanted(const struct arguments *arguments)
{
    return flag_given(arguments, "at") || flag_given(arguments, "since");
}

bool moment_check(const struct arguments *arguments)
{
    int64_t now_ms = (int64_t)time(NULL) * 1000;
    for (size_t i = 0; i < COUNT_OF(flag_names); i++) {
        const char *text = flag_value(arguments, flag_names[i]);
        struct typed_time typed;
        if (text && !time_parse(text, now_ms, now_ms, &typed)) {
            report_usage(arguments, "--%s '%s' " TIME_HELP, flag_names[i], text);
            return false;
        }
    }
    return true;
}

/* The time on the history's own clock, which is never set. The time of day may have been. */
static int64_t history_time(const struct timeline *timeline, const struct typed_time *typed,
                            const struct timeline_point *end)
{
    if (typed->kind == TIME_AFTER_START)
        return typed->ms;
    if (typed->kind == TIME_BEFORE_END)
        return (int64_t)end->head.time_ms - typed->ms;
    const struct point_head *nearest = &timeline->points.items[0].head;
    for (size_t i = 1; i < timeline->points.count; i++) {
        const struct point_head *head = &timeline->points.items[i].head;
        if (llabs((int64_t)head->unix_ms - typed->ms) <=
            llabs((int64_t)nearest->unix_ms - typed->ms))
            nearest = head;
    }
    return (int64_t)nearest->time_ms + (typed->ms - (int64_t)nearest->unix_ms);
}

struct choice {
    const char *flag, *text;
    bool may_be_early; /* a time before the history means its start */
};

/* These two replace `*point`, which is at first what a length of time is counted back from. */
static bool choose_by_time(struct profile *profile, const struct choice *choice,
                           const struct typed_time *typed, const struct timeline_point **point,
                           struct failure *failure)
{
    const struct timeline *timeline = profile->timeline;
    const struct point_head *first = &timeline->points.items[0].head;
    const struct point_head *last = &timeline_last(timeline)->head;
    int64_t wanted = history_time(timeline, typed, *point);
    int64_t slack = (int64_t)timeline->interval_ms;
    slack += typed->kind == TIME_ABSOLUTE ? ABSOLUTE_SLACK_MS : 0;
    bool is_early = wanted < (int64_t)first->time_ms - slack;
    if (wanted > (int64_t)last->time_ms + slack || (is_early && !choice->may_be_early))
        return fail(failure, "--%s '%s' is outside the history of %s.\nIt runs from %s to %s (%s).",
                    choice->flag, choice->text, profile->source,
                    show_time((int64_t)first->unix_ms).text, show_time((int64_t)last->unix_ms).text,
                    show_duration((double)(last->time_ms - first->time_ms) / 1000).text);

    *point = timeline_nearest(timeline, wanted < 0 ? 0 : (uint64_t)wanted);
    int64_t distance = llabs((int64_t)(*point)->head.time_ms - wanted);
    if (is_early)
        profile_caveat(profile, "The history begins only at %s, so the change is since then.",
                       show_time((int64_t)first->unix_ms).text);
    else if (distance > 2 * (int64_t)timeline->interval_ms)
        profile_caveat(profile, "The nearest point to '%s' is %s away from it, at %s.",
                       choice->text, show_duration((double)distance / 1000).text,
                       show_time((int64_t)(*point)->head.unix_ms).text);
    return true;
}

static bool choose(struct profile *profile, const struct choice *choice,
                   const struct timeline_point **point, struct failure *failure)
{
    const struct timeline *timeline = profile->timeline;
    struct typed_time typed;
    if (!time_parse(choice->text, (int64_t)timeline_last(timeline)->head.unix_ms,
                    (int64_t)time(NULL) * 1000, &typed))
        return fail(failure, "--%s '%s' " TIME_HELP, choice->flag, choice->text);
    if (typed.kind != TIME_PEAK)
        return choose_by_time(profile, choice, &typed, point, failure);
    *point = &timeline->peak;
    return timeline->has_peak ||
           fail(failure,
                "%s holds no peak: nothing had been sampled, or the recording is cut before it.",
                profile->source);
}

bool moment_select(const struct arguments *arguments, struct profile *profile,
                   struct failure *failure)
{
    if (!timeline_require(profile, failure))
        return false;
    const struct timeline_point *point = timeline_last(profile->timeline);
    struct choice at = {"at", flag_value(arguments, "at"), false};
    if (at.text) {
        if (!choose(profile, &at, &point, failure))
            return false;
        timeline_select(profile, point);
    }
    struct choice since = {"since", flag_value(arguments, "since"), true};
    if (since.text) {
        if (!choose(profile, &since, &point, failure))
            return false;
        timeline_select_base(profile, point);
    }
    return true;
}

bool moment_time(const struct arguments *arguments, const char *flag, const struct profile *profile,
                 int64_t *unix_ms, struct failure *failure)
{
    const char *text = flag_value(arguments, flag);
    struct typed_time typed;
    if (!text)
        return true;
    if (!time_parse(text, profile->taken_ms, (int64_t)time(NULL) * 1000, &typed))
        return fail(failure, "--%s '%s' " TIME_HELP, flag, text);
    if (typed.kind == TIME_PEAK)
        return fail(failure,
                    "--%s needs a time here. To see when the peak was: tally top --at peak", flag);
    *unix_ms = typed.kind == TIME_ABSOLUTE      ? typed.ms
               : typed.kind == TIME_AFTER_START ? profile->process.started_ms + typed.ms
                                                : profile->taken_ms - typed.ms;
    return *unix_ms <= profile->taken_ms ||
           fail(failure, "--%s '%s' is outside the history of %s.\nIt runs from %s to %s.", flag,
                text, profile->source, show_time(profile->process.started_ms).text,
                show_time(profile->taken_ms).text);
}

const char *moment_label(struct profile *profile)
{
    if (!profile->timeline || !profile->timeline->selected)
        return profile->source;
    return pool_format(&profile->pool, "%s at %s", profile->source,
                       show_time(profile->taken_ms).text);
}
