/* A recording appends what has changed: an ACCOUNT replaces the one with its id, a PERIOD those
 * that it overlaps, and the RUN records after a LEDGER all earlier ones. */
#include "prof/tally/model/ledger.h"
#include "prof/tally/read/decoder.h"

#include <stdlib.h>
#include <string.h>

/* Several times what the library writes. */
#define LIST_LIMIT 512

struct reading {
    struct decoder *decoder;
    struct ledger *ledger;
    struct hash ids;
    ARRAY(struct format_record) runs;
};

static void clear_accounts(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->accounts.count; i++)
        free(ledger->accounts.items[i].periods.items);
    ledger->accounts.count = 0;
}

static void release_ledger(void *thing)
{
    struct ledger *ledger = thing;
    clear_accounts(ledger);
    free(ledger->accounts.items);
    free(ledger);
}

static void read_head(struct reading *reading, struct format_record *record)
{
    struct ledger *ledger = reading->ledger;
    ledger->flags = (unsigned)format_get(record);
    if (ledger->flags & LEDGER_BEGINS) {
        clear_accounts(ledger);
        hash_release(&reading->ids);
    }
    for (size_t kind = 0; kind < ACCOUNT_KINDS; kind++) {
        ledger->lost[kind].runs = decoder_figure(record);
        ledger->lost[kind].largest = decoder_figure(record);
    }
    ledger->waits = decoder_figure(record);
    ledger->waited_ms = decoder_figure(record);
    reading->runs.count = 0;
    reading->decoder->profile->ledger = ledger;
}

static int compare_sites(const void *left, const void *right)
{
    const struct held_site *a = left, *b = right;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static bool read_sites(struct decoder *decoder, struct format_record *record,
                       struct account *account)
{
    uint64_t count = format_get(record);
    if (count > size_min(LIST_LIMIT, (size_t)(record->end - record->next)))
        return false;
    struct held_site *sites = pool_allocate(&decoder->profile->pool, count * sizeof *sites);
    for (size_t i = 0; i < count; i++) {
        uint32_t stack = decoder_stack(decoder, format_get(record));
        if (stack == NONE)
            return false;
        sites[i].site = profile_site(decoder->profile, stack, SITE_HEAP);
        sites[i].bytes = decoder_figure(record);
    }
    sort_items(sites, count, sizeof *sites, compare_sites);
    account->sites = sites;
    account->site_count = count;
    return true;
}

static bool read_account(struct reading *reading, struct format_record *record)
{
    struct pool *pool = &reading->decoder->profile->pool;
    uint64_t id = format_get(record);
    struct account account = {.name = stream_text(record, pool)};
    account.name = *account.name ? account.name : NULL;
    uint64_t count = format_get(record);
    if (count > size_min(LIST_LIMIT, (size_t)(record->end - record->next)))
        return false;
    const char **partners = (const char **)pool_allocate(pool, count * sizeof *partners);
    for (; count > 0; count--) {
        partners[account.partners.count] = stream_text(record, pool);
        account.partners.count += *partners[account.partners.count] != 0;
    }
    account.partners.items = partners;
    uint64_t kind = format_get(record);
    if (kind >= ACCOUNT_KINDS)
        return true;
    account.kind = (enum account_kind)kind;
    if (!read_sites(reading->decoder, record, &account))
        return false;
    struct ledger *ledger = reading->ledger;
    uint32_t at = hash_intern(&reading->ids, &id, sizeof id, ledger->accounts.count);
    if (at == ledger->accounts.count)
        ARRAY_PUSH(ledger->accounts);
    account.periods = ledger->accounts.items[at].periods;
    ledger->accounts.items[at] = account;
    return true;
}

/* An account that is new while the ledger is being written may come only the next time. */
static struct account *get_account(struct reading *reading, struct format_record *record)
{
    uint64_t id = format_get(record);
    uint32_t at = hash_find(&reading->ids, &id, sizeof id);
    return at != NONE ? &reading->ledger->accounts.items[at] : NULL;
}

static void replace_overlapped(struct account *account, const struct period *period)
{
    ARRAY_PUSH(account->periods);
    struct period *all = account->periods.items, *end = all + account->periods.count - 1;
    struct period *to = end, *oldest = end - size_min((size_t)(end - all), LIST_LIMIT);
    while (to > oldest && to[-1].first_ms > period->last_ms)
        to--;
    struct period *from = to;
    while (from > all && from[-1].last_ms >= period->first_ms)
        from--;
    memmove(from + 1, to, (size_t)(end - to) * sizeof *all);
    *from = *period;
    account->periods.count -= (size_t)(to - from);
}

static bool read_period(struct reading *reading, struct format_record *record)
{
    struct account *account = get_account(reading, record);
    struct period period = {.first_ms = decoder_time(reading->decoder, format_get(record))};
    period.last_ms = period.first_ms + bounded_time(format_get(record));
    period.most = decoder_figure(record);
    period.used = decoder_figure(record);
    period.most_used = decoder_figure(record);
    period.at_once = decoder_figure(record);
    period.together = (uint32_t)format_get(record);
    uint64_t count = format_get(record);
    if (!count || count > size_min(LIST_LIMIT, (size_t)(record->end - record->next)))
        return false;
    struct cluster *clusters =
        pool_allocate(&reading->decoder->profile->pool, count * sizeof *clusters);
    for (size_t i = 0; i < count; i++) {
        clusters[i].bytes = (double)(uint32_t)format_get(record) * KIB;
        clusters[i].runs = (uint32_t)format_get(record);
        if (clusters[i].bytes == 0 || clusters[i].runs == 0)
            return false;
    }
    period.waiters = decoder_figure(record);
    period.waited_ms = decoder_figure(record);
    period.clusters = clusters;
    period.cluster_count = (uint32_t)count;
    if (account)
        replace_overlapped(account, &period);
    return true;
}

static void add_open_run(struct reading *reading, struct format_record *record)
{
    format_get(record);
    struct cluster *peak = pool_allocate(&reading->decoder->profile->pool, sizeof *peak);
    struct period period = {.cluster_count = 1, .clusters = peak};
    period.first_ms = period.last_ms = decoder_time(reading->decoder, format_get(record));
    double bytes = decoder_figure(record);
    *peak = (struct cluster){period.most = decoder_figure(record), 1};
    period.used = period.most_used = decoder_figure(record);
    period.waited_ms = decoder_figure(record);
    period.waiters = period.waited_ms > 0;
    bool is_waiting = format_get(record);
    for (size_t kind = 0; period.most > 0 && kind < ACCOUNT_KINDS; kind++) {
        struct account *account = get_account(reading, record);
        period.at_once = decoder_figure(record);
        period.together = (uint32_t)format_get(record);
        if (!account)
            continue;
        *ARRAY_PUSH(account->periods) = period;
        account->waiting += is_waiting;
        account->running += bytes >= LARGE_RUN / 2.0;
        account->held += bytes >= LARGE_RUN / 2.0 ? bytes : 0;
    }
}

static bool read_record(void *context, struct format_record *record)
{
    struct reading *reading = context;
    if (record->type == FORMAT_LEDGER)
        read_head(reading, record);
    else if (record->type == FORMAT_RUN)
        *ARRAY_PUSH(reading->runs) = *record;
    else if (record->type == FORMAT_ACCOUNT)
        return read_account(reading, record);
    return record->type != FORMAT_PERIOD || read_period(reading, record);
}

bool decode_ledger(struct decoder *decoder, struct failure *failure)
{
    if (!(decoder->wants & SOURCE_LEDGER))
        return true;
    struct reading reading = {decoder, allocate(1, sizeof(struct ledger)), .ids = {0}};
    profile_own(decoder->profile, reading.ledger, release_ledger);
    bool good = decoder_read_all(decoder, read_record, &reading, failure);
    for (size_t i = 0; good && i < reading.runs.count; i++)
        add_open_run(&reading, &reading.runs.items[i]);
    hash_release(&reading.ids);
    free(reading.runs.items);
    return good;
}
