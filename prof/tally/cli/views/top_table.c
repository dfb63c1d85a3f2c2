/* The answer of `tally top` for people. */
#include "prof/tally/analyse/group.h"
#include "prof/tally/base/file.h"
#include "prof/tally/base/units.h"
#include "prof/tally/cli/base/moment.h"
#include "prof/tally/cli/base/open.h"
#include "prof/tally/cli/base/terminal.h"
#include "prof/tally/cli/views/top_print.h"

#include <inttypes.h>

#define NOISE_MARK "~"

/* The cells before the name, which the further lines of a stack leave empty. */
#define FIGURE_COLUMNS 9

static struct table *start_table(const struct top *top)
{
    bool compared = top->ranking.compared, threads = top->options.by == RANK_BY_THREAD;
    const char *names = top->options.by == RANK_BY_STACK ? "STACK" : "OWNER";
    const struct column columns[FIGURE_COLUMNS + 2] = {
        {.title = ""},
        {compared ? "CHANGE" : "BYTES", .right = true},
        {"ERROR", .right = true},
        {compared ? "NOW" : "SHARE", .right = true},
        {"COUNT", .right = true},
        {.title = "KIND"},
        {threads ? "THREAD" : "", .right = true},
        {threads ? "NAME" : "", .shrinks = true},
        {profile_server(top->profile) ? "GROUP" : "", .shrinks = true},
        {threads ? "MOSTLY" : names, .shrinks = true},
        {0}};
    return table_create(columns);
}

/* Starts a line with the cells up to the kind. Returns whether it is marked as noise. */
static bool add_figures(struct table *table, const struct top *top, const struct row *row)
{
    bool compared = top->ranking.compared;
    struct amount change = row_change(row);
    bool noise = compared && is_within_noise(&change);
    double error = amount_error(&change);
    table_row(table, noise ? STYLE_DIM : STYLE_PLAIN);
    table_cell(table, "%s", noise ? NOISE_MARK : "");
    table_cell(table, "%s", (compared ? show_size_change : show_size)(change.bytes).text);
    table_cell(table, "%s", nearest_integer(error) != 0 ? show_size(error).text : "exact");
    table_cell(table, "%s",
               compared ? show_size(row->amount.bytes).text
                        : show_share(change.bytes, top->ranking.sum.bytes).text);
    table_cell(table, "%s%s", compared && nearest_integer(change.count) > 0 ? "+" : "",
               show_count(change.count).text);
    return noise;
}

static void add_thread(struct table *table, const struct top *top, const struct row *row)
{
    if (row->thread == NONE) {
        table_cell(table, "%s", top->options.by == RANK_BY_THREAD ? "unknown" : "");
        table_cell(table, "%s", "");
        return;
    }
    const struct thread *thread = &row->profile->threads.items[row->thread];
    table_cell(table, "%" PRIu64, thread->id);
    table_cell(table, "%s", thread->name);
}

/* A frame's name, and its file and line if they are known. */
static const char *describe_frame(struct profile *profile, uint32_t frame)
{
    if (frame == NONE)
        return NO_STACK;
    const char *name = frame_name(profile, frame), *place = frame_place(profile, frame);
    return place != NULL ? pool_format(&profile->pool, "%s (%s)", name, path_base(place)) : name;
}

static void add_callers(struct table *table, struct profile *profile, uint32_t index)
{
    const struct stack *stack = &profile->stacks.items[index];
    for (uint32_t at = stack_owner(profile, index) + 1; at < stack->depth; at++) {
        table_row(table, STYLE_DIM);
        for (size_t i = 0; i < FIGURE_COLUMNS; i++)
            table_cell(table, "%s", "");
        table_cell(table, "  %s", describe_frame(profile, stack->frames[at]));
    }
}

static bool add_row(struct table *table, const struct top *top, const struct row *row)
{
    bool noise = add_figures(table, top, row);
    table_cell(table, "%s", site_kind_name(row->kind));
    add_thread(table, top, row);
    struct group group = site_group(row->profile, row->site);
    table_cell(table, "%s%s", group.named ? group_label(row->profile, &group) : "",
               group.named && row->other_groups ? " and others" : "");
    uint32_t stack = row->profile->sites.items[row->site].stack;
    const char *owner = describe_frame(row->profile, stack_owner_frame(row->profile, stack));
    if (row->caller == NULL || top->options.by == RANK_BY_STACK)
        table_cell(table, "%s", owner);
    else
        table_cell(table, "%s under %s%s", owner, row->caller,
                   row->other_callers && top->options.by == RANK_BY_OWNER ? " and others" : "");
    if (top->options.by == RANK_BY_STACK)
        add_callers(table, row->profile, stack);
    return noise;
}

static bool add_rest(struct table *table, const struct top *top, size_t first, size_t end)
{
    struct row rest = {0};
    for (size_t i = first; i < end; i++) {
        amount_add(&rest.amount, &top->ranking.rows.items[i].amount);
        amount_add(&rest.base, &top->ranking.rows.items[i].base);
    }
    bool noise = add_figures(table, top, &rest);
    for (size_t i = 0; i < 4; i++) /* kind, thread, name and group */
        table_cell(table, "%s", "");
    table_cell(table, "(%s more; -n 0 shows all)", show_count((double)(end - first)).text);
    return noise;
}

static void print_heading(const struct top *top)
{
    const struct ranking *ranking = &top->ranking;
    const char *source = moment_label(top->profile), *what = "live";
    if (top->options.total || top->options.untracked)
        what = top->options.total ? "allocated in total" : "live and untracked";
    double mapped = 0;
    for (size_t i = 0; i < ranking->rows.count; i++)
        mapped +=
            ranking->rows.items[i].kind == SITE_MMAP ? ranking->rows.items[i].amount.bytes : 0;
    struct shown sum = show_size(ranking->sum.bytes);
    if (ranking->compared)
        print_line(STYLE_BOLD, "%s: %s %s, a change of %s since %s", source, sum.text, what,
                   show_size_change(ranking->sum.bytes - ranking->base_sum.bytes).text,
                   top->base_source);
    else if (mapped > 0)
        print_line(STYLE_BOLD, "%s: %s %s (%s heap, %s mapped)", source, sum.text, what,
                   show_size(ranking->sum.bytes - mapped).text, show_size(mapped).text);
    else
        print_line(STYLE_BOLD, "%s: %s %s", source, sum.text, what);
}

static void print_rows(struct top *top, size_t count)
{
    size_t shown = size_min(count, top->limit);
    ranking_put_growth_first(&top->ranking, shown);
    struct table *table = start_table(top);
    bool noise = false;
    for (size_t i = 0; i < shown; i++)
        noise |= add_row(table, top, &top->ranking.rows.items[i]);
    if (shown < count)
        noise |= add_rest(table, top, shown, count);
    table_finish(table);
    if (noise)
        print_line(STYLE_PLAIN, NOISE_MARK " marks a change that is within sampling noise.");
}

static const char *why_empty(const struct top *top)
{
    if (top->ranking.rows.count != 0)
        return "Nothing changed.";
    for (size_t i = 0; i < top->profile->sites.count; i++) {
        if (top->profile->sites.items[i].hidden)
            return "No stack passes the filters.";
    }
    return "No allocation was sampled.";
}

void top_print_table(struct top *top)
{
    print_heading(top);
    size_t count = top->ranking.rows.count;
    while (top->ranking.compared && count > 0 &&
           row_change(&top->ranking.rows.items[count - 1]).bytes == 0)
        count--;
    if (count != 0)
        print_rows(top, count);
    else
        print_line(STYLE_PLAIN, "%s", why_empty(top));
    print_caveats(top->profile);
}
