/* malloc_stats_print, as a page for people or as JSON. It prints from a snapshot of its own with no
 * lock held, so the callback may allocate. */
#include "alloc/api/ctl_snapshot.h"
#include "alloc/api/ctl_tree.h"
#include "alloc/options/options.h"
#include "tallymalloc.h"

#include <string.h>

#define PIECE_SIZE 1024

struct printer {
    struct text text;
    const char *letters;
    const struct heap_stats *stats;

    /* For JSON. */
    size_t hidden;            /* the length of the beginning of names that is not shown */
    char open[CTL_NAME_SIZE]; /* the branch whose objects are open, with its last dot */
    bool needs_comma;
};

static bool wants(const struct printer *printer, char part)
{
    return !strchr(printer->letters, part);
}

static bool wants_class(const struct printer *printer, size_t index)
{
    const struct class_stats *class = &printer->stats->classes[index];
    return (class->blocks.nmalloc > 0 || class->spans > 0) &&
           wants(printer, class->kind == KIND_SMALL ? 'b' : 'l');
}

/* Reads a name, unless it is one that statistics do not show. */
static bool read_shown(const struct printer *printer, struct ctl_call *call)
{
    const struct ctl_name *row = call->name;
    call->stats = printer->stats;
    return (row->flags & (CTL_PUBLIC | CTL_READ_ACTS)) == CTL_PUBLIC && row->type != CTL_TEXT &&
           row->read && row->read(call) == 0;
}

static void add_key(struct printer *printer, const char *key, size_t length)
{
    text_format(&printer->text, "%s\"%.*s\":", printer->needs_comma ? "," : "", (int)length, key);
    printer->needs_comma = true;
}

static void open_object(struct printer *printer, const char *key, size_t length)
{
    add_key(printer, key, length);
    text_add_char(&printer->text, '{');
    printer->needs_comma = false;
}

static void close_object(struct printer *printer)
{
    text_add_char(&printer->text, '}');
    printer->needs_comma = true;
}

/* Closes and opens objects until the branch of `name` is the open one. Returns the name's last
 * component. */
static const char *move_to_branch(struct printer *printer, const char *name)
{
    size_t shared = 0;
    for (size_t i = 0; printer->open[i] && printer->open[i] == name[i]; i++)
        shared = name[i] == '.' ? i + 1 : shared;
    for (const char *rest = printer->open + shared; *rest; rest++)
        if (*rest == '.')
            close_object(printer);
    const char *component = name + shared;
    for (const char *dot; (dot = strchr(component, '.')); component = dot + 1)
        open_object(printer, component, (size_t)(dot - component));
    memcpy(printer->open, name, (size_t)(component - name));
    printer->open[component - name] = '\0';
    return component;
}

static void add_json_leaf(void *context, const char *name, struct ctl_call *call)
{
    struct printer *printer = context;
    /* jemalloc has the arenas beside "stats", not inside it. */
    bool misplaced = printer->hidden == 0 && starts_with(name, "stats.arenas.");
    if (misplaced || (starts_with(name, "tally.class.") && !wants_class(printer, call->index)) ||
        !read_shown(printer, call))
        return;
    const char *key = move_to_branch(printer, name + printer->hidden);
    add_key(printer, key, strlen(key));
    if (call->name->type == CTL_STRING)
        text_add_json(&printer->text, call->string ? call->string : "");
    else
        ctl_add_value(&printer->text, call);
}

/* Adds `branch` under its own name, or if `key` is given under that. */
static void add_json_branch(struct printer *printer, const char *branch, const char *key)
{
    printer->hidden = key ? strlen(branch) + 1 : 0;
    if (key)
        open_object(printer, key, strlen(key));
    ctl_traverse(branch, add_json_leaf, printer);
    move_to_branch(printer, "");
    if (key)
        close_object(printer);
}

static void add_json_arena(struct printer *printer, unsigned index)
{
    char branch[CTL_NAME_SIZE];
    struct text text = text_fixed(branch, sizeof branch);
    text_format(&text, "stats.arenas.%u", index);
    add_json_branch(printer, branch,
                    index == MALLCTL_ARENAS_ALL ? "merged" : strrchr(branch, '.') + 1);
}

static const char *const setting_branches[] = {"version", "config", "opt", "arenas", "prof"};

/* The object "jemalloc" has the shape that jemalloc's readers expect. */
static void print_json(struct printer *printer)
{
    text_add_char(&printer->text, '{');
    open_object(printer, "jemalloc", strlen("jemalloc"));
    for (size_t i = 0; wants(printer, 'g') && i < COUNT_OF(setting_branches); i++)
        add_json_branch(printer, setting_branches[i], NULL);
    add_json_branch(printer, "stats", NULL);
    open_object(printer, "stats.arenas", strlen("stats.arenas"));
    if (wants(printer, 'm'))
        add_json_arena(printer, MALLCTL_ARENAS_ALL);
    for (unsigned i = 0; wants(printer, 'a') && i < printer->stats->arena_count; i++)
        add_json_arena(printer, i);
    close_object(printer);
    close_object(printer);
    add_json_branch(printer, "tally", "tally");
    text_add(&printer->text, "}\n");
}

static void add_line(void *context, const char *name, struct ctl_call *call)
{
    struct printer *printer = context;
    if (call->name->range || !read_shown(printer, call))
        return;
    text_format(&printer->text, "  %s: ", name);
    if (call->name->type == CTL_STRING)
        text_add_json(&printer->text, call->string ? call->string : "");
    else
        ctl_add_value(&printer->text, call);
    text_add_char(&printer->text, '\n');
}

static void print_kinds(struct text *text, const struct block_counts *kinds)
{
    static const char *const labels[] = {
        [KIND_SMALL] = "small:", [KIND_LARGE] = "large:", [KIND_HUGE] = "huge:"};
    static const char row[] = "%-8s %15lu %15lu %15lu\n";
    struct block_counts total = {0};
    text_format(text, "%-8s %15s %15s %15s\n", "", "allocated", "nmalloc", "ndalloc");
    for (size_t i = 0; i < KIND_COUNT; i++) {
        text_format(text, row, labels[i], kinds[i].live, kinds[i].nmalloc, kinds[i].ndmalloc);
        total.live += kinds[i].live;
        total.nmalloc += kinds[i].nmalloc;
        total.ndmalloc += kinds[i].ndmalloc;
    }
    text_format(text, row, "total:", total.live, total.nmalloc, total.ndmalloc);
}

static void print_classes(struct printer *printer)
{
    text_format(&printer->text,
                "Size classes, in bytes:\n%5s %8s %12s %10s %11s %11s %10s %7s %12s\n", "class",
                "size", "live", "cached", "slab_free", "slab_clean", "dirty", "spans", "nmalloc");
    for (unsigned i = 0; i < printer->stats->class_count; i++) {
        const struct class_stats *class = &printer->stats->classes[i];
        if (wants_class(printer, i))
            text_format(&printer->text, "%5u %8zu %12lu %10lu %11lu %11lu %10lu %7lu %12lu\n", i,
                        class->size, class->blocks.live, class->cached, class->slab_free,
                        class->slab_clean, class->dirty, class->spans, class->blocks.nmalloc);
    }
}

static void print_page(struct printer *printer)
{
    struct text *text = &printer->text;
    const struct heap_stats *stats = printer->stats;
    text_add(text, "___ Begin tallymalloc statistics ___\n");
    if (wants(printer, 'g')) {
        text_add(text, "Settings:\n");
        for (size_t i = 0; i < COUNT_OF(setting_branches); i++)
            ctl_traverse(setting_branches[i], add_line, printer);
    }
    text_format(text,
                "Allocated: %lu, active: %lu, metadata: %lu, resident: %lu, mapped: %lu, "
                "retained: %lu\nAccounting:\n",
                stats->live, stats_active(stats), stats->metadata, stats_resident(stats),
                stats_unretained(stats), stats->clean);
    ctl_traverse("tally", add_line, printer);
    if (wants(printer, 'm')) {
        text_add(text, "Merged arenas stats:\n");
        print_kinds(text, stats->kinds);
    }
    for (unsigned i = 0; wants(printer, 'a') && i < stats->arena_count; i++) {
        text_format(text, "arenas[%u]:\n", i);
        print_kinds(text, stats->arenas[i]);
    }
    if (wants(printer, 'b') || wants(printer, 'l'))
        print_classes(printer);
    text_add(text, "--- End tallymalloc statistics ---\n");
}

static void print(void *context, const struct heap_stats *stats)
{
    struct printer *printer = context;
    printer->stats = stats;
    if (strchr(printer->letters, 'J'))
        print_json(printer);
    else
        print_page(printer);
    text_flush(&printer->text);
}

EXPORT void malloc_stats_print(void (*write)(void *, const char *), void *opaque,
                               const char *letters)
{
    struct ctl_callback callback = {write, opaque};
    char buffer[PIECE_SIZE];
    struct printer printer = {.text =
                                  text_stream(buffer, sizeof buffer, ctl_callback_sink, &callback),
                              .letters = letters ? letters : ""};
    /* jemalloc's callers may count on this to refresh what mallctl reads. */
    ctl_rows();
    ctl_snapshot_refresh();
    ctl_snapshot_use_fresh(print, &printer);
}

void stats_print_at_exit(void)
{
    if (options.stats_print)
        malloc_stats_print(NULL, NULL, options.stats_print_opts);
}
