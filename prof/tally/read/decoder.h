/* What the readers of records share. decode.c calls them from its table. */
#pragma once

#include "prof/tally/model/profile.h"
#include "prof/tally/model/statistics.h"

struct decoder {
    struct profile *profile;
    const struct stream *stream;
    unsigned wants;         /* a set of source_want */
    int64_t clock_shift_ms; /* Unix time less the process's monotonic time */
    struct hash modules, stacks, threads, warnings, errors;
    const unsigned char *latest; /* where the last snapshot of the sites starts; NULL if none */
    bool has_samples;
    unsigned pass; /* see decode.c */
};

/* The index in the profile of the stack with this id in the stream, or NONE. */
INLINE uint32_t decoder_stack(const struct decoder *decoder, uint64_t id)
{
    return hash_find(&decoder->stacks, &id, sizeof id);
}

/* Caps a time at 35,000 years, so that sums and differences of times cannot overflow. */
INLINE int64_t bounded_time(uint64_t ms)
{
    return (int64_t)size_min(ms, UINT64_C(1) << 50);
}

/* The Unix time of a moment by the process's monotonic clock. 0 stays 0. */
INLINE int64_t decoder_time(const struct decoder *decoder, uint64_t monotonic_ms)
{
    return monotonic_ms ? bounded_time(monotonic_ms) + decoder->clock_shift_ms : 0;
}

/* Takes a size or a count. No honest one comes near the limit, and sums of many that stay below it
 * are exact enough. */
INLINE double decoder_figure(struct format_record *record)
{
    uint64_t number = format_get(record);
    record->malformed |= number >> 56 != 0;
    return (double)number;
}

/* Takes a stack: its depth, and each address as a step from the one before. */
INLINE bool decoder_addresses(struct format_record *record, uint64_t addresses[PROFILE_DEPTH_LIMIT],
                              size_t *depth)
{
    uint64_t count = format_get(record), address = 0;
    if (count > PROFILE_DEPTH_LIMIT)
        return false;
    for (*depth = 0; *depth < count && format_has_more(record); ++*depth) {
        address += (uint64_t)format_get_signed(record);
        addresses[*depth] = address;
    }
    return *depth == count;
}

/* Gives `read` a copy of each record in turn. Fails, with its position, at the first that makes no
 * sense. */
INLINE bool decoder_read_all(const struct decoder *decoder,
                             bool (*read)(void *context, struct format_record *record),
                             void *context, struct failure *failure)
{
    const struct stream *stream = decoder->stream;
    for (size_t i = 0; i < stream->records.count; i++) {
        struct format_record record = stream->records.items[i];
        if (!read(context, &record) || record.malformed)
            return fail(failure, "%s: the record of type %u at byte %zu is malformed.",
                        decoder->profile->source, record.type,
                        stream_offset(stream, &stream->records.items[i]));
    }
    return true;
}

/* Takes the fields of one record. Returns false if they make no sense. */
typedef bool record_reader(struct decoder *decoder, struct format_record *record);

/* In decode_statistics.c. */
record_reader decode_sampling, decode_states, decode_class, decode_option, decode_warning;
/* In decode_audit.c. */
record_reader decode_audit, decode_audit_class, decode_audit_site;
/* In decode_errors.c. */
record_reader decode_checks, decode_memory_error;
/* In decode_sessions.c. Follows the passes, and does nothing unless SOURCE_SESSIONS is wanted. */
bool decode_sessions(struct decoder *decoder, struct failure *failure);
/* In decode_ledger.c. Fills `profile->ledger`, if that is wanted and the stream has one. */
bool decode_ledger(struct decoder *decoder, struct failure *failure);
/* Says what the profile cannot know. */
void decode_caveats(struct profile *profile);
