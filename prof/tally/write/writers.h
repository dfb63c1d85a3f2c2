/* The formats that a profile can be written in. Each writer leaves out hidden sites, needs names
 * to have been resolved, and leaves errors of the stream for its caller to find. */
#pragma once

#include "prof/tally/model/profile.h"

#include <stdio.h>

/* All zeros writes live memory, heap and mappings together. */
struct write_options {
    bool total;           /* all that was ever allocated, in formats that hold one figure */
    bool heap_only;       /* leave the mappings out */
    bool no_wrappers;     /* end each stack at its owner */
    bool with_statements; /* keep the users and statements of sessions */
};

typedef bool profile_writer(struct profile *profile, const struct write_options *options, FILE *out,
                            struct failure *failure);

profile_writer write_heap;            /* jemalloc's heap_v2 */
profile_writer write_heap_symbolized; /* the same, with the names inside */
profile_writer write_pprof;           /* profile.proto, not compressed */
profile_writer write_collapsed;
profile_writer write_flamegraph;    /* SVG */
profile_writer write_callgraph;     /* DOT */
profile_writer write_callgraph_svg; /* through `dot`; fails if that is missing */

/* For Valgrind's ms_print. Covers the history between the timeline's `base` and `selected`, where
 * those are set. A profile without a history gives one snapshot. */
profile_writer write_massif;

/* Writes all that the profile was read from, whatever is hidden, with its names, so that it opens
 * where its programs are missing. Fails for a heap file. */
profile_writer write_recording;

/* Whether a format that holds both live and total amounts has a place for the site. */
bool site_is_written(const struct site *site, const struct write_options *options);

/* The frames of a site that `options` asks for. The allocator's own are always left out. */
struct stack site_frames(struct profile *profile, const struct site *site,
                         const struct write_options *options);

/* "mysqld (pid 4211): 1.2 GiB live", to head a picture. */
const char *picture_title(struct profile *profile, const struct write_options *options,
                          double bytes);
