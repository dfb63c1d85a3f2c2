/* Reads the text profiles of jemalloc (heap_v2, also symbolized) and of gperftools. */
#pragma once

#include "prof/tally/model/profile.h"

/* A million stacks of 30 frames take half of this. No larger file is read. */
#define HEAP_FILE_LIMIT GIB

/* Starts a line that may follow a mapping, to give its build id. Other readers skip it. */
#define HEAP_FILE_BUILD_ID "build-id:"
/* Starts a line that may follow a stack's figures, with the standard errors of its live and total
 * bytes, in a file whose figures are already unbiased. Other readers skip it too. */
#define HEAP_FILE_ERRORS "standard-errors:"

/* Whether a file that starts with these bytes is meant to be a heap file. */
bool heap_file_detect(const void *data, size_t size);

/* Fills an empty profile from the `size` bytes of a file, undoing its sampling. On failure, which
 * names `profile->source` and the line, the profile is only good for profile_destroy(). */
bool heap_file_read(struct profile *profile, const void *data, size_t size,
                    struct failure *failure);
