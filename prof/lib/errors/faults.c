/* A server installs its handler after we have started, and so replaces ours. We notice, remember
 * it, and go in front again. It may in turn have remembered ours, to call it or to put it back. So
 * each time that we go in front we use another entry point, which passes the signal on to the
 * handler that it replaced, and no chain of handlers becomes a circle. */
#include "prof/lib/errors/faults.h"

#include "alloc/arena/guarded.h"
#include "prof/lib/errors/findings.h"

#include <errno.h>
#include <signal.h>

typedef void fault_handler(int number, siginfo_t *info, void *context);

static struct freed_block blocks[GUARDED_SLOTS]; /* `freed` is empty while the block is live */

void faults_note_allocation(const void *start, size_t size, struct stack_trace allocated)
{
    struct freed_block *block = &blocks[guarded_slot(start)];
    block->start = (char *)start;
    block->size = size;
    block->freed.depth = 0;
    trace_copy(&block->allocated, allocated);
    faults_stay_in_front();
}

void faults_note_free(const void *start, const void *caller)
{
    trace_take(&blocks[guarded_slot(start)].freed, caller);
    faults_stay_in_front();
}

bool faults_describe(struct caught_error *finding)
{
    if (!guarded_contains(finding->address))
        return false;
    finding_set_block(finding, &blocks[guarded_slot(finding->address)]);
    return true;
}

/* `signal_return` is where the handler returns to. The frame outside it is the one that faulted. */
static NOINLINE void report(const void *address, const void *signal_return)
{
    struct caught_error finding = {.address = address};
    faults_describe(&finding);
    finding.kind = finding.traces[ROLE_FREED].depth ? ERROR_USE_AFTER_FREE : ERROR_OUT_OF_BOUNDS;
    struct trace *caught = &finding.traces[ROLE_CAUGHT];
    trace_take(caught, signal_return);
    memmove(caught->frames, caught->frames + 1, --caught->depth * sizeof *caught->frames);
    findings_report(&finding);
}

/* Without a handler, a fault comes again as we return, and then ends the process. */
static void pass_on(const struct sigaction *next, int number, siginfo_t *info, void *context)
{
    bool was_sent = info->si_code <= 0;
    if (next->sa_handler == SIG_IGN && was_sent)
        return;
    if (next->sa_handler == SIG_DFL || next->sa_handler == SIG_IGN) {
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        if (was_sent)
            raise(number);
    } else if (next->sa_flags & SA_SIGINFO) {
        next->sa_sigaction(number, info, context);
    } else {
        next->sa_handler(number);
    }
}

#define LEVEL_COUNT 6

/* What each entry point has replaced. An entry is written before it is counted, and never again. */
static struct sigaction replaced[LEVEL_COUNT];
static unsigned level_count;
static bool is_installing;

/* A handler of the program's may call an earlier one of ours, with the same fault or with none. */
static void handle(unsigned level, int number, siginfo_t *info, void *context, void *signal_return)
{
    static const void *last_reported;
    siginfo_t none = {.si_code = SI_USER};
    info = info ? info : &none;
    if (info->si_code > 0 && guarded_contains(info->si_addr) &&
        __atomic_exchange_n(&last_reported, info->si_addr, __ATOMIC_RELAXED) != info->si_addr) {
        int saved_errno = errno;
        report(info->si_addr, signal_return);
        errno = saved_errno;
    }
    pass_on(&replaced[level], number, info, context);
}

#define ENTRY_POINT(level)                                                 \
    static void handle_##level(int number, siginfo_t *info, void *context) \
    {                                                                      \
        handle(level, number, info, context, __builtin_return_address(0)); \
    }
ENTRY_POINT(0)
ENTRY_POINT(1)
ENTRY_POINT(2)
ENTRY_POINT(3)
ENTRY_POINT(4)
ENTRY_POINT(5)
static fault_handler *const entry_points[LEVEL_COUNT] = {handle_0, handle_1, handle_2,
                                                         handle_3, handle_4, handle_5};

static bool are_same(const struct sigaction *a, const struct sigaction *b)
{
    return a->sa_handler == b->sa_handler && a->sa_flags == b->sa_flags;
}

/* Ours takes over the mask and the flags, so the kernel sets the scene that the program asked for.
 * If the program has changed its handler in the meantime, that one is put back. */
static void go_in_front_of(const struct sigaction *present)
{
    unsigned level = 0;
    while (level < level_count && !are_same(&replaced[level], present))
        level++;
    if (level == LEVEL_COUNT)
        return;
    if (level == level_count)
        replaced[level_count++] = *present;
    struct sigaction ours = *present, found;
    ours.sa_sigaction = entry_points[level];
    ours.sa_flags |= SA_SIGINFO;
    if (sigaction(SIGSEGV, &ours, &found) == 0 && !are_same(&found, present))
        sigaction(SIGSEGV, &found, NULL);
}

static bool is_ours(const struct sigaction *action)
{
    bool found = false;
    for (unsigned level = 0; level < LEVEL_COUNT; level++)
        found |= action->sa_sigaction == entry_points[level];
    return found;
}

/* A crash handler runs with the signal blocked or reset, and may allocate. Going in front of what
 * it has set then does no harm, since the signal is passed on to that. */
void faults_stay_in_front(void)
{
    int saved_errno = errno;
    struct sigaction present;
    if (!__atomic_exchange_n(&is_installing, true, __ATOMIC_ACQUIRE)) {
        if (sigaction(SIGSEGV, NULL, &present) == 0 && !is_ours(&present))
            go_in_front_of(&present);
        STORE_RELEASE(is_installing, false);
    }
    errno = saved_errno;
}

void faults_fork_child(void)
{
    is_installing = false;
}
