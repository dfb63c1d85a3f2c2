/* See relief.h. */
#include "prof/tally/guard/relief.h"

#include "prof/tally/assess/assessment.h"
#include "prof/tally/base/program.h"
#include "prof/tally/base/times.h"
#include "prof/tally/base/units.h"
#include "prof/tally/guard/log.h"
#include "prof/tally/guard/pool_size.h"
#include "prof/tally/mysql/analysis/fit.h"
#include "prof/tally/mysql/client/sql_client.h"
#include "prof/tally/read/follow.h"
#include "prof/tally/read/source.h"
#include "prof/tally/symbols/names.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUND_MS 1000
#define LIBRARY_PATIENCE_MS 500
/* Under pressure the process is assessed this often, but never for more than a twentieth of the
 * time. The log repeats itself after the second time, and the user's command runs after the third.
 */
#define ASSESS_MS 5000
#define ASSESS_REST_FACTOR 20
#define REPEAT_MS 600000
#define COMMAND_MS 60000
/* MariaDB answers only when it has resized the pool. */
#define RESIZE_MS 600000
#define POOL_UNIT_LEAST (8.0 * MIB)

struct relief {
    const struct guard_options *options;
    struct guard_log log;
    struct follower follower;
    int command_pid; /* of the process that waits for the user's command, or 0 */
    int64_t command_due_ms;

    /* Of the present run of the server. */
    struct served {
        struct target target;
        struct headroom headroom;
        struct outlook outlook;
        int64_t assess_due_ms, repeat_due_ms, tight_ms;
        struct pool_history pool;
    } served;
};

static struct guard_event event_of(const struct relief *relief, const char *name)
{
    return (struct guard_event){name, relief->served.target.pid,
                                .outlook = &relief->served.outlook};
}

static bool is_pressed(const struct outlook *outlook)
{
    return outlook->limit.bytes && (guard_room(outlook, LIMIT_BRINK) <= 0 ||
                                    (guard_room(outlook, LIMIT_TIGHT) <= 0 &&
                                     limit_is_soon(&outlook->limit, outlook->growth)));
}

static void run_command(struct relief *relief, const struct assessment *assessment)
{
    if (relief->command_pid && waitpid(relief->command_pid, NULL, WNOHANG) != 0)
        relief->command_pid = 0;
    if (relief->command_pid || steady_ms() < relief->command_due_ms)
        return;
    relief->command_due_ms = steady_ms() + COMMAND_MS;
    struct guard_event event = event_of(relief, "on_pressure");
    if (relief->options->is_dry_run) {
        guard_log(&relief->log, &event, "Would run the command of --on-pressure.");
        return;
    }
    int child = fork();
    relief->command_pid = child > 0 ? child : 0;
    if (child != 0)
        return;
    struct buffer input = {0}, output = {0};
    struct json json = {.out = open_memstream(&input.data, &input.size)};
    if (!json.out)
        _exit(1);
    json_object(&json, NULL);
    json_integer(&json, "pid", relief->served.target.pid);
    assessment_json(&json, assessment);
    json_object_end(&json);
    fclose(json.out);
    struct failure failure;
    bool done = program_run((const char *[]){"/bin/sh", "-c", relief->options->on_pressure, NULL},
                            &input, &output, &failure);
    guard_log(&relief->log, &event, "Ran the command of --on-pressure%s%s", done ? "." : ", and ",
              done ? "" : failure.text);
    _exit(0);
}

/* The guard itself answers for statements, if ending them would be enough. */
static bool blames_statements(const struct relief *relief, const struct assessment *assessment)
{
    double bytes = 0;
    for (size_t i = 0; i < assessment->blame.rows.count; i++)
        bytes += assessment->blame.rows.items[i].statement_resident;
    return bytes >= GUARD_LEAST && guard_room(&relief->served.outlook, LIMIT_TIGHT) + bytes > 0;
}

static void tell_cause(struct relief *relief, const struct assessment *assessment,
                       const struct fit_plan *plan)
{
    const struct finding *finding = assessment_finding(assessment, "limit");
    if (!finding || steady_ms() < relief->served.repeat_due_ms)
        return;
    relief->served.repeat_due_ms = steady_ms() + REPEAT_MS;
    struct guard_event event = event_of(relief, "pressure");
    guard_log(&relief->log, &event, "No statement is to blame. %s %s See: tally fit %d",
              finding_text(assessment, finding), plan ? plan->summary : finding->action,
              relief->served.target.pid);
}

static void stop_resizing(struct relief *relief, const char *reason)
{
    struct guard_event event = event_of(relief, "pool_left");
    guard_log(&relief->log, &event, "Leaving the buffer pool alone until the server restarts. %s",
              reason);
    relief->served.pool.is_stopped = true;
}

static bool set_pool(struct relief *relief, double size, struct failure *failure)
{
    struct sql_client client;
    struct buffer ignored = {0};
    char *statement = string_format("SET GLOBAL innodb_buffer_pool_size = %.0f;\n", size);
    bool done = sql_open(&client, relief->options->command, SQL_ONCE, failure) &&
                sql_ask(&client, statement, RESIZE_MS, &ignored, failure);
    free(statement);
    free(ignored.data);
    return done;
}

/* MySQL resizes in the background, and ends with a status that starts with one of these. */
static bool is_resizing(const struct variables *variables)
{
    const char *status = variables->values[VARIABLE_POOL_RESIZE_STATUS];
    return *status && !starts_with(status, "Completed") && !starts_with(status, "Size did not");
}

static void resize_pool(struct relief *relief, const struct variables *variables,
                        const struct fit_plan *plan)
{
    struct served *served = &relief->served;
    double size = variable_number(variables, VARIABLE_POOL_SIZE);
    double chunk = variable_number(variables, VARIABLE_POOL_CHUNK_SIZE);
    struct pool_facts facts = {
        .size = size,
        .unit = fmax(chunk * fmax(variable_number(variables, VARIABLE_POOL_INSTANCES), 1),
                     POOL_UNIT_LEAST),
        .not_data = variable_number(variables, VARIABLE_POOL_OTHER_PAGES) *
                    variable_number(variables, VARIABLE_PAGE_SIZE),
        .is_resizing = is_resizing(variables),
        .is_pressed = plan != NULL,
        .fitting = plan ? plan->pool_alone : -1,
        .calm_seconds = (double)(steady_ms() - served->tight_ms) / 1000,
        .room = guard_room(&served->outlook, LIMIT_TIGHT),
    };
    double next = pool_next_size(&served->pool, &facts);
    if (served->pool.is_stopped)
        stop_resizing(relief, "Its size is no longer the one that the guard set.");
    if (next <= 0)
        return;
    bool is_dry = relief->options->is_dry_run;
    struct guard_event event = event_of(relief, is_dry ? "would_resize" : "resize");
    guard_log(&relief->log, &event, "%s innodb_buffer_pool_size from %s to %s.",
              is_dry ? "Would set" : "Setting", show_size(size).text, show_size(next).text);
    struct failure failure;
    served->pool.is_stopped = is_dry;
    served->tight_ms = steady_ms();
    if (!is_dry && !set_pool(relief, next, &failure))
        stop_resizing(relief, failure.text);
}

/* `variables` is NULL if the server has not been asked. */
static void assess_pressure(struct relief *relief, const struct variables *variables,
                            struct pool *pool)
{
    struct failure ignored; /* the guard itself logs a library that does not answer */
    struct profile *profile = source_open_target(&relief->served.target, FIT_WANTS, &ignored);
    if (!profile)
        return;
    names_resolve(profile, NULL);
    const struct assessment *assessment = assess(profile, NULL);
    const struct fit_load *load =
        fit_observe(profile, assessment->explanation, variables, &ignored);
    struct fit_plan plan = load ? fit_plan(load, 0, pool) : (struct fit_plan){0};
    if (relief->options->on_pressure)
        run_command(relief, assessment);
    if (!blames_statements(relief, assessment)) {
        tell_cause(relief, assessment, load ? &plan : NULL);
        if (variables && load)
            resize_pool(relief, variables, &plan);
    }
    profile_destroy(profile);
}

static void do_round(struct relief *relief)
{
    struct served *served = &relief->served;
    struct target target;
    struct failure failure;
    if (follower_find(&relief->follower, &target, &failure) != LOOKUP_FOUND)
        return;
    if (target.pid != served->target.pid || target.start_ticks != served->target.start_ticks)
        *served = (struct served){.target = target};
    headroom_ask(&target, LIBRARY_PATIENCE_MS, &served->headroom);
    if (!headroom_measure(&target, &served->headroom))
        return;
    served->outlook = (struct outlook){served->headroom.limit, served->headroom.rss,
                                       .growth = served->headroom.growth};
    int64_t start_ms = steady_ms();
    if (guard_room(&served->outlook, LIMIT_TIGHT) <= 0)
        served->tight_ms = start_ms;

    const struct pool_history *history = &served->pool;
    bool resizes = relief->options->shrinks_pool && !history->is_stopped &&
                   !limit_is_guess(&served->outlook.limit);
    bool is_due = start_ms >= served->assess_due_ms,
         assesses = is_due && is_pressed(&served->outlook);
    bool may_grow = is_due && history->set < history->first &&
                    start_ms - served->tight_ms >= 1000 * (int64_t)POOL_CALM_SECONDS;
    struct variables variables;
    struct pool pool = {0};
    bool is_asked = resizes && (assesses || may_grow || history->goal > 0) &&
                    variables_read(relief->options->command, &variables, &pool, &failure) &&
                    (target_is_hidden(&target) || variables_are_of(&variables, &target));
    if (assesses)
        assess_pressure(relief, is_asked ? &variables : NULL, &pool);
    else if (is_asked)
        resize_pool(relief, &variables, NULL);
    if (assesses || may_grow)
        served->assess_due_ms =
            start_ms +
            (int64_t)fmax(ASSESS_MS, ASSESS_REST_FACTOR * (double)(steady_ms() - start_ms));
    pool_release(&pool);
}

int relief_start(const struct guard_options *options, struct failure *failure)
{
    int ends[2], child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return fail(failure, "A process cannot be started: %s.", strerror(errno)) - 1;
    close(ends[child == 0]);
    if (child > 0)
        return ends[1];
    struct relief relief = {
        options, {.as_json = options->as_json}, .follower.word = options->target};
    struct pollfd parent = {ends[0], POLLIN, 0};
    char byte;
    for (bool goes_on = read(ends[0], &byte, 1) == 1; goes_on;
         goes_on = poll(&parent, 1, ROUND_MS) <= 0) {
        do_round(&relief);
        guard_log_flush(&relief.log);
    }
    _exit(0);
}
