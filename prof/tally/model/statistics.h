/* What a process or a recording says of the allocator itself. A heap file has none of this. */
#pragma once

#include "prof/tally/model/stream.h"

/* mapped = live + cached + slab_free + dirty + clean + metadata, in bytes. */
struct byte_states {
    uint64_t mapped, live, cached, slab_free, dirty, clean, metadata;
    uint64_t slab_clean; /* the part of slab_free that is on purged or untouched pages */
};

/* Times are Unix milliseconds, or 0 for never. */
struct sampling {
    bool known;
    bool enabled, active; /* the option `prof`, and `prof.active` */
    bool threads_excluded;
    uint64_t resets, off_ms, dropped;
    int64_t reset_ms, last_off_ms;
};

/* An option that some source set. */
struct given_option {
    const char *key, *value, *source;
    const char *effect; /* "honoured" or "no effect" */
};

struct statistics {
    const char *version; /* of the library */
    struct sampling sampling;

    bool has_states; /* and so all from here to `warning_count` */
    struct byte_states states;
    uint64_t purges, purged_bytes, purge_failures;
    uint64_t threads;       /* that have a cache */
    uint64_t warning_count; /* kept or not */

    ARRAY(struct given_option) options;
    ARRAY(const char *) warnings;

    struct stream stream; /* all that the profile was read from */
};
