/* The ledger of statements, as part of the profile model: the runs that reached LARGE_RUN, by shape
 * and again by user. Sizes are of usable bytes, and times are Unix times.
 *
 *     account -> period -> cluster
 *            \-> site */
#pragma once

#include "prof/format/ledger_fields.h"
#include "prof/tally/model/profile.h"

/* Runs whose peaks were alike. */
struct cluster {
    double bytes, runs;
};

/* Runs that ended between two times. One that had not ended is a period of its own. */
struct period {
    int64_t first_ms, last_ms;
    double most;               /* the highest peak */
    double used, most_used;    /* the resident part of the peaks: their sum, and the highest */
    double at_once;            /* the most that the account's runs held together */
    uint32_t together;         /* the most of them that held much at one time */
    double waiters, waited_ms; /* the runs that a guard made wait, and for how long in all */
    uint32_t cluster_count;
    const struct cluster *clusters;
};

struct held_site {
    uint32_t site;
    double bytes;
};

/* A shape that the library dropped, and that came back, has two. */
struct account {
    enum account_kind kind;
    const char *name;        /* NULL if it is not known, or was withheld */
    struct strings partners; /* a shape's users; a user's largest shape */
    size_t site_count;
    const struct held_site *sites; /* the most that its largest run held at each; largest first */
    ARRAY(struct period) periods;
    size_t running; /* its runs that hold much now, */
    double held;    /* and what they hold */
    size_t waiting; /* its runs that wait for memory now */
};

struct ledger {
    ARRAY(struct account) accounts;
    unsigned flags; /* a set of ledger_flag */
    /* The runs of accounts that the library dropped to make room, and about the largest of them. */
    struct {
        double runs, largest;
    } lost[ACCOUNT_KINDS];
    double waits, waited_ms; /* of all runs since the start, those that were dropped too */
};
