/* tally purge: has a process return its free memory to the system now. */
#include "prof/cli/command.h"
#include "prof/cli/terminal.h"
#include "prof/report/client.h"
#include "prof/report/json.h"
#include "prof/report/units.h"

#include <stdlib.h>

/* Reading this name purges, and gives the number of bytes returned. */
#define PURGE_NAME "tally.purge.now"

static void print_json(const struct target *before, const struct target *after, uint64_t purged)
{
    struct json json = {.out = stdout};
    json_object(&json, NULL);
    json_integer(&json, "pid", before->pid);
    json_unsigned(&json, "purged_bytes", purged);
    json_unsigned(&json, "rss_before", before->rss);
    json_unsigned(&json, "rss_after", after->rss);
    json_object_end(&json);
}

static int run(const struct arguments *arguments)
{
    struct failure failure;
    struct target before, after;
    struct buffer value = {0};
    bool done = target_find(arguments->operands.items[0], &before, &failure) == LOOKUP_FOUND &&
                client_get(&before, PURGE_NAME, &value, &failure);
    uint64_t purged = done ? strtoull(value.data, NULL, 10) : 0;
    free(value.data);
    if (!done)
        return report_failure(&failure);
    if (!target_read(before.pid, &after))
        after.rss = 0;
    if (flag_given(arguments, "json"))
        print_json(&before, &after, purged);
    else
        print_line(STYLE_PLAIN, "%s returned %s. RSS went from %s to %s.", before.label,
                   show_size((double)purged).text, show_size((double)before.rss).text,
                   show_size((double)after.rss).text);
    return STATUS_OK;
}

const struct command purge_command = {
    .name = "purge",
    .usage = "TARGET [--json]",
    .summary = "return a process's free memory to the system now",
    .description = "Empties the threads' caches and gives back every free page, without waiting\n"
                   "for decay. The process goes on running. Pages that were never touched count\n"
                   "as returned, so RSS may fall by less.\n",
    .examples = "tally purge mysqld\n",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
