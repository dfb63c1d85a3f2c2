/* Reads a whole file into memory, where every parser works. */
#pragma once

#include "prof/report/failure.h"

/* Appends the contents of `path`, which may be a pipe or a file in /proc, to `contents`.
 * Fails, naming the file, if it cannot be read or holds more than `limit` bytes. */
bool file_read(const char *path, size_t limit, struct buffer *contents, struct failure *failure);
