/* The representation that stacks.c and samples.c share.
 *
 *     shard --table--> stack -> stack        by hash
 *           --stacks-> stack -> stack        newest first, so a walk ends however many are added
 *           --idle---> stack -> stack        those that nobody holds, longest idle first
 *           --samples> sample -> sample      newest first; each holds its stack
 *
 * Live figures are integers, and a sample takes back exactly what it added. The shard's lock guards
 * all that is not constant, and every function here expects it to be held unless it says otherwise.
 */
#pragma once

#include "alloc/os.h"
#include "alloc/records.h"
#include "prof/samples.h"

#include <time.h>

/* Enough that two threads rarely meet; each shard in use costs a few pages. */
#define SHARD_BITS 6
#define SHARD_COUNT (1U << SHARD_BITS)

/* Live counts are fixed point: a weight is rounded by less than 0.001%. */
#define WEIGHT_BITS 16
#define WEIGHT_ONE ((uint64_t)1 << WEIGHT_BITS)

/* What a walk copies while it holds the lock. */
#define WALK_BATCH 16
/* Time enough for a thread that was waiting to wake and take the lock. */
#define YIELD_NS 50000

typedef unsigned __int128 wide;

struct sums {
    uint64_t bytes, weight;
    wide variance;
};

struct stack {
    struct stack *next_in_bucket;
    uint64_t hash;
    struct link link, idle_link;
    uint64_t holds; /* samples and other holders; the stack is idle exactly when this is 0 */
    uint64_t samples;
    struct sums live;
    wide births; /* the sum of bytes times birth */
    struct estimate total;
    uint64_t peak_serial; /* `peak` is good for this mark; for a later one, `live` is */
    struct estimate peak;
    uint64_t window_serial; /* `window` is good for this window; a later one is empty */
    uint64_t window_bytes, window_weight, window_total_bytes;
    double window_total_count;
    uint64_t id;
    uint32_t visitors; /* walks that are looking at it */
    uint16_t kind, depth;
    uintptr_t frames[];
};

struct sample {
    struct link link;
    struct stack *stack; /* NULL in a walk's cursor, and once forgotten and unlinked */
    struct sample_facts facts;
    uint32_t window_serial; /* its low bits */
    uint32_t shard;
};

/* A chained hash table that doubles a few buckets at a time. */
struct stack_table {
    struct stack **buckets, **old_buckets;
    size_t size;  /* of `buckets`; `old_buckets` has half as many */
    size_t moved; /* old buckets below this are empty */
};

struct shard {
    struct lock lock;
    uint32_t walks; /* of stacks, in progress here */
    struct list samples;
    struct pool pool;
    uint64_t sample_count;
    uint64_t live_bytes, published_bytes; /* of the heap; see watermark.h */
    struct stack_table table;
    struct list stacks, idle;
    uint64_t stack_count, idle_count, frame_count, added;
    struct stack *remainders[STACK_KIND_COUNT]; /* there before any stack of their kind */
} __attribute__((aligned(CACHE_LINE)));

extern HIDDEN struct shard shards[SHARD_COUNT];
extern HIDDEN uint64_t shards_window_serial;

/* These two need no lock. */
uint64_t stack_hash(enum stack_kind kind, const uintptr_t *frames, unsigned depth);

INLINE struct shard *shard_of(uint64_t hash)
{
    return &shards[hash >> (64 - SHARD_BITS)];
}

/* Releases the lock in the middle of a walk. The lock is not fair: a walker that took it straight
 * back would keep a sleeping thread out until the whole shard was done. */
INLINE void shard_yield(struct shard *shard)
{
    bool awaited = LOAD(shard->lock.word) == LOCK_CONTENDED;
    lock_release(&shard->lock);
    if (awaited)
        OS_CALL(SYS_nanosleep, &((struct timespec){.tv_nsec = YIELD_NS}), NULL);
}

/* As stacks_intern and stack_release. */
struct stack *shard_intern(struct shard *shard, uint64_t hash, enum stack_kind kind,
                           const uintptr_t *frames, unsigned depth);
void shard_release(struct shard *shard, struct stack *stack);

/* Brings a stack up to the latest mark and window. Comes before each change to its figures. */
void stack_catch_up(struct stack *stack);

/* Makes each heap stack's total what it holds now. The caller holds no lock. */
void stacks_restart_totals(void);

/* Whether the shard's samples add up to its stacks' figures. */
bool shard_check_samples(struct shard *shard);

INLINE double weight_to_count(uint64_t weight)
{
    return (double)weight / (double)WEIGHT_ONE;
}

INLINE double wide_to_double(wide value)
{
    return LIKELY(value <= INT64_MAX) ? (double)(int64_t)value : (double)value;
}

INLINE struct estimate sums_to_estimate(const struct sums *sums)
{
    return (struct estimate){sums->bytes, weight_to_count(sums->weight),
                             wide_to_double(sums->variance)};
}
