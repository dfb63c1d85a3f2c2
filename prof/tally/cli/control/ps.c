/* tally ps: which processes run on the library. */
#include "prof/tally/base/json.h"
#include "prof/tally/base/units.h"
#include "prof/tally/cli/base/command.h"
#include "prof/tally/cli/base/terminal.h"
#include "prof/tally/read/client.h"
#include "prof/tally/read/decode.h"

#include <stdlib.h>

/* One silent process must not hold up the list for long. */
#define PATIENCE_MS 2000

struct entry {
    struct target target;
    const char *state;
    const char *version; /* NULL unless it answered */
    uint64_t live;
    bool profiling;
};

static const char *const outcome_states[] = {
    [OUTCOME_ANSWERED] = "ready",          [OUTCOME_REJECTED] = "no answer",
    [OUTCOME_STOPPED] = "stopped",         [OUTCOME_TOO_OLD] = "needs a restart",
    [OUTCOME_FORBIDDEN] = "not permitted", [OUTCOME_FAILED] = "no answer"};

static void ask(struct entry *entry, struct pool *pool)
{
    struct query query = {.verb = VERB_SNAPSHOT,
                          .number = SNAPSHOT_PROCESS | SNAPSHOT_STATES | SNAPSHOT_SAMPLING,
                          .patience_ms = PATIENCE_MS};
    struct stream reply = {0};
    struct failure ignored;
    struct profile *profile = profile_create(entry->target.label);
    enum outcome outcome = client_ask(&entry->target, &query, &reply, &ignored);
    if (outcome == OUTCOME_ANSWERED && !decode_stream(profile, &reply, 0, &ignored))
        outcome = OUTCOME_FAILED;
    if (outcome == OUTCOME_ANSWERED) {
        entry->version = pool_format(pool, "%s", profile->statistics->version);
        entry->live = profile->statistics->states.live;
        entry->profiling = profile->statistics->sampling.active;
    }
    entry->state = outcome_states[outcome];
    stream_release(&reply);
    profile_destroy(profile);
}

/* Returns whether the process is known to have the library. */
static bool examine(struct entry *entry, struct pool *pool)
{
    enum presence presence = target_presence(&entry->target);
    if (presence == PRESENCE_SERVING)
        ask(entry, pool);
    else if (presence == PRESENCE_TOO_SMALL)
        entry->state = "too small";
    else if (presence == PRESENCE_NO_SOCKET)
        entry->state = "socket off";
    return entry->state;
}

static int compare_entries(const void *left, const void *right)
{
    const struct target *a = &((const struct entry *)left)->target;
    const struct target *b = &((const struct entry *)right)->target;
    if (a->rss != b->rss)
        return a->rss > b->rss ? -1 : 1;
    return a->pid - b->pid;
}

static void print_json(const struct entry *entries, size_t count)
{
    struct json json = {.out = stdout};
    json_object(&json, NULL);
    json_array(&json, "processes");
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        json_object(&json, NULL);
        json_integer(&json, "pid", entry->target.pid);
        json_string(&json, "name", entry->target.name);
        json_string(&json, "user", target_user_name(&entry->target));
        json_unsigned(&json, "rss", entry->target.rss);
        json_unsigned(&json, "threads", entry->target.threads);
        json_string(&json, "state", entry->state);
        if (entry->version) {
            json_unsigned(&json, "heap_live", entry->live);
            json_bool(&json, "profiling", entry->profiling);
            json_string(&json, "version", entry->version);
        }
        json_object_end(&json);
    }
    json_array_end(&json);
    json_object_end(&json);
}

static void print_table(const struct entry *entries, size_t count)
{
    static const struct column columns[] = {{"pid", true, false},       {"name", false, true},
                                            {"user", false, true},      {"RSS", true, false},
                                            {"live heap", true, false}, {"threads", true, false},
                                            {"state", false, false},    {0}};
    struct table *table = table_create(columns);
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        table_row(table, entry->version ? STYLE_PLAIN : STYLE_DIM);
        table_cell(table, "%d", entry->target.pid);
        table_cell(table, "%s", entry->target.name);
        table_cell(table, "%s", target_user_name(&entry->target));
        table_cell(table, "%s", show_size((double)entry->target.rss).text);
        table_cell(table, "%s", entry->version ? show_size((double)entry->live).text : "-");
        table_cell(table, "%u", entry->target.threads);
        table_cell(table, "%s%s", entry->state,
                   entry->version && !entry->profiling ? ", profiling off" : "");
    }
    table_finish(table);
}

static int run(const struct arguments *arguments)
{
    struct targets targets = {0};
    targets_list(NULL, &targets);
    struct entry *entries = allocate(targets.found.count + 1, sizeof *entries);
    size_t count = 0;
    for (size_t i = 0; i < targets.found.count; i++) {
        entries[count] = (struct entry){.target = targets.found.items[i]};
        count += examine(&entries[count], arguments->pool);
    }
    sort_items(entries, count, sizeof *entries, compare_entries);
    if (flag_given(arguments, "json"))
        print_json(entries, count);
    else if (count)
        print_table(entries, count);
    else
        printf("No process runs on tallymalloc. To see why one does not: tally doctor NAME%s\n",
               targets_hidden_hint());
    free(entries);
    free(targets.found.items);
    return STATUS_OK;
}

const struct command ps_command = {
    .name = "ps",
    .usage = "[--json]",
    .summary = "List the processes that run on tallymalloc",
    .description = "The largest comes first. A process is \"too small\" until it has a second\n"
                   "thread or 32 MiB of heap. Only root sees other users' small processes.\n",
    .examples = "tally ps\n"
                "tally ps --json\n",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .run = run,
};
