/* Switches prof.active every 20 ms from inside a server, and logs what each window cost.
 *
 * Windows come in shuffled sets of four, numbered 0 to 3, and the profiler is on in the odd ones.
 * A line of the file named by BENCH_WINDOWS describes one set: the monotonic time of its start,
 * then the process's CPU time and the transactions of each window in the order of their numbers.
 * Times are in nanoseconds. BENCH_COUNTERS names the file that driver/load.py describes. */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench/programs/mallctl.h"
#include "bench/programs/workload.h"

enum {
    WINDOW_NS = 20 * 1000 * 1000,
    SET_WINDOWS = 4,
    COUNTER_ROW = 512,
};

struct reading {
    double cpu_ns, transactions;
};

static mallctl_function *control;
static const volatile double *counters;
static size_t counter_rows;
static int log_file;

static struct reading read_totals(void)
{
    struct reading totals = {(double)clock_ns(CLOCK_PROCESS_CPUTIME_ID), 0};
    for (size_t row = 1; row < counter_rows; row++)
        totals.transactions += counters[row * COUNTER_ROW];
    return totals;
}

static struct reading run_window(bool active)
{
    if (control("prof.active", NULL, NULL, &active, sizeof active) != 0)
        fail("mallctl refused to set prof.active");
    struct reading before = read_totals();
    nanosleep(&(struct timespec){.tv_nsec = WINDOW_NS}, NULL);
    struct reading after = read_totals();
    return (struct reading){after.cpu_ns - before.cpu_ns, after.transactions - before.transactions};
}

static void run_set(uint64_t *random)
{
    size_t order[SET_WINDOWS] = {0};
    for (size_t i = 0; i < SET_WINDOWS; i++) {
        size_t place = random_below(random, i + 1);
        order[i] = order[place];
        order[place] = i;
    }
    struct reading windows[SET_WINDOWS] = {0};
    double started = (double)clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < SET_WINDOWS; i++)
        windows[order[i]] = run_window(order[i] % 2);
    dprintf(log_file, "%.0f", started);
    for (size_t i = 0; i < SET_WINDOWS; i++)
        dprintf(log_file, " %.0f %.3f", windows[i].cpu_ns, windows[i].transactions);
    dprintf(log_file, "\n");
}

static void *keep_switching(void *unused)
{
    for (uint64_t random = 0;;)
        run_set(&random);
    return unused;
}

static int open_named_by(const char *variable, int flags)
{
    const char *path = getenv(variable);
    int file = path ? open(path, flags | O_CLOEXEC) : -1;
    if (file < 0)
        fail("cannot open the files in BENCH_COUNTERS and BENCH_WINDOWS");
    return file;
}

__attribute__((constructor)) static void start_switching(void)
{
    int file = open_named_by("BENCH_COUNTERS", O_RDONLY);
    size_t size = lseek(file, 0, SEEK_END);
    counters = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    counter_rows = size / sizeof(double) / COUNTER_ROW;
    close(file);
    log_file = open_named_by("BENCH_WINDOWS", O_WRONLY | O_APPEND);
    control = find_mallctl();
    if (!control || counters == MAP_FAILED)
        fail("switching needs mallctl and the counters");

    /* The server expects its signals on a thread of its own. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_detach(start_thread(keep_switching, NULL));
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}
