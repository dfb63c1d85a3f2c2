/* tally get: reads one control name of a process, or lists a branch of the tree. */
#include "prof/tally/base/escape.h"
#include "prof/tally/base/json.h"
#include "prof/tally/cli/base/command.h"
#include "prof/tally/cli/base/terminal.h"
#include "prof/tally/read/client.h"

#include <stdlib.h>
#include <string.h>

/* A table shows this much of a value. The name by itself gives all of it. */
#define SHOWN_VALUE_COLUMNS 32

struct listed {
    const char *name, *type, *help;
    const char *value; /* NULL if there is none to show */
    bool settable;
};

typedef ARRAY(struct listed) listed_names;

static bool fetch_listing(const struct target *target, const char *prefix, listed_names *listing,
                          struct pool *pool, struct failure *failure)
{
    struct query query = {.verb = VERB_LIST, .name = prefix};
    struct stream reply = {0};
    bool answered = client_ask(target, &query, &reply, failure) == OUTCOME_ANSWERED;
    for (size_t i = 0; answered && i < reply.records.count; i++) {
        struct format_record record = reply.records.items[i];
        if (record.type != FORMAT_VALUE)
            continue;
        struct listed *row = ARRAY_PUSH(*listing);
        row->name = stream_text(&record, pool);
        const char *value = stream_text(&record, pool);
        row->type = stream_text(&record, pool);
        row->help = stream_text(&record, pool);
        uint64_t access = format_get(&record);
        row->value = access & ACCESS_HAS_VALUE ? value : NULL;
        row->settable = access & ACCESS_SETTABLE;
    }
    stream_release(&reply);
    return answered;
}

static void json_value(struct json *json, const struct listed *row)
{
    const char *type = row->value ? row->type : "";
    if (strcmp(type, "bool") == 0)
        json_bool(json, "value", strcmp(row->value, "true") == 0);
    else if (strcmp(type, "ssize_t") == 0)
        json_integer(json, "value", strtoll(row->value, NULL, 10));
    else if (!strcmp(type, "unsigned") || !strcmp(type, "size_t") || !strcmp(type, "uint64_t"))
        json_unsigned(json, "value", strtoull(row->value, NULL, 10));
    else
        json_string(json, "value", row->value);
}

static void json_row(struct json *json, const struct listed *row)
{
    json_object(json, NULL);
    json_string(json, "name", row->name);
    json_value(json, row);
    json_string(json, "type", row->type);
    json_bool(json, "settable", row->settable);
    json_string(json, "help", row->help);
    json_object_end(json);
}

static void print_json(const listed_names *listing)
{
    struct json json = {.out = stdout};
    json_object(&json, NULL);
    json_array(&json, "names");
    for (size_t i = 0; i < listing->count; i++)
        json_row(&json, &listing->items[i]);
    json_array_end(&json);
    json_object_end(&json);
}

static void print_table(const listed_names *listing)
{
    static const struct column columns[] = {{"name", false, false},
                                            {"value", true, false},
                                            {"set", false, false},
                                            {"meaning", false, true},
                                            {0}};
    struct table *table = table_create(columns);
    for (size_t i = 0; i < listing->count; i++) {
        const struct listed *row = &listing->items[i];
        const char *value = row->value ? row->value : "-";
        size_t shown = size_min(strcspn(value, "\t\n"), text_fitting(value, SHOWN_VALUE_COLUMNS));
        table_row(table, STYLE_PLAIN);
        table_cell(table, "%s", row->name);
        table_cell(table, "%.*s%s", (int)shown, value, value[shown] ? "..." : "");
        table_cell(table, "%s", row->settable ? "yes" : "");
        table_cell(table, "%s", row->help);
    }
    table_finish(table);
}

/* Tabs are kept, because some values are tables. */
static void print_bare(char *value)
{
    size_t length = strlen(value);
    if (length && value[length - 1] == '\n')
        value[length - 1] = '\0';
    while (value) {
        escape_write(stdout, ESCAPE_LINES, strsep(&value, "\t"));
        putchar(value ? '\t' : '\n');
    }
}

/* A listing leaves out values that act when read and cuts long ones, so ask for it by itself. */
static bool print_one(const struct target *target, struct listed row, bool as_json,
                      struct failure *failure)
{
    struct buffer value = {0};
    bool answered = client_get(target, row.name, &value, failure);
    row.value = value.data;
    if (answered && as_json)
        json_row(&(struct json){.out = stdout}, &row);
    else if (answered)
        print_bare(value.data);
    free(value.data);
    return answered;
}

static int run(const struct arguments *arguments)
{
    const char *name = arguments->operands.count > 1 ? arguments->operands.items[1] : "";
    bool as_json = flag_given(arguments, "json");
    struct failure failure;
    struct target target;
    listed_names listing = {0};
    bool done = target_find(arguments->operands.items[0], &target, &failure) == LOOKUP_FOUND &&
                fetch_listing(&target, name, &listing, arguments->pool, &failure);
    if (done && listing.count == 1 && strcmp(listing.items[0].name, name) == 0)
        done = print_one(&target, listing.items[0], as_json, &failure);
    else if (done)
        (as_json ? print_json : print_table)(&listing);
    free(listing.items);
    return done ? STATUS_OK : report_failure(&failure);
}

const struct command get_command = {
    .name = "get",
    .usage = "TARGET [NAME] [--json]",
    .summary = "Read a statistic or a setting of a process",
    .description = "NAME is a name that mallctl takes, and its bare value is printed. The start\n"
                   "of a name lists all below it, with what each means; no NAME lists them all.\n",
    .examples = "tally get mysqld stats.allocated\n"
                "tally get mysqld opt\n"
                "tally get 4211 --json\n",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .least_operands = 1,
    .most_operands = 2,
    .run = run,
};
