/* The socket's verbs. None writes a file or reads the program's memory: the control tree refuses
 * such names to CTL_CLIENT_SOCKET. No locks. */
#include "prof/lib/socket/requests.h"

#include "alloc/api/ctl.h"
#include "alloc/pages/metadata.h"
#include "prof/format/protocol.h"
#include "prof/lib/snapshot/snapshot.h"

#include <errno.h>

/* Longer values are written as several VALUE records. */
#define PIECE_SIZE (4 * KIB)
/* A listed value is cut here, so that it fits one record beside its name and help. */
#define LISTED_VALUE_MAX (32 * KIB)

struct request {
    char name[PROTOCOL_REQUEST_MAX], value[PROTOCOL_REQUEST_MAX];
    struct format_writer *reply;
    char piece[PIECE_SIZE];
};

static void write_piece(void *context, const char *bytes, size_t length)
{
    struct request *request = context;
    format_begin(request->reply, FORMAT_VALUE);
    format_put_text(request->reply, request->name);
    format_put_bytes(request->reply, bytes, length);
    format_end(request->reply);
}

static int answer_get(struct request *request, struct text *error)
{
    struct text value = text_stream(request->piece, sizeof request->piece, write_piece, request);
    int status = ctl_get_text(CTL_CLIENT_SOCKET, request->name, &value, error);
    text_flush(&value);
    return status;
}

static void write_listed(void *context, const char *name, const struct ctl_name *row,
                         const char *value)
{
    struct format_writer *reply = context;
    bool settable = row->write && !(row->flags & (CTL_LOCAL | CTL_LOCAL_WRITE));
    format_begin(reply, FORMAT_VALUE);
    format_put_text(reply, name);
    format_put_bytes(reply, value, value ? size_min(__builtin_strlen(value), LISTED_VALUE_MAX) : 0);
    format_put_text(reply, ctl_type_name(row->type));
    format_put_text(reply, row->help);
    format_put(reply, (value ? ACCESS_HAS_VALUE : 0U) | (settable ? ACCESS_SETTABLE : 0U));
    format_end(reply);
}

static enum format_status find_request(const void *bytes, size_t size, struct format_record *record)
{
    unsigned major;
    size_t offset = FORMAT_HEADER_SIZE;
    enum format_status status = format_read_header(bytes, size, &major);
    record->type = 0;
    while (status == FORMAT_WHOLE && record->type != FORMAT_REQUEST)
        status = format_read(bytes, size, &offset, record);
    return status;
}

bool request_is_complete(const void *bytes, size_t size)
{
    struct format_record record;
    return size >= PROTOCOL_REQUEST_MAX || find_request(bytes, size, &record) != FORMAT_CUT;
}

static int reject(struct text *error, int status, const char *reason)
{
    text_add(error, reason);
    return status;
}

/* Returns 0, or an error number after adding the reason to `error`. */
static int dispatch(struct request *request, const void *bytes, size_t size, struct text *error)
{
    struct format_record record;
    enum format_status status = find_request(bytes, size, &record);
    if (status == FORMAT_NEWER)
        return reject(error, EPROTONOSUPPORT,
                      "The request is of a newer version than the library.");
    if (status == FORMAT_CUT)
        return reject(error, EMSGSIZE, "The request is too long.");
    if (status != FORMAT_WHOLE)
        return reject(error, EBADMSG, "The request is malformed.");
    uint64_t verb = format_get(&record);
    uint64_t number = format_get(&record);
    if (!format_get_text(&record, request->name, sizeof request->name) ||
        !format_get_text(&record, request->value, sizeof request->value) || record.malformed)
        return reject(error, EBADMSG, "The request is malformed.");
    switch (verb) {
    case VERB_SNAPSHOT:
        snapshot_write(request->reply, (unsigned)number);
        return 0;
    case VERB_GET:
        return answer_get(request, error);
    case VERB_LIST:
        return ctl_walk(CTL_CLIENT_SOCKET, request->name, write_listed, request->reply, error);
    case VERB_SET:
        return ctl_set_text(CTL_CLIENT_SOCKET, request->name, request->value, error);
    default:
        return reject(error, EOPNOTSUPP, "This version of the library does not know the request.");
    }
}

static void end_reply(struct format_writer *reply, int status, const char *reason)
{
    if (status) {
        format_begin(reply, FORMAT_ERROR);
        format_put(reply, (uint64_t)status);
        format_put_text(reply, reason);
        format_end(reply);
    }
    format_begin(reply, FORMAT_END);
    format_end(reply);
    format_flush(reply);
}

void request_answer(const void *bytes, size_t size, struct format_writer *reply)
{
    char reason[KIB];
    struct text error = text_fixed(reason, sizeof reason);
    struct request *request = metadata_alloc(sizeof *request);
    int status;
    format_put_header(reply);
    if (request) {
        request->reply = reply;
        status = dispatch(request, bytes, size, &error);
    } else {
        status = reject(&error, ENOMEM, "The process is out of memory.");
    }
    metadata_free(request, sizeof *request);
    end_reply(reply, status, reason);
}

void request_refuse(struct format_writer *reply)
{
    format_put_header(reply);
    end_reply(reply, ECONNREFUSED, "Only root and the process's own user are admitted.");
}
