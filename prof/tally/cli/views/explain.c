/* `tally explain`: where the RSS is. */
#include "prof/tally/analyse/comparison.h"
#include "prof/tally/cli/base/findings.h"
#include "prof/tally/cli/base/moment.h"
#include "prof/tally/cli/base/open.h"
#include "prof/tally/cli/views/explain_print.h"
#include "prof/tally/mysql/forecast/check_outside.h"
#include "prof/tally/read/source.h"

#include <string.h>

/* With the other rows, what fits on a screen. */
#define USUAL_GROUPS 10

static void answer(const struct arguments *arguments, struct profile *profile, struct profile *base,
                   struct explain_options options)
{
    const struct assessment *assessment = assess(profile, NULL);
    const struct explanation *explanation =
        base ? explain_against(profile, base) : assessment->explanation;
    explanation_remark(profile, explanation);
    if (base) {
        profile->base_source = source_and_server(base);
        adopt_caveats(profile, base);
    }
    if (flag_given(arguments, "json"))
        explain_print_json(assessment, explanation);
    else
        explain_print_table(assessment, explanation, &options);
}

/* The answer ends with the forecast, and with the cure that doctor gives for the missing library.
 */
static void answer_outside(const struct arguments *arguments, struct assessment *assessment,
                           struct explain_options options)
{
    struct profile *profile = assessment->profile;
    if (flag_given(arguments, "json")) {
        profile_caveat(profile, "%s",
                       finding_paragraph(assessment, assessment_finding(assessment, "sight")));
        explain_print_json(assessment, assessment->explanation);
        return;
    }
    const char *cure = "";
    for (size_t i = 0; i < assessment->findings.count; i++) {
        struct finding *finding = assessment->findings.items[i];
        finding->is_repeat |= strcmp(finding->check, "library") == 0;
        if (strcmp(finding->check, "library") == 0)
            cure = pool_format(&profile->pool, "%s %s", cure, finding->action);
    }
    explain_print_table(assessment, assessment->explanation, &options);
    print_line(STYLE_BOLD, "To switch:%s", cure);
}

static bool read_counters(char *const *client, const struct target *target,
                          struct variables *variables, struct pool *pool, struct failure *failure)
{
    if (!variables_read(client, variables, pool, failure))
        return fail(failure, "%s\nRun it by itself to see its message.", failure->text);
    return variables_are_of(variables, target) ||
           fail(failure,
                "the client command reached another server than %s, to judge by its pid file.\n"
                "Give it this server's --socket.",
                target->label);
}

static int explain_outside(const struct arguments *arguments, const struct target *target,
                           struct explain_options options)
{
    struct failure failure;
    struct variables variables;
    bool has_client = arguments->rest && *arguments->rest;
    if (has_client &&
        !read_counters(arguments->rest, target, &variables, arguments->pool, &failure))
        return report_failure(&failure);
    struct checkup checkup;
    checkup_start(&checkup, target, &failure);
    bool done = check_outside(&checkup, has_client ? &variables : NULL, report_progress) ||
                fail(&failure, "%s has ended.", target->label);
    if (done)
        answer_outside(arguments, checkup.assessment, options);
    checkup_release(&checkup);
    return done ? STATUS_OK : report_failure(&failure);
}

static int run_explain(const struct arguments *arguments)
{
    uint64_t limit = USUAL_GROUPS;
    if (!flag_number(arguments, "limit", 0, UINT32_MAX, &limit) || !moment_check(arguments))
        return STATUS_USAGE;
    const char *base_source = flag_value(arguments, "base");
    if (base_source && flag_given(arguments, "since"))
        return report_usage(arguments, "--since cannot go with --base.");
    const char *source = arguments->operands.items[0];
    struct explain_options options = {limit ? limit : SIZE_MAX, flag_given(arguments, "classes")};
    struct target target;
    struct failure ignored;
    if (!base_source && !moment_wanted(arguments) && !source_is_file(source) &&
        target_find(source, &target, &ignored) == LOOKUP_FOUND && is_outside_server(&target))
        return explain_outside(arguments, &target, options);
    unsigned wants = flag_given(arguments, "at") ? 0 : SOURCE_AUDIT | SOURCE_TRACKING;
    wants |= ASSESSMENT_WANTS;
    struct profile *profile = open_profile(arguments, source, wants);
    struct profile *base = NULL;
    if (!profile || (base_source && !(base = open_profile(arguments, base_source, SOURCE_AUDIT))))
        return STATUS_FAILED;
    answer(arguments, profile, base, options);
    return STATUS_OK;
}

static const struct flag flags[] = {
    {"base", 0, "SOURCE", "compare by group with another server or version"},
    {"classes", 0, NULL, "also split the heap by size class"},
    {"limit", 'n', "ROWS", "groups under each category (10); 0 for all"},
    JSON_FLAG,
    MOMENT_FLAGS,
    NAME_FLAGS,
    {0},
};

const struct command explain_command = {
    .name = "explain",
    .usage = "SOURCE [OPTIONS] [-- CLIENT COMMAND]",
    .summary = "Show where the resident memory is",
    .description =
        "Puts every resident byte in one row. Each row is measured for itself, and what\n"
        "is left over is shown as unexplained. The heap and the mappings of MySQL and\n"
        "MariaDB are grouped by purpose, and those of other programs by owner.\n"
        "SOURCE is a pid, a process name, a recording or a heap file.\n"
        "A server that is not on the library is read from outside, and gets a forecast\n"
        "of its RSS on it. Only there is a client command used, to name the parts.\n",
    .examples = "tally explain mysqld\n"
                "tally explain mysqld -- mysql --login-path=monitor\n"
                "tally explain mysqld --since 1h\n"
                "tally explain 4211 --base before-upgrade.tally\n"
                "tally explain mysqld --classes\n"
                "tally explain crashed.tally --at peak\n",
    .flags = flags,
    .least_operands = 1,
    .most_operands = 1,
    .takes_rest = true,
    .run = run_explain,
};
