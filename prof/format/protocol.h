/* What both ends of the socket agree on, beyond the record stream. See docs/reference/format.md.
 *
 * A connection carries one REQUEST record one way, and a reply that closes with END the other. Each
 * begins with the stream's header. */
#pragma once

#include "prof/format/format.h"

/* The thread that serves the socket. Its name is how a client finds the process. */
#define PROTOCOL_THREAD_NAME "tally_socket"

/* The socket's abstract name is this, the pid that the process sees, a dot and a random number. */
#define PROTOCOL_NAME_PREFIX "tallymalloc."

/* A whole request, its header included: room for a name and a path. */
#define PROTOCOL_REQUEST_MAX (8 * KIB)

/* The time from connecting to the end of the reply, after which the server hangs up. */
#define PROTOCOL_DEADLINE_MS 30000

/* A request's first field. Then come a number, a name and a value, as far as the verb has them. */
enum protocol_verb {
    VERB_SNAPSHOT = 1, /* the number is a set of snapshot_part */
    VERB_GET = 2,
    VERB_LIST = 3,
    VERB_SET = 4
};

/* Clients send these, so a bit keeps its meaning for ever. Unknown ones are ignored. */
enum snapshot_part {
    SNAPSHOT_PROCESS = 1 << 0,   /* PROCESS: who this is, and the clocks now */
    SNAPSHOT_MODULES = 1 << 1,   /* MODULE, unloaded ones included */
    SNAPSHOT_SITES = 1 << 2,     /* SAMPLING, then STACK and SITE for every stack */
    SNAPSHOT_SAMPLES = 1 << 3,   /* THREAD and SAMPLES: every live sample */
    SNAPSHOT_MAPPINGS = 1 << 4,  /* THREAD and MAPPING */
    SNAPSHOT_STATES = 1 << 5,    /* STATES and CLASS */
    SNAPSHOT_SETTINGS = 1 << 6,  /* OPTION and WARNING */
    SNAPSHOT_SAMPLING = 1 << 7,  /* SAMPLING alone */
    SNAPSHOT_HISTORY = 1 << 8,   /* HISTORY, then STACK, MODULE, CHANGES and POINT */
    SNAPSHOT_AUDIT = 1 << 9,     /* AUDIT_SITE, AUDIT_CLASS and AUDIT */
    SNAPSHOT_HEADERS = 1 << 10,  /* with SNAPSHOT_SAMPLES: what each block's header says */
    SNAPSHOT_SESSIONS = 1 << 11, /* SESSIONS, SESSION and their STACK */
    SNAPSHOT_LEDGER = 1 << 12,   /* LEDGER, ACCOUNT, PERIOD, RUN and their STACK */
    SNAPSHOT_ERRORS = 1 << 14,   /* CHECKS and MEMORY_ERROR */
};

/* A sample's weight is written as its excess over 1, in these units. */
#define PROTOCOL_WEIGHT_ONE 65536

/* The last field of a VALUE record in a list. */
enum protocol_access {
    ACCESS_HAS_VALUE = 1 << 0,
    ACCESS_SETTABLE = 1 << 1
};

/* The flags of a MODULE record. */
enum protocol_module {
    MODULE_MAIN = 1 << 0,
    MODULE_UNLOADED = 1 << 1
};

/* The flags of a MAPPING record. */
enum protocol_mapping {
    MAPPED_ACCESSIBLE = 1 << 0, /* not PROT_NONE */
    MAPPED_FILE = 1 << 1,       /* else anonymous */
    MAPPED_SHARED = 1 << 2,     /* else private */
    MAPPED_HUGETLB = 1 << 3,    /* made with MAP_HUGETLB */
    MAPPED_SYSV = 1 << 4        /* made by shmat; also shared */
};
