/* See resident.h. */
#include "prof/lib/history/resident.h"

#include "alloc/base/sort.h"
#include "alloc/pages/metadata.h"
#include "prof/lib/history/by_key.h"

#include <stdlib.h>
#include <string.h>

/* An audit is due when the figures miss RSS by a hundredth of it. It is also due when the counters
 * have moved by a twentieth, since errors in two figures may cancel. */
#define MISS_SHARE 100
#define MOVE_SHARE 20
/* In a program of a few MiB, the memory that an audit takes would call for the next one. */
#define MISS_LEAST (128 * KIB)
#define MOVE_LEAST (2 * MIB)
/* Audits may use a hundredth of one core, and save up for 200 s, which makes 2 s of CPU. A server
 * of 32 GiB can thus have 20 in a row when a statement runs away, and then one every 10 s. */
#define TIME_SHARE 100
#define SAVED_MS 200000
/* An audit that failed, as in a sandbox, is charged at least this: one try in 10 s. */
#define FAILURE_COST_US 100000
/* RSS has stood still during an audit if it moved by less than this share. */
#define STILL_SHARE 400

/* The counter that a resident figure follows between audits, or -1 if it has none. */
static int64_t counter_of(const uint64_t *figures, enum figure figure)
{
    switch (figure) {
    case FIGURE_RESIDENT_LIVE:
        return (int64_t)figures[FIGURE_LIVE];
    case FIGURE_RESIDENT_CACHED:
        return (int64_t)figures[FIGURE_CACHED];
    case FIGURE_RESIDENT_DIRTY:
        return (int64_t)figures[FIGURE_DIRTY];
    case FIGURE_RESIDENT_GAPS:
        return (int64_t)(figures[FIGURE_SLAB_FREE] -
                         size_min(figures[FIGURE_SLAB_CLEAN], figures[FIGURE_SLAB_FREE]));
    case FIGURE_RESIDENT_METADATA:
        return (int64_t)figures[FIGURE_METADATA];
    case FIGURE_RESIDENT_MAPPINGS:
        return (int64_t)figures[FIGURE_MAPPING_SITES];
    default:
        return -1;
    }
}

static int64_t remainder_of(const uint64_t *figures)
{
    int64_t rest = (int64_t)figures[FIGURE_RSS];
    for (enum figure figure = FIGURE_RESIDENT_LIVE; figure <= FIGURE_RESIDENT_FILES; figure++)
        rest -= (int64_t)figures[figure];
    return rest;
}

static bool misses_rss(const struct page_count *last, const uint64_t *figures)
{
    return (size_t)llabs(remainder_of(figures) - last->remainder) >
           size_max(figures[FIGURE_RSS] / MISS_SHARE, MISS_LEAST);
}

/* Returns by how much the counters have moved, up and down together. */
static int64_t follow_counters(const uint64_t *then, uint64_t *now)
{
    int64_t moved = 0;
    for (enum figure figure = FIGURE_RESIDENT_LIVE; figure <= FIGURE_RESIDENT_FILES; figure++) {
        int64_t gain = counter_of(now, figure) - counter_of(then, figure);
        int64_t bytes = (int64_t)then[figure] + gain;
        now[figure] = bytes > 0 ? (uint64_t)bytes : 0;
        moved += llabs(gain);
    }
    return moved;
}

bool resident_estimate(const struct resident *resident, struct point_head *head, uint64_t now_ms)
{
    const struct page_count *last = resident->last;
    uint64_t rss = head->figures[FIGURE_RSS];
    bool is_due = true;
    if (last) {
        size_t moved = (size_t)follow_counters(last->head.figures, head->figures);
        is_due = moved > size_max(rss / MOVE_SHARE, MOVE_LEAST) || misses_rss(last, head->figures);
    }
    return is_due && rss && resident->paid_ms < now_ms + SAVED_MS;
}

void page_count_add(struct page_count *count, uint64_t key, uint64_t bytes)
{
    if (count->site_count < RESIDENT_SITES)
        count->sites[count->site_count++] = (struct untouched_site){key, bytes};
}

/* An audit takes time, and a runaway statement adds a MiB in each millisecond of it. RSS is read
 * before, during and after. The figures stand for some moment in between, so the point gets the
 * RSS in that range which is nearest to their sum. */
static void settle_rss(struct page_count *count, uint64_t before, uint64_t after, int64_t known)
{
    uint64_t *figures = count->head.figures;
    uint64_t during = figures[FIGURE_RSS];
    uint64_t low = size_min(size_min(before, after), during);
    uint64_t high = size_max(size_max(before, after), during);
    if (high - low < during / STILL_SHARE) {
        /* What is left over now is no error of timing, and another audit would find it again. */
        count->remainder = remainder_of(figures);
        return;
    }
    /* What was mapped during the audit looks like memory of unknown origin. So only as much of that
     * is believed as was `known` before. */
    count->remainder = count->remainder < known ? count->remainder : known;
    uint64_t sum = during - (uint64_t)(remainder_of(figures) - count->remainder);
    uint64_t least = figures[FIGURE_RSS_FILE] + figures[FIGURE_RSS_SHMEM];
    figures[FIGURE_RSS] = size_max(size_min(size_max(sum, low), high), least);
    figures[FIGURE_RSS_ANON] = figures[FIGURE_RSS] - least;
}

bool resident_adopt(struct resident *resident, struct page_count *count, struct point_head *head,
                    uint64_t rss_before, uint64_t now_ms, uint64_t cost_us)
{
    cost_us = count ? cost_us : size_max(cost_us, FAILURE_COST_US);
    resident->paid_ms = size_max(resident->paid_ms, now_ms) + cost_us * TIME_SHARE / 1000;
    int64_t known = resident->last ? resident->last->remainder : 0;
    metadata_free(resident->last, sizeof *resident->last);
    resident->last = count;
    if (!count) {
        for (enum figure figure = FIGURE_RESIDENT_LIVE; figure <= FIGURE_RESIDENT_FILES; figure++)
            head->figures[figure] = 0;
        return true;
    }
    sort_in_place(count->sites, count->site_count, sizeof *count->sites, has_lower_key);
    settle_rss(count, rss_before, head->figures[FIGURE_RSS], known);
    memcpy(head->figures, count->head.figures, sizeof head->figures);
    head->unix_ms = count->head.unix_ms;
    head->flags |= POINT_AUDITED;
    return !misses_rss(count, head->figures);
}

uint64_t resident_untouched(const struct resident *resident, uint64_t key)
{
    const struct page_count *last = resident->last;
    if (!last)
        return 0;
    uint64_t bytes = 0;
    size_t at = first_from_key(last->sites, last->site_count, sizeof *last->sites, key);
    for (; at < last->site_count && last->sites[at].key == key; at++)
        bytes += last->sites[at].bytes;
    return bytes;
}
