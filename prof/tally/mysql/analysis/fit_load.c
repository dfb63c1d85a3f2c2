/* From a history to the load that a plan must carry. See fit.h.
 *
 * A moment is built up from its sites, and not taken as RSS less the knobs: the two are measured
 * some time apart, so after a pool was shrunk or a herd has left their difference is nonsense. */
#include "prof/tally/mysql/analysis/fit.h"

#include "prof/tally/analyse/outlook.h"
#include "prof/tally/analyse/statements.h"
#include "prof/tally/model/sessions.h"
#include "prof/tally/mysql/analysis/groups.h"
#include "prof/tally/read/headroom.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A cache with this share of its bytes resident is full. */
#define FULL_SHARE 0.9
/* The pool is still filling if it gained this share of its size in the last quarter of the time. */
#define FILLING_SHARE 0.01
/* Free pages wait before they go back, so a peak comes with this share of what the clients hold. */
#define FREE_SHARE 0.125

static const struct {
    const char *setting;
    enum variable variable;
    const char *groups[4];
} knobs[KNOB_COUNT] = {
    [KNOB_POOL] = {"innodb_buffer_pool_size", VARIABLE_POOL_SIZE, {GROUP_POOL}},
    [KNOB_LOG_BUFFER] = {"innodb_log_buffer_size",
                         VARIABLE_LOG_BUFFER,
                         {"redo log buffer", "redo log mappings"}},
    [KNOB_KEY_CACHE] = {"key_buffer_size", VARIABLE_KEY_BUFFER, {"key cache"}},
    [KNOB_ARIA_CACHE] = {"aria_pagecache_buffer_size", VARIABLE_ARIA_CACHE, {"Aria page cache"}},
    [KNOB_QUERY_CACHE] = {"query_cache_size", VARIABLE_QUERY_CACHE, {"query cache"}},
    [KNOB_PERFORMANCE_SCHEMA] = {"performance_schema",
                                 VARIABLE_PERFORMANCE_SCHEMA,
                                 {"performance_schema itself",
                                  "performance_schema statement history",
                                  "performance_schema table statistics",
                                  "performance_schema prepared statements"}},
    [KNOB_TABLE_CACHE] = {"table_open_cache", VARIABLE_TABLE_CACHE, {"table cache and partitions"}},
    [KNOB_SORT] = {"sort_buffer_size", VARIABLE_SORT_BUFFER, {"sort buffers"}},
    [KNOB_JOIN] = {"join_buffer_size", VARIABLE_JOIN_BUFFER, {"join buffers"}},
    [KNOB_TEMPORARY] = {"tmp_table_size",
                        VARIABLE_TEMPORARY_TABLE,
                        {"internal temporary tables", "DISTINCT values", "open cursors"}},
    [KNOB_READ] = {"read_buffer_size", VARIABLE_READ_BUFFER, {"read buffers"}},
    [KNOB_BINLOG_CACHE] = {"binlog_cache_size", VARIABLE_BINLOG_CACHE, {"binary log caches"}},
    [KNOB_INDEX_BUILD] = {"innodb_sort_buffer_size",
                          VARIABLE_INDEX_SORT_BUFFER,
                          {"InnoDB index builds"}},
};

static const char *const pool_tables[] = {"buffer pool bookkeeping", GROUP_HASH_INDEX,
                                          "InnoDB locks and transactions"};

/* Beside the knobs, what a site can count towards. */
enum {
    ROLE_POOL_TABLES = KNOB_COUNT,
    ROLE_CLIENTS,
    ROLE_SHARED
};

struct observer {
    struct profile *profile;
    const struct explanation *explanation;
    struct fit_load *load;
    unsigned *roles;           /* by site */
    const char **groups;       /* by site */
    double block[KNOB_COUNT];  /* the largest block of a cache, or share of one session */
    double blocks[KNOB_COUNT]; /* how many such blocks a cache has */
    double pool_earlier;       /* what was resident of it, a quarter of the time before the end */
    double most_threads;
    double highest_rest;
    ARRAY(double) misses; /* by how much each point's sites and figures miss its RSS */
};

/* Whether a point says what was resident of each site. Those of format 1.0 do not. */
static bool knows_resident(const struct timeline_point *point)
{
    return point->head.figures[FIGURE_RESIDENT_METADATA];
}

static bool is_among(const char *name, const char *const *names, size_t count)
{
    while (count && !(names[count - 1] && strcmp(names[count - 1], name) == 0))
        count--;
    return count;
}

static unsigned role_of(const struct group *group)
{
    for (unsigned knob = 0; knob < KNOB_COUNT; knob++) {
        if (is_among(group->name, knobs[knob].groups, COUNT_OF(knobs[knob].groups)))
            return knob;
    }
    if (is_among(group->name, pool_tables, COUNT_OF(pool_tables)))
        return ROLE_POOL_TABLES;
    return group->lifetime == LIFETIME_SHARED ? ROLE_SHARED : ROLE_CLIENTS;
}

static bool is_fixed(unsigned role)
{
    return role < KNOB_FIRST_VARYING || role == ROLE_POOL_TABLES;
}

/* The parts whose size a setting fixes only ever fill, so their present is their peak. */
static void take_present(struct observer *observer)
{
    struct profile *profile = observer->profile;
    struct fit_load *load = observer->load;
    double mapped[KNOB_COUNT] = {0}, mapped_resident[KNOB_COUNT] = {0};
    for (uint32_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        struct group group = site_group(profile, i);
        unsigned role = observer->roles[i] = role_of(&group);
        double resident = observer->explanation->site_resident[i];
        observer->groups[i] = group.name;
        if (role == ROLE_POOL_TABLES) {
            load->tables_requested += site->live.bytes;
            load->tables_resident += resident;
        }
        if (role >= KNOB_FIRST_VARYING)
            continue;
        load->parts[role].requested += site->live.bytes;
        load->parts[role].resident += resident;
        mapped[role] += site->kind == SITE_MMAP ? site->live.bytes : 0;
        mapped_resident[role] += site->kind == SITE_MMAP ? resident : 0;
        double count = fmax(site->live.count, 1);
        if (site->live.bytes / count > observer->block[role]) {
            observer->block[role] = site->live.bytes / count;
            observer->blocks[role] = count;
        }
    }
    for (size_t knob = 0; knob < KNOB_FIRST_VARYING; knob++) {
        struct fit_part *part = &load->parts[knob];
        part->data = mapped[knob] > 0 ? mapped_resident[knob] : part->resident;
        part->fills = part->resident >= FULL_SHARE * part->requested;
    }
}

/* Shared memory that is untouched now was untouched before, though no audit may have said so. */
static double resident_at(const struct observer *observer, size_t site,
                          const struct site_value *value)
{
    double resident = fmax((double)value->bytes - (double)value->untouched, 0);
    double untouched_now = observer->profile->sites.items[site].live.bytes -
                           observer->explanation->site_resident[site];
    if (observer->roles[site] == ROLE_SHARED)
        resident = fmin(resident, fmax((double)value->bytes - untouched_now, 0));
    return resident;
}

/* A point lists only its largest sessions. The others are taken to hold half as much each. */
static void count_holders(struct observer *observer, const struct timeline_point *point,
                          const double *requested, struct fit_moment *moment)
{
    const struct profile *profile = observer->profile;
    struct session_list list = sessions_at(profile, point);
    double listed[KNOB_COUNT] = {0}, listed_bytes[KNOB_COUNT] = {0};
    for (size_t i = 0; list.present && i < list.count; i++) {
        const struct session *session = &profile->sessions->all.items[list.first + i];
        const struct session_share *shares = session_shares(profile, session);
        double held[ROLE_SHARED + 1] = {0};
        for (size_t j = 0; session->id && j < session->share_count; j++) {
            if (shares[j].site != NONE)
                held[observer->roles[shares[j].site]] += shares[j].amount.bytes;
        }
        double own = held[ROLE_CLIENTS];
        for (size_t knob = KNOB_SORT; knob < KNOB_COUNT; knob++) {
            own += held[knob];
            listed[knob] += held[knob] > 0;
            listed_bytes[knob] += held[knob];
            observer->block[knob] = fmax(observer->block[knob], held[knob]);
        }
        observer->load->largest_session = fmax(observer->load->largest_session, own);
    }
    for (size_t knob = KNOB_SORT; knob < KNOB_COUNT; knob++) {
        if (listed[knob] > 0) {
            double others = 2 * fmax(requested[knob] / listed_bytes[knob] - 1, 0);
            moment->holders[knob] = fmin(moment->holders[knob], listed[knob] * (1 + others));
        }
        moment->holders[knob] = fmin(moment->holders[knob], observer->most_threads);
    }
}

static void note_largest(struct observer *observer, const struct site_value *values)
{
    struct hash names = {0};
    double *sums = allocate(observer->profile->sites.count + 1, sizeof *sums);
    observer->load->largest_bytes = 0;
    for (size_t i = 0, count = 0; i < observer->profile->sites.count; i++) {
        if (observer->roles[i] < ROLE_CLIENTS || !values[i].bytes)
            continue;
        const char *name = observer->groups[i];
        uint32_t index = hash_intern(&names, name, strlen(name), count);
        count += index == count;
        sums[index] += resident_at(observer, i, &values[i]);
        if (sums[index] > observer->load->largest_bytes) {
            observer->load->largest_bytes = sums[index];
            observer->load->largest = name;
        }
    }
    free(sums);
    hash_release(&names);
}

/* What the sites of each role hold at one point. */
struct sums {
    double requested[ROLE_SHARED + 1], resident[ROLE_SHARED + 1], count[ROLE_SHARED + 1];
};

static void sum_site(const struct observer *observer, struct sums *sums, size_t site,
                     const struct site_value *value, double sign)
{
    unsigned role = observer->roles[site];
    sums->requested[role] += sign * (double)value->bytes;
    sums->resident[role] += sign * resident_at(observer, site, value);
    sums->count[role] += sign * (double)value->count;
}

/* The most that the process can have had near a point, by the kernel's record of its highest RSS.
 */
static double highest_own(const struct observer *observer, const struct timeline_point *near)
{
    const struct headroom *room = observer->profile->room;
    if (!room || (double)room->peak_rss < point_figure(near, FIGURE_RSS))
        return INFINITY;
    return point_own(near) + (double)room->peak_rss - point_figure(near, FIGURE_RSS);
}

/* `measured` has the figures: it is the point itself, unless that is a peak too brief for them. */
static double add_moment(struct observer *observer, const struct timeline_point *point,
                         const struct timeline_point *measured, const struct sums *sums)
{
    struct fit_moment *moment = ARRAY_PUSH(observer->load->moments);
    double sites = 0, busy = 0;
    for (unsigned role = 0; role <= ROLE_SHARED; role++) {
        sites += sums->resident[role];
        busy += is_fixed(role) || role == ROLE_SHARED ? 0 : sums->resident[role];
    }
    double stacks = point_figure(measured, FIGURE_RESIDENT_STACKS);
    double kept = point_figure(measured, FIGURE_RESIDENT_CACHED) +
                  point_figure(measured, FIGURE_RESIDENT_GAPS) +
                  point_figure(measured, FIGURE_RESIDENT_METADATA) + stacks;
    double waiting = point_figure(measured, FIGURE_RESIDENT_DIRTY) +
                     point_figure(measured, FIGURE_RESIDENT_HOLES);
    double miss = highest_own(observer, measured) - sites - kept;
    if (point == measured)
        *ARRAY_PUSH(observer->misses) = miss = point_own(point) - sites - kept - waiting;
    /* Buffers that came after the last audit count as resident, which RSS may belie. */
    double touched = miss < 0 && busy > 0 ? fmax(1 + miss / busy, 1 - FULL_SHARE) : 1;
    for (size_t knob = KNOB_FIRST_VARYING; knob < KNOB_COUNT; knob++) {
        moment->held[knob] = sums->resident[knob] * touched;
        moment->holders[knob] = sums->count[knob];
    }
    moment->clients = sums->resident[ROLE_CLIENTS] * touched + stacks;
    moment->rest = moment->clients - stacks + sums->resident[ROLE_SHARED] + kept +
                   fmin(waiting, FREE_SHARE * moment->clients);
    count_holders(observer, point, sums->requested, moment);
    return moment->rest;
}

static int compare_numbers(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void take_moments(struct observer *observer)
{
    struct profile *profile = observer->profile;
    const struct timeline *timeline = profile->timeline;
    const struct timeline_point *highest = timeline->points.items;
    double late_ms =
        (double)timeline_last(timeline)->head.time_ms - observer->load->watched_seconds * 1000 / 4;
    struct site_value *values = timeline_values(profile);
    struct sums sums = {0};
    for (size_t i = 0; i < timeline->points.count; i++) {
        const struct timeline_point *point = &timeline->points.items[i];
        for (size_t j = 0; j < point->change_count; j++) {
            const struct site_change *change = &timeline->changes.items[point->first_change + j];
            sum_site(observer, &sums, change->site, &values[change->site], -1);
            sum_site(observer, &sums, change->site, &change->value, 1);
            values[change->site] = change->value;
        }
        if ((double)point->head.time_ms <= late_ms)
            observer->pool_earlier = sums.resident[KNOB_POOL];
        double rest = add_moment(observer, point, point, &sums);
        highest = rest > observer->highest_rest ? point : highest;
        observer->highest_rest = fmax(observer->highest_rest, rest);
    }
    free(values);
    if (timeline->has_peak) {
        const struct timeline_point *peak = &timeline->peak;
        values = timeline_values_at(profile, peak);
        sums = (struct sums){0};
        for (size_t i = 0; i < profile->sites.count; i++)
            sum_site(observer, &sums, i, &values[i], 1);
        free(values);
        const struct timeline_point *measured =
            knows_resident(peak) ? peak : timeline_nearest(timeline, peak->head.time_ms);
        if (add_moment(observer, peak, measured, &sums) > observer->highest_rest)
            highest = peak;
    }
    values = timeline_values_at(profile, highest);
    note_largest(observer, values);
    free(values);

    /* What is always missing is real: the libraries' data, and the rounding of blocks. */
    sort_items(observer->misses.items, observer->misses.count, sizeof(double), compare_numbers);
    double missing = fmax(observer->misses.items[observer->misses.count / 2], 0);
    for (size_t i = 0; i < observer->load->moments.count; i++)
        observer->load->moments.items[i].rest += missing;
}

/* People set powers of two, and the blocks add headers or fall a little short. */
static double likely_setting(double bytes)
{
    return bytes >= KIB ? exp2(round(log2(bytes))) : 0;
}

/* Without the variables, the blocks tell most of them. */
static void infer_values(struct observer *observer)
{
    struct fit_load *load = observer->load;
    for (size_t knob = 0; knob < KNOB_COUNT; knob++) {
        struct fit_part *part = &load->parts[knob];
        bool is_cache = knob >= KNOB_KEY_CACHE && knob <= KNOB_QUERY_CACHE;
        part->value = likely_setting(is_cache ? part->requested : observer->block[knob]);
        part->is_inferred = true;
    }
    /* MariaDB has two log buffers. A single mapping is the log itself. */
    if ((load->releases & MARIADB) && observer->blocks[KNOB_LOG_BUFFER] != 2)
        load->parts[KNOB_LOG_BUFFER].value = 0;
    double chunk = round(observer->block[KNOB_POOL] / fit_pool_mapped(load) / MIB) * MIB;
    double chunks = round(load->parts[KNOB_POOL].requested / observer->block[KNOB_POOL]);
    load->parts[KNOB_POOL].value = chunk * chunks;
    load->parts[KNOB_POOL].is_inferred = false;
    load->pool_chunk = (load->releases & MYSQL) || chunks > 1 ? chunk : 0;
    /* Switched off, it still takes a little. */
    load->parts[KNOB_PERFORMANCE_SCHEMA].value =
        load->parts[KNOB_PERFORMANCE_SCHEMA].requested > 32 * MIB;
}

static void take_values(struct observer *observer, const struct variables *variables)
{
    struct fit_load *load = observer->load;
    for (size_t knob = 0; knob < KNOB_COUNT; knob++) {
        struct fit_part *part = &load->parts[knob];
        enum variable variable = knobs[knob].variable;
        if (knob == KNOB_INDEX_BUILD && (load->releases & MYSQL_FROM_8_0_28))
            variable = VARIABLE_INDEX_BUILD_BUFFER;
        const char *text = variables->values[variable];
        if (!*text)
            continue;
        part->value = variable_number(variables, variable) + (strcmp(text, "ON") == 0);
        part->is_inferred = false;
    }
    load->pool_chunk = variable_number(variables, VARIABLE_POOL_CHUNK_SIZE);
    load->pool_instances = variable_number(variables, VARIABLE_POOL_INSTANCES);
    load->connections = variable_number(variables, VARIABLE_MOST_CONNECTED);
    load->max_connections = variable_number(variables, VARIABLE_MAX_CONNECTIONS);
    /* Only the ledger has every large statement, and without it no cap is safe. */
    if (load->connections > 0 && !statements_missing(observer->profile)) {
        struct statement_rows rows = statements_rank(observer->profile, ACCOUNT_SHAPE, 0);
        load->largest_session += rows.count ? rows.items[0].figures.most : 0;
        load->max_session = variable_number(variables, VARIABLE_SESSION_MEMORY);
    }
    /* No more tables were ever open than the cache allows, but there may have been far fewer. */
    load->open_tables = variable_number(variables, VARIABLE_OPEN_TABLES);
}

static const char *find_obstacle(struct profile *profile, const struct explanation *explanation)
{
    return !explanation->server                                ? "it is neither MySQL nor MariaDB"
           : !profile->timeline                                ? "it has no history"
           : !knows_resident(timeline_last(profile->timeline)) ? "its history lacks resident sizes"
           : explanation->hugetlb ? "its huge pages are reserved apart from the limit"
                                  : NULL;
}

static void take_history(struct observer *observer)
{
    const struct timeline *timeline = observer->profile->timeline;
    const struct timeline_point *last = timeline_last(timeline);
    struct fit_load *load = observer->load;
    load->watched_seconds =
        (double)(last->head.time_ms - timeline->points.items[0].head.time_ms) / 1000;
    const struct headroom *room = observer->profile->room;
    struct limit limit = room ? room->limit : point_limit(last);
    load->limit = (double)limit.bytes;
    if (limit.source == point_limit(last).source)
        load->others = fmax((double)point_limit(last).used - point_own(last), 0);
    for (size_t i = 0; i < timeline->points.count; i++) {
        const struct timeline_point *point = &timeline->points.items[i];
        observer->most_threads = fmax(observer->most_threads, point_figure(point, FIGURE_THREADS));
    }
    take_moments(observer);
    for (size_t i = 0; i < load->moments.count; i++)
        load->moments.items[i].rest += (double)observer->explanation->swap;
    struct fit_part *pool = &load->parts[KNOB_POOL];
    pool->fills |= pool->resident - observer->pool_earlier > FILLING_SHARE * pool->requested;
}

const struct fit_load *fit_observe(struct profile *profile, const struct explanation *explanation,
                                   const struct variables *variables, struct failure *failure)
{
    const char *obstacle = find_obstacle(profile, explanation);
    if (obstacle) {
        fail(failure, "%s", obstacle);
        return NULL;
    }
    struct fit_load *load = pool_allocate(&profile->pool, sizeof *load);
    load->releases = server_releases(profile_server(profile));
    for (size_t knob = 0; knob < KNOB_COUNT; knob++)
        load->parts[knob].setting = setting_facts(knobs[knob].setting);
    if (load->releases & MYSQL_FROM_8_0_28)
        load->parts[KNOB_INDEX_BUILD].setting = setting_facts("innodb_ddl_buffer_size");
    struct observer observer = {
        .profile = profile,
        .explanation = explanation,
        .load = load,
        .roles = allocate(profile->sites.count + 1, sizeof *observer.roles),
        .groups = (const char **)allocate(profile->sites.count + 1, sizeof *observer.groups),
    };
    take_present(&observer);
    bool has_pool = observer.block[KNOB_POOL] >= MIB;
    if (has_pool) {
        take_history(&observer);
        infer_values(&observer);
        if (variables)
            take_values(&observer, variables);
    } else {
        fail(failure, "its buffer pool was not recognised");
    }
    profile_own(profile, load->moments.items, free);
    free(observer.roles);
    free((void *)observer.groups);
    free(observer.misses.items);
    return has_pool ? load : NULL;
}
