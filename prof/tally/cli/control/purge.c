/* tally purge: has a process return its free memory to the system now. */
#include "prof/tally/base/json.h"
#include "prof/tally/base/units.h"
#include "prof/tally/cli/base/command.h"
#include "prof/tally/cli/base/terminal.h"
#include "prof/tally/read/client.h"

#include <stdlib.h>

/* Reading this name purges, and gives the number of bytes returned. */
#define PURGE_NAME "tally.purge.now"
#define FAILURES_NAME "tally.purge.failures"

struct purge {
    struct target before, after;
    uint64_t bytes;
    uint64_t refusals; /* calls that the kernel failed meanwhile */
};

static bool get_number(const struct target *target, const char *name, uint64_t *number,
                       struct failure *failure)
{
    struct buffer value = {0};
    bool done = client_get(target, name, &value, failure);
    *number = done ? strtoull(value.data, NULL, 10) : 0;
    free(value.data);
    return done;
}

static bool purge_target(const char *word, struct purge *purge, struct failure *failure)
{
    const struct target *target = &purge->before;
    uint64_t earlier, later;
    if (target_find(word, &purge->before, failure) != LOOKUP_FOUND ||
        !get_number(target, FAILURES_NAME, &earlier, failure) ||
        !get_number(target, PURGE_NAME, &purge->bytes, failure) ||
        !get_number(target, FAILURES_NAME, &later, failure))
        return false;
    purge->refusals = later - earlier;
    purge->after = *target;
    if (!target_refresh(&purge->after))
        purge->after.rss = 0;
    return true;
}

static void print_json(const struct purge *purge)
{
    struct json json = {.out = stdout};
    json_object(&json, NULL);
    json_integer(&json, "pid", purge->before.pid);
    json_unsigned(&json, "purged_bytes", purge->bytes);
    json_unsigned(&json, "refusals", purge->refusals);
    json_unsigned(&json, "rss_before", purge->before.rss);
    json_unsigned(&json, "rss_after", purge->after.rss);
    json_object_end(&json);
}

static void print_words(const struct purge *purge)
{
    print_line(STYLE_PLAIN, "%s returned %s. RSS went from %s to %s.", purge->before.label,
               show_size((double)purge->bytes).text, show_size((double)purge->before.rss).text,
               show_size((double)purge->after.rss).text);
    if (purge->refusals)
        print_line(STYLE_WARNING,
                   "The kernel refused other free pages, as it does locked ones. "
                   "See: tally doctor %d",
                   purge->before.pid);
}

static int run(const struct arguments *arguments)
{
    struct failure failure;
    struct purge purge;
    if (!purge_target(arguments->operands.items[0], &purge, &failure))
        return report_failure(&failure);
    if (flag_given(arguments, "json"))
        print_json(&purge);
    else
        print_words(&purge);
    return STATUS_OK;
}

const struct command purge_command = {
    .name = "purge",
    .usage = "TARGET [--json]",
    .summary = "Return a process's free memory to the system now",
    .description = "Empties the threads' caches and gives back every free page, without waiting\n"
                   "for decay. The process goes on running. Pages that were never touched count\n"
                   "as returned, so RSS may fall by less.\n",
    .examples = "tally purge mysqld\n",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
