/* See variables.h. */
#include "prof/tally/mysql/client/variables.h"

#include "prof/format/scan.h"
#include "prof/tally/base/file.h"
#include "prof/tally/mysql/client/sql_client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Between a name and its value, whether the client prints tabs or a table. */
#define SEPARATORS " \t|"
#define INSTRUMENT_PREFIX "memory/"

static const char *const names[VARIABLE_COUNT] = {
    [VARIABLE_PID_FILE] = "pid_file",
    [VARIABLE_MAX_CONNECTIONS] = "max_connections",
    [VARIABLE_POOL_SIZE] = "innodb_buffer_pool_size",
    [VARIABLE_POOL_CHUNK_SIZE] = "innodb_buffer_pool_chunk_size",
    [VARIABLE_POOL_INSTANCES] = "innodb_buffer_pool_instances",
    [VARIABLE_ADAPTIVE_HASH_INDEX] = "innodb_adaptive_hash_index",
    [VARIABLE_PERFORMANCE_SCHEMA] = "performance_schema",
    [VARIABLE_LOG_BUFFER] = "innodb_log_buffer_size",
    [VARIABLE_KEY_BUFFER] = "key_buffer_size",
    [VARIABLE_ARIA_CACHE] = "aria_pagecache_buffer_size",
    [VARIABLE_QUERY_CACHE] = "query_cache_size",
    [VARIABLE_TABLE_CACHE] = "table_open_cache",
    [VARIABLE_SORT_BUFFER] = "sort_buffer_size",
    [VARIABLE_JOIN_BUFFER] = "join_buffer_size",
    [VARIABLE_TEMPORARY_TABLE] = "tmp_table_size",
    [VARIABLE_READ_BUFFER] = "read_buffer_size",
    [VARIABLE_BINLOG_CACHE] = "binlog_cache_size",
    [VARIABLE_INDEX_SORT_BUFFER] = "innodb_sort_buffer_size",
    [VARIABLE_INDEX_BUILD_BUFFER] = "innodb_ddl_buffer_size",
    [VARIABLE_SESSION_MEMORY] = "max_session_mem_used",
    [VARIABLE_PAGE_SIZE] = "innodb_page_size",
    [VARIABLE_POOL_OTHER_PAGES] = "Innodb_buffer_pool_pages_misc",
    [VARIABLE_POOL_RESIZE_STATUS] = "Innodb_buffer_pool_resize_status",
    [VARIABLE_OPEN_TABLES] = "Open_tables",
    [VARIABLE_CONNECTED] = "Threads_connected",
    [VARIABLE_MOST_CONNECTED] = "Max_used_connections",
    [VARIABLE_VERSION] = "version",
    [VARIABLE_POOL_PAGES] = "Innodb_buffer_pool_pages_total",
    [VARIABLE_POOL_FREE_PAGES] = "Innodb_buffer_pool_pages_free",
    [VARIABLE_KEY_BLOCK_SIZE] = "key_cache_block_size",
    [VARIABLE_KEY_BLOCKS] = "Key_blocks_used",
    [VARIABLE_ARIA_BLOCK_SIZE] = "aria_block_size",
    [VARIABLE_ARIA_BLOCKS] = "Aria_pagecache_blocks_used",
    [VARIABLE_DICTIONARY_BYTES] = "Innodb_mem_dictionary",
    [VARIABLE_BYTES_USED] = "Memory_used",
    [VARIABLE_BYTES_AT_START] = "Memory_used_initial",
    [VARIABLE_COUNTED_BYTES] = "counted_bytes",
};

/* Only the last two statements need a privilege, and the rest stand if they are refused. */
static void write_statements(struct buffer *input)
{
    static const char *const kinds[] = {"VARIABLES", "STATUS"};
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        buffer_format(input, "SHOW GLOBAL %s WHERE Variable_name IN (", kinds[kind]);
        for (size_t i = 0; i < VARIABLE_COUNTED_BYTES; i++)
            buffer_format(input, "%s'%s'", i ? ", " : "", names[i]);
        buffer_add_text(input, ");\n");
    }
    buffer_format(input,
                  "SELECT '%s' AS name, SUM(CURRENT_NUMBER_OF_BYTES_USED) AS value"
                  " FROM performance_schema.memory_summary_global_by_event_name;\n",
                  names[VARIABLE_COUNTED_BYTES]);
    buffer_format(input,
                  "SELECT REPLACE(EVENT_NAME, ' ', '_'), CURRENT_NUMBER_OF_BYTES_USED"
                  " FROM performance_schema.memory_summary_global_by_event_name"
                  " ORDER BY 2 DESC LIMIT %d;\n",
                  INSTRUMENTS_MOST);
}

static void take_line(struct variables *variables, char *line)
{
    for (size_t end = strlen(line); end && strchr(SEPARATORS, line[end - 1]);)
        line[--end] = '\0';
    line += strspn(line, SEPARATORS);
    size_t length = strcspn(line, SEPARATORS);
    for (size_t i = 0; i < VARIABLE_COUNT; i++) {
        if (length == strlen(names[i]) && strncmp(line, names[i], length) == 0)
            variables->values[i] = line + length + strspn(line + length, SEPARATORS);
    }
    if (starts_with(line, INSTRUMENT_PREFIX) && line[length] &&
        variables->instrument_count < INSTRUMENTS_MOST) {
        const char *bytes = line + length + strspn(line + length, SEPARATORS);
        line[length] = '\0';
        variables->instruments[variables->instrument_count++] =
            (struct instrument){line + strlen(INSTRUMENT_PREFIX), (double)strtoll(bytes, NULL, 10)};
    }
}

bool variables_read(char *const *command, struct variables *variables, struct pool *pool,
                    struct failure *failure)
{
    struct sql_client client;
    if (!sql_open(&client, command, SQL_ONCE, failure))
        return false;
    struct buffer input = {0}, output = {0};
    write_statements(&input);
    if (sql_ask(&client, input.data, SQL_PATIENCE_MS, &output, failure))
        fail(failure, "The client command gave no variables.");
    for (size_t i = 0; i < VARIABLE_COUNT; i++)
        variables->values[i] = "";
    variables->instrument_count = 0;
    struct scan text = {output.data, output.data + output.size};
    for (struct scan line; scan_line(&text, &line);)
        take_line(variables, pool_copy(pool, line.at, scan_size(&line)));
    free(input.data);
    free(output.data);
    return variable_number(variables, VARIABLE_MAX_CONNECTIONS) > 0;
}

bool variables_are_of(const struct variables *variables, const struct target *target)
{
    if (target_is_hidden(target))
        return true;
    const char *name = variables->values[VARIABLE_PID_FILE];
    char *path =
        string_format("/proc/%d/%s%s", target->thread, *name == '/' ? "root" : "cwd/", name);
    struct buffer text = {0};
    struct failure ignored;
    struct stat status;
    bool is_same = access(path, R_OK) != 0 && errno != ENOENT;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        file_read(path, KIB, &text, &ignored))
        is_same = text.size && strtol(text.data, NULL, 10) == target->inner_pid;
    free(text.data);
    free(path);
    return is_same;
}

double variable_number(const struct variables *variables, enum variable variable)
{
    return (double)strtoll(variables->values[variable], NULL, 10);
}
