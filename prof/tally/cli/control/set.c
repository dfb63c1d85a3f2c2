/* tally set: changes a setting of a running process, or fires an action. */
#include "prof/tally/cli/base/command.h"
#include "prof/tally/read/client.h"

static int run(const struct arguments *arguments)
{
    const char *const *operands = arguments->operands.items;
    const char *value = arguments->operands.count > 2 ? operands[2] : NULL;
    struct failure failure;
    struct target target;
    if (target_find(operands[0], &target, &failure) != LOOKUP_FOUND ||
        !client_set(&target, operands[1], value, &failure))
        return report_failure(&failure);
    return STATUS_OK;
}

const struct command set_command = {
    .name = "set",
    .usage = "TARGET NAME [VALUE]",
    .summary = "Change a setting of a running process",
    .description = "VALUE is spelled as in the options file; an action takes none. The change\n"
                   "lasts until the process ends. `tally get TARGET` marks what can be set.\n"
                   "Names that would make the process write a file are refused.\n",
    .examples = "tally set mysqld prof.active true\n"
                "tally set mysqld arena.4096.dirty_decay_ms 1s\n",
    .least_operands = 2,
    .most_operands = 3,
    .run = run,
};
