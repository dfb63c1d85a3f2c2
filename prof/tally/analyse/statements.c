/* See statements.h. */
#include "prof/tally/analyse/statements.h"

#include "prof/format/format.h"
#include "prof/tally/analyse/group.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A change counts from a tenth, and from what the library's own measure can be off by. */
#define CHANGE_LEAST 0.1
#define CHANGE_LEAST_BYTES (2.0 * MIB)
/* Peaks are taken to vary by at least a fiftieth. */
#define SPREAD_LEAST 0.02
/* How often chance may show a change in a whole table. Each row gets its share of that. */
#define CHANCE_MOST 0.05
#define LATELY_MS ((int64_t)3600 * 1000)

const char *const change_names[CHANGE_COUNT] = {"grew", "new",   "shrank",
                                                "gone", "noise", "unknown"};

struct stretch {
    struct profile *profile;
    int64_t from_ms, to_ms; /* the end is not in it */
    /* Leave out the peaks of a period that reaches outside, if there are others. */
    bool is_strict;
};

struct gathered {
    struct run_figures figures;
    ARRAY(struct cluster) clusters;
};

/* A row's runs on one side of a comparison. */
struct side {
    struct gathered inside, edge;
};

struct sum {
    struct statement_row row;
    struct side now, before;
    struct profile *profile; /* of `row.account` */
    double largest;
    ARRAY(const char *) users;
};

struct summing {
    enum account_kind by;
    struct hash names;
    ARRAY(struct sum) sums;
    bool is_estimate;
};

const char *statements_missing(struct profile *profile)
{
    if (profile->ledger)
        return NULL;
    const char *reason =
        "holds no statements: an older tallymalloc recorded it, or its program has "
        "none.";
    if (!profile->statistics)
        reason = "is a heap file, which does not tell of statements.";
    else if (profile->process.live && profile->process.version)
        reason =
            "does not tell of statements. It runs an older tallymalloc, or lacks the functions "
            "by which tallymalloc asks a server.";
    else if (profile->process.live)
        reason =
            "is not MySQL or MariaDB, and has named no statement with tallymalloc_set_session.";
    return pool_format(&profile->pool, "%s %s", profile->source, reason);
}

static void gather(struct gathered *into, const struct period *period, double share)
{
    struct run_figures *figures = &into->figures;
    bool is_first = !into->clusters.count;
    for (size_t i = 0; i < period->cluster_count; i++) {
        struct cluster cluster = {period->clusters[i].bytes, period->clusters[i].runs * share};
        *ARRAY_PUSH(into->clusters) = cluster;
        figures->runs += cluster.runs;
    }
    figures->used += period->used * share;
    figures->waiters += period->waiters * share;
    figures->waited_ms += period->waited_ms * share;
    figures->most = fmax(figures->most, period->most);
    figures->most_used = fmax(figures->most_used, period->most_used);
    figures->at_once = fmax(figures->at_once, fmax(period->at_once, period->most));
    figures->together = size_max(figures->together, size_max(period->together, 1));
    if (is_first || period->first_ms < figures->first_ms)
        figures->first_ms = period->first_ms;
    if (is_first || period->last_ms > figures->last_ms)
        figures->last_ms = period->last_ms;
}

static void add_periods(struct summing *summing, struct side *side, const struct account *account,
                        const struct stretch *stretch)
{
    for (size_t i = 0; i < account->periods.count; i++) {
        const struct period *period = &account->periods.items[i];
        if (period->last_ms < stretch->from_ms || period->first_ms >= stretch->to_ms)
            continue;
        double first = (double)period->first_ms, end = (double)period->last_ms + 1;
        double inside = fmin(end, (double)stretch->to_ms) - fmax(first, (double)stretch->from_ms);
        double share = inside / (end - first);
        summing->is_estimate |= share < 1;
        gather(share < 1 && stretch->is_strict ? &side->edge : &side->inside, period, share);
    }
}

static void add_user(struct sum *sum, const char *user)
{
    for (size_t i = 0; i < sum->users.count; i++) {
        if (strcmp(sum->users.items[i], user) == 0)
            return;
    }
    *ARRAY_PUSH(sum->users) = user;
}

/* Accounts whose names were withheld stay apart. */
static struct sum *sum_for(struct summing *summing, const struct ledger *ledger,
                           const struct account *account)
{
    const char *name = account->name ? account->name : "";
    uintptr_t apart[] = {0, (uintptr_t)account};
    uint32_t at = ledger->flags & LEDGER_WITHHELD
                      ? hash_intern(&summing->names, apart, sizeof apart, summing->sums.count)
                      : hash_intern(&summing->names, name, strlen(name), summing->sums.count);
    if (at == summing->sums.count)
        ARRAY_PUSH(summing->sums);
    return &summing->sums.items[at];
}

static void describe(struct sum *sum, struct profile *profile, const struct account *account)
{
    bool is_user = account->kind == ACCOUNT_USER;
    for (size_t i = 0; !is_user && i < account->partners.count && sum->users.count < KIB; i++)
        add_user(sum, account->partners.items[i]);
    if (is_user && account->name)
        add_user(sum, account->name);
    double largest = account->site_count ? account->sites[0].bytes : 0;
    if (sum->row.account && (sum->profile != profile || largest <= sum->largest))
        return;
    sum->row.account = account;
    sum->profile = profile;
    sum->largest = largest;
    sum->row.statement = !is_user                  ? account->name
                         : account->partners.count ? account->partners.items[0]
                                                   : NULL;
}

static void add_stretch(struct summing *summing, const struct stretch *stretch, bool is_before)
{
    const struct ledger *ledger = stretch->profile->ledger;
    for (size_t i = 0; ledger && i < ledger->accounts.count; i++) {
        const struct account *account = &ledger->accounts.items[i];
        if (account->kind != summing->by)
            continue;
        struct sum *sum = sum_for(summing, ledger, account);
        describe(sum, stretch->profile, account);
        add_periods(summing, is_before ? &sum->before : &sum->now, account, stretch);
        sum->row.running += is_before ? 0 : account->running;
        sum->row.waiting += is_before ? 0 : account->waiting;
        sum->row.held += is_before ? 0 : account->held;
    }
}

static int compare_clusters(const void *left, const void *right)
{
    const struct cluster *a = left, *b = right;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static double quantile(const struct gathered *gathered, double share)
{
    const struct cluster *cluster = gathered->clusters.items;
    const struct cluster *last = cluster + gathered->clusters.count - 1;
    double below = cluster->runs;
    while (cluster < last && below < share * gathered->figures.runs)
        below += (++cluster)->runs;
    return fmin(cluster->bytes, gathered->figures.most);
}

static struct run_figures finish_side(struct side *side)
{
    double runs = side->inside.figures.runs + side->edge.figures.runs;
    struct gathered *gathered = side->inside.clusters.count ? &side->inside : &side->edge;
    struct run_figures *figures = &gathered->figures;
    if (gathered->clusters.count) {
        const struct cluster *clusters = gathered->clusters.items;
        size_t count = gathered->clusters.count;
        sort_items(gathered->clusters.items, count, sizeof *clusters, compare_clusters);
        figures->median = quantile(gathered, 0.5);
        figures->p95 = quantile(gathered, 0.95);
        figures->used /= figures->runs;
        for (size_t i = 0; i < count; i++)
            figures->log_mean += log(clusters[i].bytes) * clusters[i].runs / figures->runs;
        for (size_t i = 0; i < count; i++)
            figures->log_variance += pow(log(clusters[i].bytes) - figures->log_mean, 2) *
                                     clusters[i].runs / fmax(figures->runs - 1, 1);
        figures->runs = fmax(round(runs), 1);
    }
    free(side->inside.clusters.items);
    free(side->edge.clusters.items);
    return *figures;
}

static const char *main_group(struct profile *profile, const struct account *account)
{
    const char **names = (const char **)allocate(account->site_count + 1, sizeof *names);
    for (size_t i = 0; i < account->site_count; i++)
        names[i] = site_group(profile, account->sites[i].site).name;
    const char *best = NULL;
    double most = 0;
    for (size_t i = 0; i < account->site_count; i++) {
        double bytes = 0;
        for (size_t other = i; other < account->site_count; other++)
            bytes += strcmp(names[i], names[other]) == 0 ? account->sites[other].bytes : 0;
        best = bytes > most ? names[i] : best;
        most = fmax(most, bytes);
    }
    free((void *)names);
    return best;
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* A row that only the base has keeps no sites, since those are another profile's. */
static struct statement_rows finish(struct profile *profile, struct summing *summing)
{
    static const struct account no_sites;
    struct pool *pool = &profile->pool;
    struct statement_rows rows = {0, pool_allocate(pool, summing->sums.count * sizeof *rows.items),
                                  summing->is_estimate};
    for (size_t i = 0; i < summing->sums.count; i++) {
        struct sum *sum = &summing->sums.items[i];
        struct statement_row row = sum->row;
        row.figures = finish_side(&sum->now);
        row.before = finish_side(&sum->before);
        sort_items((void *)sum->users.items, sum->users.count, sizeof(char *), compare_texts);
        row.users = (struct strings){sum->users.items, sum->users.count};
        profile_own(profile, (void *)sum->users.items, free);
        if (row.figures.runs == 0 && row.before.runs == 0)
            continue;
        row.group = main_group(sum->profile, row.account);
        row.account = sum->profile == profile ? row.account : &no_sites;
        rows.items[rows.count++] = row;
    }
    hash_release(&summing->names);
    free(summing->sums.items);
    return rows;
}

static int compare_peaks(const void *left, const void *right)
{
    const struct statement_row *a = left, *b = right;
    if (a->figures.most != b->figures.most)
        return a->figures.most > b->figures.most ? -1 : 1;
    return strcmp(a->statement ? a->statement : "", b->statement ? b->statement : "");
}

struct statement_rows statements_rank(struct profile *profile, enum account_kind by,
                                      int64_t since_ms)
{
    struct summing summing = {.by = by};
    add_stretch(&summing, &(struct stretch){profile, since_ms, INT64_MAX, false}, false);
    struct statement_rows rows = finish(profile, &summing);
    sort_items(rows.items, rows.count, sizeof *rows.items, compare_peaks);
    return rows;
}

static double typical(const struct run_figures *figures)
{
    return figures->runs > 0 ? exp(figures->log_mean) : 0;
}

/* Student's test on the logarithms of the peaks, with Welch's error if that is larger. */
static enum change judge_peaks(const struct run_figures *before, const struct run_figures *after,
                               double chance)
{
    double freedom = before->runs + after->runs - 2;
    double difference = after->log_mean - before->log_mean;
    if (fabs(difference) < log1p(CHANGE_LEAST) ||
        fabs(typical(after) - typical(before)) < CHANGE_LEAST_BYTES)
        return CHANGE_NOISE;
    if (freedom < 2)
        return CHANGE_UNKNOWN;
    double pooled =
        ((before->runs - 1) * before->log_variance + (after->runs - 1) * after->log_variance) /
        freedom;
    double variance =
        fmax(fmax(pooled, SPREAD_LEAST * SPREAD_LEAST) * (1 / before->runs + 1 / after->runs),
             before->log_variance / before->runs + after->log_variance / after->runs);
    /* This is a bound on how often t is so far from 0. */
    if (pow(1 + difference * difference / variance / freedom, -freedom / 2) > chance)
        return CHANGE_NOISE;
    return difference > 0 ? CHANGE_GREW : CHANGE_SHRANK;
}

/* `later` is the share of all the time that lies on the later side. */
static enum change judge(const struct statement_row *row, double later, double chance)
{
    if (row->before.runs == 0)
        return pow(later, row->figures.runs) < chance ? CHANGE_NEW : CHANGE_UNKNOWN;
    if (row->figures.runs == 0)
        return pow(1 - later, row->before.runs) < chance ? CHANGE_GONE : CHANGE_UNKNOWN;
    return judge_peaks(&row->before, &row->figures, chance);
}

static int compare_changes(const void *left, const void *right)
{
    const struct statement_row *a = left, *b = right;
    bool is_sure = a->change < CHANGE_NOISE || b->change < CHANGE_NOISE;
    if (is_sure && a->change != b->change)
        return a->change < b->change ? -1 : 1;
    double by_a = fabs(typical(&a->figures) - typical(&a->before));
    double by_b = fabs(typical(&b->figures) - typical(&b->before));
    return is_sure && by_a != by_b ? (by_a > by_b ? -1 : 1) : compare_peaks(left, right);
}

static double length_ms(const struct stretch *stretch)
{
    const struct profile *profile = stretch->profile;
    return fmax(fmin((double)stretch->to_ms, (double)profile->taken_ms) -
                    fmax((double)stretch->from_ms, (double)profile->process.started_ms),
                1);
}

static struct statement_rows compare(enum account_kind by, const struct stretch *before,
                                     const struct stretch *after)
{
    struct summing summing = {.by = by};
    add_stretch(&summing, after, false);
    add_stretch(&summing, before, true);
    struct statement_rows rows = finish(after->profile, &summing);
    for (struct statement_row *row = rows.items; row < rows.items + rows.count; row++) {
        row->change = judge(row, length_ms(after) / (length_ms(before) + length_ms(after)),
                            CHANCE_MOST / (double)rows.count);
        row->ratio = row->before.runs > 0 ? typical(&row->figures) / typical(&row->before) : 0;
    }
    sort_items(rows.items, rows.count, sizeof *rows.items, compare_changes);
    return rows;
}

struct statement_rows statements_split(struct profile *profile, enum account_kind by,
                                       int64_t since_ms, int64_t split_ms)
{
    return compare(by, &(struct stretch){profile, since_ms, split_ms, true},
                   &(struct stretch){profile, split_ms, INT64_MAX, true});
}

struct statement_rows statements_compare(struct profile *profile, enum account_kind by,
                                         int64_t since_ms, struct profile *base)
{
    return compare(by, &(struct stretch){base, 0, INT64_MAX, true},
                   &(struct stretch){profile, since_ms, INT64_MAX, true});
}

int64_t statements_lately_ms(const struct profile *profile)
{
    int64_t half = (profile->taken_ms - profile->process.started_ms) / 2;
    return half < LATELY_MS ? half : LATELY_MS;
}

struct statement_rows statements_lately(struct profile *profile)
{
    struct statement_rows rows = statements_rank(profile, ACCOUNT_SHAPE, 0);
    struct statement_rows split = statements_split(
        profile, ACCOUNT_SHAPE, 0, profile->taken_ms - statements_lately_ms(profile));
    struct hash places = {0};
    for (size_t i = 0; i < split.count; i++)
        hash_intern(&places, (const void *)&split.items[i].account, sizeof(void *), i);
    for (struct statement_row *row = rows.items; row < rows.items + rows.count; row++) {
        const struct statement_row *compared =
            &split.items[hash_find(&places, (const void *)&row->account, sizeof(void *))];
        row->before = compared->before;
        row->change = compared->change;
        row->ratio = compared->ratio;
    }
    hash_release(&places);
    return rows;
}

struct shown statement_id(const struct statement_row *row)
{
    const char *shape = row->statement ? row->statement : "";
    struct shown id;
    snprintf(id.text, sizeof id.text, "%08" PRIx32, format_crc32(0, shape, strlen(shape)));
    return id;
}

struct shown statement_change(const struct statement_row *row, bool only_sure)
{
    struct shown shown = {""};
    if (row->change == CHANGE_GREW || row->change == CHANGE_SHRANK)
        snprintf(shown.text, sizeof shown.text, "x%.*f", row->ratio < 1 ? 2 : 1, row->ratio);
    else if (!only_sure || row->change < CHANGE_NOISE)
        snprintf(shown.text, sizeof shown.text, "%s",
                 row->change == CHANGE_UNKNOWN ? "?" : change_names[row->change]);
    return shown;
}

struct shown statement_waits(const struct run_figures *figures)
{
    struct shown shown = {""};
    if (figures->waiters > 0)
        snprintf(shown.text, sizeof shown.text, "%.18s: %.18s",
                 show_count(ceil(figures->waiters)).text,
                 show_duration(figures->waited_ms / 1000).text);
    return shown;
}

const char *statement_users(struct profile *profile, const struct statement_row *row)
{
    const char *const *users = row->users.items;
    if (row->users.count < 2)
        return row->users.count ? users[0] : NULL;
    return row->users.count == 2
               ? pool_format(&profile->pool, "%s, %s", users[0], users[1])
               : pool_format(&profile->pool, "%s and %zu more", users[0], row->users.count - 1);
}
