/* For a test's own os_call: makes the call, by the same conventions. */
#pragma once

#include <errno.h>
#include <unistd.h>

static inline long real_call(long number, long a, long b, long c, long d, long e, long f)
{
    int saved = errno;
    long result = syscall(number, a, b, c, d, e, f);
    result = result == -1 ? -errno : result;
    errno = saved;
    return result;
}
