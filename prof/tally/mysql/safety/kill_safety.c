/* See kill_safety.h. */
#include "prof/tally/mysql/safety/kill_safety.h"

#include "prof/tally/mysql/safety/landmarks.h"

#include <string.h>

#define HALF_DONE "A KILL can leave its writes half done, and stop replicas."
#define CRASHED "A KILL can leave the table crashed, or without its indexes."
#define WAIT_OR_RAISE "Let it finish, and raise the limit meanwhile if you can."
#define LAST_RESORT "Send the KILL yourself if you accept that, or give the guard --last-resort."

static const struct kill_safety clean_read = {KILL_CLEAN_READ, false, "a read", .risk = NULL};
static const struct kill_safety clean_write = {KILL_CLEAN_WRITE, false,
                                               "a write that is rolled back whole", .risk = NULL};
static const struct kill_safety idle = {
    KILL_IDLE, false, "idle", "A KILL closes it, and rolls back its open transaction.",
    .instead = "Close it yourself, or give the guard --close-idle."};
static const struct kill_safety program = {KILL_RISKY, true, "a stored program", HALF_DONE,
                                           .instead = LAST_RESORT};
static const struct kill_safety calling = {KILL_RISKY, true,
                                           "a statement that uses a stored function or a trigger",
                                           HALF_DONE, .instead = LAST_RESORT};
static const struct kill_safety other_write = {KILL_RISKY, false,
                                               "a write that is not known to be rolled back whole",
                                               HALF_DONE, .instead = LAST_RESORT};
/* If the statement finishes before it sees the KILL, MySQL promises the next result and then drops
 * the rest of the batch. */
static const struct kill_safety batch = {
    KILL_RISKY, false, "a statement with more after it in the same batch",
    "A KILL can leave its client waiting for good, with its locks held.", .instead = LAST_RESORT};
static const struct kill_safety servers_own = {
    KILL_NEVER, false, "the server's own, such as replication or an event",
    "A KILL would stop that work.", .instead = WAIT_OR_RAISE};
static const struct kill_safety commit = {
    KILL_NEVER, false, "a commit or a rollback",
    "After a KILL its client could not tell whether it took effect.", .instead = WAIT_OR_RAISE};
static const struct kill_safety repair = {
    KILL_NEVER, false, "a repair or an index build that is not known to survive a KILL", CRASHED,
    .instead = WAIT_OR_RAISE};
static const struct kill_safety load = {
    KILL_NEVER, false, "a write to a table such as MyISAM's, which can end in an index build",
    CRASHED, .instead = WAIT_OR_RAISE};
static const struct kill_safety called = {
    KILL_NEVER, true, "a stored function or a trigger, with a table such as MyISAM's open", CRASHED,
    .instead = WAIT_OR_RAISE};
static const struct kill_safety cluster = {KILL_NEVER, false, "DDL that Galera runs on every node",
                                           "The server refuses a KILL for it.",
                                           .instead = WAIT_OR_RAISE};
static const struct kill_safety unproven = {
    KILL_UNPROVEN, false, "not known to end cleanly",
    "If it writes, a KILL can leave that half done.",
    .instead = "See what it runs, and send the KILL yourself if that is safe."};

/* The servers' names for their commands, as in the counters Com_*. */
#define READS " select do set_option ha_read "
/* Many rows into an empty table of MyISAM or Aria leave its indexes to be built at the end. */
#define LOADS " insert insert_select replace replace_select load "
#define CHANGES " update delete "
#define JOINED_CHANGES " update_multi delete_multi "
#define ALTERATIONS " alter_table create_index drop_index "
#define PROGRAMS " call_procedure compound_sql "
#define REPAIRS " repair optimize check analyze "
#define COMMITS " commit rollback xa_commit xa_prepare xa_rollback begin "

static bool is_among(const char *command, const char *names)
{
    size_t length = command ? strlen(command) : 0;
    for (const char *at = names; length && (at = strstr(at + 1, command));) {
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    }
    return false;
}

struct evidence {
    const char *command;
    unsigned work;
    unsigned signs; /* of the memory of the running statement, or if it has none of the session's */
    bool is_own;    /* some of it was taken by a client's statement as that ran, on a whole stack */
    bool has_replace; /* the server is MariaDB, where CREATE OR REPLACE first drops the old table */
};

static struct evidence gather(const struct profile *profile, const struct session *session)
{
    struct evidence evidence = {session->work.command, session->work.flags,
                                .has_replace = session->work.query_id != 0};
    unsigned earlier = 0;
    for (size_t i = 0; i < session->share_count; i++) {
        const struct session_share *share = &session_shares(profile, session)[i];
        unsigned signs = site_signs(profile, share->site);
        *(share->is_current ? &evidence.signs : &earlier) |= signs;
        /* The library looks at the statement when it samples a block, and not for a mapping. */
        evidence.is_own |= share->is_current && (signs & SIGN_CLIENT) && !(signs & SIGN_OPENING) &&
                           (signs & (SIGN_EXECUTOR | SIGN_INDEX)) &&
                           profile->sites.items[share->site].kind == SITE_HEAP;
    }
    evidence.is_own |= (evidence.signs & SIGN_INDEX) != 0; /* InnoDB's helpers have no client */
    evidence.signs |= earlier & (evidence.signs ? SIGN_SERVER : SIGN_SERVER | SIGN_PROGRAM);
    return evidence;
}

/* Why it is, or can later be, in an index build of an engine that is not known to survive a KILL
 * there; or NULL. A function or a trigger hides the command of the statement around it. */
static const struct kill_safety *find_repair(const struct evidence *evidence)
{
    const char *command = evidence->command;
    unsigned work = evidence->work;
    bool is_unproven = work & WORK_OPEN_UNPROVEN;
    if ((evidence->signs & SIGN_REPAIR) || is_among(command, REPAIRS) ||
        (is_among(command, ALTERATIONS) && (!(work & WORK_FIRST_INNODB) || is_unproven)))
        return &repair;
    if (is_unproven && (evidence->signs & SIGN_CALLED))
        return &called;
    if (is_among(command, LOADS) && (work & WORK_FIRST_INNODB) && !(work & WORK_ROUTINES))
        return NULL;
    /* MariaDB keeps temporary tables apart from the open ones. */
    is_unproven |= (work & WORK_FIRST_OTHER) && !(work & WORK_OPEN_MEMORY);
    return is_unproven && is_among(command, LOADS "create_table ") ? &load : NULL;
}

/* A plain write changes the first table that it names. Through a view or a join, it can change any.
 * A table that a failed statement has created is dropped again. */
static bool is_rolled_back(const struct evidence *evidence)
{
    const char *command = evidence->command;
    unsigned work = evidence->work;
    bool is_all_innodb = (work & WORK_NAMES_INNODB) && !(work & WORK_NAMES_OTHER);
    if (is_among(command, LOADS CHANGES))
        return (work & WORK_FIRST_INNODB) || is_all_innodb;
    if (is_among(command, JOINED_CHANGES))
        return is_all_innodb;
    if (is_among(command, ALTERATIONS))
        return evidence->signs & SIGN_INDEX;
    return is_among(command, " create_table ") && !evidence->has_replace;
}

struct kill_safety kill_judge(const struct profile *profile, const struct session *session)
{
    struct evidence evidence = gather(profile, session);
    const char *command = evidence.command;
    /* MariaDB gives its event scheduler a user as it does a client. */
    if ((session->flags & SESSION_SYSTEM) || (evidence.signs & SIGN_SERVER) ||
        (session->user && strcmp(session->user, "event_scheduler") == 0))
        return servers_own;
    if (!(session->flags & SESSION_RUNNING))
        return idle;
    if (evidence.work & WORK_CLUSTER)
        return cluster;
    if ((evidence.signs & SIGN_COMMIT) || is_among(command, COMMITS))
        return commit;
    const struct kill_safety *delicate = find_repair(&evidence);
    if (delicate)
        return *delicate;

    bool is_read = is_among(command, READS) || (command && starts_with(command, "show_"));
    bool is_write = is_among(command, LOADS CHANGES JOINED_CHANGES ALTERATIONS "create_table ");
    /* A step that only evaluates an expression has no command. */
    if (evidence.signs & SIGN_PROGRAM)
        return !command || is_read || is_write || is_among(command, PROGRAMS) ? program : unproven;
    if (!(evidence.work & WORK_SEEN) || !(is_read || is_write))
        return unproven;
    if (!evidence.is_own) {
        struct kill_safety safety = is_write ? other_write : unproven;
        safety.lacks_stack = true;
        return safety;
    }
    if (evidence.work & WORK_ROUTINES)
        return calling;
    if (is_read && (evidence.work & WORK_SIDE_EFFECT))
        return other_write;
    if (is_read && (evidence.work & WORK_FILE_UNKNOWN))
        return unproven;
    if (is_write && !is_rolled_back(&evidence))
        return other_write;
    if (evidence.work & WORK_BATCH_GOES_ON)
        return batch;
    return is_read ? clean_read : clean_write;
}
