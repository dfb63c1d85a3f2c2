/* The flags --at and --since, for every command that can look back in a history. */
#pragma once

#include "prof/tally/cli/base/command.h"

/* Put these among a command's flags, and open_profile() honours them. Afterwards
 * `profile->timeline->selected` and `->base` are the points that were chosen, with their figures.
 */
/* clang-format off */
#define MOMENT_FLAGS                                                                     \
    {"at", 0, "TIME", "look back: peak, -10m, 14:05, '2025-03-01 14:05'"},               \
    {"since", 0, "TIME", "show the change since: 1h, start, yesterday, 14:05"}
/* clang-format on */

/* Whether either flag was given, so that the source must be opened with SOURCE_TIMELINE. */
bool moment_wanted(const struct arguments *arguments);

/* If a time is malformed, prints a usage error and returns false. */
bool moment_check(const struct arguments *arguments);

/* Makes the profile show the moment of --at, with that of --since as its base. Needs a history. */
bool moment_select(const struct arguments *arguments, struct profile *profile,
                   struct failure *failure);

/* If a flag was given, stores the Unix time that it names. This needs no history. */
bool moment_time(const struct arguments *arguments, const char *flag, const struct profile *profile,
                 int64_t *unix_ms, struct failure *failure);

/* The source's name, with the time if the profile shows a point of its history. */
const char *moment_label(struct profile *profile);
