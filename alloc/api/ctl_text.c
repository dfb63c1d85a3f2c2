/* The control tree by text, for the socket and the SQL functions: who may do what, and the words
 * for each refusal. No state and no lock. */
#include "alloc/api/ctl_snapshot.h"
#include "alloc/api/ctl_tree.h"
#include "alloc/base/log.h"
#include "alloc/options/config_value.h"
#include "alloc/pages/metadata.h"
#include "tallymalloc.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

/* Holds the longest value, which is all the kept warnings. */
#define VALUE_SIZE (64 * KIB)
/* How much of a wrong name or value an error repeats. */
#define QUOTE_LIMIT 80
#define PIECE_SIZE 512

static void add_quoted(struct text *error, const char *string)
{
    text_add_char(error, '"');
    text_add_printable(error, string, strnlen(string, QUOTE_LIMIT));
    text_add_char(error, '"');
}

static bool may_use(enum ctl_client client, const struct ctl_name *row)
{
    if (client == CTL_CLIENT_SQL)
        return (row->flags & (CTL_PUBLIC | CTL_READ_ACTS)) == CTL_PUBLIC;
    return client == CTL_CLIENT_PROGRAM || !(row->flags & CTL_LOCAL);
}

static bool may_set(enum ctl_client client, const struct ctl_name *row)
{
    return client == CTL_CLIENT_PROGRAM ||
           (client == CTL_CLIENT_SOCKET && !(row->flags & (CTL_LOCAL | CTL_LOCAL_WRITE)));
}

static bool can_be_set(enum ctl_client client, const struct ctl_name *row)
{
    return row->write && may_set(client, row);
}

static bool has_text_value(const struct ctl_name *row)
{
    return row->read && row->type != CTL_POINTER;
}

/* Suggests the nearest name that `suits` the client. */
static int explain_unknown(enum ctl_client client, const char *name,
                           bool (*suits)(enum ctl_client, const struct ctl_name *),
                           struct text *error)
{
    const char *nearest = "";
    size_t least = SIZE_MAX;
    struct word word = {name, strnlen(name, QUOTE_LIMIT)};
    for (const struct ctl_name *const *row = ctl_rows(); *row; row++) {
        size_t distance = word_distance(word, (*row)->name);
        /* People type an option's key, or a name without its branch. */
        const char *last = strrchr((*row)->name, '.');
        if (last && word_is(word, last + 1))
            distance = (*row)->write ? 0 : 1;
        if (distance < least && suits(client, *row)) {
            least = distance;
            nearest = (*row)->name;
        }
    }
    text_add(error, "there is no name ");
    add_quoted(error, name);
    text_format(error, "; the nearest is %s", nearest);
    if (strstr(nearest, CTL_INDEX))
        text_add(error, ", with a valid index for " CTL_INDEX);
    return ENOENT;
}

static int explain_refusal(enum ctl_client client, const char *name, struct text *error)
{
    if (client == CTL_CLIENT_SQL)
        text_format(error, "%s is refused: only statistics and options can be read here", name);
    else
        text_format(error,
                    "%s is refused from outside, because it concerns files or the calling thread; "
                    "only the program itself may use it",
                    name);
    return EACCES;
}

static int explain_failure(int number, const char *name, struct text *error)
{
    if (number == ENOENT)
        text_format(error, "%s is not available: the program started with prof:false", name);
    else if (number == EFAULT || number == EINVAL)
        text_format(error, "%s refused the request: the value or the index is out of range", name);
    else if (number != 0)
        text_format(error, "%s failed: %s", name, text_error(number));
    return number;
}

void ctl_add_value(struct text *text, const struct ctl_call *call)
{
    if (call->name->type == CTL_BOOL)
        text_add(text, call->flag ? "true" : "false");
    else if (call->name->type == CTL_SSIZE)
        text_format(text, "%ld", call->integer);
    else if (call->name->type == CTL_STRING)
        text_add(text, call->string ? call->string : "");
    else
        text_format(text, "%lu", call->number);
}

struct reading {
    struct ctl_call *call;
    struct text *value;
    int error;
};

static void read_as_text(void *context, const struct heap_stats *stats)
{
    struct reading *reading = context;
    struct ctl_call *call = reading->call;
    call->stats = stats;
    if (call->name->type == CTL_TEXT)
        call->text = reading->value;
    reading->error = call->name->read(call);
    if (!reading->error && call->name->type != CTL_TEXT)
        ctl_add_value(reading->value, call);
}

int ctl_get_text(enum ctl_client client, const char *name, struct text *value, struct text *error)
{
    struct ctl_call call;
    if (!ctl_find(name, &call))
        return explain_unknown(client, name, may_use, error);
    if (!may_use(client, call.name))
        return explain_refusal(client, name, error);
    if (!has_text_value(call.name)) {
        text_format(error, "%s has no value to show; it can only be set", name);
        return EPERM;
    }
    struct reading reading = {&call, value, 0};
    if (call.name->flags & CTL_SNAPSHOT)
        ctl_snapshot_use_fresh(read_as_text, &reading);
    else
        read_as_text(&reading, NULL);
    return explain_failure(reading.error, name, error);
}

/* Puts `value` in `call`. Returns NULL, or words for what the name takes. */
static const char *take_value(struct ctl_call *call, const char *value)
{
    const struct ctl_name *row = call->name;
    struct word word = word_trim(word_of(value));
    bool is_time = row->flags & CTL_MILLISECONDS;
    enum config_unit unit = row->type == CTL_SIZE ? UNIT_BYTES : UNIT_NONE;
    const char *expected = row->type == CTL_SIZE ? "a number, or a size such as 64M" : "a number";
    if (is_time) {
        unit = UNIT_MILLISECONDS;
        expected = "a time such as 5000 or 5s";
    }
    call->given = word.length > 0;
    if (!call->given && (row->type == CTL_ACTION || row->flags & CTL_FIRES))
        return NULL;
    switch (row->type) {
    case CTL_BOOL:
        return config_read_bool(word, &call->flag) ? NULL : "true or false";
    case CTL_SSIZE:
        return config_read_signed(word, unit, &call->integer) ? NULL : expected;
    case CTL_UNSIGNED:
    case CTL_SIZE:
    case CTL_UINT64:
        if (!config_read_unsigned(word, unit, &call->number))
            return expected;
        return row->type != CTL_UNSIGNED || call->number <= UINT_MAX ? NULL : "a smaller number";
    case CTL_STRING:
        call->given = true;
        call->string = value;
        return NULL;
    default:
        return row->type == CTL_ACTION ? "no value" : "a pointer, which text cannot give";
    }
}

static int explain_read_only(const char *name, struct text *error)
{
    text_format(error, "%s cannot be set", name);
    if (starts_with(name, "opt."))
        text_add(error, ": it shows how the program started. Names that can change while it runs "
                        "include arenas.dirty_decay_ms, tally.dirty_max, background_thread, "
                        "prof.active and prof.reset");
    return EPERM;
}

int ctl_set_text(enum ctl_client client, const char *name, const char *value, struct text *error)
{
    struct ctl_call call;
    if (!ctl_find(name, &call))
        return explain_unknown(client, name, can_be_set, error);
    if (!may_set(client, call.name))
        return explain_refusal(client, name, error);
    if (!call.name->write)
        return explain_read_only(name, error);
    value = value ? value : "";
    const char *expected = take_value(&call, value);
    if (expected) {
        text_format(error, "%s takes %s, not ", name, expected);
        add_quoted(error, value);
        return EINVAL;
    }
    return explain_failure(ctl_write(&call), name, error);
}

struct walk {
    enum ctl_client client;
    const char *prefix;
    ctl_visitor *visit;
    void *context;
    char *buffer;
    const struct heap_stats *stats;
    size_t visited;
};

static void walk_leaf(void *context, const char *name, struct ctl_call *call)
{
    const struct walk *walk = context;
    struct text value = text_fixed(walk->buffer, VALUE_SIZE);
    struct reading reading = {call, &value, EPERM};
    if (may_use(walk->client, call->name) && has_text_value(call->name) &&
        !(call->name->flags & CTL_READ_ACTS))
        read_as_text(&reading, walk->stats);
    walk->visit(walk->context, name, call->name, reading.error ? NULL : walk->buffer);
}

static void walk_with_stats(void *context, const struct heap_stats *stats)
{
    struct walk *walk = context;
    walk->stats = stats;
    walk->visited = ctl_traverse(walk->prefix, walk_leaf, walk);
}

int ctl_walk(enum ctl_client client, const char *prefix, ctl_visitor *visit, void *context,
             struct text *error)
{
    ctl_rows();
    struct walk walk = {client, prefix, visit, context, .buffer = metadata_alloc(VALUE_SIZE)};
    if (!walk.buffer)
        return explain_failure(ENOMEM, "listing the names", error);
    ctl_snapshot_use_fresh(walk_with_stats, &walk);
    metadata_free(walk.buffer, VALUE_SIZE);
    return walk.visited > 0 ? 0 : explain_unknown(client, prefix, may_use, error);
}

EXPORT int tallymalloc_get(const char *name, void (*write)(void *, const char *), void *opaque)
{
    struct ctl_callback callback = {write, opaque};
    char buffer[PIECE_SIZE];
    struct text text = text_stream(buffer, sizeof buffer, ctl_callback_sink, &callback);
    int error = ctl_get_text(CTL_CLIENT_SQL, name ? name : "", &text, &text);
    text_flush(&text);
    return error;
}

void ctl_callback_sink(void *context, const char *bytes, size_t length)
{
    const struct ctl_callback *callback = context;
    void (*write)(void *, const char *) = callback->write ? callback->write : LOAD(malloc_message);
    if (write)
        write(callback->opaque, bytes);
    else
        log_sink(NULL, bytes, length);
}
