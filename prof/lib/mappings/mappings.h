/* The program's own mappings, from mmap, mremap and shmat, each charged to a STACK_MMAP stack for
 * the bytes that can be accessed. Those of libc itself, such as threads' stacks, are not seen.
 *
 * One lock, which malloc and free never take, guards them. It comes before the stacks' locks. */
#pragma once

#include "prof/format/protocol.h"
#include "prof/lib/sample/samples.h"

/* Whole pages from one call that are still mapped and are all accessible or all not. */
struct mapping {
    uintptr_t start;
    size_t size;
    unsigned flags;
    int thread_id; /* the kernel's */
    char thread_name[THREAD_NAME_SIZE];
    uint64_t born_ms; /* by os_now_ms */
    struct label label;
    struct stack *stack; /* see stack_trace and stack_hold */
};

/* Called with no lock held. The mapping's stack is held until it returns. Returns false to end the
 * walk. */
typedef bool mapping_visitor(const struct mapping *mapping, void *context);

/* Visits mappings by rising address, without overlap, those that cannot be accessed too. Returns
 * false if the visitor ended it. */
bool mappings_walk(mapping_visitor *visit, void *context);

struct mappings_usage {
    uint64_t count;
    uint64_t accessible_bytes, reserved_bytes; /* the second are the PROT_NONE ones */
    uint64_t dropped;                          /* calls that could not be recorded */
};

struct mappings_usage mappings_usage(void);

/* Whether the table is in order and agrees with its totals. Slow: for tests. */
bool mappings_check(void);

/* For the observer. Mappings are tracked from mappings_start on if `wanted`, whether or not
 * sampling is active. */
void mappings_start(bool wanted);
void mappings_construct(void);
void mappings_visit_locks(lock_visitor *visit);
