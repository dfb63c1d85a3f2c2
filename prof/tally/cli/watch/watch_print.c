/* See watch_print.h. */
#include "prof/tally/cli/watch/watch_print.h"

#include "prof/tally/base/units.h"
#include "prof/tally/cli/base/findings.h"
#include "prof/tally/cli/base/statement_table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A trend is drawn from its lowest value to its highest, but over at least this share of the
 * highest, or sampling noise in a steady row would fill the whole height. */
#define TREND_LEAST_SHARE 0.25
#define TREND_LEAST_BYTES (4.0 * MIB)
#define FRAMES_SHOWN 8

static bool has_unicode(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value && *value)
            return strcasestr(value, "UTF-8") || strcasestr(value, "utf8");
    }
    return false;
}

static struct shown show_trend(const struct watch_frame *frame, const double values[TREND_STEPS])
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const plain[] = {"_", ".", "-", ":", "=", "+", "*", "#"};
    const char *const *marks = has_unicode() ? blocks : plain;
    double low = values[0], high = values[0];
    for (size_t i = 1; i < TREND_STEPS; i++) {
        low = fmin(low, values[i]);
        high = fmax(high, values[i]);
    }
    double height = fmax(high - low, fmax(TREND_LEAST_SHARE * high, TREND_LEAST_BYTES));
    size_t top = COUNT_OF(blocks) - 1;
    struct shown shown = {""};
    _Static_assert(sizeof shown.text > TREND_STEPS * 3, "a block takes three bytes");
    char *end = shown.text;
    for (size_t i = 0; frame->profile->timeline && i < TREND_STEPS; i++)
        end = stpcpy(end, marks[lround((values[i] - low) / height * (double)top)]);
    return shown;
}

static struct shown show_change(const struct watch_frame *frame, const struct watch_row *row)
{
    return frame->profile->timeline && !isnan(row->change) ? show_size_change(row->change)
                                                           : (struct shown){""};
}

void watch_print_headline(const struct watch_frame *frame)
{
    const struct assessment *assessment = frame->assessment;
    const struct limit *limit = &assessment->limit;
    print_line(STYLE_BOLD, "%s: %s  %s  %s", frame->profile->source, assessment_heading(assessment),
               show_trend(frame, frame->used_trend).text, show_time(frame->profile->taken_ms).text);
    print_line(STYLE_PLAIN, "Headroom %s under %s, %s a second",
               show_size((double)limit_room(limit)).text, limit_source_name(limit->source),
               show_size_change(isnan(assessment->growth) ? 0 : assessment->growth).text);
    print_findings(assessment, LEVEL_WARNING, true);
    if (assessment->explanation->server && !assessment->blame.known)
        print_line(STYLE_DIM, "%s", assessment->blame.note);
}

static void add_part(struct table *table, const struct watch_frame *frame,
                     const struct watch_row *row)
{
    table_cell(table, "%s", row->name);
    table_cell(table, "%s", show_size(row->bytes).text);
    table_cell(table, "%s", show_change(frame, row).text);
    table_cell(table, "%s", show_trend(frame, row->trend).text);
    table_cell(table, "%s", row->detail);
}

static void add_session(struct table *table, const struct watch_frame *frame,
                        const struct watch_row *row)
{
    table_cell(table, "%llu", (unsigned long long)row->session);
    table_cell(table, "%s", row->name);
    table_cell(table, "%s", show_size(row->bytes).text);
    table_cell(table, "%s", show_change(frame, row).text);
    table_cell(table, "%s", show_trend(frame, row->trend).text);
    table_cell(table, "%s", row->mostly);
    table_cell(table, "%s", row->detail);
}

/* Shows `most` rows, scrolled so that the chosen one is among them. */
static void print_table(const struct watch_frame *frame, const watch_rows *list,
                        const struct watch_row *chosen, size_t most)
{
    static const struct column parts[] = {{"PART", false, true},   {"RESIDENT", true, false},
                                          {"1 MIN", true, false},  {"TREND", false, false},
                                          {"SET BY", false, true}, {0}};
    static const struct column sessions[] = {{"ID", true, false},        {"USER", false, true},
                                             {"HOLDS", true, false},     {"1 MIN", true, false},
                                             {"TREND", false, false},    {"MOSTLY", false, true},
                                             {"STATEMENT", false, true}, {0}};
    bool of_parts = list == &frame->parts;
    size_t first = 0;
    for (size_t i = most; i < list->count; i++)
        first = &list->items[i] == chosen ? i + 1 - most : first;
    struct table *table = table_create(of_parts ? parts : sessions);
    for (size_t i = first; i < size_min(list->count, first + most); i++) {
        const struct watch_row *row = &list->items[i];
        table_row(table, row == chosen ? STYLE_CHOSEN : row->closed ? STYLE_DIM : STYLE_PLAIN);
        (of_parts ? add_part : add_session)(table, frame, row);
    }
    table_finish(table);
}

void watch_print_tables(const struct watch_frame *frame, const struct watch_row *chosen,
                        size_t most_rows)
{
    /* Each table has a blank line and a heading. The keys take a line. */
    const size_t others = 5;
    size_t left = terminal_lines_left(), room = left > others + 2 ? left - others : 2;
    size_t parts = size_min(frame->parts.count, most_rows);
    size_t sessions = size_min(frame->sessions.count, most_rows);
    /* Each gets half, and whatever the other does not need. */
    sessions = size_min(sessions, size_max(room / 2, room > parts ? room - parts : 0));
    parts = size_min(parts, room - sessions);

    print_line(STYLE_PLAIN, "%s", "");
    print_table(frame, &frame->parts, chosen, parts);
    if (!sessions)
        return;
    print_line(STYLE_PLAIN, "%s", "");
    print_table(frame, &frame->sessions, chosen, sessions);
}

static int compare_held(const void *left, const void *right)
{
    const struct held_site *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : (int)(a->site - b->site);
}

static void print_stack(struct profile *profile, const struct held_site *held)
{
    static const struct column columns[] = {{"", true, false}, {"", false, true}, {0}};
    uint32_t index = profile->sites.items[held->site].stack, owner = stack_owner(profile, index);
    const struct stack *stack = &profile->stacks.items[index];
    struct table *table = table_create(columns);
    for (uint32_t i = owner; i < stack->depth && i - owner < FRAMES_SHOWN; i++) {
        table_row(table, i == owner ? STYLE_BOLD : STYLE_PLAIN);
        table_cell(table, "%9s", i == owner ? show_size(held->bytes).text : "");
        table_cell(table, "%s", frame_name(profile, stack->frames[i]));
    }
    table_finish(table);
}

static void print_stacks(struct profile *profile, const struct held_site *stacks, size_t first,
                         size_t end)
{
    /* The last line is for the keys. */
    size_t left = terminal_lines_left();
    terminal_overwrite(left ? left - 1 : 0);
    for (size_t i = first; i < end && terminal_lines_left(); i++)
        print_stack(profile, &stacks[i]);
    terminal_overwrite(terminal_lines_left() + (left > 0));
}

size_t watch_print_stacks(const struct watch_frame *frame, const struct watch_row *row,
                          size_t first)
{
    struct profile *profile = frame->profile;
    double *bytes = watch_row_sites(frame, row);
    ARRAY(struct held_site) stacks = {0};
    for (uint32_t i = 0; i < profile->sites.count; i++) {
        if (bytes[i] > 0)
            *ARRAY_PUSH(stacks) = (struct held_site){i, bytes[i]};
    }
    free(bytes);
    sort_items(stacks.items, stacks.count, sizeof *stacks.items, compare_held);
    print_line(STYLE_PLAIN, "%s", "");
    const char *whose = row->session ? pool_format(&profile->pool, "connection %llu",
                                                   (unsigned long long)row->session)
                                     : row->name;
    print_line(STYLE_BOLD, "Stacks of %s: %s in %zu", whose, show_size(row->bytes).text,
               stacks.count);
    print_stacks(profile, stacks.items, first, stacks.count);
    free(stacks.items);
    return stacks.count;
}

void watch_print_statements(const struct watch_frame *frame, size_t chosen, size_t most_rows)
{
    /* A blank line, the table's heading and the keys. */
    const size_t others = 3;
    size_t left = terminal_lines_left(), count = frame->statements.count;
    size_t most = size_min(most_rows, left > others ? left - others : 1);
    size_t first = chosen < count && chosen >= most ? chosen + 1 - most : 0;
    print_line(STYLE_PLAIN, "%s", "");
    if (count)
        statement_table(frame->profile, frame->statements.items, first,
                        size_min(count, first + most), chosen, false);
    else if (frame->profile->ledger)
        print_line(STYLE_PLAIN, "No statement has used %s or more.", show_size(LARGE_RUN).text);
    else
        print_line(STYLE_PLAIN, "%s", statements_missing(frame->profile));
}

size_t watch_print_statement_stacks(const struct watch_frame *frame,
                                    const struct statement_row *row, size_t first)
{
    print_line(STYLE_PLAIN, "%s", "");
    print_line(STYLE_BOLD, "Stacks of the largest run of: %s",
               row->statement ? row->statement : NO_SHAPE);
    print_stacks(frame->profile, row->account->sites, first, row->account->site_count);
    return row->account->site_count;
}
