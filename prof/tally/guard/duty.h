/* Guards one process, a step at a time: measures it, gives held statements their turns, and when
 * the policy says so has a statement ended. */
#pragma once

#include "prof/tally/guard/census.h"
#include "prof/tally/guard/lease.h"
#include "prof/tally/guard/link.h"
#include "prof/tally/read/headroom.h"

/* A KILL whose effect has yet to show. */
struct victim {
    struct candidate candidate; /* without its strings */
    bool is_sent;               /* and not refused, or only logged */
    unsigned kills;
    int64_t sent_ms, resent_ms;
    int64_t ended_ms;  /* or 0 */
    double room;       /* when it was sent */
    uint64_t peak_rss; /* since */
};

/* A time during which statements wait, as the log tells of it. */
struct herd {
    int64_t began_ms, seen_ms; /* when one was first and last seen to wait; 0 between herds */
    int64_t granted_ms;
    bool is_told;
    size_t most; /* that waited at once */
    double longest_ms, highest_share;
};

/* Set the pointers and the target, and zero the rest. */
struct duty {
    const struct guard_rules *rules;
    struct guard_link *link;
    struct guard_log *log;
    struct target target;

    struct functions functions;
    struct lease lease;
    struct headroom headroom;
    struct limit_trend trend;
    struct outlook outlook;
    int64_t measured_ms;
    int64_t full_ms; /* when the headroom was last measured in full */
    uint64_t full_rss;

    struct blame_poll poll;
    struct census census;
    int64_t polled_ms;
    double planned_room; /* when the credit was last set */
    double answer_ms;    /* the longest that the library has lately taken to answer */
    bool is_blind;       /* it did not answer */

    ARRAY(struct victim) victims;
    struct herd herd;
    int64_t needed_ms; /* when a person was last needed */
    int64_t named_ms;
    uint64_t named;       /* whom the log has named since then: an id, or NAMED_NOBODY; else 0 */
    bool is_named_unsure; /* its stack was missing just then, so the reason is given again */
};

/* Reads the server's landmarks, and takes the lease. */
bool duty_start(struct duty *duty, struct failure *failure);
/* Returns how many milliseconds to wait until the next step, or -1 if the process has ended. */
int duty_step(struct duty *duty);
void duty_release(struct duty *duty);
