/* See checks.h. A sampled block has the pattern in up to two places:
 *
 *     | requested                | slack             | gap           |
 *     0                          size                usable          extent
 *                                 ^^^^^^^^            ^^^^^^^^
 *
 * The slack is the program's as soon as it has asked for the usable size, and the pattern there
 * then counts for nothing. The gap never is. Only small blocks have one. */
#include "prof/lib/errors/checks.h"

#include "alloc/arena/guarded.h"
#include "alloc/base/os.h"
#include "alloc/heap/misuse.h"
#include "alloc/heap/sampling.h"
#include "alloc/options/options.h"
#include "prof/lib/errors/faults.h"
#include "prof/lib/errors/findings.h"
#include "prof/lib/errors/quarantine.h"
#include "prof/lib/errors/recent.h"
#include "prof/lib/sample/samples.h"
#include "prof/lib/unwind/stack_bounds.h"

#include <errno.h>

/* No byte is text, 0, 0xff or a usual fill, and neighbours differ, so no memset can match two. An
 * overflow starts at the end of the block, so more would catch little. */
#define PATTERN_SIZE 32
static const char pattern[PATTERN_SIZE + 1] =
    "\xb3\x9d\xf5\x87\xb9\x93\xfb\x8d\xb5\x97\xf7\x83\xbb\x9b\xf9\x8b"
    "\xb1\x9f\xf6\x85\xb7\x91\xfa\x89\xbd\x95\xf8\x81\xbf\x99\xc1\x86";

static bool checking SAMPLE_DATA;
static uint64_t next_round_ms;

INLINE size_t pattern_size(size_t from, size_t to)
{
    return size_min(to - from, PATTERN_SIZE);
}

/* The first byte from `from` on that has lost its pattern, or NULL. */
INLINE const char *find_damage(const struct observed_block *block, size_t from, size_t to)
{
    const char *start = block->start + from;
    size_t size = pattern_size(from, to), same = 0;
    if (LIKELY(!size || memcmp(start, pattern, size) == 0))
        return NULL;
    while (same < size - 1 && start[same] == pattern[same])
        same++;
    return start + same;
}

SAMPLE_CODE bool checks_arm(void *tag, const struct observed_block *block)
{
    size_t size = sample_size(tag);
    if (UNLIKELY(block->is_guarded))
        faults_note_allocation(block->start, size, sample_trace(tag));
    if (!LOAD(checking))
        return false;
    if (!block->owns_slack)
        memcpy(block->start + size, pattern, pattern_size(size, block->usable));
    if (block->extent > block->usable)
        memcpy(block->start + block->usable, pattern, pattern_size(block->usable, block->extent));
    return true;
}

static NOINLINE void report_overflow(void *tag, const char *start, const char *damage, void *caller)
{
    struct caught_error finding = {ERROR_OVERFLOW, damage, start, .size = sample_size(tag)};
    trace_copy(&finding.traces[ROLE_ALLOCATED], sample_trace(tag));
    trace_take(&finding.traces[ROLE_FREED], caller);
    findings_report(&finding);
}

SAMPLE_CODE void checks_inspect(void *tag, const struct observed_block *block, void *caller)
{
    size_t size = sample_size(tag);
    const char *damage = block->owns_slack ? NULL : find_damage(block, size, block->usable);
    if (LIKELY(!damage) || sampling_slack_is_promised(size, block->usable) ||
        (damage == block->start + size && size &&
         !misuse_first_change(block->start, size, block->usable)))
        damage = find_damage(block, block->usable, block->extent);
    if (UNLIKELY(damage))
        report_overflow(tag, block->start, damage, caller);
}

void checks_overflowed(const char *block, size_t size, size_t offset, void *caller)
{
    if (!LOAD(checking))
        return;
    struct caught_error finding = {ERROR_OVERFLOW, block + offset, block, .size = size};
    trace_take(&finding.traces[ROLE_FREED], caller);
    findings_report(&finding);
}

/* Returns the time until the next round. */
static NOINLINE uint64_t run_round_if_due(void)
{
    uint64_t now_ms = os_now_ms(), due_ms = LOAD(next_round_ms);
    if (now_ms < due_ms)
        return due_ms - now_ms;
    if (__atomic_compare_exchange_n(&next_round_ms, &due_ms, now_ms + QUARANTINE_ROUND_MS, false,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        quarantine_round();
    return QUARANTINE_ROUND_MS;
}

SAMPLE_CODE bool checks_hold(void *tag, const struct observed_block *block, void *caller)
{
    if (UNLIKELY(block->is_guarded)) {
        faults_note_free(block->start, caller);
        return false;
    }
    size_t size = sample_size(tag);
    struct stack_trace allocated = sample_trace(tag);
    recent_note(block, size, allocated.id);
    if (!LOAD(checking) || !block->may_be_held || UNLIKELY(lock_depth || stack_is_short()))
        return false;
    if (UNLIKELY(!job_is_served(&checks_job)))
        run_round_if_due();
    return quarantine_admit(block, size, allocated, caller);
}

void checks_misused(const struct misused_block *misused)
{
    static const enum error_kind kinds[] = {[MISUSE_FOREIGN] = ERROR_FOREIGN_FREE,
                                            [MISUSE_INTERIOR] = ERROR_INTERIOR_FREE,
                                            [MISUSE_FREED] = ERROR_DOUBLE_FREE};
    struct caught_error finding = {kinds[misused->misuse], misused->address, misused->start,
                                   .size = misused->usable};
    const void *start = misused->start ? misused->start : misused->address;
    trace_take(&finding.traces[ROLE_CAUGHT], misused->caller);
    if (misused->tag) {
        finding.size = sample_size(misused->tag);
        trace_copy(&finding.traces[ROLE_ALLOCATED], sample_trace(misused->tag));
    } else if (!faults_describe(&finding) && !quarantine_describe(start, &finding) &&
               misused->may_have_been_sampled && !lock_depth) {
        recent_describe(start, misused->usable, &finding);
    }
    if (finding.block && finding.kind == ERROR_FOREIGN_FREE)
        finding.kind = finding.block == finding.address ? ERROR_DOUBLE_FREE : ERROR_INTERIOR_FREE;
    findings_report(&finding);
}

static bool is_checking(void)
{
    return options.prof && LOAD(checking);
}

static bool is_protecting(void)
{
    return options.prof && guarded_is_on();
}

void checks_write(struct format_writer *writer)
{
    const uint64_t fields[] = {is_checking(), is_protecting(), findings_totals().unlisted};
    format_write_numbers(writer, FORMAT_CHECKS, fields, COUNT_OF(fields));
    findings_write(writer);
}

static int64_t step(void)
{
    if (guarded_is_on())
        faults_stay_in_front();
    return (int64_t)run_round_if_due();
}

struct job checks_job = {.thread = THREAD_JOBS, .step = step};

void checks_start(void)
{
    checking = options.check_samples;
    guarded_set_on(options.protect_samples);
    checks_job.is_enabled = options.prof;
}

/* exit() may come from a signal handler that has interrupted the library, or from a child of vfork.
 */
void checks_destruct(void)
{
    if (lock_depth || !os_process_is_adopted())
        return;
    quarantine_empty();
    findings_flush();
}

void checks_fork_child(void)
{
    findings_fork_child();
    quarantine_fork_child();
    faults_fork_child();
}

static int write_checking(struct ctl_call *call)
{
    STORE(checking, call->flag);
    if (!call->flag)
        quarantine_empty();
    return call->flag && !options.prof ? ENOENT : 0;
}

static int write_protecting(struct ctl_call *call)
{
    guarded_set_on(call->flag);
    return call->flag && !options.prof ? ENOENT : 0;
}

static int read_total(struct ctl_call *call)
{
    struct findings_totals totals = findings_totals();
    return ctl_get_field(call, &totals);
}

static const struct ctl_name names[] = {
    {"tally.errors.check_samples", CTL_BOOL, CTL_PUBLIC, ctl_get, write_checking,
     .get_flag = is_checking,
     .help = "Whether new samples are checked for overflows and writes after free."},
    {"tally.errors.protect_samples", CTL_BOOL, CTL_PUBLIC, ctl_get, write_protecting,
     .get_flag = is_protecting,
     .help = "Whether new samples are put on guarded pages, where an error is a crash."},
    {"tally.errors.sites", CTL_UINT64, CTL_PUBLIC, read_total,
     .help = "Sites at which a memory error was found.",
     .argument = offsetof(struct findings_totals, sites)},
    {"tally.errors.seen", CTL_UINT64, CTL_PUBLIC, read_total,
     .help = "Memory errors found, repeats included.",
     .argument = offsetof(struct findings_totals, seen)},
    {"tally.errors.quarantine_bytes", CTL_SIZE, CTL_PUBLIC, ctl_get, .get_number = quarantine_bytes,
     .help = "Bytes of freed samples that wait to be checked."},
};

const struct ctl_table checks_names = {names, COUNT_OF(names)};
