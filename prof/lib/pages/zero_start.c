/* See zero_start.h. */
#include "prof/lib/pages/zero_start.h"

#include "alloc/base/descriptors.h"
#include "alloc/heap/background.h"
#include "alloc/pages/metadata.h"
#include "alloc/stats/residency.h"
#include "prof/lib/limit/gauge.h"
#include "prof/lib/pages/zero_marks.h"
#include "prof/lib/unwind/peek.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

/* A sweep is due after so many page faults. That bounds the zeros that wait for one. */
#define SWEEP_FAULTS 1024
/* MADV_POPULATE_READ saves a fault for each page that is read. Kernels before 5.14 refuse it. */
#define POPULATE_READ 22
#define POPULATE_PAGES_LEAST 8
/* Until its mark is set, such a page looks resident to an audit. So few are mapped at a time. */
#define POPULATE_PAGES_MOST 128
/* A server has 20 KiB of these lines as it starts. With more than fit, there is no sweep. */
#define MAPS_SIZE (64 * KIB)
/* The size of the table of descriptors, each of which costs a call. */
#define DESCRIPTORS_MOST 1024

static bool (*server_is_starting)(void);
static bool has_had_company;
static long swept_at_faults;

void zero_start_begin(bool (*is_starting)(void))
{
    server_is_starting = is_starting;
    background_hold_back(zero_start_is_on);
}

bool zero_start_is_on(void)
{
    bool (*is_starting)(void) = LOAD(server_is_starting);
    if (!is_starting || is_starting())
        return is_starting != NULL;
    STORE(server_is_starting, NULL);
    return false;
}

/* Native I/O requests need a ring, which shows among the mappings, as do those of io_uring. */
static bool may_have_rings(void)
{
    char *maps = metadata_alloc(MAPS_SIZE);
    long size = maps ? descriptors_read("/proc/thread-self/maps", maps, MAPS_SIZE - 1) : -ENOMEM;
    bool may =
        size < 0 || size == MAPS_SIZE - 1 || strstr(maps, "[aio]") || strstr(maps, "anon_inode:");
    metadata_free(maps, MAPS_SIZE);
    return may;
}

/* Files, pipes, sockets and terminals write to memory only during a call, or through a ring. */
static bool is_plain(const char *target)
{
    static const char *const plain[] = {"pipe:",    "socket:",      "/dev/null", "/dev/pts/",
                                        "/dev/tty", "/dev/console", "/dev/shm/", "/dev/urandom"};
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        if (starts_with(target, plain[i]))
            return true;
    return starts_with(target, "/") && !starts_with(target, "/dev/");
}

static bool has_only_plain_descriptors(uint64_t count)
{
    for (unsigned number = 0; number < count && count <= DESCRIPTORS_MOST; number++) {
        /* Most are closed, and a path in /proc takes far longer to say so. */
        if (OS_CALL(SYS_fcntl, number, F_GETFD) == -EBADF)
            continue;
        char path[40], target[16] = "";
        struct text text = text_fixed(path, sizeof path);
        text_format(&text, "/proc/thread-self/fd/%u", number);
        OS_CALL(SYS_readlinkat, AT_FDCWD, path, target, sizeof target - 1);
        if (!is_plain(target))
            return false;
    }
    return count && count <= DESCRIPTORS_MOST;
}

/* Whether nothing but the caller can write to our memory: no thread, ours included, no process that
 * shares it, and no device. Only the caller could change that.
 *
 * The call of unshare changes nothing, and fails if any other task has our memory. There is no
 * other way to ask that, so under a seccomp filter nothing is swept. */
static bool is_alone(void)
{
    char status[GAUGE_STATUS_SIZE];
    return OS_CALL_UNFILTERED(SYS_unshare, CLONE_VM) == 0 &&
           descriptors_read_file("/proc/thread-self/status", status, sizeof status) &&
           keyed_number(status, "Threads:") == 1 && !keyed_number(status, "VmPin:") &&
           !keyed_number(status, "VmLck:") &&
           has_only_plain_descriptors(keyed_number(status, "FDSize:")) && !may_have_rings();
}

/* Those that only map the shared page are purged too, so that no later sweep reads them again. */
static void sweep_piece(struct range range)
{
    struct zero_spot *spot = zero_spot_at(range.start);
    uint64_t resident[HUGE_PAGE_PARTS / 64] = {0};
    if (!spot || !spot->has_shared || !residency_measure(range.start, range_size(range), resident))
        return;
    uintptr_t run = range.start; /* the pages from here up to `page` are to be purged */
    for (uintptr_t page = range.start; page <= range.end; page += os_page_size) {
        uint8_t *marks = &spot->marks[spot_page(page)];
        if (page < range.end && *marks & MARK_DROPPED &&
            bit_is_set(resident, (page - range.start) >> os_page_shift)) {
            if (peek_readable(page, page + 1) && zero_bytes((const void *)page, os_page_size)) {
                *marks |= MARK_EMPTIED;
                continue;
            }
            *marks = 0;
        }
        if (run < page)
            os_purge((void *)run, page - run);
        run = page + os_page_size;
    }
}

/* A signal handler could write to a page or make a thread, so signals are blocked first. */
static NOINLINE void sweep_if_alone(void)
{
    sigset_t all, before;
    sigfillset(&all);
    if (pthread_sigmask(SIG_SETMASK, &all, &before) != 0)
        return;
    if (is_alone()) {
        struct piece piece;
        for (uintptr_t from = 0; spots_hold(from, &piece) == HOLD_TAKEN; from = piece.range.end) {
            sweep_piece(piece.range);
            spots_release(&piece);
        }
    } else {
        STORE(has_had_company, true);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void sweep_if_due(void)
{
    struct rusage usage = {0};
    if (LOAD(has_had_company) || OS_CALL(SYS_getrusage, RUSAGE_SELF, &usage) != 0 ||
        (unsigned long)(usage.ru_minflt - LOAD(swept_at_faults)) < SWEEP_FAULTS)
        return;
    STORE(swept_at_faults, usage.ru_minflt);
    sweep_if_alone();
}

/* Returns the end of the pages that it has dealt with. */
static char *map_ahead(char *page, const char *end)
{
    size_t count = size_min((size_t)(end - page) >> os_page_shift, POPULATE_PAGES_MOST);
    if (count >= POPULATE_PAGES_LEAST)
        OS_CALL(SYS_madvise, page, count << os_page_shift, POPULATE_READ);
    return page + (count << os_page_shift);
}

/* Under a lock the caller is the library itself, or a signal handler that has interrupted it. */
void zero_start_fill(char *start, size_t size, void *(*fill)(void *, int, size_t))
{
    char *end = start + size, *done = start;
    if (!lock_depth && spots_is_heap((uintptr_t)start)) {
        char *page = (char *)round_up((uintptr_t)start, os_page_size);
        char *mapped = page;
        for (struct zero_spot *spot; page + os_page_size <= end; page += os_page_size) {
            mapped = page < mapped ? mapped : map_ahead(page, end);
            if (!zero_bytes(page, os_page_size) || !(spot = zero_spot_at((uintptr_t)page)))
                continue;
            zero_mark(spot, (uintptr_t)page, MARK_SHARED | MARK_DROPPED);
            fill(done, 0, (size_t)(page - done));
            done = page + os_page_size;
        }
        sweep_if_due();
    }
    fill(done, 0, (size_t)(end - done));
}
