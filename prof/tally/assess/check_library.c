/* The checks of a library that answers: its options, its warnings, and whether it does its work. */
#include "prof/tally/assess/checkup.h"
#include "prof/tally/base/units.h"
#include "prof/tally/model/statistics.h"
#include "prof/tally/symbols/names.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* The share of live bytes with nameless owners above which symbols are worth installing. */
#define NAMELESS_SHARE 0.05
/* The rest of the warnings are only counted. */
#define WARNINGS_SHOWN 5

static void check_options(struct checkup *checkup, const struct statistics *statistics)
{
    if (!statistics->options.count)
        checkup_find(checkup, "options", LEVEL_OK, "None is set, so the defaults are in force.");
    for (size_t i = 0; i < statistics->options.count; i++) {
        const struct given_option *option = &statistics->options.items[i];
        bool is_idle = strcmp(option->effect, "no effect") == 0;
        checkup_find(checkup, "options", is_idle ? LEVEL_NOTE : LEVEL_OK, "%s:%s, from %s%s.",
                     option->key, option->value, option->source, is_idle ? ", has no effect" : "");
        if (is_idle)
            checkup_advise(checkup, "It can be removed.");
    }
}

/* The lines about the limit tell of the past. The assessment judges what is true now. */
static void check_warnings(struct checkup *checkup, const struct statistics *statistics)
{
    size_t shown = 0;
    for (size_t i = 0; i < statistics->warnings.count && shown < WARNINGS_SHOWN; i++) {
        const char *text = statistics->warnings.items[i];
        if (fnmatch("Use *", text, 0) == 0 || fnmatch("RSS*", text, 0) == 0 ||
            fnmatch("The shortage of memory*", text, 0) == 0)
            continue;
        checkup_find(checkup, "warnings", LEVEL_WARNING, "%s", text);
        shown++;
    }
    if (!statistics->warning_count) {
        checkup_find(checkup, "warnings", LEVEL_OK, "None since start-up.");
    } else if (statistics->warning_count > shown) {
        checkup_find(checkup, "warnings", LEVEL_NOTE, "The library has logged %s since start-up.",
                     show_count((double)statistics->warning_count).text);
        checkup_advise(checkup, "Read them: tally get %d tally.warnings", checkup->target.pid);
    }
}

static void check_decay(struct checkup *checkup)
{
    int pid = checkup->target.pid;
    double decay_ms = strtod(checkup_ask(checkup, "arenas.dirty_decay_ms"), NULL);
    if (decay_ms < 0) {
        checkup_find(checkup, "decay", LEVEL_WARNING,
                     "It is off (dirty_decay_ms:-1), so free memory is kept: %s now.",
                     show_size((double)heap_split_free(&checkup->explanation->heap)).text);
        checkup_advise(checkup, "Run: tally set %d arenas.dirty_decay_ms 5s", pid);
    } else if (checkup_says(checkup, "background_thread", "false")) {
        checkup_find(checkup, "decay", LEVEL_WARNING,
                     "Its thread is off, so an idle process keeps its free memory.");
        checkup_advise(checkup, "Run: tally set %d background_thread true", pid);
    } else if (checkup_says(checkup, "tally.decay.thread_running", "false")) {
        checkup_find(checkup, "decay", LEVEL_WARNING,
                     "Its thread could not start, so an idle process keeps its free memory.");
        checkup_advise(checkup,
                       "Raise the limit on threads (TasksMax= or ulimit -u), and restart.");
    } else if (checkup_says(checkup, "tally.recall.available", "false")) {
        checkup_find(checkup, "decay", LEVEL_NOTE,
                     "It runs, but sleeping threads keep their caches.");
        checkup_advise(checkup, "Allow the system call membarrier, and restart.");
    } else {
        checkup_find(checkup, "decay", LEVEL_OK, "Free pages go back to the kernel within %s.",
                     show_duration(decay_ms / 1000).text);
    }
}

static void check_profiling(struct checkup *checkup, const struct sampling *sampling)
{
    int pid = checkup->target.pid;
    const char *server = checkup->explanation->server;
    if (!sampling->enabled) {
        checkup_find(checkup, "profiling", LEVEL_WARNING,
                     "It is off (prof:false), so no owner and no mapping is known.");
        checkup_advise(checkup, "Remove that option, and restart.");
    } else if (!sampling->active || checkup_says(checkup, "prof.thread_active_init", "false")) {
        checkup_find(checkup, "profiling", LEVEL_WARNING,
                     "It is switched off%s, so new blocks have no owner.",
                     sampling->active ? " for new threads" : "");
        if (server)
            checkup_advise(checkup,
                           "On Percona Server, put loose-jemalloc_profiling=ON in my.cnf, and "
                           "SET GLOBAL jemalloc_profiling=ON.");
        checkup_advise(checkup, "%s: tally set %d %s true", server ? "Elsewhere run" : "Run", pid,
                       sampling->active ? "prof.thread_active_init" : "prof.active");
    } else if (sampling->last_off_ms || sampling->resets) {
        checkup_find(checkup, "profiling", LEVEL_NOTE,
                     "It is on, but was %s, so some older blocks have no owner.",
                     sampling->resets ? "reset" : "off for a time");
    } else {
        checkup_find(checkup, "profiling", LEVEL_OK, "It is on, with a sample every %s on average.",
                     show_size((double)size_max(checkup->profile->sample_period, 1)).text);
    }
}

static void check_symbols(struct checkup *checkup)
{
    struct profile *profile = checkup->profile;
    double all = 0, nameless = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        uint32_t owner = site->live.bytes > 0 ? stack_owner_frame(profile, site->stack) : NONE;
        all += site->live.bytes;
        nameless += owner != NONE && !frame_function(profile, owner)->named ? site->live.bytes : 0;
    }
    if (nameless <= all * NAMELESS_SHARE) {
        checkup_find(checkup, "symbols", LEVEL_OK, "The owners of memory have names.");
        return;
    }
    checkup_find(checkup, "symbols", LEVEL_NOTE, "The owners of %s of the memory have no name.",
                 show_share(nameless, all).text);
    for (size_t i = checkup->first_hint; i < checkup->end_of_hints; i++)
        checkup_advise(checkup, "%s", profile->caveats.items[i]);
}

void check_library(struct checkup *checkup)
{
    if (!checkup->profile)
        return;
    const struct statistics *statistics = checkup->profile->statistics;
    check_options(checkup, statistics);
    check_warnings(checkup, statistics);
    check_decay(checkup);
    check_profiling(checkup, &statistics->sampling);
    check_symbols(checkup);
    check_pages(checkup);
}
