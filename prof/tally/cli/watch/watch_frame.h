/* What one frame of `tally watch` shows, as plain data. Trends come from the process's own history,
 * so the first frame already has them, and nothing is carried from one frame to the next. */
#pragma once

#include "prof/tally/analyse/statements.h"
#include "prof/tally/assess/assessment.h"
#include "prof/tally/symbols/names.h"

/* A trend has this many values, evenly spaced over the last minute; the last is the present. */
#define TREND_STEPS 13
#define TREND_SECONDS 60

/* A part of the server, or a session. */
struct watch_row {
    uint64_t session;            /* its id; 0 for a part */
    const char *name;            /* of the part, or of the session's user */
    const char *mostly, *detail; /* a session's part and statement; "" and a part's settings */
    bool closed;
    double bytes, change; /* resident ones of a part, and requested ones of a session */
    double trend[TREND_STEPS];
};

typedef ARRAY(struct watch_row) watch_rows;

struct watch_frame {
    struct profile *profile;
    const struct assessment *assessment;
    double used_trend[TREND_STEPS]; /* there are trends only if the profile has a timeline */
    watch_rows parts, sessions;
    struct statement_rows statements;
};

/* Asks the process. Release the frame in either case. */
bool watch_frame_take(struct watch_frame *frame, const struct target *target,
                      const struct name_options *names, struct failure *failure);
void watch_frame_release(struct watch_frame *frame);

/* What each site holds for a row, for free(). */
double *watch_row_sites(const struct watch_frame *frame, const struct watch_row *row);
