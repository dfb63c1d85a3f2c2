/* The table of mappings, against a model and against the kernel. */
#include "alloc/base/os.h"
#include "prof/lib/mappings/mappings.h"
#include "prof/lib/unwind/modules.h"
#include "tests/support/check.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define PAGE os_page_size
#define MODEL_PAGES 200
#define MODEL_STEPS 10000
#define THREADS 4

static char *early;
/* The return address of the last call to map_here. */
static __thread uintptr_t last_site;

static NOINLINE char *map_here(void *hint, size_t size, int protection, int flags)
{
    last_site = (uintptr_t)__builtin_return_address(0);
    char *start = mmap(hint, size, protection, flags, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

struct search {
    uintptr_t address, site;
    struct mapping found;
};

static bool match(const struct mapping *mapping, void *context)
{
    struct search *search = context;
    if (search->address - mapping->start < mapping->size) {
        struct stack_trace trace = stack_trace(mapping->stack);
        CHECK(trace.kind == STACK_MMAP);
        search->found = *mapping;
        search->site = trace.depth > 1 ? trace.frames[1] : 0;
    }
    return mapping->start <= search->address;
}

static struct search search_at(const void *address)
{
    struct search search = {.address = (uintptr_t)address};
    mappings_walk(match, &search);
    return search;
}

static void check_piece(const char *start, size_t size, unsigned flags)
{
    struct mapping found = search_at(start).found;
    CHECK_THAT(found.start, ==, start);
    CHECK_THAT(found.size, ==, size);
    CHECK_THAT(found.flags, ==, flags);
}

static bool add_stack(const struct stack_view *view, void *sum)
{
    *(uint64_t *)sum += view->trace.kind == STACK_MMAP ? view->live.bytes : 0;
    return true;
}

static void check_totals(void)
{
    CHECK(mappings_check() && samples_check());
    uint64_t sum = 0;
    stacks_walk(add_stack, &sum);
    CHECK_THAT(sum, ==, mappings_usage().accessible_bytes);
}

/* Before any constructor, and before malloc. */
static void map_early(void)
{
    early = mmap(NULL, 1, READ_WRITE, ANONYMOUS, -1, 0);
    CHECK(munmap(early + 1, 1) == -1 && errno == EINVAL);
}

__attribute__((section(".preinit_array"), used)) static void (*const preinit)(void) = map_early;

static void *test_facts(void *unused)
{
    CHECK(pthread_setname_np(pthread_self(), "mapper") == 0);
    uint64_t before = os_now_ms();
    char *start = map_here(NULL, PAGE + 1, READ_WRITE, ANONYMOUS);
    struct search search = search_at(start);
    check_piece(start, 2 * PAGE, MAPPED_ACCESSIBLE);
    CHECK_THAT(search.site, ==, last_site);
    CHECK_THAT(search.found.thread_id, ==, os_thread_id());
    CHECK(strcmp(search.found.thread_name, "mapper") == 0);
    CHECK(search.found.born_ms >= before && search.found.born_ms <= os_now_ms());
    /* Another thread may map the same address at once. */
    CHECK(munmap(start, PAGE + 1) == 0);
    search = search_at(start + PAGE);
    CHECK(search.found.size == 0 || search.found.thread_id != os_thread_id());
    return unused;
}

static void test_kinds(void)
{
    check_piece(early, PAGE, MAPPED_ACCESSIBLE);
    check_piece(map_here(NULL, PAGE, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS), PAGE, MAPPED_SHARED);
    int file = memfd_create("mapped", 0);
    check_piece(mmap64(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0), PAGE,
                MAPPED_ACCESSIBLE | MAPPED_FILE);
    CHECK(close(file) == 0);

    /* Unreserved, so the machine needs no free huge pages. The next page shows the true size. */
    char *huge = map_here(NULL, 1, READ_WRITE, ANONYMOUS | MAP_HUGETLB | MAP_NORESERVE);
    size_t size = search_at(huge).found.size;
    check_piece(huge, size, MAPPED_ACCESSIBLE | MAPPED_HUGETLB);
    CHECK(msync(huge, size, MS_ASYNC) == 0 && munmap(huge, size / 2) == -1);
    CHECK(munmap(huge, size) == 0 && search_at(huge).found.size == 0);
}

static void test_errno(void)
{
    struct mappings_usage before = mappings_usage();
    CHECK(mmap(NULL, 0, READ_WRITE, ANONYMOUS, -1, 0) == MAP_FAILED && errno == EINVAL);
    CHECK(mmap(NULL, SIZE_MAX / 2, READ_WRITE, ANONYMOUS, -1, 0) == MAP_FAILED && errno == ENOMEM);
    CHECK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, -1, 0) == MAP_FAILED && errno == EBADF);
    CHECK(mprotect(early + 1, PAGE, PROT_NONE) == -1 && errno == EINVAL);
    CHECK(mprotect(early, SIZE_MAX - PAGE, PROT_NONE) == -1 && errno == ENOMEM);
    CHECK(mremap(early, PAGE, 0, 0) == MAP_FAILED && errno == EINVAL);
    CHECK(shmat(-1, NULL, 0) == MAP_FAILED && errno == EINVAL);
    CHECK(shmdt(early) == -1 && errno == EINVAL);
    errno = EDOM;
    char *start = map_here(NULL, PAGE, READ_WRITE, ANONYMOUS);
    CHECK(mprotect(start, PAGE, PROT_NONE) == 0 && munmap(start, PAGE) == 0 && errno == EDOM);
    struct mappings_usage after = mappings_usage();
    CHECK(memcmp(&before, &after, sizeof before) == 0);
}

static void test_reservation(void)
{
    size_t size = 64 * GIB, committed = 1000 * PAGE;
    char *start = map_here(NULL, size, PROT_NONE, ANONYMOUS | MAP_NORESERVE);
    struct mappings_usage before = mappings_usage();
    for (size_t done = 0; done < committed; done += PAGE)
        CHECK(mprotect(start + done, PAGE, READ_WRITE) == 0);
    check_piece(start, committed, MAPPED_ACCESSIBLE);
    check_piece(start + committed, size - committed, 0);
    CHECK_THAT(mappings_usage().accessible_bytes - before.accessible_bytes, ==, committed);
    CHECK(munmap(start, size) == 0);
}

static void test_remap(void)
{
    char *start = map_here(NULL, 8 * PAGE, READ_WRITE, ANONYMOUS);
    CHECK(mremap(start, 8 * PAGE, 4 * PAGE, 0) == start);
    check_piece(start, 4 * PAGE, MAPPED_ACCESSIBLE);
    char *moved = mremap(start + PAGE, PAGE, 100 * PAGE, MREMAP_MAYMOVE);
    check_piece(moved, 100 * PAGE, MAPPED_ACCESSIBLE);
    check_piece(start, PAGE, MAPPED_ACCESSIBLE);
    check_piece(start + 2 * PAGE, 2 * PAGE, MAPPED_ACCESSIBLE);
    CHECK(mremap(start, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved + PAGE) == moved + PAGE);
    check_piece(moved + PAGE, PAGE, MAPPED_ACCESSIBLE);
    CHECK_THAT(search_at(start).found.size, ==, 0);

    char *shared = map_here(NULL, PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS);
    check_piece(mremap(shared, 0, PAGE, MREMAP_MAYMOVE), PAGE, MAPPED_ACCESSIBLE | MAPPED_SHARED);
    check_piece(shared, PAGE, MAPPED_ACCESSIBLE | MAPPED_SHARED);
}

static void test_system_v(void)
{
    int id = shmget(IPC_PRIVATE, 4 * PAGE + 1, 0600);
    char *start = shmat(id, NULL, 0);
    CHECK(shmctl(id, IPC_RMID, NULL) == 0);
    check_piece(start, 5 * PAGE, MAPPED_ACCESSIBLE | MAPPED_SHARED | MAPPED_SYSV);
    /* Detaching removes what is left of the segment, and not what has replaced part of it. */
    map_here(start + PAGE, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED);
    CHECK(shmdt(start) == 0);
    CHECK(search_at(start).found.size == 0 && search_at(start + 4 * PAGE).found.size == 0);
    check_piece(start + PAGE, PAGE, MAPPED_ACCESSIBLE);
}

static struct page {
    uintptr_t site; /* 0 if it is not mapped */
    bool accessible;
} model[MODEL_PAGES], seen[MODEL_PAGES];

static bool fill_seen(const struct mapping *mapping, void *area)
{
    size_t first = (mapping->start - (uintptr_t)area) / PAGE;
    for (size_t i = first; i < MODEL_PAGES && i < first + mapping->size / PAGE; i++)
        seen[i] = (struct page){stack_trace(mapping->stack).frames[1],
                                mapping->flags & MAPPED_ACCESSIBLE};
    return true;
}

static void change_randomly(char *area, unsigned *seed)
{
    size_t first = rand_r(seed) % MODEL_PAGES;
    size_t count = size_min(1 + rand_r(seed) % 20, MODEL_PAGES - first);
    char *start = area + first * PAGE;
    size_t size = count * PAGE - rand_r(seed) % PAGE;
    int protection = rand_r(seed) % 2 ? READ_WRITE : PROT_NONE;
    int action = rand_r(seed) % 5;
    if (action == 0)
        CHECK(munmap(start, size) == 0);
    else if (action == 1)
        map_here(start, size, protection, ANONYMOUS | MAP_FIXED);
    else if (action == 2)
        map_here(start, count * PAGE, protection, ANONYMOUS | MAP_FIXED | MAP_NORESERVE);
    else
        mprotect(start, size, protection);
    for (struct page *page = model + first; page < model + first + count; page++) {
        if (action > 2 && !page->site)
            break;
        page->site = action == 0 ? 0 : action > 2 ? page->site : last_site;
        page->accessible = page->site && protection != PROT_NONE;
    }
}

/* In the middle of a far larger hole, so that nothing else is mapped in its gaps. */
static void test_model(void)
{
    char *hole = map_here(NULL, 64 * GIB, PROT_NONE, ANONYMOUS | MAP_NORESERVE);
    CHECK(munmap(hole, 64 * GIB) == 0);
    char *area = hole + 32 * GIB;
    unsigned seed = 1;
    int pipe_ends[2];
    CHECK(pipe(pipe_ends) == 0);
    for (int step = 0; step < MODEL_STEPS; step++) {
        change_randomly(area, &seed);
        memset(seen, 0, sizeof seen);
        mappings_walk(fill_seen, area);
        for (size_t i = 0; i < MODEL_PAGES; i++)
            CHECK(seen[i].site == model[i].site && seen[i].accessible == model[i].accessible);
        /* The kernel agrees with the model. */
        size_t i = rand_r(&seed) % MODEL_PAGES;
        CHECK_THAT(write(pipe_ends[1], area + i * PAGE, 1) == 1, ==, model[i].accessible);
        if (step % 100 == 0)
            check_totals();
    }
    CHECK(munmap(area, MODEL_PAGES * PAGE) == 0);
}

static void test_many(void)
{
    const size_t count = 100000;
    uint64_t before = mappings_usage().count;
    char *start = map_here(NULL, count * PAGE, PROT_NONE, ANONYMOUS);
    for (size_t i = 0; i < count; i++)
        map_here(start + i * PAGE, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED);
    CHECK_THAT(mappings_usage().count - before, ==, count);
    check_piece(start + (count - 1) * PAGE, PAGE, MAPPED_ACCESSIBLE);
    check_totals();
    CHECK(munmap(start, count * PAGE) == 0);
    CHECK_THAT(mappings_usage().count, ==, before);
}

/* The kernel hands the address that one thread frees straight to another. */
static void *churn(void *unused)
{
    for (int i = 0; i < 10000; i++) {
        char *start = map_here(NULL, PAGE, READ_WRITE, ANONYMOUS);
        CHECK_THAT(search_at(start).found.thread_id, ==, os_thread_id());
        start = mremap(start, PAGE, 2 * PAGE, MREMAP_MAYMOVE);
        CHECK_THAT(search_at(start + PAGE).found.thread_id, ==, os_thread_id());
        CHECK(munmap(start, 2 * PAGE) == 0);
    }
    return unused;
}

static void fork_and_map(void)
{
    pid_t child = fork();
    if (child == 0) {
        check_piece(map_here(NULL, PAGE, READ_WRITE, ANONYMOUS), PAGE, MAPPED_ACCESSIBLE);
        check_piece(early, PAGE, MAPPED_ACCESSIBLE);
        check_totals();
        _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void test_threads_and_fork(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, i == 0 ? test_facts : churn, NULL) == 0);
    for (int i = 0; i < 20; i++)
        fork_and_map();
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

static char *from_handler;
static volatile sig_atomic_t interrupted_lock;

static void on_timer(int number)
{
    (void)number;
    CHECK(!from_handler || munmap(from_handler, 2 * PAGE) == 0);
    from_handler = map_here(NULL, 2 * PAGE, READ_WRITE, ANONYMOUS);
    CHECK(mprotect(from_handler, PAGE, PROT_NONE) == 0);
    interrupted_lock += lock_depth > 0;
}

static void test_signal_handlers(void)
{
    uint64_t before = mappings_usage().accessible_bytes;
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer}, NULL) == 0);
    struct timeval interval = {.tv_usec = 500};
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL) == 0);
    while (interrupted_lock < 100)
        CHECK(mappings_check());
    CHECK(signal(SIGALRM, SIG_IGN) != SIG_ERR);
    check_piece(from_handler + PAGE, PAGE, MAPPED_ACCESSIBLE);
    CHECK_THAT(mappings_usage().accessible_bytes - before, ==, PAGE);
}

int main(void)
{
    test_kinds();
    test_errno();
    test_reservation();
    test_remap();
    test_system_v();
    test_model();
    test_threads_and_fork();
    test_signal_handlers();
    test_many();
    check_totals();
    CHECK_THAT(mappings_usage().dropped, ==, 0);
    return 0;
}
