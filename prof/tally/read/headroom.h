/* How far a running process is from its limit (prof/format/limit.h). It is measured from outside,
 * so it needs no library and no answer from a process that is in trouble. The library adds what
 * only it can know: `memory_limit`, a cgroup that is hidden from us, and the growth so far.
 * Of a hidden process (target.h), everything comes from the library. */
#pragma once

#include "prof/tally/read/headroom_notes.h"
#include "prof/tally/read/target.h"

/* Start with all zeros. */
struct headroom {
    /* By headroom_measure. */
    struct limit limit;
    uint64_t rss;

    /* By headroom_ask. */
    bool has_growth; /* the library answered, and is not older than these names */
    double growth;   /* bytes a second */
    uint64_t peak_rss;
    struct limit told; /* with only what others use */
    uint64_t told_used, told_rss;
};

/* Asks the library, which may be silent for `patience_ms` (0 for the usual). Without an answer
 * nothing changes. Call headroom_measure next. */
void headroom_ask(const struct target *target, int patience_ms, struct headroom *headroom);

/* Takes about 0.1 ms, or two requests if the process is hidden. Returns false if the process has
 * ended. */
bool headroom_measure(const struct target *target, struct headroom *headroom);

/* headroom_find_notes for a running process. */
size_t headroom_notes(const struct target *target, const struct limit *limit,
                      struct headroom_note notes[HEADROOM_NOTES_MOST]);
