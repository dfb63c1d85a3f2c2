/* Turns records into the profile model. The stream comes from outside: every id is looked up and
 * every length is checked, and a record that makes no sense is refused by its position. */
#include "prof/tally/read/decode.h"

#include "prof/format/protocol.h"
#include "prof/tally/model/audit.h"
#include "prof/tally/model/timeline.h"
#include "prof/tally/read/decoder.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* Stack, thread, size, age and weight. The block's header may follow, and from a newer library
 * more. */
#define SAMPLE_FIELDS_KNOWN 5

static bool read_process(struct decoder *decoder, struct format_record *record)
{
    struct profile *profile = decoder->profile;
    uint64_t pid = format_get(record);
    if (!profile->process.live)
        profile->process.pid = pid <= INT_MAX ? (int)pid : 0;
    profile->process.name = stream_text(record, &profile->pool);
    profile->taken_ms = bounded_time(format_get(record));
    decoder->clock_shift_ms = profile->taken_ms - bounded_time(format_get(record));
    profile->process.started_ms = decoder_time(decoder, format_get(record));
    profile->process.rss = format_get(record);
    format_get(record); /* the size of a page */
    profile->statistics->version = stream_text(record, &profile->pool);
    const char *server_version = stream_text(record, &profile->pool);
    profile->process.version = *server_version ? server_version : NULL;
    return true;
}

static const char *get_hex(struct format_record *record, struct pool *pool)
{
    static const char digits[] = "0123456789abcdef";
    size_t size;
    const unsigned char *bytes = (const unsigned char *)format_get_bytes(record, &size);
    char *hex = pool_allocate(pool, 2 * size + 1);
    for (size_t i = 0; i < size; i++) {
        hex[2 * i] = digits[bytes[i] >> 4];
        hex[2 * i + 1] = digits[bytes[i] & 0xF];
    }
    return hex;
}

static bool read_module(struct decoder *decoder, struct format_record *record)
{
    struct profile *profile = decoder->profile;
    uint64_t id = format_get(record);
    struct module module = {.has_bias = true};
    module.path = stream_text(record, &profile->pool);
    module.build_id = get_hex(record, &profile->pool);
    module.start = format_get(record);
    module.end = format_get(record);
    module.bias = format_get(record);
    uint64_t flags = format_get(record);
    module.is_main = flags & MODULE_MAIN;
    module.unloaded = flags & MODULE_UNLOADED;
    if (module.end < module.start)
        return false;
    uint32_t index = hash_intern(&decoder->modules, &id, sizeof id, profile->modules.count);
    if (index == profile->modules.count)
        profile_add_module(profile, &module);
    else
        profile->modules.items[index].unloaded = module.unloaded;
    return true;
}

static bool read_stack(struct decoder *decoder, struct format_record *record)
{
    uint64_t id = format_get(record);
    uint64_t addresses[PROFILE_DEPTH_LIMIT];
    size_t depth;
    if (!decoder_addresses(record, addresses, &depth))
        return false;
    if (decoder_stack(decoder, id) == NONE)
        hash_intern(&decoder->stacks, &id, sizeof id,
                    profile_stack_at(decoder->profile, addresses, depth));
    return true;
}

static bool read_thread(struct decoder *decoder, struct format_record *record)
{
    uint64_t number = format_get(record);
    uint64_t id = format_get(record);
    const char *name = stream_text(record, &decoder->profile->pool);
    hash_intern(&decoder->threads, &number, sizeof number,
                profile_thread(decoder->profile, id, name));
    return true;
}

static bool read_name(struct decoder *decoder, struct format_record *record)
{
    struct profile *profile = decoder->profile;
    uint64_t address = format_get(record);
    uint32_t index = profile_frame(profile, profile_module_at(profile, address), address);
    struct frame *frame = &profile->frames.items[index];
    frame->entry = format_get(record);
    const char *symbol = stream_text(record, &profile->pool);
    const char *file = stream_text(record, &profile->pool);
    frame->symbol = *symbol ? symbol : NULL;
    frame->file = *file ? file : NULL;
    frame->line = (uint32_t)format_get(record);
    const char *place = stream_text(record, &profile->pool);
    frame->place = *place ? place : NULL;
    return true;
}

/* The library adds and subtracts rounded numbers, so a sum that should be 0 can be slightly
 * below. */
static struct amount get_amount(struct format_record *record)
{
    struct amount amount = {.bytes = (double)format_get(record)};
    amount.count = fmax(format_get_real(record), 0);
    amount.variance = fmax(format_get_real(record), 0);
    return amount;
}

static bool is_superseded(const struct decoder *decoder, const struct format_record *record)
{
    return decoder->latest && record->next < decoder->latest;
}

static bool read_site(struct decoder *decoder, struct format_record *record)
{
    if (is_superseded(decoder, record))
        return true;
    uint32_t stack = decoder_stack(decoder, format_get(record));
    uint64_t kind = format_get(record);
    if (stack == NONE || kind > SITE_MMAP)
        return false;
    struct amount live = get_amount(record);
    struct amount total = get_amount(record);
    /* Two ids have the same frames if a stack was evicted and came back during the walk. */
    uint32_t index = profile_site(decoder->profile, stack, (enum site_kind)kind);
    struct site *site = &decoder->profile->sites.items[index];
    if (!decoder->has_samples)
        amount_add(&site->live, &live);
    amount_add(&site->total, &total);
    decoder->profile->has_totals = true;
    return true;
}

/* Takes the fields that a sample and a mapping begin with. */
static bool get_sample(struct decoder *decoder, struct format_record *record, enum site_kind kind,
                       struct sample *sample, struct part *part)
{
    uint32_t stack = decoder_stack(decoder, format_get(record));
    uint64_t number = format_get(record);
    uint32_t thread = hash_find(&decoder->threads, &number, sizeof number);
    if (stack == NONE || thread == NONE)
        return false;
    *part = (struct part){.site = profile_site(decoder->profile, stack, kind), .thread = thread};
    sample->size = format_get(record);
    sample->age_ms = format_get(record);
    sample->weight = 1;
    return true;
}

static void add_sample(struct decoder *decoder, struct sample *sample, const struct part *part)
{
    sample->part = profile_part(decoder->profile, part->site, part->thread, part->tracking);
    profile_add_sample(decoder->profile, sample);
}

static enum tracking tracking_by_header(uint64_t header)
{
    if (header == HEADER_TRACKED)
        return TRACKING_TRACKED;
    return header == HEADER_UNTRACKED ? TRACKING_UNTRACKED : TRACKING_UNKNOWN;
}

static bool read_samples(struct decoder *decoder, struct format_record *record)
{
    if (!decoder->has_samples || is_superseded(decoder, record))
        return true;
    uint64_t fields = format_get(record);
    if (fields < SAMPLE_FIELDS_KNOWN)
        return false;
    while (format_has_more(record)) {
        struct sample sample;
        struct part part;
        if (!get_sample(decoder, record, SITE_HEAP, &sample, &part))
            return false;
        sample.weight += (double)format_get(record) / PROTOCOL_WEIGHT_ONE;
        uint64_t header = fields > SAMPLE_FIELDS_KNOWN ? format_get(record) : HEADER_NONE;
        part.tracking = tracking_by_header(header);
        if (header == HEADER_SESSION)
            decoder->profile->sites.items[part.site].session_bytes +=
                (double)sample.size * sample.weight;
        for (uint64_t i = SAMPLE_FIELDS_KNOWN + 1; i < fields && format_has_more(record); i++)
            format_get(record);
        add_sample(decoder, &sample, &part);
    }
    return true;
}

static bool read_mapping(struct decoder *decoder, struct format_record *record)
{
    if (!decoder->has_samples || is_superseded(decoder, record))
        return true;
    struct sample sample;
    struct part part;
    if (!get_sample(decoder, record, SITE_MMAP, &sample, &part))
        return false;
    if (format_get(record) & MAPPED_ACCESSIBLE)
        add_sample(decoder, &sample, &part);
    return true;
}

/* A record may refer to those of earlier passes, wherever they lie in the stream. */
enum pass {
    PASS_PLACES,
    PASS_STACKS,
    PASS_FIGURES,
    PASS_COUNT
};

static const struct {
    enum pass pass;
    record_reader *read;
} readers[] = {
    [FORMAT_PROCESS] = {PASS_PLACES, read_process},
    [FORMAT_MODULE] = {PASS_PLACES, read_module},
    [FORMAT_THREAD] = {PASS_PLACES, read_thread},
    [FORMAT_STACK] = {PASS_STACKS, read_stack},
    [FORMAT_NAME] = {PASS_STACKS, read_name},
    [FORMAT_SITE] = {PASS_FIGURES, read_site},
    [FORMAT_SAMPLES] = {PASS_FIGURES, read_samples},
    [FORMAT_MAPPING] = {PASS_FIGURES, read_mapping},
    [FORMAT_SAMPLING] = {PASS_FIGURES, decode_sampling},
    [FORMAT_STATES] = {PASS_FIGURES, decode_states},
    [FORMAT_CLASS] = {PASS_FIGURES, decode_class},
    [FORMAT_OPTION] = {PASS_FIGURES, decode_option},
    [FORMAT_WARNING] = {PASS_FIGURES, decode_warning},
    [FORMAT_CHECKS] = {PASS_FIGURES, decode_checks},
    [FORMAT_MEMORY_ERROR] = {PASS_FIGURES, decode_memory_error},
    [FORMAT_AUDIT] = {PASS_FIGURES, decode_audit},
    [FORMAT_AUDIT_CLASS] = {PASS_FIGURES, decode_audit_class},
    [FORMAT_AUDIT_SITE] = {PASS_FIGURES, decode_audit_site},
};

static uint32_t find_stack(void *context, uint64_t id)
{
    return decoder_stack(context, id);
}

static bool read_record(void *context, struct format_record *record)
{
    struct decoder *decoder = context;
    unsigned type = record->type;
    if (type < COUNT_OF(readers) && readers[type].read)
        return readers[type].pass != decoder->pass || readers[type].read(decoder, record);
    return decoder->pass != PASS_FIGURES ||
           timeline_read(decoder->profile, record, find_stack, decoder);
}

/* A stream may hold several snapshots of the sites. Each begins with a SAMPLING record. */
static void find_latest(struct decoder *decoder)
{
    const unsigned char *sampling = NULL;
    for (size_t i = 0; i < decoder->stream->records.count; i++) {
        const struct format_record *record = &decoder->stream->records.items[i];
        if (record->type == FORMAT_SAMPLING)
            sampling = record->next;
        else if (record->type == FORMAT_SITE)
            decoder->latest = sampling;
    }
    struct format_record samples;
    decoder->has_samples = (decoder->wants & (SOURCE_SAMPLES | SOURCE_TRACKING)) &&
                           stream_last(decoder->stream, FORMAT_SAMPLES, &samples) &&
                           !is_superseded(decoder, &samples);
}

static void add_caveats(struct decoder *decoder)
{
    const struct stream *stream = decoder->stream;
    if (stream->ending != FORMAT_WHOLE)
        profile_caveat(decoder->profile,
                       "%s is %s: it was read up to its last whole record, which ends at byte %zu "
                       "of %zu.",
                       decoder->profile->source,
                       stream->ending == FORMAT_CUT ? "cut short" : "damaged", stream->whole_size,
                       stream->bytes.size);
    decode_caveats(decoder->profile);
}

static void release_statistics(void *thing)
{
    struct statistics *statistics = thing;
    free(statistics->options.items);
    free((void *)statistics->warnings.items);
    stream_release(&statistics->stream);
    free(statistics);
}

bool decode_stream(struct profile *profile, struct stream *stream, unsigned wants,
                   struct failure *failure)
{
    profile->statistics = allocate(1, sizeof *profile->statistics);
    *profile->statistics = (struct statistics){.version = "", .stream = *stream};
    *stream = (struct stream){0};
    profile_own(profile, profile->statistics, release_statistics);

    struct decoder decoder = {
        .profile = profile, .stream = &profile->statistics->stream, .wants = wants};
    find_latest(&decoder);
    bool done = true;
    for (; done && decoder.pass < PASS_COUNT; decoder.pass++)
        done = decoder_read_all(&decoder, read_record, &decoder, failure);
    if (done) {
        timeline_finish(profile);
        add_caveats(&decoder);
        done = decode_sessions(&decoder, failure) && decode_ledger(&decoder, failure);
    }
    hash_release(&decoder.modules);
    hash_release(&decoder.stacks);
    hash_release(&decoder.threads);
    hash_release(&decoder.warnings);
    hash_release(&decoder.errors);
    return done;
}
