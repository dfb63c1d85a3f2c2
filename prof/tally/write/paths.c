/* What the writers share: which sites and frames to write, and paths of names. */
#include "prof/tally/write/paths.h"

#include "prof/tally/base/units.h"
#include "prof/tally/symbols/names.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Light enough for black text, and distinct in the common kinds of colour blindness. */
const struct shade_style shade_styles[SHADE_COUNT] = {
    [SHADE_HEAP] = {"#f5c16c", "heap"},
    [SHADE_MAPPED] = {"#8fc6ee", "mappings"},
    [SHADE_UNTRACKED] = {"#e08fb8", "not tracked by the program"},
    [SHADE_WRAPPER] = {"#dcdcdc", "wrappers"},
};

enum shade shade_of(const struct weight *weight, bool wrapper)
{
    if (wrapper)
        return SHADE_WRAPPER;
    if (2 * weight->untracked > weight->bytes)
        return SHADE_UNTRACKED;
    return 2 * weight->mapped > weight->bytes ? SHADE_MAPPED : SHADE_HEAP;
}

static bool is_wanted(const struct site *site, const struct write_options *options)
{
    return !site->hidden && (site->kind == SITE_HEAP || !options->heap_only);
}

bool site_is_written(const struct site *site, const struct write_options *options)
{
    return is_wanted(site, options) && (site->live.bytes > 0 || site->live.count > 0 ||
                                        site->total.bytes > 0 || site->total.count > 0);
}

struct stack site_frames(struct profile *profile, const struct site *site,
                         const struct write_options *options)
{
    struct stack stack = profile->stacks.items[site->stack];
    for (; stack.depth > 1; stack.frames++, stack.depth--) {
        const struct function *function = frame_function(profile, stack.frames[0]);
        if (!(options->no_wrappers ? function->wrapper : function->in_allocator))
            break;
    }
    return stack;
}

const char *picture_title(struct profile *profile, const struct write_options *options,
                          double bytes)
{
    return pool_format(&profile->pool, "%s: %s %s", profile->source, show_size(bytes).text,
                       options->total ? "allocated in total" : "live");
}

void weight_add(struct weight *sum, const struct weight *more)
{
    sum->bytes += more->bytes;
    sum->mapped += more->mapped;
    sum->untracked += more->untracked;
}

struct gathering {
    struct paths *paths;
    struct profile *profile;
    struct hash names;
    uint32_t *frame_labels; /* one more than the label, or 0 */
};

static uint32_t name_label(struct gathering *gathering, const char *name, bool wrapper)
{
    struct paths *paths = gathering->paths;
    uint32_t label = hash_intern(&gathering->names, name, strlen(name), paths->labels.count);
    if (label == paths->labels.count)
        *ARRAY_PUSH(paths->labels) = (struct label){name, wrapper};
    return label;
}

static uint32_t frame_label(struct gathering *gathering, uint32_t frame)
{
    if (gathering->frame_labels[frame] == 0) {
        bool wrapper = frame_function(gathering->profile, frame)->wrapper;
        gathering->frame_labels[frame] =
            name_label(gathering, frame_name(gathering->profile, frame), wrapper) + 1;
    }
    return gathering->frame_labels[frame] - 1;
}

static void add_path(struct gathering *gathering, struct stack stack, const struct weight *weight)
{
    struct paths *paths = gathering->paths;
    uint32_t labels[PROFILE_DEPTH_LIMIT], depth = 0, index = (uint32_t)paths->paths.count;
    for (size_t at = size_min(stack.depth, PROFILE_DEPTH_LIMIT); at-- > 0;)
        labels[depth++] = frame_label(gathering, stack.frames[at]);
    if (depth == 0)
        labels[depth++] = name_label(gathering, NO_STACK, false);
    const uint32_t *kept = hash_intern_key(&paths->keys, labels, depth * sizeof *labels, &index);
    if (index == paths->paths.count)
        *ARRAY_PUSH(paths->paths) = (struct path){.labels = kept, .depth = depth};
    weight_add(&paths->paths.items[index].weight, weight);
    weight_add(&paths->sum, weight);
}

static int compare_paths(const void *left, const void *right, void *context)
{
    const struct path *a = left, *b = right;
    const struct label *labels = context;
    for (uint32_t at = 0; at < a->depth && at < b->depth; at++) {
        if (a->labels[at] != b->labels[at])
            return strcmp(labels[a->labels[at]].name, labels[b->labels[at]].name);
    }
    return (a->depth > b->depth) - (a->depth < b->depth);
}

void paths_gather(struct paths *paths, struct profile *profile, const struct write_options *options)
{
    *paths = (struct paths){0};
    struct gathering gathering = {.paths = paths, .profile = profile};
    gathering.frame_labels = allocate(profile->frames.count, sizeof *gathering.frame_labels);
    double *untracked = allocate(profile->sites.count, sizeof *untracked);
    for (size_t i = 0; i < profile->parts.count && !options->total; i++) {
        const struct part *part = &profile->parts.items[i];
        untracked[part->site] += part->tracking == TRACKING_UNTRACKED ? part->live.bytes : 0;
    }
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        double bytes = round(options->total ? site->total.bytes : site->live.bytes);
        struct weight weight = {bytes, site->kind == SITE_MMAP ? bytes : 0, untracked[i]};
        if (bytes > 0 && is_wanted(site, options))
            add_path(&gathering, site_frames(profile, site, options), &weight);
    }
    if (paths->paths.count > 1)
        qsort_r(paths->paths.items, paths->paths.count, sizeof(struct path), compare_paths,
                paths->labels.items);
    free(untracked);
    free(gathering.frame_labels);
    hash_release(&gathering.names);
}

void paths_release(struct paths *paths)
{
    free(paths->labels.items);
    free(paths->paths.items);
    hash_release(&paths->keys);
}
