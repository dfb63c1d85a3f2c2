/* The Massif format. A tree starts at the owners, as if every wrapper had been named with
 * --alloc-fn, and their callers are its branches. */
#include "prof/tally/base/escape.h"
#include "prof/tally/base/units.h"
#include "prof/tally/model/timeline.h"
#include "prof/tally/symbols/names.h"
#include "prof/tally/write/writers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Massif's own defaults for the number of snapshots, and for how many of them have a tree. */
#define SNAPSHOTS_MOST 100
#define DETAILED_EVERY 10
/* A tenth of ms_print's default threshold, so that its --threshold has something to show. */
#define THRESHOLD_SHARE 0.001
/* ms_print recurses once a level, and Perl warns of each tree that takes it to a hundred. */
#define DEPTH_MOST 64

/* The frames of one site that lie beyond a node of the tree, with its bytes. */
struct leaf {
    const uint32_t *frames;
    uint32_t depth;
    uint64_t bytes;
};

/* The leaves that pass through one frame. */
struct branch {
    struct leaf *leaves;
    size_t count;
    uint32_t frame;
    uint64_t bytes;
    unsigned level;
    size_t places; /* if not 0, it stands for so many branches below the threshold */
};

typedef ARRAY(struct branch) branches;

struct massif {
    struct profile *profile;
    const struct write_options *options;
    FILE *out;
    unsigned snapshots;
};

static uint32_t next_frame(const struct leaf *leaf)
{
    return leaf->depth ? leaf->frames[0] : NONE;
}

static int compare_leaves(const void *left, const void *right)
{
    uint32_t a = next_frame(left), b = next_frame(right);
    return (a > b) - (a < b);
}

static int compare_branches(const void *left, const void *right)
{
    const struct branch *a = left, *b = right;
    if (!a->places != !b->places)
        return a->places ? -1 : 1;
    return a->bytes != b->bytes ? (a->bytes > b->bytes ? 1 : -1)
                                : (a->frame < b->frame) - (a->frame > b->frame);
}

/* Pushes the node's children, the largest last, and returns their number. */
static size_t push_children(const struct branch *node, uint64_t threshold, branches *pending)
{
    size_t before = pending->count;
    struct branch small = {.level = node->level + 1};
    sort_items(node->leaves, node->count, sizeof *node->leaves, compare_leaves);
    for (size_t i = 0; i < node->count && node->leaves[i].depth;) {
        struct branch child = {&node->leaves[i], 0, next_frame(&node->leaves[i]), 0,
                               small.level,      0};
        for (; i < node->count && next_frame(&node->leaves[i]) == child.frame; i++) {
            child.bytes += node->leaves[i].bytes;
            child.count++;
            node->leaves[i].frames++;
            node->leaves[i].depth--;
        }
        if (child.bytes >= threshold) {
            *ARRAY_PUSH(*pending) = child;
        } else {
            small.bytes += child.bytes;
            small.places++;
        }
    }
    if (small.places)
        *ARRAY_PUSH(*pending) = small;
    sort_items(pending->items + before, pending->count - before, sizeof small, compare_branches);
    return pending->count - before;
}

static void write_label(const struct massif *massif, const struct branch *node)
{
    FILE *out = massif->out;
    if (node->level == 0) {
        fputs("(heap allocation functions) malloc/new/new[], --alloc-fns, etc.\n", out);
        return;
    }
    if (node->places) {
        fprintf(out, "in %zu %s below massif's threshold (%.2f%%)\n", node->places,
                node->places == 1 ? "place," : "places, all", THRESHOLD_SHARE * 100);
        return;
    }
    const struct frame *frame = &massif->profile->frames.items[node->frame];
    fprintf(out, "0x%" PRIX64 ": ", frame->address);
    escape_write(out, ESCAPE_MASSIF, frame_name(massif->profile, node->frame));
    if (frame->file) {
        fputs(" (", out);
        escape_write(out, ESCAPE_MASSIF, frame->file);
        fprintf(out, ":%" PRIu32 ")", frame->line);
    } else if (frame->module != NONE) {
        fputs(" (in ", out);
        escape_write(out, ESCAPE_MASSIF, massif->profile->modules.items[frame->module].path);
        fputc(')', out);
    }
    fputc('\n', out);
}

static void write_tree(const struct massif *massif, struct branch root)
{
    uint64_t threshold = (uint64_t)((double)root.bytes * THRESHOLD_SHARE);
    branches pending = {0};
    *ARRAY_PUSH(pending) = root;
    while (pending.count) {
        struct branch node = pending.items[--pending.count];
        size_t children = node.level < DEPTH_MOST ? push_children(&node, threshold, &pending) : 0;
        fprintf(massif->out, "%*sn%zu: %" PRIu64 " ", (int)node.level, "", children, node.bytes);
        write_label(massif, &node);
    }
    free(pending.items);
}

/* `tree` is "empty", "detailed" or "peak". */
static void write_snapshot(struct massif *massif, uint64_t time_ms, const struct site_value *values,
                           const char *tree)
{
    struct profile *profile = massif->profile;
    bool has_tree = strcmp(tree, "empty") != 0;
    struct branch root = {.leaves = allocate(profile->sites.count + 1, sizeof *root.leaves)};
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        if (!values[i].bytes || site->hidden ||
            (massif->options->heap_only && site->kind != SITE_HEAP))
            continue;
        root.bytes += values[i].bytes;
        const struct stack *stack = &profile->stacks.items[site->stack];
        uint32_t owner = has_tree ? stack_owner(profile, site->stack) : NONE;
        if (owner != NONE)
            root.leaves[root.count++] =
                (struct leaf){stack->frames + owner, stack->depth - owner, values[i].bytes};
    }
    fprintf(massif->out,
            "#-----------\nsnapshot=%u\n#-----------\ntime=%" PRIu64 "\nmem_heap_B=%" PRIu64
            "\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=%s\n",
            massif->snapshots++, time_ms, root.bytes, tree);
    if (has_tree)
        write_tree(massif, root);
    free(root.leaves);
}

static void write_peak(struct massif *massif)
{
    const struct timeline_point *peak = &massif->profile->timeline->peak;
    struct site_value *values = timeline_values_at(massif->profile, peak);
    write_snapshot(massif, peak->head.time_ms, values, "peak");
    free(values);
}

static void write_history(struct massif *massif)
{
    const struct timeline *timeline = massif->profile->timeline;
    const struct timeline_point *first = timeline->base ? timeline->base : timeline->points.items;
    const struct timeline_point *last = timeline_shown(timeline);
    uint64_t start = size_min(first->head.time_ms, last->head.time_ms);
    uint64_t end = size_max(first->head.time_ms, last->head.time_ms);
    uint64_t peak_ms = timeline->peak.head.time_ms, due = start;
    bool peak_is_due = timeline->has_peak && peak_ms >= start && peak_ms <= end;

    struct site_value *values = timeline_values(massif->profile);
    for (size_t i = 0; i < timeline->points.count; i++) {
        const struct timeline_point *point = &timeline->points.items[i];
        uint64_t time = point->head.time_ms;
        timeline_apply(timeline, point, values);
        if (peak_is_due && i > 0 && time >= peak_ms) {
            write_peak(massif);
            peak_is_due = false;
        }
        if (point != last && (time < due || time > end))
            continue;
        bool is_detailed = point == last || (massif->snapshots + 1) % DETAILED_EVERY == 0;
        write_snapshot(massif, time, values, is_detailed ? "detailed" : "empty");
        due = time + (end - start) / (SNAPSHOTS_MOST - 3) + 1;
    }
    if (peak_is_due)
        write_peak(massif);
    free(values);
}

static void write_only_moment(struct massif *massif)
{
    const struct profile *profile = massif->profile;
    struct site_value *values = timeline_values(profile);
    for (size_t i = 0; i < profile->sites.count; i++)
        values[i].bytes = (uint64_t)nearest_integer(profile->sites.items[i].live.bytes);
    write_snapshot(massif, 0, values, "peak");
    free(values);
}

bool write_massif(struct profile *profile, const struct write_options *options, FILE *out,
                  struct failure *failure)
{
    if (options->total)
        return fail(failure, "Massif's format holds live memory only: leave out --total.");
    fputs("desc: sampled by tallymalloc\ncmd: ", out);
    escape_write(out, ESCAPE_MASSIF,
                 profile->process.name && *profile->process.name ? profile->process.name
                                                                 : profile->source);
    fputs("\ntime_unit: ms\n", out);
    struct massif massif = {profile, options, out, 0};
    (profile->timeline ? write_history : write_only_moment)(&massif);
    return true;
}
