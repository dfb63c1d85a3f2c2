/* Call stacks, each stored once, with estimates of what it holds and has allocated.
 *
 * Stacks are spread over shards by their hash; a shard's lock guards its stacks and their samples.
 * A caller may hold locks of its own, which come before these in the order. A stack that nobody
 * holds is evicted in time, and what it had allocated passes to the remainder of its kind, so the
 * totals of a walk still add up. */
#pragma once

#include "alloc/base/lock.h"
#include "prof/lib/sample/facts.h"

struct stack;

/* The part of a stack that never changes. */
struct stack_trace {
    uint64_t id; /* not 0 and never reused: the same frames get a new one after an eviction */
    enum stack_kind kind;
    unsigned depth;
    const uintptr_t *frames; /* return addresses, innermost first, none of them ours */
};

/* The heap blocks that were allocated since stacks_open_window, or else since the start. */
struct window {
    uint64_t live_bytes, total_bytes;
    double live_count, total_count;
};

struct stack_view {
    struct stack *stack; /* NULL for a remainder */
    struct stack_trace trace;
    struct estimate live;
    struct estimate total; /* allocated since the start or the last reset */
    struct estimate peak;  /* `live` as it was at the heap's peak: see peak.h */
    uint64_t samples;      /* live samples behind `live`; 0 for mappings, which are exact */
    uint64_t born_ms;      /* their mean time of birth, weighted by bytes; 0 if there is none */
    struct window window;
};

/* Finds or adds a stack, and returns it held, or NULL if memory ran out. */
struct stack *stacks_intern(enum stack_kind kind, const uintptr_t *frames, unsigned depth);
/* Keeps a stack from eviction. The caller holds it already, or is visiting it in a walk. */
void stack_hold(struct stack *stack);
void stack_release(struct stack *stack);
/* The frames stay valid while the stack is held. Takes no lock. */
struct stack_trace stack_trace(const struct stack *stack);

/* Changes the live figures of a held STACK_MMAP stack by exact amounts. Increases also count
 * towards its total. The caller takes back all that it added before its last release. */
void stack_adjust(struct stack *stack, int64_t bytes, int64_t count);

/* Called with no lock held. The view is valid until it returns. Returns false to end the walk. */
typedef bool stack_visitor(const struct stack_view *view, void *context);

/* Visits once each stack that exists throughout the call, those with nothing live too, and then
 * each remainder that is not empty. Holds a lock for microseconds at a time, and needs 4 KiB of
 * stack. Returns false if the visitor ended it. */
bool stacks_walk(stack_visitor *visit, void *context);

/* Makes each heap stack's total what it holds now. The caller holds no lock. */
void stacks_restart_totals(void);

/* Starts every stack's window afresh. The other figures are not disturbed. */
void stacks_open_window(void);

struct stacks_usage {
    uint64_t stacks, samples; /* held now */
    uint64_t evicted;         /* stacks, so far */
    uint64_t bytes;           /* that both take */
};

struct stacks_usage stacks_usage(void);

void stacks_visit_locks(lock_visitor *visit);
void stacks_fork_child(void);
