/* The page's large statements. All text from outside passes through write_element(). */
#include "prof/tally/analyse/statements.h"
#include "prof/tally/base/escape.h"
#include "prof/tally/base/units.h"
#include "prof/tally/html/page.h"
#include "prof/tally/symbols/names.h"

#define ROWS_MOST 20
#define STACKS_MOST 3
#define FRAMES_MOST 40

static void write_element(FILE *out, const char *tag, const char *attributes, const char *text)
{
    fprintf(out, "<%s%s>", tag, attributes);
    escape_write(out, ESCAPE_XML, text);
    fprintf(out, "</%s>", tag);
}

static void write_stacks(FILE *out, struct profile *profile, const struct account *account)
{
    for (size_t i = 0; i < size_min(account->site_count, STACKS_MOST); i++) {
        uint32_t index = profile->sites.items[account->sites[i].site].stack;
        const struct stack *stack = &profile->stacks.items[index];
        fprintf(out,
                "<p class=\"help\">Its largest run held about %s here:</p><ol class=\"stack\">",
                show_size(account->sites[i].bytes).text);
        uint32_t owner = stack_owner(profile, index);
        for (uint32_t at = owner; at < stack->depth && at - owner < FRAMES_MOST; at++)
            write_element(out, "li", "", frame_name(profile, stack->frames[at]));
        fputs("</ol>", out);
    }
}

static void write_row(FILE *out, struct profile *profile, const struct statement_row *row,
                      bool with_waits)
{
    const char *unnamed = profile->ledger->flags & LEDGER_WITHHELD ? "(left out)" : NO_SHAPE;
    const struct run_figures *figures = &row->figures;
    fputs("<tr><td class=\"name\"><details>", out);
    write_element(out, "summary", "", row->statement ? row->statement : unnamed);
    write_stacks(out, profile, row->account);
    fputs("</details></td>", out);
    const char *users = statement_users(profile, row);
    write_element(out, "td", " data-title=\"User\"", users ? users : "");
    write_element(out, "td", " data-title=\"Mostly\"", row->group ? row->group : "");
    const struct {
        const char *title;
        struct shown value;
    } cells[] = {{"Runs", show_count(figures->runs)},      {"Median", show_size(figures->median)},
                 {"Max", show_size(figures->most)},        {"Used", show_size(figures->most_used)},
                 {"At once", show_size(figures->at_once)}, {"Lately", statement_change(row, true)},
                 {"Waited", statement_waits(figures)}};
    for (size_t i = 0; i < COUNT_OF(cells) - !with_waits; i++)
        fprintf(out, "<td class=\"number\" data-title=\"%s\">%s</td>", cells[i].title,
                cells[i].value.text);
    fputs("</tr>\n", out);
}

void write_statement_section(const struct overview *overview, FILE *out)
{
    struct profile *profile = overview->profile;
    struct statement_rows rows = statements_lately(profile);
    if (!rows.count)
        return;
    fputs("<section id=\"statements\" aria-labelledby=\"statements-title\">\n"
          "<h2 id=\"statements-title\">Large statements</h2>\n<div "
          "class=\"scroll\"><table><thead><tr>",
          out);
    static const char *const titles[] = {"Statement", "User", "Mostly",  "Runs",   "Median",
                                         "Max",       "Used", "At once", "Lately", "Waited"};
    bool with_waits = profile->ledger->waits > 0;
    for (size_t i = 0; i < COUNT_OF(titles) - !with_waits; i++)
        write_element(out, "th", i < 3 ? " scope=\"col\"" : " scope=\"col\" class=\"number\"",
                      titles[i]);
    fputs("</tr></thead><tbody>\n", out);
    for (size_t i = 0; i < rows.count; i++) {
        if (i < ROWS_MOST || rows.items[i].change == CHANGE_GREW)
            write_row(out, profile, &rows.items[i], with_waits);
    }
    fprintf(out,
            "</tbody></table></div>\n<p class=\"help\">%s of the runs that used %s or more since "
            "the start. Median and Max are of what they asked for, and Used is the most that one "
            "made resident. Lately is the change in the last %s, unless it is within the noise. "
            "Press a statement for its stacks.%s%s</p>\n</section>",
            rows.count > ROWS_MOST ? "The largest shapes" : "The shapes", show_size(LARGE_RUN).text,
            show_duration((double)statements_lately_ms(profile) / 1000).text,
            with_waits ? " Waited is how many runs the guard made wait, and for how long in all."
                       : "",
            profile->ledger->flags & LEDGER_WITHHELD
                ? " To see users and statements, write the report with --with-statements."
                : "");
}
