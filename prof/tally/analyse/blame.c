/* See blame.h. A row is a sum of shares, each sorted by the lifetime of its site's group. */
#include "prof/tally/analyse/blame.h"

#include "prof/tally/analyse/movers.h"
#include "prof/tally/read/source.h"
#include "prof/tally/symbols/names.h"

#include <stdlib.h>
#include <string.h>

#define USUAL_BASE_MS 60000
/* A poll reads symbols when a session holds this much at sites that it has not seen before. */
#define UNNAMED_MOST (2.0 * MIB)

struct site_use {
    const char *group;
    enum lifetime lifetime;
};

/* What earlier polls found out about sites, by their kind and addresses. */
struct blame_memory {
    int pid;
    struct hash sites;
    ARRAY(struct site_use) uses;
    struct pool pool;
};

struct weight {
    const char *name;
    double bytes;
};

/* A row, and what has gone into it by group and by statement. */
struct sum {
    struct session_row row;
    const char *name; /* of the user or the statement that it sums */
    double base_bytes;
    const struct session *last; /* that has a part in it */
    ARRAY(struct weight) groups, statements;
};

struct summing {
    struct profile *profile;
    const struct blame_memory *memory; /* if set, the profile has no names */
    struct blame_scope scope;
    struct site_value *values; /* of the sites at that moment; NULL in a poll */
};

static size_t site_key(const struct profile *profile, uint32_t index, uint64_t *key)
{
    const struct site *site = &profile->sites.items[index];
    const struct stack *stack = &profile->stacks.items[site->stack];
    key[0] = site->kind;
    for (uint32_t i = 0; i < stack->depth; i++)
        key[i + 1] = profile->frames.items[stack->frames[i]].address;
    return (stack->depth + 1) * sizeof *key;
}

static struct site_use use_of(const struct summing *summing, uint32_t site)
{
    if (site == NONE)
        return (struct site_use){0};
    if (!summing->memory) {
        struct group group = site_group(summing->profile, site);
        return (struct site_use){group.name, group.lifetime};
    }
    uint64_t key[PROFILE_DEPTH_LIMIT + 1];
    uint32_t index = hash_find(&summing->memory->sites, key, site_key(summing->profile, site, key));
    return index != NONE ? summing->memory->uses.items[index] : (struct site_use){0};
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct weight *)left)->name, ((const struct weight *)right)->name);
}

/* The name with the most bytes in all, or NULL if there are no weights. */
static const char *heaviest(struct weight *weights, size_t count)
{
    sort_items(weights, count, sizeof *weights, compare_names);
    struct weight best = {0};
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && strcmp(weights[i].name, weights[i - 1].name) == 0)
            weights[i].bytes += weights[i - 1].bytes;
        if (weights[i].bytes > best.bytes)
            best = weights[i];
    }
    return best.name;
}

/* Memory that should have gone with a statement or a connection, and has not, is of unknown life.
 */
static void add_by_lifetime(struct session_row *row, unsigned flags,
                            const struct session_share *share, enum lifetime lifetime,
                            double touched)
{
    double bytes = share->amount.bytes;
    if (lifetime != LIFETIME_SHARED && (flags & SESSION_OPEN))
        row->own_resident += touched * bytes;
    if (lifetime == LIFETIME_SHARED) {
        row->shared_bytes += bytes;
    } else if (lifetime == LIFETIME_STATEMENT && (flags & SESSION_RUNNING)) {
        row->statement_bytes += bytes;
        row->connection_bytes += bytes;
        row->statement_resident += touched * bytes;
        row->connection_resident += touched * bytes;
    } else if (lifetime == LIFETIME_CONNECTION && (flags & SESSION_OPEN)) {
        row->connection_bytes += bytes;
        row->connection_resident += touched * bytes;
    } else {
        row->unknown_bytes += bytes;
        row->unsure_bytes += share->is_current ? bytes : 0;
    }
}

static bool is_in_scope(const struct summing *summing, const struct session_share *share)
{
    return !summing->scope.sites || (share->site != NONE && summing->scope.sites[share->site]);
}

/* Pages are counted by site, so the sessions of one site are taken to be alike in this. */
static double touched_share(const struct summing *summing, uint32_t site)
{
    const struct site_value *value =
        summing->values && site != NONE ? &summing->values[site] : NULL;
    return value && value->bytes ? site_value_resident(value) / (double)value->bytes : 1;
}

static void add_share(const struct summing *summing, struct sum *sum, const struct session *session,
                      const struct session_share *share)
{
    if (!is_in_scope(summing, share))
        return;
    struct site_use use = use_of(summing, share->site);
    amount_add(&sum->row.amount, &share->amount);
    add_by_lifetime(&sum->row, session->flags, share, use.lifetime,
                    touched_share(summing, share->site));
    if (use.group)
        *ARRAY_PUSH(sum->groups) = (struct weight){use.group, share->amount.bytes};
    if (share->statement)
        *ARRAY_PUSH(sum->statements) = (struct weight){share->statement, share->amount.bytes};
}

static struct session_row finish(struct sum *sum)
{
    sum->row.group = heaviest(sum->groups.items, sum->groups.count);
    sum->row.statement = heaviest(sum->statements.items, sum->statements.count);
    free(sum->groups.items);
    free(sum->statements.items);
    return sum->row;
}

static struct session_row row_of(const struct summing *summing, const struct session *session)
{
    struct sum sum = {.row = {.id = session->id,
                              .sessions = session->members,
                              .user = session->user,
                              .session = session,
                              .open = session->flags & SESSION_OPEN,
                              .running = session->flags & SESSION_RUNNING,
                              .system = session->flags & SESSION_SYSTEM,
                              .running_statement = session->running_statement,
                              .run = session->run}};
    for (size_t i = 0; i < session->share_count; i++)
        add_share(summing, &sum, session, &session_shares(summing->profile, session)[i]);
    return finish(&sum);
}

static int compare_rows(const void *left, const void *right)
{
    const struct session_row *a = left, *b = right;
    if (a->amount.bytes != b->amount.bytes)
        return a->amount.bytes > b->amount.bytes ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

/* The point that changes are counted from, or NULL. Stores how long before that is. */
static const struct timeline_point *find_base(const struct profile *profile, double *seconds)
{
    const struct timeline *timeline = profile->timeline;
    if (!timeline)
        return NULL;
    uint64_t shown_ms = timeline_shown(timeline)->head.time_ms;
    const struct timeline_point *base =
        timeline->base ? timeline->base
                       : timeline_nearest(timeline, shown_ms - size_min(shown_ms, USUAL_BASE_MS));
    *seconds = ((double)shown_ms - (double)base->head.time_ms) / 1000;
    return *seconds != 0 || timeline->base ? base : NULL;
}

/* A session that is not among the largest at the base counts as having held nothing there. */
static void add_changes(const struct profile *profile, struct blame *blame)
{
    const struct timeline_point *base = find_base(profile, &blame->change_seconds);
    if (!base)
        return;
    struct session_list then = sessions_at(profile, base);
    struct hash listed = {0}, present = {0};
    for (size_t i = then.first; i < then.first + then.count; i++)
        hash_intern(&listed, &profile->sessions->all.items[i].id, sizeof(uint64_t), i);
    for (size_t i = 0; i < blame->rows.count; i++) {
        struct session_row *row = &blame->rows.items[i];
        hash_intern(&present, &row->id, sizeof row->id, i);
        uint32_t at = hash_find(&listed, &row->id, sizeof row->id);
        const struct session *before = at != NONE ? &profile->sessions->all.items[at] : NULL;
        row->has_change = true;
        row->change = row->amount.bytes - session_amount(profile, before).bytes;
    }
    hash_release(&listed);
    for (size_t i = then.first; profile->has_base && i < then.first + then.count; i++) {
        const struct session *gone = &profile->sessions->all.items[i];
        if (gone->id && hash_find(&present, &gone->id, sizeof gone->id) == NONE)
            *ARRAY_PUSH(blame->rows) =
                (struct session_row){gone->id, 1, gone->user, .has_change = true,
                                     .change = -session_amount(profile, gone).bytes};
    }
    hash_release(&present);
}

/* Sessions that are not listed singly are the smallest, and are taken to be alike. */
static void add_spread(struct blame *blame)
{
    blame->open_count = blame->open_rest.sessions;
    blame->open_bytes = blame->open_rest.amount.bytes;
    blame->closed_bytes = blame->closed_rest.amount.bytes;
    for (size_t i = 0; i < blame->rows.count; i++) {
        const struct session_row *row = &blame->rows.items[i];
        blame->open_count += row->open;
        *(row->open ? &blame->open_bytes : &blame->closed_bytes) += row->amount.bytes;
    }
    if (blame->open_rest.sessions)
        blame->median_bytes = blame->open_rest.amount.bytes / (double)blame->open_rest.sessions;
    for (size_t i = 0, larger = 0; i < blame->rows.count; i++) {
        if (blame->rows.items[i].open && larger++ == blame->open_count / 2)
            blame->median_bytes = blame->rows.items[i].amount.bytes;
    }
}

static void list_singly(const struct summing *summing, struct session_list list,
                        struct blame *blame)
{
    for (size_t i = list.first; i < list.first + list.count; i++) {
        struct session_row row = row_of(summing, &summing->profile->sessions->all.items[i]);
        *(row.id     ? ARRAY_PUSH(blame->rows)
          : row.open ? &blame->open_rest
                     : &blame->closed_rest) = row;
    }
    sort_items(blame->rows.items, blame->rows.count, sizeof(struct session_row), compare_rows);
    if (!summing->scope.point)
        add_changes(summing->profile, blame);
    add_spread(blame);
}

struct regrouping {
    const struct summing *summing;
    struct hash index;
    ARRAY(struct sum) sums;
};

static struct sum *sum_for(struct regrouping *regrouping, const struct session *session,
                           const struct session_share *share)
{
    bool by_user = regrouping->summing->scope.key == BLAME_BY_USER;
    const char *name = by_user ? session->user : share->statement;
    uint32_t at = hash_intern(&regrouping->index, name ? name : "", name ? strlen(name) + 1 : 0,
                              regrouping->sums.count);
    if (at == regrouping->sums.count)
        *ARRAY_PUSH(regrouping->sums) = (struct sum){.row.user = session->user, .name = name};
    struct sum *sum = &regrouping->sums.items[at];
    if (sum->row.user != session->user)
        sum->row.user = NULL;
    return sum;
}

static void regroup_list(struct regrouping *regrouping, struct session_list list, bool is_base)
{
    const struct profile *profile = regrouping->summing->profile;
    list = sessions_summed(list, regrouping->summing->scope.key == BLAME_BY_USER ? ACCOUNT_USER
                                                                                 : ACCOUNT_SHAPE);
    for (size_t i = list.first; i < list.first + list.count; i++) {
        const struct session *session = &profile->sessions->all.items[i];
        for (size_t at = 0; at < session->share_count; at++) {
            const struct session_share *share = &session_shares(profile, session)[at];
            if (!is_in_scope(regrouping->summing, share))
                continue;
            struct sum *sum = sum_for(regrouping, session, share);
            if (is_base) {
                sum->base_bytes += share->amount.bytes;
                continue;
            }
            add_share(regrouping->summing, sum, session, share);
            sum->row.sessions += sum->last != session ? session->members : 0;
            sum->row.open |= (session->flags & SESSION_OPEN) != 0;
            sum->last = session;
        }
    }
}

static void list_sums(const struct summing *summing, struct session_list list, struct blame *blame)
{
    const struct profile *profile = summing->profile;
    struct regrouping regrouping = {.summing = summing};
    regroup_list(&regrouping, list, false);
    const struct timeline_point *base =
        summing->scope.point ? NULL : find_base(profile, &blame->change_seconds);
    if (base)
        regroup_list(&regrouping, sessions_at(profile, base), true);
    for (size_t i = 0; i < regrouping.sums.count; i++) {
        struct sum *sum = &regrouping.sums.items[i];
        struct session_row row = finish(sum);
        if (summing->scope.key == BLAME_BY_STATEMENT)
            row.statement = sum->name;
        row.has_change = base != NULL;
        row.change = row.amount.bytes - sum->base_bytes;
        if (row.amount.bytes > 0 || profile->has_base)
            *ARRAY_PUSH(blame->rows) = row;
    }
    sort_items(blame->rows.items, blame->rows.count, sizeof(struct session_row), compare_rows);
    hash_release(&regrouping.index);
    free(regrouping.sums.items);
}

static void analyse(const struct summing *summing, struct blame *blame)
{
    struct profile *profile = summing->profile;
    *blame = (struct blame){.note = sessions_missing(profile), .open_rest.open = true};
    blame->known = !blame->note;
    if (!blame->known)
        return;
    blame->is_server = profile->sessions->source == SESSIONS_FROM_SERVER;
    for (size_t i = 0; i < profile->sites.count; i++) {
        if (profile->sites.items[i].kind == SITE_HEAP)
            blame->heap_bytes += profile->sites.items[i].live.bytes;
    }
    const struct timeline_point *point = summing->scope.point;
    (summing->scope.key == BLAME_BY_SESSION ? list_singly : list_sums)(
        summing, point ? sessions_at(profile, point) : sessions_shown(profile), blame);
}

void blame_within(struct profile *profile, const struct blame_scope *scope, struct blame *blame)
{
    struct summing summing = {profile, NULL, *scope, sites_at(profile, scope->point)};
    analyse(&summing, blame);
    free(summing.values);
}

void blame_release(struct blame *blame)
{
    free(blame->rows.items);
    *blame = (struct blame){0};
}

const struct session_row *blame_find(const struct blame *blame, uint64_t id)
{
    for (size_t i = 0; i < blame->rows.count; i++) {
        if (blame->rows.items[i].id == id)
            return &blame->rows.items[i];
    }
    return NULL;
}

static bool needs_names(struct profile *profile, const struct blame_memory *memory, bool is_hurried)
{
    struct session_list list = sessions_shown(profile);
    for (size_t i = list.first; i < list.first + list.count; i++) {
        const struct session *session = &profile->sessions->all.items[i];
        double unnamed = 0;
        for (size_t at = 0; at < session->share_count; at++) {
            const struct session_share *share = &session_shares(profile, session)[at];
            if (share->site != NONE && !(is_hurried && share->is_current) &&
                !use_of(&(struct summing){profile, .memory = memory}, share->site).group)
                unnamed += share->amount.bytes;
        }
        if (unnamed >= UNNAMED_MOST)
            return true;
    }
    return false;
}

static void remember_sites(struct profile *profile, struct blame_memory *memory)
{
    names_resolve(profile, NULL);
    for (uint32_t site = 0; site < profile->sites.count; site++) {
        uint64_t key[PROFILE_DEPTH_LIMIT + 1];
        size_t size = site_key(profile, site, key), count = memory->uses.count;
        if (hash_intern(&memory->sites, key, size, count) != count)
            continue;
        struct group group = site_group(profile, site);
        *ARRAY_PUSH(memory->uses) = (struct site_use){
            pool_copy(&memory->pool, group.name, strlen(group.name)), group.lifetime};
    }
}

bool blame_poll(struct blame_poll *poll, const struct target *target, struct failure *failure)
{
    struct profile *profile =
        source_open_target(target, SOURCE_SESSIONS | SOURCE_NO_SITES, failure);
    if (!profile)
        return false;
    if (poll->memory && poll->memory->pid != target->pid)
        blame_poll_release(poll);
    if (!poll->memory) {
        poll->memory = allocate(1, sizeof *poll->memory);
        poll->memory->pid = target->pid;
    }
    blame_release(&poll->blame);
    profile_destroy(poll->profile);
    poll->profile = profile;
    if (needs_names(profile, poll->memory, poll->is_hurried))
        remember_sites(profile, poll->memory);
    analyse(&(struct summing){profile, .memory = poll->memory}, &poll->blame);
    return true;
}

void blame_poll_release(struct blame_poll *poll)
{
    blame_release(&poll->blame);
    profile_destroy(poll->profile);
    if (poll->memory) {
        hash_release(&poll->memory->sites);
        free(poll->memory->uses.items);
        pool_release(&poll->memory->pool);
    }
    free(poll->memory);
    *poll = (struct blame_poll){0};
}
