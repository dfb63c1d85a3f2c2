/* `tally top`: who holds the memory, and what changed. */
#include "prof/tally/cli/base/moment.h"
#include "prof/tally/cli/base/open.h"
#include "prof/tally/cli/views/top_print.h"
#include "prof/tally/read/source.h"

#include <stdlib.h>

/* What fits on a screen. A stack takes many lines. */
#define USUAL_ROWS 20
#define USUAL_STACKS 5

static const char *const groupings[] = {
    [RANK_BY_OWNER] = "owner", [RANK_BY_STACK] = "stack", [RANK_BY_THREAD] = "thread", NULL};

static bool knows_threads(const struct profile *profile, bool total)
{
    bool holds_any = false;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        holds_any |= (total ? site->total : site->live).bytes > 0;
    }
    for (size_t i = 0; i < profile->parts.count; i++) {
        const struct part *part = &profile->parts.items[i];
        if (part->thread != NONE && (total ? part->total : part->live).bytes > 0)
            return true;
    }
    return !holds_any;
}

static bool knows_tracking(const struct profile *profile)
{
    for (size_t i = 0; i < profile->parts.count; i++) {
        if (profile->parts.items[i].tracking != TRACKING_UNKNOWN)
            return true;
    }
    return false;
}

/* Whether the profile holds what the question needs. If not, prints why. */
static bool can_answer(const struct profile *profile, const struct rank_options *options)
{
    if (options->total && !check_totals(profile))
        return false;
    if (options->by == RANK_BY_THREAD && !knows_threads(profile, options->total)) {
        report_note("%s does not say which threads allocated this.\nThreads are known for what is "
                    "live in a running process now, and in jemalloc's heap files.",
                    profile->source);
        return false;
    }
    if (options->untracked && !knows_tracking(profile)) {
        report_note("it is not known which blocks of %s its own accounting tracks.\n--untracked "
                    "needs a running MySQL 8.4 or later, as it is now.",
                    profile->source);
        return false;
    }
    return true;
}

static struct profile *open_side(const struct arguments *arguments, const char *source,
                                 const struct rank_options *options)
{
    unsigned wants = (options->by == RANK_BY_THREAD ? SOURCE_SAMPLES : 0) |
                     (options->untracked ? SOURCE_SAMPLES | SOURCE_TRACKING : 0);
    struct profile *profile = open_profile(arguments, source, wants);
    return profile != NULL && can_answer(profile, options) ? profile : NULL;
}

static bool read_options(const struct arguments *arguments, struct top *top)
{
    unsigned by = RANK_BY_OWNER;
    if (!flag_choice(arguments, "by", groupings, &by) || !moment_check(arguments) ||
        !session_flag_check(arguments))
        return false;
    uint64_t limit = by == RANK_BY_STACK ? USUAL_STACKS : USUAL_ROWS;
    if (!flag_number(arguments, "limit", 0, UINT32_MAX, &limit))
        return false;
    top->limit = limit != 0 ? limit : SIZE_MAX;
    top->options = (struct rank_options){.by = by,
                                         .total = flag_given(arguments, "total"),
                                         .untracked = flag_given(arguments, "untracked")};
    /* The history and the sessions keep only live bytes by stack. */
    bool needs_more = top->options.total || top->options.untracked || by == RANK_BY_THREAD;
    const char *conflict = NULL;
    if (top->options.total && top->options.untracked)
        conflict = "--untracked looks at live blocks, so it cannot go with --total.";
    if (flag_given(arguments, "since") && (flag_given(arguments, "base") || needs_more))
        conflict = "--since cannot go with --base, --total, --untracked or --by thread.";
    if (flag_given(arguments, "at") && needs_more)
        conflict = "the history keeps live bytes by stack, so --at cannot go with --total, "
                   "--untracked or --by thread.";
    if (flag_given(arguments, "session") && (flag_given(arguments, "base") || needs_more))
        conflict = "--session cannot go with --base, --total, --untracked or --by thread.";
    if (conflict != NULL)
        report_usage(arguments, "%s", conflict);
    return conflict == NULL;
}

static void answer(const struct arguments *arguments, struct top *top)
{
    struct profile *base = top->options.base;
    if (base != NULL)
        make_comparable(top->profile, base);
    top->base_source = base != NULL ? base->source : top->profile->base_source;
    rank_profile(top->profile, &top->options, &top->ranking);
    if (base != NULL)
        adopt_caveats(top->profile, base);
    if (top->options.by == RANK_BY_THREAD && top->profile->foreign_thread_ids)
        profile_caveat(top->profile, "Threads have the numbers that the heap file gives them. "
                                     "jemalloc's are its own, not the kernel's.");
    if (flag_given(arguments, "json"))
        top_print_json(top);
    else
        top_print_table(top);
    free(top->ranking.rows.items);
}

static int run_top(const struct arguments *arguments)
{
    struct top top = {0};
    if (!read_options(arguments, &top))
        return STATUS_USAGE;
    const char *base = flag_value(arguments, "base");
    top.profile = open_side(arguments, arguments->operands.items[0], &top.options);
    if (!top.profile || (base && !(top.options.base = open_side(arguments, base, &top.options))))
        return STATUS_FAILED;
    answer(arguments, &top);
    return STATUS_OK;
}

static const struct flag flags[] = {
    {"by", 0, "WHAT", "group by owner (the default), stack or thread"},
    {"base", 0, "SOURCE", "show what changed since this other profile"},
    {"total", 0, NULL, "count all that was ever allocated, freed or not"},
    {"untracked", 0, NULL, "count only what performance_schema does not see"},
    {"limit", 'n', "ROWS", "rows in the table (20, or 5 stacks); 0 for all"},
    SESSION_FLAG,
    JSON_FLAG,
    MOMENT_FLAGS,
    FILTER_FLAGS,
    NAME_FLAGS,
    {0},
};

const struct command top_command = {
    .name = "top",
    .usage = "SOURCE [OPTIONS]",
    .summary = "Show who holds the memory, and what changed",
    .description =
        "Shows who holds the heap and the mappings, largest first. The owner of a block\n"
        "is the innermost function in its stack that is not an allocation wrapper.\n"
        "Sizes are estimated from samples: 19 times in 20 the truth is within ERROR.\n"
        "SOURCE is a pid, a process name, a recording or a heap file.\n",
    .examples = "tally top mysqld\n"
                "tally top mysqld --by thread\n"
                "tally top mysqld --by stack --focus 'ha_innopart::'\n"
                "tally top mysqld --session 412\n"
                "tally top mysqld --at peak\n"
                "tally top mysqld --since 1h\n"
                "tally top after.heap --base before.heap\n"
                "tally top 4211 --wrapper 'pool_*' --json\n",
    .flags = flags,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_top,
};
