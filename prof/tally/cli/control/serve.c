/* tally serve: a process's metrics and profiles over HTTP. Each request asks the process afresh.
 * Why it could not be asked goes to our own stderr, never to the client. */
#include "prof/tally/cli/base/command.h"
#include "prof/tally/cli/base/http.h"
#include "prof/tally/model/sessions.h"
#include "prof/tally/read/follow.h"
#include "prof/tally/write/metrics.h"
#include "prof/tally/write/writers.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define DEFAULT_ADDRESS "127.0.0.1:9478"
/* Each owner adds two series, which a collector stores long after the owner has gone. */
#define DEFAULT_OWNERS 20
#define OWNERS_MAX 1000

struct serving {
    struct follower follower;
    struct name_options names;
    uint64_t owners;
    bool pprof, with_statements;
    bool tells_users;
    int last_pid; /* that answered; 0 before the first request and -1 while none does */
};

/* Reports changes only, so that an outage costs the log one line. */
static struct profile *fetch(struct serving *serving, unsigned wants)
{
    struct failure failure;
    struct target target;
    struct profile *profile = NULL;
    if (follower_find(&serving->follower, &target, &failure) == LOOKUP_FOUND)
        profile = source_open_target(&target, wants, &failure);
    if (!profile) {
        if (serving->last_pid != -1)
            report_failure(&failure);
        serving->last_pid = -1;
        return NULL;
    }
    if (serving->last_pid && serving->last_pid != target.pid)
        report_note("now serving %s", target.label);
    serving->last_pid = target.pid;
    if (!serving->tells_users)
        sessions_withhold(profile);
    names_resolve(profile, &serving->names);
    return profile;
}

static enum http_status serve_metrics(struct serving *serving, struct http_reply *reply)
{
    struct profile *profile = fetch(serving, METRICS_WANTS);
    reply->content_type = "text/plain; version=0.0.4; charset=utf-8";
    metrics_write(profile, serving->owners, serving->with_statements, reply->body);
    profile_destroy(profile);
    return HTTP_OK;
}

static enum http_status serve_profile(struct serving *serving, const char *query,
                                      const struct write_options *options, struct http_reply *reply)
{
    if (!serving->pprof) {
        fputs("Profiles are not served. Start tally serve with --pprof.\n", reply->body);
        return HTTP_NOT_FOUND;
    }
    /* In Go's pprof, `seconds` asks for the change over that time, which the whole heap is not. */
    if (strstr(query, "seconds=")) {
        fputs("There are no profiles over a time. Fetch two, and use pprof -base.\n", reply->body);
        return HTTP_BAD_REQUEST;
    }
    struct failure failure;
    struct profile *profile = fetch(serving, 0);
    bool done = profile && write_pprof(profile, options, reply->body, &failure);
    profile_destroy(profile);
    if (!done)
        return HTTP_UNAVAILABLE;
    reply->content_type = "application/octet-stream";
    return HTTP_OK;
}

static enum http_status handle(void *context, const char *path, const char *query,
                               struct http_reply *reply)
{
    struct serving *serving = context;
    if (strcmp(path, "/metrics") == 0)
        return serve_metrics(serving, reply);
    if (strcmp(path, "/debug/pprof/heap") == 0)
        return serve_profile(serving, query, &(struct write_options){0}, reply);
    /* As in Go, it is the same profile, and opens on all that was ever allocated. */
    if (strcmp(path, "/debug/pprof/allocs") == 0)
        return serve_profile(serving, query, &(struct write_options){.total = true}, reply);
    if (strcmp(path, "/") != 0)
        return HTTP_NOT_FOUND;
    fprintf(reply->body, "tally serve\n\n/metrics\n%s",
            serving->pprof ? "/debug/pprof/heap\n/debug/pprof/allocs\n" : "");
    return HTTP_OK;
}

/* Wait for a name, since its server may not have started yet, as at boot. A missing pid is an
 * error. */
static bool check_target(struct serving *serving, struct failure *failure)
{
    const char *word = serving->follower.word;
    struct target target;
    enum target_lookup lookup = follower_find(&serving->follower, &target, failure);
    if (lookup == LOOKUP_NONE && word[strspn(word, "0123456789")]) {
        report_note("no process is called %s yet; tally_up is 0 until one is.", word);
        serving->last_pid = -1;
        return true;
    }
    if (lookup != LOOKUP_FOUND)
        return false;
    enum presence presence = target_presence(&target);
    return presence != PRESENCE_NO_LIBRARY || target_fail(&target, presence, failure);
}

static int watch_for_stop(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    int stop = signalfd(-1, &signals, SFD_CLOEXEC);
    if (stop >= 0)
        sigprocmask(SIG_BLOCK, &signals, NULL);
    return stop;
}

static bool is_loopback(const char *bound)
{
    return starts_with(bound, "127.") || starts_with(bound, "[::1]");
}

static bool serve(struct serving *serving, const char *address, struct failure *failure)
{
    struct buffer bound = {0};
    int listener = http_listen(address, &bound, failure);
    if (listener < 0)
        return false;
    /* A log that has gone away must not end the service. */
    signal(SIGPIPE, SIG_IGN);
    int stop = watch_for_stop();
    serving->tells_users |= is_loopback(bound.data);
    printf("Listening on http://%s/metrics\n", bound.data);
    fflush(stdout);
    free(bound.data);
    http_serve(listener, stop, handle, serving);
    close(listener);
    close(stop);
    return true;
}

static int run(const struct arguments *arguments)
{
    struct serving serving = {
        .follower.word = arguments->operands.items[0],
        .names = {.wrappers = flag_values(arguments, "wrapper"),
                  .debug_folders = flag_values(arguments, "debug-dir")},
        .owners = DEFAULT_OWNERS,
        .pprof = flag_given(arguments, "pprof"),
        .with_statements = flag_given(arguments, "with-statements"),
        .tells_users = flag_given(arguments, "users"),
    };
    if (!flag_number(arguments, "owners", 0, OWNERS_MAX, &serving.owners))
        return STATUS_USAGE;
    const char *address = flag_value(arguments, "listen");
    struct failure failure;
    bool done = check_target(&serving, &failure) &&
                serve(&serving, address ? address : DEFAULT_ADDRESS, &failure);
    follower_release(&serving.follower);
    return done ? STATUS_OK : report_failure(&failure);
}

const struct command serve_command = {
    .name = "serve",
    .usage = "TARGET [OPTIONS]",
    .summary = "Serve metrics and profiles over HTTP",
    .description = "Serves Prometheus metrics at /metrics until it is interrupted, and follows\n"
                   "the process across restarts. It is read-only, and has no authentication.\n"
                   "So beyond loopback it names no database user, unless --users is given.\n",
    .examples = "tally serve mysqld\n"
                "tally serve mysqld --listen 0.0.0.0:9478 --owners 50\n"
                "tally serve 4211 --pprof\n",
    .flags =
        (const struct flag[]){
            {"listen", 0, "ADDRESS", "PORT or HOST:PORT (default " DEFAULT_ADDRESS ")"},
            {"pprof", 0, NULL, "also serve the profile at /debug/pprof/heap and /allocs"},
            {"users", 0, NULL, "name database users on any address, not only on loopback"},
            {"owners", 0, "N", "how many owners get a series (default 20)"},
            {"with-statements", 0, NULL, "give the text of each shape, and not only its id"},
            {"wrapper", 0, "PATTERN", "also look past functions like this, such as 'pool_*'"},
            {"debug-dir", 0, "FOLDER", "look for debug files here too"},
            {0}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
