/* See work.h. The server describes a statement in a LEX, whose first members are:
 *
 *     LEX: virtual table, command, first reference, end of the list, -, the routines
 *                                    \--> reference -> reference      one for each table
 *                                             \--> TABLE, once that is open
 *
 * Before it runs a statement, the server adds the tables of its views and all the routines that it
 * can reach. So what is found here also holds for the rest of the statement. */
#include "prof/lib/mysql/work.h"

#include "alloc/arena/live.h"
#include "prof/lib/mysql/probe.h"
#include "prof/lib/unwind/peek.h"

#include <string.h>

#define LEX_COMMAND (1 * WORD)
#define LEX_REFERENCES (2 * WORD)
#define LEX_REFERENCES_END (3 * WORD)
/* MariaDB and MySQL 5.7 count the routines in a hash table. Later MySQL has a list, which also has
 * an entry for each foreign key. An entry's key begins with its kind. */
#define LEX_ROUTINE_COUNT (8 * WORD)
#define LEX_ROUTINES (7 * WORD)
#define LEX_ROUTINES_END (8 * WORD)
#define ROUTINE_NEXT (4 * WORD)
#define ROUTINE_KIND_FOREIGN_KEY 3

#define LEX_SIZE (8 * KIB)

#define REFERENCE_NEXT (1 * WORD)
#define REFERENCE_DATABASE (3 * WORD)
#define REFERENCE_SIZE (1 * KIB)
#define TABLE_SIZE (2 * KIB)
/* The first open table is among so many words of the THD's state of open tables. */
#define OPEN_WORDS_MARIADB 2
#define OPEN_WORDS_MYSQL 10

/* A longer list counts as having tables of unknown engines, and a sequence. */
#define LIST_MOST 256

/* Flags of the protocol, which a THD keeps for its next answer. */
#define STATUS_MORE_RESULTS 8
#define STATUS_NO_INDEX_USED 32

struct counter {
    const char *name;
    uintptr_t offset;
    uint64_t type;
};

extern const struct counter command_counters[] IMPORT("com_status_vars");
extern int get_command(const struct thd *) IMPORT("thd_sql_command");
extern int reads_dictionary(const struct thd *) IMPORT("thd_tx_is_dd_trx");
extern char is_cluster_wide(const struct thd *) IMPORT("wsrep_thd_is_toi");
extern uint64_t get_query_id(const struct thd *) IMPORT("thd_query_id");
extern void note_no_index_used(void *thd) IMPORT("_ZN3THD24set_status_no_index_usedEv");
/* The classes that write the result of a SELECT to a file. */
extern const char mariadb_export[] IMPORT("_ZTV13select_export");
extern const char mariadb_dump[] IMPORT("_ZTV11select_dump");
extern const char mysql_export[] IMPORT("_ZTV19Query_result_export");
extern const char mysql_dump[] IMPORT("_ZTV17Query_result_dump");

/* 0 until they are learnt. Any thread that learns one stores the same value. */
static uint32_t lex_in_thd, status_in_thd, table_in_reference;

/* These counters lie just after those of the commands, and so seem to have the number that means
 * none. */
static bool is_no_command(const char *name)
{
    return starts_with(name, "stmt_") || strstr(name, "_temporary_table");
}

/* The commands' numbers differ by version, but each has a counter in one array, and SELECT's is the
 * first. Returns NULL for a number without one, as while a statement is parsed. */
static const char *command_name(uintptr_t lex)
{
    uint32_t command = (uint32_t)object_word(lex + LEX_COMMAND);
    const struct counter *counter = command_counters;
    while (counter->name && strcmp(counter->name, "select") != 0)
        counter++;
    uintptr_t offset = counter->offset + command * sizeof(long);
    for (counter = counter->name ? command_counters : counter; counter->name; counter++) {
        if (counter->offset == offset && !is_no_command(counter->name))
            return counter->name;
    }
    return NULL;
}

/* The getter is shown a dummy THD, each word of which leads to a LEX whose command is the offset of
 * that word. */
static void learn_lex(void *thd, size_t size)
{
    uintptr_t *dummy = thd, *lexes = dummy + size / WORD;
    for (size_t i = 0; i + 1 < size / WORD; i++) {
        dummy[i] = (uintptr_t)&lexes[i];
        lexes[i + 1] = i * WORD;
    }
    STORE(lex_in_thd, (uint32_t)get_command((const struct thd *)dummy));
}

/* MySQL has no getter for those flags, but a function that sets one. */
static void learn_status(void *thd, size_t size)
{
    const uint32_t *dummy = thd;
    note_no_index_used(thd);
    for (uint32_t i = 0; i < size / sizeof *dummy; i++) {
        if (dummy[i] == STATUS_NO_INDEX_USED)
            STORE(status_in_thd, i * (uint32_t)sizeof *dummy);
    }
}

/* Where it cannot be told, the batch is taken to go on. */
static bool batch_goes_on(const struct thd *thd)
{
    if (!LOAD(status_in_thd) && note_no_index_used)
        probe_with_dummy(learn_status);
    uint32_t offset = LOAD(status_in_thd), status;
    return !offset || !peek(&status, (uintptr_t)thd + offset, sizeof status) ||
           (status & STATUS_MORE_RESULTS);
}

static bool is_own_table(uintptr_t word, size_t offset, void *reference)
{
    if (object_engine(word) == ENGINE_NONE ||
        !object_points_to(word, TABLE_SIZE, (uintptr_t)reference))
        return false;
    STORE(table_in_reference, (uint32_t)offset);
    return true;
}

static bool is_empty_text(uintptr_t field)
{
    char first;
    return peek(&first, object_word(field), 1) && !first;
}

/* A derived table belongs to no database. MariaDB has the length after the name, and in its later
 * releases one more word before it. */
static bool is_derived(uintptr_t reference)
{
    uintptr_t field = reference + REFERENCE_DATABASE;
    if (probe_family() != FAMILY_MARIADB)
        return is_empty_text(field);
    field += object_word(field) ? 0 : WORD;
    return is_empty_text(field) && !object_word(field + WORD);
}

/* A derived table goes with its statement, so its engine does not matter. */
static enum engine engine_of(uintptr_t reference)
{
    if (is_derived(reference))
        return ENGINE_NONE;
    if (!LOAD(table_in_reference) &&
        !object_has(reference, REFERENCE_SIZE, is_own_table, (void *)reference))
        return ENGINE_NONE;
    return object_engine(object_word(reference + LOAD(table_in_reference)));
}

/* Returns 0 unless the list ends where the LEX says that it does. */
static unsigned look_at_references(uintptr_t lex)
{
    unsigned flags = WORK_SEEN;
    uintptr_t link = lex + LEX_REFERENCES;
    for (uintptr_t reference, count = 0; (reference = object_word(link)); count++) {
        if (count == LIST_MOST)
            return flags | WORK_NAMES_OTHER | WORK_SIDE_EFFECT;
        enum engine engine = engine_of(reference);
        if (engine == ENGINE_INNODB)
            flags |= WORK_NAMES_INNODB | (count ? 0 : WORK_FIRST_INNODB);
        else if (engine != ENGINE_NONE)
            flags |= WORK_NAMES_OTHER | (count ? 0 : WORK_FIRST_OTHER);
        flags |= engine == ENGINE_SEQUENCE ? WORK_SIDE_EFFECT : 0;
        link = reference + REFERENCE_NEXT;
    }
    return link == object_word(lex + LEX_REFERENCES_END) ? flags : 0;
}

static bool uses_routines(uintptr_t lex)
{
    if (probe_family() != FAMILY_MYSQL8)
        return object_word(lex + LEX_ROUTINE_COUNT) != 0;
    uintptr_t link = lex + LEX_ROUTINES;
    for (uintptr_t entry, count = 0; (entry = object_word(link)) && count < LIST_MOST; count++) {
        char kind;
        if (!peek(&kind, object_word(entry), 1) || kind < ROUTINE_KIND_FOREIGN_KEY)
            return true;
        link = entry + ROUTINE_NEXT;
    }
    return link != object_word(lex + LEX_ROUTINES_END);
}

static bool is_file_writer(uintptr_t object, size_t offset, void *context)
{
    (void)offset, (void)context;
    uintptr_t class = object_class(object);
    return class && (class == (uintptr_t)mariadb_export || class == (uintptr_t)mariadb_dump ||
                     class == (uintptr_t)mysql_export || class == (uintptr_t)mysql_dump);
}

static bool is_table(uintptr_t word, size_t offset, void *table)
{
    (void)offset;
    *(uintptr_t *)table = object_engine(word) != ENGINE_NONE ? word : 0;
    return *(uintptr_t *)table;
}

bool work_open_tables(struct thd *thd, uintptr_t *first)
{
    uintptr_t state = object_base((uintptr_t)thd, "17Open_tables_state");
    size_t words = probe_family() == FAMILY_MARIADB ? OPEN_WORDS_MARIADB : OPEN_WORDS_MYSQL;
    *first = 0;
    object_has(state, words * WORD, is_table, first);
    return state;
}

static unsigned look_at_open_tables(struct thd *thd)
{
    uintptr_t table;
    unsigned flags = work_open_tables(thd, &table) ? 0 : WORK_OPEN_UNPROVEN;
    for (unsigned count = 0; table; table = object_word(table + TABLE_NEXT), count++) {
        enum engine engine = object_engine(table);
        if (engine == ENGINE_NONE || engine > ENGINE_MEMORY || count == LIST_MOST)
            return flags | WORK_OPEN_UNPROVEN;
        flags |= engine == ENGINE_MEMORY ? WORK_OPEN_MEMORY : 0;
    }
    return flags;
}

/* Returns 0 if nothing can be told at this moment. */
static uintptr_t find_lex(struct thd *thd)
{
    /* While MySQL reads its dictionary for a statement, the LEX describes that reading. */
    if (!get_command || !command_counters || (reads_dictionary && reads_dictionary(thd)))
        return 0;
    /* Some words of the server's objects are stale, and point to memory that may go at any time. */
    if (!peek_is_one_step())
        return 0;
    if (!LOAD(lex_in_thd))
        probe_with_dummy(learn_lex);
    return LOAD(lex_in_thd) ? object_word((uintptr_t)thd + LOAD(lex_in_thd)) : 0;
}

bool work_is_plain_read(struct thd *thd)
{
    uintptr_t lex = find_lex(thd);
    const char *command = lex ? command_name(lex) : NULL;
    return command && strcmp(command, "select") == 0 && !uses_routines(lex);
}

struct work_sight work_look(struct thd *thd, bool seeks_file)
{
    uintptr_t lex = find_lex(thd);
    unsigned flags = lex ? look_at_references(lex) : 0;
    if (!flags)
        return (struct work_sight){0};
    flags |= look_at_open_tables(thd) | (uses_routines(lex) ? WORK_ROUTINES : 0) |
             (is_cluster_wide && is_cluster_wide(thd) ? WORK_CLUSTER : 0) |
             (probe_family() != FAMILY_MARIADB && batch_goes_on(thd) ? WORK_BATCH_GOES_ON : 0);
    /* Since MySQL 8 a connection's own LEX is a block, of far less than LEX_SIZE. */
    size_t size = size_min(live_size((const void *)lex, LEX_SIZE), LEX_SIZE);
    if (!seeks_file || !(mariadb_export || mysql_export))
        flags |= WORK_FILE_UNKNOWN;
    else if (object_has(lex, size, is_file_writer, NULL))
        flags |= WORK_SIDE_EFFECT;
    return (struct work_sight){flags, command_name(lex),
                               probe_family() == FAMILY_MARIADB ? get_query_id(thd) : 0};
}
