/* `tally doctor`: is the library loaded, is all set up well, and how near is the limit? Of a
 * recording: why did the process die? */
#include "prof/tally/assess/check_host.h"
#include "prof/tally/cli/base/findings.h"
#include "prof/tally/cli/base/open.h"
#include "prof/tally/mysql/analysis/check_server.h"
#include "prof/tally/mysql/forecast/check_outside.h"

#include <string.h>

/* The longest name of a check. */
#define CHECK_COLUMNS 11

static void print_json(const struct assessment *assessment, const struct checkup *checkup)
{
    struct json json = {.out = stdout};
    json_object(&json, NULL);
    json_integer(&json, "pid", assessment->profile->process.pid);
    json_unsigned(&json, "rss", checkup ? checkup->target.rss : assessment->profile->process.rss);
    if (assessment->safe_pool >= 0) {
        json_integer(&json, "safe_buffer_pool_size", assessment->safe_pool);
        json_number(&json, "watched_seconds", assessment->watched_seconds);
    }
    if (assessment->explanation->basis == BASIS_OUTSIDE)
        json_integer(&json, "expected_rss", assessment->explanation->forecast.expected);
    assessment_json(&json, assessment);
    json_object_end(&json);
}

/* Not a table, since a terminal would cut off the actions. While something is wrong, the checks
 * that passed share one line. */
static void print_checks(const struct assessment *assessment)
{
    size_t counts[LEVEL_COUNT] = {0};
    for (size_t i = 0; i < assessment->findings.count; i++)
        counts[assessment->findings.items[i]->level]++;
    print_line(STYLE_BOLD, "%s: %zu problem%s, %zu warning%s", assessment->profile->source,
               counts[LEVEL_PROBLEM], counts[LEVEL_PROBLEM] == 1 ? "" : "s", counts[LEVEL_WARNING],
               counts[LEVEL_WARNING] == 1 ? "" : "s");
    const char *passed = "";
    for (size_t i = 0; i < assessment->findings.count; i++) {
        const struct finding *finding = assessment->findings.items[i];
        if (finding->is_repeat)
            continue;
        if (finding->level > LEVEL_OK || !(counts[LEVEL_PROBLEM] + counts[LEVEL_WARNING]))
            print_line(level_style(finding->level), "%-7s  %-*s  %s", level_names[finding->level],
                       CHECK_COLUMNS, finding->check, finding_paragraph(assessment, finding));
        else if (finding == assessment_finding(assessment, finding->check))
            passed = pool_format(&assessment->profile->pool, "%s %s", passed, finding->check);
    }
    if (*passed)
        print_line(STYLE_PLAIN, "%-7s %s", level_names[LEVEL_OK], passed);
}

static void print_post_mortem(const struct assessment *assessment, const struct finding *ending)
{
    print_line(STYLE_BOLD, "%s%s%s", ending->headline, *ending->evidence ? " " : "",
               ending->evidence);
    if (ending->cause.text)
        print_line(STYLE_PLAIN, "Cause: %s", ending->cause.text);
    if (ending->also.text)
        print_line(STYLE_PLAIN, "Also:  %s", ending->also.text);
    if (*ending->action)
        print_line(STYLE_PLAIN, "Do:    %s", ending->action);
    for (size_t i = 0; i < assessment->findings.count; i++) {
        const struct finding *finding = assessment->findings.items[i];
        if (finding != ending &&
            finding->level >= (ending->level == LEVEL_PROBLEM ? LEVEL_PROBLEM : LEVEL_NOTE))
            print_finding(assessment, finding);
    }
}

static int answer(const struct arguments *arguments, const struct assessment *assessment,
                  const struct checkup *checkup)
{
    const struct finding *ending = assessment_finding(assessment, "ending");
    if (flag_given(arguments, "json"))
        print_json(assessment, checkup);
    else if (ending)
        print_post_mortem(assessment, ending);
    else
        print_checks(assessment);
    return assessment->findings.items[0]->level >= LEVEL_WARNING ? STATUS_FINDING : STATUS_OK;
}

static int examine_file(const struct arguments *arguments, const char *path)
{
    struct failure failure;
    if (arguments->rest)
        return report_usage(arguments, "a client command tells of the present, so it cannot go "
                                       "with a recording.");
    struct profile *profile =
        open_profile(arguments, path, ASSESSMENT_WANTS | SOURCE_AUDIT | SOURCE_TRACKING);
    if (!profile)
        return STATUS_FAILED;
    if (!timeline_require(profile, &failure))
        return report_failure(&failure);
    return answer(arguments, assess(profile, NULL), NULL);
}

static void report_hidden(struct checkup *checkup)
{
    checkup_find(checkup, "host", LEVEL_NOTE,
                 "Its sandbox, huge pages and locked memory cannot be seen from this container.");
    checkup_advise(checkup, "Run tally in the server's, or set shareProcessNamespace: true.");
}

static int run_doctor(const struct arguments *arguments)
{
    const char *source = arguments->operands.items[0];
    struct failure failure;
    struct target target;
    enum target_lookup lookup =
        strchr(source, '/') ? LOOKUP_NONE : target_find(source, &target, &failure);
    if (lookup != LOOKUP_FOUND)
        return lookup == LOOKUP_NONE ? examine_file(arguments, source) : report_failure(&failure);
    struct checkup checkup;
    bool is_outside = is_outside_server(&target);
    bool may_look = checkup_start(&checkup, &target, &failure) || is_outside;
    if (may_look) {
        if (!is_outside)
            check_loading(&checkup);
        check_host(&checkup);
        check_library(&checkup);
        if (target_is_hidden(&target))
            report_hidden(&checkup);
        else
            check_limits(&checkup);
        const struct variables *variables = check_server(&checkup, arguments->rest);
        if (is_outside && !check_outside(&checkup, variables, report_progress))
            check_loading(&checkup);
    }
    int status =
        may_look ? answer(arguments, checkup.assessment, &checkup) : report_failure(&failure);
    checkup_release(&checkup);
    return status;
}

const struct command doctor_command = {
    .name = "doctor",
    .usage = "SOURCE [--json] [-- CLIENT COMMAND]",
    .summary = "Check the set-up and the headroom, and say what to change",
    .description = "Checks that the library serves malloc and does its work, and how near the\n"
                   "process is to its limit, now and soon. For a server it gives the largest safe\n"
                   "buffer pool. Given a mysql or mariadb client command, it also checks the\n"
                   "server's variables. It changes nothing, and never prints that\n"
                   "command. The exit code is 3 while there is a warning or a problem.\n"
                   "Of a recording, it says when the process died, of what, and what to do.\n",
    .examples = "tally doctor mysqld\n"
                "tally doctor mysqld -- mysql --login-path=monitor\n"
                "tally doctor 4211 --json\n"
                "tally doctor /var/lib/tallymalloc/mysqld.20250301-140509.4211.tally\n",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .least_operands = 1,
    .most_operands = 1,
    .takes_rest = true,
    .run = run_doctor,
};
