/* Copies records as they are, so types and fields that this version does not know survive. */
#include "prof/format/ledger_fields.h"
#include "prof/tally/model/sessions.h"
#include "prof/tally/model/statistics.h"
#include "prof/tally/write/writers.h"

#include <stdlib.h>
#include <string.h>

/* A symbol, a file and a place of this length fit one record. Longer ones are left out, never cut.
 */
#define NAME_LENGTH_MAX (20 * KIB)

static bool sink_file(void *context, const void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, context) == size;
}

static const char *if_it_fits(const char *text)
{
    return text && strlen(text) <= NAME_LENGTH_MAX ? text : NULL;
}

/* Writes a record without its users and statements, and marks the head of a list as such. SESSION
 * and ACCOUNT both have a number, a text and a list of texts, and then only numbers. */
static void write_withheld(struct format_writer *writer, struct format_record record)
{
    size_t size;
    format_begin(writer, record.type);
    uint64_t first = format_get(&record);
    format_put(writer, record.type == FORMAT_LEDGER ? first | LEDGER_WITHHELD : first);
    if (record.type == FORMAT_SESSIONS) {
        format_put(writer, format_get(&record));
        format_put(writer, format_get(&record));
        format_get(&record);
        format_put(writer, true);
    } else if (record.type != FORMAT_LEDGER) {
        format_get_bytes(&record, &size);
        format_put_text(writer, NULL);
        uint64_t count = format_get(&record);
        format_put(writer, count);
        for (; count > 0 && format_has_more(&record); count--) {
            format_get_bytes(&record, &size);
            format_put_text(writer, NULL);
        }
    }
    while (format_has_more(&record))
        format_put(writer, format_get(&record));
    format_end(writer);
    format_flush(writer);
}

static void write_withheld_warning(struct format_writer *writer, struct format_record record,
                                   struct pool *pool)
{
    format_begin(writer, FORMAT_WARNING);
    format_put_text(writer, sessions_withhold_in_warning(pool, stream_text(&record, pool)));
    format_end(writer);
    format_flush(writer);
}

/* END says that the run was seen to its end, so it is written only if the source had one. */
static void write_tail(const struct profile *profile, struct format_writer *writer)
{
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        format_begin(writer, FORMAT_NAME);
        format_put(writer, frame->address);
        format_put(writer, frame->entry);
        format_put_text(writer, if_it_fits(frame->symbol));
        format_put_text(writer, if_it_fits(frame->file));
        format_put(writer, frame->line);
        format_put_text(writer, if_it_fits(frame->place));
        format_end(writer);
    }
    struct format_record end;
    if (stream_last(&profile->statistics->stream, FORMAT_END, &end)) {
        format_begin(writer, FORMAT_END);
        format_end(writer);
    }
    format_flush(writer);
}

bool write_recording(struct profile *profile, const struct write_options *options, FILE *out,
                     struct failure *failure)
{
    if (!profile->statistics)
        return fail(failure,
                    "%s is a heap file, which cannot become a recording.\n"
                    "To keep its names with it, export it as a symbolized heap file.",
                    profile->source);
    const struct stream *stream = &profile->statistics->stream;
    struct format_writer *writer = allocate(1, sizeof *writer);
    format_start(writer, sink_file, out);
    fwrite(stream->bytes.data, 1, FORMAT_HEADER_SIZE, out);
    for (size_t i = 0; i < stream->records.count; i++) {
        const struct format_record *record = &stream->records.items[i];
        if (!options->with_statements &&
            (record->type == FORMAT_SESSIONS || record->type == FORMAT_SESSION ||
             record->type == FORMAT_LEDGER || record->type == FORMAT_ACCOUNT))
            write_withheld(writer, *record);
        else if (!options->with_statements && record->type == FORMAT_WARNING)
            write_withheld_warning(writer, *record, &profile->pool);
        else if (record->type != FORMAT_NAME && record->type != FORMAT_END)
            fwrite(record->next - FORMAT_PREFIX_SIZE, 1,
                   (size_t)(record->end - record->next) + FORMAT_FRAME_SIZE, out);
    }
    write_tail(profile, writer);
    free(writer);
    return true;
}
