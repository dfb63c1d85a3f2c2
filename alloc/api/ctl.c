/* mallctl: the control tree with binary values, and jemalloc's rules for lengths and errors. */
#include "alloc/api/ctl_snapshot.h"
#include "alloc/api/ctl_tree.h"
#include "tallymalloc.h"

#include <errno.h>
#include <string.h>

/* So that a value of any type is the first bytes of `number`. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values are copied by their low bytes");

static int call_read(struct ctl_call *call)
{
    if (!(call->name->flags & CTL_SNAPSHOT))
        return call->name->read(call);
    call->stats = ctl_snapshot_acquire();
    int error = call->name->read(call);
    ctl_snapshot_release();
    return error;
}

static int read_text(struct ctl_call call, char *buffer, size_t *length)
{
    char scratch[2];
    size_t room = *length;
    struct text text =
        room >= sizeof scratch ? text_fixed(buffer, room) : text_fixed(scratch, sizeof scratch);
    if (room == 1)
        buffer[0] = '\0';
    call.text = &text;
    int error = call_read(&call);
    if (error)
        return error;
    *length = text.total + 1;
    return *length <= room ? 0 : EINVAL;
}

static int read_value(struct ctl_call call, void *value, size_t *length)
{
    if (call.name->type == CTL_TEXT)
        return read_text(call, value, length);
    int error = call_read(&call);
    if (error)
        return error;
    size_t size = ctl_type_size(call.name->type), room = *length;
    memcpy(value, &call.number, size_min(size, room));
    /* A right length is not stored again: the gdb recipes keep it in a variable that MariaDB has
     * made read-only. */
    if (room == size)
        return 0;
    *length = size_min(size, room);
    return EINVAL;
}

/* Reads for the sake of what reading does. */
static int read_nowhere(struct ctl_call call)
{
    char scratch[2];
    struct text text = text_fixed(scratch, sizeof scratch);
    if (call.name->type == CTL_TEXT)
        call.text = &text;
    return call_read(&call);
}

static int write_value(struct ctl_call call, const void *value)
{
    if (value)
        memcpy(&call.number, value, ctl_type_size(call.name->type));
    if (call.name->type == CTL_BOOL)
        call.flag = call.number != 0;
    return ctl_write(&call);
}

static int serve(struct ctl_call call, void *old_value, size_t *old_length, const void *new_value,
                 size_t new_length)
{
    if (lock_is_interrupted())
        return EAGAIN;
    const struct ctl_name *row = call.name;
    bool takes_value = row->write && row->type != CTL_ACTION;
    if ((!takes_value && (new_value || new_length)) || (!row->read && (old_value || old_length)))
        return EPERM;
    call.given = new_value != NULL;
    if (call.given && new_length != ctl_type_size(row->type))
        return EINVAL;

    int error = 0;
    if (old_value && old_length)
        error = read_value(call, old_value, old_length);
    else if (row->read && row->flags & CTL_READ_ACTS)
        error = read_nowhere(call);
    bool fires = row->type == CTL_ACTION || row->flags & CTL_FIRES;
    if (!error && row->write && (call.given || fires))
        error = write_value(call, new_value);
    return error;
}

EXPORT int mallctl(const char *name, void *old_value, size_t *old_length, void *new_value,
                   size_t new_length)
{
    struct ctl_call call;
    if (!ctl_find(name, &call))
        return ENOENT;
    return serve(call, old_value, old_length, new_value, new_length);
}

EXPORT int mallctlnametomib(const char *name, size_t *mib, size_t *mib_length)
{
    if (!mib || !mib_length)
        return EINVAL;
    return ctl_make_mib(name, mib, mib_length) ? 0 : ENOENT;
}

EXPORT int mallctlbymib(const size_t *mib, size_t mib_length, void *old_value, size_t *old_length,
                        void *new_value, size_t new_length)
{
    struct ctl_call call;
    if (!mib || !ctl_find_mib(mib, mib_length, &call))
        return ENOENT;
    return serve(call, old_value, old_length, new_value, new_length);
}
