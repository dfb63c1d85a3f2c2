/* Writes the figures of a report, for assets/model.js. Times are milliseconds on the history's
 * clock, and a "clock" is the local time of day, counted like Unix time. Long lists are flat:
 *
 *     calls     for each node of the tree of stacks, its caller (-1 for none) and its name
 *     sites     node, frames below its owner, 1 if mapped, part or -1, thousandths untracked
 *     changes   site, bytes, count, deviation, birth, untouched bytes
 *     samples   site, bin of sizes, bin of ages, bytes */
#include "prof/tally/analyse/rank.h"
#include "prof/tally/base/escape.h"
#include "prof/tally/base/file.h"
#include "prof/tally/base/json.h"
#include "prof/tally/base/units.h"
#include "prof/tally/html/facts.h"
#include "prof/tally/html/folding.h"
#include "prof/tally/html/page.h"
#include "prof/tally/symbols/names.h"
#include "prof/tally/write/writers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define THREADS_KEPT 50

/* The upper ends of the bins. One more bin takes all that is larger. */
struct bounds {
    const char *key;
    uint32_t count;
    uint64_t values[12];
};

static const struct bounds size_bounds = {
    "size_bounds",
    10,
    {64, 256, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB}};
/* A second, ten, a minute, ten, an hour, six, a day, a week. */
static const struct bounds age_bounds = {
    "age_bounds", 8, {1000, 10000, 60000, 600000, 3600000, 21600000, 86400000, 604800000}};

struct writer {
    struct json json;
    const struct overview *overview;
    struct profile *profile;
    struct folding folding;
    ARRAY(uint32_t) in_history; /* the listed sites that hold anything before the end */
    uint32_t *numbers;          /* for each site of the profile, its site on the page, or NONE */
};

/* What a site of the page holds: the sum of one or more sites of a profile. */
struct held {
    double bytes, count, variance, untouched;
    double births; /* bytes times their time of birth */
};

/* Writes text from outside as a reader should see it: with \xNN for what cannot be shown. */
static void json_shown(struct json *json, const char *key, const char *text)
{
    char *shown = text != NULL ? escape_copy(ESCAPE_TERMINAL, text) : NULL;
    json_string(json, key, shown);
    free(shown);
}

static void json_index(struct json *json, uint32_t index)
{
    json_integer(json, NULL, index == NONE ? -1 : (int64_t)index);
}

static void json_rounded(struct json *json, const char *key, double value)
{
    json_integer(json, key, nearest_integer(value));
}

static void json_clock(struct json *json, int64_t unix_ms)
{
    time_t seconds = unix_ms / 1000;
    struct tm parts;
    bool known = unix_ms != 0 && localtime_r(&seconds, &parts) != NULL;
    json_integer(json, "clock", known ? unix_ms + 1000 * parts.tm_gmtoff : 0);
}

/* Whether performance_schema sees a block is known only at the end. */
static void json_sites(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    struct json *json = &writer->json;
    size_t count = writer->folding.sites.count;
    double(*bytes)[2] = allocate(count, sizeof *bytes); /* all, and the untracked */
    for (size_t i = 0; i < profile->parts.count; i++) {
        const struct part *part = &profile->parts.items[i];
        uint32_t number = writer->numbers[part->site];
        if (number == NONE)
            continue;
        bytes[number][0] += part->live.bytes;
        bytes[number][1] += part->tracking == TRACKING_UNTRACKED ? part->live.bytes : 0;
    }
    json_array(json, "sites");
    for (size_t i = 0; i < count; i++) {
        const struct page_site *site = &writer->folding.sites.items[i];
        json_index(json, site->node);
        json_index(json, site->wrappers);
        json_index(json, site->kind == SITE_MMAP);
        json_index(json, site->part);
        json_rounded(json, NULL, bytes[i][1] > 0 ? 1000 * bytes[i][1] / bytes[i][0] : 0);
    }
    json_array_end(json);
    json_unsigned(json, "folded", writer->folding.folded_count);
    free(bytes);
}

/* For each library, the numbers of those of its functions that the page names. */
static void json_libraries(struct json *json, struct profile *profile,
                           const struct folding *folding)
{
    struct hash numbers = {0};
    for (size_t i = 0; i < folding->names.count; i++)
        hash_intern(&numbers, folding->names.items[i], strlen(folding->names.items[i]), i);
    ARRAY(uint32_t) *functions = allocate(profile->modules.count, sizeof *functions);
    bool *is_listed = allocate(folding->names.count, sizeof *is_listed);
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        uint32_t module = profile->frames.items[i].module;
        if (module == NONE || profile->modules.items[module].is_main)
            continue;
        const char *name = frame_name(profile, i);
        uint32_t number = hash_find(&numbers, name, strlen(name));
        if (number != NONE && !is_listed[number]) {
            is_listed[number] = true;
            *ARRAY_PUSH(functions[module]) = number;
        }
    }
    json_array(json, "libraries");
    for (size_t i = 0; i < profile->modules.count; i++) {
        if (!functions[i].count)
            continue;
        json_object(json, NULL);
        json_shown(json, "name", path_base(profile->modules.items[i].path));
        json_array(json, "functions");
        for (size_t at = 0; at < functions[i].count; at++)
            json_index(json, functions[i].items[at]);
        json_array_end(json);
        json_object_end(json);
        free(functions[i].items);
    }
    json_array_end(json);
    free(is_listed);
    free(functions);
    hash_release(&numbers);
}

static void json_tables(struct json *json, const struct folding *folding)
{
    json_array(json, "names");
    for (size_t i = 0; i < folding->names.count; i++)
        json_shown(json, NULL, folding->names.items[i]);
    json_array_end(json);
    json_array(json, "calls");
    for (size_t i = 0; i < folding->calls.count; i++) {
        json_index(json, folding->calls.items[i].caller);
        json_index(json, folding->calls.items[i].name);
    }
    json_array_end(json);
    json_array(json, "groups");
    for (size_t i = 0; i < folding->parts.count; i++) {
        json_object(json, NULL);
        json_shown(json, "name", folding->parts.items[i]->name);
        json_shown(json, "variables", folding->parts.items[i]->variables);
        json_shown(json, "advice", folding->parts.items[i]->advice);
        json_object_end(json);
    }
    json_array_end(json);
}

/* The end shows the profile's own amounts, so that it agrees with `tally top` and `tally explain`.
 * `last` is what the site held at the last point, which knows its age. */
static struct held held_at_end(const struct writer *writer, const struct listed_site *listed,
                               const struct site_value *last, uint64_t now_ms)
{
    const struct amount *live = &listed->profile->sites.items[listed->site].live;
    struct held held = {live->bytes, live->count, live->variance, 0, 0};
    if (listed->profile == writer->profile)
        held.untouched =
            fmax(live->bytes - writer->overview->explanation->site_resident[listed->site], 0);
    held.births = live->bytes * (double)(last != NULL && last->bytes ? last->birth_ms : now_ms);
    return held;
}

static struct held held_at_point(const struct site_value *value)
{
    struct amount amount = site_value_amount(value);
    return (struct held){amount.bytes, amount.count, amount.variance, (double)value->untouched,
                         amount.bytes * (double)value->birth_ms};
}

/* What each site of the page holds of a profile, for free(). `values` are those of a point, or NULL
 * without a history. */
static struct held *sum_sites(const struct writer *writer, const struct profile *profile,
                              const struct site_value *values, bool is_end, uint64_t now_ms)
{
    struct held *sums = allocate(writer->folding.sites.count, sizeof *sums);
    size_t count = is_end ? writer->overview->sites.count : writer->in_history.count;
    for (size_t at = 0; at < count; at++) {
        size_t i = is_end ? at : writer->in_history.items[at];
        const struct listed_site *listed = &writer->overview->sites.items[i];
        if (listed->profile != profile)
            continue;
        const struct site_value *value = values != NULL ? &values[listed->site] : NULL;
        struct held held = is_end || value == NULL ? held_at_end(writer, listed, value, now_ms)
                                                   : held_at_point(value);
        struct held *sum = &sums[writer->folding.numbers[i]];
        sum->bytes += held.bytes;
        sum->count += held.count;
        sum->variance += held.variance;
        sum->untouched += held.untouched;
        sum->births += held.births;
    }
    return sums;
}

/* Lists the sites that differ from `before`, which is NULL for the first moment. */
static void json_changes(struct writer *writer, const struct held *now, const struct held *before)
{
    static const struct held nothing;
    struct json *json = &writer->json;
    double sums[] = {[SITE_HEAP] = 0, [SITE_MMAP] = 0};
    json_array(json, "changes");
    for (size_t site = 0; site < writer->folding.sites.count; site++) {
        const struct held *held = &now[site], *old = before != NULL ? &before[site] : &nothing;
        sums[writer->folding.sites.items[site].kind] += held->bytes;
        if (held->bytes == old->bytes && held->count == old->count &&
            held->untouched == old->untouched && held->births == old->births)
            continue;
        const double fields[] = {(double)site,
                                 held->bytes,
                                 held->count,
                                 sqrt(held->variance),
                                 held->bytes > 0 ? held->births / held->bytes : 0,
                                 held->untouched};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            json_rounded(json, NULL, fields[i]);
    }
    json_array_end(json);
    json_rounded(json, "heap", sums[SITE_HEAP]);
    json_rounded(json, "mapped", sums[SITE_MMAP]);
}

static void json_categories(struct json *json, const char *key, const int64_t *resident)
{
    json_array(json, key);
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        json_integer(json, NULL, resident[category]);
    json_array_end(json);
}

/* A moment has the "resident" bytes of each category, or their upper "bounds". The end of a history
 * in format 1.0 has both, and a moment whose RSS is unknown has neither. */
static void json_residency(struct json *json, const struct point_head *head,
                           const struct explanation *end)
{
    int64_t resident[CATEGORY_COUNT];
    enum basis basis = head != NULL ? explain_point(head, resident) : BASIS_PROFILE;
    if (basis == BASIS_COUNTERS && (end == NULL || end->basis != BASIS_COUNTERS))
        json_categories(json, "bounds", resident);
    for (enum category category = 0; end != NULL && category < CATEGORY_COUNT; category++)
        resident[category] = end->categories[category].resident;
    if (end != NULL ? end->basis != BASIS_PROFILE : basis == BASIS_HISTORY)
        json_categories(json, end != NULL && end->basis == BASIS_COUNTERS ? "bounds" : "resident",
                        resident);
    if (end != NULL) {
        json_integer(json, "rss", end->rss);
        json_integer(json, "limit", end->limit);
    } else if (head != NULL) {
        json_unsigned(json, "rss", head->figures[FIGURE_RSS]);
        json_unsigned(json, "limit", head->figures[FIGURE_LIMIT]);
    }
}

static void json_history(struct writer *writer)
{
    const struct overview *overview = writer->overview;
    struct json *json = &writer->json;
    const struct timeline *timeline = writer->profile->timeline;
    const struct timeline_point *next = timeline->points.items;
    struct site_value *values = timeline_values(writer->profile);
    struct held *before = NULL;
    for (size_t i = 0; i < overview->moments.count; i++) {
        const struct timeline_point *point = overview->moments.items[i];
        const struct point_head *head = &point->head;
        /* The peak is no step in the chain of changes, so it has values of its own. */
        struct site_value *at_peak = NULL;
        if (point == &timeline->peak)
            at_peak = timeline_values_at(writer->profile, point);
        while (!at_peak && next <= point)
            timeline_apply(timeline, next++, values);
        bool is_end = i == overview_end(overview);
        struct held *now =
            sum_sites(writer, writer->profile, at_peak ? at_peak : values, is_end, head->time_ms);
        free(at_peak);
        json_object(json, NULL);
        json_unsigned(json, "time", head->time_ms);
        json_clock(json, (int64_t)head->unix_ms);
        json_unsigned(json, "threads", head->figures[FIGURE_THREADS]);
        json_residency(json, head, is_end ? overview->explanation : NULL);
        json_changes(writer, now, before);
        json_object_end(json);
        free(before);
        before = now;
    }
    free(before);
    free(values);
}

/* The one moment of a profile without a history, or of the base. */
static void json_only_moment(struct writer *writer, const char *key, const struct profile *profile)
{
    struct json *json = &writer->json;
    struct held *held = sum_sites(writer, profile, NULL, true, 0);
    json_object(json, key);
    json_shown(json, "source", profile->source);
    json_unsigned(json, "time", 0);
    json_clock(json, profile->taken_ms);
    json_residency(json, NULL, profile == writer->profile ? writer->overview->explanation : NULL);
    json_changes(writer, held, NULL);
    json_object_end(json);
    free(held);
}

static void json_moments(struct writer *writer)
{
    struct json *json = &writer->json;
    const struct overview *overview = writer->overview;
    json_array(json, "moments");
    if (overview->moments.count != 0)
        json_history(writer);
    else
        json_only_moment(writer, NULL, writer->profile);
    json_array_end(json);
    json_bool(json, "has_history", overview->moments.count != 0);
    json_number(json, "peak", overview->peak == NONE ? (double)NAN : overview->peak);
    json_unsigned(json, "settled", overview->settled);
    json_unsigned(json, "points_left_out", overview->points_left_out);
    if (overview->base != NULL)
        json_only_moment(writer, "base", overview->base);
}

static void json_explanation(struct json *json, const struct explanation *explanation)
{
    json_bool(json, "has_limit", explanation->limit_source != LIMIT_MACHINE);
    json_bool(json, "audited", explanation->basis == BASIS_AUDIT);
    json_string(json, "untouched_title", category_title(CATEGORY_UNEXPLAINED, BASIS_COUNTERS, -1));
    json_array(json, "categories");
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        json_object(json, NULL);
        json_string(json, "key", category_names[category].key);
        json_string(json, "title", category_names[category].title);
        json_object_end(json);
    }
    json_array_end(json);
}

static void json_classes(struct json *json, const struct explanation *explanation)
{
    json_array(json, "classes");
    for (size_t i = 0; i < explanation->classes.count; i++) {
        const struct heap_split *split = &explanation->classes.items[i];
        json_object(json, NULL);
        json_unsigned(json, "size", split->size);
        json_integer(json, "live", split->live);
        json_integer(json, "free", heap_split_free(split));
        json_object_end(json);
    }
    json_array_end(json);
}

static void json_placed_stack(struct json *json, struct profile *profile, uint32_t site)
{
    struct stack stack =
        site_frames(profile, &profile->sites.items[site], &(struct write_options){0});
    json_array(json, "stack");
    for (uint32_t at = 0; at < stack.depth; at++) {
        const char *name = frame_name(profile, stack.frames[at]);
        const char *place = frame_place(profile, stack.frames[at]);
        if (place != NULL)
            name = pool_format(&profile->pool, "%s (%s)", name, place);
        json_shown(json, NULL, name);
    }
    json_array_end(json);
}

static void json_suspect(struct writer *writer, const struct suspect *suspect)
{
    struct json *json = &writer->json;
    const struct growth *growth = &suspect->growth;
    json_object(json, NULL);
    json_unsigned(json, "site", writer->numbers[suspect->site]);
    json_rounded(json, "bytes", suspect->live.bytes);
    json_rounded(json, "count", suspect->live.count);
    json_rounded(json, "bytes_per_hour", growth->bytes_per_hour);
    json_number(json, "hours_to_limit", suspect->hours_to_limit);
    json_rounded(json, "span", growth->span_ms);
    json_rounded(json, "grown", growth->bytes);
    json_rounded(json, "error", growth->error_bytes);
    json_unsigned(json, "steps", growth->steps);
    json_unsigned(json, "rises", growth->rises);
    json_unsigned(json, "falls", growth->falls);
    json_rounded(json, "age_before", growth->age_before_ms);
    json_rounded(json, "age_after", growth->age_after_ms);
    json_placed_stack(json, writer->profile, suspect->site);
    json_object_end(json);
}

static void json_leaks(struct writer *writer)
{
    const struct leaks *leaks = &writer->overview->assessment->leaks;
    if (writer->profile->timeline == NULL)
        return;
    json_object(&writer->json, "leaks");
    json_string(&writer->json, "no_verdict", leaks_no_verdict(writer->profile, leaks));
    json_array(&writer->json, "suspects");
    for (size_t i = 0; i < leaks->suspects.count && i < SUSPECTS_KEPT; i++)
        json_suspect(writer, &leaks->suspects.items[i]);
    json_array_end(&writer->json);
    json_object_end(&writer->json);
}

static uint32_t bin_of(const struct bounds *bounds, uint64_t value)
{
    uint32_t bin = 0;
    while (bin < bounds->count && value > bounds->values[bin])
        bin++;
    return bin;
}

static void json_bounds(struct json *json, const struct bounds *bounds)
{
    json_array(json, bounds->key);
    for (uint32_t i = 0; i < bounds->count; i++)
        json_unsigned(json, NULL, bounds->values[i]);
    json_array_end(json);
}

struct cell {
    uint32_t key[3]; /* the site, and its two bins */
    double bytes;
};

/* There can be millions of samples, so those of one site and the same bins are added up. */
static void json_samples(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    struct hash keys = {0};
    ARRAY(struct cell) cells = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        uint32_t site = profile->parts.items[sample->part].site;
        if (writer->numbers[site] == NONE || profile->sites.items[site].kind != SITE_HEAP)
            continue;
        struct cell cell = {.key = {writer->numbers[site], bin_of(&size_bounds, sample->size),
                                    bin_of(&age_bounds, sample->age_ms)}};
        uint32_t index = hash_intern(&keys, cell.key, sizeof cell.key, cells.count);
        if (index >= cells.count)
            *ARRAY_PUSH(cells) = cell;
        cells.items[index].bytes += (double)sample->size * sample->weight;
    }
    json_bounds(&writer->json, &size_bounds);
    json_bounds(&writer->json, &age_bounds);
    json_array(&writer->json, "samples");
    for (size_t i = 0; i < cells.count; i++) {
        for (size_t field = 0; field < COUNT_OF(cells.items[i].key); field++)
            json_unsigned(&writer->json, NULL, cells.items[i].key[field]);
        json_rounded(&writer->json, NULL, cells.items[i].bytes);
    }
    json_array_end(&writer->json);
    hash_release(&keys);
    free(cells.items);
}

static void json_threads(struct json *json, struct profile *profile)
{
    struct ranking ranking;
    rank_profile(profile, &(struct rank_options){.by = RANK_BY_THREAD}, &ranking);
    json_array(json, "threads");
    for (size_t i = 0, kept = 0; i < ranking.rows.count && kept < THREADS_KEPT; i++) {
        const struct row *row = &ranking.rows.items[i];
        if (row->thread == NONE || row->kind != SITE_HEAP)
            continue;
        kept++;
        json_object(json, NULL);
        json_unsigned(json, "id", profile->threads.items[row->thread].id);
        json_shown(json, "name", profile->threads.items[row->thread].name);
        json_rounded(json, "bytes", row->amount.bytes);
        json_shown(json, "owner", row->function);
        json_object_end(json);
    }
    json_array_end(json);
    free(ranking.rows.items);
}

static void json_fact(void *json, const char *what, const char *value)
{
    json_array(json, NULL);
    json_shown(json, NULL, what);
    json_shown(json, NULL, value);
    json_array_end(json);
}

void write_page_data(const struct overview *overview, FILE *out)
{
    struct profile *profile = overview->profile;
    struct writer writer = {.json = {.out = out}, .overview = overview, .profile = profile};
    struct json *json = &writer.json;
    folding_choose(&writer.folding, overview);
    writer.numbers = allocate(profile->sites.count, sizeof *writer.numbers);
    memset(writer.numbers, 0xFF, profile->sites.count * sizeof *writer.numbers);
    for (uint32_t i = 0; i < overview->sites.count; i++) {
        const struct listed_site *listed = &overview->sites.items[i];
        if (listed->profile == profile)
            writer.numbers[listed->site] = writer.folding.numbers[i];
        if (listed->in_history)
            *ARRAY_PUSH(writer.in_history) = i;
    }

    json_object(json, NULL);
    json_unsigned(json, "sample_period", profile->sample_period);
    json_tables(json, &writer.folding);
    json_libraries(json, profile, &writer.folding);
    json_sites(&writer);
    json_moments(&writer);
    json_explanation(json, overview->explanation);
    json_classes(json, overview->explanation);
    json_leaks(&writer);
    json_samples(&writer);
    json_threads(json, profile);
    json_array(json, "facts");
    facts_list(profile, json_fact, json);
    json_array_end(json);
    json_object_end(json);
    free(writer.numbers);
    free(writer.in_history.items);
    folding_release(&writer.folding);
}
