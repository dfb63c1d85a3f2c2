/* See launcher.h. */
#include "prof/tally/mysql/analysis/launcher.h"

#include "prof/format/limit.h"
#include "prof/tally/assess/check_host.h"
#include "prof/tally/assess/unit.h"
#include "prof/tally/mysql/analysis/groups.h"

#include <string.h>
#include <unistd.h>

/* A program that only Percona Server has. */
#define PERCONA_MARK "/usr/bin/ps-admin"

static const char *const option_files[] = {"/etc/my.cnf", "/etc/mysql/my.cnf"};
static const char *const container_marks[] = {"/.dockerenv", "/run/.containerenv",
                                              "/run/secrets/kubernetes.io"};

/* Seen from outside it has pids of its own. Inside, it is the first process or that one's child. */
static bool is_in_container(struct checkup *checkup, int parent)
{
    bool is_marked = checkup->target.pid == 1;
    for (size_t i = 0; i < COUNT_OF(container_marks); i++)
        is_marked |= access(checkup_path(checkup, container_marks[i]), F_OK) == 0;
    return checkup->target.inner_pid != checkup->target.pid || (parent <= 1 && is_marked);
}

/* The option file that mysqld_safe reads: the one on its command line, or else the usual one. */
static const char *find_option_file(struct checkup *checkup, const struct target *launcher)
{
    const char *file = checkup_value(checkup, launcher, "cmdline", "--defaults-file");
    for (size_t i = 0; !file && i < COUNT_OF(option_files); i++)
        file = access(checkup_path(checkup, option_files[i]), F_OK) == 0 ? option_files[i] : NULL;
    return file ? file : "my.cnf";
}

static void report_cause(struct checkup *checkup, const char *check, const char *cause)
{
    checkup_find(checkup, check, LEVEL_PROBLEM, "Not loaded: %s.", cause);
    if (access(checkup_path(checkup, INSTALLED_LIBRARY), F_OK) != 0)
        checkup_advise(checkup, "Install the library as " INSTALLED_LIBRARY ".");
}

void launcher_advise(struct checkup *checkup, const char *check)
{
    struct target parent = {0};
    if (!target_read((int)keyed_number(checkup->status, "PPid:"), &parent))
        parent = (struct target){0};
    const char *preload = wanted_preload(checkup);
    struct unit unit;
    if (strcmp(parent.name, "mysqld_safe") == 0 || strcmp(parent.name, "mariadbd-safe") == 0) {
        report_cause(checkup, check,
                     pool_format(&checkup->pool,
                                 "%s starts it, and no malloc-lib names the library", parent.name));
        checkup_advise(
            checkup, "Add malloc-lib=" INSTALLED_LIBRARY " under [mysqld_safe] in %s, and restart.",
            find_option_file(checkup, &parent));
    } else if (unit_find(checkup, &unit)) {
        report_cause(checkup, check,
                     is_server_name(checkup->target.name)
                         ? "systemd starts it without mysqld_safe, so malloc-lib has no effect"
                         : "systemd starts it, and its unit does not preload the library");
        unit_advise_variable(checkup, &unit, "LD_PRELOAD", preload);
    } else if (is_in_container(checkup, parent.pid)) {
        report_cause(checkup, check, "it runs in a container that does not preload the library");
        checkup_advise(checkup, "Add ENV LD_PRELOAD=%s to the image, and make the container anew.",
                       preload);
    } else {
        report_cause(checkup, check, "nothing preloads it");
        checkup_advise(checkup, "Start the program with LD_PRELOAD=%s in its environment.",
                       preload);
    }
    if (access(checkup_path(checkup, PERCONA_MARK), F_OK) == 0)
        checkup_advise(checkup, "Percona Server also needs loose-jemalloc_profiling=ON under "
                                "[mysqld] in my.cnf.");
}
