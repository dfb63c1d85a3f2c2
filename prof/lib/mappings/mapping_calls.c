/* mmap and its kin, as the program calls them. Each passes the call on, with no lock held, and
 * reports what it changed. Results and errno are libc's. */
#include "prof/lib/mappings/mapping_changes.h"

#include "alloc/base/descriptors.h"
#include "alloc/base/os.h"
#include "prof/format/keyed.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/types.h>

/* Newer than some headers. */
#define REMAP_DONT_UNMAP 4
#define HUGE_SIZE_SHIFT 26
#define HUGE_SIZE_MASK 63
/* The default huge page nearly everywhere, for when /proc cannot say. */
#define USUAL_HUGE_PAGE (2 * MIB)
#define ERROR_NUMBER_MAX 4095

/* The definitions that ours hide: libc's, or another preload's. Until the constructor has found
 * them, and in a static program, calls go straight to the kernel. */
static struct {
    void *(*mmap)(void *, size_t, int, int, int, off_t);
    int (*munmap)(void *, size_t);
    void *(*mremap)(void *, size_t, size_t, int, ...);
    int (*mprotect)(void *, size_t, int);
    void *(*shmat)(int, const void *, int);
    int (*shmdt)(const void *);
} next;

#define PASS_ON(name, ...) \
    (LOAD(next.name) ? (long)next.name(__VA_ARGS__) : libc_result(OS_CALL(SYS_##name, __VA_ARGS__)))

static long libc_result(long result)
{
    if (result >= 0 || result < -ERROR_NUMBER_MAX)
        return result;
    errno = (int)-result;
    return -1;
}

static NOINLINE size_t read_default_huge_page(void)
{
    char text[4 * KIB];
    descriptors_read_file("/proc/meminfo", text, sizeof text);
    size_t kib = keyed_number(text, "Hugepagesize:");
    return kib ? kib * KIB : USUAL_HUGE_PAGE;
}

static size_t page_size_for(int flags)
{
    static size_t default_huge_page;
    if (!(flags & MAP_HUGETLB))
        return os_page_size;
    unsigned shift = (unsigned)flags >> HUGE_SIZE_SHIFT & HUGE_SIZE_MASK;
    if (shift != 0)
        return (size_t)1 << shift;
    if (LOAD(default_huge_page) == 0)
        STORE(default_huge_page, read_default_huge_page());
    return LOAD(default_huge_page);
}

static unsigned access_flag(int protection)
{
    return protection & (PROT_READ | PROT_WRITE | PROT_EXEC) ? MAPPED_ACCESSIBLE : 0;
}

static void report_map(long start, size_t size, unsigned flags, const void *caller)
{
    mappings_report(&(struct mapping_change){.kind = CHANGE_MAP,
                                             .ticket = mappings_ticket(),
                                             .start = (uintptr_t)start,
                                             .size = round_up(size, os_page_size),
                                             .flags = flags,
                                             .caller = caller});
}

static void report_range(enum change_kind kind, uint64_t ticket, const void *start, size_t size,
                         unsigned flags)
{
    mappings_report(&(struct mapping_change){.kind = kind,
                                             .ticket = ticket,
                                             .start = (uintptr_t)start,
                                             .size = round_up(size, os_page_size),
                                             .flags = flags});
}

EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int file, off_t offset)
{
    long start = PASS_ON(mmap, hint, size, protection, flags, file, offset);
    if (start != -1 && mappings_tracked()) {
        unsigned kind = (flags & MAP_ANONYMOUS ? 0 : MAPPED_FILE) |
                        (flags & MAP_SHARED ? MAPPED_SHARED : 0) |
                        (flags & MAP_HUGETLB ? MAPPED_HUGETLB : 0);
        report_map(start, round_up(size, page_size_for(flags)), kind | access_flag(protection),
                   __builtin_return_address(0));
    }
    return (void *)start;
}

EXPORT void *mmap64(void *hint, size_t size, int protection, int flags, int file, off64_t offset)
    __attribute__((alias("mmap")));

EXPORT int munmap(void *start, size_t size)
{
    uint64_t ticket = mappings_ticket();
    int result = (int)PASS_ON(munmap, start, size);
    if (result == 0 && mappings_tracked())
        report_range(CHANGE_UNMAP, ticket, start, size, 0);
    return result;
}

/* Like a realloc, it ends one mapping and makes another, which its caller owns. */
EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    void *wanted = flags & (MREMAP_FIXED | REMAP_DONT_UNMAP) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);

    unsigned kind = 0;
    bool tracked = mappings_tracked();
    bool known = tracked && mappings_flags_at((uintptr_t)old, &kind);
    uint64_t ticket = mappings_ticket();
    long start = PASS_ON(mremap, old, old_size, size, flags, wanted);
    if (start == -1 || !tracked)
        return (void *)start;

    size_t page_size = page_size_for(kind & MAPPED_HUGETLB ? MAP_HUGETLB : 0);
    if (!(flags & REMAP_DONT_UNMAP))
        report_range(CHANGE_UNMAP, ticket, old, round_up(old_size, page_size), 0);
    if (known)
        report_map(start, round_up(size, page_size), kind, __builtin_return_address(0));
    else
        report_range(CHANGE_UNMAP, mappings_ticket(), (void *)start, size, 0);
    return (void *)start;
}

/* How much of a range lies before its first unmapped page. msync fails on such a page and, when
 * asynchronous, does nothing else. */
static size_t mapped_prefix(void *start, size_t size)
{
    size_t pages = 0;
    for (size_t step = (size_t)1 << log2_floor(size / os_page_size + 1); step > 0; step /= 2) {
        if (OS_CALL(SYS_msync, start, (pages + step) * os_page_size, MS_ASYNC) == 0)
            pages += step;
    }
    return pages * os_page_size;
}

EXPORT int mprotect(void *start, size_t size, int protection)
{
    uint64_t ticket = mappings_ticket();
    int result = (int)PASS_ON(mprotect, start, size, protection);
    if ((result != 0 && errno != ENOMEM) || !mappings_tracked())
        return result;
    /* At a hole the kernel fails, and keeps what it has changed so far. */
    size_t changed = result == 0 ? size : mapped_prefix(start, size);
    if (result == 0 || (changed < size && size < UINTPTR_MAX - (uintptr_t)start - os_page_size))
        report_range(CHANGE_PROTECT, ticket, start, changed, access_flag(protection));
    return result;
}

EXPORT void *shmat(int id, const void *hint, int flags)
{
    long start = PASS_ON(shmat, id, hint, flags);
    struct shmid_ds segment;
    if (start != -1 && mappings_tracked() && OS_CALL(SYS_shmctl, id, IPC_STAT, &segment) == 0)
        report_map(start, segment.shm_segsz, MAPPED_ACCESSIBLE | MAPPED_SHARED | MAPPED_SYSV,
                   __builtin_return_address(0));
    return (void *)start;
}

EXPORT int shmdt(const void *start)
{
    uint64_t ticket = mappings_ticket();
    int result = (int)PASS_ON(shmdt, start);
    if (result == 0 && mappings_tracked())
        report_range(CHANGE_DETACH, ticket, start, 0, 0);
    return result;
}

void mappings_construct(void)
{
    int saved = errno;
    STORE(next.mmap, dlsym(RTLD_NEXT, "mmap"));
    STORE(next.munmap, dlsym(RTLD_NEXT, "munmap"));
    STORE(next.mremap, dlsym(RTLD_NEXT, "mremap"));
    STORE(next.mprotect, dlsym(RTLD_NEXT, "mprotect"));
    STORE(next.shmat, dlsym(RTLD_NEXT, "shmat"));
    STORE(next.shmdt, dlsym(RTLD_NEXT, "shmdt"));
    /* The program must not see a failure here in errno or dlerror. */
    if (!next.mmap)
        dlerror();
    errno = saved;
}
