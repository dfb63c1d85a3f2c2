/* What a history says about the use: how high it has been, and when it began to climb. */
#pragma once

#include "prof/format/limit.h"
#include "prof/tally/model/timeline.h"

INLINE double point_figure(const struct timeline_point *point, enum figure which)
{
    return (double)point->head.figures[which];
}

/* The limit and the use at a point; and the process's own part of that use. */
struct limit point_limit(const struct timeline_point *point);
double point_own(const struct timeline_point *point);

/* The bytes that all sites had requested at a point. */
double point_requested(const struct timeline_point *point);

/* The most of something that counted against the limit. */
struct high_point {
    double bytes;
    const struct timeline_point *point;
};

/* The use at the heap's peak. The point is NULL if there is no peak. */
struct high_point outlook_heap_peak(const struct timeline *timeline);

/* The highest use in the history. The heap's peak counts, though it lay between two points. */
struct high_point outlook_highest(const struct timeline *timeline);

/* The first point after start-up. */
const struct timeline_point *outlook_settled(const struct profile *profile);

/* Where the climb to `top` began, or NULL if the use has not risen by `least` since start-up. A
 * steep climb that follows a slow one counts by itself. */
const struct timeline_point *outlook_foot(const struct profile *profile, struct high_point top,
                                          double least);
