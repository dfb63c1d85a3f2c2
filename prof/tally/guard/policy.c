/* See policy.h. */
#include "prof/tally/guard/policy.h"

#include <math.h>
#include <string.h>

#define FILES_MOST 0.20
/* Sessions cause a rise if they gained a quarter of it; the allocator blurs the rest. */
#define CAUSE_SHARE 0.25
/* A statement that took this share of its memory in one request grows by leaps. */
#define LEAP_SHARE 0.25
/* A statement that may wait is paused within this time, long before its KILL arrives. */
#define PAUSE_SECONDS 0.05

double guard_room(const struct outlook *outlook, double share)
{
    const struct limit *limit = &outlook->limit;
    double files = limit->source == LIMIT_OPTION ? (double)outlook->rss - (double)limit->used : 0;
    return share * (double)limit->bytes - (double)limit->used -
           fmin(fmax(files, 0), FILES_MOST * (double)limit->bytes);
}

static bool is_exempt(const struct guard_rules *rules, const char *user)
{
    for (size_t i = 0; user && i < rules->exempt.count; i++) {
        if (strcmp(rules->exempt.items[i], user) == 0)
            return true;
    }
    return false;
}

enum shelter guard_shelter(const struct guard_rules *rules, const struct candidate *candidate)
{
    enum kill_class class = candidate->safety.class;
    if (class != KILL_NEVER && is_exempt(rules, candidate->row.user))
        return SHELTER_EXEMPT;
    if (rules->spares_writes && (class == KILL_CLEAN_WRITE || class == KILL_RISKY))
        return SHELTER_WRITE;
    bool may_end = kill_is_clean(&candidate->safety) ||
                   (class == KILL_IDLE && rules->closes_idle) ||
                   (class == KILL_RISKY && rules->has_last_resort);
    return may_end ? SHELTER_NONE : SHELTER_UNSAFE;
}

/* How much more a statement can make resident before it is stopped. A rate says nothing of the next
 * leap, and no KILL interrupts one, so only what it has already requested counts of those. Nor is
 * one look enough to give a rate. Others may have taken the room of a grant, but most grants are
 * never used up, so only what it can use before a pause counts. */
static double reach_of(const struct outlook *outlook, const struct candidate *candidate)
{
    const struct session_work *work = &candidate->work;
    if (candidate_is_held(candidate) || candidate->gain <= 0)
        return 0;
    if ((work->flags & WORK_MAY_WAIT) && work->grant < GRANT_ALL)
        return work->untouched +
               fmax(fmin(work->grant - work->bytes, outlook->growth * PAUSE_SECONDS), 0);
    bool leaps = work->step > 0 && work->step >= LEAP_SHARE * candidate->row.amount.bytes;
    return candidate->row.amount.bytes - candidate->resident +
           (leaps || candidate->is_new ? 0 : candidate->gain);
}

/* The one forecast: what statements take before a KILL can stop them. Once MySQL has asked for a
 * larger block it copies the old one, KILL or not. So that copy counts when the block is all but
 * full. While a copy is being made, the old block is still there and is about to go. Where a herd
 * waits, those that still run are about to, so only a single one can be too much. */
static double forecast(const struct outlook *outlook, const struct candidate *candidates,
                       size_t count)
{
    double pace = fmax(outlook->growth, 0) * outlook->reaction_seconds, reach = 0, copy = 0;
    double most = 0;
    bool is_herd = false;
    for (const struct candidate *each = candidates; each < candidates + count; each++) {
        double old = each->copied - each->work.step, left = each->work.untouched - old;
        double own = reach_of(outlook, each);
        reach += own;
        most = fmax(most, own);
        is_herd |= candidate_is_held(each);
        if (each->copied > 0 && own + each->gain > 0 && left <= pace)
            copy = fmax(copy, left + each->work.step);
    }
    return fmax(fmin(pace, is_herd ? most : reach), copy);
}

/* A read goes before a write, and that before the last resort, unless it is much smaller. */
static double score_of(const struct candidate *candidate, double bytes)
{
    static const double weights[] = {
        [KILL_RISKY] = 0.125, [KILL_IDLE] = 0.25, [KILL_CLEAN_WRITE] = 0.5, [KILL_CLEAN_READ] = 1};
    return bytes * weights[candidate->safety.class];
}

struct best {
    const struct candidate *candidate;
    double score;
};

static void consider(struct best *best, const struct candidate *candidate, double score)
{
    if (score > best->score)
        *best = (struct best){candidate, score};
}

struct survey {
    struct best capped, stuck, growing, steady; /* that may be ended */
    struct best spared_stuck, spared_growing, spared_steady;
    double gain, spared_gain;
};

/* A statement that fills a table of the session's frees nothing as it ends, but its growth stops.
 */
static void survey_one(const struct guard_rules *rules, const struct candidate *each,
                       struct survey *survey)
{
    double worth = fmax(each->frees, each->gain > 0 ? each->resident : 0);
    if (each->shelter != SHELTER_NONE) {
        survey->spared_gain += each->gain;
        consider(&survey->spared_stuck, each, each->is_stuck);
        consider(&survey->spared_growing, each, worth >= GUARD_LEAST ? each->gain : 0);
        consider(&survey->spared_steady, each, worth >= GUARD_LEAST ? worth : 0);
        return;
    }
    if (rules->session_cap && each->safety.class != KILL_RISKY &&
        each->frees - amount_error(&each->row.amount) > (double)rules->session_cap)
        consider(&survey->capped, each, each->frees);
    consider(&survey->stuck, each, each->is_stuck ? fmax(each->frees, 1) : 0);
    if (worth < GUARD_LEAST)
        return;
    if (each->gain > 0 && each->safety.class != KILL_IDLE) {
        survey->gain += each->gain;
        consider(&survey->growing, each, score_of(each, worth));
    } else if (each->safety.class != KILL_RISKY) {
        consider(&survey->steady, each, score_of(each, each->frees));
    }
}

/* A statement that has stopped growing is innocent while anything else goes on. */
static const struct candidate *choose(const struct outlook *outlook, const struct survey *survey,
                                      bool is_due)
{
    bool is_spared_cause = survey->spared_gain > survey->gain;
    if (survey->stuck.candidate && !is_spared_cause)
        return survey->stuck.candidate;
    if (!is_due)
        return NULL;
    if (survey->growing.candidate && !is_spared_cause &&
        survey->gain >= CAUSE_SHARE * outlook->rise)
        return survey->growing.candidate;
    const struct candidate *steady = survey->steady.candidate;
    bool is_calm = outlook->rise < GUARD_LEAST && survey->spared_gain <= 0;
    return steady && (is_calm || steady->safety.class == KILL_IDLE) &&
                   guard_room(outlook, LIMIT_BRINK) + steady->frees > 0
               ? steady
               : NULL;
}

struct decision guard_decide(const struct guard_rules *rules, const struct outlook *outlook,
                             const struct candidate *candidates, size_t count)
{
    struct survey survey = {0};
    for (size_t i = 0; i < count; i++)
        survey_one(rules, &candidates[i], &survey);
    bool is_due = outlook->limit.bytes &&
                  (guard_room(outlook, LIMIT_LAST) <= 0 ||
                   guard_room(outlook, LIMIT_FORECAST) <= forecast(outlook, candidates, count));
    const struct candidate *victim =
        limit_is_guess(&outlook->limit) ? NULL : choose(outlook, &survey, is_due);
    if (victim || survey.capped.candidate)
        return (struct decision){victim ? victim : survey.capped.candidate, !victim, false, NULL};

    /* A person needs more time than a KILL does. */
    const struct candidate *cause =
        survey.spared_gain >= CAUSE_SHARE * outlook->rise ? survey.spared_growing.candidate : NULL;
    bool is_coming = cause && survey.spared_gain > survey.gain &&
                     guard_room(outlook, LIMIT_NEAR) <= 0 &&
                     limit_is_soon(&outlook->limit, outlook->growth);
    cause = cause ? cause : survey.spared_stuck.candidate;
    if (!cause && outlook->rise < GUARD_LEAST)
        cause = survey.spared_steady.candidate;
    return (struct decision){.needs_person = is_due || is_coming || survey.spared_stuck.candidate,
                             .cause = cause};
}
