/* `tally export`: a profile in another tool's format. */
#include "prof/tally/base/escape.h"
#include "prof/tally/cli/base/moment.h"
#include "prof/tally/cli/base/open.h"
#include "prof/tally/cli/base/output.h"
#include "prof/tally/read/source.h"
#include "prof/tally/write/writers.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

struct format {
    const char *name;
    profile_writer *write;
    unsigned wants;
    bool binary;    /* not for a terminal */
    bool heap_only; /* unless --mappings is given, so that comparisons with jemalloc's files hold */
};

#define COLOURED (SOURCE_SAMPLES | SOURCE_TRACKING)

static const struct format formats[] = {
    {.name = "heap", .write = write_heap, .wants = SOURCE_SAMPLES, .heap_only = true},
    {.name = "pprof", .write = write_pprof, .wants = SOURCE_SESSIONS, .binary = true},
    {.name = "massif", .write = write_massif, .wants = SOURCE_TIMELINE},
    {.name = "collapsed", .write = write_collapsed},
    {.name = "flamegraph", .write = write_flamegraph, .wants = COLOURED},
    {.name = "callgraph", .write = write_callgraph, .wants = COLOURED},
    {.name = "recording",
     .write = write_recording,
     .wants = SOURCE_TIMELINE | SOURCE_TRACKING | SOURCE_AUDIT | SOURCE_SESSIONS | SOURCE_LEDGER,
     .binary = true},
};

static bool choose_format(const struct arguments *arguments, struct format *format)
{
    const char *names[COUNT_OF(formats) + 1] = {NULL};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        names[i] = formats[i].name;
    unsigned choice = NONE;
    if (!flag_choice(arguments, "format", names, &choice))
        return false;
    if (choice == NONE) {
        report_usage(arguments, "export needs --format.");
        return false;
    }
    *format = formats[choice];
    const char *path = flag_value(arguments, "output");
    const char *suffix = path != NULL ? strrchr(path, '.') : NULL;
    if (format->write == write_callgraph && suffix != NULL && strcasecmp(suffix, ".svg") == 0)
        format->write = write_callgraph_svg;
    if (format->write == write_heap && flag_given(arguments, "symbolized"))
        format->write = write_heap_symbolized;
    return true;
}

static const char *find_conflict(const struct arguments *arguments, const struct format *format)
{
    if (flag_given(arguments, "symbolized") && format->write != write_heap_symbolized)
        return "--symbolized is for --format heap; the other formats always have names.";
    if (flag_given(arguments, "mappings") && flag_given(arguments, "heap-only"))
        return "--mappings and --heap-only contradict each other.";
    if (flag_given(arguments, "since") && format->write != write_massif)
        return "--since is for --format massif; the other formats hold one moment.";
    if (flag_given(arguments, "at") && format->write == write_recording)
        return "a recording holds the whole history, so --at has no meaning for it.";
    if (flag_given(arguments, "session") &&
        (format->write == write_recording || format->write == write_massif))
        return "this format holds the history of the whole process, so --session cannot narrow it.";
    if (flag_given(arguments, "session") && flag_given(arguments, "total"))
        return "only live memory is known by session, so --session cannot go with --total.";
    if (flag_given(arguments, "with-statements") && !(format->wants & SOURCE_SESSIONS))
        return "--with-statements is for --format pprof and recording; the others have no place "
               "for them.";
    if (format->binary && !flag_given(arguments, "output") && isatty(STDOUT_FILENO))
        return "this format is not text. Name a file with -o FILE.";
    return NULL;
}

static int write_profile(const struct arguments *arguments, const struct format *format,
                         struct profile *profile)
{
    struct write_options options = {
        .total = flag_given(arguments, "total"),
        .heap_only = flag_given(arguments, "heap-only") ||
                     (format->heap_only && !flag_given(arguments, "mappings")),
        .no_wrappers = flag_given(arguments, "no-wrappers"),
        .with_statements = flag_given(arguments, "with-statements"),
    };
    if (options.total && !check_totals(profile))
        return STATUS_FAILED;
    struct failure failure;
    if (!output_profile(flag_value(arguments, "output"), format->write, profile, &options,
                        &failure))
        return report_failure(&failure);
    for (size_t i = 0; i < profile->caveats.count; i++) {
        char *line = escape_copy(ESCAPE_TERMINAL, profile->caveats.items[i]);
        report_note("%s", line);
        free(line);
    }
    return STATUS_OK;
}

static int run_export(const struct arguments *arguments)
{
    struct format format;
    if (!choose_format(arguments, &format) || !moment_check(arguments) ||
        !session_flag_check(arguments))
        return STATUS_USAGE;
    const char *conflict = find_conflict(arguments, &format);
    if (conflict != NULL)
        return report_usage(arguments, "%s", conflict);
    struct profile *profile = open_profile(arguments, arguments->operands.items[0], format.wants);
    return profile != NULL ? write_profile(arguments, &format, profile) : STATUS_FAILED;
}

static const struct flag flags[] = {
    {"format", 'f', "FORMAT", "one of the formats above"},
    {"output", 'o', "FILE", "write here and not to standard output"},
    {"symbolized", 0, NULL, "put the names into a heap file"},
    {"total", 0, NULL, "count all that was ever allocated, freed or not"},
    {"mappings", 0, NULL, "add the mappings to a heap file"},
    {"heap-only", 0, NULL, "leave the mappings out of the other formats"},
    {"no-wrappers", 0, NULL, "end each stack at its owner"},
    {"with-statements", 0, NULL, "keep the users and statements of sessions"},
    SESSION_FLAG,
    MOMENT_FLAGS,
    FILTER_FLAGS,
    NAME_FLAGS,
    {0},
};

const struct command export_command = {
    .name = "export",
    .usage = "SOURCE --format FORMAT [-o FILE] [OPTIONS]",
    .summary = "Write a profile for another tool, or as a picture",
    .description = "Writes the profile of SOURCE in one of these formats:\n"
                   "  heap        jemalloc's heap_v2, for jeprof\n"
                   "  pprof       profile.proto with names and build ids, for Go's pprof\n"
                   "  massif      the history and its peak, for ms_print\n"
                   "  collapsed   one line for each stack, for flame graph tools\n"
                   "  flamegraph  a flame graph in SVG\n"
                   "  callgraph   a call graph in DOT, or drawn by dot if FILE ends in .svg\n"
                   "  recording   the history with its names, to open on another machine\n",
    .examples = "tally export mysqld --format flamegraph -o mysqld.svg\n"
                "tally export mysqld --format heap --symbolized -o before.heap\n"
                "tally export jeprof.4211.0.m0.heap --format pprof -o mysqld.pb\n",
    .flags = flags,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_export,
};
