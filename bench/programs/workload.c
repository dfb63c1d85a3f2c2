/* The parts of workload.h that are on no measured path. */
#include "bench/programs/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Below the size of a huge page, so that a stack costs only the pages that it uses. */
#define STACK_BYTES (256 * KIB)

void fail(const char *what)
{
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, what);
    _exit(EXIT_FAILURE);
}

uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Uses no stdio stream: an allocation here could set off a purge and change the answer. */
size_t status_bytes(const char *field)
{
    char text[8 * KIB] = "";
    int file = open("/proc/self/status", O_RDONLY);
    if (file < 0 || read(file, text, sizeof text - 1) <= 0)
        fail("cannot read /proc/self/status");
    close(file);
    const char *line = strstr(text, field);
    if (!line)
        fail("/proc/self/status lacks a field");
    return strtoul(line + strlen(field), NULL, 10) * KIB;
}

void *scratch_map(size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED)
        fail("cannot map scratch memory");
    return memory;
}

pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&thread, &attributes, function, argument) != 0)
        fail("cannot start a thread; see ulimit -u");
    pthread_attr_destroy(&attributes);
    return thread;
}
