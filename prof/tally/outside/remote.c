/* See remote.h. */
#include "prof/tally/outside/remote.h"

#include "prof/tally/base/times.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)
/* Progress is told after this much, or after this long. */
#define PROGRESS_BYTES (10240 * MIB)
#define PROGRESS_MS 5000
/* A query that waits for our CPU gets it at the next rest, and not milliseconds later. A low
 * priority would do that too, but could keep us off the CPU while we hold the lock of the process's
 * map. */
#define FINDS_PER_REST 4

static void tell_progress(struct remote *remote)
{
    int64_t now = steady_ms();
    if (remote->done - remote->told < PROGRESS_BYTES && now - remote->told_ms < PROGRESS_MS)
        return;
    remote->told = remote->done;
    remote->told_ms = now;
    remote->progress(remote->done, size_max(remote->target->rss, remote->done));
}

static void find(struct page_source *source, uint64_t address, size_t pages, bool is_file,
                 bool *resident)
{
    struct remote *remote = (struct remote *)source;
    if (++remote->finds % FINDS_PER_REST == 0)
        usleep(1);
    uint64_t entries[WINDOW_PAGES_MOST];
    uint64_t wanted = is_file ? PAGEMAP_PRESENT : PAGEMAP_PRESENT | PAGEMAP_EXCLUSIVE;
    ssize_t size = pread(remote->pagemap, entries, pages * sizeof *entries,
                         (off_t)(address / source->page_size * sizeof *entries));
    size_t known = size > 0 ? (size_t)size / sizeof *entries : 0;
    for (size_t i = 0; i < pages; i++)
        resident[i] = i < known && (entries[i] & wanted) == wanted;
    /* A look at one page is a look ahead. */
    for (size_t i = 0; pages > 1 && i < pages; i++, address += source->page_size) {
        remote->done += resident[i] && address >= remote->seen_to ? source->page_size : 0;
        remote->seen_to = size_max(remote->seen_to, address + source->page_size);
    }
    if (remote->progress)
        tell_progress(remote);
}

static size_t copy(struct page_source *source, uint64_t address, size_t pages,
                   const size_t *lengths, uint8_t *bytes)
{
    struct iovec ours[WINDOW_PAGES_MOST], theirs[WINDOW_PAGES_MOST];
    size_t count = 0;
    for (size_t i = 0; i < pages; i++) {
        size_t offset = i * source->page_size;
        if (!lengths[i])
            continue;
        if (!count || lengths[i - 1] != source->page_size) {
            ours[count] = (struct iovec){bytes + offset, 0};
            theirs[count++] = (struct iovec){(void *)(uintptr_t)(address + offset), 0};
        }
        theirs[count - 1].iov_len = ours[count - 1].iov_len += lengths[i];
    }
    pid_t thread = ((struct remote *)source)->target->thread;
    ssize_t size = count ? process_vm_readv(thread, ours, count, theirs, count, 0) : 0;
    size_t left = size > 0 ? (size_t)size : 0, copied = 0;
    while (copied < pages && lengths[copied] <= left)
        left -= lengths[copied++];
    return copied;
}

/* The kernel checks the right before it looks at the address, at which nothing is ever mapped. */
static bool may_copy(const struct target *target)
{
    char byte;
    struct iovec ours = {&byte, 1}, theirs = {NULL, 1};
    return process_vm_readv(target->thread, &ours, 1, &theirs, 1, 0) >= 0 || errno == EFAULT;
}

bool remote_open(struct remote *remote, const struct target *target, progress_hook *progress)
{
    char *path = string_format("/proc/%d/pagemap", target->thread);
    *remote = (struct remote){
        .source = {(size_t)sysconf(_SC_PAGESIZE), find, may_copy(target) ? copy : NULL},
        .target = target,
        .pagemap = open(path, O_RDONLY | O_CLOEXEC),
        .progress = progress,
        .told_ms = steady_ms(),
    };
    free(path);
    return remote->pagemap >= 0;
}

void remote_close(struct remote *remote)
{
    if (remote->pagemap >= 0)
        close(remote->pagemap);
}
