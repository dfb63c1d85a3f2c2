/* Splits a command line into flags and operands, by the command's own description. */
#pragma once

#include "prof/tally/cli/base/command.h"

/* Every command takes it. */
extern const struct flag help_flag;

/* Fills in `arguments`, whose `command` and `pool` are set, from the NULL-terminated words after
 * the command's name. If they are wrong, prints why and returns false. */
bool arguments_parse(struct arguments *arguments, char **words);

/* Follows arguments_parse, whatever that returned, and comes before the release of the pool. */
void arguments_release(struct arguments *arguments);
