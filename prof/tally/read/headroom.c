/* See headroom.h. */
#include "prof/tally/read/headroom.h"

#include "prof/tally/read/client.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_PREFIX "tally.limit"
#define TEXT_SIZE (8 * KIB)
#define PROC_PATH_SIZE 64
#define HIDDEN_PATIENCE_MS 1000

static void take_value(struct headroom *headroom, const char *name, const char *value)
{
    if (strcmp(name, NAME_PREFIX ".bytes") == 0) {
        headroom->told.bytes = strtoull(value, NULL, 10);
    } else if (strcmp(name, NAME_PREFIX ".others") == 0) {
        headroom->told.used = strtoull(value, NULL, 10);
    } else if (strcmp(name, NAME_PREFIX ".used") == 0) {
        headroom->told_used = strtoull(value, NULL, 10);
    } else if (strcmp(name, NAME_PREFIX ".rss") == 0) {
        headroom->told_rss = strtoull(value, NULL, 10);
    } else if (strcmp(name, NAME_PREFIX ".swap") == 0) {
        headroom->told.swap = strtoull(value, NULL, 10);
    } else if (strcmp(name, NAME_PREFIX ".peak_rss") == 0) {
        headroom->peak_rss = strtoull(value, NULL, 10);
    } else if (strcmp(name, NAME_PREFIX ".growth") == 0) {
        headroom->growth = (double)strtoll(value, NULL, 10);
        headroom->has_growth = true;
    } else if (strcmp(name, NAME_PREFIX ".source") == 0) {
        headroom->told.source = LIMIT_MACHINE;
        while (headroom->told.source < LIMIT_SOURCE_COUNT &&
               strcmp(value, limit_source_key(headroom->told.source)) != 0)
            headroom->told.source++;
    }
}

void headroom_ask(const struct target *target, int patience_ms, struct headroom *headroom)
{
    struct query query = {.verb = VERB_LIST, .name = NAME_PREFIX, .patience_ms = patience_ms};
    struct stream reply = {0};
    struct failure ignored;
    struct pool pool = {0};
    bool answered = client_ask(target, &query, &reply, &ignored) == OUTCOME_ANSWERED;
    for (size_t i = 0; answered && i < reply.records.count; i++) {
        struct format_record record = reply.records.items[i];
        if (record.type != FORMAT_VALUE)
            continue;
        const char *name = stream_text(&record, &pool);
        take_value(headroom, name, stream_text(&record, &pool));
    }
    pool_release(&pool);
    stream_release(&reply);
}

static bool read_start(const char *path, char *text, size_t capacity)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? -1 : read(file, text, capacity - 1);
    if (file >= 0)
        close(file);
    text[size < 0 ? 0 : size] = '\0';
    return size >= 0;
}

static const char *proc_path(char *path, const struct target *target, const char *name)
{
    snprintf(path, PROC_PATH_SIZE, "/proc/%d/task/%d/%s", target->pid, target->thread, name);
    return path;
}

/* The library's reading may be a moment old, so what RSS has gained since is added. */
static bool measure_hidden(const struct target *target, struct headroom *headroom)
{
    headroom_ask(target, HIDDEN_PATIENCE_MS, headroom);
    struct target now = *target;
    now.rss = headroom->told_rss; /* which stands if it is silent */
    if (!target_refresh(&now))
        return false;
    headroom->rss = now.rss;
    headroom->peak_rss = size_max(headroom->peak_rss, now.rss);
    headroom->limit = headroom->told;
    headroom->limit.used =
        size_max(headroom->told_used + now.rss, headroom->told_rss) - headroom->told_rss;
    return true;
}

bool headroom_measure(const struct target *target, struct headroom *headroom)
{
    if (target_is_hidden(target))
        return measure_hidden(target, headroom);
    char path[PROC_PATH_SIZE], status[TEXT_SIZE], cgroups[TEXT_SIZE];
    read_start(proc_path(path, target, "cgroup"), cgroups, sizeof cgroups);
    read_start(proc_path(path, target, "status"), status, sizeof status);
    headroom->rss = keyed_number(status, "VmRSS:") * KIB;
    headroom->peak_rss = keyed_number(status, "VmHWM:") * KIB;
    uint64_t own = limit_own(status);
    headroom->limit = limit_find(&(struct limit_subject){
        .read_file = read_start,
        .cgroups = cgroups,
        .root = proc_path(path, target, "root"),
        .own = own,
        .locked = keyed_number(status, "VmLck:") * KIB,
    });
    /* What we can see for ourselves is fresher than what we were told. */
    struct limit told = headroom->told;
    bool is_seen = told.source == headroom->limit.source && told.bytes == headroom->limit.bytes;
    told.used += own;
    if (told.source != LIMIT_MACHINE && !is_seen)
        headroom->limit = limit_tighter(headroom->limit, told);
    return headroom->rss != 0;
}

size_t headroom_notes(const struct target *target, const struct limit *limit,
                      struct headroom_note notes[HEADROOM_NOTES_MOST])
{
    char path[PROC_PATH_SIZE], cgroups[TEXT_SIZE];
    read_start(proc_path(path, target, "cgroup"), cgroups, sizeof cgroups);
    struct limit_subject subject = {
        .read_file = read_start, .cgroups = cgroups, .root = proc_path(path, target, "root")};
    return headroom_find_notes(&subject, limit, notes);
}
