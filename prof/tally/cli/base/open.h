/* From a SOURCE on the command line to a profile with names, for every command that takes one. */
#pragma once

#include "prof/tally/base/json.h"
#include "prof/tally/cli/base/command.h"

/* Put these among a command's flags, and open_profile() honours them. */
/* clang-format off */
#define NAME_FLAGS                                                                       \
    {"wrapper", 0, "PATTERN", "also look past functions like this, such as 'pool_*'"},   \
    {"lines", 0, NULL, "add source files and lines (needs addr2line)"},                  \
    {"full-names", 0, NULL, "keep parameters and template arguments"},                   \
    {"binary", 0, "FILE", "read names from this copy of a program or library"},          \
    {"debug-dir", 0, "FOLDER", "look for debug files here too"}
#define FILTER_FLAGS                                                                     \
    {"focus", 0, "REGEX", "keep only stacks with a function that matches"},              \
    {"ignore", 0, "REGEX", "drop stacks with a function that matches"}
#define SESSION_FLAG {"session", 0, "ID", "keep only what this connection allocated"}
/* clang-format on */

/* If the value of --session is no id, prints a usage error and returns false. */
bool session_flag_check(const struct arguments *arguments);

/* Opens `source` with the parts in `wants` (see source.h), resolves its names and filters it.
 * If it cannot, prints why and returns NULL. The profile lasts until the command returns. */
struct profile *open_profile(const struct arguments *arguments, const char *source, unsigned wants);

/* If only one of two profiles can tell of mappings, hides them and says so. */
void make_comparable(struct profile *profile, struct profile *base);

/* Adds the base's caveats to the profile's, and says whose they are. */
void adopt_caveats(struct profile *profile, const struct profile *base);

/* The profile's source, with the server's version if it is known. */
const char *source_and_server(struct profile *profile);

/* Whether the profile can answer --total. If not, prints why. */
bool check_totals(const struct profile *profile);

/* Shows the profile's caveats below a table, or as the array "notes" of a JSON object. */
void print_caveats(const struct profile *profile);
void json_caveats(struct json *json, const struct profile *profile);

/* Writes the names of a stack's frames, innermost first, as an array. */
void json_stack(struct json *json, const char *key, struct profile *profile, uint32_t stack);
