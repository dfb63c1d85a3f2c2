/* The process-wide estimate of the live heap, and the marks of its peak, which stacks.h offers.
 *
 * A shard publishes its share only when that has drifted, so dense sampling does not make every
 * thread write one cache line. There is no lock. */
#pragma once

#include "prof/stacks.h"

/* Drift and the step between marks are each 1/256 of the whole, which keeps the marked profile well
 * within 2% of the true peak. */
#define WATERMARK_SHIFT 8

/* Counts marks. Read on every sample, written only at a mark. */
extern HIDDEN uint64_t watermark_serial;

/* What a shard should publish now, or 0. Updates `*published`. The caller holds the shard's lock.
 */
INLINE int64_t watermark_drift(uint64_t live, uint64_t *published)
{
    uint64_t drift = live > *published ? live - *published : *published - live;
    if (drift <= live >> WATERMARK_SHIFT)
        return 0;
    int64_t change = (int64_t)(live - *published);
    *published = live;
    return change;
}

/* Applies a shard's change. The caller holds that shard's lock, so that its changes stay in order.
 * If this makes a mark it returns true, and the caller owes watermark_notify once it holds none. */
bool watermark_publish(int64_t change);
void watermark_notify(void);

/* Marks the heap as it stands, however high it has been. */
void watermark_restart(void);
