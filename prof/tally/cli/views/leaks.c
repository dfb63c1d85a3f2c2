/* tally leaks: what keeps growing. */
#include "prof/tally/assess/assessment.h"
#include "prof/tally/base/file.h"
#include "prof/tally/base/units.h"
#include "prof/tally/cli/base/open.h"
#include "prof/tally/cli/base/terminal.h"
#include "prof/tally/read/source.h"

#include <math.h>

#define SECONDS_PER_HOUR 3600.0
/* Callers shown under each suspect. --json has the whole stack. */
#define CALLERS_SHOWN 6
#define SUSPECTS_EXPLAINED 10

static struct shown show_ms(double ms)
{
    return show_duration(ms / 1000);
}

static struct shown show_hours(double hours)
{
    return hours < 0 ? (struct shown){"-"} : show_duration(hours * SECONDS_PER_HOUR);
}

static const char *verdict(const struct leaks *leaks)
{
    if (leaks->intervals < leaks->intervals_needed)
        return "too_short";
    if (!leaks->has_verdict)
        return "profiling_off";
    return leaks->suspects.count ? "suspects" : "none";
}

static void json_hours(struct json *json, double hours)
{
    json_number(json, "hours_to_limit", hours < 0 ? (double)NAN : hours);
}

static void json_suspect(struct json *json, const struct assessment *assessment,
                         const struct suspect *suspect)
{
    struct profile *profile = assessment->profile;
    const struct growth *growth = &suspect->growth;
    json_object(json, NULL);
    json_string(json, "function", suspect->function);
    json_string(json, "module", suspect->module);
    json_string(json, "group", suspect->group.name);
    json_bool(json, "named", suspect->group.named);
    json_bool(json, "unsure", suspect->group.unsure);
    json_string(json, "variables", suspect->group.variables);
    json_string(json, "advice", suspect->group.advice);
    json_string(json, "session", suspect_sessions(assessment, suspect).text);
    json_string(json, "kind", site_kind_name(suspect->kind));
    json_integer(json, "bytes", nearest_integer(suspect->live.bytes));
    json_integer(json, "error_bytes", nearest_integer(amount_error(&suspect->live)));
    json_integer(json, "count", nearest_integer(suspect->live.count));
    json_integer(json, "bytes_per_hour", nearest_integer(growth->bytes_per_hour));
    json_hours(json, suspect->hours_to_limit);
    json_object(json, "evidence");
    json_integer(json, "span_ms", nearest_integer(growth->span_ms));
    json_integer(json, "grown_bytes", nearest_integer(growth->bytes));
    json_integer(json, "error_bytes", nearest_integer(growth->error_bytes));
    json_bool(json, "has_returned", suspect->has_returned);
    json_unsigned(json, "steps", growth->steps);
    json_unsigned(json, "rises", growth->rises);
    json_unsigned(json, "falls", growth->falls);
    json_integer(json, "age_before_ms", nearest_integer(growth->age_before_ms));
    json_integer(json, "age_ms", nearest_integer(growth->age_after_ms));
    json_object_end(json);
    json_stack(json, "stack", profile, profile->sites.items[suspect->site].stack);
    json_object_end(json);
}

static void print_json(const struct assessment *assessment)
{
    struct profile *profile = assessment->profile;
    const struct leaks *leaks = &assessment->leaks;
    const uint64_t *figures = timeline_last(profile->timeline)->head.figures;
    struct json json = {.out = stdout};
    json_object(&json, NULL);
    json_string(&json, "source", profile->source);
    json_string(&json, "verdict", verdict(leaks));
    json_unsigned(&json, "interval_ms", profile->timeline->interval_ms);
    json_unsigned(&json, "intervals", leaks->intervals);
    json_unsigned(&json, "intervals_needed", leaks->intervals_needed);
    json_unsigned(&json, "rss", figures[FIGURE_RSS]);
    json_unsigned(&json, "limit_bytes", figures[FIGURE_LIMIT]);
    json_hours(&json, leaks->hours_to_limit);
    json_array(&json, "suspects");
    for (size_t i = 0; i < leaks->suspects.count; i++)
        json_suspect(&json, assessment, &leaks->suspects.items[i]);
    json_array_end(&json);
    json_caveats(&json, profile);
    json_object_end(&json);
}

static void print_table(struct profile *profile, const struct leaks *leaks)
{
    const struct column columns[] = {
        {"per hour", .right = true},
        {"holds", .right = true},
        {"blocks", .right = true},
        {"limit in", .right = true},
        {profile_server(profile) ? "group" : "", .shrinks = true},
        {"owner", .shrinks = true},
        {0},
    };
    struct table *table = table_create(columns);
    for (size_t i = 0; i < leaks->suspects.count; i++) {
        const struct suspect *suspect = &leaks->suspects.items[i];
        table_row(table, STYLE_PLAIN);
        table_cell(table, "%s", show_size_change(suspect->growth.bytes_per_hour).text);
        table_cell(table, "%s", show_size(suspect->live.bytes).text);
        table_cell(table, "%s", show_count(suspect->live.count).text);
        table_cell(table, "%s", show_hours(suspect->hours_to_limit).text);
        table_cell(table, "%s", suspect->group.named ? group_label(profile, &suspect->group) : "");
        table_cell(table, "%s%s", suspect->function, suspect->kind == SITE_MMAP ? " (mmap)" : "");
    }
    table_finish(table);
}

static void print_evidence(const struct assessment *assessment, const struct suspect *suspect)
{
    struct profile *profile = assessment->profile;
    const struct growth *growth = &suspect->growth;
    print_line(STYLE_PLAIN, "%s", "");
    const struct group *group = &suspect->group;
    const char *session = suspect_sessions(assessment, suspect).text;
    print_line(STYLE_BOLD, "%s%s%s%s%s", group->named ? group_label(profile, group) : "",
               group->named ? ": " : "", suspect->function, suspect->module ? " in " : "",
               suspect->module ? path_base(suspect->module) : "");
    if (*group->advice)
        print_line(STYLE_PLAIN, "  %s", group->advice);
    if (session)
        print_line(STYLE_PLAIN, "  %s", session);
    if (suspect->has_returned)
        print_line(STYLE_PLAIN, "  it was freed once, as when a session ends, and has grown again");
    print_line(STYLE_PLAIN,
               "  grew by %s (+/- %s) in the last %s: up in %u of %u steps, down in %u",
               show_size(growth->bytes).text, show_size(growth->error_bytes).text,
               show_ms(growth->span_ms).text, growth->rises, growth->steps, growth->falls);
    print_line(STYLE_PLAIN, "  the mean age of its blocks went from %s to %s",
               show_ms(growth->age_before_ms).text, show_ms(growth->age_after_ms).text);

    uint32_t index = profile->sites.items[suspect->site].stack;
    const struct stack *stack = &profile->stacks.items[index];
    uint32_t first = stack_owner(profile, index) + 1;
    for (uint32_t i = first; i < stack->depth && i < first + CALLERS_SHOWN; i++) {
        const struct frame *frame = &profile->frames.items[stack->frames[i]];
        const char *name = frame_name(profile, stack->frames[i]);
        if (frame->file)
            print_line(STYLE_DIM, "  from %s (%s:%u)", name, frame->file, frame->line);
        else
            print_line(STYLE_DIM, "  from %s", name);
    }
}

static void print_text(const struct assessment *assessment)
{
    struct profile *profile = assessment->profile;
    const struct leaks *leaks = &assessment->leaks;
    const struct point_head *last = &timeline_last(profile->timeline)->head;
    const uint64_t *figures = last->figures;
    print_line(STYLE_BOLD, "%s: RSS %s, history of %s (%s intervals)", profile->source,
               show_size((double)figures[FIGURE_RSS]).text, show_ms((double)last->time_ms).text,
               show_count((double)leaks->intervals).text);
    size_t count = leaks->suspects.count;
    if (leaks->has_verdict && count == 0)
        print_line(STYLE_GOOD, "No suspect: nothing grows steadily while its blocks grow old.");
    if (count > 0 && leaks->hours_to_limit >= 0)
        print_line(STYLE_WARNING, "%zu suspect%s. At %s an hour, %s (%s) is reached in %s.", count,
                   count == 1 ? "" : "s", show_size(leaks->bytes_per_hour).text,
                   limit_source_name(figures[FIGURE_LIMIT_SOURCE]),
                   show_size((double)figures[FIGURE_LIMIT]).text,
                   show_hours(leaks->hours_to_limit).text);
    if (count > 0) {
        print_line(STYLE_PLAIN, "%s", "");
        print_table(profile, leaks);
    }
    for (size_t i = 0; i < count && i < SUSPECTS_EXPLAINED; i++)
        print_evidence(assessment, &leaks->suspects.items[i]);
    print_caveats(profile);
}

static int run(const struct arguments *arguments)
{
    struct profile *profile =
        open_profile(arguments, arguments->operands.items[0], ASSESSMENT_WANTS);
    if (!profile)
        return STATUS_FAILED;
    struct failure failure;
    if (!timeline_require(profile, &failure))
        return report_failure(&failure);
    const struct assessment *assessment = assess(profile, NULL);
    const struct leaks *leaks = &assessment->leaks;
    if (!leaks->has_verdict)
        profile_caveat(profile, "%s", leaks_no_verdict(profile, leaks));
    (flag_given(arguments, "json") ? print_json : print_text)(assessment);

    if (!flag_given(arguments, "fail"))
        return STATUS_OK;
    if (!leaks->has_verdict)
        return STATUS_FAILED;
    return leaks->suspects.count ? STATUS_FINDING : STATUS_OK;
}

static const struct flag flags[] = {
    {"fail", 0, NULL, "exit with 3 if there is a suspect, and 1 if there is no verdict"},
    FILTER_FLAGS,
    NAME_FLAGS,
    JSON_FLAG,
    {0},
};

const struct command leaks_command = {
    .name = "leaks",
    .usage = "SOURCE [OPTIONS]",
    .summary = "Show what keeps growing",
    .description = "Lists the parts of a server, or the owners in any other program, whose memory\n"
                   "grows steadily and whose blocks grow old, from the history of a process or a\n"
                   "recording. A cache that has levelled off and a sawtooth are not suspects.\n"
                   "A verdict needs 64 intervals of history.\n",
    .examples = "tally leaks mysqld\n"
                "tally leaks /var/lib/tallymalloc/mysqld.20250301-140509.4211.tally\n"
                "tally leaks mysqld --fail --ignore 'dict_|btr_search'\n",
    .flags = flags,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
