/* tally run: starts a program on the library with its history recorded, as one would use Massif. */
#include "prof/cli/open.h"
#include "prof/cli/run_summary.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define LIBRARY_NAME "libtallymalloc.so"
/* A run is short beside a server's life, so its history starts with a finer step. */
#define RUN_DEFAULTS "history_interval_ms:100"

/* Where the library may be, from the folder of this program: in a build, or installed. */
static const char *const library_folders[] = {".", "../lib", "../lib64", "../lib/x86_64-linux-gnu",
                                              "../lib/aarch64-linux-gnu"};

static const char *existing_path(const char *path, struct pool *pool)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? pool_format(pool, "%s", resolved) : NULL;
}

static const char *library_nearby(struct pool *pool)
{
    const char *self = existing_path("/proc/self/exe", pool);
    const char *found = NULL;
    for (size_t i = 0; self && !found && i < COUNT_OF(library_folders); i++)
        found =
            existing_path(pool_format(pool, "%.*s/%s/" LIBRARY_NAME,
                                      (int)(strrchr(self, '/') - self), self, library_folders[i]),
                          pool);
    return found;
}

/* Each of the next three returns NULL with a failure. */
static char *preload_variable(const struct arguments *arguments, struct failure *failure)
{
    const char *given = flag_value(arguments, "library");
    const char *library =
        given ? existing_path(given, arguments->pool) : library_nearby(arguments->pool);
    if (!library) {
        fail(failure, "cannot find %s.\nName the library with --library FILE.",
             given ? given : LIBRARY_NAME " beside tally");
        return NULL;
    }
    if (strpbrk(library, " :")) {
        fail(failure,
             "the loader cannot preload %s, because its path has a space or a colon.\n"
             "Copy it elsewhere, and name the copy with --library FILE.",
             library);
        return NULL;
    }
    const char *others = getenv("LD_PRELOAD");
    return pool_format(arguments->pool, "LD_PRELOAD=%s%s%s", library, others && *others ? ":" : "",
                       others ? others : "");
}

/* The library creates the folder, as the user that the program settles on. */
static const char *choose_folder(const struct arguments *arguments, struct failure *failure)
{
    const char *folder = flag_value(arguments, "record-dir");
    if (!folder) {
        const char *parent = getenv("TMPDIR");
        uint64_t secret;
        if (getrandom(&secret, sizeof secret, 0) != sizeof secret) {
            fail(failure, "cannot name a temporary folder: %s.\nGive one with --record-dir.",
                 strerror(errno));
            return NULL;
        }
        folder = pool_format(arguments->pool, "%s/tally-run.%016" PRIx64,
                             parent && *parent ? parent : "/tmp", secret);
    }
    if (*folder == '/')
        return folder;
    const char *here = existing_path(".", arguments->pool);
    if (!here)
        fail(failure, "cannot find the current folder: %s.", strerror(errno));
    return here ? pool_format(arguments->pool, "%s/%s", here, folder) : NULL;
}

/* The user's options stand between our defaults and what a run cannot do without. */
static char *options_variable(const struct arguments *arguments, const char *folder,
                              struct failure *failure)
{
    if (strpbrk(folder, "\"\n")) {
        fail(failure, "cannot record in %s: an option cannot hold a double quote or a newline.",
             folder);
        return NULL;
    }
    struct buffer text = {0};
    buffer_add_text(&text, "TALLY_CONF=" RUN_DEFAULTS);
    const char *inherited = getenv("TALLY_CONF");
    if (inherited && *inherited)
        buffer_format(&text, ",%s", inherited);
    struct strings given = flag_values(arguments, "options");
    for (size_t i = 0; i < given.count; i++)
        buffer_format(&text, ",%s", given.items[i]);
    if (strstr(text.data, "record_dir"))
        report_note("this run records in %s, whatever record_dir says. Use --record-dir.", folder);
    buffer_format(&text, ",start_threads:true,record_dir:\"%s\"", folder);
    char *variable = pool_copy(arguments->pool, text.data, text.size);
    free(text.data);
    return variable;
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int run_program(const struct arguments *arguments)
{
    if (!arguments->rest || !arguments->rest[0])
        return report_usage(arguments, "give the command to run after --.");
    const char *output = flag_value(arguments, "output");
    if (output && strcmp(output, "-") == 0)
        return report_usage(arguments, "standard output belongs to the program: give -o a file.");
    struct failure failure;
    struct run run = {.program = arguments->rest[0],
                      .folder = choose_folder(arguments, &failure),
                      .folder_is_ours = !flag_given(arguments, "record-dir"),
                      .started_ms = now_ms()};
    char *preload = run.folder ? preload_variable(arguments, &failure) : NULL;
    char *options = preload ? options_variable(arguments, run.folder, &failure) : NULL;
    char *variables[] = {preload, options, NULL};
    int trouble =
        options ? child_run(arguments->rest, variables, &run.child, &failure) : CHILD_NOT_PREPARED;
    if (trouble) {
        report_failure(&failure);
        return trouble;
    }
    run_summarize(arguments, &run);
    return child_pass_on_status(&run.child);
}

const struct command run_command = {
    .name = "run",
    .usage = "[OPTIONS] -- COMMAND [ARGUMENTS]",
    .summary = "run a program on tallymalloc and record it",
    .description = "Signals and the exit status are passed on. When the program ends, a summary\n"
                   "goes to standard error and the recording is saved with its names. If it\n"
                   "starts other processes, the one with the largest heap is saved.\n",
    .examples = "tally run -- ./program --flag\n"
                "tally run -o start.tally --options lg_prof_sample:12 -- mysqld --user=mysql\n",
    .flags =
        (const struct flag[]){
            {"output", 'o', "FILE", "where to save it (default NAME.PID.tally)"},
            {"options", 0, "LIST", "the library's options, as in TALLY_CONF"},
            {"record-dir", 0, "FOLDER", "keep every process's recording here as it is made"},
            {"library", 0, "FILE", "the " LIBRARY_NAME " to preload"},
            NAME_FLAGS,
            {0}},
    .takes_rest = true,
    .run = run_program,
};
