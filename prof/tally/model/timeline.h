/* A process's history, as part of the profile model: points in time, each with the figures of
 * prof/format/point.h and with what every site held.
 *
 * A point lists only the sites that changed, so read the sites by replaying the points in order:
 *
 *     struct site_value *values = timeline_values(profile);
 *     for (size_t i = 0; i < timeline->points.count; i++) {
 *         timeline_apply(timeline, &timeline->points.items[i], values);
 *         ... values[site] is what profile->sites.items[site] held at point i ...
 *     }
 *
 * Points are in order of time_ms but not evenly spaced. A recording can have tens of thousands. */
#pragma once

#include "prof/format/format.h"
#include "prof/format/point.h"
#include "prof/tally/model/profile.h"
#include "prof/tally/model/stream.h"

struct site_change {
    uint32_t site;
    bool is_heap;
    struct site_value value; /* what it holds from here on */
};

struct timeline_point {
    struct point_head head;
    size_t first_change, change_count;
};

struct timeline {
    uint64_t interval_ms;                /* not 0 */
    ARRAY(struct timeline_point) points; /* at least one, once timeline_finish has run */
    ARRAY(struct site_change) changes;

    /* The heap's peak, which usually lies between two points and is not among them. Apply it to
     * fresh values. If it was too brief to be measured, only its FIGURE_*_SITES are known. */
    bool has_peak;
    struct timeline_point peak;

    /* The point that the profile's live amounts stand for, after timeline_select; else NULL. */
    const struct timeline_point *selected;
    /* The point that its base amounts stand for, after timeline_select_base; else NULL. */
    const struct timeline_point *base;

    size_t pending;   /* the first of the changes that no point has claimed yet */
    size_t annotated; /* the first of those that an UNTOUCHED record may still add to */
};

/* Gives the profile's stack for an id of the stream, or NONE. */
typedef uint32_t stack_finder(void *context, uint64_t id);

/* Takes in a record of a stream, and ignores those that are not the history's. Sets
 * `profile->timeline` at the first. Returns false if the record makes no sense. */
bool timeline_read(struct profile *profile, struct format_record *record, stack_finder *find,
                   void *context);
/* Follows the last record. Leaves `profile->timeline` NULL if there was no whole point. */
void timeline_finish(struct profile *profile);

/* For a stream that was read from a file. Without its END record the last snapshot may be partial
 * or absent, so the profile shows the last point instead, and says so. */
void timeline_settle(struct profile *profile, const struct stream *stream);

/* Fails, saying why, if the profile has no history. The functions below need one. */
bool timeline_require(const struct profile *profile, struct failure *failure);

/* A point's sites and sessions are listed a moment after its figures. Returns what a leaping heap
 * gained in between, which they hold and its RSS does not. */
double point_late(const struct timeline_point *point);

/* A value for each of the profile's sites, all empty, for free(). */
struct site_value *timeline_values(const struct profile *profile);
void timeline_apply(const struct timeline *timeline, const struct timeline_point *point,
                    struct site_value *values);
/* The values at one of the points or at the peak, for free(). */
struct site_value *timeline_values_at(const struct profile *profile,
                                      const struct timeline_point *point);

struct amount site_value_amount(const struct site_value *value);

const struct timeline_point *timeline_last(const struct timeline *timeline);
/* The point that is selected, or else the last. */
INLINE const struct timeline_point *timeline_shown(const struct timeline *timeline)
{
    return timeline->selected ? timeline->selected : timeline_last(timeline);
}

/* The point nearest to a time on the clock of time_ms. */
const struct timeline_point *timeline_nearest(const struct timeline *timeline, uint64_t time_ms);

/* Makes the profile show `point`: sets each site's live amount, the time and the RSS. Threads,
 * single samples and totals are not kept in the history, and are dropped. */
void timeline_select(struct profile *profile, const struct timeline_point *point);
/* Sets each site's base amount to what it held at `point`. */
void timeline_select_base(struct profile *profile, const struct timeline_point *point);
