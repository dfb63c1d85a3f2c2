/* See ending.h.
 *
 * MariaDB's KILL names one statement. MySQL's names a connection, and would hit whatever that runs
 * by then. So the library stops the connection's thread until the server has answered, and the KILL
 * carries a deadline that comes well before the pause would end by itself. */
#include "prof/tally/guard/ending.h"

#include "prof/tally/base/times.h"
#include "prof/tally/base/units.h"
#include "prof/tally/guard/sight.h"

#include <inttypes.h>
#include <math.h>
#include <poll.h>

#define DEADLINE_MS (GUARD_PAUSE_MS / 2)
/* How long a statement is given to reach its next allocation; and how long, while
 * nothing else takes memory. */
#define ARRIVAL_MS 60
#define ARRIVAL_CALM_MS (DEADLINE_MS / 2)
#define ARRIVAL_STEP_MS 2
/* A KILL QUERY is lost if it lands in a step of a stored program that then ends by itself. A victim
 * that goes on growing gets it again this often, and a program that has lost so many is closed. */
#define RESEND_MS 100
#define LOST_MOST 2
/* How long a statement has to end, and then its memory to leave RSS. */
#define ENDING_MS 10000
#define SETTLING_MS 1000

static struct candidate with_strings_in(struct pool *pool, struct candidate candidate)
{
    const char **strings[] = {&candidate.row.user, &candidate.row.group, &candidate.row.statement,
                              &candidate.row.running_statement, &candidate.work.command};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        *strings[i] = *strings[i] && pool ? pool_format(pool, "%s", *strings[i]) : NULL;
    candidate.row.session = NULL;
    return candidate;
}

static struct victim *find_victim(struct duty *duty, uint64_t id)
{
    for (size_t i = 0; i < duty->victims.count; i++) {
        if (duty->victims.items[i].candidate.row.id == id && !duty->victims.items[i].ended_ms)
            return &duty->victims.items[i];
    }
    return NULL;
}

/* Whether a session still does what it did, and holds half of what it held. */
static bool goes_on(const struct candidate *before, const struct candidate *now)
{
    if (!now || now->row.amount.bytes < before->row.amount.bytes / 2)
        return false;
    if (before->safety.class == KILL_IDLE || !now->row.running)
        return before->safety.class == now->safety.class;
    return before->safety.is_program ? now->safety.is_program || now->safety.class <= KILL_NEVER
                                     : before->row.run && before->row.run == now->row.run;
}

/* Returns the session as it is now that it cannot move on, or NULL if it may not be ended. What is
 * known of a plain statement holds to its end, once it is as new as the samples that were judged. A
 * stored program must be caught at one of its steps. */
static const struct candidate *confirm(struct duty *duty, const struct candidate *chosen)
{
    double room = guard_room(&duty->outlook, 1);
    for (int64_t began_ms = steady_ms();; poll(NULL, 0, ARRIVAL_STEP_MS)) {
        duty->poll.is_hurried = true; /* reading symbols would use up the pause */
        const struct candidate *now =
            sight_poll(duty) ? census_find(&duty->census, chosen->row.id) : NULL;
        if (!now || !goes_on(chosen, now))
            return NULL;
        bool is_caught = (now->work.flags & WORK_PAUSED) && (now->work.flags & WORK_SEEN);
        bool is_known = !chosen->safety.is_program && !(now->work.flags & WORK_BEHIND);
        if (is_caught || candidate_is_held(now) || is_known || now->safety.class == KILL_IDLE)
            return now->shelter == SHELTER_NONE && (now->safety.class == chosen->safety.class ||
                                                    kill_is_clean(&now->safety))
                       ? now
                       : NULL;
        bool is_calm = guard_room(&duty->outlook, 1) > room - GUARD_LEAST;
        if (steady_ms() - began_ms >= (is_calm ? ARRIVAL_CALM_MS : ARRIVAL_MS))
            return NULL;
    }
}

static void tell_kill(struct duty *duty, const struct decision *decision, const char *sql,
                      bool is_answered, const struct failure *failure)
{
    struct pool pool = {0};
    bool is_dry = duty->link->only_reads;
    struct guard_event event = event_of(duty,
                                        is_dry    ? "would_kill"
                                        : failure ? "failed"
                                                  : "kill",
                                        decision->victim);
    event.sql = sql;
    const char *cap = pool_format(&pool, ", past the cap of %s",
                                  show_size((double)duty->rules->session_cap).text);
    const char *statement = decision->victim->row.running_statement;
    guard_log(duty->log, &event, "%s %s%s. %s %s%s%s%s%s%s",
              is_dry        ? "Would send"
              : !failure    ? "Sent"
              : is_answered ? "The server refused"
                            : "Got no answer to",
              sql, decision->victim->safety.class == KILL_RISKY ? " as the last resort" : "",
              describe_outlook(&pool, &duty->outlook), describe_candidate(&pool, decision->victim),
              decision->is_for_cap ? cap : "", statement ? ", in: " : ".",
              statement ? statement : "", failure ? " " : "", failure ? failure->text : "");
    pool_release(&pool);
}

/* The KILL comes first, and the words after it. A pause is left to run out if the server has not
 * answered, since a KILL that names the connection may yet arrive. */
void ending_begin(struct duty *duty, const struct decision *decision)
{
    struct pool pool = {0};
    struct candidate chosen = with_strings_in(&pool, *decision->victim);
    struct victim *victim = find_victim(duty, chosen.row.id);
    bool escalates = victim && victim->kills == LOST_MOST && chosen.safety.is_program;
    struct kill_order order = {chosen.row.id, chosen.work.query_id,
                               escalates || chosen.safety.class == KILL_IDLE,
                               unix_now_ms() + DEADLINE_MS};
    bool is_dry = duty->link->only_reads, is_sent = false;
    bool is_paused = !is_dry && lease_pause(&duty->lease, order.id, !chosen.safety.is_program);
    const struct candidate *now = is_dry ? &chosen : is_paused ? confirm(duty, &chosen) : NULL;
    struct failure failure;
    if (now && !is_dry) {
        order.query_id = now->work.query_id;
        is_sent = guard_link_kill(duty->link, &order, &failure);
    }
    bool is_answered = is_sent || guard_link_line(duty->link).client.pid;
    if (is_paused && (!now || is_answered || (order.query_id && !order.closes)))
        lease_resume(&duty->lease, order.id);

    if (now && (!victim || !is_sent || escalates))
        tell_kill(duty, &(struct decision){&chosen, .is_for_cap = decision->is_for_cap},
                  guard_link_words(&order, &pool), is_answered,
                  is_sent || is_dry ? NULL : &failure);
    if (now && !victim && (is_answered || is_dry))
        *(victim = ARRAY_PUSH(duty->victims)) =
            (struct victim){.sent_ms = steady_ms(),
                            .room = guard_room(&duty->outlook, 1),
                            .peak_rss = duty->outlook.rss};
    if (now && victim) {
        victim->candidate = with_strings_in(NULL, *now);
        victim->is_sent = is_sent;
        victim->kills += is_sent;
        victim->resent_ms = steady_ms();
    }
    pool_release(&pool);
}

/* Returns whether the victim is still to be followed. */
static bool follow_victim(struct duty *duty, struct victim *victim)
{
    const struct candidate *then = &victim->candidate;
    struct candidate *now = census_find(&duty->census, then->row.id);
    int64_t now_ms = duty->polled_ms;
    victim->peak_rss = size_max(victim->peak_rss, duty->outlook.rss);
    if (!victim->ended_ms && goes_on(then, now)) {
        bool has_grown = now->resident > then->resident + (double)MIB;
        bool is_lost = victim->is_sent && now_ms - victim->resent_ms >= RESEND_MS &&
                       (has_grown || candidate_is_held(now));
        if (!is_lost && now->shelter == SHELTER_NONE)
            now->shelter = SHELTER_HANDLED;
        if (!victim->is_sent || now_ms - victim->sent_ms < ENDING_MS)
            return true;
        struct guard_event event = event_of(duty, "slow", now);
        guard_log(duty->log, &event, "Connection %" PRIu64 " has not let go after %s.", now->row.id,
                  show_duration(ENDING_MS / 1000.0).text);
        victim->is_sent = false;
        return !is_lost;
    }
    if (!victim->ended_ms)
        victim->ended_ms = now_ms;
    if (!victim->is_sent)
        return false;
    if (guard_room(&duty->outlook, 1) < victim->room + then->frees / 2 &&
        now_ms - victim->ended_ms < SETTLING_MS)
        return true;
    struct guard_event event = event_of(duty, "ended", then);
    guard_log(duty->log, &event, "%s %" PRIu64 " ended within %s. RSS reached %s, and is now %s.",
              then->safety.class == KILL_IDLE ? "Connection" : "The statement of connection",
              then->row.id, show_duration((double)(victim->ended_ms - victim->sent_ms) / 1000).text,
              show_size((double)victim->peak_rss).text, show_size((double)duty->outlook.rss).text);
    return false;
}

/* Until a KILL has taken effect, another is due only once half of the room has gone since. */
bool ending_follow(struct duty *duty)
{
    bool is_awaited = false;
    size_t kept = 0;
    for (size_t i = 0; i < duty->victims.count; i++) {
        struct victim *victim = &duty->victims.items[i];
        if (!follow_victim(duty, victim))
            continue;
        const struct candidate *now = census_find(&duty->census, victim->candidate.row.id);
        bool is_lost = !victim->ended_ms && now->shelter == SHELTER_NONE;
        is_awaited |= victim->is_sent && !is_lost &&
                      guard_room(&duty->outlook, 1) >= victim->room - fabs(victim->room) / 2;
        duty->victims.items[kept++] = *victim;
    }
    duty->victims.count = kept;
    bool has_link = guard_link_line(duty->link).client.pid;
    for (size_t i = 0; !has_link && i < duty->census.candidates.count; i++) {
        struct candidate *candidate = &duty->census.candidates.items[i];
        candidate->shelter =
            candidate->shelter == SHELTER_NONE ? SHELTER_NO_LINK : candidate->shelter;
    }
    return is_awaited;
}
