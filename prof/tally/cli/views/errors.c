/* tally errors: the memory errors that a process found, with names and lines. */
#include "prof/tally/analyse/error_text.h"
#include "prof/tally/base/file.h"
#include "prof/tally/base/units.h"
#include "prof/tally/cli/base/open.h"
#include "prof/tally/cli/base/terminal.h"

#include <inttypes.h>

static const char *const role_keys[ERROR_ROLE_COUNT] = {
    [ROLE_CAUGHT] = "caught", [ROLE_ALLOCATED] = "allocated", [ROLE_FREED] = "freed"};

static const char *module_path(const struct profile *profile, const struct frame *frame)
{
    return frame->module == NONE ? NULL : profile->modules.items[frame->module].path;
}

static void json_frames(struct json *json, const char *key, struct profile *profile, uint32_t index)
{
    const struct stack *stack = index == NONE ? &(struct stack){0} : &profile->stacks.items[index];
    json_array(json, key);
    for (uint32_t at = 0; at < stack->depth; at++) {
        const struct frame *frame = &profile->frames.items[stack->frames[at]];
        json_object(json, NULL);
        json_string(json, "function", frame_name(profile, stack->frames[at]));
        json_string(json, "module", module_path(profile, frame));
        json_string(json, "file", frame->file);
        json_unsigned(json, "line", frame->line);
        json_object_end(json);
    }
    json_array_end(json);
}

static void json_error(struct json *json, struct profile *profile, const struct memory_error *error)
{
    json_object(json, NULL);
    json_string(json, "kind", error_words(error->kind)->key);
    json_string(json, "function", error_function(profile, error));
    json_bool(json, "fatal", error_words(error->kind)->is_fatal);
    json_unsigned(json, "count", error->count);
    json_integer(json, "first_ms", error->first_ms);
    json_string(json, "address", pool_format(&profile->pool, "0x%" PRIx64, error->address));
    json_unsigned(json, "bytes", error->size);
    json_integer(json, "offset", error->offset);
    for (enum error_role role = 0; role < ERROR_ROLE_COUNT; role++)
        json_frames(json, role_keys[role], profile, error->stacks[role]);
    json_object_end(json);
}

static void print_json(struct profile *profile, const struct memory_errors *errors)
{
    struct json json = {.out = stdout};
    json_object(&json, NULL);
    json_string(&json, "source", profile->source);
    json_array(&json, "errors");
    for (size_t i = 0; i < errors->list.count; i++)
        json_error(&json, profile, &errors->list.items[i]);
    json_array_end(&json);
    json_unsigned(&json, "unlisted", errors->unlisted);
    json_caveats(&json, profile);
    json_object_end(&json);
}

static void print_stack(struct profile *profile, enum error_role role, uint32_t index)
{
    const struct stack *stack = &profile->stacks.items[index];
    print_line(STYLE_PLAIN, "  %s:", error_role_heading(role));
    for (uint32_t at = 0; at < stack->depth; at++) {
        uint32_t frame = stack->frames[at];
        const char *place = frame_place(profile, frame);
        const char *path = module_path(profile, &profile->frames.items[frame]);
        if (!place)
            place = path ? path_base(path) : "in no file";
        print_line(at == stack_owner(profile, index) ? STYLE_PLAIN : STYLE_DIM, "    %s (%s)",
                   frame_name(profile, frame), place);
    }
}

static void print_error(struct profile *profile, const struct memory_error *error)
{
    print_line(STYLE_PLAIN, "%s", "");
    print_line(STYLE_BAD, "%s", error_sentence(profile, error));
    print_line(STYLE_PLAIN, "  address 0x%" PRIx64 "%s%s; %s", error->address,
               error->first_ms ? ", first seen " : "",
               error->first_ms ? show_time(error->first_ms).text : "",
               error_words(error->kind)->is_fatal ? "the program was stopped"
                                                  : "the program went on");
    for (enum error_role role = 0; role < ERROR_ROLE_COUNT; role++) {
        if (error->stacks[role] != NONE)
            print_stack(profile, role, error->stacks[role]);
    }
}

static void print_text(struct profile *profile, const struct memory_errors *errors)
{
    size_t count = errors->list.count;
    if (count)
        print_line(STYLE_BOLD, "%s: %zu memory error%s", profile->source, count,
                   count == 1 ? "" : "s");
    else
        print_line(STYLE_GOOD, "%s: no memory error was reported.", profile->source);
    for (size_t i = 0; i < count; i++)
        print_error(profile, &errors->list.items[i]);
    print_caveats(profile);
}

static int run(const struct arguments *arguments)
{
    struct profile *profile =
        open_profile(arguments, arguments->operands.items[0], SOURCE_ERROR_LOG);
    if (!profile)
        return STATUS_FAILED;
    const struct memory_errors *errors = profile->errors;
    if (!errors) {
        report_note("%s says nothing of memory errors: %s.", profile->source,
                    profile->statistics ? "its library is too old to look for them"
                                        : "it is a heap file");
        return STATUS_FAILED;
    }
    if (errors->has_settings && !errors->checks && !errors->protects)
        profile_caveat(profile,
                       "Samples are not being checked, so overflows and late writes go unseen.");
    if (errors->unlisted)
        profile_caveat(profile, "Errors were seen %s more times, at sites that are not listed.",
                       show_count((double)errors->unlisted).text);
    (flag_given(arguments, "json") ? print_json : print_text)(profile, errors);
    return flag_given(arguments, "fail") && errors->list.count ? STATUS_FINDING : STATUS_OK;
}

static const struct flag flags[] = {
    {"fail", 0, NULL, "exit with 3 if there is an error"},
    NAME_FLAGS,
    JSON_FLAG,
    {0},
};

const struct command errors_command = {
    .name = "errors",
    .usage = "SOURCE [OPTIONS]",
    .summary = "Show the memory errors that were caught, with names and lines",
    .description = "Lists bad frees, overflows and writes after free, each with the stacks that\n"
                   "allocated and freed the block. SOURCE is a process, a recording, or the error\n"
                   "log to which the library wrote. Source lines are always looked for.\n",
    .examples = "tally errors mysqld\n"
                "tally errors /var/log/mysql/error.log\n"
                "journalctl -u mariadb | tally errors /dev/stdin\n",
    .flags = flags,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
