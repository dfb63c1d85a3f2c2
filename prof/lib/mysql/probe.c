/* See probe.h. A THD is the server's object for a connection.
 *
 * The server may call malloc under any of its locks, and while the current THD is half built or
 * half destroyed. So we call only getters that load from the THD itself, and check each pointer
 * that they give before we follow it.
 *
 * Nothing tells us that a connection has closed. We learn where in a THD the id, the user and the
 * statement lie, and later have the kernel compare those words, which cannot fault. Both servers
 * clear the user when a connection ends, even if they keep its THD for the next one. */
#include "prof/lib/mysql/probe.h"

#include "alloc/base/hash.h"
#include "alloc/pages/map.h"
#include "alloc/pages/metadata.h"
#include "prof/lib/mysql/builders.h"
#include "prof/lib/unwind/modules.h"
#include "prof/lib/unwind/peek.h"

#include <errno.h>
#include <string.h>
#include <sys/time.h>

/* Twice the largest THD, which is MariaDB's. */
#define THD_SIZE_LIMIT (64 * KIB)
/* A security context has the pointer to its user within so many bytes of its start. */
#define CONTEXT_HEAD 64
/* A digest reads so much of a text. */
#define DIGEST_BYTES 256
/* In a witness's mark, which is otherwise an aligned address: the THD is open without a user. */
#define MARK_HAS_NO_USER 1U

struct string {
    const char *start;
    size_t length;
};

extern unsigned long get_id(const struct thd *) IMPORT("thd_get_thread_id");
extern const char server_version[] IMPORT("server_version");
extern const bool server_started IMPORT("mysqld_server_started");

extern struct thd *mariadb_current(void) IMPORT("_current_thd");
extern const struct string *mariadb_text(struct thd *) IMPORT("thd_query_string");
extern const char *mariadb_user(struct thd *) IMPORT("thd_user_name");
extern const char *mariadb_account(struct thd *, size_t *) IMPORT("thd_priv_user");
extern uint64_t mariadb_serial(const struct thd *) IMPORT("thd_query_id");
extern uint64_t mariadb_began(const struct thd *) IMPORT("thd_start_utime");
extern int mariadb_killed(const struct thd *) IMPORT("thd_kill_level");

extern int mysql_killed(const struct thd *) IMPORT("thd_killed");
extern int mysql8_is_replica(const struct thd *) IMPORT("_Z16thd_slave_threadPK3THD");
extern int mysql5_is_replica(const struct thd *) IMPORT("thd_slave_thread");
extern struct thd *mysql_current(void) IMPORT("_Z19thd_get_current_thdv");
extern struct string mysql8_text(struct thd *) IMPORT("_Z16thd_query_unsafeP3THD");
extern char mysql8_context(struct thd *, void **)
    IMPORT("_Z24thd_get_security_contextP3THDPP16Security_context");
extern char mysql8_option(void *, const char *, void *)
    IMPORT("_Z27security_context_get_optionP16Security_contextPKcPv");
extern struct string mysql5_text(struct thd *) IMPORT("thd_query_unsafe");
extern char mysql5_context(struct thd *, void **) IMPORT("thd_get_security_context");
extern char mysql5_option(void *, const char *, void *) IMPORT("security_context_get_option");
/* With no decimals this only loads the second at which the statement began. */
extern struct timeval mysql_began(struct thd *, unsigned decimals)
    IMPORT("_ZN3THD25query_start_timeval_truncEj");
/* Until this is set, 5.7 would read the value of somebody else's pthread key. */
extern const bool mysql5_has_key IMPORT("THR_THD_initialized");

/* Offsets in a THD; 0 until they are learnt. Any thread that learns one stores the same value. */
static struct {
    uint32_t id, user, text;
    uint32_t account, killed; /* MariaDB only */
    uint32_t began;           /* MySQL only: a timeval */
    bool is_mariadb;
} layout SAMPLE_DATA;

INLINE const char *pointer_at(const struct thd *thd, size_t offset)
{
    const char *pointer;
    memcpy((void *)&pointer, (const char *)thd + offset, sizeof pointer);
    return pointer;
}

/* The page map knows slabs at no cost. For other memory the kernel is asked. */
INLINE bool is_readable(const char *start, size_t size)
{
    uintptr_t end = (uintptr_t)start + size;
    bool is_short = size <= (size_t)1 << GRANULE_SHIFT;
    return (is_short && map_span(start) && map_span(start + size - 1)) ||
           peek_readable((uintptr_t)start, end);
}

/* The first offset in the THD, from `from` and below `to`, that holds these words; or 0. */
static uint32_t find_words(const struct thd *thd, size_t from, size_t to, const void *words,
                           size_t size)
{
    uintptr_t start = (uintptr_t)thd, readable = start + from;
    for (size_t at = from; at < to; at += sizeof(void *)) {
        for (; readable < start + at + size; readable += peek_clip(readable, PEEK_PAGE)) {
            if (!peek_readable(readable, readable + 1))
                return 0;
        }
        if (memcmp((const char *)thd + at, words, size) == 0)
            return (uint32_t)at;
    }
    return 0;
}

void probe_with_dummy(void (*learn)(void *dummy, size_t size))
{
    void *dummy = metadata_alloc(2 * THD_SIZE_LIMIT);
    if (dummy)
        learn(dummy, THD_SIZE_LIMIT);
    metadata_free(dummy, 2 * THD_SIZE_LIMIT);
}

/* An id is too small a number to search for, so the getter is shown a dummy in which each word
 * holds its own offset. */
static void learn_id(void *thd, size_t size)
{
    uint32_t *dummy = thd;
    for (uint32_t i = 0; i < size / sizeof *dummy; i++)
        dummy[i] = i * (uint32_t)sizeof *dummy;
    if (mysql_began && !layout.is_mariadb) {
        uint32_t began = (uint32_t)mysql_began((struct thd *)dummy, 0).tv_sec;
        STORE(layout.began, began <= THD_SIZE_LIMIT - sizeof(struct timeval) ? began : 0);
    }
    STORE(layout.id, (uint32_t)get_id((const struct thd *)dummy));
}

/* MariaDB's getter also serves other threads' requests, under a latch, if it is given the current
 * THD. So we find the first word of a dummy that makes it answer, and read that ourselves. */
static void learn_killed(void *thd, size_t size)
{
    uint32_t *dummy = thd;
    for (uint32_t i = 0; i < size / sizeof *dummy && !LOAD(layout.killed); dummy[i++] = 0) {
        dummy[i] = 1;
        if (mariadb_killed(thd))
            STORE(layout.killed, i * (uint32_t)sizeof *dummy);
    }
}

bool probe_can_see_kill(void)
{
    if (layout.is_mariadb && mariadb_killed && !LOAD(layout.killed))
        probe_with_dummy(learn_killed);
    return layout.is_mariadb ? LOAD(layout.killed) != 0 : mysql_killed != NULL;
}

bool probe_is_killed(const struct thd *thd)
{
    if (!layout.is_mariadb)
        return mysql_killed(thd);
    return LOAD(((const uint32_t *)thd)[LOAD(layout.killed) / sizeof(uint32_t)]);
}

/* Inside a stored program the security context is the definer's, which lies outside the THD. These
 * two then return 0. */

static uint32_t find_mysql_user(struct thd *thd)
{
    void *context = NULL;
    struct string user = {0};
    (mysql8_context ? mysql8_context : mysql5_context)(thd, &context);
    size_t offset = (uintptr_t)context - (uintptr_t)thd;
    if (offset < THD_SIZE_LIMIT)
        (mysql8_option ? mysql8_option : mysql5_option)(context, "user", &user);
    return user.length ? find_words(thd, offset, offset + CONTEXT_HEAD, (const void *)&user.start,
                                    sizeof user.start)
                       : 0;
}

/* The account's name is an array in the context, just after the pointer that we want. */
static uint32_t find_mariadb_user(struct thd *thd)
{
    size_t length;
    size_t offset = (uintptr_t)mariadb_account(thd, &length) - (uintptr_t)thd;
    const char *user = mariadb_user(thd);
    if (!user || offset < CONTEXT_HEAD || offset >= THD_SIZE_LIMIT)
        return 0;
    STORE(layout.account, (uint32_t)offset);
    return find_words(thd, round_down(offset - CONTEXT_HEAD, sizeof user), offset,
                      (const void *)&user, sizeof user);
}

static uint32_t find_text(struct thd *thd, const struct string *text)
{
    if (!layout.is_mariadb)
        return find_words(thd, sizeof(void *), THD_SIZE_LIMIT, text, sizeof *text);
    size_t offset = (uintptr_t)mariadb_text(thd) - (uintptr_t)thd;
    return offset < THD_SIZE_LIMIT ? (uint32_t)offset : 0;
}

static NOINLINE void learn_layout(struct thd *thd, const struct string *text)
{
    if (!LOAD(layout.id))
        probe_with_dummy(learn_id);
    uint32_t offset = text->start && !LOAD(layout.text) ? find_text(thd, text) : 0;
    if (offset)
        STORE(layout.text, offset);
    /* MariaDB's getters follow a pointer that the constructor sets late. A THD that runs a
     * statement is past that. */
    if (LOAD(layout.user) || (layout.is_mariadb && !text->start))
        return;
    offset = layout.is_mariadb ? find_mariadb_user(thd) : find_mysql_user(thd);
    if (offset)
        STORE(layout.user, offset);
}

/* Leaves the name empty unless it looks like one. */
INLINE void copy_user(const char *name, struct sighting *sighting)
{
    /* The servers' own threads have constant names, such as "system user". */
    sighting->is_system = !map_span(name);
    for (size_t at = 0; at < SESSION_USER_SIZE; at++) {
        bool begins_page = at == 0 || (uintptr_t)(name + at) % PEEK_PAGE == 0;
        if (begins_page && !is_readable(name + at, 1))
            break;
        unsigned char byte = (unsigned char)(sighting->user[at] = name[at]);
        if (!byte)
            return;
        if (byte < ' ')
            break;
    }
    sighting->user[0] = 0;
}

/* MariaDB's constructor allocates before it sets the pointer to the user, which until then can lead
 * to anyone's data. A real name is the account's, the scheduler's or a constant of the program's.
 */
static bool is_confirmed(const struct thd *thd, const char *name, const char *copy)
{
    uintptr_t address = (uintptr_t)name;
    return strncmp(copy, (const char *)thd + LOAD(layout.account), SESSION_USER_SIZE) == 0 ||
           strcmp(copy, "event_scheduler") == 0 || modules_plain_frame(address) == address;
}

INLINE struct thd *current_thd(void)
{
    if (layout.is_mariadb)
        return mariadb_current();
    return &mysql5_has_key && !mysql5_has_key ? NULL : mysql_current();
}

/* The microsecond of the statement's start. */
INLINE uint64_t began_of(const struct thd *thd)
{
    if (layout.is_mariadb)
        return mariadb_began ? mariadb_began(thd) : 0;
    struct timeval began = {0};
    if (LOAD(layout.began))
        memcpy(&began, (const char *)thd + LOAD(layout.began), sizeof began);
    return (uint64_t)began.tv_sec * 1000000 + (uint64_t)began.tv_usec;
}

/* MySQL has no getter for a statement's number, so its start stands in. */
INLINE uint64_t serial_of(const struct thd *thd)
{
    if (layout.is_mariadb)
        return mariadb_serial ? mariadb_serial(thd) : 0;
    return began_of(thd);
}

/* MySQL's threads of replication have no user, or with PRIVILEGE_CHECKS_USER one like a client's.
 */
INLINE bool is_mysql_replica(const struct thd *thd)
{
    return !layout.is_mariadb && (mysql8_is_replica ? mysql8_is_replica(thd)
                                                    : mysql5_is_replica && mysql5_is_replica(thd));
}

SAMPLE_CODE static bool see_connection(struct sighting *sighting)
{
    struct thd *thd = current_thd();
    if (!thd || !map_span(thd) || !(sighting->id = get_id(thd)))
        return false;
    struct string text =
        layout.is_mariadb ? *mariadb_text(thd) : (mysql8_text ? mysql8_text : mysql5_text)(thd);
    if (!text.start || !text.length)
        text = (struct string){0};
    if (UNLIKELY(!LOAD(layout.id) || !LOAD(layout.user) || !LOAD(layout.text)))
        learn_layout(thd, &text);

    /* A THD without a user is the server's own, as at start-up, or has not logged in. MariaDB's
     * first client can allocate before we know where its user is; its own THDs have no id. */
    uint32_t user_offset = LOAD(layout.user);
    const char *user = user_offset ? pointer_at(thd, user_offset) : NULL;
    bool is_replica = is_mysql_replica(thd);
    user = is_replica && !user ? "system user" : user;
    if (!LOAD(layout.id) || (!user && (user_offset || !layout.is_mariadb)))
        return false;
    sighting->user[0] = 0;
    if (user)
        copy_user(user, sighting);
    if (layout.is_mariadb && !text.start && sighting->user[0] &&
        !is_confirmed(thd, user, sighting->user))
        sighting->user[0] = 0;
    /* Between statements, COM_CHANGE_USER may have freed the name and not yet replaced it. */
    sighting->user_is_sure = text.start || is_replica;
    sighting->is_system = is_replica || (user && sighting->is_system);
    sighting->witness = (struct witness){
        .owner = (uintptr_t)thd,
        .owner_mark = (uint32_t)(uintptr_t)pointer_at(thd, 0) | (is_replica ? MARK_HAS_NO_USER : 0),
        .text = text.start,
        .length = text.length,
        .serial = serial_of(thd),
        .began = began_of(thd),
    };
    return true;
}

static uint64_t hash_text(const char *text, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, text + at, size - at < sizeof word ? size - at : sizeof word);
        hash = (hash ^ word) * HASH_MULTIPLIER;
        hash ^= hash >> 32;
    }
    return hash | 1;
}

static uint64_t digest(const struct witness *witness)
{
    size_t size = size_min(witness->length, DIGEST_BYTES);
    return hash_text(witness->text, is_readable(witness->text, size) ? size : 0);
}

/* Were the server to leave a stale pointer in a THD, it could lead into the middle of anyone's
 * data. Text that does not begin as a statement does is therefore dropped. */
static bool begins_like_statement(const char *shape)
{
    static const char first_words[] =
        " select insert update delete set replace call with do commit begin start rollback alter"
        " analyze backup binlog cache case change check checksum clone close create deallocate"
        " declare desc describe drop execute explain fetch flush for get grant handler help if"
        " import install kill load lock loop open optimize prepare purge release rename repair"
        " repeat reset return revoke savepoint show signal stop table truncate uninstall unlock use"
        " values while xa ";
    char word[sizeof " deallocate "] = " ";
    shape += strspn(shape, "?( ");
    size_t size = 1;
    for (; size < sizeof word - 2 && (*shape | ' ') >= 'a' && (*shape | ' ') <= 'z'; shape++)
        word[size++] = *shape | ' ';
    word[size] = ' ';
    return strchr(" (*`@?;", *shape) && strstr(first_words, word);
}

static void shape(const struct witness *witness, char result[SHAPE_SIZE])
{
    result[0] = 0;
    if (is_readable(witness->text, size_min(witness->length, SHAPE_TEXT_LIMIT)))
        shape_make(witness->text, witness->length, result);
    if (!begins_like_statement(result))
        result[0] = 0;
}

static bool is_null(uintptr_t address)
{
    return peek_equals(address, 0) && peek_equals(address + sizeof(uint32_t), 0);
}

static bool is_same_statement(uintptr_t field, const struct witness *witness)
{
    if (!witness->text || !peek_equals(field, (uint32_t)(uintptr_t)witness->text) ||
        !peek_equals(field + offsetof(struct string, length), (uint32_t)witness->length))
        return false;
    char text[DIGEST_BYTES];
    size_t size = size_min(witness->length, sizeof text);
    return !witness->digest ||
           (peek(text, (uintptr_t)witness->text, size) && hash_text(text, size) == witness->digest);
}

static unsigned check(uint64_t id, const struct witness *witness)
{
    uintptr_t thd = witness->owner;
    uint32_t user = witness->owner_mark & MARK_HAS_NO_USER ? 0 : LOAD(layout.user);
    uint32_t text = LOAD(layout.text);
    if (!peek_equals(thd + LOAD(layout.id), (uint32_t)id) ||
        !peek_equals(thd, witness->owner_mark & ~MARK_HAS_NO_USER) || (user && is_null(thd + user)))
        return 0;
    if (!text || peek_equals(thd + text + offsetof(struct string, length), 0))
        return SESSION_OPEN;
    return SESSION_OPEN | SESSION_RUNNING |
           (is_same_statement(thd + text, witness) ? SESSION_SAME_STATEMENT : 0);
}

static bool still_runs(const struct sighting *sighting)
{
    return check(sighting->id, &sighting->witness) & SESSION_SAME_STATEMENT;
}

SAMPLE_CODE static bool see(struct sighting *sighting)
{
    return see_connection(sighting) || builders_find(sighting, still_runs);
}

struct thd *probe_see(struct sighting *sighting)
{
    bool is_seen = sessions_source() == SESSIONS_FROM_SERVER && see_connection(sighting);
    return is_seen ? (struct thd *)sighting->witness.owner : NULL;
}

void probe_note_builder(const struct sighting *sighting)
{
    builders_add(sighting, still_runs);
}

enum family probe_family(void)
{
    return layout.is_mariadb ? FAMILY_MARIADB : mysql8_text ? FAMILY_MYSQL8 : FAMILY_MYSQL5;
}

static bool can_ask_mariadb(void)
{
    return get_id && mariadb_current && mariadb_text && mariadb_user && mariadb_account;
}

static bool can_ask_mysql(void)
{
    return get_id && mysql_current && (mysql8_text || mysql5_text) &&
           (mysql8_context || mysql5_context) && (mysql8_option || mysql5_option);
}

bool probe_is_server(void)
{
    const char *name = program_invocation_short_name;
    return get_id || (server_version && &server_started) ||
           (name && (strcmp(name, "mysqld") == 0 || strcmp(name, "mariadbd") == 0));
}

void probe_start(void)
{
    static const struct session_probe probe = {see, digest, shape, check};
    layout.is_mariadb = can_ask_mariadb();
    if (layout.is_mariadb || can_ask_mysql())
        sessions_start(SESSIONS_FROM_SERVER, &probe);
    else if (probe_is_server())
        sessions_start(SESSIONS_UNAVAILABLE, NULL);
}
