/* Whom the guard ends, and when. It reads no clock and asks no server. docs/guard.md gives the
 * rules. Amounts are bytes, and resident unless they say otherwise. */
#pragma once

#include "prof/format/limit.h"
#include "prof/tally/analyse/blame.h"
#include "prof/tally/mysql/safety/kill_safety.h"

/* An ordinary statement holds a few MiB, and one that holds less than this is never ended. */
#define GUARD_LEAST (8.0 * MIB)
/* The grant of a statement that is not to wait again. */
#define GRANT_ALL 0x1p62

/* What the user has chosen. */
struct guard_rules {
    struct strings exempt; /* users */
    uint64_t session_cap;  /* 0 for none */
    bool closes_idle;
    bool spares_writes;
    bool has_last_resort;
    bool holds;
};

struct outlook {
    struct limit limit;
    uint64_t rss;
    double growth;           /* a second */
    double rise;             /* of the use, in the last few seconds */
    double reaction_seconds; /* from one look until a statement has stopped growing */
};

/* What is left below a share of the limit. `memory_limit` is a promise about RSS, so pages of files
 * are left room under it. */
double guard_room(const struct outlook *outlook, double share);

/* Why a session is left alone. */
enum shelter {
    SHELTER_NONE,
    SHELTER_UNSAFE, /* see its kill_safety */
    SHELTER_EXEMPT,
    SHELTER_WRITE,
    SHELTER_NO_LINK, /* no KILL can be sent at present */
    SHELTER_HANDLED  /* one has been sent */
};

struct candidate {
    struct session_row row;
    struct session_work work;
    struct kill_safety safety;
    enum shelter shelter;
    double resident; /* all that it holds */
    double frees;    /* by ending its statement, or if it is idle by closing it */
    double gain;     /* over the same time as the outlook's rise; 0 if it has stopped growing */
    bool is_new;     /* this is the first look at its statement */
    bool is_active;  /* it has grown, or been let go on, in the last second */
    double
        copied; /* requested: its blocks that MySQL enlarges by copying, if they are most of it */

    /* From turns_plan. */
    double grant;  /* requested: what it may now hold before it waits again; 0 for no change */
    bool is_stuck; /* it is held for memory that is not there, and waiting cannot help */
};

INLINE bool candidate_is_held(const struct candidate *candidate)
{
    return candidate->work.flags & WORK_HELD;
}

/* What the rules say of ending it, be that of use or not. */
enum shelter guard_shelter(const struct guard_rules *rules, const struct candidate *candidate);

struct decision {
    const struct candidate *victim; /* or NULL */
    bool is_for_cap;
    bool needs_person;             /* the limit is at risk, and no KILL that may be sent helps */
    const struct candidate *cause; /* then the session to name, or NULL if none is to blame */
};

struct decision guard_decide(const struct guard_rules *rules, const struct outlook *outlook,
                             const struct candidate *candidates, size_t count);
