/* See check_server.h. */
#include "prof/tally/mysql/analysis/check_server.h"

#include "prof/tally/base/units.h"
#include "prof/tally/mysql/analysis/check_capacity.h"
#include "prof/tally/mysql/analysis/groups.h"
#include "prof/tally/mysql/client/variables.h"

#include <math.h>
#include <string.h>

/* The share of max_connections that counts as nearly all. */
#define NEARLY_ALL 0.90
/* MySQL's manual warns of more chunks than this. */
#define CHUNKS_MOST 1000

static bool is_off(const struct variables *variables, enum variable variable)
{
    return strcmp(variables->values[variable], "OFF") == 0;
}

static struct share group_share(const struct explanation *explanation, const char *name)
{
    for (size_t i = 0; i < explanation->groups.count; i++) {
        if (strcmp(explanation->groups.items[i].name, name) == 0)
            return explanation->groups.items[i].share;
    }
    return (struct share){0};
}

static void check_peak(struct checkup *checkup, const struct variables *variables)
{
    double peak = variable_number(variables, VARIABLE_MOST_CONNECTED);
    double most = variable_number(variables, VARIABLE_MAX_CONNECTIONS);
    bool is_near = peak >= NEARLY_ALL * most;
    checkup_find(checkup, "peak", is_near ? LEVEL_WARNING : LEVEL_OK,
                 "At most %s connections were open at once, of max_connections=%.0f.",
                 show_count(peak).text, most);
    if (is_near)
        checkup_advise(checkup,
                       "Shrink the clients' pools, or if memory allows raise max_connections.");
}

/* Later versions of MariaDB have no chunks, and give their size as 0. */
static void check_pool(struct checkup *checkup, const struct variables *variables)
{
    double size = variable_number(variables, VARIABLE_POOL_SIZE),
           chunk = variable_number(variables, VARIABLE_POOL_CHUNK_SIZE);
    double chunks = chunk > 0 ? ceil(size / chunk) : 0,
           limit = (double)checkup->assessment->limit.bytes;
    bool is_too_large = size > LIMIT_NEAR * limit;
    const char *pieces =
        pool_format(&checkup->pool, " in %s chunk%s of %s", show_count(chunks).text,
                    chunks > 1 ? "s" : "", show_size(chunk).text);
    checkup_find(checkup, "buffer_pool",
                 is_too_large || chunks > CHUNKS_MOST ? LEVEL_WARNING : LEVEL_OK,
                 "It has %s%s, which is %s of the limit.", show_size(size).text,
                 chunks > 0 ? pieces : "", show_share(size, limit).text);
    if (is_too_large)
        checkup_advise(checkup, "Lower innodb_buffer_pool_size.");
    else if (chunks > CHUNKS_MOST)
        checkup_advise(
            checkup,
            "For at most %d chunks, set innodb_buffer_pool_chunk_size=%.0fM and restart. "
            "The pool is rounded up to whole chunks in each instance.",
            CHUNKS_MOST, exp2(ceil(log2(size / CHUNKS_MOST / MIB))));
}

static void check_hash_index(struct checkup *checkup, const struct variables *variables)
{
    struct share share = group_share(checkup->explanation, GROUP_HASH_INDEX);
    bool off = is_off(variables, VARIABLE_ADAPTIVE_HASH_INDEX);
    if (off && share.requested) {
        checkup_find(checkup, "hash_index", LEVEL_NOTE,
                     "The adaptive hash index is off, yet %s is allocated for it (%s resident).",
                     show_size((double)share.requested).text,
                     show_size((double)share.resident).text);
        checkup_advise(checkup, "It grows with innodb_buffer_pool_size: allow for it.");
    } else if (share.requested) {
        checkup_find(checkup, "hash_index", LEVEL_OK,
                     "The adaptive hash index is on, and has %s outside the buffer pool.",
                     show_size((double)share.requested).text);
    } else {
        checkup_find(checkup, "hash_index", LEVEL_OK,
                     "The adaptive hash index is %s, and no memory was traced to it.",
                     off ? "off" : "on");
    }
}

static void check_accounting(struct checkup *checkup, const struct variables *variables)
{
    const struct explanation *explanation = checkup->explanation;
    const char *check = "perf_schema";
    double ours = (double)(explanation->categories[CATEGORY_HEAP_LIVE].requested +
                           explanation->categories[CATEGORY_MMAP].requested);
    if (is_off(variables, VARIABLE_PERFORMANCE_SCHEMA)) {
        checkup_find(checkup, check, LEVEL_OK, "It is off. The server has requested %s.",
                     show_size(ours).text);
    } else if (!*variables->values[VARIABLE_COUNTED_BYTES]) {
        checkup_find(checkup, check, LEVEL_NOTE, "Its total of memory could not be read.");
        checkup_advise(checkup, "Grant the client's user SELECT on performance_schema.");
    } else {
        checkup_find(checkup, check, LEVEL_OK,
                     "It counts %s of the %s that the server has requested.",
                     show_size(variable_number(variables, VARIABLE_COUNTED_BYTES)).text,
                     show_size(ours).text);
        if (explanation->knows_tracking)
            checkup_advise(checkup, "To see the rest: tally top %d --untracked",
                           checkup->target.pid);
    }
}

static bool read_variables(struct checkup *checkup, char *const *client,
                           struct variables *variables)
{
    struct failure failure;
    if (!client || !*client) {
        if (!is_server_name(checkup->target.name))
            return false;
        checkup_find(checkup, "variables", LEVEL_NOTE, "They were not read.");
        checkup_advise(checkup, "Add a client command: tally doctor %d -- mysql",
                       checkup->target.pid);
    } else if (!variables_read(client, variables, &checkup->pool, &failure)) {
        checkup_find(checkup, "variables", LEVEL_PROBLEM, "%s", failure.text);
        checkup_advise(checkup, "Run it by itself to see its message.");
    } else if (!variables_are_of(variables, &checkup->target)) {
        checkup_find(checkup, "variables", LEVEL_PROBLEM,
                     "The client command reached another server, to judge by its pid file.");
        checkup_advise(checkup, "Give it this server's --socket.");
    } else {
        return true;
    }
    return false;
}

const struct variables *check_server(struct checkup *checkup, char *const *client)
{
    struct variables *variables = pool_allocate(&checkup->pool, sizeof *variables);
    if (!read_variables(checkup, client, variables))
        return NULL;
    check_peak(checkup, variables);
    check_pool(checkup, variables);
    if (!checkup->explanation || !checkup->explanation->groups.count)
        return variables;
    if (checkup->explanation->server)
        check_capacity_with(checkup->assessment, variables);
    check_connection_capacity(checkup->assessment, variables);
    check_hash_index(checkup, variables);
    check_accounting(checkup, variables);
    return variables;
}
