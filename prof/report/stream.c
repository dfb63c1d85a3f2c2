/* Checks and indexes a record stream once, so that its readers can pass over it freely. */
#include "prof/report/stream.h"

#include <stdlib.h>

bool stream_detect(const void *bytes, size_t size)
{
    unsigned major;
    return size > 0 && format_read_header(bytes, size, &major) != FORMAT_FOREIGN;
}

static bool check_header(const struct buffer *bytes, const char *source, struct failure *failure)
{
    unsigned major = 0;
    switch (format_read_header(bytes->data, bytes->size, &major)) {
    case FORMAT_WHOLE:
        return true;
    case FORMAT_NEWER:
        return fail(failure,
                    "%s uses version %u of the format, and this tally reads up to version %d.\n"
                    "Use the tally that came with that library, or a newer one.",
                    source, major, FORMAT_MAJOR);
    case FORMAT_CUT:
        return fail(failure, "%s is cut short at byte %zu, inside its header: it holds no record.",
                    source, bytes->size);
    default:
        return fail(failure, "%s is not in tallymalloc's format.", source);
    }
}

bool stream_index(struct stream *stream, const char *source, struct failure *failure)
{
    const struct buffer *bytes = &stream->bytes;
    if (!check_header(bytes, source, failure))
        return false;
    stream->records.count = 0;
    stream->whole_size = FORMAT_HEADER_SIZE;
    stream->ending = FORMAT_WHOLE;
    while (stream->whole_size < bytes->size) {
        struct format_record record;
        stream->ending = format_read(bytes->data, bytes->size, &stream->whole_size, &record);
        if (stream->ending != FORMAT_WHOLE)
            break;
        if (stream->records.count == STREAM_RECORD_LIMIT)
            return fail(failure,
                        "%s has more than %zu records, which is the most that tally reads.", source,
                        STREAM_RECORD_LIMIT);
        *ARRAY_PUSH(stream->records) = record;
    }
    return true;
}

bool stream_last(const struct stream *stream, enum format_type type, struct format_record *record)
{
    for (size_t i = stream->records.count; i-- > 0;) {
        if (stream->records.items[i].type == type) {
            *record = stream->records.items[i];
            return true;
        }
    }
    return false;
}

size_t stream_offset(const struct stream *stream, const struct format_record *record)
{
    return (size_t)((const char *)record->next - stream->bytes.data) - FORMAT_PREFIX_SIZE;
}

const char *stream_text(struct format_record *record, struct pool *pool)
{
    size_t size;
    const char *bytes = format_get_bytes(record, &size);
    return pool_copy(pool, bytes, size);
}

bool stream_sink_buffer(void *context, const void *bytes, size_t size)
{
    buffer_add(context, bytes, size);
    return true;
}

void stream_release(struct stream *stream)
{
    free(stream->bytes.data);
    free(stream->records.items);
    *stream = (struct stream){0};
}
