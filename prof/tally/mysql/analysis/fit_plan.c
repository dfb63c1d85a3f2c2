/* Chooses the settings. See fit.h.
 *
 * A forecast plays the moments of the load again under other values. The plan lowers values stage
 * by stage until the forecast fits, and then gives the pool what is left. It aims lower than what
 * it accepts, so that a plan that was followed is left as it is. */
#include "prof/tally/mysql/analysis/fit.h"

#include <math.h>
#include <stdlib.h>

/* A pool that fits is raised only if it can grow by this factor. */
#define RAISE_LEAST 1.25
/* Until the last stages, a setting is left alone unless it can save this share of the limit. */
#define WORTH_SHARE 0.02
#define WORTH_LEAST (2.0 * MIB)

/* The locks and hash tables for each byte of the pool. */
#define POOL_TABLES_MYSQL 0.065
#define POOL_TABLES_MARIADB 0.016
#define POOL_LEAST (32.0 * MIB)
#define POOL_MOST ((uint64_t)1 << 50)
#define USUAL_CHUNK (128.0 * MIB)
#define USUAL_INSTANCES 8
/* Of performance_schema's pages that are not resident, the share that new digests may bring in. */
#define RETURNING_SHARE 0.25
/* What a statement takes beyond its buffer once that overflows: the buffers of its files. */
#define SPILL_BYTES (1.0 * MIB)
#define SPILL_BYTES_HASH_JOIN (2.0 * MIB)
/* A cap is at least this many times the most that was seen. */
#define CAP_FACTOR 1.5
#define CAP_STEP 10
#define CAP_STEP_BYTES (16.0 * MIB)

#define KNOB_BIT(knob) (1U << (knob))
#define CACHES (KNOB_BIT(KNOB_KEY_CACHE) | KNOB_BIT(KNOB_ARIA_CACHE) | KNOB_BIT(KNOB_QUERY_CACHE))
#define BUFFERS (KNOB_BIT(KNOB_COUNT) - KNOB_BIT(KNOB_SORT))
#define EVERY_KNOB (KNOB_BIT(KNOB_COUNT) - 1)

/* In rising order of cost. A stage is taken if the load does not fit beside a pool of this share of
 * the limit, or of the size that it has used if that is less. */
static const struct stage {
    double pool_share;
    unsigned knobs;
    double floor; /* as a share of each setting's usual value */
} stages[] = {
    {1, BUFFERS, 1},
    {0.25, CACHES | KNOB_BIT(KNOB_TABLE_CACHE), 1},
    {0.25, KNOB_BIT(KNOB_SORT) | KNOB_BIT(KNOB_TEMPORARY) | KNOB_BIT(KNOB_LOG_BUFFER), 0.5},
    {0.25, KNOB_BIT(KNOB_PERFORMANCE_SCHEMA), 1},
    {0, EVERY_KNOB & ~KNOB_BIT(KNOB_POOL), 1},
    {0, KNOB_BIT(KNOB_SORT) | KNOB_BIT(KNOB_TEMPORARY) | KNOB_BIT(KNOB_LOG_BUFFER) | CACHES, 0.25},
};

struct values {
    double of[KNOB_COUNT];
};

struct planner {
    const struct fit_load *load;
    double limit, others;
    struct values present;
    struct pool *pool;
};

static bool is_mysql(const struct fit_load *load)
{
    return load->releases & MYSQL;
}

static double pool_bytes(const struct fit_load *load, double size, bool is_full)
{
    const struct fit_part *part = &load->parts[KNOB_POOL];
    double rate = is_mysql(load) ? POOL_TABLES_MYSQL : POOL_TABLES_MARIADB;
    double tables = fmax(load->tables_requested + (size - part->value) * rate, size * rate);
    double descriptors = fit_pool_mapped(load) - 1;
    double data = fmax(part->resident - part->value * descriptors, 0);
    if (is_full || data >= size)
        return size * fit_pool_mapped(load) + tables;
    return data + size * descriptors +
           tables * load->tables_resident / fmax(load->tables_requested, 1);
}

static double fixed_bytes(const struct fit_load *load, enum knob knob, double value, bool is_full)
{
    const struct fit_part *part = &load->parts[knob];
    if (knob == KNOB_POOL)
        return pool_bytes(load, value, is_full);
    if (part->value <= 0)
        return part->resident;
    if (knob == KNOB_PERFORMANCE_SCHEMA) {
        double returning = is_full ? RETURNING_SHARE * (part->requested - part->resident) : 0;
        return value == SETTING_OFF ? 0 : part->resident + returning;
    }
    if (knob == KNOB_LOG_BUFFER) {
        double all = fmax(part->requested - (part->value - value) * (is_mysql(load) ? 1 : 2), 0);
        return is_full ? all : fmin(part->resident, all);
    }
    double scale = value / part->value;
    return is_full ? part->requested * scale
                   : fmin(part->data, value) + (part->resident - part->data) * scale;
}

static double varying_bytes(const struct fit_load *load, const struct fit_moment *moment,
                            enum knob knob, double value)
{
    double held = moment->held[knob];
    if (value == load->parts[knob].value)
        return held;
    if (knob == KNOB_TABLE_CACHE)
        return held * fmin(value / fmax(load->open_tables, 1), 1);
    bool is_hash_join = knob == KNOB_JOIN && (load->releases & MYSQL_FROM_8);
    /* An index is built in up to three such buffers. */
    double buffers = knob == KNOB_INDEX_BUILD ? 3 : 1;
    return fmin(held, moment->holders[knob] *
                          (value * buffers + (is_hash_join ? SPILL_BYTES_HASH_JOIN : SPILL_BYTES)));
}

/* `full` has a bit for each cache that is taken to fill, beside those that were seen to. */
static double forecast(const struct planner *planner, const struct values *values, unsigned full)
{
    const struct fit_load *load = planner->load;
    if (values->of[KNOB_TEMPORARY] != planner->present.of[KNOB_TEMPORARY] && !is_mysql(load))
        full |= KNOB_BIT(KNOB_ARIA_CACHE);
    double fixed = planner->others, highest = 0;
    for (enum knob knob = 0; knob < KNOB_FIRST_VARYING; knob++)
        fixed += fixed_bytes(load, knob, values->of[knob],
                             load->parts[knob].fills || (full & KNOB_BIT(knob)));
    for (size_t i = 0; i < load->moments.count; i++) {
        const struct fit_moment *moment = &load->moments.items[i];
        double sum = moment->rest;
        for (enum knob knob = KNOB_FIRST_VARYING; knob < KNOB_COUNT; knob++)
            sum += varying_bytes(load, moment, knob, values->of[knob]);
        highest = fmax(highest, sum);
    }
    return fixed + highest;
}

static struct values with(struct values values, enum knob knob, double value)
{
    values.of[knob] = value;
    return values;
}

static bool fits(const struct planner *planner, struct values values, double share)
{
    return forecast(planner, &values, EVERY_KNOB) <= share * planner->limit;
}

/* The default number of instances depends on the version and on the host's CPUs, so from a GiB on
 * the plan names one. Below that the server starts with one, whatever is set. */
static double instances_at_start(const struct fit_load *load, double size)
{
    if (!is_mysql(load) || size < GIB)
        return 1;
    double most = load->pool_instances > 1 ? load->pool_instances : USUAL_INSTANCES;
    return fmin(most, floor(size / GIB));
}

/* What the running server rounds a size up to a multiple of. */
static double running_unit(const struct fit_load *load)
{
    return load->pool_chunk > 0 ? load->pool_chunk * fmax(load->pool_instances, 1) : 16.0 * MIB;
}

/* The largest size up to `size` that the server will start with, and not round up. MySQL shrinks
 * the chunk to fit a small pool, so a pool of one small chunk tells nothing of the setting. */
static double round_for_start(const struct fit_load *load, double size)
{
    double chunk = load->pool_chunk;
    if (is_mysql(load) && chunk == load->parts[KNOB_POOL].value)
        chunk = fmax(chunk, USUAL_CHUNK);
    if (chunk <= 0 || (is_mysql(load) && size < chunk))
        return floor(size / (16.0 * MIB)) * 16.0 * MIB;
    double unit = chunk * instances_at_start(load, size), whole = floor(size / unit) * unit;
    return whole == size || whole <= 0 ? whole : round_for_start(load, whole);
}

/* The largest pool that fits when it is full, in whole MiB. */
static double pool_room(const struct planner *planner, struct values values, double share,
                        unsigned full)
{
    const struct fit_load *load = planner->load;
    double rest = forecast(planner, &values, full | KNOB_BIT(KNOB_POOL)) -
                  pool_bytes(load, values.of[KNOB_POOL], true);
    double room = share * planner->limit - rest, size = 0;
    for (uint64_t step = POOL_MOST; step >= MIB; step /= 2)
        size += pool_bytes(load, size + (double)step, true) <= room ? (double)step : 0;
    return size;
}

static double worth(const struct planner *planner)
{
    return fmax(WORTH_SHARE * planner->limit, WORTH_LEAST);
}

static double gain(const struct planner *planner, struct values values, enum knob knob,
                   double value)
{
    struct values lower = with(values, knob, value);
    return forecast(planner, &values, EVERY_KNOB) - forecast(planner, &lower, EVERY_KNOB);
}

/* Caches that are far larger than their contents, and a log buffer beyond the usual. */
static void take_waste(const struct planner *planner, struct values *values)
{
    for (enum knob knob = KNOB_LOG_BUFFER; knob <= KNOB_QUERY_CACHE; knob++) {
        const struct fit_part *part = &planner->load->parts[knob];
        double needed = knob == KNOB_LOG_BUFFER ? 0 : exp2(ceil(log2(2 * part->data + 1)));
        double value = fmax(part->setting->value, needed);
        if (value < part->value && gain(planner, *values, knob, value) >= worth(planner))
            values->of[knob] = value;
    }
}

static double floor_of(const struct planner *planner, const struct stage *stage, enum knob knob)
{
    double usual = planner->load->parts[knob].setting->value;
    return usual == SETTING_OFF ? usual : usual * stage->floor;
}

/* The most that a knob ever holds. Two knobs that peak at different times save nothing one by one,
 * so a step is judged by this and not by the forecast. */
static double own_peak(const struct fit_load *load, enum knob knob, double value)
{
    double peak = knob < KNOB_FIRST_VARYING ? fixed_bytes(load, knob, value, true) : 0;
    for (size_t i = 0; knob >= KNOB_FIRST_VARYING && i < load->moments.count; i++)
        peak = fmax(peak, varying_bytes(load, &load->moments.items[i], knob, value));
    return peak;
}

/* Halves the setting that has most left to give. Returns false if none has enough. */
static bool take_step(const struct planner *planner, const struct stage *stage,
                      struct values *values)
{
    const struct fit_load *load = planner->load;
    enum knob best = KNOB_COUNT;
    double best_saving = 0;
    for (enum knob knob = 0; knob < KNOB_COUNT; knob++) {
        double value = values->of[knob], least = floor_of(planner, stage, knob);
        if (!(stage->knobs & KNOB_BIT(knob)) || value <= fmax(least, 0))
            continue;
        double saving = own_peak(load, knob, value) - own_peak(load, knob, least);
        if (saving >= (stage->pool_share > 0 ? worth(planner) : WORTH_LEAST) &&
            saving > best_saving) {
            best = knob;
            best_saving = saving;
        }
    }
    if (best == KNOB_COUNT)
        return false;
    double least = floor_of(planner, stage, best), value = values->of[best];
    values->of[best] = least == SETTING_OFF       ? least
                       : best == KNOB_TABLE_CACHE ? fmax(floor(value / 200) * 100, least)
                                                  : fmax(exp2(ceil(log2(value)) - 1), least);
    return true;
}

static void take_stages(const struct planner *planner, struct values *values)
{
    const struct fit_part *pool = &planner->load->parts[KNOB_POOL];
    double used = pool->fills ? pool->value : fmin(pool->value, fmax(pool->data, USUAL_CHUNK));
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        values->of[KNOB_POOL] = fmin(used, fmax(stages[i].pool_share * planner->limit, POOL_LEAST));
        while (!fits(planner, *values, LIMIT_AIMED) && take_step(planner, &stages[i], values)) {
        }
    }
}

/* A later stage, or the rounding of the pool, may have made room for what an earlier one took. */
static void give_back(const struct planner *planner, struct values *values)
{
    for (enum knob knob = KNOB_LOG_BUFFER; knob < KNOB_COUNT; knob++) {
        double usual = fmin(planner->load->parts[knob].setting->value, planner->present.of[knob]);
        if (values->of[knob] < usual && fits(planner, with(*values, knob, usual), LIMIT_AIMED))
            values->of[knob] = usual;
    }
}

/* Returns false if the load cannot fit, and then the values are the least there are. */
static bool choose(const struct planner *planner, struct values *values)
{
    const struct fit_load *load = planner->load;
    take_waste(planner, values);
    if (fits(planner, *values, LIMIT_NEAR)) {
        double roomy = round_for_start(load, pool_room(planner, *values, LIMIT_ROOMY, EVERY_KNOB));
        if (roomy < RAISE_LEAST * values->of[KNOB_POOL])
            return true;
    } else {
        take_stages(planner, values);
    }
    double size = round_for_start(load, pool_room(planner, *values, LIMIT_AIMED, EVERY_KNOB));
    values->of[KNOB_POOL] = fmax(size, POOL_LEAST);
    give_back(planner, values);
    return fits(planner, *values, LIMIT_NEAR);
}

/* What the load showed, as a sentence with a space before it; or "". */
static const char *evidence(const struct planner *planner, enum knob knob)
{
    const struct fit_load *load = planner->load;
    const struct fit_part *part = &load->parts[knob];
    if (knob == KNOB_POOL || (KNOB_BIT(knob) & CACHES))
        return part->fills        ? ""
               : part->data < MIB ? " It was hardly used."
                                  : pool_format(planner->pool, " It was never fuller than %s.",
                                                show_size(part->data).text);
    if (knob < KNOB_SORT)
        return "";
    const struct fit_moment *peak = load->moments.items;
    for (size_t i = 0; i < load->moments.count; i++)
        peak =
            load->moments.items[i].held[knob] > peak->held[knob] ? &load->moments.items[i] : peak;
    double holders = fmax(round(peak->holders[knob]), 1);
    bool is_overridden = !part->is_inferred && peak->held[knob] > 4 * holders * part->value;
    return pool_format(planner->pool, " At the peak, %s%s held %s.%s", holders > 1 ? "about " : "",
                       holders > 1
                           ? pool_format(planner->pool, "%s connections", show_count(holders).text)
                           : "one connection",
                       show_size(peak->held[knob]).text,
                       is_overridden ? " If sessions set their own value, lower that too." : "");
}

static const char *describe_saving(const struct planner *planner, double saving, double if_full)
{
    struct pool *pool = planner->pool;
    if (if_full < 0)
        return pool_format(pool, "It takes the spare room, up to %s more.",
                           show_size(-if_full).text);
    if (saving < MIB)
        return pool_format(pool, "It saves nothing yet, but %s once it would have filled.",
                           show_size(if_full).text);
    if (if_full < saving + worth(planner))
        return pool_format(pool, "It saves %s.", show_size(saving).text);
    return pool_format(pool, "It saves %s now, and %s once it would have filled.",
                       show_size(saving).text, show_size(if_full).text);
}

static struct fit_line *add_line(const struct planner *planner, struct fit_plan *plan,
                                 const struct setting_facts *setting, double value, double old)
{
    struct fit_line *line = &plan->lines[plan->line_count++];
    *line = (struct fit_line){
        .name = setting->name,
        .value = pool_format(planner->pool, "%s", setting_show(setting, value).text),
        .old = old > 0 ? pool_format(planner->pool, "%s", setting_show(setting, old).text) : NULL,
        .needs_restart = setting->restarts & planner->load->releases,
    };
    return line;
}

static void give_reason(const struct planner *planner, struct fit_line *line, const char *why)
{
    struct pool *pool = planner->pool;
    line->reason =
        pool_format(pool, "%s%s %s", line->old ? pool_format(pool, "It was %s. ", line->old) : "",
                    why, setting_timing(setting_facts(line->name), line->needs_restart));
}

static void add_knob_line(const struct planner *planner, struct fit_plan *plan,
                          const struct values *values, enum knob knob)
{
    const struct fit_load *load = planner->load;
    const struct fit_part *part = &load->parts[knob];
    double value = values->of[knob];
    struct fit_line *line = add_line(planner, plan, part->setting, value, part->value);
    double if_full = own_peak(load, knob, part->value) - own_peak(load, knob, value);
    line->saving = knob >= KNOB_FIRST_VARYING
                       ? if_full
                       : fixed_bytes(load, knob, part->value, false) -
                             fixed_bytes(load, knob, value, value > part->value && part->fills);
    if (value == SETTING_OFF)
        line->old = "ON";
    else if (part->is_inferred)
        line->old = pool_format(planner->pool, "about %s", line->old);
    if (knob == KNOB_POOL)
        line->needs_restart = fmod(value, running_unit(load)) != 0 ||
                              (is_mysql(load) && load->pool_instances == 0 && part->value >= GIB);
    /* A cache that still holds all that it did costs nothing. */
    bool is_free = value > part->value || (!part->fills && value >= part->data &&
                                           (knob == KNOB_POOL || (KNOB_BIT(knob) & CACHES)));
    give_reason(planner, line,
                pool_format(planner->pool, "%s%s%s%s",
                            describe_saving(planner, line->saving, if_full),
                            evidence(planner, knob), is_free ? "" : " ",
                            is_free ? "" : part->setting->cost));
    if (knob == KNOB_POOL && is_mysql(load) && value >= GIB) {
        const struct setting_facts *setting = setting_facts("innodb_buffer_pool_instances");
        line =
            add_line(planner, plan, setting, instances_at_start(load, value), load->pool_instances);
        line->reason = setting->cost;
    }
}

/* A cap works by failing, so it is as high as the room allows, and well above what was seen. */
static void cap_connections(const struct planner *planner, struct fit_plan *plan,
                            const struct values *values)
{
    const struct fit_load *load = planner->load;
    if (load->connections < CAP_STEP)
        return;
    double clients = 0;
    for (size_t i = 0; i < load->moments.count; i++) {
        double sum = load->moments.items[i].clients;
        for (enum knob knob = KNOB_SORT; knob < KNOB_COUNT; knob++)
            sum += varying_bytes(load, &load->moments.items[i], knob, values->of[knob]);
        clients = fmax(clients, sum);
    }
    double each = fmax(clients / load->connections, 1);
    double cap = fmax(load->connections + (planner->limit - plan->full_peak) / each,
                      CAP_FACTOR * load->connections);
    cap = ceil(cap / CAP_STEP) * CAP_STEP;
    if (2 * cap > load->max_connections)
        return;
    const struct setting_facts *setting = setting_facts("max_connections");
    give_reason(planner, add_line(planner, plan, setting, cap, load->max_connections),
                pool_format(planner->pool,
                            "It saves nothing yet. At most %s were open, and each took %s. %s",
                            show_count(load->connections).text, show_size(each).text,
                            setting->cost));
}

/* MariaDB's cap counts the buffers that a session asks for, touched or not. It helps only where
 * single sessions are large, and it lets one take all the room that is left. */
static void cap_sessions(const struct planner *planner, struct fit_plan *plan,
                         const struct values *values)
{
    const struct fit_load *load = planner->load;
    double needed = load->largest_session;
    for (enum knob knob = KNOB_SORT; knob < KNOB_COUNT; knob++)
        needed += values->of[knob];
    double cap = fmax(CAP_FACTOR * needed, planner->limit - plan->full_peak);
    cap = ceil(cap / CAP_STEP_BYTES) * CAP_STEP_BYTES;
    if (load->max_session < planner->limit || load->largest_session < worth(planner) ||
        cap > planner->limit / 2)
        return;
    const struct setting_facts *setting = setting_facts("max_session_mem_used");
    give_reason(planner, add_line(planner, plan, setting, cap, 0),
                pool_format(planner->pool,
                            "It was unbounded. It saves nothing yet, but stops a runaway temporary "
                            "table; it does not count strings. No connection took more than %s. %s",
                            show_size(load->largest_session).text, setting->cost));
}

static const char *summarise(const struct planner *planner, const struct fit_plan *plan)
{
    const struct fit_load *load = planner->load;
    if (!plan->fits)
        return pool_format(planner->pool,
                           "This load cannot fit %s: with every setting at its least it needs a "
                           "limit of %s%s.",
                           show_size(plan->limit).text,
                           show_size(plan->full_peak / LIMIT_AIMED).text,
                           load->largest_bytes > plan->full_peak / 8
                               ? pool_format(planner->pool, ", with %s for %s",
                                             show_size(load->largest_bytes).text, load->largest)
                               : "");
    const char *text = "Set";
    for (size_t i = 0; i < plan->line_count; i++)
        text = pool_format(planner->pool, "%s%s%s=%s", text,
                           i == 0                     ? " "
                           : i + 1 < plan->line_count ? ", "
                                                      : " and ",
                           plan->lines[i].name, plan->lines[i].value);
    return plan->line_count ? pool_format(planner->pool, "%s.", text) : "Nothing needs to change.";
}

struct fit_plan fit_plan(const struct fit_load *load, double limit, struct pool *pool)
{
    struct planner planner = {.load = load,
                              .limit = fmax(limit > 0 ? limit : load->limit, 1),
                              .others = limit > 0 ? 0 : load->others,
                              .pool = pool};
    for (enum knob knob = 0; knob < KNOB_COUNT; knob++)
        planner.present.of[knob] = load->parts[knob].value;
    struct values values = planner.present;
    struct fit_plan plan = {.limit = planner.limit, .fits = choose(&planner, &values)};
    plan.present_peak = forecast(&planner, &planner.present, KNOB_BIT(KNOB_POOL));
    plan.at_risk = plan.present_peak > LIMIT_NEAR * plan.limit;
    plan.expected_peak = forecast(&planner, &values, 0);
    plan.full_peak = forecast(&planner, &values, EVERY_KNOB);
    double unit = running_unit(load);
    plan.pool_alone = floor(pool_room(&planner, planner.present, LIMIT_AIMED, 0) / unit) * unit;
    if (plan.fits) {
        plan.pool = values.of[KNOB_POOL];
        for (enum knob knob = 0; knob < KNOB_COUNT; knob++) {
            if (values.of[knob] != planner.present.of[knob])
                add_knob_line(&planner, &plan, &values, knob);
        }
    }
    /* Whether a cap is worth a line varies from one day to the next, so it never comes alone. */
    if (plan.line_count) {
        cap_connections(&planner, &plan, &values);
        cap_sessions(&planner, &plan, &values);
    }
    plan.summary = summarise(&planner, &plan);
    return plan;
}
