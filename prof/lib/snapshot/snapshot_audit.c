/* Mappings come first, because they take longest and change least. The kernel's own figure is read
 * straight after the heap, which changes most. No locks of its own. */
#include "prof/lib/snapshot/snapshot_audit.h"

#include "alloc/heap/allocate.h"
#include "alloc/pages/metadata.h"
#include "alloc/stats/residency.h"
#include "prof/format/audit_fields.h"
#include "prof/lib/history/figures.h"
#include "prof/lib/mappings/mappings.h"
#include "prof/lib/pages/zero_marks.h"
#include "prof/lib/pages/zeros.h"
#include "prof/lib/snapshot/address_space.h"

/* The history keeps a run of heap blocks only if this much of it is untouched. */
#define UNTOUCHED_LEAST (64.0 * KIB)

struct auditor {
    /* The result goes to one of these; the other is NULL. */
    struct format_writer *writer;
    struct page_count *count;

    struct point_head head;
    struct address_space space;
    uint64_t mapped[AUDIT_KIND_FILE + 1]; /* resident in the program's mappings, by kind */
    struct page_table table;
    struct ranges mappings;
    struct heap_audit *heap;
    uint64_t zeros_dropped;
    /* By small class: the bytes that its samples stand for, and then see `calibrate`. */
    struct {
        double usable, resident, correction;
    } classes[SMALL_CLASS_COUNT];
    /* A walk tends to meet a stack's blocks one after another, and each such run is one record. */
    struct {
        uint64_t stack;
        enum audit_site_kind kind;
        double requested, resident, rounding;
    } run;
};

static uint64_t whole_bytes(double bytes)
{
    return bytes < 0x1p62 ? (uint64_t)(bytes + 0.5) : (uint64_t)1 << 62;
}

static void end_run(struct auditor *auditor)
{
    const uint64_t fields[AUDIT_SITE_FIELD_COUNT] = {
        [AUDIT_SITE_STACK] = auditor->run.stack,
        [AUDIT_SITE_KIND] = auditor->run.kind,
        [AUDIT_SITE_RESIDENT] = whole_bytes(auditor->run.resident),
        [AUDIT_SITE_ROUNDING] = whole_bytes(auditor->run.rounding)};
    bool is_mapping = auditor->run.kind != AUDIT_KIND_HEAP;
    double untouched = auditor->run.requested - auditor->run.resident;
    if (auditor->writer && (fields[AUDIT_SITE_RESIDENT] || fields[AUDIT_SITE_ROUNDING]))
        format_write_numbers(auditor->writer, FORMAT_AUDIT_SITE, fields, COUNT_OF(fields));
    if (auditor->count && untouched >= (is_mapping ? 1 : UNTOUCHED_LEAST))
        page_count_add(auditor->count, SITE_KEY(auditor->run.stack, is_mapping),
                       whole_bytes(untouched));
    auditor->mapped[auditor->run.kind] += fields[AUDIT_SITE_RESIDENT];
    auditor->run.requested = auditor->run.resident = auditor->run.rounding = 0;
}

static void join_run(struct auditor *auditor, uint64_t stack, enum audit_site_kind kind)
{
    if (auditor->run.stack != stack || auditor->run.kind != kind)
        end_run(auditor);
    auditor->run.stack = stack;
    auditor->run.kind = kind;
}

/* Pages of hugetlbfs are no part of RSS. */
static bool measure_mapping(const struct mapping *mapping, void *context)
{
    struct auditor *auditor = context;
    struct range range = {mapping->start, mapping->start + mapping->size};
    if (!(mapping->flags & MAPPED_ACCESSIBLE))
        return true;
    ranges_add(&auditor->mappings, range.start, range.end);
    bool has_file = mapping->flags & (MAPPED_FILE | MAPPED_SHARED);
    join_run(auditor, stack_trace(mapping->stack).id,
             has_file ? AUDIT_KIND_FILE : AUDIT_KIND_ANONYMOUS);
    auditor->run.requested += (double)mapping->size;
    if ((mapping->flags & MAPPED_HUGETLB) || mapping->size > ADDRESS_SPACE_RANGE_MOST)
        return true;
    auditor->run.resident +=
        (double)(has_file ? page_table_resident(&auditor->table, range)
                          : residency_measure(range.start, mapping->size, NULL));
    return !auditor->writer || !auditor->writer->failed;
}

static unsigned small_class_of(size_t size)
{
    return size <= SMALL_MAX ? class_of_small(size) : 0;
}

static bool add_to_class(const struct sample_view *view, void *context)
{
    struct auditor *auditor = context;
    unsigned class = small_class_of(view->facts.size);
    size_t resident = audit_resident(auditor->heap, view->facts.block, class_size(class));
    auditor->classes[class].usable += view->facts.weight * (double)class_size(class);
    auditor->classes[class].resident += view->facts.weight * (double)resident;
    return true;
}

/* A small sample has a pattern at its end, so more of it is resident than of the blocks that it
 * stands for: of a 20 KiB block with one page in use, twice as much. The true share of each class
 * is known, and its samples are scaled down to that. */
static bool calibrate(struct auditor *auditor, const struct heap_stats *stats)
{
    bool whole = samples_walk(add_to_class, auditor);
    for (unsigned class = 0; class < SMALL_CLASS_COUNT; class ++) {
        double truth = (double)auditor->heap->classes[class].live * auditor->classes[class].usable;
        double seen = (double)stats->classes[class].blocks.live * auditor->classes[class].resident;
        bool has_pages = class_size(class) > os_page_size;
        auditor->classes[class].correction = has_pages && truth < seen ? truth / seen : 1;
    }
    return whole;
}

static bool measure_sample(const struct sample_view *view, void *context)
{
    struct auditor *auditor = context;
    const char *block = view->facts.block;
    size_t size = view->facts.size, added = usable_size_for(size, 0) - size;
    join_run(auditor, view->stack_id, AUDIT_KIND_HEAP);
    auditor->run.requested += view->facts.weight * (double)size;
    double weight = view->facts.weight * auditor->classes[small_class_of(size)].correction;
    auditor->run.resident += weight * (double)audit_resident(auditor->heap, block, size);
    auditor->run.rounding += weight * (double)audit_resident(auditor->heap, block + size, added);
    return !auditor->writer || !auditor->writer->failed;
}

static void write_classes(const struct auditor *auditor)
{
    for (unsigned class = 0; class < CLASS_COUNT; class ++) {
        const struct audit_class *row = &auditor->heap->classes[class];
        const uint64_t fields[AUDIT_CLASS_FIELD_COUNT] = {[AUDIT_CLASS_SIZE] =
                                                              class ? class_size(class) : 0,
                                                          [AUDIT_CLASS_LIVE] = row->live,
                                                          [AUDIT_CLASS_CACHED] = row->cached,
                                                          [AUDIT_CLASS_DIRTY] = row->dirty,
                                                          [AUDIT_CLASS_HOLES] = row->holes,
                                                          [AUDIT_CLASS_GAPS] = row->gaps};
        if (row->live || row->cached || row->dirty || row->holes || row->gaps)
            format_write_numbers(auditor->writer, FORMAT_AUDIT_CLASS, fields, COUNT_OF(fields));
    }
}

static void write_totals(const struct auditor *auditor)
{
    const uint64_t *figures = auditor->head.figures;
    const struct address_space *space = &auditor->space;
    const uint64_t fields[AUDIT_FIELD_COUNT] = {
        [AUDIT_RSS] = figures[FIGURE_RSS],
        [AUDIT_RSS_FILES] = figures[FIGURE_RSS_FILE] + figures[FIGURE_RSS_SHMEM],
        [AUDIT_SWAP] = figures[FIGURE_SWAP],
        [AUDIT_HUGETLB] = figures[FIGURE_HUGETLB],
        [AUDIT_THREADS] = figures[FIGURE_THREADS],
        [AUDIT_LIMIT] = figures[FIGURE_LIMIT],
        [AUDIT_LIMIT_SOURCE] = figures[FIGURE_LIMIT_SOURCE],
        [AUDIT_METADATA] = auditor->heap->metadata,
        [AUDIT_FILES] = space->files,
        [AUDIT_FILES_WRITABLE] = space->files_writable,
        [AUDIT_FILES_EXACT] = auditor->table.way != WAY_PAGE_CACHE,
        [AUDIT_STACKS] = space->stacks,
        [AUDIT_STACKS_MAPPED] = space->stacks_mapped,
        [AUDIT_UNCLAIMED] = space->unclaimed,
        [AUDIT_ZEROS_DROPPED] = auditor->zeros_dropped};
    format_write_numbers(auditor->writer, FORMAT_AUDIT, fields, COUNT_OF(fields));
}

/* Where only the page cache could be asked, the kernel's total of file pages is the better figure.
 * `tally` corrects the records of an audit in the same way. */
static void fill_count(const struct auditor *auditor, struct page_count *count)
{
    count->head = auditor->head;
    count->remainder = (int64_t)auditor->space.unclaimed;
    uint64_t *figures = count->head.figures;
    for (unsigned class = 0; class < CLASS_COUNT; class ++) {
        const struct audit_class *row = &auditor->heap->classes[class];
        figures[FIGURE_RESIDENT_LIVE] += row->live;
        figures[FIGURE_RESIDENT_CACHED] += row->cached;
        figures[FIGURE_RESIDENT_DIRTY] += row->dirty;
        figures[FIGURE_RESIDENT_HOLES] += row->holes;
        figures[FIGURE_RESIDENT_GAPS] += row->gaps;
    }
    uint64_t mapped_files = auditor->mapped[AUDIT_KIND_FILE], files = auditor->space.files;
    if (auditor->table.way == WAY_PAGE_CACHE) {
        uint64_t total = figures[FIGURE_RSS_FILE] + figures[FIGURE_RSS_SHMEM];
        mapped_files = size_min(mapped_files, total);
        files = total - mapped_files + auditor->space.files_writable;
    }
    figures[FIGURE_RESIDENT_METADATA] = auditor->heap->metadata;
    figures[FIGURE_RESIDENT_MAPPINGS] = auditor->mapped[AUDIT_KIND_ANONYMOUS] + mapped_files;
    figures[FIGURE_RESIDENT_STACKS] = auditor->space.stacks;
    figures[FIGURE_RESIDENT_FILES] = files;
}

static void correct_residency(struct range range, uint64_t *bits, void *auditor)
{
    ((struct auditor *)auditor)->zeros_dropped += zero_correct_residency(range, bits);
}

static bool measure(struct auditor *auditor, struct heap_stats *scratch)
{
    uint64_t failures = residency_failures();
    if (!mappings_walk(measure_mapping, auditor) || auditor->mappings.failed)
        return false;
    end_run(auditor);
    figures_measure(&auditor->head, scratch);
    uint64_t *figures = auditor->head.figures, earlier = figures[FIGURE_RSS_ANON];
    if (!(auditor->heap = audit_take(correct_residency, auditor)))
        return false;
    STORE(zeros.saved_bytes, auditor->zeros_dropped);
    figures_measure(&auditor->head, scratch);
    /* RSS can move while the heap's pages are counted, so the count is set against its mean. */
    uint64_t mean = round_down((earlier + figures[FIGURE_RSS_ANON]) / 2, os_page_size);
    if (earlier && figures[FIGURE_RSS]) {
        figures[FIGURE_RSS] += mean - figures[FIGURE_RSS_ANON];
        figures[FIGURE_RSS_ANON] = mean;
    }
    if (!auditor->head.figures[FIGURE_RSS] ||
        !address_space_measure(&auditor->space, auditor->heap, &auditor->mappings,
                               &auditor->table) ||
        !calibrate(auditor, scratch) || !samples_walk(measure_sample, auditor) ||
        residency_failures() != failures)
        return false;
    end_run(auditor);
    return true;
}

static bool audit(struct format_writer *writer, struct page_count *count)
{
    struct heap_stats *scratch = residency_available() ? metadata_alloc(sizeof *scratch) : NULL;
    if (!scratch)
        return false;
    struct auditor auditor = {.writer = writer, .count = count, .table = page_table_open()};
    bool done = measure(&auditor, scratch);
    if (done && writer) {
        write_classes(&auditor);
        write_totals(&auditor);
    } else if (done) {
        fill_count(&auditor, count);
    }
    audit_release(auditor.heap);
    ranges_release(&auditor.mappings);
    page_table_close(&auditor.table);
    metadata_free(scratch, sizeof *scratch);
    return done;
}

void snapshot_write_audit(struct format_writer *writer)
{
    audit(writer, NULL);
}

bool snapshot_count_pages(struct page_count *count)
{
    return audit(NULL, count);
}
