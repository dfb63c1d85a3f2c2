/* The command may be a launcher, so its children are recorded too. The main recording is the one
 * whose heap grew largest. */
#include "prof/tally/cli/control/run_summary.h"

#include "prof/tally/analyse/error_text.h"
#include "prof/tally/analyse/rank.h"
#include "prof/tally/base/units.h"
#include "prof/tally/cli/base/open.h"
#include "prof/tally/cli/base/output.h"
#include "prof/tally/cli/base/terminal.h"
#include "prof/tally/model/timeline.h"
#include "prof/tally/read/source.h"
#include "prof/tally/write/writers.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWNERS_SHOWN 5
/* The library's clocks tick every few milliseconds, so a start can seem to come before ours. */
#define CLOCK_SLACK_MS 20

struct harvest {
    DIR *folder;
    size_t count;     /* of this run's recordings */
    const char *main; /* its name in the folder, or NULL */
    uint64_t main_peak;
};

static uint64_t peak_heap(const struct timeline *timeline)
{
    return timeline && timeline->has_peak ? timeline->peak.head.figures[FIGURE_HEAP_SITES] : 0;
}

static void consider(struct harvest *harvest, const struct run *run, const char *name,
                     struct pool *pool)
{
    struct stat status;
    if (fnmatch("*.tally", name, 0) != 0 ||
        fstatat(dirfd(harvest->folder), name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode) || status.st_mtime + 1 < run->started_ms / 1000)
        return;
    struct failure ignored;
    struct profile *profile =
        source_open(pool_format(pool, "%s/%s", run->folder, name), SOURCE_TIMELINE, &ignored);
    if (profile &&
        (run->wrapper || profile->process.started_ms + CLOCK_SLACK_MS >= run->started_ms)) {
        uint64_t peak = peak_heap(profile->timeline);
        harvest->count++;
        if (!harvest->main || peak > harvest->main_peak ||
            (peak == harvest->main_peak && profile->process.pid == run->child.pid)) {
            harvest->main = pool_format(pool, "%s", name);
            harvest->main_peak = peak;
        }
    }
    profile_destroy(profile);
}

/* Names come from the program, and this one ends up in commands that we suggest. */
static const char *default_output(const struct profile *profile, struct pool *pool)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    char *name = pool_format(pool, "%s.%d.tally", profile->process.name, profile->process.pid);
    for (char *next = name; *next; next++) {
        if (!strchr(plain, *next) || (next == name && strchr("-.", *next)))
            *next = '_';
    }
    return name;
}

static void print_ending(const struct run *run)
{
    int status = run->child.status;
    if (WIFEXITED(status))
        print_line(STYLE_BOLD, "tally: %s (pid %d) exited with status %d.", run->program,
                   run->child.pid, WEXITSTATUS(status));
    else
        print_line(STYLE_BAD, "tally: %s (pid %d) was ended by signal %d (%s).", run->program,
                   run->child.pid, WTERMSIG(status), strsignal(WTERMSIG(status)));
}

static void print_owners(struct profile *profile)
{
    static const struct column columns[] = {{"at the peak", true, false},
                                            {"share", true, false},
                                            {"kind", false, false},
                                            {"owner", false, true},
                                            {0}};
    struct ranking ranking = {0};
    rank_profile(profile, &(struct rank_options){0}, &ranking);
    struct table *table = table_create(columns);
    for (size_t i = 0; i < size_min(ranking.rows.count, OWNERS_SHOWN); i++) {
        const struct row *row = &ranking.rows.items[i];
        table_row(table, STYLE_PLAIN);
        table_cell(table, "%s", show_size(row->amount.bytes).text);
        table_cell(table, "%s", show_share(row->amount.bytes, ranking.sum.bytes).text);
        table_cell(table, "%s", site_kind_name(row->kind));
        table_cell(table, "%s%s%s", row->function, row->caller ? " under " : "",
                   row->caller ? row->caller : "");
    }
    table_finish(table);
    free(ranking.rows.items);
}

static void print_heap(struct profile *profile)
{
    const struct timeline *timeline = profile->timeline;
    if (!peak_heap(timeline)) {
        print_line(STYLE_PLAIN, "No allocation was sampled. To see every one, add: "
                                "--options lg_prof_sample:0");
        return;
    }
    const struct point_head *last = &timeline_last(timeline)->head;
    print_line(STYLE_PLAIN, "The heap of %s (pid %d) peaked at %s after %s, and held %s %s %s.",
               profile->process.name, profile->process.pid,
               show_size((double)peak_heap(timeline)).text,
               show_duration((double)timeline->peak.head.time_ms / 1000).text,
               show_size((double)last->figures[FIGURE_HEAP_SITES]).text,
               last->flags & POINT_EXIT ? "at its exit, after" : "when last recorded, after",
               show_duration((double)last->time_ms / 1000).text);
    timeline_select(profile, &timeline->peak);
    print_owners(profile);
}

/* Returns whether the main recording is now safe elsewhere and will not grow any more. */
static bool present(const struct arguments *arguments, const char *path)
{
    struct profile *profile = open_profile(arguments, path, SOURCE_TIMELINE);
    if (!profile)
        return false;
    const char *output = flag_value(arguments, "output");
    if (!output)
        output = default_output(profile, arguments->pool);
    struct failure failure;
    struct write_options options = {.with_statements = true};
    bool saved = output_profile(output, write_recording, profile, &options, &failure);
    if (!saved)
        report_failure(&failure);
    print_heap(profile);
    for (size_t i = 0; profile->errors && i < profile->errors->list.count; i++)
        print_line(STYLE_BAD, "%s", error_sentence(profile, &profile->errors->list.items[i]));
    print_caveats(profile);
    print_line(STYLE_PLAIN,
               "Recorded in %s. To see it, give that file to tally report or tally top.",
               saved ? output : path);
    struct target target;
    bool goes_on = target_read(profile->process.pid, &target);
    if (goes_on)
        print_line(STYLE_PLAIN, "%s is still running, and goes on recording in %s.", target.label,
                   path);
    return saved && !goes_on;
}

void run_summarize(const struct arguments *arguments, const struct run *run)
{
    /* Standard output belongs to the program. */
    if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0 && !freopen("/dev/null", "w", stdout))
        return;
    setvbuf(stdout, NULL, _IOLBF, 0);
    print_ending(run);
    int folder = open(run->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct harvest harvest = {.folder = folder < 0 ? NULL : fdopendir(folder)};
    for (struct dirent *entry; harvest.folder && (entry = readdir(harvest.folder));)
        consider(&harvest, run, entry->d_name, arguments->pool);

    if (!harvest.main) {
        print_line(STYLE_WARNING,
                   "Nothing was recorded. A program that is static or setuid takes no "
                   "preload, and one that is killed at once has no time to write.");
    } else if (present(arguments,
                       pool_format(arguments->pool, "%s/%s", run->folder, harvest.main)) &&
               run->wrapper && harvest.count == 1) {
        unlinkat(folder, harvest.main, 0);
    }
    if (harvest.count > 1)
        print_line(STYLE_PLAIN, "The recordings of all %zu processes are in %s.", harvest.count,
                   run->folder);
    if (harvest.folder)
        closedir(harvest.folder);
    /* A summary that could not be written must not change the program's exit code. */
    fflush(stdout);
    clearerr(stdout);
}
