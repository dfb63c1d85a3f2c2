/* Opens a SOURCE as the command line asks, and shows what every answer has in common. */
#include "prof/tally/cli/base/open.h"

#include "prof/tally/base/file.h"
#include "prof/tally/cli/base/moment.h"
#include "prof/tally/cli/base/terminal.h"
#include "prof/tally/model/knowledge.h"
#include "prof/tally/model/sessions.h"
#include "prof/tally/read/source.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* A mistyped path would otherwise show only as names that stay missing. */
static bool check_paths(const struct strings *paths, struct failure *failure)
{
    for (size_t i = 0; i < paths->count; i++) {
        if (access(paths->items[i], R_OK) != 0)
            return fail(failure, "cannot read %s: %s.", paths->items[i], strerror(errno));
    }
    return true;
}

static bool name_profile(const struct arguments *arguments, struct profile *profile,
                         struct failure *failure)
{
    struct name_options options = {
        .wrappers = flag_values(arguments, "wrapper"),
        .debug_folders = flag_values(arguments, "debug-dir"),
        .binaries = flag_values(arguments, "binary"),
        .lines = flag_given(arguments, "lines"),
        .error_lines = true,
        .full_names = flag_given(arguments, "full-names"),
    };
    if (!check_paths(&options.binaries, failure) || !check_paths(&options.debug_folders, failure))
        return false;
    names_resolve(profile, &options);
    knowledge->settle_tracking(profile);
    return names_filter(profile, flag_value(arguments, "focus"), flag_value(arguments, "ignore"),
                        failure);
}

/* A heap file does not say when it was taken, so its modification time stands in. That lets us
 * notice a program that was upgraded afterwards. */
static void date_by_file(struct profile *profile, const char *source)
{
    struct stat status;
    if (profile->taken_ms == 0 && !profile->process.live && stat(source, &status) == 0 &&
        S_ISREG(status.st_mode))
        profile->taken_ms = modified_ms(&status);
}

static bool read_session_flag(const struct arguments *arguments, uint64_t *id)
{
    return flag_number(arguments, "session", 1, UINT64_MAX, id);
}

bool session_flag_check(const struct arguments *arguments)
{
    return read_session_flag(arguments, &(uint64_t){0});
}

struct profile *open_profile(const struct arguments *arguments, const char *source, unsigned wants)
{
    struct failure failure;
    /* --at and --since are about the operand, not about a --base. */
    bool looks_back = moment_wanted(arguments) && source == arguments->operands.items[0];
    uint64_t session = 0;
    if (!read_session_flag(arguments, &session))
        return NULL;
    wants |= session ? SOURCE_SESSIONS : 0;
    struct profile *profile =
        source_open(source, wants | (looks_back ? SOURCE_TIMELINE : 0), &failure);
    if (profile != NULL) {
        *ARRAY_PUSH(*arguments->opened) = profile;
        date_by_file(profile, source);
    }
    if (profile != NULL && (!looks_back || moment_select(arguments, profile, &failure)) &&
        (!session || sessions_narrow(profile, session, &failure)) &&
        name_profile(arguments, profile, &failure))
        return profile;
    report_failure(&failure);
    return NULL;
}

/* A heap file has no mappings, so in a comparison with one the whole buffer pool would look new. */
static void hide_mappings(struct profile *profile)
{
    for (size_t i = 0; i < profile->sites.count; i++) {
        struct site *site = &profile->sites.items[i];
        if (site->kind != SITE_MMAP || site->hidden)
            continue;
        site->hidden = true;
        profile_caveat(profile, "The mappings are left out, since a heap file has none to compare "
                                "with. A recording has: tally export SOURCE --format recording");
    }
}

void make_comparable(struct profile *profile, struct profile *base)
{
    if (base->heap_only != profile->heap_only)
        hide_mappings(base->heap_only ? profile : base);
}

void adopt_caveats(struct profile *profile, const struct profile *base)
{
    for (size_t i = 0; i < base->caveats.count; i++)
        profile_caveat(profile, "Of the base, %s: %s", base->source, base->caveats.items[i]);
}

const char *source_and_server(struct profile *profile)
{
    const char *version = profile->process.version;
    return version ? pool_format(&profile->pool, "%s, version %s", profile->source, version)
                   : profile->source;
}

bool check_totals(const struct profile *profile)
{
    if (!profile->has_totals)
        report_note("%s says only what is live, not what was allocated in total.\nLeave out "
                    "--total, or take a dump with prof_accum:true.",
                    profile->source);
    return profile->has_totals;
}

void print_caveats(const struct profile *profile)
{
    if (profile->caveats.count != 0)
        print_line(STYLE_PLAIN, "%s", "");
    for (size_t i = 0; i < profile->caveats.count; i++)
        print_line(STYLE_WARNING, "%s", profile->caveats.items[i]);
}

void json_caveats(struct json *json, const struct profile *profile)
{
    json_array(json, "notes");
    for (size_t i = 0; i < profile->caveats.count; i++)
        json_string(json, NULL, profile->caveats.items[i]);
    json_array_end(json);
}

void json_stack(struct json *json, const char *key, struct profile *profile, uint32_t stack)
{
    const struct stack *frames = &profile->stacks.items[stack];
    json_array(json, key);
    for (uint32_t at = 0; at < frames->depth; at++)
        json_string(json, NULL, frame_name(profile, frames->frames[at]));
    json_array_end(json);
}
