/* The sampled blocks that are live. A sample lies in the shard of its stack, under that shard's
 * lock, so taking or retiring one needs a single lock and the stack's figures are always the sum of
 * its samples. */
#pragma once

#include "prof/lib/sample/stacks.h"

struct sample_view {
    struct sample_facts facts;
    struct estimate estimate; /* its share of its stack's `live` */
    struct stack *stack;      /* see stack_trace and stack_hold */
    uint64_t stack_id;
};

/* Called with no lock held. The view and its stack are valid until it returns. Returns false to
 * end the walk. */
typedef bool sample_visitor(const struct sample_view *view, void *context);

/* Visits once each sample that is live throughout the call, in no useful order. Holds a lock for
 * microseconds at a time, and needs 4 KiB of stack. Returns false if the visitor ended it or memory
 * ran out. */
bool samples_walk(sample_visitor *visit, void *context);

struct sample;

/* Enters a block under its stack and under the session of the calling thread, whose label it stores
 * in `facts`. Returns NULL if memory ran out. */
struct sample *samples_add(struct sample_facts *facts, const uintptr_t *frames, unsigned depth);
/* What a sample was entered with. These take no lock, and are for whoever holds its block. */
size_t sample_size(const struct sample *sample);
struct stack_trace sample_trace(const struct sample *sample);
/* Ends a sample. Returns the bytes that it stood for. */
uint64_t samples_retire(struct sample *sample);
/* The same for a caller that can take no lock: the next samples_add does it. */
void samples_retire_later(struct sample *sample);

/* Takes every live sample out of the profile, and zeroes the heap's totals and its peak. Mappings
 * stay. Returns false if memory ran out. */
bool samples_forget(void);

/* Whether every shard is in order, and its samples add up to its stacks. Slow: for tests. */
bool samples_check(void);
