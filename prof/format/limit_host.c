/* See limit_host.h. */
#include "prof/format/limit_host.h"

#include <string.h>

#define MEMINFO_SIZE (2 * KIB)
/* The lines that we want of ZFS's statistics come within 3 KiB. */
#define TEXT_SIZE (4 * KIB)
#define PATH_SIZE 128
#define EARLYOOM_DEFAULT_PERCENT 10

/* Leaves the process's number in `pid`, as text. */
static bool find_service(limit_reader *read_file, const char *service, char pid[PATH_SIZE])
{
    static const char *const slices[] = {"/sys/fs/cgroup/system.slice/",
                                         "/sys/fs/cgroup/systemd/system.slice/"};
    for (size_t i = 0; i < COUNT_OF(slices); i++) {
        char path[PATH_SIZE];
        stpcpy(stpcpy(stpcpy(path, slices[i]), service), ".service/cgroup.procs");
        if (read_file(path, pid, PATH_SIZE / 2) && keyed_number(pid, "")) {
            pid[strspn(pid, "0123456789")] = '\0';
            return true;
        }
    }
    return false;
}

uint64_t limit_service_pid(limit_reader *read_file, const char *service)
{
    char pid[PATH_SIZE];
    return find_service(read_file, service, pid) ? keyed_number(pid, "") : 0;
}

/* Fills `words` with earlyoom's command line, and an empty word at its end. Without the right to
 * read it there are no words, which stands for the defaults. */
static bool read_earlyoom(limit_reader *read_file, char *words)
{
    char pid[PATH_SIZE], path[PATH_SIZE];
    if (!find_service(read_file, "earlyoom", pid))
        return false;
    stpcpy(stpcpy(stpcpy(path, "/proc/"), pid), "/cmdline");
    memset(words, 0, TEXT_SIZE);
    read_file(path, words, TEXT_SIZE - 1);
    return true;
}

/* What earlyoom keeps free of `total`, by a flag for percent and one for KiB. Of both it takes the
 * lower. Since version 1.8 it leaves the kernel's memory out of the total, and so keeps a little
 * less than this. */
static uint64_t earlyoom_keeps(const char *words, const char flags[2], uint64_t total)
{
    uint64_t kept = UINT64_MAX;
    for (const char *word = words; *word; word += strlen(word) + 1) {
        if (word[0] != '-' || (word[1] != flags[0] && word[1] != flags[1]))
            continue;
        uint64_t number = keyed_number(word[2] ? word + 2 : word + 3, "");
        kept = size_min(kept, word[1] == flags[0] ? total * number / 100 : number * KIB);
    }
    return kept == UINT64_MAX ? total * EARLYOOM_DEFAULT_PERCENT / 100 : kept;
}

/* A line of ZFS's statistics has a name, the number of a type, and the value. */
static uint64_t zfs_figure(const char *text, const char *line_start)
{
    const char *type = strstr(text, line_start);
    if (!type)
        return 0;
    type += strlen(line_start);
    type += strspn(type, " ");
    return keyed_number(type + strspn(type, "0123456789"), "");
}

struct limit limit_of_machine(const struct limit_subject *subject)
{
    char meminfo[MEMINFO_SIZE], text[TEXT_SIZE];
    struct limit limit = {.bytes = subject->ram, .used = subject->own, .source = LIMIT_MACHINE};
    if (!subject->read_file("/proc/meminfo", meminfo, sizeof meminfo) ||
        !strstr(meminfo, "MemAvailable:"))
        return limit;
    uint64_t room = keyed_number(meminfo, "MemAvailable:") * KIB;
    limit.swap = keyed_number(meminfo, "SwapFree:") * KIB;
    if (read_earlyoom(subject->read_file, text)) {
        /* It goes by MemAvailable alone, and kills once both memory and swap are low. */
        room =
            size_less(room, earlyoom_keeps(text, "mM", keyed_number(meminfo, "MemTotal:") * KIB));
        limit.swap = size_less(
            limit.swap, earlyoom_keeps(text, "sS", keyed_number(meminfo, "SwapTotal:") * KIB));
    } else if (subject->read_file("/proc/spl/kstat/zfs/arcstats", text, sizeof text)) {
        /* The cache shrinks to its minimum on demand, but MemAvailable leaves it out. */
        room += size_less(zfs_figure(text, "\nsize "), zfs_figure(text, "\nc_min "));
    }
    limit.bytes = subject->own + room;
    return limit;
}
