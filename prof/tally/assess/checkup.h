/* The checks that only `tally doctor` makes, since they look at the running process and its host.
 * They add their findings to the assessment. None changes anything. */
#pragma once

#include "prof/tally/assess/assessment.h"

struct checkup {
    struct target target;
    const char *status; /* the text of /proc/PID/status */

    /* NULL unless the process answered. */
    struct profile *profile;
    const struct explanation *explanation;
    struct failure silence;          /* why it did not */
    size_t first_hint, end_of_hints; /* the profile's caveats that are about symbols */

    /* Of an empty profile with a measured limit, if the process did not answer. */
    struct assessment *assessment;

    struct pool pool;
};

/* Asks the process what the checks need. Fails only if we may not look at it. Release the checkup
 * in either case. */
bool checkup_start(struct checkup *checkup, const struct target *target, struct failure *failure);
void checkup_release(struct checkup *checkup);

/* Each adds its findings. */
void check_loading(struct checkup *checkup);
void check_library(struct checkup *checkup);
void check_pages(struct checkup *checkup);
void check_limits(struct checkup *checkup);

#define checkup_find(checkup, ...) finding_add((checkup)->assessment, __VA_ARGS__)
#define checkup_advise(checkup, ...) finding_action((checkup)->assessment, __VA_ARGS__)

/* The value of a control name; "" if the process has stopped answering or does not know it. */
const char *checkup_ask(struct checkup *checkup, const char *name);
bool checkup_says(struct checkup *checkup, const char *name, const char *value);

/* The text of a small file, or of /proc/PID/`name`, to cut up; "" if it cannot be read. */
char *checkup_read(struct checkup *checkup, const char *path);
char *checkup_read_proc(struct checkup *checkup, const char *name);

/* The value of the last `name`=VALUE in a process's "environ" or "cmdline", or NULL. */
const char *checkup_value(struct checkup *checkup, const struct target *process, const char *file,
                          const char *name);

/* Turns a path as the process sees it, absolute or relative, into one that we can open. */
const char *checkup_path(struct checkup *checkup, const char *path);
