/* `tally watch`: what is happening now. This file has the loop and the keys. */
#include "prof/tally/base/times.h"
#include "prof/tally/base/units.h"
#include "prof/tally/cli/base/command.h"
#include "prof/tally/cli/base/screen.h"
#include "prof/tally/cli/base/terminal.h"
#include "prof/tally/cli/watch/watch_print.h"
#include "prof/tally/read/follow.h"

#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_INTERVAL_MS 2000
#define LEAST_INTERVAL_MS 100
#define MOST_INTERVAL_MS (3600 * 1000)
/* Of each table, where there is no screen to fill. */
#define PLAIN_ROWS 10

enum order {
    BY_SIZE,
    BY_GROWTH,
    BY_NAME
};
static const char *const order_names[] = {"size", "growth", "name", NULL};

struct watch {
    struct follower follower;
    struct name_options names;
    struct watch_frame frame; /* the last that could be taken; it has no profile before the first */
    bool is_stale;            /* the latest attempt failed */
    struct failure failure;   /* and why */
    unsigned order;

    /* The chosen row is remembered by what it stands for, since rows change places. */
    uint64_t chosen_session;
    char *chosen_part;
    bool shows_stacks;
    size_t first_stack, stack_count;

    bool shows_statements; /* and not the parts and the sessions */
    size_t chosen_statement;
};

static int by_size(const void *left, const void *right)
{
    const struct watch_row *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? 1 : -1;
    return a->session != b->session ? (a->session > b->session ? 1 : -1) : strcmp(a->name, b->name);
}

static int by_growth(const void *left, const void *right)
{
    const struct watch_row *a = left, *b = right;
    double first = isnan(a->change) ? 0 : a->change, second = isnan(b->change) ? 0 : b->change;
    return first != second ? (first < second ? 1 : -1) : by_size(a, b);
}

static int by_name(const void *left, const void *right)
{
    int order =
        strcasecmp(((const struct watch_row *)left)->name, ((const struct watch_row *)right)->name);
    return order ? order : by_size(left, right);
}

static void sort_rows(struct watch *watch)
{
    static int (*const compare[])(const void *, const void *) = {by_size, by_growth, by_name};
    watch_rows *lists[] = {&watch->frame.parts, &watch->frame.sessions};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        sort_items(lists[i]->items, lists[i]->count, sizeof(struct watch_row),
                   compare[watch->order]);
}

static void refresh(struct watch *watch)
{
    struct target target;
    struct watch_frame next = {0};
    watch->is_stale = follower_find(&watch->follower, &target, &watch->failure) != LOOKUP_FOUND ||
                      !watch_frame_take(&next, &target, &watch->names, &watch->failure);
    if (watch->is_stale) {
        watch_frame_release(&next);
        return;
    }
    /* A new server gives the same ids to other sessions. */
    if (watch->frame.profile && watch->frame.profile->process.pid != target.pid)
        watch->chosen_session = 0;
    watch_frame_release(&watch->frame);
    watch->frame = next;
    sort_rows(watch);
}

/* The parts and then the sessions, as one list. NULL past its end. */
static const struct watch_row *row_at(const struct watch_frame *frame, size_t index)
{
    if (index < frame->parts.count)
        return &frame->parts.items[index];
    index -= frame->parts.count;
    return index < frame->sessions.count ? &frame->sessions.items[index] : NULL;
}

/* SIZE_MAX if no row is chosen, or it has gone. */
static size_t chosen_index(const struct watch *watch)
{
    const struct watch_row *row;
    for (size_t i = 0; (row = row_at(&watch->frame, i)); i++) {
        if (row->session ? row->session == watch->chosen_session
                         : watch->chosen_part && strcmp(row->name, watch->chosen_part) == 0)
            return i;
    }
    return SIZE_MAX;
}

static void choose(struct watch *watch, size_t index)
{
    const struct watch_row *row = row_at(&watch->frame, index);
    if (!row)
        return;
    free(watch->chosen_part);
    watch->chosen_part = row->session ? NULL : string_copy(row->name);
    watch->chosen_session = row->session;
}

static void move(struct watch *watch, bool down)
{
    size_t index = chosen_index(watch);
    size_t *statement = &watch->chosen_statement;
    if (!watch->shows_stacks && watch->shows_statements)
        *statement = down ? *statement + 1 : *statement - (*statement > 0);
    else if (!watch->shows_stacks)
        choose(watch, index == SIZE_MAX ? 0 : down ? index + 1 : index - 1);
    else if (down && watch->first_stack + 1 < watch->stack_count)
        watch->first_stack++;
    else if (!down && watch->first_stack)
        watch->first_stack--;
}

static void take_key(struct watch *watch, int key)
{
    size_t parts = watch->frame.parts.count, index = chosen_index(watch);
    if (key == SCREEN_UP || key == 'k' || key == SCREEN_DOWN || key == 'j') {
        move(watch, key == SCREEN_DOWN || key == 'j');
    } else if (key == 'l' || (key == SCREEN_ESCAPE && !watch->shows_stacks)) {
        watch->shows_statements = !watch->shows_statements && key == 'l';
        watch->shows_stacks = false;
    } else if (key == '\t') {
        choose(watch, index == SIZE_MAX || index < parts ? parts : 0);
    } else if (key == '\n' || key == '\r' || key == SCREEN_ESCAPE) {
        if (index == SIZE_MAX && key != SCREEN_ESCAPE)
            choose(watch, 0);
        watch->shows_stacks = !watch->shows_stacks && key != SCREEN_ESCAPE;
        watch->first_stack = 0;
    }
    for (unsigned order = 0; order_names[order]; order++) {
        if (key == order_names[order][0])
            watch->order = order;
    }
    sort_rows(watch);
}

static void draw_statements(struct watch *watch)
{
    const struct statement_rows *rows = &watch->frame.statements;
    watch->chosen_statement = size_min(watch->chosen_statement, rows->count - (rows->count > 0));
    watch->shows_stacks &= rows->count > 0;
    watch_print_headline(&watch->frame);
    if (watch->shows_stacks)
        watch->stack_count = watch_print_statement_stacks(
            &watch->frame, &rows->items[watch->chosen_statement], watch->first_stack);
    else
        watch_print_statements(&watch->frame, watch->chosen_statement, SIZE_MAX);
}

/* After a kill, the last frame stays on the screen: it is the evidence. */
static void draw(struct watch *watch)
{
    screen_begin();
    if (watch->is_stale)
        print_line(STYLE_BAD, "%s Waiting for it.", watch->failure.text);
    if (watch->frame.profile && watch->shows_statements) {
        draw_statements(watch);
    } else if (watch->frame.profile) {
        const struct watch_row *chosen = row_at(&watch->frame, chosen_index(watch));
        watch->shows_stacks &= chosen != NULL;
        watch_print_headline(&watch->frame);
        if (watch->shows_stacks)
            watch->stack_count = watch_print_stacks(&watch->frame, chosen, watch->first_stack);
        else
            watch_print_tables(&watch->frame, chosen, SIZE_MAX);
    }
    if (watch->shows_stacks)
        print_line(STYLE_DIM, "arrows scroll, Esc back, q quit");
    else if (watch->shows_statements)
        print_line(STYLE_DIM, "arrows; Enter stacks; Esc back; q quit");
    else
        print_line(STYLE_DIM,
                   "by %s (s size, g growth, n name); Tab; Enter stacks; l statements; q quit",
                   order_names[watch->order]);
    screen_end();
}

static int until(int64_t time_ms)
{
    int64_t now = steady_ms();
    return time_ms > now ? (int)(time_ms - now) : 0;
}

static void run_screen(struct watch *watch, int64_t interval_ms, uint64_t frames)
{
    int64_t next_ms = steady_ms() + interval_ms;
    for (int key = 0; key != 'q' && key != SCREEN_CLOSED;) {
        draw(watch);
        key = screen_wait(until(next_ms));
        take_key(watch, key);
        if (until(next_ms))
            continue;
        if (--frames == 0)
            return;
        refresh(watch);
        next_ms = steady_ms() + interval_ms;
    }
}

static void run_plain(struct watch *watch, int interval_ms, uint64_t frames)
{
    for (;;) {
        if (watch->is_stale) {
            print_line(STYLE_PLAIN, "%s Waiting for it.", watch->failure.text);
        } else if (watch->shows_statements) {
            watch_print_headline(&watch->frame);
            watch_print_statements(&watch->frame, SIZE_MAX, PLAIN_ROWS);
        } else {
            watch_print_headline(&watch->frame);
            watch_print_tables(&watch->frame, NULL, PLAIN_ROWS);
        }
        if (--frames == 0 || puts("") < 0 || fflush(stdout) != 0)
            return;
        poll(NULL, 0, interval_ms);
        refresh(watch);
    }
}

static bool parse_interval(const char *text, int64_t *interval_ms)
{
    struct typed_time time;
    if (!time_parse(text, 0, 0, &time) || time.kind != TIME_BEFORE_END)
        return false;
    *interval_ms = time.ms;
    return time.ms >= LEAST_INTERVAL_MS && time.ms <= MOST_INTERVAL_MS;
}

static int run(const struct arguments *arguments)
{
    struct watch watch = {
        .follower.word = arguments->operands.items[0],
        .names = {.wrappers = flag_values(arguments, "wrapper"),
                  .debug_folders = flag_values(arguments, "debug-dir")},
        .shows_statements = flag_given(arguments, "statements"),
    };
    uint64_t frames = UINT64_MAX;
    int64_t interval_ms = USUAL_INTERVAL_MS;
    if (!flag_number(arguments, "frames", 1, UINT32_MAX, &frames) ||
        !flag_choice(arguments, "sort", order_names, &watch.order))
        return STATUS_USAGE;
    const char *interval = flag_value(arguments, "interval");
    if (interval && !parse_interval(interval, &interval_ms))
        return report_usage(arguments, "--interval takes a time from 100ms to 1h, not '%s'.",
                            interval);
    refresh(&watch);
    int status = watch.is_stale ? report_failure(&watch.failure) : STATUS_OK;
    if (status == STATUS_OK && screen_open()) {
        run_screen(&watch, interval_ms, frames);
        screen_close();
    } else if (status == STATUS_OK) {
        run_plain(&watch, (int)interval_ms, frames);
    }
    watch_frame_release(&watch.frame);
    follower_release(&watch.follower);
    free(watch.chosen_part);
    return status;
}

const struct command watch_command = {
    .name = "watch",
    .usage = "TARGET [OPTIONS]",
    .summary = "Show the headroom, the parts and the sessions, live",
    .description = "Shows one screen that keeps itself up to date, and follows the process across\n"
                   "restarts. Keys: s, g and n sort by size, growth and name; the arrows and Tab\n"
                   "choose a row; Enter opens its stacks, and Esc goes back; l shows the large\n"
                   "statements; q quits. In a pipe it prints plain frames, one after the other.\n",
    .examples = "tally watch mysqld\n"
                "tally watch mysqld --interval 10s --sort growth >> watch.log\n",
    .flags =
        (const struct flag[]){
            {"interval", 0, "TIME", "between frames, such as 500ms or 1m (default 2s)"},
            {"frames", 0, "N", "end after this many"},
            {"sort", 0, "ORDER", "by size (the default), growth or name"},
            {"statements", 0, NULL, "start with the large statements"},
            {"wrapper", 0, "PATTERN", "also look past functions like this, such as 'pool_*'"},
            {"debug-dir", 0, "FOLDER", "look for debug files here too"},
            {0}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
