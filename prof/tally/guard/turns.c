/* See turns.h. The danger is a room that is full of half-done statements, none of which can finish.
 * So a statement whose shape has run before is let in only with all that it needed then. The others
 * get a little at a time, and together they leave as much free as they hold, for the one in front.
 */
#include "prof/tally/guard/turns.h"

#include <math.h>
#include <stdlib.h>

/* A run may need this much more than its shape has needed before. */
#define PEAK_MARGIN 1.125
/* Or far more, once the data has grown. So those too leave this share of what they hold free. */
#define KNOWN_RESERVE 0.5
/* Of the room, this is lent unasked. A herd spreads it over many statements, none of which finishes
 * with it, and each that comes later still takes a few MiB before it waits. */
#define CREDIT_SHARE 0.25
/* What a statement has freed takes a moment to leave the use. */
#define SETTLING_MS 300

static double resident_of(const struct candidate *candidate)
{
    return fmax(candidate->work.bytes - candidate->work.untouched, 0);
}

static bool has_begun(const struct candidate *candidate)
{
    return candidate->work.grant > 0 || resident_of(candidate) >= GUARD_LEAST;
}

/* Those that have begun come first, the furthest along before the others. Then the longest wait. */
static int compare_turns(const void *left, const void *right)
{
    const struct candidate *a = *(struct candidate *const *)left,
                           *b = *(struct candidate *const *)right;
    if (has_begun(a) != has_begun(b))
        return has_begun(a) ? -1 : 1;
    double lead =
        has_begun(a) ? resident_of(a) - resident_of(b) : a->work.held_ms - b->work.held_ms;
    return lead != 0 ? (lead > 0 ? -1 : 1) : (a->row.id > b->row.id) - (a->row.id < b->row.id);
}

static bool is_known(const struct session_work *work)
{
    return PEAK_MARGIN * work->expected >= work->bytes;
}

/* What it is expected to request after the request at which it waits. */
static double more_of(const struct session_work *work)
{
    return is_known(work) ? PEAK_MARGIN * work->expected - work->bytes
                          : fmax(work->bytes - work->untouched, GUARD_LEAST);
}

struct claims {
    double promised; /* to statements that run, and not yet in the use */
    double running;  /* what comes free when those finish */
    double leader;   /* the most that one of them holds, of those that still grow */
    double others;   /* what those that have begun hold, but the furthest along */
};

static struct claims count_room(const struct candidate *candidates, size_t count)
{
    struct claims room = {0};
    double furthest = 0;
    for (const struct candidate *each = candidates; each < candidates + count; each++) {
        const struct session_work *work = &each->work;
        if (!each->row.running || !(work->flags & WORK_SEEN))
            continue;
        double taken = has_begun(each) ? resident_of(each) : 0;
        room.others += taken;
        furthest = fmax(furthest, taken);
        if (candidate_is_held(each))
            continue;
        bool may_ask = each->is_active && work->grant < GRANT_ALL;
        double unspent = may_ask ? fmax(work->grant - work->bytes, 0) : 0;
        room.promised += work->untouched + unspent;
        room.running += resident_of(each) + (each->is_active ? work->untouched : 0) + unspent;
        room.leader = fmax(room.leader, each->is_active ? resident_of(each) + work->untouched : 0);
    }
    room.others -= furthest;
    return room;
}

/* A statement for which there is no comfortable room goes on if its one request fits. A leap goes
 * on too, once nobody is left to wait for: it may touch little of the block, and the forecast
 * follows what it does touch. Returns what it takes of the room. */
static double squeeze(const struct outlook *outlook, const struct claims *room, double still_ms,
                      struct candidate *front)
{
    const struct session_work *work = &front->work;
    double asked = fmin(work->wanted, work->untouched);
    double left = guard_room(outlook, LIMIT_FRONT) - room->promised - asked;
    bool is_late = still_ms >= TURNS_PATIENCE_MS;
    bool is_leap = asked > (1 - LIMIT_FRONT) * (double)outlook->limit.bytes && front->copied <= 0;
    if (left < 0 && !is_late && room->running > 0 && room->running >= -left)
        return 0;
    /* Once all go on together, each gets one step at a time, and leaves the rest to the others. */
    double ample = is_late ? 0 : left - (work->untouched - asked);
    double more = fmin(more_of(work), fmax(fmax(ample, 0), fmin(left, GUARD_LEAST)));
    if (left >= 0 || is_leap)
        front->grant = work->bytes + more;
    else if (is_late && (front->shelter != SHELTER_NONE || still_ms >= TURNS_PATIENCE_MS + 1000))
        front->grant = GRANT_ALL;
    else
        front->is_stuck = fmin(work->held_ms, still_ms) >= SETTLING_MS;
    return front->grant > 0 ? asked + more : 0;
}

double turns_plan(const struct outlook *outlook, double still_ms, struct candidate *candidates,
                  size_t count)
{
    ARRAY(struct candidate *) queue = {0};
    for (size_t i = 0; i < count; i++) {
        if (candidate_is_held(&candidates[i]))
            *ARRAY_PUSH(queue) = &candidates[i];
    }
    sort_items((void *)queue.items, queue.count, sizeof(struct candidate *), compare_turns);
    struct claims room = count_room(candidates, count);
    double spare = outlook->limit.bytes ? guard_room(outlook, LIMIT_BRINK) : GRANT_ALL;
    size_t next = 0;
    for (; next < queue.count; next++) {
        const struct session_work *work = &queue.items[next]->work;
        double cost = work->untouched + more_of(work);
        if (cost + room.others * (is_known(work) ? KNOWN_RESERVE : 1) > spare - room.promised)
            break;
        queue.items[next]->grant = work->bytes + more_of(work);
        room.promised += cost;
        room.others += cost;
    }
    if (still_ms >= TURNS_PATIENCE_MS) {
        for (size_t i = next; i < queue.count; i++)
            room.promised += squeeze(outlook, &room, still_ms, queue.items[i]);
    } else if (next == 0 && queue.count && resident_of(queue.items[0]) >= room.leader) {
        squeeze(outlook, &room, still_ms, queue.items[0]);
    }
    bool is_queue_left = next < queue.count;
    free((void *)queue.items);
    return is_queue_left ? 0 : CREDIT_SHARE * fmax(spare - room.promised - room.others, 0);
}
