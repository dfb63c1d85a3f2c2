/* Explains a fault on the pages of alloc/arena/guarded.h, and then lets the program's own handler
 * of SIGSEGV run, as it would have without us. A guarded block's entry here belongs to whoever
 * holds the block. No lock. */
#pragma once

#include "prof/lib/errors/finding.h"

void faults_note_allocation(const void *start, size_t size, struct stack_trace allocated);
void faults_note_free(const void *start, const void *caller);
/* Says in `finding` what is known of the guarded block nearest to its address. Returns false if
 * the address is not on those pages. */
bool faults_describe(struct caught_error *finding);

/* Puts our handler in front, if the program has installed one since. Costs a system call. */
void faults_stay_in_front(void);

void faults_fork_child(void);
