/* A list is a SESSIONS record and the SESSION records after it. One that belongs to a point comes
 * before its POINT record, and does not count if the stream ends between the two. */
#include "prof/tally/model/sessions.h"
#include "prof/tally/read/decoder.h"

#include <math.h>
#include <stdlib.h>

/* Several times what the library writes. */
#define STATEMENTS_LIMIT 64
#define TEXT_LIMIT 4096

struct reading {
    struct decoder *decoder;
    struct sessions *sessions;
    size_t *open; /* the count of the list that SESSION records join, or NULL */
    struct session_list for_point;
    struct hash texts;
    ARRAY(const char *) kept_texts;
};

static void release_sessions(void *thing)
{
    struct sessions *sessions = thing;
    free(sessions->all.items);
    free(sessions->shares.items);
    free(sessions->at_points.items);
    free(sessions);
}

/* The same texts come at every point, so each is stored once. Empty text gives NULL. */
static const char *get_text(struct reading *reading, struct format_record *record)
{
    size_t size;
    const char *bytes = format_get_bytes(record, &size);
    if (size == 0)
        return NULL;
    size = size_min(size, TEXT_LIMIT);
    uint32_t index = hash_intern(&reading->texts, bytes, size, reading->kept_texts.count);
    if (index == reading->kept_texts.count)
        *ARRAY_PUSH(reading->kept_texts) = pool_copy(&reading->decoder->profile->pool, bytes, size);
    return reading->kept_texts.items[index];
}

static void read_head(struct reading *reading, struct format_record *record)
{
    struct sessions *sessions = reading->sessions;
    uint64_t moment = format_get(record), source = format_get(record);
    sessions->source =
        source <= SESSIONS_UNAVAILABLE ? (enum session_source)source : SESSIONS_FROM_PROGRAM;
    sessions->keeps_statements = format_get(record);
    sessions->withheld = format_get(record);
    reading->decoder->profile->sessions = sessions;
    reading->open = NULL;
    if (moment == SESSIONS_NOW || moment == SESSIONS_AT_POINT) {
        struct session_list *list = moment == SESSIONS_NOW ? &sessions->now : &reading->for_point;
        *list = (struct session_list){.present = true, .first = sessions->all.count};
        reading->open = &list->count;
    } else if (moment == SESSIONS_BY_SHAPE || moment == SESSIONS_BY_USER) {
        struct session_sums *sums =
            &reading->for_point.sums[moment == SESSIONS_BY_USER ? ACCOUNT_USER : ACCOUNT_SHAPE];
        *sums = (struct session_sums){.first = sessions->all.count};
        reading->open = &sums->count;
    }
}

/* A point need not have the stack of a site that came and went while it was being taken. */
static uint32_t find_site(struct reading *reading, uint64_t key)
{
    uint32_t stack = decoder_stack(reading->decoder, SITE_KEY_STACK(key));
    if (key == SHARE_NO_SITE || stack == NONE)
        return NONE;
    return profile_site(reading->decoder->profile, stack,
                        SITE_KEY_IS_MAPPING(key) ? SITE_MMAP : SITE_HEAP);
}

static void read_work(struct reading *reading, struct format_record *record,
                      struct session *session)
{
    struct session_work *work = &session->work;
    work->bytes = decoder_figure(record);
    work->peak = decoder_figure(record);
    session->untouched = decoder_figure(record);
    work->untouched = decoder_figure(record);
    work->flags = (unsigned)format_get(record);
    work->command = get_text(reading, record);
    work->query_id = format_get(record);
    work->step = decoder_figure(record);
    work->expected = decoder_figure(record);
    work->grant = (double)format_get(record);
    work->wanted = decoder_figure(record);
    work->held_ms = decoder_figure(record);
}

static bool read_session(struct reading *reading, struct format_record *record)
{
    struct sessions *sessions = reading->sessions;
    struct session session = {.id = format_get(record), .first_share = sessions->shares.count};
    session.user = get_text(reading, record);
    const char *statements[STATEMENTS_LIMIT + 1] = {NULL};
    uint64_t count = format_get(record);
    if (count > STATEMENTS_LIMIT)
        return false;
    for (size_t i = 1; i <= count; i++)
        statements[i] = get_text(reading, record);
    session.flags = (unsigned)format_get(record);
    session.members = (uint32_t)format_get(record);
    uint64_t running = format_get(record);
    session.run = format_get(record);
    if (running > count)
        return false;
    session.running_statement = statements[running];

    for (uint64_t left = format_get(record); left > 0; left--, session.share_count++) {
        if (!format_has_more(record))
            return false;
        struct session_share share = {.site = find_site(reading, format_get(record))};
        uint64_t statement = format_get(record);
        if (statement / 2 > count)
            return false;
        share.statement = statements[statement / 2];
        share.is_current = statement % 2;
        share.amount.bytes = decoder_figure(record);
        share.amount.count = decoder_figure(record);
        double deviation = decoder_figure(record);
        share.amount.variance = deviation * deviation;
        format_get(record); /* when its oldest block was allocated */
        *ARRAY_PUSH(sessions->shares) = share;
    }
    read_work(reading, record, &session);
    *ARRAY_PUSH(sessions->all) = session;
    ++*reading->open;
    return true;
}

static void read_point(struct reading *reading, struct format_record *record)
{
    format_get(record);
    format_get(record);
    bool is_peak = format_get(record) & POINT_PEAK;
    struct sessions *sessions = reading->sessions;
    *(is_peak ? &sessions->peak : ARRAY_PUSH(sessions->at_points)) = reading->for_point;
    reading->for_point = (struct session_list){0};
    reading->open = NULL;
}

static bool read_record(void *context, struct format_record *record)
{
    struct reading *reading = context;
    if (record->type == FORMAT_SESSIONS) {
        read_head(reading, record);
    } else if (record->type == FORMAT_SESSION && reading->open) {
        return read_session(reading, record);
    } else if (record->type == FORMAT_POINT) {
        read_point(reading, record);
    } else if (record->type == FORMAT_HISTORY) {
        reading->sessions->at_points.count = 0;
        reading->sessions->peak = (struct session_list){0};
    }
    return true;
}

/* The list of the sessions themselves, as one more kind beside the sums. */
#define SINGLY ACCOUNT_KINDS

static struct session_list list_of(struct session_list list, unsigned kind)
{
    return kind == SINGLY ? list : sessions_summed(list, kind);
}

/* Texts are stored once, so they can be compared by their addresses. */
static const char *name_of(const struct profile *profile, const struct session *sum, unsigned kind)
{
    return kind == ACCOUNT_USER || !sum->share_count ? sum->user
                                                     : session_shares(profile, sum)->statement;
}

/* The same session or sum at a point next to the peak, if it held about as much there. */
static const struct session *near_peak(const struct profile *profile, const struct session *session,
                                       unsigned kind)
{
    const struct timeline *timeline = profile->timeline;
    const struct timeline_point *nearest = timeline_nearest(timeline, timeline->peak.head.time_ms);
    double bytes = session_amount(profile, session).bytes, best = bytes / 2;
    const struct session *found = NULL;
    for (const struct timeline_point *point = nearest - (nearest > timeline->points.items);
         point <= nearest + 1 && point <= timeline_last(timeline); point++) {
        struct session_list list = list_of(sessions_at(profile, point), kind);
        for (size_t i = 0; i < size_min(list.count, STATEMENTS_LIMIT); i++) {
            const struct session *there = &profile->sessions->all.items[list.first + i];
            if (there->id != session->id ||
                (!session->id && name_of(profile, there, kind) != name_of(profile, session, kind)))
                continue;
            double miss = fabs(session_amount(profile, there).bytes - bytes);
            found = miss < best ? there : found;
            best = fmin(miss, best);
        }
    }
    return found;
}

/* The library knows exactly what each session held at the peak, but not at which sites. Those are
 * taken, in proportion, from a point next to it. */
static void complete_peak(struct profile *profile, unsigned kind)
{
    struct sessions *sessions = profile->sessions;
    struct session_list list = list_of(sessions->peak, kind);
    for (size_t i = 0; i < size_min(list.count, STATEMENTS_LIMIT); i++) {
        struct session *session = &sessions->all.items[list.first + i];
        const struct session *model =
            (session->id != 0) == (kind == SINGLY) ? near_peak(profile, session, kind) : NULL;
        if (!model)
            continue;
        double scale =
            session_amount(profile, session).bytes / session_amount(profile, model).bytes;
        struct session own = *session;
        *session = *model;
        session->user = own.user ? own.user : model->user;
        session->members = own.members;
        session->first_share = sessions->shares.count;
        for (size_t at = 0; at < model->share_count; at++) {
            struct session_share share = session_shares(profile, model)[at];
            share.amount.bytes *= scale;
            share.amount.count *= scale;
            share.amount.variance *= scale;
            *ARRAY_PUSH(sessions->shares) = share;
        }
    }
}

bool decode_sessions(struct decoder *decoder, struct failure *failure)
{
    if (!(decoder->wants & SOURCE_SESSIONS))
        return true;
    struct profile *profile = decoder->profile;
    struct reading reading = {decoder, allocate(1, sizeof(struct sessions)), .open = NULL};
    profile_own(profile, reading.sessions, release_sessions);
    bool good = decoder_read_all(decoder, read_record, &reading, failure);
    hash_release(&reading.texts);
    free((void *)reading.kept_texts.items);
    bool has_peak = good && profile->sessions && profile->timeline && profile->timeline->has_peak;
    for (unsigned kind = 0; has_peak && kind <= SINGLY; kind++)
        complete_peak(profile, kind);
    return good;
}
