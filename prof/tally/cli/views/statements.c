/* `tally statements`: which statements need most memory, how often, and which got worse. */
#include "prof/tally/analyse/statements.h"

#include "prof/tally/analyse/group.h"
#include "prof/tally/base/units.h"
#include "prof/tally/cli/base/moment.h"
#include "prof/tally/cli/base/open.h"
#include "prof/tally/cli/base/statement_table.h"
#include "prof/tally/cli/base/terminal.h"

#include <inttypes.h>
#include <math.h>

#define USUAL_ROWS 15
#define WANTS (SOURCE_LEDGER | SOURCE_NO_SITES)

static const char *const groupings[] = {
    [ACCOUNT_SHAPE] = "statement", [ACCOUNT_USER] = "user", NULL};

struct answer {
    struct profile *profile, *base;
    unsigned by;
    uint64_t limit, row; /* 0 for all rows; the one row to show, from 1, or 0 */
    int64_t since_ms, split_ms;
    bool is_comparison;
    struct statement_rows rows;
};

static void json_figures(struct json *json, const struct run_figures *figures)
{
    json_integer(json, "runs", nearest_integer(figures->runs));
    json_integer(json, "median_bytes", nearest_integer(figures->median));
    json_integer(json, "p95_bytes", nearest_integer(figures->p95));
    json_integer(json, "max_bytes", nearest_integer(figures->most));
    json_integer(json, "mean_used_bytes", nearest_integer(figures->used));
    json_integer(json, "max_used_bytes", nearest_integer(figures->most_used));
    json_integer(json, "at_once_bytes", nearest_integer(figures->at_once));
    json_unsigned(json, "at_once_runs", figures->together);
    json_integer(json, "waited_runs", nearest_integer(figures->waiters));
    json_number(json, "waited_seconds", figures->waited_ms / 1000);
    json_integer(json, "first_ms", figures->first_ms);
    json_integer(json, "last_ms", figures->last_ms);
}

static void json_sites(struct json *json, struct profile *profile, const struct account *account)
{
    json_array(json, "sites");
    for (size_t i = 0; i < account->site_count; i++) {
        uint32_t site = account->sites[i].site, stack = profile->sites.items[site].stack;
        uint32_t owner = stack_owner_frame(profile, stack);
        json_object(json, NULL);
        json_string(json, "function", owner != NONE ? frame_name(profile, owner) : NULL);
        json_string(json, "group", site_group(profile, site).name);
        json_integer(json, "bytes", nearest_integer(account->sites[i].bytes));
        json_stack(json, "stack", profile, stack);
        json_object_end(json);
    }
    json_array_end(json);
}

static void json_row(struct json *json, const struct answer *answer,
                     const struct statement_row *row)
{
    json_object(json, NULL);
    json_string(json, "statement", row->statement);
    if (answer->by == ACCOUNT_USER)
        json_string(json, "user", row->users.count ? row->users.items[0] : NULL);
    else
        json_string(json, "id", statement_id(row).text);
    json_array(json, "users");
    for (size_t i = 0; i < row->users.count; i++)
        json_string(json, NULL, row->users.items[i]);
    json_array_end(json);
    json_string(json, "group", row->group);
    json_figures(json, &row->figures);
    json_unsigned(json, "running", row->running);
    json_unsigned(json, "waiting", row->waiting);
    json_integer(json, "running_bytes", nearest_integer(row->held));
    if (answer->is_comparison) {
        json_string(json, "change", change_names[row->change]);
        json_number(json, "ratio", row->ratio > 0 ? row->ratio : NAN);
        json_object(json, "before");
        json_figures(json, &row->before);
        json_object_end(json);
    }
    json_sites(json, answer->profile, row->account);
    json_object_end(json);
}

static void print_json(const struct answer *answer)
{
    struct json json = {.out = stdout};
    json_object(&json, NULL);
    json_string(&json, "source", answer->profile->source);
    json_bool(&json, "known", answer->profile->ledger);
    json_array(&json, "statements");
    for (size_t i = 0; i < answer->rows.count; i++) {
        if (!answer->row || answer->row == i + 1)
            json_row(&json, answer, &answer->rows.items[i]);
    }
    json_array_end(&json);
    json_caveats(&json, answer->profile);
    json_object_end(&json);
}

static void print_heading(const struct answer *answer)
{
    struct profile *profile = answer->profile;
    double runs = 0;
    for (size_t i = 0; i < answer->rows.count; i++)
        runs += answer->rows.items[i].figures.runs;
    int64_t from_ms = answer->split_ms ? answer->split_ms : answer->since_ms;
    from_ms = from_ms > profile->process.started_ms ? from_ms : profile->process.started_ms;
    print_line(
        STYLE_BOLD, "%s: %s run%s used %s or more in the %s since %s", profile->source,
        runs > 0 ? show_count(runs).text : "no", runs > 1 ? "s" : "", show_size(LARGE_RUN).text,
        show_duration((double)(profile->taken_ms - from_ms) / 1000).text, show_time(from_ms).text);
    if (answer->is_comparison)
        print_line(STYLE_PLAIN, "CHANGE compares their typical peak with %s.",
                   answer->base ? pool_format(&profile->pool, "that in %s", answer->base->source)
                                : "that before");
}

static void print_verdict(const struct answer *answer)
{
    size_t counts[CHANGE_COUNT] = {0};
    for (size_t i = 0; i < answer->rows.count; i++)
        counts[answer->rows.items[i].change]++;
    const struct statement_row *first = answer->rows.items;
    if (counts[CHANGE_UNKNOWN])
        print_line(STYLE_PLAIN, "? marks a row with too few runs to compare.");
    if (counts[CHANGE_GREW])
        print_line(STYLE_BOLD, "Row 1 grew most: its median went from %s to %s.",
                   show_size(first->before.median).text, show_size(first->figures.median).text);
    else if (counts[CHANGE_NEW])
        print_line(STYLE_BOLD, "Nothing has grown, but row 1 had no large run before.");
    else if (counts[CHANGE_SHRANK] || counts[CHANGE_GONE])
        print_line(STYLE_BOLD, "Nothing has grown.");
    else if (counts[CHANGE_NOISE])
        print_line(STYLE_BOLD, "No change: the differences are within the noise.");
}

static void print_table(const struct answer *answer)
{
    size_t count = answer->rows.count,
           shown = answer->limit ? size_min(answer->limit, count) : count;
    print_heading(answer);
    if (count)
        statement_table(answer->profile, answer->rows.items, 0, shown, SIZE_MAX,
                        answer->is_comparison);
    if (shown < count)
        print_line(STYLE_PLAIN, "%zu more; -n 0 shows all.", count - shown);
    if (count)
        print_line(STYLE_DIM, "For a row's whole shape and its stacks, add --row and its number.");
    print_caveats(answer->profile);
    if (answer->is_comparison)
        print_verdict(answer);
}

static void print_figures(const char *title, const struct run_figures *figures)
{
    if (figures->runs == 0) {
        print_line(STYLE_PLAIN, "%s: none.", title);
        return;
    }
    print_line(STYLE_PLAIN,
               "%s: %s, the last at %s. Their peaks: median %s, p95 %s, highest %s. They used %s "
               "on average and %s at most. At once: up to %zu, holding %s.",
               title, show_count(figures->runs).text, show_time(figures->last_ms).text,
               show_size(figures->median).text, show_size(figures->p95).text,
               show_size(figures->most).text, show_size(figures->used).text,
               show_size(figures->most_used).text, figures->together,
               show_size(figures->at_once).text);
    if (figures->waiters > 0)
        print_line(STYLE_PLAIN, "The guard made %s of them wait, for %s in all.",
                   show_count(ceil(figures->waiters)).text,
                   show_duration(figures->waited_ms / 1000).text);
}

static void print_row(const struct answer *answer, const struct statement_row *row)
{
    struct profile *profile = answer->profile;
    print_line(STYLE_BOLD, "%s", row->statement ? row->statement : NO_SHAPE);
    const char *users = row->users.count ? row->users.items[0] : NULL;
    for (size_t i = 1; i < row->users.count; i++)
        users = pool_format(&profile->pool, "%s, %s", users, row->users.items[i]);
    if (users)
        print_line(STYLE_PLAIN, "Run by: %s", users);
    if (answer->by == ACCOUNT_SHAPE)
        print_line(STYLE_PLAIN, "In the metrics: shape=\"%s\"", statement_id(row).text);
    if (answer->is_comparison)
        print_figures("Runs before", &row->before);
    print_figures("Runs", &row->figures);
    for (size_t i = 0; i < row->account->site_count; i++) {
        const struct held_site *site = &row->account->sites[i];
        uint32_t index = profile->sites.items[site->site].stack;
        const struct stack *stack = &profile->stacks.items[index];
        struct group group = site_group(profile, site->site);
        print_line(STYLE_PLAIN, "%s", "");
        print_line(STYLE_BOLD, "Its largest run held about %s in %s:", show_size(site->bytes).text,
                   group_label(profile, &group));
        for (uint32_t at = stack_owner(profile, index); at < stack->depth; at++) {
            const char *place = frame_place(profile, stack->frames[at]);
            print_line(STYLE_PLAIN, "  %s%s%s", frame_name(profile, stack->frames[at]),
                       place ? " at " : "", place ? place : "");
        }
        if (i == 0 && *group.advice)
            print_line(STYLE_PLAIN, "%s", group.advice);
    }
    print_caveats(profile);
}

static void add_caveats(struct answer *answer)
{
    struct profile *profile = answer->profile;
    const struct ledger *ledger = profile->ledger;
    if (ledger->flags & LEDGER_WITHHELD)
        profile_caveat(profile, "Users and statements were left out when this file was exported. "
                                "--with-statements keeps them.");
    else if (!(ledger->flags & LEDGER_SHAPES))
        profile_caveat(profile, "No statements are kept, because of the option statements:off.");
    if (ledger->lost[answer->by].runs > 0)
        profile_caveat(profile, "To make room, the library has dropped %s runs of up to about %s.",
                       show_count(ledger->lost[answer->by].runs).text,
                       show_size(ledger->lost[answer->by].largest).text);
    if (ledger->flags & LEDGER_CUT)
        profile_caveat(profile,
                       "Runs are missing, because record_max_bytes leaves too little room.");
    if (answer->rows.is_estimate)
        profile_caveat(profile, "Older runs are kept in longer periods, so the number of runs near "
                                "the chosen time is an estimate.");
    if (answer->base)
        adopt_caveats(profile, answer->base);
}

static bool check_base(const struct answer *answer, struct failure *failure)
{
    if (!answer->base->ledger)
        return fail(failure, "%s", statements_missing(answer->base));
    const struct profile *bare =
        answer->base->ledger->flags & LEDGER_WITHHELD ? answer->base : answer->profile;
    return !(bare->ledger->flags & LEDGER_WITHHELD) ||
           fail(failure,
                "%s was exported without its statements, so they cannot be compared.\n"
                "Export it again with --with-statements.",
                bare->source);
}

static bool analyse(const struct arguments *arguments, struct answer *answer,
                    struct failure *failure)
{
    struct profile *profile = answer->profile;
    if (!profile->statistics || (!profile->ledger && answer->base))
        return fail(failure, "%s", statements_missing(profile));
    if (!profile->ledger) {
        profile_caveat(profile, "%s", statements_missing(profile));
        return true;
    }
    if (!moment_time(arguments, "since", profile, &answer->since_ms, failure) ||
        !moment_time(arguments, "split", profile, &answer->split_ms, failure) ||
        (answer->base && !check_base(answer, failure)))
        return false;
    if (flag_given(arguments, "split") &&
        (answer->split_ms <= answer->since_ms || answer->split_ms <= profile->process.started_ms))
        return fail(failure,
                    "--split '%s' leaves nothing before it to compare with.\n%s began at %s.",
                    flag_value(arguments, "split"), profile->source,
                    show_time(profile->process.started_ms).text);
    answer->rows = answer->base
                       ? statements_compare(profile, answer->by, answer->since_ms, answer->base)
                   : answer->split_ms
                       ? statements_split(profile, answer->by, answer->since_ms, answer->split_ms)
                       : statements_rank(profile, answer->by, answer->since_ms);
    add_caveats(answer);
    return answer->row <= answer->rows.count ||
           fail(failure, "there is no row %" PRIu64 ": the table has %zu.", answer->row,
                answer->rows.count);
}

static int answer_for(const struct arguments *arguments, struct answer *answer)
{
    struct failure failure;
    if (!analyse(arguments, answer, &failure))
        return report_failure(&failure);
    if (flag_given(arguments, "json"))
        print_json(answer);
    else if (!answer->profile->ledger)
        print_line(STYLE_PLAIN, "%s", statements_missing(answer->profile));
    else if (answer->row)
        print_row(answer, &answer->rows.items[answer->row - 1]);
    else
        print_table(answer);
    return STATUS_OK;
}

static int run_statements(const struct arguments *arguments)
{
    struct answer answer = {.by = ACCOUNT_SHAPE, .limit = USUAL_ROWS};
    const char *base = flag_value(arguments, "base");
    if (!flag_choice(arguments, "by", groupings, &answer.by) || !moment_check(arguments) ||
        !flag_number(arguments, "limit", 0, UINT32_MAX, &answer.limit) ||
        !flag_number(arguments, "row", 1, UINT32_MAX, &answer.row))
        return STATUS_USAGE;
    if (base && flag_given(arguments, "split"))
        return report_usage(arguments,
                            "--split and --base each say what to compare with. Give one.");
    answer.is_comparison = base || flag_given(arguments, "split");
    /* The ledger has its own times. Given a copy, open_profile does not look in the history. */
    const char *source = pool_format(arguments->pool, "%s", arguments->operands.items[0]);
    answer.profile = open_profile(arguments, source, WANTS);
    if (!answer.profile || (base && !(answer.base = open_profile(arguments, base, WANTS))))
        return STATUS_FAILED;
    return answer_for(arguments, &answer);
}

static const struct flag flags[] = {
    {"by", 0, "WHAT", "a row for each statement (the default) or user"},
    {"since", 0, "TIME", "only the runs since: 1h, yesterday, 14:05"},
    {"split", 0, "TIME", "compare the runs after this time with those before"},
    {"base", 0, "SOURCE", "compare with the runs in another recording"},
    {"row", 0, "NUMBER", "show one row in full, with its stacks"},
    {"limit", 'n', "ROWS", "rows in the table (15); 0 for all"},
    JSON_FLAG,
    NAME_FLAGS,
    {0},
};

const struct command statements_command = {
    .name = "statements",
    .usage = "SOURCE [OPTIONS]",
    .summary = "Show which statements need most memory, and which got worse",
    .description = "Lists each shape of statement that has used 4 MiB or more, however briefly,\n"
                   "with the highest peak first. MEDIAN and MAX are of what its runs asked for,\n"
                   "USED is the most that one of them made resident, and AT ONCE the most that\n"
                   "they held together. Statements are shown without their literals.\n"
                   "SOURCE is a pid, a process name or a recording.\n",
    .examples = "tally statements mysqld\n"
                "tally statements mysqld --since 1h --by user\n"
                "tally statements mysqld --split 'tuesday 14:00'\n"
                "tally statements mysqld --row 1\n",
    .flags = flags,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_statements,
};
