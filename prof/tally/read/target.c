/* Reads /proc. A process may end between any two reads, which counts as its not being there. */
#include "prof/tally/read/target.h"

#include "prof/format/protocol.h"
#include "prof/tally/base/capabilities.h"
#include "prof/tally/base/file.h"

#include <dirent.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The mappings of a process that has a million of them. */
#define PROC_FILE_LIMIT (256 * MIB)
/* The kernel keeps this much of a name. */
#define KERNEL_NAME_LENGTH 15
/* In a stat file, the name is field 2 and the start is field 22. */
#define FIELDS_FROM_NAME_TO_START 20
/* A program with one thread gets the library's threads once its heap is this large. */
#define THREADS_START_HEAP "32 MiB"
#define LIBRARY_STEM "/libtallymalloc"

/* Reads /proc/PID/NAME, or the same of one thread. The result is for free(), or NULL. */
static char *read_proc(int pid, int thread, const char *name)
{
    char *path = thread ? string_format("/proc/%d/task/%d/%s", pid, thread, name)
                        : string_format("/proc/%d/%s", pid, name);
    struct buffer contents = {0};
    struct failure ignored;
    bool done = file_read(path, PROC_FILE_LIMIT, &contents, &ignored);
    free(path);
    if (done)
        return contents.data;
    free(contents.data);
    return NULL;
}

bool target_file(const struct target *target, const char *name, struct buffer *contents)
{
    char *path = string_format("/proc/%d/%s", target->thread, name);
    struct failure ignored;
    bool done = file_read(path, PROC_FILE_LIMIT, contents, &ignored);
    free(path);
    return done;
}

/* What follows `key` in a status file, in which the kernel escapes the name's newlines. */
static const char *status_field(const char *status, const char *key)
{
    const char *found = strstr(status, key);
    return found ? found + strlen(key) : "";
}

/* The number in column `column` of a status line, or in the last if it has fewer. */
static unsigned long status_number(const char *status, const char *key, unsigned column)
{
    const char *next = status_field(status, key);
    unsigned long number = 0;
    for (unsigned i = 0; i <= column && *next == '\t'; i++) {
        char *end;
        number = strtoul(next + 1, &end, 10);
        next = end;
    }
    return number;
}

int target_parse_pid(const char *word)
{
    if (!*word || word[strspn(word, "0123456789")])
        return 0;
    unsigned long long number = strtoull(word, NULL, 10);
    return number <= INT_MAX ? (int)number : 0;
}

/* The next entry of a folder that is a number, or 0. */
static int next_id(DIR *folder)
{
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int id = target_parse_pid(entry->d_name);
        if (id)
            return id;
    }
    return 0;
}

static DIR *open_threads(const struct target *target)
{
    char *path = string_format("/proc/%d/task", target->pid);
    DIR *folder = target->threads > 1 ? opendir(path) : NULL;
    free(path);
    return folder;
}

/* A first thread that has ended shows as a zombie without memory, while the others may run on. */
static bool find_running_thread(struct target *target)
{
    DIR *folder = open_threads(target);
    do
        target->thread = next_id(folder);
    while (target->thread == target->pid);
    if (folder)
        closedir(folder);
    char *status = target->thread ? read_proc(target->pid, target->thread, "status") : NULL;
    target->rss = status ? status_number(status, "\nVmRSS:", 0) * KIB : 0;
    free(status);
    return target->thread;
}

/* In a stat file the name stands in brackets, and may hold brackets and spaces itself. */
static bool read_name_and_start(struct target *target)
{
    char *stat = read_proc(target->pid, target->pid, "stat");
    const char *name = stat ? strchr(stat, '(') : NULL;
    const char *field = name ? strrchr(name, ')') : NULL;
    bool whole = field;
    if (whole) {
        snprintf(target->name, sizeof target->name, "%.*s", (int)(field - name - 1), name + 1);
        snprintf(target->label, sizeof target->label, "%s (pid %d)", target->name, target->pid);
    }
    for (int i = 0; field && i < FIELDS_FROM_NAME_TO_START; i++)
        field = strchr(field + 1, ' ');
    target->start_ticks = field ? strtoull(field, NULL, 10) : 0;
    free(stat);
    return whole;
}

bool target_read(int pid, struct target *target)
{
    char *status = read_proc(pid, 0, "status");
    if (!status)
        return false;
    *target = (struct target){
        .pid = (int)status_number(status, "\nTgid:", 0),
        .inner_pid = (int)status_number(status, "\nNStgid:", UINT_MAX),
        .user = (uid_t)status_number(status, "\nUid:", 1),
        .threads = (unsigned)status_number(status, "\nThreads:", 0),
        .rss = status_number(status, "\nVmRSS:", 0) * KIB,
    };
    if (!target->inner_pid)
        target->inner_pid = target->pid;
    target->thread = pid;
    bool zombie = *status_field(status, "\nState:\t") == 'Z';
    free(status);
    return (!zombie || find_running_thread(target)) && read_name_and_start(target);
}

static bool is_called(const struct target *target, const char *name)
{
    if (strcmp(target->name, name) == 0)
        return true;
    /* Reading another's arguments waits for its memory map, so ask only where the name was cut. */
    if (strlen(target->name) != KERNEL_NAME_LENGTH ||
        strncmp(target->name, name, KERNEL_NAME_LENGTH) != 0)
        return false;
    char *arguments = read_proc(target->thread, 0, "cmdline");
    bool same = arguments && strcmp(path_base(arguments), name) == 0;
    free(arguments);
    return same;
}

void targets_list_visible(const char *name, struct targets *targets)
{
    DIR *folder = opendir("/proc");
    for (int pid; (pid = next_id(folder));) {
        struct target target;
        if (pid != getpid() && target_read(pid, &target) && (!name || is_called(&target, name)))
            *ARRAY_PUSH(targets->found) = target;
    }
    if (folder)
        closedir(folder);
}

int target_socket_thread(const struct target *target)
{
    if (target_is_hidden(target))
        return -1;
    DIR *folder = open_threads(target);
    int found = 0;
    for (int thread; !found && (thread = next_id(folder));) {
        char *name = read_proc(target->pid, thread, "comm");
        if (name && strcmp(name, PROTOCOL_THREAD_NAME "\n") == 0)
            found = thread;
        free(name);
    }
    if (folder)
        closedir(folder);
    return found;
}

bool target_is_stopped(const struct target *target, int thread)
{
    char *status = read_proc(target->pid, thread, "status");
    const char *state = status ? status_field(status, "\nState:\t") : "";
    bool stopped = *state == 'T' || *state == 't';
    free(status);
    return stopped;
}

bool target_is_filtered(const struct target *target)
{
    if (target_is_hidden(target))
        return false;
    int thread = target_socket_thread(target);
    char *status = read_proc(target->pid, thread ? thread : target->thread, "status");
    bool filtered = !status || status_number(status, "\nSeccomp:", 0) != 0;
    free(status);
    return filtered;
}

enum presence target_presence(const struct target *target)
{
    if (target_socket_thread(target))
        return PRESENCE_SERVING;
    char *maps = read_proc(target->thread, 0, "maps");
    if (!maps)
        return PRESENCE_UNKNOWN;
    bool loaded = strstr(maps, LIBRARY_STEM);
    free(maps);
    if (!loaded)
        return PRESENCE_NO_LIBRARY;
    return target->threads > 1 ? PRESENCE_NO_SOCKET : PRESENCE_TOO_SMALL;
}

const char *target_user_name(const struct target *target)
{
    static char number[16];
    const struct passwd *entry = getpwuid(target->user);
    snprintf(number, sizeof number, "%u", (unsigned)target->user);
    return entry ? entry->pw_name : number;
}

static uint64_t permitted_capabilities(int pid)
{
    char *status = read_proc(pid, 0, "status");
    uint64_t set = status ? strtoull(status_field(status, "\nCapPrm:"), NULL, 16) : 0;
    free(status);
    return set;
}

/* The kernel closes a process even to its own user if it holds more rights, or once did. */
static bool fail_own_user(const struct target *target, struct failure *failure)
{
    struct buffer lacking = {0};
    capabilities_name(permitted_capabilities(target->thread) & ~permitted_capabilities(getpid()),
                      &lacking);
    fail(failure,
         "not permitted to look into %s. It runs as your user, but %s%s.\n%s"
         "Run tally as root, for example with sudo; in a container, with CAP_SYS_PTRACE.",
         target->label, lacking.size ? "holds " : "was started by another, or is confined",
         lacking.data,
         target_socket_thread(target) ? "" : "It has no thread of tallymalloc's to answer. ");
    free(lacking.data);
    return false;
}

bool target_fail_forbidden(const struct target *target, struct failure *failure)
{
    if (target_is_hidden(target))
        return fail(failure,
                    "not permitted to ask %s, in another container.\n"
                    "Run this container as the server's user, with runAsUser in a pod.",
                    target->label);
    if (target->user == geteuid())
        return fail_own_user(target, failure);
    if (geteuid() == 0)
        return fail(failure,
                    "not permitted to ask %s, which runs as user %s. This root lacks the right, as "
                    "in a container.\nRun tally as that user, for example with docker exec -u.",
                    target->label, target_user_name(target));
    return fail(failure,
                "not permitted to ask %s, which runs as user %s.\n"
                "Run tally as that user or as root, for example with sudo.",
                target->label, target_user_name(target));
}

bool target_fail(const struct target *target, enum presence presence, struct failure *failure)
{
    switch (presence) {
    case PRESENCE_TOO_SMALL:
        return fail(failure,
                    "%s runs on tallymalloc, but is too small to have its socket yet.\n"
                    "That comes with a second thread or " THREADS_START_HEAP
                    " of heap. To have it at "
                    "once, start the program with TALLY_CONF=start_threads:true, or by tally run.",
                    target->label);
    case PRESENCE_NO_LIBRARY:
        return fail(failure,
                    "%s is not running on tallymalloc.\n"
                    "Start it with the library in LD_PRELOAD or malloc-lib. See: tally doctor %d\n"
                    "Until then, for MySQL or MariaDB: tally explain %d",
                    target->label, target->pid, target->pid);
    case PRESENCE_UNKNOWN:
        return target_fail_forbidden(target, failure);
    default:
        return fail(failure,
                    "%s has tallymalloc loaded, but its socket is off.\n"
                    "The option control:false does that, as does a setuid or setcap program, or a "
                    "sandbox that allows no socket. See: tally doctor %d",
                    target->label, target->pid);
    }
}
