/* See ledger_list.h. docs/reference/format.md has the fields. */
#include "prof/lib/history/ledger_list.h"

#include "alloc/base/os.h"
#include "alloc/options/options.h"
#include "prof/lib/history/code.h"
#include "prof/lib/ledger/ledger.h"
#include "prof/lib/session/sessions.h"

#include <string.h>

struct listing {
    struct format_writer *writer;
    uint64_t stamp;
    uint64_t start; /* the writer's total */
    size_t budget;
    bool has_stacks, is_cut;
};

static void write_description(struct listing *listing, const struct account *account)
{
    struct format_writer *writer = listing->writer;
    size_t sites = 0, partners = 0;
    for (; sites < RUN_SITES && account->sites[sites].stack; sites++)
        code_write_stack(writer, stack_trace(account->sites[sites].stack));
    listing->has_stacks |= sites > 0;
    for (const char *at = account->partners; *at; at += strlen(at) + 1)
        partners++;

    format_begin(writer, FORMAT_ACCOUNT);
    format_put(writer, account->id);
    format_put_text(writer, account->name);
    format_put(writer, partners);
    for (const char *at = account->partners; *at; at += strlen(at) + 1)
        format_put_text(writer, at);
    format_put(writer, account->kind);
    format_put(writer, sites);
    for (size_t i = 0; i < sites; i++) {
        format_put(writer, stack_trace(account->sites[i].stack).id);
        format_put(writer, account->sites[i].peak);
    }
    format_end(writer);
}

static void write_period(struct format_writer *writer, uint64_t id, const struct period *period)
{
    const uint64_t fields[] = {id,
                               period->first_ms,
                               period->last_ms - period->first_ms,
                               period->most,
                               period->used,
                               period->most_used,
                               period->at_once,
                               period->together,
                               period->cluster_count};
    format_begin(writer, FORMAT_PERIOD);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        format_put(writer, fields[i]);
    for (size_t i = 0; i < period->cluster_count; i++) {
        format_put(writer, period->clusters[i].mean_kib);
        format_put(writer, period->clusters[i].runs);
    }
    format_put(writer, period->waiters);
    format_put(writer, period->waited_ms);
    format_end(writer);
}

static void write_account(const struct account *account, void *context)
{
    struct listing *listing = context;
    listing->is_cut |= listing->writer->total - listing->start >= listing->budget;
    if (listing->is_cut)
        return;
    if (account->described_stamp > listing->stamp)
        write_description(listing, account);
    for (size_t i = 0; i < account->periods.count; i++) {
        if (account->periods.all[i].stamp > listing->stamp)
            write_period(listing->writer, account->id, &account->periods.all[i]);
    }
}

static void write_run(const struct open_run *run, void *writer)
{
    const uint64_t fields[] = {run->session,
                               run->last_ms,
                               run->bytes,
                               run->peak,
                               run->used,
                               run->waited_ms +
                                   (run->waiting_ms ? os_now_ms() - run->waiting_ms + 1 : 0),
                               run->waiting_ms != 0,
                               run->accounts[ACCOUNT_SHAPE],
                               run->at_once[ACCOUNT_SHAPE],
                               run->together[ACCOUNT_SHAPE],
                               run->accounts[ACCOUNT_USER],
                               run->at_once[ACCOUNT_USER],
                               run->together[ACCOUNT_USER]};
    format_write_numbers(writer, FORMAT_RUN, fields, COUNT_OF(fields));
}

static void write_head(struct format_writer *writer, const struct ledger_summary *summary,
                       unsigned flags)
{
    const struct accounts_loss *losses = summary->losses;
    const uint64_t head[] = {flags | (options.statements == STATEMENTS_SHAPE ? LEDGER_SHAPES : 0),
                             losses[ACCOUNT_SHAPE].runs,
                             losses[ACCOUNT_SHAPE].largest,
                             losses[ACCOUNT_USER].runs,
                             losses[ACCOUNT_USER].largest,
                             summary->waits,
                             summary->waited_ms};
    format_write_numbers(writer, FORMAT_LEDGER, head, COUNT_OF(head));
}

bool ledger_list_write_after(struct format_writer *writer, struct ledger_place *place,
                             size_t budget)
{
    if (sessions_source() != SESSIONS_FROM_SERVER && !sessions_usage().sessions)
        return false;
    struct ledger_summary summary = ledger_settle();
    bool is_news = summary.stamp != place->stamp || summary.open_runs || place->had_open_runs;
    if (place->is_cut || (place->has_begun && !is_news))
        return false;
    write_head(writer, &summary, place->has_begun ? 0 : LEDGER_BEGINS);
    struct listing listing = {writer, place->stamp, writer->total, budget, .is_cut = false};
    if (!ledger_walk_accounts(place->stamp, write_account, &listing))
        writer->failed = true;
    if (listing.is_cut)
        write_head(writer, &summary, LEDGER_CUT);
    else
        ledger_walk_runs(write_run, writer);
    *place = (struct ledger_place){true, summary.open_runs > 0, listing.is_cut, summary.stamp};
    return listing.has_stacks;
}

void ledger_list_write(struct format_writer *writer)
{
    ledger_list_write_after(writer, &(struct ledger_place){0}, SIZE_MAX);
}
