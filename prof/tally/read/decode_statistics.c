/* Reads the records that describe the allocator and the sampler. The last of a type counts. */
#include "prof/tally/base/units.h"
#include "prof/tally/read/decoder.h"

#include <string.h>

/* Far more size classes than any version has, and the figures of each. */
#define CLASS_INDEX_LIMIT 4096
#define CLASS_FIGURES 9
/* Far more options than any version has; it bounds what a damaged stream can cost. */
#define OPTION_LIMIT 1024

bool decode_sampling(struct decoder *decoder, struct format_record *record)
{
    struct sampling *sampling = &decoder->profile->statistics->sampling;
    sampling->known = true;
    sampling->enabled = format_get(record);
    sampling->active = format_get(record);
    uint64_t lg_sample = format_get(record);
    sampling->resets = format_get(record);
    sampling->reset_ms = decoder_time(decoder, format_get(record));
    sampling->off_ms = format_get(record);
    sampling->last_off_ms = decoder_time(decoder, format_get(record));
    sampling->threads_excluded = format_get(record);
    sampling->dropped = format_get(record);
    if (lg_sample >= 64)
        return false;
    decoder->profile->sample_period = lg_sample ? UINT64_C(1) << lg_sample : 0;
    return true;
}

bool decode_states(struct decoder *decoder, struct format_record *record)
{
    struct statistics *all = decoder->profile->statistics;
    struct byte_states *states = &all->states;
    uint64_t *const fields[] = {&states->mapped,    &states->live,        &states->cached,
                                &states->slab_free, &states->dirty,       &states->clean,
                                &states->metadata,  &states->slab_clean,  &all->purges,
                                &all->purged_bytes, &all->purge_failures, &all->threads,
                                &all->warning_count};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = format_get(record);
    all->has_states = true;
    return true;
}

/* No command shows these figures, so the record is only checked. */
bool decode_class(struct decoder *decoder, struct format_record *record)
{
    (void)decoder;
    uint64_t index = format_get(record);
    for (int i = 0; i < CLASS_FIGURES; i++)
        format_get(record);
    return index < CLASS_INDEX_LIMIT;
}

bool decode_option(struct decoder *decoder, struct format_record *record)
{
    struct statistics *all = decoder->profile->statistics;
    struct pool *pool = &decoder->profile->pool;
    const char *key = stream_text(record, pool);
    size_t at = 0;
    while (at < all->options.count && strcmp(all->options.items[at].key, key) != 0)
        at++;
    if (at == OPTION_LIMIT)
        return false;
    struct given_option *option =
        at < all->options.count ? &all->options.items[at] : ARRAY_PUSH(all->options);
    option->key = key;
    option->value = stream_text(record, pool);
    option->source = stream_text(record, pool);
    option->effect = stream_text(record, pool);
    return true;
}

bool decode_warning(struct decoder *decoder, struct format_record *record)
{
    struct statistics *all = decoder->profile->statistics;
    const char *text = stream_text(record, &decoder->profile->pool);
    size_t count = all->warnings.count;
    if (hash_intern(&decoder->warnings, text, strlen(text), count) == count)
        *ARRAY_PUSH(all->warnings) = text;
    return true;
}

/* Whether the heap holds more than the samples account for. Size classes add about 3% to what a
 * server requests, so a shortfall of under 1/16 is no sign that blocks are missing. Nor are four
 * sample periods, which one small heap in 50 passes without a sample. */
static bool samples_fall_short(const struct profile *profile)
{
    struct amount sampled = {0};
    for (size_t i = 0; i < profile->sites.count; i++) {
        if (profile->sites.items[i].kind == SITE_HEAP)
            amount_add(&sampled, &profile->sites.items[i].live);
    }
    double live = (double)profile->statistics->states.live;
    double noise = amount_error(&sampled) + 4 * (double)profile->sample_period;
    return !profile->statistics->has_states || live - sampled.bytes > live / 16 + noise;
}

static void explain_gaps(struct profile *profile, const struct sampling *sampling)
{
    struct shown length = show_duration((double)sampling->off_ms / 1000);
    if (!sampling->enabled) {
        profile_caveat(profile, "Profiling is off (prof:false), so nothing is known of the heap's "
                                "owners. Restart without that option.");
    } else if (!sampling->active) {
        profile_caveat(profile,
                       "Profiling is off, and has been for %s in all: blocks allocated while it "
                       "was off are missing here.",
                       length.text);
        if (profile->process.live)
            profile_caveat(profile, "To switch it on: tally set %d prof.active true",
                           profile->process.pid);
    } else if (sampling->last_off_ms && samples_fall_short(profile)) {
        profile_caveat(profile,
                       "Profiling was off for %s, until %s: blocks allocated then are missing "
                       "here.",
                       length.text, show_time(sampling->last_off_ms).text);
    }
}

void decode_caveats(struct profile *profile)
{
    const struct sampling *sampling = &profile->statistics->sampling;
    if (!sampling->known)
        return;
    explain_gaps(profile, sampling);
    if (sampling->resets)
        profile_caveat(profile, "The profile was reset at %s: older blocks are missing here.",
                       show_time(sampling->reset_ms).text);
    if (sampling->threads_excluded)
        profile_caveat(profile, "Some threads have had their own profiling off: what they "
                                "allocated then is missing here.");
    if (sampling->dropped)
        profile_caveat(profile, "%s samples were lost for lack of memory.",
                       show_count((double)sampling->dropped).text);
}
