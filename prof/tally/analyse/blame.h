/* What each session holds, and what would free it. This is the one ranking of sessions: the guard
 * and the assessment judge by it.
 *
 * Open the source with SOURCE_SESSIONS, and resolve its names. The analysis is of the moment that
 * the profile shows. Strings last as long as the profile. */
#pragma once

#include "prof/tally/model/sessions.h"

struct session_row {
    uint64_t id;                   /* 0 in a row that stands for several sessions */
    size_t sessions;               /* how many it stands for; 0 if that is not known */
    const char *user;              /* or NULL */
    const struct session *session; /* NULL in a sum, and for one that has gone */
    bool open;
    bool running; /* in a statement, whether or not its text is known */
    bool system;  /* the server's own, such as replication: never to be killed */

    struct amount amount; /* what it allocated and is still live; see amount_error */
    bool has_change;
    double change; /* since the base: see blame_within */

    /* These three add up to the bytes. A closed session's are all in the last two. */
    double connection_bytes; /* closing the connection frees them; includes `statement_bytes` */
    double shared_bytes;     /* in caches and tables that outlive it: no KILL frees them */
    double unknown_bytes;    /* nothing says when they go; for a closed session, they stayed */

    double statement_bytes; /* ending the running statement frees them */
    double unsure_bytes;    /* the unknown ones that it allocated: ending it may free them too */

    /* The figures above are requested bytes, and these are resident. A poll takes all to be. */
    double own_resident; /* all but the shared ones; 0 for a closed session */
    double connection_resident, statement_resident;

    const char *group;             /* the part of the server that has most of its bytes, or NULL */
    const char *statement;         /* the shape that allocated most of them, or NULL */
    const char *running_statement; /* the shape of the one that runs, or NULL */
    uint64_t run; /* differs for each statement that it runs; 0 if that is not known */
};

/* Whether a guard makes its statement wait for memory. */
INLINE bool row_is_held(const struct session_row *row)
{
    return row->session && (row->session->work.flags & WORK_HELD);
}

struct blame {
    bool known;                     /* false if the source cannot tell of sessions; see `note` */
    const char *note;               /* then says why */
    bool is_server;                 /* its sessions are connections, which KILL can end */
    ARRAY(struct session_row) rows; /* single sessions, open and closed, largest first */
    struct session_row open_rest, closed_rest; /* those that the source does not list singly */
    double change_seconds; /* how far back the base lies; 0 if no row has a change */

    /* Open sessions that were ever sampled. One that stays under the sample period may not be. */
    size_t open_count;
    double open_bytes, median_bytes;
    double closed_bytes; /* left behind */
    double heap_bytes;   /* of the whole process, sessions' or not; 0 in a poll */
};

enum blame_key {
    BLAME_BY_SESSION,
    BLAME_BY_USER,
    BLAME_BY_STATEMENT /* that allocated */
};

/* All zeros is every session at the moment that the profile shows. */
struct blame_scope {
    enum blame_key key;
    const struct timeline_point *point; /* another moment; it has no changes */
    const bool *sites;                  /* by site: only these count */
};

/* Changes are since the base of the profile's timeline if one is selected, else since a minute
 * before. Without a timeline there are none. In a sum by user or by statement, a row's `sessions`
 * says how many have a part in it, and the fields that name a single session are not set. */
void blame_within(struct profile *profile, const struct blame_scope *scope, struct blame *blame);
void blame_release(struct blame *blame);

/* The row of a session, or NULL. */
const struct session_row *blame_find(const struct blame *blame, uint64_t id);

/* Asks a live process again and again at little cost: only the sessions are fetched, and symbols
 * are read only when a stack is new. All zeros is ready for use. */
struct blame_poll {
    struct blame blame;      /* the latest; it has no changes */
    struct profile *profile; /* behind it: `process.rss` and `taken_ms` are fresh */
    struct blame_memory *memory;
    /* Reading symbols takes some 100 ms. With this set, what a running statement allocates at new
     * sites gets no group, and counts among its `unsure_bytes`. */
    bool is_hurried;
};

struct target;

/* Replaces the analysis. Follows a change of the target's pid. */
bool blame_poll(struct blame_poll *poll, const struct target *target, struct failure *failure);
void blame_poll_release(struct blame_poll *poll);
