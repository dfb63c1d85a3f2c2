/* tally run: starts a program on the library with its history recorded, as one would use Massif. */
#include "prof/tally/base/times.h"
#include "prof/tally/cli/base/open.h"
#include "prof/tally/cli/control/run_summary.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIBRARY_NAME "libtallymalloc.so"
/* A run is short beside a server's life, so its history starts at once, with a finer step. */
#define RUN_DEFAULTS "history_interval_ms:100,start_threads:true"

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

/* Each of the next few returns NULL or false with a failure. */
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

static const char *absolute_path(const char *path, struct pool *pool, struct failure *failure)
{
    if (*path == '/')
        return path;
    const char *here = existing_path(".", pool);
    if (!here)
        fail(failure, "cannot find the current folder: %s.", strerror(errno));
    return here ? pool_format(pool, "%s/%s", here, path) : NULL;
}

/* The program and its children may become any user, so all may write to the temporary folder. Only
 * they can find it: its name is random, and the folder around it cannot be listed. */
static bool make_temporary_folder(struct run *run, struct pool *pool, struct failure *failure)
{
    const char *parent = getenv("TMPDIR");
    parent = absolute_path(parent && *parent ? parent : "/tmp", pool, failure);
    if (!parent)
        return false;
    uint64_t secret;
    if (getrandom(&secret, sizeof secret, 0) == sizeof secret)
        run->wrapper = mkdtemp(pool_format(pool, "%s/tally-run.XXXXXX", parent));
    if (run->wrapper) {
        run->folder = pool_format(pool, "%s/%016" PRIx64, run->wrapper, secret);
        if (mkdir(run->folder, S_IRWXU) == 0 && chmod(run->folder, S_ISVTX | ACCESSPERMS) == 0 &&
            chmod(run->wrapper, S_IRWXU | S_IXGRP | S_IXOTH) == 0)
            return true;
    }
    fail(failure, "cannot make a temporary folder in %s: %s.\nGive a folder with --record-dir.",
         parent, strerror(errno));
    return false;
}

static bool choose_folder(const struct arguments *arguments, struct run *run,
                          struct failure *failure)
{
    const char *given = flag_value(arguments, "record-dir");
    if (!given)
        return make_temporary_folder(run, arguments->pool, failure);
    run->folder = absolute_path(given, arguments->pool, failure);
    return run->folder != NULL;
}

/* Later options win. So our defaults come first, then the user's, then those that a run needs. */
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
    buffer_format(&text, ",record_dir:\"%s\"", folder);
    char *variable = pool_copy(arguments->pool, text.data, text.size);
    free(text.data);
    return variable;
}

static int run_program(const struct arguments *arguments)
{
    if (!arguments->rest || !arguments->rest[0])
        return report_usage(arguments, "give the command to run after --.");
    const char *output = flag_value(arguments, "output");
    if (output && strcmp(output, "-") == 0)
        return report_usage(arguments, "standard output belongs to the program: give -o a file.");
    struct failure failure;
    struct run run = {.program = arguments->rest[0], .started_ms = unix_now_ms()};
    char *preload =
        choose_folder(arguments, &run, &failure) ? preload_variable(arguments, &failure) : NULL;
    char *options = preload ? options_variable(arguments, run.folder, &failure) : NULL;
    char *variables[] = {preload, options, NULL};
    int trouble =
        options ? child_run(arguments->rest, variables, &run.child, &failure) : CHILD_NOT_PREPARED;
    if (trouble)
        report_failure(&failure);
    else
        run_summarize(arguments, &run);
    if (run.wrapper && rmdir(run.folder) == 0)
        rmdir(run.wrapper);
    return trouble ? trouble : child_pass_on_status(&run.child);
}

const struct command run_command = {
    .name = "run",
    .usage = "[OPTIONS] -- COMMAND [ARGUMENTS]",
    .summary = "Run a program on tallymalloc and record it",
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
