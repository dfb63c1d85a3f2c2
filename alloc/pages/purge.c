#include "alloc/pages/purge.h"

#include "alloc/base/jobs.h"
#include "alloc/pages/map.h"

#include <string.h>

/* The most that is looked at under the lock, or purged in one call. The kernel holds the address
 * space's lock during a purge, which stops the program's own mmap. */
#define PURGE_STEP (4 * MIB)
/* Neighbours within this many pages fall due together, to keep the calls few. */
#define SPREAD_PAGES 256
#define SPREAD_STEPS 16
/* The most windows that are withdrawn at once to purge their tables. */
#define WINDOW_STEP 16

/* Huge pages that are 16 GiB apart share a count. */
static uint16_t counts[8192];

static uint16_t *count_of(uintptr_t address)
{
    return &counts[address / HUGE_PAGE % COUNT_OF(counts)];
}

uint16_t purge_count(const void *address)
{
    return LOAD(*count_of((uintptr_t)address));
}

bool purge_range(struct page_heap *heap, void *start, size_t size)
{
    bool purged = os_purge(start, size);
    for (uintptr_t at = round_down((uintptr_t)start, HUGE_PAGE);
         purged && at < (uintptr_t)start + size; at += HUGE_PAGE)
        ADD(*count_of(at), 1);
    ADD(heap->purges, 1);
    if (purged)
        ADD(heap->purged_bytes, size);
    else
        ADD(heap->purge_failures, 1);
    jobs_yield();
    return purged;
}

/* The kernel refuses a range for one locked page. So the step halves until it finds such a page,
 * and the search for the next free one takes ever longer strides: 20 calls if 4 MiB are all locked.
 */
size_t purge_what_can_be(struct page_heap *heap, char *start, size_t count, stamp_t *stamps)
{
    size_t purged = 0;
    for (size_t page = 0, step = count, stride = 1; page < count;) {
        step = size_min(step, count - page);
        if (purge_range(heap, start + (page << os_page_shift), step << os_page_shift)) {
            memset(stamps + page, 0, step * sizeof(*stamps));
            purged += step;
            page += step;
            step *= 2;
            stride = 1;
        } else if (step > 1) {
            step /= 2;
        } else {
            page += stride;
            stride *= 2;
        }
    }
    return purged;
}

bool purge_taken(struct run run)
{
    stamp_t *stamps = &run.region->stamps[region_page(run.region, run.start)];
    size_t pages = run.size >> os_page_shift, clean = 0;
    while (clean < pages && !stamps[clean])
        clean++;
    if (clean < pages && !purge_range(run.region->heap, run.start, run.size))
        return false;
    memset(stamps + clean, 0, (pages - clean) * sizeof(*stamps));
    return true;
}

void purge_note_resident(struct region *region, size_t first, const uint64_t *resident)
{
    struct page_heap *heap = region->heap;
    stamp_t now = stamp_now();
    lock_acquire(&heap->lock);
    for (size_t page = run_bitmap_next(&region->free, first); page < first + HUGE_PAGE_PARTS;
         page = run_bitmap_next(&region->free, page + 1)) {
        if (!(resident[(page - first) / 64] >> (page - first) % 64 & 1) || region->stamps[page])
            continue;
        region->stamps[page] = now;
        region->windows_used[page / region_window_pages()] = true;
        run_bitmap_add(&region->dirty, page, 1);
        STORE(heap->dirty, heap->dirty + os_page_size);
    }
    region_changed(region);
    lock_release(&heap->lock);
}

static bool is_due(const struct region *region, size_t page, struct due due)
{
    uint64_t delay = (uint64_t)due.spread * (page / SPREAD_PAGES % SPREAD_STEPS) / SPREAD_STEPS;
    return stamp_age(region->stamps[page], due.now) >= due.age + delay;
}

/* Purges dirty pages, dropping the lock meanwhile. Those that the kernel refuses count as just
 * freed. */
static size_t purge_run(struct page_heap *heap, struct region *region, size_t first, size_t count)
{
    region_withdraw(region, first, count);
    lock_release(&heap->lock);

    stamp_t now = stamp_now();
    for (size_t page = first; page < first + count; page++)
        region->stamps[page] = now;
    size_t purged =
        purge_what_can_be(heap, region_address(region, first), count, &region->stamps[first]);

    lock_acquire(&heap->lock);
    region_free(region, first, count, purged < count);
    STORE(heap->dirty, heap->dirty - (purged << os_page_shift));
    return purged << os_page_shift;
}

/* Deals with the next dirty pages from `*page` on, and moves it past them. */
static size_t purge_step(struct page_heap *heap, struct region *region, size_t *page,
                         struct due due)
{
    size_t first = run_bitmap_next(&region->dirty, *page);
    *page = first;
    if (first == RUN_NONE)
        return 0;
    size_t end = first + run_bitmap_length(&region->dirty, first, PURGE_STEP >> os_page_shift);
    while (first < end && !is_due(region, first, due))
        first++;
    for (*page = first; *page < end && is_due(region, *page, due);)
        ++*page;
    return *page > first ? purge_run(heap, region, first, *page - first) : 0;
}

/* The newest regions go first, because they are the last to be used again. */
size_t purge_pages(struct page_heap *heap, struct due due, size_t enough)
{
    size_t purged = 0;
    for (struct region *region = LOAD_ACQUIRE(heap->newest); region && purged < enough;
         region = region->previous) {
        for (size_t page = 0; page != RUN_NONE && purged < enough && LOAD(heap->dirty);) {
            lock_acquire(&heap->lock);
            purged += purge_step(heap, region, &page, due);
            lock_release(&heap->lock);
        }
    }
    return purged;
}

static bool window_is_clean(const struct region *region, size_t window)
{
    size_t count = region_window_pages(), first = window * count;
    return run_bitmap_length(&region->free, first, count) == count &&
           run_bitmap_next(&region->dirty, first) >= first + count;
}

/* Purges the tables of the clean windows that start at `window`, dropping the lock meanwhile.
 * Returns how many there were. */
static size_t purge_windows(struct page_heap *heap, struct region *region, size_t window)
{
    size_t windows = 0;
    bool used = false;
    for (; windows < WINDOW_STEP && window_is_clean(region, window + windows); windows++) {
        used |= region->windows_used[window + windows];
        region->windows_used[window + windows] = false;
    }
    if (!used)
        return windows;
    size_t first = window * region_window_pages(), count = windows * region_window_pages();
    region_withdraw(region, first, count);
    lock_release(&heap->lock);
    os_purge_within(&region->stamps[first], count * sizeof(stamp_t));
    if (heap != &metadata_pages)
        map_purge(region_address(region, first), count << os_page_shift);
    lock_acquire(&heap->lock);
    region_free(region, first, count, false);
    return windows;
}

void purge_tables(struct page_heap *heap)
{
    for (struct region *region = LOAD_ACQUIRE(heap->regions); region;
         region = LOAD_ACQUIRE(region->next)) {
        lock_acquire(&heap->lock);
        for (size_t window = 0; window * region_window_pages() < region->frontier;)
            window += size_max(purge_windows(heap, region, window), 1);
        lock_release(&heap->lock);
    }
}

/* Unmaps free pages, dropping the lock meanwhile. Another mapping may take their place, so they
 * never become free again. Returns false, with the pages still free, if the kernel refuses. */
static bool surrender(struct page_heap *heap, struct region *region, size_t first, size_t count)
{
    size_t mapped = size_min(count, region->frontier - first);
    size_t dirty = region_withdraw(region, first, count);
    lock_release(&heap->lock);
    bool unmapped = os_unmap(region_address(region, first), count << os_page_shift);
    lock_acquire(&heap->lock);
    if (!unmapped) {
        region_free(region, first, count, dirty != 0);
        return false;
    }
    STORE(heap->dirty, heap->dirty - (dirty << os_page_shift));
    STORE(heap->mapped, heap->mapped - (mapped << os_page_shift));
    STORE(heap->free, heap->free - (mapped << os_page_shift));
    STORE(heap->reserved, heap->reserved - ((count - mapped) << os_page_shift));
    region->surrendered += mapped;
    run_bitmap_add(&region->lost, first, mapped);
    if (mapped < count)
        region->pages = region->frontier;
    return true;
}

static void remove_region(struct page_heap *heap, struct region *region)
{
    *(region->previous ? &region->previous->next : &heap->regions) = region->next;
    *(region->next ? &region->next->previous : &heap->newest) = region->previous;
    regions_make_tree(heap->regions);
    lock_release(&heap->lock);
    region_destroy(region);
    lock_acquire(&heap->lock);
}

void purge_address_space(struct page_heap *heap)
{
    lock_acquire(&heap->growth_lock);
    lock_acquire(&heap->lock);
    for (struct region *region = heap->regions, *next; region; region = next) {
        /* Shorter runs stay, because each hole splits a mapping, and a process gets 65,530. */
        for (size_t page;
             (page = run_bitmap_find(&region->free, region_window_pages())) != RUN_NONE;)
            if (!surrender(heap, region, page, run_bitmap_length(&region->free, page, SIZE_MAX)))
                break;
        next = region->next;
        if (region->surrendered == region->pages)
            remove_region(heap, region);
    }
    lock_release(&heap->lock);
    lock_release(&heap->growth_lock);
}
