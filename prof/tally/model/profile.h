/* The profile model: the one form that every reader fills and every writer reads.
 *
 *     sample -> part -> site -> stack -> frames -> module
 *                  \--> thread
 *
 * Things refer to each other by index, or NONE; arrays only grow. Strings belong to the profile
 * and are never NULL unless their comment says so. Every amount is an estimate of the truth:
 * readers unbias, and nothing after them does. Not for use by two threads at once. */
#pragma once

#include "prof/tally/base/failure.h"
#include "prof/tally/base/hash.h"

/* Readers refuse deeper stacks. No profiler that we read records more than 256 frames. */
#define PROFILE_DEPTH_LIMIT 1024
/* Longer ones are cut, since each is repeated for many frames or rows. No file can be opened by
 * such a path, and the kernel's names of threads have 15 bytes. */
#define PROFILE_PATH_LIMIT 4096
#define PROFILE_THREAD_NAME_LIMIT 56
/* Longer symbols are cut. The longest in MySQL has some 3,000 characters. */
#define PROFILE_SYMBOL_LIMIT (16 * KIB)

struct amount {
    double bytes; /* requested; for a mapping, accessible */
    double count;
    double variance; /* of `bytes`; 0 if they are exact */
};

enum site_kind {
    SITE_HEAP,
    SITE_MMAP
};

INLINE const char *site_kind_name(enum site_kind kind)
{
    return kind == SITE_MMAP ? "mmap" : "heap";
}

/* Whether the program's own accounting (performance_schema) sees a block. */
enum tracking {
    TRACKING_UNKNOWN,
    TRACKING_TRACKED,
    TRACKING_UNTRACKED
};

/* A range of addresses that holds an executable or a library. A reader gives either one mapping
 * with its file `offset`, or the whole module with its load `bias`. */
struct module {
    const char *path;     /* as the process sees it */
    const char *build_id; /* lower-case hex; "" if unknown */
    uint64_t start, end;
    uint64_t offset; /* of `start` in the file */
    uint64_t bias;   /* run-time address minus link-time address */
    bool has_bias;
    bool is_main;   /* the executable */
    bool unloaded;  /* since then; another module may have its addresses */
    bool deleted;   /* the file at `path` is known not to be the mapped one */
    uint64_t inode; /* of the mapped file; 0 if unknown */

    /* The part that holds code. It is the whole range until names_resolve() finds the file. */
    uint64_t code_start, code_end, code_offset;
};

/* A return address. Read its names through names.h. A reader that knows the name sets `symbol`. */
struct frame {
    uint64_t address;
    uint32_t module;    /* or NONE */
    uint32_t line;      /* 0 if unknown */
    const char *file;   /* NULL if unknown */
    const char *symbol; /* as in the symbol table, mangled or not; NULL if it has no name */
    const char *place;  /* if it has none: its likely source file or folder, or NULL */
    uint64_t entry;     /* link-time address of the function, else of the frame; 0 if unknown */
    uint32_t function;  /* NONE until names.h first needs it */
};

/* What frames with the same symbol, or nameless ones with the same entry, have in common. */
struct function {
    const char *name;      /* shortened, or "module+0xOFFSET" */
    const char *full_name; /* with parameters and template arguments */
    bool named;
    bool wrapper;
    bool in_allocator; /* a wrapper inside the allocator's own library */
};

struct stack {
    const uint32_t *frames; /* innermost first */
    uint32_t depth;
};

/* All that one stack allocated, or mapped. */
struct site {
    uint32_t stack;
    enum site_kind kind;
    struct amount live;
    struct amount total;  /* ever allocated, if the profile `has_totals` */
    struct amount base;   /* live at an earlier moment, if the profile `has_base` */
    double session_bytes; /* of `live`, by the blocks' headers; known only with SOURCE_TRACKING */
    bool hidden;          /* by --focus or --ignore: writers and analyses skip it */
};

struct thread {
    uint64_t id; /* the kernel's, unless the profile has `foreign_thread_ids` */
    const char *name;
};

/* The share of a site that one thread allocated and that has one tracking state. A source that
 * knows neither has no parts. */
struct part {
    uint32_t site, thread;
    enum tracking tracking;
    struct amount live, total;
};

/* One live sampled block, or one mapping. */
struct sample {
    uint32_t part;
    uint64_t size;
    uint64_t age_ms;
    double weight; /* how many blocks it stands for; 1 if it was certain to be seen */
};

struct process {
    int pid;           /* as we see it; 0 if unknown */
    bool live;         /* it is running now */
    bool in_proc;      /* and its files are to be found through /proc/`pid` */
    bool is_recording; /* the source is a file that it still writes */
    const char *name;
    const char *version; /* of a database server; NULL if unknown */
    int64_t started_ms;  /* Unix time; 0 if unknown */
    uint64_t rss, swap;  /* 0 if unknown */
};

/* What to ask a source for beyond the sites and the statistics. It gives what it has. */
enum source_want {
    SOURCE_SAMPLES = 1 << 0, /* single samples and mappings, and so threads and parts */
    SOURCE_TIMELINE = 1 << 1,
    SOURCE_SESSIONS = 1 << 8,
    SOURCE_NO_SITES = 1 << 9, /* of a process: only who it is, its modules and the other wants */
    SOURCE_LEDGER = 1 << 10,
    SOURCE_LIMIT = 1 << 12, /* of a process: a fresh measure of its limit */
    SOURCE_AUDIT = 1 << 2,
    SOURCE_TRACKING = 1 << 3, /* the samples, each with its tracking */
    SOURCE_ERROR_LOG = 1 << 4 /* take a file of no known kind for an error log */
};

struct profile {
    const char *source; /* for messages: "mysqld (pid 4211)", or the file's name */
    struct process process;
    int64_t taken_ms;       /* Unix time; 0 if unknown */
    uint64_t sample_period; /* mean bytes between samples; 0 if every block was seen */
    bool has_totals, has_base, foreign_thread_ids;
    bool heap_only;          /* the source cannot tell of mappings */
    const char *base_source; /* with `has_base`, says what `base` is: "1.0 h ago" */

    ARRAY(struct module) modules;
    ARRAY(struct frame) frames;
    ARRAY(struct function) functions;
    ARRAY(struct stack) stacks;
    ARRAY(struct site) sites;
    ARRAY(struct thread) threads;
    ARRAY(struct part) parts;
    ARRAY(struct sample) samples;
    ARRAY(const char *) caveats; /* sentences to show with any answer: what it cannot know */

    /* NULL unless the source has them and they were asked for. See profile_own(). */
    struct timeline *timeline;
    struct sessions *sessions;
    struct ledger *ledger;
    struct audit *audit;
    const struct headroom *room;
    struct statistics *statistics;
    struct memory_errors *errors;

    /* Read through profile_server(). */
    struct server *server;
    bool server_is_settled;

    struct pool pool;            /* for anything that should live as long as the profile */
    struct naming *naming;       /* private to names.c */
    struct profile_index *index; /* private to profile.c */
};

struct profile *profile_create(const char *source);

/* Releases the profile and all that it owns. Accepts NULL. */
void profile_destroy(struct profile *profile);

/* Has profile_destroy() call `release(thing)`. */
void profile_own(struct profile *profile, void *thing, void (*release)(void *));

/* A copy of `text` that lives as long as the profile. */
const char *profile_string(struct profile *profile, const char *text);

/* Adds a sentence to the caveats, unless it is there already. */
void profile_caveat(struct profile *profile, const char *format, ...) PRINTF_LIKE(2);

/* Adds a copy of `module` and of its strings, which may be NULL, and returns its index. */
uint32_t profile_add_module(struct profile *profile, const struct module *module);

/* The module that holds a return address, or NONE. A loaded one wins over an unloaded one. */
uint32_t profile_module_at(struct profile *profile, uint64_t address);

/* Each of these returns the index of the thing described, adding it if it is new. */
uint32_t profile_frame(struct profile *profile, uint32_t module, uint64_t address);
uint32_t profile_stack(struct profile *profile, const uint32_t *frames, size_t depth);
uint32_t profile_site(struct profile *profile, uint32_t stack, enum site_kind kind);
uint32_t profile_thread(struct profile *profile, uint64_t id, const char *name);
uint32_t profile_part(struct profile *profile, uint32_t site, uint32_t thread,
                      enum tracking tracking);

/* profile_stack() from at most PROFILE_DEPTH_LIMIT return addresses, innermost first.
 * Their modules must have been added. */
uint32_t profile_stack_at(struct profile *profile, const uint64_t *addresses, size_t depth);

/* Adds the sample, and what it stands for to the live amounts of its part and its site. */
void profile_add_sample(struct profile *profile, const struct sample *sample);

/* Adds `more` to `sum`. */
void amount_add(struct amount *sum, const struct amount *more);

/* Half the width of the 95% confidence interval of the bytes. */
double amount_error(const struct amount *amount);

/* The variance of an estimate of `bytes` in `count` blocks, sampled every `period` bytes, for
 * sources that keep no single samples. It takes the blocks to be of one size. */
double estimate_variance(double bytes, double count, uint64_t period);
