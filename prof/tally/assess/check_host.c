/* See check_host.h. */
#include "prof/tally/assess/check_host.h"

#include "prof/tally/assess/unit.h"
#include "prof/tally/base/escape.h"
#include "prof/tally/base/file.h"
#include "prof/tally/read/source.h"
#include "prof/tally/symbols/binary.h"
#include "prof/tally/symbols/names.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define EXAMPLES "/usr/share/tallymalloc/examples"

const char *wanted_preload(struct checkup *checkup)
{
    const char *now = checkup_value(checkup, &checkup->target, "environ", "LD_PRELOAD"),
               *ours = INSTALLED_LIBRARY;
    char *rest = NULL, *words = pool_format(&checkup->pool, "%s", now ? now : "");
    const char *others = "";
    for (char *word; (word = strtok_r(words, " :", &rest)); words = NULL) {
        if (strcmp(shell_word(&checkup->pool, word), word) != 0)
            continue;
        if (strstr(word, "/libtallymalloc"))
            ours = word;
        else if (!strstr(path_base(word), "malloc") &&
                 !binary_exports(checkup_path(checkup, word), "malloc"))
            others = pool_format(&checkup->pool, "%s:%s", others, word);
    }
    return pool_format(&checkup->pool, "%s%s", ours, others);
}

/* The kernel gives a process's own pagemap to root once the process has changed its user. */
static bool has_changed_user(struct checkup *checkup)
{
    struct stat status;
    return stat(pool_format(&checkup->pool, "/proc/%d/pagemap", checkup->target.thread), &status) ==
               0 &&
           status.st_uid != checkup->target.user;
}

static void check_sandbox(struct checkup *checkup)
{
    bool is_filtered = target_is_filtered(&checkup->target);
    bool is_confined = strstr(checkup_read_proc(checkup, "attr/current"), " (enforce)");
    bool is_counted = checkup->profile && checkup->profile->audit;
    if (is_counted && (is_filtered || is_confined)) {
        checkup_find(checkup, "sandbox", LEVEL_OK, "%s, and the library works within it.",
                     is_confined ? "AppArmor confines it" : "A seccomp filter is on");
    } else if (checkup->profile && is_filtered && has_changed_user(checkup)) {
        checkup_find(checkup, "sandbox", LEVEL_NOTE,
                     "Resident pages are not counted: the process has changed its user, under a "
                     "seccomp filter.");
        checkup_advise(checkup, "Start it as that user (User= or runAsUser). Or, if the filter "
                                "allows mincore, as Docker's and podman's do and systemd's does "
                                "not, set the option trust_seccomp:true. With huge_pages, a unit "
                                "then needs SystemCallErrorNumber=EPERM.");
    } else if (is_confined && target_presence(&checkup->target) != PRESENCE_NO_LIBRARY) {
        checkup_find(checkup, "sandbox", LEVEL_WARNING,
                     "AppArmor confines it, and the library cannot %s.",
                     checkup->profile ? "count resident pages" : "be asked");
        checkup_advise(checkup, "Add the rules in " EXAMPLES "/apparmor to its profile.");
    }
}

/* Of the recordings NAME.*.tally with the NAME of `current`, that written last before this run. */
static const char *find_last_run(struct checkup *checkup, const char *folder, const char *current)
{
    const char *name = *current ? path_base(current) : checkup->target.name, *last = NULL;
    size_t length = strcspn(name, ".");
    int64_t last_ms = 0;
    DIR *listing = opendir(checkup_path(checkup, folder));
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        struct stat status;
        const char *suffix = strrchr(entry->d_name, '.');
        if (strncmp(entry->d_name, name, length) != 0 || entry->d_name[length] != '.' ||
            strcmp(suffix, ".tally") != 0 ||
            fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode) || modified_ms(&status) <= last_ms ||
            modified_ms(&status) > checkup->profile->process.started_ms ||
            file_is_locked(
                checkup_path(checkup, pool_format(&checkup->pool, "%s/%s", folder, entry->d_name))))
            continue;
        last_ms = modified_ms(&status);
        last = pool_format(&checkup->pool, "%s/%s", folder, entry->d_name);
    }
    if (listing)
        closedir(listing);
    return last;
}

static void report_unrecorded(struct checkup *checkup)
{
    struct unit unit;
    checkup_find(checkup, "last_run", LEVEL_NOTE,
                 "Nothing is recorded, so a kill for lack of memory would leave no evidence.");
    if (unit_find(checkup, &unit))
        checkup_advise(checkup, "Run %s, and add StateDirectory=tallymalloc under [Service].",
                       unit_command(checkup, &unit, "edit"));
    else
        checkup_advise(checkup, "Make /var/lib/tallymalloc for user %s.",
                       target_user_name(&checkup->target));
    checkup_advise(checkup, "Put record_dir = /var/lib/tallymalloc in /etc/tallymalloc.conf, and "
                            "restart.");
}

static void check_last_run(struct checkup *checkup)
{
    const char *folder = checkup_ask(checkup, "opt.record_dir");
    const char *current = checkup_ask(checkup, "tally.history.recording");
    if (!*folder && checkup->explanation->server)
        report_unrecorded(checkup);
    if (*current == '/')
        folder = pool_copy(&checkup->pool, current, (size_t)(path_base(current) - 1 - current));
    const char *path = *folder ? find_last_run(checkup, folder, current) : NULL;
    if (!path)
        return;
    struct stat theirs, ours;
    if (stat(path, &ours) != 0 || stat(checkup_path(checkup, path), &theirs) != 0 ||
        ours.st_ino != theirs.st_ino || ours.st_dev != theirs.st_dev)
        path = checkup_path(checkup, path);
    struct failure ignored;
    struct profile *run = source_open(path, ASSESSMENT_WANTS, &ignored);
    if (run)
        names_resolve(run, NULL);
    const struct finding *ending = run ? assessment_finding(assess(run, NULL), "ending") : NULL;
    /* However it ended, that is over. */
    if (ending)
        checkup_find(checkup, "last_run", ending->level ? LEVEL_NOTE : LEVEL_OK, "%s",
                     ending->headline);
    if (ending && ending->level)
        checkup_advise(checkup, "For the cause, run: tally doctor %s",
                       shell_word(&checkup->pool, path));
    profile_destroy(run);
}

void check_host(struct checkup *checkup)
{
    check_sandbox(checkup);
    if (checkup->profile)
        check_last_run(checkup);
}
