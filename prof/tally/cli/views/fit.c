/* `tally fit`: the my.cnf lines that make the load that was seen fit a limit. */
#include "prof/tally/mysql/analysis/fit.h"
#include "prof/tally/cli/base/open.h"
#include "prof/tally/cli/base/terminal.h"

#include <string.h>

/* No server starts in less, so such a limit is a mistake, such as 512 for 512M. */
#define LIMIT_LEAST (16 * MIB)
#define COMMENT_COLUMNS 78

static void print_json(const struct fit_load *load, const struct fit_plan *plan,
                       const struct profile *profile)
{
    struct json json = {.out = stdout};
    json_object(&json, NULL);
    json_integer(&json, "limit", nearest_integer(plan->limit));
    json_bool(&json, "fits", plan->fits);
    json_integer(&json, "expected_peak", nearest_integer(plan->expected_peak));
    json_integer(&json, "full_peak", nearest_integer(plan->full_peak));
    json_integer(&json, "present_peak", nearest_integer(plan->present_peak));
    json_number(&json, "watched_seconds", load->watched_seconds);
    json_string(&json, "summary", plan->summary);
    /* The pool is always among them, so that a plan that was followed gives the same size. */
    json_object(&json, "settings");
    const struct setting_facts *pool = load->parts[KNOB_POOL].setting;
    if (plan->fits)
        json_string(&json, pool->name, setting_show(pool, plan->pool).text);
    for (size_t i = 0; i < plan->line_count; i++) {
        if (plan->lines[i].name != pool->name)
            json_string(&json, plan->lines[i].name, plan->lines[i].value);
    }
    json_object_end(&json);
    json_array(&json, "changes");
    for (size_t i = 0; i < plan->line_count; i++) {
        const struct fit_line *line = &plan->lines[i];
        json_object(&json, NULL);
        json_string(&json, "name", line->name);
        json_string(&json, "value", line->value);
        json_string(&json, "old", line->old);
        json_integer(&json, "saving", nearest_integer(line->saving));
        json_bool(&json, "needs_restart", line->needs_restart);
        json_string(&json, "reason", line->reason);
        json_object_end(&json);
    }
    json_array_end(&json);
    json_caveats(&json, profile);
    json_object_end(&json);
}

/* Folded here, since each line must stay a comment when the whole is saved as an option file. */
static void print_comment(enum style style, const char *text)
{
    while (*text) {
        size_t length = strlen(text);
        const char *space = length > COMMENT_COLUMNS ? memrchr(text, ' ', COMMENT_COLUMNS) : NULL;
        length = space ? (size_t)(space - text) : length;
        print_line(style, "# %.*s", (int)length, text);
        text += length + (space != NULL);
    }
}

static void print_plan(const struct fit_load *load, const struct fit_plan *plan, struct pool *pool)
{
    print_comment(
        STYLE_PLAIN,
        pool_format(pool, "From %s of load%s.%s", show_duration(load->watched_seconds).text,
                    load->connections > 1 ? pool_format(pool, ", with at most %s connections",
                                                        show_count(load->connections).text)
                                          : "",
                    load->watched_seconds < FIT_WATCHED_ENOUGH_SECONDS
                        ? " Most loads have a daily peak, so ask again after a day."
                        : ""));
    if (!plan->fits) {
        print_comment(STYLE_BAD, plan->summary);
        return;
    }
    print_comment(STYLE_BOLD,
                  pool_format(pool, "The expected peak is %s of %s, or %s if every cache fills.",
                              show_size(plan->expected_peak).text, show_size(plan->limit).text,
                              show_size(plan->full_peak).text));
    print_comment(STYLE_PLAIN,
                  plan->line_count
                      ? pool_format(pool, "With today's settings and a full pool, it is %s.",
                                    show_size(plan->present_peak).text)
                      : plan->summary);
    print_line(STYLE_PLAIN, "[mysqld]");
    for (size_t i = 0; i < plan->line_count; i++) {
        putchar('\n');
        print_comment(STYLE_DIM, plan->lines[i].reason);
        print_line(STYLE_BOLD, "%s = %s", plan->lines[i].name, plan->lines[i].value);
    }
}

static int answer(const struct arguments *arguments, struct profile *profile, uint64_t limit)
{
    struct failure failure, obstacle;
    struct variables variables;
    bool asks = arguments->rest && *arguments->rest;
    if (asks && !variables_read(arguments->rest, &variables, arguments->pool, &failure))
        return report_failure(&failure);
    struct target target;
    if (asks && profile->process.live && target_read(profile->process.pid, &target) &&
        !variables_are_of(&variables, &target)) {
        fail(&failure, "The client command reached another server, to judge by its pid file. Give "
                       "it this server's --socket.");
        return report_failure(&failure);
    }
    /* The counters of a server that was started again say nothing of the recording. */
    if (asks && !profile->process.live)
        variables.values[VARIABLE_MOST_CONNECTED] = variables.values[VARIABLE_OPEN_TABLES] = "";
    size_t caveats = profile->caveats.count;
    const struct explanation *explanation = explain_profile(profile);
    profile->caveats.count = caveats; /* the new ones are about explain's rows */
    const struct fit_load *load =
        fit_observe(profile, explanation, asks ? &variables : NULL, &obstacle);
    if (!load) {
        fail(&failure, "%s cannot be sized: %s.", profile->source, obstacle.text);
        return report_failure(&failure);
    }
    if (!limit && load->limit <= 0)
        return report_usage(arguments, "%s has no limit. Give one with --limit.", profile->source);
    if (!asks)
        profile_caveat(profile, "The old values are inferred from the sizes of blocks. With a "
                                "client command after --, they are read from the server.");
    struct fit_plan plan = fit_plan(load, (double)limit, arguments->pool);
    if (flag_given(arguments, "json")) {
        print_json(load, &plan, profile);
    } else {
        print_plan(load, &plan, arguments->pool);
        for (size_t i = 0; i < profile->caveats.count; i++) {
            putchar('\n');
            print_comment(STYLE_DIM, profile->caveats.items[i]);
        }
    }
    return plan.fits ? STATUS_OK : STATUS_FINDING;
}

static int run_fit(const struct arguments *arguments)
{
    const char *text = flag_value(arguments, "limit");
    uint64_t limit = 0;
    if (text && (!read_size(text, &limit) || limit < LIMIT_LEAST))
        return report_usage(arguments, "--limit takes a size such as 512M or 4G, not '%s'.", text);
    struct profile *profile = open_profile(arguments, arguments->operands.items[0], FIT_WANTS);
    return profile ? answer(arguments, profile, limit) : STATUS_FAILED;
}

static const struct flag flags[] = {
    {"limit", 0, "SIZE", "fit this limit, and not the present one"},
    JSON_FLAG,
    NAME_FLAGS,
    {0},
};

const struct command fit_command = {
    .name = "fit",
    .usage = "SOURCE [OPTIONS] [-- CLIENT COMMAND]",
    .summary = "Print the my.cnf lines that make this load fit a limit",
    .description =
        "Sizes the buffer pool, caches and buffers of MySQL or MariaDB by the load in its\n"
        "history. It takes waste first, then what costs least, and gives spare room to\n"
        "the pool. It changes nothing. SOURCE is a pid, a process name or a recording.\n"
        "The exit code is 3 if the load cannot fit.\n",
    .examples = "tally fit mysqld -- mysql\n"
                "tally fit mysqld --limit 512M -- mysql > fit.cnf\n"
                "tally fit crashed.tally\n",
    .flags = flags,
    .least_operands = 1,
    .most_operands = 1,
    .takes_rest = true,
    .run = run_fit,
};
