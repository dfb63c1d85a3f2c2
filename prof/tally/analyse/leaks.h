/* Finds the sites of a history that grow steadily and whose blocks grow old. */
#pragma once

#include "prof/tally/analyse/group.h"
#include "prof/tally/analyse/growth.h"
#include "prof/tally/model/timeline.h"

/* One cause of growth: a part of a server, or where that is unknown an owner. */
struct suspect {
    const char *function; /* the owner of `site` */
    const char *module;   /* the path of the file that holds that function; NULL if unknown */
    struct group group;   /* of `site`, without amounts */
    enum site_kind kind;
    uint32_t site;         /* the one that grew most */
    const uint32_t *sites; /* those that grew */
    uint32_t site_count;
    bool has_returned; /* it was freed once, as by a KILL, and has grown again since */
    struct amount live;
    struct growth growth;
    double hours_to_limit; /* if it alone goes on growing; negative if the limit is unknown */
};

struct leaks {
    uint64_t intervals;             /* that the history covers */
    uint64_t intervals_needed;      /* for a verdict */
    bool has_verdict;               /* false if the history is too short or sampling is off */
    ARRAY(struct suspect) suspects; /* fastest first */
    double bytes_per_hour;          /* of all suspects */
    double hours_to_limit;          /* at that rate; negative if unknown or there is no suspect */
};

/* Judges the visible sites of a profile that has a timeline and names. Release the result with
 * free(leaks->suspects.items). */
void leaks_find(struct profile *profile, struct leaks *leaks);

/* Says why there is no verdict, in words that last as long as the profile. NULL if there is one. */
const char *leaks_no_verdict(struct profile *profile, const struct leaks *leaks);
