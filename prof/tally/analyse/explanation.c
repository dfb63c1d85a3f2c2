/* Makes an explanation from an audit if there is one, else from a point, else from the sites. */
#include "prof/tally/analyse/explanation.h"

#include "prof/tally/analyse/grouping.h"
#include "prof/tally/analyse/movers.h"
#include "prof/tally/base/units.h"
#include "prof/tally/model/audit.h"
#include "prof/tally/model/statistics.h"

#include <math.h>
#include <stdlib.h>

/* The share of RSS by which the rows may miss it before a caveat says why. */
#define MISS_SHARE 0.02
/* No honest figure is larger, and sums of a dozen such cannot overflow. */
#define FIGURE_MOST ((uint64_t)1 << 56)

const struct category_name category_names[CATEGORY_COUNT] = {
    [CATEGORY_HEAP_LIVE] = {"heap_live", "Live heap"},
    [CATEGORY_HEAP_FREE] = {"heap_free", "Free, not yet returned"},
    [CATEGORY_ALLOCATOR] = {"allocator", "Allocator's own tables"},
    [CATEGORY_MMAP] = {"mmap", "Direct mappings"},
    [CATEGORY_STACKS] = {"stacks", "Thread stacks"},
    [CATEGORY_FILES] = {"files", "Program and libraries"},
    [CATEGORY_UNEXPLAINED] = {"unexplained", "Unexplained"},
};

const char *category_title(enum category category, enum basis basis, int64_t resident)
{
    bool untouched = category == CATEGORY_UNEXPLAINED && basis == BASIS_COUNTERS && resident < 0;
    return untouched ? "Allocated, never touched" : category_names[category].title;
}

static int64_t bounded(uint64_t figure)
{
    return (int64_t)size_min(figure, FIGURE_MOST);
}

static int64_t bounded_sum(int64_t sum, int64_t more)
{
    return nearest_integer((double)sum + (double)more);
}

/* Fills in what follows from the heap's split and the other categories. */
static void close_sum(struct explanation *explanation)
{
    struct share *categories = explanation->categories;
    categories[CATEGORY_HEAP_LIVE].resident = explanation->heap.live;
    categories[CATEGORY_HEAP_FREE].resident = heap_split_free(&explanation->heap);
    explanation->purgeable = explanation->heap.dirty + explanation->heap.holes;
    categories[CATEGORY_UNEXPLAINED].resident = explanation->rss;
    for (size_t i = 0; i < CATEGORY_UNEXPLAINED; i++)
        categories[CATEGORY_UNEXPLAINED].resident -= categories[i].resident;
}

static int compare_splits(const void *left, const void *right)
{
    const struct heap_split *a = left, *b = right;
    if (heap_split_free(a) != heap_split_free(b))
        return heap_split_free(a) > heap_split_free(b) ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

static void take_classes(struct explanation *explanation, const struct audit *audit)
{
    struct heap_split *heap = &explanation->heap;
    for (size_t i = 0; i < audit->classes.count; i++) {
        const int64_t *fields = audit->classes.items[i].fields;
        struct heap_split split = {(uint64_t)fields[AUDIT_CLASS_SIZE], fields[AUDIT_CLASS_LIVE],
                                   fields[AUDIT_CLASS_CACHED],         fields[AUDIT_CLASS_DIRTY],
                                   fields[AUDIT_CLASS_HOLES],          fields[AUDIT_CLASS_GAPS]};
        *ARRAY_PUSH(explanation->classes) = split;
        heap->live += split.live;
        heap->cached += split.cached;
        heap->dirty += split.dirty;
        heap->holes += split.holes;
        heap->gaps += split.gaps;
    }
    sort_items(explanation->classes.items, explanation->classes.count, sizeof *heap,
               compare_splits);
}

/* Where only the page cache could be asked, the kernel's total of file pages is the better figure.
 * Returns the part of the program's own file mappings that fits in it. */
static double take_files(struct profile *profile, struct explanation *explanation)
{
    const struct audit *audit = profile->audit;
    struct share *files = &explanation->categories[CATEGORY_FILES];
    files->resident = audit->fields[AUDIT_FILES];
    if (audit->fields[AUDIT_FILES_EXACT])
        return 1;
    int64_t mapped = 0, total = audit->fields[AUDIT_RSS_FILES];
    for (size_t i = 0; i < audit->sites.count; i++) {
        const struct audited_site *site = &audit->sites.items[i];
        mapped += site->kind == AUDIT_KIND_FILE ? site->resident : 0;
    }
    files->resident = (total > mapped ? total - mapped : 0) + audit->fields[AUDIT_FILES_WRITABLE];
    if (mapped)
        profile_caveat(profile, "The process may not read its page tables, so some pages of its "
                                "libraries may be counted with the files that it maps.");
    return mapped > total ? (double)total / (double)mapped : 1;
}

static void take_audit(struct profile *profile, struct explanation *explanation, double *resident)
{
    const struct audit *audit = profile->audit;
    const int64_t *fields = audit->fields;
    explanation->rss = fields[AUDIT_RSS];
    explanation->swap = fields[AUDIT_SWAP];
    explanation->hugetlb = fields[AUDIT_HUGETLB];
    explanation->zeros_dropped = fields[AUDIT_ZEROS_DROPPED];
    explanation->threads = fields[AUDIT_THREADS];
    explanation->limit = fields[AUDIT_LIMIT];
    explanation->limit_source = (uint64_t)fields[AUDIT_LIMIT_SOURCE];
    explanation->unclaimed = fields[AUDIT_UNCLAIMED];
    explanation->categories[CATEGORY_ALLOCATOR].resident = fields[AUDIT_METADATA];
    explanation->categories[CATEGORY_STACKS] =
        (struct share){fields[AUDIT_STACKS], .requested = fields[AUDIT_STACKS_MAPPED]};
    take_classes(explanation, audit);
    double file_share = take_files(profile, explanation);
    for (size_t i = 0; i < audit->sites.count; i++) {
        const struct audited_site *site = &audit->sites.items[i];
        resident[site->site] +=
            (double)site->resident * (site->kind == AUDIT_KIND_FILE ? file_share : 1);
        explanation->rounding += site->rounding;
    }
}

static void take_resident(struct explanation *explanation, const uint64_t *figures)
{
    explanation->basis = BASIS_HISTORY;
    explanation->heap = (struct heap_split){.live = bounded(figures[FIGURE_RESIDENT_LIVE]),
                                            .cached = bounded(figures[FIGURE_RESIDENT_CACHED]),
                                            .dirty = bounded(figures[FIGURE_RESIDENT_DIRTY]),
                                            .holes = bounded(figures[FIGURE_RESIDENT_HOLES]),
                                            .gaps = bounded(figures[FIGURE_RESIDENT_GAPS])};
    struct share *categories = explanation->categories;
    categories[CATEGORY_ALLOCATOR].resident = bounded(figures[FIGURE_RESIDENT_METADATA]);
    categories[CATEGORY_MMAP].resident = bounded(figures[FIGURE_RESIDENT_MAPPINGS]);
    categories[CATEGORY_STACKS].resident = bounded(figures[FIGURE_RESIDENT_STACKS]);
    categories[CATEGORY_FILES].resident = bounded(figures[FIGURE_RESIDENT_FILES]);
}

static void take_counters(struct explanation *explanation, const uint64_t *figures)
{
    explanation->basis = BASIS_COUNTERS;
    uint64_t clean = size_min(figures[FIGURE_SLAB_CLEAN], figures[FIGURE_SLAB_FREE]);
    explanation->heap = (struct heap_split){.live = bounded(figures[FIGURE_LIVE]),
                                            .cached = bounded(figures[FIGURE_CACHED]),
                                            .dirty = bounded(figures[FIGURE_DIRTY]),
                                            .gaps = bounded(figures[FIGURE_SLAB_FREE] - clean)};
    explanation->categories[CATEGORY_ALLOCATOR].resident = bounded(figures[FIGURE_METADATA]);
    explanation->categories[CATEGORY_FILES].resident = bounded(figures[FIGURE_RSS_FILE]);
    explanation->categories[CATEGORY_MMAP].resident = bounded(figures[FIGURE_MAPPING_SITES]);
}

/* Every audit finds some of the allocator's own tables, which tells that there has been one. */
static void take_point(struct explanation *explanation, const uint64_t *figures)
{
    explanation->rss = bounded(figures[FIGURE_RSS]);
    explanation->swap = bounded(figures[FIGURE_SWAP]);
    explanation->hugetlb = bounded(figures[FIGURE_HUGETLB]);
    explanation->zeros_dropped = bounded(figures[FIGURE_ZEROS_DROPPED]);
    explanation->threads = bounded(figures[FIGURE_THREADS]);
    explanation->limit = bounded(figures[FIGURE_LIMIT]);
    explanation->limit_source = figures[FIGURE_LIMIT_SOURCE];
    if (figures[FIGURE_RESIDENT_METADATA])
        take_resident(explanation, figures);
    else
        take_counters(explanation, figures);
}

enum basis explain_point(const struct point_head *head, int64_t resident[CATEGORY_COUNT])
{
    struct explanation explanation = {.basis = BASIS_PROFILE};
    if (head->figures[FIGURE_RSS])
        take_point(&explanation, head->figures);
    close_sum(&explanation);
    for (size_t i = 0; i < CATEGORY_COUNT; i++)
        resident[i] = explanation.categories[i].resident;
    return explanation.basis;
}

/* The figures of the moment that the profile shows. RSS is 0 if they are not known. */
static struct point_head present_counters(const struct profile *profile)
{
    const struct timeline *timeline = profile->timeline;
    if (timeline)
        return timeline_shown(timeline)->head;
    struct point_head head = {0};
    if (!profile->statistics || !profile->statistics->has_states)
        return head;
    const struct byte_states *states = &profile->statistics->states;
    head.figures[FIGURE_RSS] = profile->process.rss;
    head.figures[FIGURE_LIVE] = states->live;
    head.figures[FIGURE_CACHED] = states->cached;
    head.figures[FIGURE_DIRTY] = states->dirty;
    head.figures[FIGURE_SLAB_FREE] = states->slab_free;
    head.figures[FIGURE_SLAB_CLEAN] = states->slab_clean;
    head.figures[FIGURE_METADATA] = states->metadata;
    return head;
}

/* The sites are listed a moment after the pages were counted, and only a few thousand keep their
 * untouched bytes. So the mappings, whose category is their sum, are scaled to the point's figure.
 */
static void take_sites(const struct profile *profile, const struct explanation *explanation,
                       double *resident)
{
    struct site_value *values = sites_at(profile, NULL);
    double mapped = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        resident[i] = site_value_resident(&values[i]);
        mapped += profile->sites.items[i].kind == SITE_MMAP ? resident[i] : 0;
    }
    free(values);
    if (explanation->basis != BASIS_HISTORY || mapped == 0)
        return;
    double scale = (double)explanation->categories[CATEGORY_MMAP].resident / mapped;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        if (site->kind == SITE_MMAP)
            resident[i] = fmin(resident[i] * scale, site->live.bytes);
    }
}

static void sum_groups(struct explanation *explanation)
{
    struct share sums[SITE_MMAP + 1] = {0};
    for (size_t i = 0; i < explanation->groups.count; i++) {
        const struct group *group = &explanation->groups.items[i];
        struct share *sum = &sums[group->kind];
        sum->resident = bounded_sum(sum->resident, group->share.resident);
        sum->requested = bounded_sum(sum->requested, group->share.requested);
        sum->change = bounded_sum(sum->change, group->share.change);
        sum->resident_change = bounded_sum(sum->resident_change, group->share.resident_change);
    }
    explanation->categories[CATEGORY_HEAP_LIVE] = sums[SITE_HEAP];
    explanation->categories[CATEGORY_MMAP] = sums[SITE_MMAP];
    explanation->unsampled =
        explanation->heap.live - explanation->rounding - sums[SITE_HEAP].resident;
}

/* Both moments are taken from the history, so that like is compared with like. */
static void take_changes(const struct profile *profile, struct explanation *explanation)
{
    static const enum category counted[] = {CATEGORY_HEAP_FREE, CATEGORY_ALLOCATOR, CATEGORY_FILES};
    if (!profile->timeline || !profile->timeline->base)
        return;
    const struct point_head *base = &profile->timeline->base->head;
    struct point_head present = present_counters(profile);
    if (!present.figures[FIGURE_RSS] || (!base->figures[FIGURE_RSS] && base->time_ms))
        return;
    int64_t now[CATEGORY_COUNT], then[CATEGORY_COUNT];
    explain_point(&present, now);
    explain_point(base, then);
    explanation->rss_change = explanation->rss - bounded(base->figures[FIGURE_RSS]);
    for (size_t i = 0; i < COUNT_OF(counted); i++) {
        struct share *share = &explanation->categories[counted[i]];
        share->change = share->resident_change = now[counted[i]] - then[counted[i]];
    }
}

static void remark_on_rest(struct profile *profile, const struct explanation *explanation)
{
    double notable = (double)explanation->rss * MISS_SHARE;
    double rest = (double)explanation->categories[CATEGORY_UNEXPLAINED].resident;
    if ((double)explanation->unclaimed > notable)
        profile_caveat(profile,
                       "%s lies in mappings that the library did not see being made: by a raw "
                       "system call, by sbrk, by another allocator, or with prof:false.",
                       show_size((double)explanation->unclaimed).text);
    if (-rest > notable)
        profile_caveat(profile, "The rows add up to more than RSS. Pages that were read and never "
                                "written count here and not there, as does memory that was "
                                "returned while it was being counted.");
}

void explanation_remark(struct profile *profile, const struct explanation *explanation)
{
    double rest = (double)explanation->categories[CATEGORY_UNEXPLAINED].resident;
    if (explanation->basis == BASIS_AUDIT)
        remark_on_rest(profile, explanation);
    else if (explanation->basis == BASIS_HISTORY &&
             fabs(rest) > MISS_SHARE * (double)explanation->rss)
        profile_caveat(
            profile, "The rows miss RSS. Either memory changed faster than its pages could be "
                     "counted, or some lies in mappings that the library did not see being made.");
    else if (explanation->basis == BASIS_COUNTERS)
        profile_caveat(profile,
                       "No pages were counted at this moment, so each row is the most that "
                       "could be resident. The last holds the threads' stacks, less all "
                       "that was allocated and never touched.");
    else if (explanation->basis == BASIS_PROFILE)
        profile_caveat(profile,
                       "%s does not say what was resident, so only requested bytes are "
                       "shown.",
                       profile->source);
}

const struct explanation *explain_profile(struct profile *profile)
{
    struct explanation *explanation = pool_allocate(&profile->pool, sizeof *explanation);
    explanation->has_base = profile->has_base;
    explanation->swap = bounded(profile->process.swap);
    double *resident = pool_allocate(&profile->pool, (profile->sites.count + 1) * sizeof *resident);
    explanation->site_resident = resident;
    struct point_head counters = present_counters(profile);
    bool looks_back = profile->timeline && profile->timeline->selected;
    if (profile->audit && profile->audit->is_whole && !looks_back) {
        explanation->basis = BASIS_AUDIT;
        take_audit(profile, explanation, resident);
    } else if (counters.figures[FIGURE_RSS]) {
        take_point(explanation, counters.figures);
        take_sites(profile, explanation, resident);
    } else {
        explanation->basis = BASIS_PROFILE;
    }
    group_sites(profile, resident, explanation);
    profile_own(profile, explanation->groups.items, free);
    profile_own(profile, explanation->classes.items, free);
    sum_groups(explanation);
    close_sum(explanation);
    take_changes(profile, explanation);
    /* Which free pages are locked is not known, so once any were refused nothing can be promised.
     */
    if (profile->statistics && profile->statistics->purge_failures)
        explanation->purgeable = 0;
    return explanation;
}
