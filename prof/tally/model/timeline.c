/* A process's history in the profile model. See timeline.h. */
#include "prof/tally/model/timeline.h"

#include "prof/tally/base/units.h"

#include <math.h>
#include <stdlib.h>

/* 64 PiB, or two million years. A larger number is damage, and 255 of these still add up in 64
 * bits. */
#define NUMBER_LIMIT ((uint64_t)1 << 56)
/* The sites' sum can exceed the live heap by chance, up to this many standard errors. */
#define CHANCE_ERRORS 3
/* The peak borrows the figures of a point whose sites are within a twentieth of its own. */
#define PEAK_LATE_MOST 0.1

static void timeline_release(void *thing)
{
    struct timeline *timeline = thing;
    free(timeline->points.items);
    free(timeline->changes.items);
    free(timeline);
}

static uint64_t get_number(struct format_record *record)
{
    uint64_t number = format_get(record);
    record->malformed |= number >= NUMBER_LIMIT;
    return number;
}

/* A stream may begin its history again; only the last beginning counts. */
static bool read_start(struct profile *profile, struct format_record *record)
{
    uint64_t interval_ms = get_number(record);
    if (interval_ms == 0 || record->malformed)
        return false;
    if (!profile->timeline) {
        profile->timeline = allocate(1, sizeof *profile->timeline);
        profile_own(profile, profile->timeline, timeline_release);
    }
    struct timeline *timeline = profile->timeline;
    timeline->interval_ms = interval_ms;
    timeline->points.count = timeline->changes.count = timeline->pending = 0;
    timeline->has_peak = false;
    return true;
}

static bool read_changes(struct profile *profile, struct format_record *record, stack_finder *find,
                         void *context)
{
    profile->timeline->annotated = profile->timeline->changes.count;
    for (uint64_t key = 0; format_has_more(record) && !record->malformed;) {
        key += format_get(record);
        struct site_value value = {.bytes = get_number(record)};
        if (value.bytes) {
            value.count = get_number(record);
            value.deviation = get_number(record);
            value.birth_ms = get_number(record);
        }
        uint32_t stack = find(context, SITE_KEY_STACK(key));
        if (stack == NONE && value.bytes)
            return false;
        if (stack == NONE)
            continue;
        uint32_t site =
            profile_site(profile, stack, SITE_KEY_IS_MAPPING(key) ? SITE_MMAP : SITE_HEAP);
        *ARRAY_PUSH(profile->timeline->changes) =
            (struct site_change){site, !SITE_KEY_IS_MAPPING(key), value};
    }
    return !record->malformed;
}

/* Follows the CHANGES record that it adds to, and lists some of its sites in the same order. */
static bool read_untouched(struct profile *profile, struct format_record *record,
                           stack_finder *find, void *context)
{
    struct timeline *timeline = profile->timeline;
    struct site_change *changes = timeline->changes.items;
    size_t *at = &timeline->annotated;
    for (uint64_t key = 0; format_has_more(record) && !record->malformed; ++*at) {
        key += format_get(record);
        uint32_t stack = find(context, SITE_KEY_STACK(key));
        if (stack == NONE)
            return false;
        uint32_t site =
            profile_site(profile, stack, SITE_KEY_IS_MAPPING(key) ? SITE_MMAP : SITE_HEAP);
        while (*at < timeline->changes.count &&
               (changes[*at].site != site || !changes[*at].value.bytes))
            ++*at;
        if (*at >= timeline->changes.count)
            return false;
        changes[*at].value.untouched = size_min(get_number(record), changes[*at].value.bytes);
    }
    return !record->malformed;
}

/* Figures that were read before the leap to the peak say nothing of it. */
static void forget_early_figures(struct timeline_point *peak)
{
    uint64_t *figures = peak->head.figures;
    if (point_late(peak) <= PEAK_LATE_MOST * (double)figures[FIGURE_HEAP_SITES])
        return;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (figure != FIGURE_HEAP_SITES && figure != FIGURE_MAPPING_SITES)
            figures[figure] = 0;
}

static bool read_point(struct timeline *timeline, struct format_record *record)
{
    struct timeline_point point = {.first_change = timeline->pending,
                                   .change_count = timeline->changes.count - timeline->pending};
    point.head.time_ms = get_number(record);
    point.head.unix_ms = get_number(record);
    point.head.flags = format_get(record);
    for (size_t figure = 0; figure < FIGURE_COUNT; figure++)
        point.head.figures[figure] = format_get(record);
    if (record->malformed)
        return false;

    if (point.head.flags & POINT_PEAK) {
        forget_early_figures(&point);
        timeline->peak = point;
        timeline->has_peak = true;
    } else if (timeline->points.count &&
               point.head.time_ms < timeline_last(timeline)->head.time_ms) {
        return false;
    } else {
        *ARRAY_PUSH(timeline->points) = point;
    }
    timeline->pending = timeline->changes.count;
    return true;
}

bool timeline_read(struct profile *profile, struct format_record *record, stack_finder *find,
                   void *context)
{
    switch (record->type) {
    case FORMAT_HISTORY:
        return read_start(profile, record);
    case FORMAT_CHANGES:
        return profile->timeline && read_changes(profile, record, find, context);
    case FORMAT_UNTOUCHED:
        return profile->timeline && read_untouched(profile, record, find, context);
    case FORMAT_POINT:
        return profile->timeline && read_point(profile->timeline, record);
    default:
        return true;
    }
}

void timeline_finish(struct profile *profile)
{
    if (profile->timeline && profile->timeline->points.count == 0)
        profile->timeline = NULL;
}

void timeline_settle(struct profile *profile, const struct stream *stream)
{
    struct format_record record;
    bool is_finished = stream_last(stream, FORMAT_END, &record);
    if (profile->timeline && (!is_finished || !stream_last(stream, FORMAT_SITE, &record)))
        timeline_select(profile, timeline_last(profile->timeline));
    if (is_finished)
        return;
    if (profile->timeline)
        profile_caveat(profile,
                       "The recording has no end: its process was killed or is still running, or "
                       "the file is cut short. Its last point is of %s.",
                       show_time(profile->taken_ms).text);
    else if (stream->ending == FORMAT_WHOLE)
        profile_caveat(profile, "The recording is cut short before its first point.");
}

bool timeline_require(const struct profile *profile, struct failure *failure)
{
    if (profile->timeline)
        return true;
    if (profile->process.live)
        return fail(failure,
                    "%s keeps no history, because it was started with "
                    "history_interval_ms:0.",
                    profile->source);
    return fail(failure,
                "%s holds no history.\nName a running process, or a recording from record_dir, "
                "`tally run` or `tally export --format recording`.",
                profile->source);
}

struct site_value *timeline_values(const struct profile *profile)
{
    return allocate(profile->sites.count + 1, sizeof(struct site_value));
}

double point_late(const struct timeline_point *point)
{
    const uint64_t *figures = point->head.figures;
    double sites = (double)figures[FIGURE_HEAP_SITES], late = sites - (double)figures[FIGURE_LIVE];
    double error = sqrt(sites * (double)figures[FIGURE_SAMPLE_PERIOD]);
    return figures[FIGURE_LIVE] && late > CHANCE_ERRORS * error ? late : 0;
}

static double heap_gain(const struct site_change *change, const struct site_value *values)
{
    double gain = (double)change->value.bytes - (double)values[change->site].bytes;
    return change->is_heap ? fmax(gain, 0) : 0;
}

/* The `late` bytes count as untouched, in the sites that grew. */
static void apply_changes(const struct timeline *timeline, const struct timeline_point *point,
                          double late, struct site_value *values)
{
    double gain = 0;
    for (size_t i = 0; late > 0 && i < point->change_count; i++)
        gain += heap_gain(&timeline->changes.items[point->first_change + i], values);
    double share = gain > 0 ? fmin(late / gain, 1) : 0;
    for (size_t i = 0; i < point->change_count; i++) {
        const struct site_change *change = &timeline->changes.items[point->first_change + i];
        uint64_t untouched = (uint64_t)nearest_integer(share * heap_gain(change, values));
        values[change->site] = change->value;
        values[change->site].untouched =
            size_min(size_max(change->value.untouched, untouched), change->value.bytes);
    }
}

void timeline_apply(const struct timeline *timeline, const struct timeline_point *point,
                    struct site_value *values)
{
    /* What was late for the point before is so no longer. */
    bool is_peak = point == &timeline->peak;
    if (!is_peak && point > timeline->points.items && point_late(point - 1) > 0)
        apply_changes(timeline, point - 1, 0, values);
    apply_changes(timeline, point, is_peak ? 0 : point_late(point), values);
}

struct site_value *timeline_values_at(const struct profile *profile,
                                      const struct timeline_point *point)
{
    const struct timeline *timeline = profile->timeline;
    struct site_value *values = timeline_values(profile);
    if (point != &timeline->peak)
        for (const struct timeline_point *before = timeline->points.items; before < point; before++)
            timeline_apply(timeline, before, values);
    timeline_apply(timeline, point, values);
    return values;
}

struct amount site_value_amount(const struct site_value *value)
{
    double deviation = (double)value->deviation;
    return (struct amount){(double)value->bytes, (double)value->count, deviation * deviation};
}

const struct timeline_point *timeline_last(const struct timeline *timeline)
{
    return &timeline->points.items[timeline->points.count - 1];
}

const struct timeline_point *timeline_nearest(const struct timeline *timeline, uint64_t time_ms)
{
    const struct timeline_point *point = timeline_last(timeline);
    while (point > timeline->points.items && point[-1].head.time_ms >= time_ms)
        point--;
    bool earlier_is_nearer = point > timeline->points.items && point->head.time_ms > time_ms &&
                             time_ms - point[-1].head.time_ms < point->head.time_ms - time_ms;
    return earlier_is_nearer ? point - 1 : point;
}

static void add_caveats(struct profile *profile, const struct timeline_point *point)
{
    struct shown when = show_time((int64_t)point->head.unix_ms);
    if (point->head.flags & POINT_PARTIAL)
        profile_caveat(profile,
                       "So many sites changed at %s that the smallest changes are missing.",
                       when.text);
    if (!(point->head.flags & POINT_PEAK) && !point->head.figures[FIGURE_SAMPLE_PERIOD])
        profile_caveat(profile, "Profiling was off at %s: blocks allocated meanwhile are missing.",
                       when.text);
}

void timeline_select(struct profile *profile, const struct timeline_point *point)
{
    struct site_value *values = timeline_values_at(profile, point);
    for (size_t site = 0; site < profile->sites.count; site++) {
        profile->sites.items[site].live = site_value_amount(&values[site]);
        profile->sites.items[site].total = (struct amount){0};
    }
    free(values);
    profile->parts.count = profile->samples.count = 0;
    profile->has_totals = false;
    profile->taken_ms = (int64_t)point->head.unix_ms;
    profile->process.rss = point->head.figures[FIGURE_RSS];
    uint64_t period = point->head.figures[FIGURE_SAMPLE_PERIOD];
    if (period)
        profile->sample_period = period > 1 ? period : 0;
    profile->timeline->selected = point;
    add_caveats(profile, point);
}

void timeline_select_base(struct profile *profile, const struct timeline_point *point)
{
    struct site_value *values = timeline_values_at(profile, point);
    for (size_t site = 0; site < profile->sites.count; site++)
        profile->sites.items[site].base = site_value_amount(&values[site]);
    free(values);

    const struct timeline_point *shown = timeline_shown(profile->timeline);
    double seconds = ((double)shown->head.time_ms - (double)point->head.time_ms) / 1000;
    profile->has_base = true;
    profile->base_source = pool_format(
        &profile->pool, "%s (%s %s)", show_time((int64_t)point->head.unix_ms).text,
        show_duration(seconds < 0 ? -seconds : seconds).text, seconds < 0 ? "later" : "earlier");
    profile->timeline->base = point;
    add_caveats(profile, point);
}
