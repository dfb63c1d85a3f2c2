/* See findings.h. */
#include "prof/lib/errors/findings.h"

#include "alloc/base/hash.h"
#include "alloc/base/os.h"
#include "prof/lib/errors/print.h"
#include "prof/lib/history/code.h"

/* Bounds the log at some 300 KB. The last entry is kept for the error that ends the process. */
#define ENTRY_COUNT 64
/* One bug can be freed from any number of stacks, so errors that have no other get only these. */
#define ENTRIES_BY_FREE 16
#define LOG_WAIT_MS 2000

enum entry_state {
    ENTRY_INCOMPLETE,
    ENTRY_UNLOGGED,
    ENTRY_LOGGING,
    ENTRY_LOGGED
};

/* Claimed in order, so the first with no key ends the list. */
static struct entry {
    uint64_t key, count, first_ms;
    uint32_t state;
    struct caught_error finding;
} entries[ENTRY_COUNT];

static uint64_t unlisted;
static void (*notify_recorder)(bool is_fatal);

static struct entry *next_entry(struct entry *entry)
{
    entry = entry ? entry + 1 : entries;
    return entry < entries + ENTRY_COUNT && LOAD(entry->key) ? entry : NULL;
}

/* The first stack that is known. */
static enum error_role site_of(const struct caught_error *finding)
{
    enum error_role role = ROLE_CAUGHT;
    while (role < ROLE_FREED && !finding->traces[role].depth)
        role++;
    return role;
}

static uint64_t key_of(const struct caught_error *finding)
{
    const struct trace *site = &finding->traces[site_of(finding)];
    uint64_t key = finding->kind;
    for (size_t i = 0; i < site->depth; i++)
        key = (key ^ key >> 32 ^ site->frames[i]) * HASH_MULTIPLIER;
    return key | 1;
}

static void log_entry(struct entry *entry)
{
    uint32_t expected = ENTRY_UNLOGGED;
    if (!__atomic_compare_exchange_n(&entry->state, &expected, ENTRY_LOGGING, false,
                                     __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return;
    finding_print(&entry->finding);
    STORE_RELEASE(entry->state, ENTRY_LOGGED);
    os_wake(&entry->state, INT32_MAX);
}

static void await_log(void)
{
    uint64_t end_ms = os_now_ms() + LOG_WAIT_MS;
    for (struct entry *entry = NULL; (entry = next_entry(entry));) {
        for (uint32_t state; (state = LOAD_ACQUIRE(entry->state)) != ENTRY_LOGGED;) {
            uint64_t now_ms = os_now_ms();
            if (now_ms >= end_ms)
                return;
            os_wait(&entry->state, state, (int64_t)(end_ms - now_ms));
        }
    }
}

static void announce(struct entry *entry, bool is_fatal)
{
    if (is_fatal || !job_is_served(&findings_job))
        log_entry(entry);
    else
        job_wake(&findings_job);
    if (notify_recorder)
        notify_recorder(is_fatal);
}

void findings_report(const struct caught_error *finding)
{
    bool is_fatal = error_words(finding->kind)->is_fatal;
    uint64_t key = key_of(finding);
    size_t room = site_of(finding) == ROLE_FREED ? ENTRIES_BY_FREE : ENTRY_COUNT - 1;
    for (struct entry *entry = entries; entry < entries + (is_fatal ? ENTRY_COUNT : room);
         entry++) {
        uint64_t found = LOAD(entry->key);
        if (!found && __atomic_compare_exchange_n(&entry->key, &found, key, false, __ATOMIC_RELAXED,
                                                  __ATOMIC_RELAXED)) {
            entry->finding = *finding;
            entry->first_ms = os_now_ms();
            ADD(entry->count, 1);
            STORE_RELEASE(entry->state, ENTRY_UNLOGGED);
            announce(entry, is_fatal);
            return;
        }
        if (found == key) {
            ADD(entry->count, 1);
            if (is_fatal) /* another thread may be writing it still */
                await_log();
            return;
        }
    }
    ADD(unlisted, 1);
    if (is_fatal)
        finding_print(finding);
}

static int64_t log_all(void)
{
    for (struct entry *entry = NULL; (entry = next_entry(entry));)
        log_entry(entry);
    return JOB_SLEEP;
}

struct job findings_job = {.thread = THREAD_LOG, .step = log_all, .is_enabled = true};

void findings_flush(void)
{
    if (!job_is_served(&findings_job))
        log_all();
    else
        await_log();
}

void findings_set_recorder(void (*notify)(bool is_fatal))
{
    notify_recorder = notify;
}

static bool is_complete(const struct entry *entry)
{
    return LOAD_ACQUIRE(entry->state) != ENTRY_INCOMPLETE && entry->finding.kind != ERROR_UNKNOWN;
}

struct findings_totals findings_totals(void)
{
    struct findings_totals totals = {.unlisted = LOAD(unlisted)};
    totals.seen = totals.unlisted;
    for (struct entry *entry = NULL; (entry = next_entry(entry));) {
        if (is_complete(entry)) {
            totals.sites++;
            totals.seen += LOAD(entry->count);
        }
    }
    return totals;
}

void findings_write(struct format_writer *writer)
{
    for (struct entry *entry = NULL; (entry = next_entry(entry));) {
        const struct caught_error *finding = &entry->finding;
        if (!is_complete(entry))
            continue;
        format_begin(writer, FORMAT_MEMORY_ERROR);
        format_put(writer, (uint64_t)(entry - entries) + 1);
        format_put(writer, finding->kind);
        format_put(writer, LOAD(entry->count));
        format_put(writer, entry->first_ms);
        format_put(writer, (uintptr_t)finding->address);
        format_put(writer, finding->size);
        format_put_signed(writer, finding->block ? finding->address - finding->block : 0);
        for (enum error_role role = 0; role < ERROR_ROLE_COUNT; role++)
            code_put_frames(writer, finding->traces[role].frames, finding->traces[role].depth);
        format_end(writer);
    }
}

/* The parent logs what it has found. An entry that one of its threads was filling is given up. A
 * fatal one is forgotten as a site, so that the child says why if it dies of the same. */
void findings_fork_child(void)
{
    for (struct entry *entry = NULL; (entry = next_entry(entry));) {
        if (entry->state == ENTRY_INCOMPLETE)
            entry->finding.kind = ERROR_UNKNOWN;
        if (!entry->finding.kind || error_words(entry->finding.kind)->is_fatal)
            entry->key = 2; /* no site has an even key */
        entry->state = ENTRY_LOGGED;
    }
}
