/* See statement_table.h. */
#include "prof/tally/cli/base/statement_table.h"

#include "prof/tally/base/units.h"
#include "prof/tally/cli/base/terminal.h"

/* A row that has no runs any more shows those that it had. */
static void add_row(struct table *table, struct profile *profile, const struct statement_row *row,
                    bool shows_waits, bool is_comparison)
{
    const struct run_figures *figures = row->figures.runs > 0 ? &row->figures : &row->before;
    const char *users = statement_users(profile, row);
    table_cell(table, "%s", show_count(row->figures.runs).text);
    table_cell(table, "%s", show_size(figures->median).text);
    table_cell(table, "%s", show_size(figures->most).text);
    table_cell(table, "%s", show_size(figures->most_used).text);
    table_cell(table, "%s", show_size(figures->at_once).text);
    table_cell(table, "%s", row->running ? show_size(row->held).text : "");
    table_cell(table, "%s", shows_waits ? statement_waits(figures).text : "");
    table_cell(table, "%s", is_comparison ? statement_change(row, false).text : "");
    table_cell(table, "%s", users ? users : "-");
    table_cell(table, "%s", row->group ? row->group : "-");
    table_cell(table, "%s", row->statement ? row->statement : NO_SHAPE);
}

void statement_table(struct profile *profile, const struct statement_row *rows, size_t first,
                     size_t end, size_t chosen, bool is_comparison)
{
    bool shows_now = false, shows_waits = false;
    for (size_t i = first; i < end; i++) {
        shows_now |= rows[i].running > 0;
        shows_waits |= rows[i].figures.waiters > 0;
    }
    const struct column columns[] = {{"ROW", .right = true},
                                     {"RUNS", .right = true},
                                     {"MEDIAN", .right = true},
                                     {"MAX", .right = true},
                                     {"USED", .right = true},
                                     {"AT ONCE", .right = true},
                                     {shows_now ? "NOW" : "", .right = true},
                                     {shows_waits ? "WAITED" : "", .right = true},
                                     {is_comparison ? "CHANGE" : "", .right = true},
                                     {"USER", .shrinks = true},
                                     {"MOSTLY", .shrinks = true},
                                     {"STATEMENT", .shrinks = true},
                                     {0}};
    struct table *table = table_create(columns);
    for (size_t i = first; i < end; i++) {
        bool has_grown = is_comparison && rows[i].change == CHANGE_GREW;
        table_row(table, i == chosen ? STYLE_CHOSEN : has_grown ? STYLE_BOLD : STYLE_PLAIN);
        table_cell(table, "%zu", i + 1);
        add_row(table, profile, &rows[i], shows_waits, is_comparison);
    }
    table_finish(table);
}
