/* Output files that appear whole or not at all. */
#include "prof/tally/cli/base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot_write(const struct output *output, int error, struct failure *failure)
{
    return fail(failure, "cannot write %s: %s.", output->path, strerror(error));
}

/* Closes the stream and removes what was written. */
static void abandon(struct output *output)
{
    if (output->stream != NULL && output->stream != stdout)
        fclose(output->stream);
    if (output->temporary != NULL)
        unlink(output->temporary);
    free(output->temporary);
}

static bool is_standard_output(const struct stat *status)
{
    struct stat standard;
    return fstat(STDOUT_FILENO, &standard) == 0 && standard.st_dev == status->st_dev &&
           standard.st_ino == status->st_ino;
}

static bool attach(struct output *output, int descriptor, struct failure *failure)
{
    output->stream = fdopen(descriptor, "w");
    if (output->stream != NULL)
        return true;
    cannot_write(output, errno, failure);
    close(descriptor);
    abandon(output);
    return false;
}

/* For a path that is there and is not a regular file. What was opened is checked, not the path, so
 * that it cannot be swapped in between. */
static bool open_in_place(struct output *output, struct failure *failure)
{
    struct stat status;
    if (stat(output->path, &status) == 0 && is_standard_output(&status)) {
        output->stream = stdout;
        return true;
    }
    int descriptor = open(output->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0 && errno != ENOENT)
        return cannot_write(output, errno, failure);
    if (descriptor >= 0 && fstat(descriptor, &status) == 0 &&
        (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode)))
        return attach(output, descriptor, failure);
    if (descriptor >= 0)
        close(descriptor);
    return fail(failure, "%s is a symbolic link or a disk, and is left alone. Name a file itself.",
                output->path);
}

/* `old` is the file that will be replaced, whose permissions are kept, or NULL. */
static bool open_beside(struct output *output, const struct stat *old, struct failure *failure)
{
    const char *slash = strrchr(output->path, '/');
    int folder_length = slash != NULL ? (int)(slash - output->path) + 1 : 0;
    char *temporary = string_format("%.*s.tally-XXXXXX", folder_length, output->path);
    int descriptor = mkostemp(temporary, O_CLOEXEC);
    if (descriptor < 0) {
        cannot_write(output, errno, failure);
        free(temporary);
        return false;
    }
    output->temporary = temporary;
    mode_t mask = umask(0);
    umask(mask);
    fchmod(descriptor, DEFFILEMODE & (old != NULL ? old->st_mode : ~mask));
    return attach(output, descriptor, failure);
}

bool output_open(struct output *output, const char *path, struct failure *failure)
{
    if (path == NULL || strcmp(path, "-") == 0) {
        *output = (struct output){.stream = stdout, .path = "to standard output"};
        return true;
    }
    *output = (struct output){.path = path};
    struct stat status;
    if (lstat(path, &status) != 0)
        return open_beside(output, NULL, failure);
    if (!S_ISREG(status.st_mode))
        return open_in_place(output, failure);
    return open_beside(output, status.st_uid == geteuid() ? &status : NULL, failure);
}

bool output_commit(struct output *output, struct failure *failure)
{
    bool written = fflush(output->stream) == 0 && !ferror(output->stream);
    if (written && output->stream != stdout) {
        written = fclose(output->stream) == 0;
        output->stream = NULL;
    }
    if (written && output->temporary != NULL)
        written = rename(output->temporary, output->path) == 0;
    if (!written) {
        cannot_write(output, errno, failure);
        abandon(output);
        return false;
    }
    free(output->temporary);
    return true;
}

bool output_profile(const char *path, profile_writer *writer, struct profile *profile,
                    const struct write_options *options, struct failure *failure)
{
    struct output output;
    if (!output_open(&output, path, failure))
        return false;
    if (writer(profile, options, output.stream, failure))
        return output_commit(&output, failure);
    abandon(&output);
    return false;
}
