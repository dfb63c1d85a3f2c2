/* `tally sessions`: which connection, which user and which statement. */
#include "prof/tally/assess/kill_advice.h"
#include "prof/tally/base/units.h"
#include "prof/tally/cli/base/findings.h"
#include "prof/tally/cli/base/moment.h"
#include "prof/tally/cli/base/open.h"
#include "prof/tally/mysql/client/process_list.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define USUAL_ROWS 15
/* A row of the table has a hundredth of the largest, and more than one sample. */
#define ROW_SHARE 0.01
#define ROW_SAMPLES 1.5

static const char *const groupings[] = {"session", "user", "statement", NULL};

struct answer {
    struct profile *profile;
    const struct assessment *assessment;
    enum blame_key by;
    uint64_t limit;                       /* of rows; 0 for all */
    struct blame blame, grouped;          /* the assessment's, and the sums of --by */
    const struct blame *shown;            /* one of those two */
    const struct connection *connections; /* for each of `blame.rows`, or NULL */
};

static const char *statement_of(const struct session_row *row)
{
    return row->statement ? row->statement : row->running_statement;
}

static void json_amounts(struct json *json, const struct session_row *row)
{
    json_integer(json, "bytes", nearest_integer(row->amount.bytes));
    json_integer(json, "error_bytes", nearest_integer(amount_error(&row->amount)));
    if (row->has_change)
        json_integer(json, "change_bytes", nearest_integer(row->change));
    json_string(json, "group", row->group);
    json_integer(json, "statement_bytes", nearest_integer(row->statement_bytes));
    json_integer(json, "connection_bytes", nearest_integer(row->connection_bytes));
    json_integer(json, "shared_bytes", nearest_integer(row->shared_bytes));
    json_integer(json, "unknown_bytes", nearest_integer(row->unknown_bytes));
}

static void json_sessions(struct json *json, const struct answer *answer)
{
    json_array(json, "sessions");
    for (size_t i = 0; i < answer->blame.rows.count; i++) {
        const struct session_row *row = &answer->blame.rows.items[i];
        json_object(json, NULL);
        json_unsigned(json, "id", row->id);
        json_bool(json, "open", row->open);
        json_string(json, "user", row->user);
        json_amounts(json, row);
        json_string(json, "statement", statement_of(row));
        json_bool(json, "running", row->running);
        json_string(json, "running_statement", row->running_statement);
        json_bool(json, "system", row->system);
        json_number(json, "held_seconds",
                    row_is_held(row) ? row->session->work.held_ms / 1000 : NAN);
        if (answer->connections) {
            json_string(json, "host", answer->connections[i].host);
            json_string(json, "state", answer->connections[i].state);
        }
        json_object_end(json);
    }
    json_array_end(json);
}

static void json_sum(struct json *json, const char *key, const struct session_row *row, bool named)
{
    json_object(json, key);
    if (named) {
        json_string(json, "user", row->user);
        json_string(json, "statement", row->statement);
    }
    json_unsigned(json, "sessions", row->sessions);
    json_amounts(json, row);
    json_object_end(json);
}

static void print_json(const struct answer *answer)
{
    const struct blame *blame = &answer->blame;
    struct json json = {.out = stdout};
    json_object(&json, NULL);
    json_string(&json, "source", moment_label(answer->profile));
    json_bool(&json, "known", blame->known);
    json_sessions(&json, answer);
    if (answer->by != BLAME_BY_SESSION) {
        json_array(&json, answer->by == BLAME_BY_USER ? "users" : "statements");
        for (size_t i = 0; i < answer->grouped.rows.count; i++)
            json_sum(&json, NULL, &answer->grouped.rows.items[i], true);
        json_array_end(&json);
    }
    json_sum(&json, "other_open", &blame->open_rest, false);
    json_sum(&json, "other_closed", &blame->closed_rest, false);
    json_integer(&json, "open_bytes", nearest_integer(blame->open_bytes));
    json_integer(&json, "median_bytes", nearest_integer(blame->median_bytes));
    json_integer(&json, "closed_bytes", nearest_integer(blame->closed_bytes));
    json_number(&json, "change_seconds", blame->change_seconds);
    const struct assessment *assessment = answer->assessment;
    const struct finding *verdict = assessment_finding(assessment, "session");
    struct kill kill = assessment->kills.count ? *assessment->kills.items : (struct kill){0};
    json_string(&json, "kill", kill.sql);
    json_string(&json, "kill_risk", kill_risk(assessment, kill.session));
    json_integer(&json, "kill_frees_bytes", nearest_integer(kill.bytes));
    json_string(&json, "verdict", verdict ? finding_paragraph(assessment, verdict) : NULL);
    json_object(&json, "assessment");
    assessment_json(&json, assessment);
    json_object_end(&json);
    json_caveats(&json, answer->profile);
    json_object_end(&json);
}

static void print_heading(const struct answer *answer)
{
    const struct profile *profile = answer->profile;
    const char *heading = assessment_heading(answer->assessment);
    print_line(STYLE_BOLD, "%s: %s%sopen sessions hold %s", moment_label(answer->profile), heading,
               *heading ? "; " : "", show_size(answer->blame.open_bytes).text);
    if (profile->has_base)
        print_line(STYLE_PLAIN, "The change is since %s.", profile->base_source);
}

/* What most of a row's bytes go with. */
static const char *freed_by(const struct session_row *row)
{
    double half = row->amount.bytes / 2;
    return row->statement_bytes > half    ? "statement"
           : row->connection_bytes > half ? "connection"
           : !row->open                   ? "left behind"
           : row->shared_bytes > half     ? "shared"
                                          : "?";
}

static const char *session_statement(const struct answer *answer, const struct session_row *row)
{
    const char *statement = row->statement_bytes > row->amount.bytes / 2 && row->running_statement
                                ? row->running_statement
                                : statement_of(row);
    if (row_is_held(row))
        return pool_format(&answer->profile->pool, "(held) %s", statement ? statement : "");
    if (statement && statement == row->running_statement)
        return statement;
    const char *state = !row->open ? "closed" : row->running ? "running" : "idle";
    return statement ? pool_format(&answer->profile->pool, "(%s) earlier: %s", state, statement)
                     : pool_format(&answer->profile->pool, "(%s)", state);
}

static struct table *start_table(const struct answer *answer)
{
    double seconds = answer->shown->change_seconds;
    const char *change = answer->profile->has_base ? "CHANGE"
                                                   : pool_format(&answer->profile->pool, "IN %s",
                                                                 show_duration(seconds).text);
    const struct column columns[] = {
        {answer->by == BLAME_BY_SESSION ? "ID" : "SESSIONS", .right = true},
        {"USER", .shrinks = true},
        {"HOLDS", .right = true},
        {"ERROR", .right = true},
        {seconds != 0 ? change : "", .right = true},
        {"MOSTLY", .shrinks = true},
        {.title = answer->blame.is_server ? "GOES WITH" : ""},
        {answer->connections ? "HOST" : "", .shrinks = true},
        {answer->connections ? "STATE" : "", .shrinks = true},
        {"STATEMENT", .shrinks = true},
        {0}};
    return table_create(columns);
}

static bool is_culprit(const struct answer *answer, const struct session_row *row)
{
    return answer->assessment->kills.count && answer->assessment->kills.items->session == row->id;
}

static void add_row(struct table *table, const struct answer *answer, const struct session_row *row)
{
    table_row(table, is_culprit(answer, row) ? STYLE_BOLD : STYLE_PLAIN);
    table_cell(table, "%" PRIu64, answer->by == BLAME_BY_SESSION ? row->id : row->sessions);
    table_cell(table, "%s", row->user ? row->user : "-");
    table_cell(table, "%s", show_size(row->amount.bytes).text);
    table_cell(table, "%s", show_size(amount_error(&row->amount)).text);
    table_cell(table, "%s",
               answer->shown->change_seconds != 0 ? show_size_change(row->change).text : "");
    table_cell(table, "%s", row->group ? row->group : "-");
    table_cell(table, "%s",
               !answer->blame.is_server ? ""
               : row->amount.bytes > 0  ? freed_by(row)
                                        : "-");
    struct connection connection = {.host = "", .state = ""};
    if (answer->connections)
        connection = answer->connections[row - answer->blame.rows.items];
    table_cell(table, "%s", connection.host ? connection.host : "-");
    table_cell(table, "%s", connection.state ? connection.state : "-");
    if (answer->by == BLAME_BY_SESSION)
        table_cell(table, "%s", session_statement(answer, row));
    else
        table_cell(table, "%s", row->statement ? row->statement : "(not kept)");
}

struct place {
    const struct session_row *row;
    double weight;
};

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

/* Prints the rows that matter, and returns the sum of the open sessions among them. */
static struct session_row print_rows(const struct answer *answer)
{
    const struct blame *shown = answer->shown;
    struct place *places = allocate(shown->rows.count + 1, sizeof *places);
    for (size_t i = 0; i < shown->rows.count; i++) {
        const struct session_row *row = &shown->rows.items[i];
        places[i] =
            (struct place){row, answer->profile->has_base ? fabs(row->change) : row->amount.bytes};
    }
    sort_items(places, shown->rows.count, sizeof *places, compare_places);
    double least =
        fmax(ROW_SHARE * places[0].weight, ROW_SAMPLES * (double)answer->profile->sample_period);
    struct table *table = NULL;
    struct session_row printed = {0};
    for (size_t i = 0; i < shown->rows.count; i++) {
        const struct session_row *row = places[i].row;
        bool fits = !answer->limit || (i < answer->limit && places[i].weight > least);
        if (!fits && !is_culprit(answer, row))
            continue;
        add_row(table = table ? table : start_table(answer), answer, row);
        printed.sessions += row->open;
        printed.amount.bytes += row->open ? row->amount.bytes : 0;
    }
    if (table)
        table_finish(table);
    free(places);
    return printed;
}

static void print_others(const struct answer *answer, const struct session_row *printed)
{
    const struct blame *blame = &answer->blame;
    size_t count = blame->open_count - printed->sessions;
    double period = (double)answer->profile->sample_period;
    if (count)
        print_line(STYLE_PLAIN, "%zu %sopen %s %s; the median of all is %s%s.", count,
                   printed->sessions ? "other " : "",
                   count == 1 ? "session holds" : "sessions hold",
                   show_size(fmax(blame->open_bytes - printed->amount.bytes, 0)).text,
                   blame->median_bytes < period ? "under " : "",
                   show_size(fmax(blame->median_bytes, period)).text);
}

static void print_left_behind(const struct answer *answer)
{
    const struct blame *blame = &answer->blame;
    const struct session_row *most = &blame->closed_rest;
    double shared = blame->open_rest.shared_bytes;
    for (size_t i = 0; i < blame->rows.count; i++) {
        const struct session_row *row = &blame->rows.items[i];
        shared += row->open ? row->shared_bytes : 0;
        if (!row->open && row->amount.bytes > most->amount.bytes)
            most = row;
    }
    if (shared >= MIB)
        print_line(STYLE_PLAIN,
                   "Open sessions put %s of that into caches and tables that they share.",
                   show_size(shared).text);
    if (blame->closed_bytes < MIB)
        return;
    struct buffer text = {0};
    buffer_format(&text, "Closed sessions left %s behind", show_size(blame->closed_bytes).text);
    if (most->group && most->amount.bytes > blame->closed_bytes / 2) {
        buffer_format(&text, ", mostly %s", most->group);
        if (most->user)
            buffer_format(&text, " (user %s)", most->user);
    }
    print_line(STYLE_PLAIN, "%s.", text.data);
    free(text.data);
}

/* The verdict comes last, where the eye lands. */
static void print_text(const struct answer *answer)
{
    if (!answer->blame.known) {
        print_line(STYLE_PLAIN, "%s", answer->blame.note);
        return;
    }
    print_heading(answer);
    struct session_row printed = print_rows(answer);
    if (answer->by == BLAME_BY_SESSION)
        print_others(answer, &printed);
    print_left_behind(answer);
    print_caveats(answer->profile);
    const struct assessment *assessment = answer->assessment;
    print_findings(assessment, LEVEL_WARNING, true);
    for (size_t i = 0;
         (assessment->kills.count > 1 || !assessment->is_present) && i < assessment->kills.count;
         i++) {
        const struct kill *kill = &assessment->kills.items[i];
        const char *risk = kill_risk(assessment, kill->session);
        print_line(STYLE_PLAIN, "%s; -- %s%s%s", kill->sql, show_size(kill->bytes).text,
                   risk ? ". " : "", risk ? risk : "");
    }
}

static void add_caveats(const struct answer *answer)
{
    struct profile *profile = answer->profile;
    if (!answer->blame.known)
        profile_caveat(profile, "%s", answer->blame.note);
    else if (profile->sessions->withheld)
        profile_caveat(profile, "Users and statements were left out when this file was exported. "
                                "--with-statements keeps them.");
    else if (!profile->sessions->keeps_statements)
        profile_caveat(profile, "No statements are kept, because of the option statements:off.");
}

static int answer_for(const struct arguments *arguments, struct answer *answer)
{
    struct profile *profile = answer->profile;
    if (!profile->statistics) {
        report_note("%s", sessions_missing(profile));
        return STATUS_FAILED;
    }
    if (arguments->rest && !profile->process.live)
        return report_usage(arguments, "a client command tells of the present, so it cannot go "
                                       "with a recording.");
    answer->assessment = assess(profile, NULL);
    answer->blame = answer->assessment->blame;
    answer->shown = answer->by == BLAME_BY_SESSION ? &answer->blame : &answer->grouped;
    if (answer->by != BLAME_BY_SESSION)
        blame_within(profile, &(struct blame_scope){.key = answer->by}, &answer->grouped);
    add_caveats(answer);
    /* A server in trouble may refuse the client, and the answer is wanted most of all then. */
    struct failure failure;
    if (arguments->rest)
        answer->connections = process_list_join(profile, &answer->blame, arguments->rest, &failure);
    if (flag_given(arguments, "json"))
        print_json(answer);
    else
        print_text(answer);
    fflush(stdout);
    return arguments->rest && !answer->connections ? report_failure(&failure) : STATUS_OK;
}

static int run_sessions(const struct arguments *arguments)
{
    unsigned by = BLAME_BY_SESSION;
    struct answer answer = {.limit = USUAL_ROWS};
    if (!flag_choice(arguments, "by", groupings, &by) || !moment_check(arguments) ||
        !flag_number(arguments, "limit", 0, UINT32_MAX, &answer.limit))
        return STATUS_USAGE;
    if (arguments->rest && !arguments->rest[0])
        return report_usage(arguments, "a client command must follow --.");
    if (arguments->rest && (flag_given(arguments, "at") || by != BLAME_BY_SESSION))
        return report_usage(arguments, "a client command adds each connection's present host and "
                                       "state, so it cannot go with --at or --by.");
    answer.by = by;
    unsigned wants = ASSESSMENT_WANTS | (flag_given(arguments, "at") ? 0 : SOURCE_AUDIT);
    answer.profile = open_profile(arguments, arguments->operands.items[0], wants);
    if (!answer.profile)
        return STATUS_FAILED;
    int status = answer_for(arguments, &answer);
    blame_release(&answer.grouped);
    return status;
}

static const struct flag flags[] = {
    {"by", 0, "WHAT", "group by session (the default), user or statement"},
    {"limit", 'n', "ROWS", "rows in the table (15); 0 for all, however small"},
    JSON_FLAG,
    MOMENT_FLAGS,
    NAME_FLAGS,
    {0},
};

const struct command sessions_command = {
    .name = "sessions",
    .usage = "SOURCE [OPTIONS] [-- CLIENT COMMAND]",
    .summary = "Show which connection, user and statement hold the memory",
    .description =
        "Shows what each connection has allocated and still holds, largest first, and\n"
        "ends with who is to blame and the KILLs that would help. GOES WITH says whether\n"
        "the memory is freed with the statement or with the connection, or is shared.\n"
        "Statements are shown without their literals. Given a mysql or mariadb client\n"
        "command, it adds each connection's host and state. It kills nothing.\n"
        "SOURCE is a pid, a process name or a recording.\n",
    .examples = "tally sessions mysqld\n"
                "tally sessions mysqld --by user\n"
                "tally sessions mysqld --at peak\n"
                "tally sessions mysqld -- mysql --login-path=monitor\n"
                "tally sessions /var/lib/mysql/tally/mysqld.4211.tally --since 5m\n",
    .flags = flags,
    .least_operands = 1,
    .most_operands = 1,
    .takes_rest = true,
    .run = run_sessions,
};
