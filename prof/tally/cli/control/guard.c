/* `tally guard`: its flags. prof/tally/guard does the work. */
#include "prof/tally/guard/guard.h"

#include "prof/tally/base/units.h"
#include "prof/tally/cli/base/command.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define NAME_SEPARATORS ", @'\"`"

/* Nothing is left to do: the log is not buffered, the client ends when its input does, and what the
 * library was asked to do lapses. */
static void on_stop(int number)
{
    (void)number;
    _exit(STATUS_OK);
}

/* A value stands for itself, and for each word in it. So a list with commas works, and so does an
 * account that was pasted with its quotes and its host: better spare too many than the wrong one.
 */
static struct strings exempt_users(const struct arguments *arguments)
{
    struct strings given = flag_values(arguments, "exempt");
    size_t most = 1, count = 0;
    for (size_t i = 0; i < given.count; i++)
        most += strlen(given.items[i]) + 1;
    const char **users = (const char **)pool_allocate(arguments->pool, most * sizeof *users);
    for (size_t i = 0; i < given.count; i++) {
        users[count++] = given.items[i];
        for (const char *at = given.items[i]; *(at += strspn(at, NAME_SEPARATORS));) {
            size_t length = strcspn(at, NAME_SEPARATORS);
            users[count++] = pool_copy(arguments->pool, at, length);
            at += length;
        }
    }
    return (struct strings){users, count};
}

static int run(const struct arguments *arguments)
{
    if (!arguments->rest || !*arguments->rest)
        return report_usage(arguments, "a client command must follow \"--\", as in: tally guard "
                                       "mysqld -- mysql --login-path=guard");
    bool is_dry_run = flag_given(arguments, "dry-run");
    struct guard_options options = {
        .target = arguments->operands.items[0],
        .command = arguments->rest,
        .rules = {.exempt = exempt_users(arguments),
                  .closes_idle = flag_given(arguments, "close-idle"),
                  .spares_writes = flag_given(arguments, "spare-writes"),
                  .has_last_resort = flag_given(arguments, "last-resort"),
                  .holds = !is_dry_run && !flag_given(arguments, "no-hold")},
        .is_dry_run = is_dry_run,
        .as_json = flag_given(arguments, "json"),
        .on_pressure = flag_value(arguments, "on-pressure"),
        .shrinks_pool = flag_given(arguments, "shrink-pool"),
    };
    const char *cap = flag_value(arguments, "session-cap");
    if (cap && (!read_size(cap, &options.rules.session_cap) ||
                (double)options.rules.session_cap < GUARD_LEAST))
        return report_usage(
            arguments, "--session-cap takes a size of at least 8M, such as 2G, not \"%s\".", cap);

    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, on_stop);
    signal(SIGTERM, on_stop);
    struct failure failure;
    guard_run(&options, &failure);
    return report_failure(&failure);
}

const struct command guard_command = {
    .name = "guard",
    .usage = "TARGET [OPTIONS] -- CLIENT COMMAND",
    .summary = "Keep a server under its limit, by holding or ending statements",
    .description =
        "Runs beside a MySQL or MariaDB server until it is interrupted. A large statement\n"
        "that asks for memory which is not there waits, so that others can finish. One\n"
        "that cannot fit is ended, but only if it is proven to be a plain read, or a write\n"
        "that the server rolls back whole. Anything else is spared, and named in the log.\n"
        "Nothing ever ends replication, a commit, or an index build or repair of MyISAM or\n"
        "Aria. It follows restarts, and never prints the client command.\n",
    .examples = "tally guard mysqld --dry-run -- mysql --login-path=guard\n"
                "tally guard mariadbd --exempt backup --session-cap 2G -- mariadb\n",
    .flags =
        (const struct flag[]){
            {"dry-run", 0, NULL, "only log what it would do"},
            {"exempt", 0, "USER", "never touch this user's connections; may be repeated"},
            {"session-cap", 0, "SIZE", "also end any statement that holds more, such as 2G"},
            {"close-idle", 0, NULL, "also close an idle connection that holds the memory"},
            {"last-resort", 0, NULL,
             "at 98% of the limit, also end stored programs and other writes; this can leave "
             "writes half done and stop replicas"},
            {"spare-writes", 0, NULL, "never end anything that may write, even as the last resort"},
            {"no-hold", 0, NULL, "never make a statement wait for memory"},
            {"on-pressure", 0, "COMMAND",
             "near the limit, run this with the assessment as JSON on its input"},
            {"shrink-pool", 0, NULL, "shrink the buffer pool if no statement is to blame"},
            {"json", 0, NULL, "log a JSON object a line"},
            {0}},
    .least_operands = 1,
    .most_operands = 1,
    .takes_rest = true,
    .run = run,
};
