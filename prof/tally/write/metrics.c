/* Writes metrics. No label holds a path, a command line or anything else of the environment. */
#include "prof/tally/write/metrics.h"

#include "prof/tally/analyse/rank.h"
#include "prof/tally/analyse/statements.h"
#include "prof/tally/base/escape.h"
#include "prof/tally/base/units.h"
#include "prof/tally/model/memory_errors.h"
#include "prof/tally/model/statistics.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The series of all owners that have none of their own. No function can have this name. */
#define OTHER_OWNERS "(other)"
/* Each series lives on in a collector, so only the largest of these get one. */
#define USERS_MOST 20
#define SUSPECTS_MOST 10
#define SHAPES_MOST 20
#define GROWN_SHAPES_MOST 10

/* A name that ends in _total is a counter, as Prometheus's conventions have it. */
static void describe(FILE *out, const char *name, const char *help)
{
    const char *last_word = strrchr(name, '_');
    fprintf(out, "# HELP tally_%s %s\n# TYPE tally_%s %s\n", name, help, name,
            last_word && strcmp(last_word, "_total") == 0 ? "counter" : "gauge");
}

static void write_plain(FILE *out, const char *name, uint64_t value, const char *help)
{
    describe(out, name, help);
    fprintf(out, "tally_%s %" PRIu64 "\n", name, value);
}

/* `before` ends in the series' opening brace, or is the comma after an earlier label. */
static void write_label(FILE *out, const char *before, const char *key, const char *value)
{
    fprintf(out, "%s%s=\"", before, key);
    escape_write(out, ESCAPE_METRIC, value);
    fputc('"', out);
}

static void write_process(const struct profile *profile, FILE *out)
{
    describe(out, "process_info", "The name of the process and the version of its library.");
    write_label(out, "tally_process_info{", "name", profile->process.name);
    write_label(out, ",", "version", profile->statistics->version);
    fputs("} 1\n", out);
    write_plain(out, "process_id", (uint64_t)profile->process.pid,
                "The pid of the process, which changes when it restarts.");
    write_plain(out, "process_start_time_seconds", (uint64_t)profile->process.started_ms / 1000,
                "When the process started, in Unix time.");
}

/* A server's groups are few and fixed. Those named after owners are in the owners' series. */
static void write_groups(const struct explanation *explanation, FILE *out)
{
    describe(out, "group_resident_bytes", "Resident bytes of the parts of a server, estimated.");
    for (size_t i = 0; i < explanation->groups.count; i++) {
        const struct group *group = &explanation->groups.items[i];
        if (!group->named)
            continue;
        write_label(out, "tally_group_resident_bytes{", "group", group->name);
        fprintf(out, ",kind=\"%s\"} %" PRId64 "\n", site_kind_name(group->kind),
                group->share.resident);
    }
}

static void write_resident(const struct explanation *explanation, FILE *out)
{
    write_plain(out, "rss_bytes", (uint64_t)explanation->rss,
                "The resident memory of the process.");
    if (explanation->basis != BASIS_AUDIT)
        return;
    describe(out, "resident_bytes", "Resident memory by category; they sum to tally_rss_bytes.");
    for (size_t i = 0; i < CATEGORY_COUNT; i++)
        fprintf(out, "tally_resident_bytes{category=\"%s\"} %" PRId64 "\n", category_names[i].key,
                explanation->categories[i].resident);
    write_plain(out, "swap_bytes", (uint64_t)explanation->swap, "Memory in swap, beside RSS.");
    if (explanation->server)
        write_groups(explanation, out);
}

static void write_allocator(const struct statistics *all, FILE *out)
{
    const struct {
        const char *name;
        uint64_t bytes;
    } states[] = {{"live", all->states.live},           {"cached", all->states.cached},
                  {"slab_free", all->states.slab_free}, {"dirty", all->states.dirty},
                  {"clean", all->states.clean},         {"metadata", all->states.metadata}};
    describe(out, "heap_bytes", "The heap's mapped bytes by state, resident or not.");
    for (size_t i = 0; i < COUNT_OF(states); i++)
        fprintf(out, "tally_heap_bytes{state=\"%s\"} %" PRIu64 "\n", states[i].name,
                states[i].bytes);
    write_plain(out, "purges_total", all->purges, "Calls that returned memory to the kernel.");
    write_plain(out, "purged_bytes_total", all->purged_bytes, "Memory returned to the kernel.");
    write_plain(out, "purge_failures_total", all->purge_failures,
                "Calls that failed to return memory, as for locked pages.");
    write_plain(out, "warnings_total", all->warning_count, "Warnings that the library gave.");
    write_plain(out, "profiling_active", all->sampling.active,
                "Whether allocations are being sampled.");
}

/* A fatal error ends the process, so only the kinds that it survives have a series. */
static void write_errors(const struct memory_errors *errors, FILE *out)
{
    describe(out, "memory_errors_total", "Memory errors that were found in sampled blocks.");
    for (enum error_kind kind = ERROR_UNKNOWN + 1; kind < ERROR_KIND_COUNT; kind++) {
        if (!error_words(kind)->is_fatal)
            fprintf(out, "tally_memory_errors_total{kind=\"%s\"} %" PRIu64 "\n",
                    error_words(kind)->key, errors_seen(errors, kind));
    }
}

static void write_owner(FILE *out, const char *name, const char *function, enum site_kind kind,
                        double bytes)
{
    fprintf(out, "tally_%s", name);
    write_label(out, "{", "function", function);
    fprintf(out, ",kind=\"%s\"} %" PRId64 "\n", site_kind_name(kind), nearest_integer(bytes));
}

static double amount_bytes(const struct amount *amount)
{
    return amount->bytes;
}

static void write_owner_family(FILE *out, const char *name, const struct ranking *ranking,
                               size_t owners, double (*figure)(const struct amount *))
{
    struct amount others[SITE_MMAP + 1] = {0};
    for (size_t i = 0; i < ranking->rows.count; i++) {
        const struct row *row = &ranking->rows.items[i];
        if (i < owners)
            write_owner(out, name, row->function, row->kind, figure(&row->amount));
        else
            amount_add(&others[row->kind], &row->amount);
    }
    for (enum site_kind kind = SITE_HEAP; kind <= SITE_MMAP; kind++)
        write_owner(out, name, OTHER_OWNERS, kind, figure(&others[kind]));
}

static void write_owners(struct profile *profile, size_t owners, FILE *out)
{
    struct ranking ranking = {0};
    rank_profile(profile, &(struct rank_options){0}, &ranking);
    describe(out, "owner_bytes", "Live requested bytes of the largest owners, estimated.");
    write_owner_family(out, "owner_bytes", &ranking, owners, amount_bytes);
    describe(out, "owner_error_bytes", "Half the 95% interval of tally_owner_bytes.");
    write_owner_family(out, "owner_error_bytes", &ranking, owners, amount_error);
    free(ranking.rows.items);
}

static void write_headroom(const struct assessment *assessment, FILE *out)
{
    const struct limit *limit = &assessment->limit;
    const struct headroom *room = assessment->profile->room;
    if (!limit->bytes)
        return;
    write_plain(out, "limit_bytes", limit->bytes,
                "The memory limit: of memory_limit, the cgroups and the machine, the tightest.");
    write_plain(out, "use_bytes", limit->used, "What counts against the limit.");
    write_plain(out, "headroom_bytes", limit_room(limit), "What is left under the limit.");
    if (room && room->peak_rss)
        write_plain(out, "peak_rss_bytes", room->peak_rss, "The highest RSS since the start.");
    double growth = assessment->growth, left = assessment->seconds_left;
    if (isnan(growth))
        return;
    describe(out, "growth_bytes_per_second", "The growth of the use.");
    fprintf(out, "tally_growth_bytes_per_second %" PRId64 "\n", nearest_integer(growth));
    describe(out, "time_left_seconds", "The time until that growth reaches the limit.");
    if (left < 0)
        fputs("tally_time_left_seconds +Inf\n", out);
    else
        fprintf(out, "tally_time_left_seconds %.1f\n", left);
}

static void write_leaks(const struct leaks *leaks, FILE *out)
{
    if (leaks->has_verdict)
        write_plain(out, "leak_suspects", leaks->suspects.count, "The suspects of tally leaks.");
    if (leaks->suspects.count)
        describe(out, "leak_bytes_per_second", "The growth of the fastest suspects.");
    for (size_t i = 0; i < size_min(leaks->suspects.count, SUSPECTS_MOST); i++) {
        const struct suspect *suspect = &leaks->suspects.items[i];
        write_label(out, "tally_leak_bytes_per_second{", "function", suspect->function);
        write_label(out, ",", "group", suspect->group.name);
        fprintf(out, ",kind=\"%s\"} %.1f\n", site_kind_name(suspect->kind),
                suspect->growth.bytes_per_hour / 3600);
    }
}

static void write_user(FILE *out, const char *name, double bytes)
{
    write_label(out, "tally_user_bytes{", "user", name);
    fprintf(out, "} %" PRId64 "\n", nearest_integer(fmax(bytes, 0)));
}

/* The labels are compared, since two names can look alike once they are escaped. */
static void write_users(struct profile *profile, double rest, FILE *out)
{
    struct blame users;
    blame_within(profile, &(struct blame_scope){.key = BLAME_BY_USER}, &users);
    describe(out, "user_bytes", "Live bytes that each user's sessions allocated, estimated.");
    struct hash labels = {0};
    hash_intern(&labels, OTHER_OWNERS, strlen(OTHER_OWNERS), 0);
    for (size_t i = 0, written = 0; i < users.rows.count && written < USERS_MOST; i++) {
        const struct session_row *row = &users.rows.items[i];
        char *label = escape_copy(ESCAPE_TERMINAL, row->user ? row->user : OTHER_OWNERS);
        if (hash_intern(&labels, label, strlen(label), i + 1) == i + 1) {
            write_user(out, row->user, row->amount.bytes);
            rest -= row->amount.bytes;
            written++;
        }
        free(label);
    }
    hash_release(&labels);
    blame_release(&users);
    write_user(out, OTHER_OWNERS, rest);
}

/* A connection's id is a value and never a label, or each connection would leave a series. */
static void write_sessions(const struct assessment *assessment, FILE *out)
{
    const struct blame *blame = &assessment->blame;
    struct session_row largest = {0};
    for (size_t i = 0; i < blame->rows.count; i++) {
        if (blame->rows.items[i].connection_resident > largest.connection_resident)
            largest = blame->rows.items[i];
    }
    write_plain(out, "largest_session_bytes",
                (uint64_t)nearest_integer(largest.connection_resident),
                "The most that closing one connection would free, estimated.");
    write_plain(out, "largest_session_id", largest.id, "That connection's id; 0 for none.");
    write_plain(out, "closed_sessions_bytes", (uint64_t)nearest_integer(blame->closed_bytes),
                "What sessions that have closed left behind, estimated.");
    write_users(assessment->profile, blame->open_bytes + blame->closed_bytes, out);
}

static void write_shape(FILE *out, const char *name, const struct statement_row *row)
{
    fprintf(out, "tally_%s{shape=\"%s\"", name, statement_id(row).text);
}

/* The largest shapes, and the largest of the others that have grown. Ids can be alike by chance. */
static struct statement_rows choose_shapes(struct statement_rows rows)
{
    struct hash ids = {0};
    size_t count = 0;
    for (size_t i = 0; i < rows.count && count < SHAPES_MOST + GROWN_SHAPES_MOST; i++) {
        struct shown id = statement_id(&rows.items[i]);
        if ((i < SHAPES_MOST || rows.items[i].change == CHANGE_GREW) &&
            hash_intern(&ids, id.text, strlen(id.text), i) == i)
            rows.items[count++] = rows.items[i];
    }
    hash_release(&ids);
    rows.count = count;
    return rows;
}

static void write_waits(const struct ledger *ledger, FILE *out)
{
    uint64_t waiting = 0;
    for (size_t i = 0; i < ledger->accounts.count; i++) {
        const struct account *account = &ledger->accounts.items[i];
        waiting += account->kind == ACCOUNT_USER ? account->waiting : 0;
    }
    write_plain(out, "statements_waiting", waiting, "Statements that a guard holds now.");
    write_plain(out, "statement_waits_total", (uint64_t)ledger->waits,
                "How often it has held one.");
    describe(out, "statement_wait_seconds_total", "How long they have waited.");
    fprintf(out, "tally_statement_wait_seconds_total %.3f\n", ledger->waited_ms / 1000);
}

static void write_statements(struct profile *profile, bool with_statements, FILE *out)
{
    static const struct {
        const char *name, *help;
        size_t field;
    } families[] = {
        {"statement_runs_total", "Large runs of a shape.", offsetof(struct run_figures, runs)},
        {"statement_median_bytes", "The median of their peaks.",
         offsetof(struct run_figures, median)},
        {"statement_max_bytes", "The highest of their peaks.", offsetof(struct run_figures, most)},
        {"statement_at_once_bytes", "The most that they held together.",
         offsetof(struct run_figures, at_once)},
    };
    struct statement_rows rows = choose_shapes(statements_lately(profile));
    const struct statement_row *end = rows.items + rows.count;
    if (!rows.count)
        return;
    describe(out, "statement_info", "The part of the server that a shape mostly uses.");
    for (const struct statement_row *row = rows.items; row < end; row++) {
        write_shape(out, "statement_info", row);
        write_label(out, ",", "group", row->group ? row->group : "");
        if (with_statements && row->statement)
            write_label(out, ",", "statement", row->statement);
        fputs("} 1\n", out);
    }
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        describe(out, families[i].name, families[i].help);
        for (const struct statement_row *row = rows.items; row < end; row++) {
            double value;
            memcpy(&value, (const char *)&row->figures + families[i].field, sizeof value);
            write_shape(out, families[i].name, row);
            fprintf(out, "} %" PRId64 "\n", nearest_integer(value));
        }
    }
    describe(out, "statement_growth_ratio",
             "The last hour's peaks over earlier ones; 1 for noise.");
    for (const struct statement_row *row = rows.items; row < end; row++) {
        write_shape(out, "statement_growth_ratio", row);
        fprintf(out, "} %.2f\n",
                row->change == CHANGE_GREW || row->change == CHANGE_SHRANK ? row->ratio : 1);
    }
}

static void write_checks(const struct assessment *assessment, FILE *out)
{
    describe(out, "check_level", "Each check's worst finding: 0 ok, 1 note, 2 warning, 3 problem.");
    for (size_t i = 0; i < assessment->findings.count; i++) {
        const struct finding *finding = assessment->findings.items[i];
        if (finding == assessment_finding(assessment, finding->check))
            fprintf(out, "tally_check_level{check=\"%s\"} %d\n", finding->check,
                    (int)finding->level);
    }
}

void metrics_write(struct profile *profile, size_t owners, bool with_statements, FILE *out)
{
    write_plain(out, "up", profile != NULL, "Whether the process answered.");
    if (!profile)
        return;
    const struct assessment *assessment = assess(profile, NULL);
    write_process(profile, out);
    write_resident(assessment->explanation, out);
    write_headroom(assessment, out);
    write_checks(assessment, out);
    write_allocator(profile->statistics, out);
    if (profile->errors)
        write_errors(profile->errors, out);
    write_owners(profile, owners, out);
    if (assessment->blame.known)
        write_sessions(assessment, out);
    if (profile->ledger)
        write_waits(profile->ledger, out);
    write_statements(profile, with_statements, out);
    write_leaks(&assessment->leaks, out);
}
