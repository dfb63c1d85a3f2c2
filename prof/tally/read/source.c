/* Tells the kinds of source apart, and hands each to its reader. */
#include "prof/tally/read/source.h"

#include "prof/tally/base/file.h"
#include "prof/tally/model/timeline.h"
#include "prof/tally/read/client.h"
#include "prof/tally/read/decode.h"
#include "prof/tally/read/error_log.h"
#include "prof/tally/read/headroom.h"
#include "prof/tally/read/heap_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Enough of a file to know it by. */
#define PEEK_SIZE 256

#define PARTS_ALWAYS                                                                              \
    (SNAPSHOT_PROCESS | SNAPSHOT_MODULES | SNAPSHOT_SITES | SNAPSHOT_STATES | SNAPSHOT_SETTINGS | \
     SNAPSHOT_ERRORS)

static const struct {
    unsigned wants, parts;
} extra_parts[] = {
    {SOURCE_SAMPLES | SOURCE_TRACKING, SNAPSHOT_SAMPLES | SNAPSHOT_MAPPINGS},
    {SOURCE_TIMELINE, SNAPSHOT_HISTORY},
    {SOURCE_SESSIONS, SNAPSHOT_SESSIONS},
    {SOURCE_LEDGER, SNAPSHOT_LEDGER},
    {SOURCE_AUDIT, SNAPSHOT_AUDIT},
    {SOURCE_TRACKING, SNAPSHOT_HEADERS},
};

static struct profile *keep_if(bool done, struct profile *profile)
{
    if (done)
        return profile;
    profile_destroy(profile);
    return NULL;
}

void source_measure(struct profile *profile, const struct target *target)
{
    struct headroom *room = pool_allocate(&profile->pool, sizeof *room);
    if (profile->statistics)
        headroom_ask(target, 0, room);
    profile->room = headroom_measure(target, room) ? room : NULL;
}

struct profile *source_open_target(const struct target *target, unsigned wants,
                                   struct failure *failure)
{
    struct query query = {.verb = VERB_SNAPSHOT, .number = PARTS_ALWAYS};
    if (wants & SOURCE_NO_SITES)
        query.number = SNAPSHOT_PROCESS | SNAPSHOT_MODULES | SNAPSHOT_SAMPLING;
    for (size_t i = 0; i < COUNT_OF(extra_parts); i++) {
        if (wants & extra_parts[i].wants)
            query.number |= extra_parts[i].parts;
    }
    struct profile *profile = profile_create(target->label);
    profile->process.pid = target->pid;
    profile->process.live = true;
    profile->process.in_proc = !target_is_hidden(target);
    struct stream reply = {0};
    bool done = client_ask(target, &query, &reply, failure) == OUTCOME_ANSWERED &&
                decode_stream(profile, &reply, wants, failure);
    stream_release(&reply);
    if (!profile->process.rss)
        profile->process.rss = target->rss;
    if (done && wants & SOURCE_LIMIT)
        source_measure(profile, target);
    return keep_if(done, profile);
}

static struct profile *open_file(const char *path, unsigned wants, struct failure *failure)
{
    struct profile *profile = profile_create(path);
    struct stream stream = {0};
    const struct buffer *bytes = &stream.bytes;
    bool done = file_read(path, size_min(STREAM_LIMIT, HEAP_FILE_LIMIT), &stream.bytes, failure);
    if (done && stream_detect(bytes->data, bytes->size))
        done =
            stream_index(&stream, path, failure) && decode_stream(profile, &stream, wants, failure);
    else if (done && (wants & SOURCE_ERROR_LOG) && !heap_file_detect(bytes->data, bytes->size))
        done = error_log_read(profile, bytes->data, bytes->size, failure);
    else if (done)
        done = heap_file_read(profile, bytes->data, bytes->size, failure);
    profile->process.is_recording = done && wants & SOURCE_LIMIT && file_is_locked(path);
    if (done && profile->statistics)
        timeline_settle(profile, &profile->statistics->stream);
    stream_release(&stream);
    return keep_if(done, profile);
}

static bool starts_like_profile(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char start[PEEK_SIZE];
    size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    return stream_detect(start, size) || heap_file_detect(start, size);
}

bool source_is_file(const char *source)
{
    struct stat status;
    return strchr(source, '/') ||
           (stat(source, &status) == 0 && S_ISREG(status.st_mode) && starts_like_profile(source));
}

struct profile *source_open(const char *source, unsigned wants, struct failure *failure)
{
    struct stat status;
    bool exists = stat(source, &status) == 0;
    if (source_is_file(source))
        return open_file(source, wants, failure);
    struct target target;
    enum target_lookup lookup = target_find(source, &target, failure);
    if (lookup == LOOKUP_FOUND)
        return source_open_target(&target, wants, failure);
    if (lookup == LOOKUP_NONE && exists)
        return open_file(source, wants, failure);
    if (lookup == LOOKUP_NONE)
        fail(failure,
             "no such process or file: %s\nTo list the processes on tallymalloc: tally ps%s",
             source, targets_hidden_hint());
    return NULL;
}
