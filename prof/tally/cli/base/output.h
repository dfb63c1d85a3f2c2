/* Output files that appear whole or not at all. A regular file is written beside its place and
 * renamed into it, so a failure leaves the old one as it was. A device or a pipe is written to
 * directly. A symbolic link to a regular file is refused, as root often writes into /tmp. */
#pragma once

#include "prof/tally/write/writers.h"

struct output {
    FILE *stream;
    const char *path;
    char *temporary; /* NULL if `stream` is the destination itself */
};

/* Opens `path`; NULL or "-" is standard output. */
bool output_open(struct output *output, const char *path, struct failure *failure);

/* Closes the stream and puts the file in place. Fails if any write did. */
bool output_commit(struct output *output, struct failure *failure);

/* Opens `path`, has `writer` fill it, and puts it in place. */
bool output_profile(const char *path, profile_writer *writer, struct profile *profile,
                    const struct write_options *options, struct failure *failure);
