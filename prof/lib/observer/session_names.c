/* How a program labels its threads and asks about sessions: by control names, and by the two
 * functions of the public header. Without the option `prof` a label is accepted and has no effect.
 */
#include "prof/lib/observer/session_names.h"

#include "alloc/base/observer.h"
#include "alloc/options/options.h"
#include "prof/lib/ledger/ledger.h"
#include "prof/lib/session/sessions.h"

#include <errno.h>
#include <tallymalloc.h>

/* Also starts the library, if this is the first call to it. */
static bool is_wanted(void)
{
    observed_thread_self();
    return options.prof;
}

EXPORT int tallymalloc_set_session(uint64_t id, const char *user, const char *statement)
{
    if (lock_is_interrupted())
        return EAGAIN;
    if (!is_wanted())
        return 0;
    ledger_leave();
    return sessions_enter(id, user, statement) ? 0 : ENOMEM;
}

EXPORT int tallymalloc_close_session(uint64_t id)
{
    if (lock_is_interrupted())
        return EAGAIN;
    if (id && id == sessions_entered())
        ledger_leave();
    sessions_close(id);
    return 0;
}

static int write_session(struct ctl_call *call)
{
    return tallymalloc_set_session(call->number, NULL, NULL);
}

static int write_user(struct ctl_call *call)
{
    return !options.prof || sessions_set_user(call->string ? call->string : "") ? 0 : EINVAL;
}

static int write_statement(struct ctl_call *call)
{
    if (options.prof && !sessions_entered())
        return EINVAL;
    return tallymalloc_set_session(sessions_entered(), NULL, call->string);
}

static int write_close(struct ctl_call *call)
{
    return tallymalloc_close_session(call->number);
}

static int read_bytes(struct ctl_call *call)
{
    call->number = sessions_bytes(call->index);
    return 0;
}

static int read_usage(struct ctl_call *call)
{
    struct sessions_usage usage = sessions_usage();
    return ctl_get_field(call, &usage);
}

static size_t list_none(void)
{
    return 0;
}

static bool accept_any(size_t id)
{
    (void)id;
    return true;
}

static const struct ctl_range any_id = {list_none, accept_any};

static const struct ctl_name names[] = {
    {"tally.thread.session", CTL_UINT64, CTL_LOCAL, ctl_get, write_session,
     .get_number = sessions_entered,
     .help = "The session that the calling thread has been told to work for, or 0."},
    {"tally.thread.user", CTL_STRING, CTL_LOCAL, NULL, write_user,
     .help = "Names the user of that session."},
    {"tally.thread.statement", CTL_STRING, CTL_LOCAL, NULL, write_statement,
     .help = "Says what that session runs; NULL if it is idle. Only the shape is kept."},
    {"tally.sessions.close", CTL_UINT64, CTL_LOCAL, NULL, write_close,
     .help = "Says that the session with this id has ended."},
    {"tally.sessions.<i>.bytes", CTL_UINT64, CTL_PUBLIC, read_bytes, .range = &any_id,
     .help = "The estimate of the live bytes that the session with this id allocated."},
    {"tally.sessions.largest_bytes", CTL_UINT64, CTL_PUBLIC, ctl_get,
     .get_number = sessions_largest_bytes,
     .help = "The most that one open session holds, as of at most 0.1 s ago."},
    {"tally.sessions.count", CTL_UINT64, CTL_PUBLIC, read_usage,
     .argument = offsetof(struct sessions_usage, sessions),
     .help = "Sessions that the library knows of, open or closed."},
    {"tally.sessions.record_bytes", CTL_UINT64, CTL_PUBLIC, read_usage,
     .argument = offsetof(struct sessions_usage, bytes),
     .help = "Bytes that it uses to keep them and their statements."},
};

const struct ctl_table session_names = {names, COUNT_OF(names)};
