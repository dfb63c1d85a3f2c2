/* The checks of what the options `drop_zero_pages`, `huge_pages` and `thp` have done, and of what
 * is in their way. */
#include "prof/tally/assess/checkup.h"

#include "prof/format/huge_states.h"
#include "prof/tally/base/units.h"

#include <stdlib.h>
#include <string.h>

#define SETTING "/sys/kernel/mm/transparent_hugepage/enabled"

/* Less than this is not worth a change. */
#define KEPT_ZEROS_LEAST (8 * MIB)

struct obstacle {
    const char *cause, *change;
};

static const struct obstacle obstacles[HUGE_STATE_COUNT + 1] = {
    [HUGE_PAGE_SIZE] =
        {"this machine's pages are larger than 4 KiB, so its huge pages are too large",
         "Remove huge_pages."},
    [HUGE_NO_SETTING] = {"the process cannot read " SETTING,
                         "If that file exists, let the sandbox or AppArmor profile read it, and "
                         "restart."},
    [HUGE_NEVER] = {"transparent huge pages are set to never",
                    "Run: echo madvise > " SETTING ", and restart."},
    [HUGE_DISABLED] = {"whatever started the process has switched them off for it",
                       "Look for PR_SET_THP_DISABLE in its launcher, and restart without it."},
    [HUGE_NO_MEMORY] = {"the kernel had no huge page to give, or refused the memory",
                        "Free some memory, or run: sysctl vm.compact_memory=1"},
    [HUGE_SMALL] = {"it does not cover a whole huge page", NULL},
    [HUGE_FILTER] = {"a seccomp filter might kill the process for making a copy executable",
                     "If the filter only refuses calls, as a container's does, set "
                     "trust_seccomp:true and restart. A systemd unit also needs "
                     "SystemCallErrorNumber=EPERM."},
    [HUGE_REFUSED] =
        {"the process may not make a copy executable",
         "That is MemoryDenyWriteExecute= in its unit, or SELinux's execmem. Keep that "
         "protection unless the speed matters more."},
    [HUGE_UNREADABLE] = {"the process cannot read its own program or status in /proc",
                         "Mount /proc, make the program readable, and restart."},
    [HUGE_CHANGED] = {"it differed from the program's file at the start",
                      "Restart without breakpoints or uprobes, and not as an argument of ld.so."},
    [HUGE_IN_USE] = {"a second thread was already running, or the library is linked statically",
                     "Use the shared library, and put it last in LD_PRELOAD."},
    [HUGE_NO_THREAD] = {"the library's thread for it has not yet looked",
                        "If this lasts, raise the limit on threads (TasksMax= or ulimit -u)."},
    [HUGE_OLD_KERNEL] = {"the kernel lacks MADV_COLLAPSE, which came with Linux 6.1",
                         "Upgrade it, or reserve huge pages and use the server's large-pages."},
    [HUGE_UNCOUNTED] = {"the process may not ask which of its pages are resident",
                        "Start it as its own user, or see the check `sandbox`."},
    [HUGE_PRESSURE] = {"memory is near its limit", NULL},
    [HUGE_NUMA] =
        {"memory is, or may be, interleaved over NUMA nodes, and a huge page would undo that",
         "Keep it so if that is meant. Under a seccomp filter the library can find out only with "
         "trust_seccomp:true."},
    [HUGE_STATE_COUNT] = {"the library gives a reason that this tally does not know",
                          "Use the tally that came with the library."},
};

/* Where the answer differs for pages of zeros. The library tries again by itself. */
static const struct obstacle zero_obstacles[HUGE_STATE_COUNT + 1] = {
    [HUGE_PAGE_SIZE] = {"this machine's pages are larger than 4 KiB", NULL},
    [HUGE_NEVER] = {"the kernel needs a huge page for a moment, and those are set to never",
                    "On Linux 6.12 or later, run: echo madvise > " SETTING},
    [HUGE_DISABLED] = {"whatever started the process has switched huge pages off for it",
                       "Look for PR_SET_THP_DISABLE in its launcher, and restart without it."},
    [HUGE_REFUSED] = {"the kernel or a sandbox refuses MADV_COLLAPSE", NULL},
    [HUGE_IN_USE] = {"the kernel was busy, and will be asked again", NULL},
    [HUGE_OLD_KERNEL] = {"this kernel cannot drop them safely", "Linux 6.12 and later can."},
    [HUGE_NUMA] = {"memory is interleaved over NUMA nodes, and dropping them would undo that",
                   "innodb_numa_interleave spreads the pool without numactl --interleave."},
    [HUGE_OPTION] = {"the option thp is set", "Remove it, and restart."},
    [HUGE_LOCKED] = {"memory is locked", "If RSS matters more, remove memlock and restart."},
};

static enum huge_state ask_state(struct checkup *checkup, const char *name)
{
    const char *key = checkup_ask(checkup, name);
    enum huge_state state = 0;
    while (*key && state < HUGE_STATE_COUNT && strcmp(key, huge_state_key(state)) != 0)
        state++;
    return state;
}

static const char *ask_size(struct checkup *checkup, const char *name)
{
    return pool_format(&checkup->pool, "%s",
                       show_size(strtod(checkup_ask(checkup, name), NULL)).text);
}

static void find_obstacle(struct checkup *checkup, const char *check, const char *what,
                          const struct obstacle *obstacle)
{
    obstacle = obstacle->cause ? obstacle : &obstacles[HUGE_STATE_COUNT];
    checkup_find(checkup, check, LEVEL_NOTE, "%s: %s.", what, obstacle->cause);
    if (obstacle->change)
        checkup_advise(checkup, "%s", obstacle->change);
}

static void check_zeros(struct checkup *checkup)
{
    enum huge_state state = ask_state(checkup, "tally.zero_pages.state");
    if (state == HUGE_OFF || state == HUGE_NOT_SERVER)
        return;
    int64_t saved = checkup->explanation->zeros_dropped;
    double kept = strtod(checkup_ask(checkup, "tally.zero_pages.kept_bytes"), NULL);
    if (saved || state == HUGE_ON)
        checkup_find(checkup, "zero_pages", LEVEL_OK,
                     "%s of pages of zeros are out of RSS. Each comes back when it is written to.",
                     show_size((double)saved).text);
    if (state == HUGE_ON || (saved && kept < KEPT_ZEROS_LEAST))
        return;
    const char *what = kept > 0 ? pool_format(&checkup->pool, "%s of pages of zeros stay in RSS",
                                              show_size(kept).text)
                                : "Pages of zeros stay in RSS";
    find_obstacle(checkup, "zero_pages", what,
                  zero_obstacles[state].cause ? &zero_obstacles[state] : &obstacles[state]);
}

static void check_code(struct checkup *checkup, enum huge_state state)
{
    if (state != HUGE_ON && state != HUGE_COPIED) {
        find_obstacle(checkup, "huge_code", "The code is not on huge pages", &obstacles[state]);
        return;
    }
    checkup_find(checkup, "huge_code", LEVEL_OK, "%s of the code is on huge pages%s.",
                 ask_size(checkup, "tally.huge_pages.code_bytes"),
                 state == HUGE_COPIED ? ", as a copy, which perf cannot name and uprobes miss"
                                      : "");
}

static void check_data(struct checkup *checkup)
{
    enum huge_state state = ask_state(checkup, "tally.huge_pages.data");
    checkup_find(
        checkup, "huge_data", LEVEL_OK,
        "%s of mappings%s and %s of the heap have been moved to huge pages, which added %s "
        "to RSS.",
        ask_size(checkup, "tally.huge_pages.mapping_bytes"),
        checkup->explanation->server ? ", such as the buffer pool," : "",
        ask_size(checkup, "tally.huge_pages.heap_bytes"),
        ask_size(checkup, "tally.huge_pages.added_bytes"));
    if (state != HUGE_ON) {
        find_obstacle(checkup, "huge_data",
                      state == HUGE_NUMA ? "Some memory is left where it is"
                                         : "Nothing is being moved",
                      &obstacles[state]);
    } else if (checkup_says(checkup, "opt.prof", "false")) {
        checkup_find(checkup, "huge_data", LEVEL_NOTE,
                     "With prof:false the library does not see mappings, and cannot move them.");
        checkup_advise(checkup, "Use prof_active:false instead, and restart.");
    }
}

void check_pages(struct checkup *checkup)
{
    check_zeros(checkup);
    enum huge_state code = ask_state(checkup, "tally.huge_pages.code");
    if (checkup_says(checkup, "opt.thp", "always")) {
        checkup_find(
            checkup, "heap_pages", LEVEL_NOTE,
            "The heap asks for transparent huge pages, which make sparse blocks resident.");
        checkup_advise(checkup, "If RSS matters more than speed, remove thp:always and restart.");
    } else {
        bool is_dense_only = code != HUGE_OFF && !checkup_says(checkup, "opt.thp", "never");
        checkup_find(checkup, "heap_pages", LEVEL_OK, "The heap uses %s.",
                     is_dense_only ? "transparent huge pages only where it is dense"
                                   : "no transparent huge pages");
    }
    if (code == HUGE_OFF)
        return;
    check_code(checkup, code);
    check_data(checkup);
}
