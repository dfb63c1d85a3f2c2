/* See duty.h. */
#include "prof/tally/guard/duty.h"

#include "prof/tally/base/times.h"
#include "prof/tally/base/units.h"
#include "prof/tally/guard/ending.h"
#include "prof/tally/guard/sight.h"
#include "prof/tally/guard/turns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A step comes before 4 MiB a millisecond could fill the room. */
#define FASTEST_BYTES_PER_MS (4.0 * MIB)
#define STEP_HURRIED_MS 10
#define STEP_LEAST_MS 40
#define STEP_MOST_MS 200

/* How often the sessions are fetched: at rest, while there may soon be work, and in a hurry. */
#define POLL_MS 1000
#define POLL_ALERT_MS 200
#define POLL_HURRIED_MS 15

/* Shorter waits than this are not logged. A herd is over when none has waited for the second time.
 */
#define HERD_LEAST_MS 300
#define HERD_OVER_MS 2000
/* The log calls for a person again after a calm this long, or for another connection. */
#define CALM_MS 10000
#define NAMED_NOBODY UINT64_MAX

bool duty_start(struct duty *duty, struct failure *failure)
{
    if (!blame_poll(&duty->poll, &duty->target, failure))
        return false;
    if (!duty->poll.blame.known || !duty->poll.blame.is_server)
        return fail(failure, "%s cannot be guarded. %s", duty->target.label,
                    duty->poll.blame.note ? duty->poll.blame.note : "It is no database server.");
    return functions_read(&duty->functions, duty->poll.profile, failure) &&
           lease_start(&duty->lease, &duty->target, duty->rules, &duty->functions, failure);
}

static void tell_herd(struct duty *duty, size_t held, size_t running, const char *user)
{
    struct herd *herd = &duty->herd;
    struct pool pool = {0};
    struct guard_event event = event_of(duty, held ? "holding" : "released", NULL);
    event.statements = held ? held : herd->most;
    event.longest_ms = herd->longest_ms;
    if (held)
        guard_log(duty->log, &event, "Holding %zu statement%s%s%s%s. %s", held,
                  held == 1 ? "" : "s", user ? " of user " : "", user ? user : "",
                  running ? pool_format(&pool, ", so that %zu can finish", running) : "",
                  describe_outlook(&pool, &duty->outlook));
    else
        guard_log(duty->log, &event,
                  "No statement waits any more. Up to %zu did, the longest for %s, and the highest "
                  "use was %s of the limit.",
                  herd->most, show_duration(herd->longest_ms / 1000).text,
                  show_share(herd->highest_share, 1).text);
    herd->is_told = true;
    pool_release(&pool);
}

static void follow_herd(struct duty *duty)
{
    struct herd *herd = &duty->herd;
    size_t held = 0, running = 0;
    const char *user = NULL;
    for (size_t i = 0; i < duty->census.candidates.count; i++) {
        const struct candidate *each = &duty->census.candidates.items[i];
        running += !candidate_is_held(each) && each->row.running && (each->work.flags & WORK_SEEN);
        if (!candidate_is_held(each))
            continue;
        bool is_same = user && each->row.user && strcmp(user, each->row.user) == 0;
        user = !held++ || is_same ? each->row.user : NULL;
        herd->longest_ms = fmax(herd->longest_ms, each->work.held_ms);
    }
    if (held && duty->polled_ms - herd->seen_ms > POLL_ALERT_MS)
        herd->began_ms = duty->polled_ms;
    if (held)
        herd->seen_ms = duty->polled_ms;
    herd->most = size_max(herd->most, held);
    herd->highest_share = fmax(herd->highest_share, (double)duty->outlook.limit.used /
                                                        (double)duty->outlook.limit.bytes);
    if (held && !herd->is_told && herd->longest_ms >= HERD_LEAST_MS)
        tell_herd(duty, held, running, user);
    if (duty->polled_ms - herd->seen_ms < HERD_OVER_MS)
        return;
    if (herd->is_told)
        tell_herd(duty, 0, 0, NULL);
    *herd = (struct herd){0};
}

/* Statements that cannot be held may finish all the time, and leave no more room. So the wait is
 * also taken not to help when nobody's turn has come for as long. */
static void give_turns(struct duty *duty)
{
    struct census *census = &duty->census;
    struct herd *herd = &duty->herd;
    follow_herd(duty);
    double now_ms = (double)duty->polled_ms, began_ms = (double)herd->began_ms;
    double still_ms = now_ms - fmax(began_ms, (double)census->finished_ms);
    double unserved_ms = now_ms - fmax(began_ms, (double)herd->granted_ms);
    double credit =
        turns_plan(&duty->outlook, unserved_ms >= TURNS_PATIENCE_MS ? unserved_ms : still_ms,
                   census->candidates.items, census->candidates.count);
    lease_grant(&duty->lease, credit, census->candidates.items, census->candidates.count);
    census_note_grants(census, duty->polled_ms);
    for (size_t i = 0; i < census->candidates.count; i++) {
        if (census->candidates.items[i].grant > 0)
            herd->granted_ms = duty->polled_ms;
    }
}

static void call_for_person(struct duty *duty, const struct candidate *cause)
{
    uint64_t id = cause ? cause->row.id : NAMED_NOBODY;
    bool is_news = !duty->named ||
                   (cause && id != duty->named &&
                    (duty->named == NAMED_NOBODY || duty->polled_ms - duty->named_ms >= POLL_MS));
    is_news |= cause && id == duty->named && duty->is_named_unsure && !cause->safety.lacks_stack;
    duty->needed_ms = duty->polled_ms;
    if (!is_news || (cause && cause->shelter == SHELTER_HANDLED))
        return;
    duty->named = id;
    duty->is_named_unsure = cause && cause->safety.lacks_stack;
    duty->named_ms = duty->polled_ms;
    struct pool pool = {0};
    struct guard_event event = event_of(duty, "no_kill", cause);
    guard_log(duty->log, &event, "Ending nothing. %s %s", describe_outlook(&pool, &duty->outlook),
              describe_refusal(&pool, duty->target.pid, &duty->outlook, cause));
    pool_release(&pool);
}

static void decide(struct duty *duty)
{
    bool is_awaited = ending_follow(duty);
    duty->planned_room = fmax(guard_room(&duty->outlook, 1), 0);
    if (duty->rules->holds)
        give_turns(duty);
    struct decision decision = guard_decide(
        duty->rules, &duty->outlook, duty->census.candidates.items, duty->census.candidates.count);
    if (decision.victim && (decision.is_for_cap || !is_awaited))
        ending_begin(duty, &decision);
    else if (decision.needs_person && !is_awaited)
        call_for_person(duty, decision.cause);
    else if (duty->polled_ms - duty->needed_ms >= CALM_MS)
        duty->named = 0;
}

int duty_step(struct duty *duty)
{
    const struct outlook *outlook = &duty->outlook;
    if (!sight_measure(duty))
        return -1;
    double room = guard_room(outlook, 1);
    duty->poll.is_hurried |= lease_step(&duty->lease);
    bool is_hurried = duty->poll.is_hurried || steady_ms() - duty->herd.seen_ms < POLL_ALERT_MS;
    for (size_t i = 0; i < duty->victims.count; i++)
        is_hurried |= duty->victims.items[i].is_sent;

    int64_t gap = POLL_MS;
    if (duty->rules->session_cap || guard_room(outlook, LIMIT_BRINK) <= 0 ||
        limit_is_soon(&outlook->limit, outlook->growth))
        gap = POLL_ALERT_MS;
    if (is_hurried || fmax(room, 0) < duty->planned_room / 2)
        gap = POLL_HURRIED_MS;
    if (steady_ms() - duty->polled_ms >= gap && sight_poll(duty))
        decide(duty);
    if (is_hurried)
        return STEP_HURRIED_MS;
    return (int)fmax(fmin(room / FASTEST_BYTES_PER_MS, STEP_MOST_MS), STEP_LEAST_MS);
}

void duty_release(struct duty *duty)
{
    lease_stop(&duty->lease);
    functions_release(&duty->functions);
    blame_poll_release(&duty->poll);
    census_release(&duty->census);
    free(duty->victims.items);
}
