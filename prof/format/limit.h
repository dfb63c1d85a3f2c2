/* The one definition of a process's memory limit, of its growth and of the time that is left. It
 * makes no system call of its own and allocates nothing, so both the library and the command use
 * it.
 *
 * Several things bound a process, and each counts its own use. The limit is the one with the least
 * room left. Pages of files are never counted, since the kernel reclaims them before it kills. */
#pragma once

#include "alloc/base/base.h"
#include "prof/format/keyed.h"

/* Recordings store these numbers. */
enum limit_source {
    LIMIT_MACHINE,     /* what the process has, plus what the machine can give */
    LIMIT_CGROUP,      /* memory.max or memory.limit_in_bytes, of its cgroup or an ancestor */
    LIMIT_CGROUP_HIGH, /* memory.high, past which the kernel slows it to a crawl */
    LIMIT_OPTION,      /* `memory_limit` */
    LIMIT_SOURCE_COUNT
};

struct limit {
    uint64_t bytes; /* 0 if unknown */
    uint64_t used;  /* in a cgroup, with the other processes and the kernel's own memory */
    enum limit_source source;
    uint64_t swap; /* what the kernel can still swap out at this limit, before it kills */
};

/* Reads the start of a file and terminates it. Returns false if it cannot. */
typedef bool limit_reader(const char *path, char *text, size_t capacity);

struct limit_subject {
    limit_reader *read_file;
    const char *cgroups; /* the text of /proc/PID/cgroup */
    const char *root;    /* "/proc/PID/root" for another process, else NULL */
    uint64_t own;        /* see limit_own */
    uint64_t locked;     /* VmLck */
    uint64_t option;     /* `memory_limit`, or 0 */
    uint64_t ram;        /* serves if /proc/meminfo cannot be read; or 0 */
};

/* Needs 7 KiB of stack. */
struct limit limit_find(const struct limit_subject *subject);

/* What a process counts for, from the text of /proc/PID/status: its anonymous and shared pages. */
uint64_t limit_own(const char *status);

/* Of two limits on one process, the one with less room. */
struct limit limit_tighter(struct limit first, struct limit second);

/* The bytes that are left; 0 at or past the limit. */
uint64_t limit_room(const struct limit *limit);

/* Whether reaching the limit may do no harm, because the kernel would swap. Nothing may be ended
 * for the sake of such a limit. */
bool limit_is_guess(const struct limit *limit);

/* The thresholds, as shares of the limit that are in use. No other file has its own. */
#define LIMIT_TIGHT 0.8  /* no cause for a warning, but a shortage is not over above it */
#define LIMIT_NEAR 0.875 /* "near the limit": a warning. Advice keeps a server below it */
#define LIMIT_BRINK 0.95 /* a problem, however steady the use is */
/* For `tally fit`, and for the guard. */
#define LIMIT_ROOMY 0.75    /* a pool that fits is raised only this far */
#define LIMIT_AIMED 0.83    /* a change of settings aims here */
#define LIMIT_FRONT 0.975   /* the statement in front of a queue may take the use this far */
#define LIMIT_LAST 0.98     /* a statement that grows is ended */
#define LIMIT_FORECAST 0.99 /* below LIMIT_LAST, only a forecast past this ends a statement */
/* A climb is urgent if it reaches the limit within this time. */
#define LIMIT_SOON_SECONDS 60

/* Whether the use is at or above one of those shares. */
bool limit_reaches(const struct limit *limit, double share);
bool limit_is_near(const struct limit *limit);
/* Whether a growth in bytes a second reaches the limit within LIMIT_SOON_SECONDS. */
bool limit_is_soon(const struct limit *limit, double growth);

/* How bad it is, in rising order. */
enum limit_risk {
    RISK_NONE,
    RISK_NEAR,  /* at LIMIT_NEAR */
    RISK_SOON,  /* a climb that is to be believed reaches the limit soon */
    RISK_BRINK, /* at LIMIT_BRINK */
    RISK_PAST
};

/* Most climbs end by themselves, so one is believed only near the limit, or once `surge` is more
 * than the room that is left. `surge` is what the climb has taken so far in memory that nothing
 * bounds, such as statements': not a start-up, a pool that fills, or clients that connect. */
enum limit_risk limit_risk(const struct limit *limit, double growth, uint64_t surge);

/* The seconds until the limit is reached, at a growth in bytes a second; -1 for never. */
double limit_seconds_left(const struct limit *limit, double growth);

/* A fixed word for scripts, such as "cgroup"; and words for a sentence, such as "the cgroup's
 * limit". Any number is accepted. */
const char *limit_source_key(uint64_t source);
const char *limit_source_name(uint64_t source);

#define LIMIT_TREND_READINGS 256

/* The latest use of memory. All zeros is an empty one. */
struct limit_trend {
    struct limit limit; /* at the last reading */
    size_t count;       /* of all readings; the last LIMIT_TREND_READINGS are kept */
    struct limit_reading {
        uint64_t time_ms;
        int64_t grown; /* since the first */
    } readings[LIMIT_TREND_READINGS];
};

/* Readings come in order of time, at any distance. A change of the limit is no growth. */
void limit_trend_add(struct limit_trend *trend, uint64_t time_ms, const struct limit *limit);

/* The one figure for growth, in bytes a second; negative if the use falls. It is measured over the
 * time that the latest sixteenth of the limit took to fill, but over no more than 10 s. So under a
 * limit of 3 GiB it takes 0.2 s to see 1 GiB a second, and 4 s to see 50 MiB. A climb that has
 * ended counts no longer. */
double limit_trend_growth(const struct limit_trend *trend);
