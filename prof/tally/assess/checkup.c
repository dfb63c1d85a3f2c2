/* What all checks share. See checkup.h. */
#include "prof/tally/assess/checkup.h"

#include "prof/tally/base/file.h"
#include "prof/tally/model/knowledge.h"
#include "prof/tally/read/client.h"
#include "prof/tally/read/source.h"
#include "prof/tally/symbols/names.h"

#include <stdlib.h>
#include <string.h>

#define SMALL_FILE_LIMIT MIB

bool checkup_start(struct checkup *checkup, const struct target *target, struct failure *failure)
{
    *checkup = (struct checkup){.target = *target};
    checkup->status = checkup_read_proc(checkup, "status");
    struct profile *profile = checkup->profile = source_open_target(
        target, ASSESSMENT_WANTS | SOURCE_AUDIT | SOURCE_TRACKING, &checkup->silence);
    if (!profile) {
        profile = profile_create(checkup->target.label);
        profile->process = (struct process){.pid = target->pid,
                                            .live = true,
                                            .name = checkup->target.name,
                                            .swap = keyed_number(checkup->status, "VmSwap:") * KIB};
        source_measure(profile, target);
    }
    checkup->first_hint = profile->caveats.count;
    names_resolve(profile, &(struct name_options){.error_lines = true});
    checkup->end_of_hints = profile->caveats.count;
    knowledge->settle_tracking(profile);
    checkup->assessment = assess(profile, NULL);
    checkup->explanation = checkup->profile ? checkup->assessment->explanation : NULL;
    /* A process that is ending has no mappings either, but then it cannot be measured. */
    return checkup->profile || !profile->room || *checkup_read_proc(checkup, "maps") ||
           target_fail_forbidden(target, failure);
}

void checkup_release(struct checkup *checkup)
{
    profile_destroy(checkup->assessment->profile);
    pool_release(&checkup->pool);
}

/* Releases `text`. */
static char *keep(struct checkup *checkup, struct buffer *text)
{
    char *copy = pool_copy(&checkup->pool, text->data, text->size);
    free(text->data);
    return copy;
}

const char *checkup_ask(struct checkup *checkup, const char *name)
{
    struct buffer value = {0};
    struct failure ignored;
    client_get(&checkup->target, name, &value, &ignored);
    return keep(checkup, &value);
}

bool checkup_says(struct checkup *checkup, const char *name, const char *value)
{
    return strcmp(checkup_ask(checkup, name), value) == 0;
}

char *checkup_read(struct checkup *checkup, const char *path)
{
    struct buffer text = {0};
    struct failure ignored;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        file_read(path, SMALL_FILE_LIMIT, &text, &ignored);
    return keep(checkup, &text);
}

char *checkup_read_proc(struct checkup *checkup, const char *name)
{
    struct buffer text = {0};
    target_file(&checkup->target, name, &text);
    return keep(checkup, &text);
}

const char *checkup_value(struct checkup *checkup, const struct target *process, const char *file,
                          const char *name)
{
    struct buffer all = {0};
    target_file(process, file, &all);
    const char *value = NULL;
    size_t length = strlen(name);
    for (size_t at = 0; at < all.size; at += strlen(all.data + at) + 1) {
        if (strncmp(all.data + at, name, length) == 0 && all.data[at + length] == '=')
            value = pool_format(&checkup->pool, "%s", all.data + at + length + 1);
    }
    free(all.data);
    return value;
}

const char *checkup_path(struct checkup *checkup, const char *path)
{
    if (target_is_hidden(&checkup->target)) /* a sidecar has the same image and volumes */
        return path;
    return pool_format(&checkup->pool, "/proc/%d/%s%s", checkup->target.thread,
                       *path == '/' ? "root" : "cwd/", path);
}
