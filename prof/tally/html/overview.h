/* All that a report tells of one source: its analyses, and the moments that it can show. */
#pragma once

#include "prof/tally/assess/assessment.h"

/* A site of the profile or of the base that is not hidden, and has held something. Most sites of a
 * server have freed all that they allocated before any point saw it. */
struct listed_site {
    struct profile *profile;
    uint32_t site;
    uint32_t part; /* an index in the overview's */
    bool in_history;
};

struct overview {
    struct profile *profile;
    struct profile *base; /* to compare with, or NULL */
    const struct assessment *assessment;
    const struct explanation *explanation; /* the assessment's */

    ARRAY(struct listed_site) sites; /* the profile's, then the base's */
    /* The explanation's groups in its order, then those that only the past or the base has, without
     * amounts. Their names are those of group_label(). */
    ARRAY(struct group) parts;

    /* Points of the history in order of time, the peak among them; none without a history. The last
     * is the end, which the profile's live amounts stand for. */
    ARRAY(const struct timeline_point *) moments;
    size_t points_left_out;
    uint32_t peak;    /* the moment of the heap's peak, or NONE */
    uint32_t settled; /* the first moment after start-up */
};

/* Names must have been resolved in both profiles, which must outlast the overview. */
void overview_gather(struct overview *overview, struct profile *profile, struct profile *base);
void overview_release(struct overview *overview);

/* The moment nearest to a point of the history. */
uint32_t overview_moment(const struct overview *overview, const struct timeline_point *point);

/* Whether a report lists a finding. Of the checks that pass, only two tell anything. */
bool overview_shows(const struct finding *finding);

/* What the part of the cause of finding number `index` is; "" if an earlier finding says so. */
const char *overview_about(const struct overview *overview, size_t index);

/* What a report opens with if it has no warning; else NULL. */
#define ALL_WELL "No sign of trouble with memory."
const char *overview_all_well(const struct overview *overview);

/* The last moment. Without a history it is 0, and stands for the profile itself. */
INLINE uint32_t overview_end(const struct overview *overview)
{
    return overview->moments.count ? (uint32_t)overview->moments.count - 1 : 0;
}

INLINE uint32_t listed_stack(const struct listed_site *listed)
{
    return listed->profile->sites.items[listed->site].stack;
}
