/* See watch_frame.h. */
#include "prof/tally/cli/watch/watch_frame.h"

#include "prof/tally/read/source.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct timeline_point *point_at_step(const struct timeline *timeline, size_t step)
{
    uint64_t ago = (TREND_STEPS - 1 - step) * TREND_SECONDS * 1000 / (TREND_STEPS - 1);
    uint64_t now = timeline_last(timeline)->head.time_ms;
    /* The first point is the empty process, from which every trend would seem to climb. */
    const struct timeline_point *point = timeline_nearest(timeline, now > ago ? now - ago : 0);
    return point == timeline->points.items && timeline->points.count > 1 ? point + 1 : point;
}

/* Returns each site's row, for free(). */
static uint32_t *add_parts(struct watch_frame *frame)
{
    struct profile *profile = frame->profile;
    uint32_t *rows = allocate(profile->sites.count + 1, sizeof *rows);
    struct site_value *values = sites_at(profile, NULL);
    struct hash names = {0};
    for (uint32_t i = 0; i < profile->sites.count; i++) {
        struct group group = site_group(profile, i);
        size_t count = frame->parts.count;
        rows[i] = hash_intern(&names, group.name, strlen(group.name), count);
        if (rows[i] == count)
            *ARRAY_PUSH(frame->parts) =
                (struct watch_row){.name = group.name, .mostly = "", .detail = group.variables};
        frame->parts.items[rows[i]].bytes += site_value_resident(&values[i]);
    }
    free(values);
    hash_release(&names);
    return rows;
}

static void add_sessions(struct watch_frame *frame)
{
    for (size_t i = 0; i < frame->assessment->blame.rows.count; i++) {
        const struct session_row *row = &frame->assessment->blame.rows.items[i];
        const char *statement = !row->open               ? "(closed)"
                                : !row->running          ? "(idle)"
                                : row_is_held(row)       ? "(held)"
                                : row->running_statement ? row->running_statement
                                                         : "(running)";
        *ARRAY_PUSH(frame->sessions) = (struct watch_row){
            .session = row->id,
            .name = row->user ? row->user : "",
            .mostly = row->group ? row->group : "",
            .detail = statement,
            .closed = !row->open,
            .bytes = row->amount.bytes,
        };
    }
}

static void add_step(struct watch_frame *frame, size_t step, const struct timeline_point *point,
                     const struct site_value *values, const uint32_t *part_of_site)
{
    const struct profile *profile = frame->profile;
    frame->used_trend[step] = (double)point_limit(point).used;
    for (size_t i = 0; i < profile->sites.count; i++)
        frame->parts.items[part_of_site[i]].trend[step] += site_value_resident(&values[i]);
    for (size_t i = 0; i < frame->sessions.count; i++) {
        struct watch_row *row = &frame->sessions.items[i];
        const struct session *then =
            sessions_find(profile, sessions_at(profile, point), row->session);
        row->trend[step] = then ? session_amount(profile, then).bytes : 0;
    }
}

static void add_trends(struct watch_frame *frame, const uint32_t *part_of_site)
{
    const struct timeline *timeline = frame->profile->timeline;
    struct site_value *values = timeline_values(frame->profile);
    const struct timeline_point *applied = timeline->points.items;
    for (size_t step = 0; step < TREND_STEPS; step++) {
        const struct timeline_point *point = point_at_step(timeline, step);
        for (; applied <= point; applied++)
            timeline_apply(timeline, applied, values);
        add_step(frame, step, point, values, part_of_site);
    }
    free(values);
    for (size_t i = 0; i < frame->parts.count; i++) {
        struct watch_row *row = &frame->parts.items[i];
        row->change = row->trend[TREND_STEPS - 1] - row->trend[0];
    }
    /* A point lists only the largest sessions, so whether a change is known is for the analysis. */
    for (size_t i = 0; i < frame->sessions.count; i++) {
        const struct session_row *session = &frame->assessment->blame.rows.items[i];
        struct watch_row *row = &frame->sessions.items[i];
        row->change = session->has_change ? session->change : NAN;
        row->trend[TREND_STEPS - 1] = row->bytes;
    }
}

static void drop_empty_parts(watch_rows *parts)
{
    size_t kept = 0;
    for (size_t i = 0; i < parts->count; i++) {
        if (parts->items[i].bytes > 0 || parts->items[i].change != 0)
            parts->items[kept++] = parts->items[i];
    }
    parts->count = kept;
}

/* No audit: that asks the kernel about every page, which is too much for each second. */
bool watch_frame_take(struct watch_frame *frame, const struct target *target,
                      const struct name_options *names, struct failure *failure)
{
    *frame = (struct watch_frame){.profile = source_open_target(target, ASSESSMENT_WANTS, failure)};
    if (!frame->profile)
        return false;
    if (!frame->profile->room)
        return fail(failure, "%s has ended.", target->label);
    names_resolve(frame->profile, names);
    frame->assessment = assess(frame->profile, NULL);
    frame->statements = statements_rank(frame->profile, ACCOUNT_SHAPE, 0);
    add_sessions(frame);
    uint32_t *part_of_site = add_parts(frame);
    if (frame->profile->timeline)
        add_trends(frame, part_of_site);
    free(part_of_site);
    drop_empty_parts(&frame->parts);
    return true;
}

void watch_frame_release(struct watch_frame *frame)
{
    free(frame->parts.items);
    free(frame->sessions.items);
    profile_destroy(frame->profile);
    *frame = (struct watch_frame){0};
}

double *watch_row_sites(const struct watch_frame *frame, const struct watch_row *row)
{
    struct profile *profile = frame->profile;
    double *bytes = allocate(profile->sites.count + 1, sizeof *bytes);
    const struct session *session =
        row->session ? sessions_find(profile, sessions_shown(profile), row->session) : NULL;
    for (size_t i = 0; session && i < session->share_count; i++) {
        const struct session_share *share = &session_shares(profile, session)[i];
        if (share->site != NONE)
            bytes[share->site] += share->amount.bytes;
    }
    struct site_value *values = sites_at(profile, NULL);
    for (uint32_t i = 0; !row->session && i < profile->sites.count; i++) {
        if (strcmp(site_group(profile, i).name, row->name) == 0)
            bytes[i] = site_value_resident(&values[i]);
    }
    free(values);
    return bytes;
}
