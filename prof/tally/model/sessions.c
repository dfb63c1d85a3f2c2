/* See sessions.h. */
#include "prof/tally/model/sessions.h"

#include "prof/tally/base/units.h"
#include "prof/tally/model/ledger.h"
#include "prof/tally/model/statistics.h"

#include <inttypes.h>
#include <string.h>

struct session_list sessions_at(const struct profile *profile, const struct timeline_point *point)
{
    const struct sessions *sessions = profile->sessions;
    if (sessions && point == &profile->timeline->peak)
        return sessions->peak;
    size_t index = sessions ? (size_t)(point - profile->timeline->points.items) : 0;
    return sessions && index < sessions->at_points.count ? sessions->at_points.items[index]
                                                         : (struct session_list){0};
}

struct session_list sessions_shown(const struct profile *profile)
{
    const struct timeline *timeline = profile->timeline;
    if (timeline && timeline->selected)
        return sessions_at(profile, timeline->selected);
    if (profile->sessions && profile->sessions->now.present)
        return profile->sessions->now;
    return timeline ? sessions_at(profile, timeline_last(timeline)) : (struct session_list){0};
}

const char *sessions_missing(struct profile *profile)
{
    const struct sessions *sessions = profile->sessions;
    const char *reason = NULL;
    if (!profile->statistics)
        reason = "is a heap file, which does not tell of sessions.";
    else if (!sessions)
        reason = "holds no sessions: an older tallymalloc recorded it, or its program has none.";
    else if (sessions->source == SESSIONS_UNAVAILABLE && !sessions->all.count)
        reason = "does not export the functions by which tallymalloc asks a server for its "
                 "sessions. There is still: tally top --by thread";
    else if (sessions->source == SESSIONS_FROM_PROGRAM && !sessions->all.count)
        reason = "is not MySQL or MariaDB, and has named no session with tallymalloc_set_session.";
    return reason ? pool_format(&profile->pool, "%s %s", profile->source, reason) : NULL;
}

const struct session *sessions_find(const struct profile *profile, struct session_list list,
                                    uint64_t id)
{
    for (size_t i = list.first; i < list.first + list.count; i++) {
        if (profile->sessions->all.items[i].id == id)
            return &profile->sessions->all.items[i];
    }
    return NULL;
}

struct amount session_amount(const struct profile *profile, const struct session *session)
{
    struct amount sum = {0};
    for (size_t i = 0; session && i < session->share_count; i++)
        amount_add(&sum, &session_shares(profile, session)[i].amount);
    return sum;
}

/* Adds a session's shares to the sites. Returns the bytes that have no site. */
static double spread(struct profile *profile, const struct session *session, bool is_base)
{
    double loose = 0;
    for (size_t i = 0; session && i < session->share_count; i++) {
        const struct session_share *share = &session_shares(profile, session)[i];
        struct site *site = share->site != NONE ? &profile->sites.items[share->site] : NULL;
        if (site)
            amount_add(is_base ? &site->base : &site->live, &share->amount);
        else
            loose += share->amount.bytes;
    }
    return loose;
}

bool sessions_narrow(struct profile *profile, uint64_t id, struct failure *failure)
{
    const char *missing = sessions_missing(profile);
    if (missing)
        return fail(failure, "%s", missing);
    const struct timeline_point *base = profile->timeline ? profile->timeline->base : NULL;
    const struct session *now = sessions_find(profile, sessions_shown(profile), id);
    const struct session *then =
        base ? sessions_find(profile, sessions_at(profile, base), id) : NULL;
    if (!now && !then)
        return fail(failure,
                    "%s knows of no memory of session %" PRIu64 " at that moment.\n"
                    "To list the sessions: tally sessions",
                    profile->source, id);

    for (size_t i = 0; i < profile->sites.count; i++) {
        struct site *site = &profile->sites.items[i];
        site->live = site->base = site->total = (struct amount){0};
    }
    profile->parts.count = profile->samples.count = 0;
    profile->has_totals = false;
    spread(profile, then, true);
    double loose = spread(profile, now, false);
    profile_caveat(profile, "This is only what session %" PRIu64 " allocated.", id);
    if (loose > 0)
        profile_caveat(profile, "It held %s more, at sites that were not kept.",
                       show_size(loose).text);
    profile->sessions->only = id;
    return true;
}

/* A name may itself contain the words that follow it, so the last of them counts. */
const char *sessions_withhold_in_warning(struct pool *pool, const char *warning)
{
    const char *one = strstr(warning, ". Connection "), *user = strstr(warning, ". That user ");
    if (!one && !user)
        return warning;
    const char *start =
        one && (!user || one < user) ? one + strlen(". Connection ") : user + strlen(". That user");
    const char *rest = "";
    start += strspn(start, "0123456789");
    if (strncmp(start, " (", 2) != 0)
        return warning;
    for (const char *end = start; (end = strstr(end, ") holds "));)
        rest = ++end;
    return pool_format(pool, "%.*s%s", (int)(start - warning), warning, rest);
}

void sessions_withhold(struct profile *profile)
{
    struct ledger *ledger = profile->ledger;
    for (size_t i = 0; ledger && i < ledger->accounts.count; i++) {
        ledger->accounts.items[i].name = NULL;
        ledger->accounts.items[i].partners.count = 0;
    }
    if (ledger)
        ledger->flags |= LEDGER_WITHHELD;
    for (size_t i = 0; profile->statistics && i < profile->statistics->warnings.count; i++) {
        const char **warning = &profile->statistics->warnings.items[i];
        *warning = sessions_withhold_in_warning(&profile->pool, *warning);
    }
    struct sessions *sessions = profile->sessions;
    if (!sessions)
        return;
    for (size_t i = 0; i < sessions->all.count; i++)
        sessions->all.items[i].user = sessions->all.items[i].running_statement = NULL;
    for (size_t i = 0; i < sessions->shares.count; i++)
        sessions->shares.items[i].statement = NULL;
    sessions->withheld = true;
}
