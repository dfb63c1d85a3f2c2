/* `tally report`: all the answers, on one page. */
#include "prof/tally/cli/base/open.h"
#include "prof/tally/cli/base/output.h"
#include "prof/tally/html/page.h"
#include "prof/tally/html/text.h"
#include "prof/tally/model/sessions.h"
#include "prof/tally/read/source.h"

#include <sys/stat.h>
#include <unistd.h>

#define WANTS (ASSESSMENT_WANTS | SOURCE_SAMPLES | SOURCE_AUDIT | SOURCE_TRACKING)

enum form {
    FORM_HTML,
    FORM_TEXT
};

static const char *const forms[] = {[FORM_HTML] = "html", [FORM_TEXT] = "text", NULL};

static int write_report(const char *path, enum form form, struct profile *profile,
                        struct profile *base)
{
    struct output output;
    struct failure failure;
    if (!output_open(&output, path, &failure))
        return report_failure(&failure);
    if (base != NULL)
        make_comparable(profile, base);
    struct overview overview;
    overview_gather(&overview, profile, base);
    (form == FORM_TEXT ? write_text_report : write_page)(&overview, output.stream);
    overview_release(&overview);
    return output_commit(&output, &failure) ? STATUS_OK : report_failure(&failure);
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat a, b;
    return one != NULL && other != NULL && stat(one, &a) == 0 && stat(other, &b) == 0 &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static int run_report(const struct arguments *arguments)
{
    const char *path = flag_value(arguments, "output"), *other = flag_value(arguments, "base");
    unsigned form = FORM_HTML;
    if (!flag_choice(arguments, "format", forms, &form))
        return STATUS_USAGE;
    if (form == FORM_HTML && path == NULL && isatty(STDOUT_FILENO))
        return report_usage(
            arguments,
            "the report is a web page. Name a file with -o FILE.html, or ask for --format text.");
    if (is_same_file(path, arguments->operands.items[0]) || is_same_file(path, other))
        return report_usage(arguments, "the report would replace its source, %s.", path);
    struct profile *base = other != NULL ? open_profile(arguments, other, 0) : NULL;
    if (other != NULL && base == NULL)
        return STATUS_FAILED;
    struct profile *profile = open_profile(arguments, arguments->operands.items[0], WANTS);
    if (profile == NULL)
        return STATUS_FAILED;
    if (!flag_given(arguments, "with-statements"))
        sessions_withhold(profile);
    return write_report(path, form, profile, base);
}

static const struct flag flags[] = {
    {"output", 'o', "FILE", "write here and not to standard output"},
    {"format", 0, "FORM", "html (the default), or text to paste into a bug report"},
    {"base", 0, "SOURCE", "show what changed since this profile"},
    {"with-statements", 0, NULL, "name the user and statement of a session that stands out"},
    FILTER_FLAGS,
    NAME_FLAGS,
    {0},
};

const struct command report_command = {
    .name = "report",
    .usage = "SOURCE -o FILE.html [OPTIONS]",
    .summary = "Write all of it as one web page, or as a bug report",
    .description = "Writes one HTML file that needs no network: the findings in words, where the\n"
                   "RSS is, a timeline, a flame graph, leak suspects, and the sizes and ages of\n"
                   "blocks. It holds names of functions, threads and files, but none of the\n"
                   "program's data. --format text gives the findings, the server's version and\n"
                   "build id, the growth and the stacks as plain text.\n",
    .examples = "tally report mysqld -o mysqld.html\n"
                "tally report mysqld --format text\n"
                "tally report mysqld.20250301-140509.4211.tally -o before-the-kill.html\n"
                "tally report after.heap --base before.heap -o change.html\n",
    .flags = flags,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_report,
};
