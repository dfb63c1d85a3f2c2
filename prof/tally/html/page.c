/* Fills in the frame of the report. All text from outside passes through write_text(). */
#include "prof/tally/html/page.h"

#include "prof/tally/base/escape.h"
#include "prof/tally/html/facts.h"

#include <string.h>

static void write_text(FILE *out, const char *before, const char *text, const char *after)
{
    fputs(before, out);
    escape_write(out, ESCAPE_XML, text);
    fputs(after, out);
}

/* Leads to the section that shows a finding, if one does. start.js makes the button work. */
static void write_button(const struct overview *overview, const struct finding *finding, FILE *out)
{
    const struct group *part = &finding->cause.part;
    if (!part->name)
        return;
    bool is_bare = !finding->since && !overview->explanation->rss;
    const char *section = strcmp(finding->check, "leaks") == 0    ? "suspects"
                          : finding->since                        ? "timeline"
                          : strcmp(finding->check, "change") == 0 ? "owners"
                          : is_bare                               ? "flame"
                                                                  : "breakdown";
    fprintf(out,
            " <button type=\"button\" class=\"link scripted\" data-section=\"%s\" "
            "data-mapped=\"%d\" data-moments=\"",
            section, part->kind == SITE_MMAP);
    if (finding->at)
        fprintf(out, "at=%u&amp;", overview_moment(overview, finding->at));
    if (finding->since)
        fprintf(out, "since=%u", overview_moment(overview, finding->since));
    write_text(out, "\" data-search=\"", strcmp(section, "flame") == 0 ? part->name : "", "\"");
    write_text(out, " aria-label=\"Show: ", finding->headline, "\">Show</button>");
}

/* A next step may end with a colon and a command. */
static void write_next(const struct overview *overview, const char *next, FILE *out)
{
    const char *command = strstr(next, ": tally ");
    if (command != NULL)
        next = pool_copy(&overview->profile->pool, next, (size_t)(command + 1 - next));
    write_text(out, "<p class=\"next\"><b>Next:</b> ", next, "");
    if (command != NULL)
        write_text(out, " <code>", command + strlen(": "), "</code>");
    fputs("</p>", out);
}

static void write_notes(const struct profile *profile, const char *before, FILE *out)
{
    for (size_t i = 0; profile != NULL && i < profile->caveats.count; i++)
        write_text(out, before, profile->caveats.items[i], "</li>\n");
}

static void write_findings(const struct overview *overview, FILE *out)
{
    const struct assessment *assessment = overview->assessment;
    fputs("<ul class=\"columns\">\n", out);
    if (overview_all_well(overview))
        write_text(out, "<li class=\"good\"><strong>" ALL_WELL "</strong> ",
                   overview_all_well(overview), "</li>\n");
    for (size_t i = 0; i < assessment->findings.count; i++) {
        const struct finding *finding = assessment->findings.items[i];
        if (!overview_shows(finding))
            continue;
        fprintf(out, "<li class=\"%s\">", finding->level >= LEVEL_WARNING ? "warning" : "plain");
        write_text(out, "<strong>", finding->headline, "</strong> ");
        write_text(out, "", finding_detail(assessment, finding), "");
        write_button(overview, finding, out);
        if (*overview_about(overview, i)) {
            write_text(out, "<p class=\"about\"><i>", finding->cause.part.name, ":</i> ");
            write_text(out, "", overview_about(overview, i), "</p>");
        }
        if (*finding->action)
            write_next(overview, finding->action, out);
        fputs("</li>\n", out);
    }
    fputs("</ul>\n<ul id=\"notes\">\n", out);
    write_notes(overview->profile, "<li>", out);
    write_notes(overview->base, "<li>Of the base: ", out);
    fputs("</ul>", out);
}

void write_page(const struct overview *overview, FILE *out)
{
    static const struct {
        const char *mark, *text;
        const char *(*fact)(struct profile *);
        void (*write)(const struct overview *, FILE *);
    } slots[] = {
        {"{{source}}", .fact = facts_title},
        {"{{subtitle}}", .fact = facts_subtitle},
        {"{{findings}}", .write = write_findings},
        {"{{data}}", .write = write_page_data},
        {"{{style}}", .text = page_style},
        {"{{script}}", .text = page_script},
        {"{{version}}", .text = TALLY_VERSION},
        {"{{statements}}", .write = write_statement_section},
    };
    for (const char *at = page_frame; *at != '\0';) {
        size_t i = 0;
        while (i < COUNT_OF(slots) && !starts_with(at, slots[i].mark))
            i++;
        if (i == COUNT_OF(slots)) {
            putc(*at++, out);
            continue;
        }
        if (slots[i].write != NULL)
            slots[i].write(overview, out);
        else if (slots[i].fact != NULL)
            write_text(out, "", slots[i].fact(overview->profile), "");
        else
            fputs(slots[i].text, out);
        at += strlen(slots[i].mark);
    }
}
