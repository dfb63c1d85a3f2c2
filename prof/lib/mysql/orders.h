/* What a guard has asked of the library, through the control names `tally.guard.*`. Each order
 * lapses unless it is renewed.
 *
 * One lock guards them, and no other is taken under it. Nobody waits while holding it. */
#pragma once

#include "alloc/api/ctl.h"
#include "alloc/base/jobs.h"
#include "prof/format/work_fields.h"
#include "prof/lib/sample/stacks.h"

extern const struct ctl_table guard_names;
/* Ends the sampling that a guard asked for. */
extern struct job orders_job;

/* Whether a guard watches the server, with or without the hold. */
bool orders_has_guard(void);
/* Whether a guard has armed the hold, and still renews it. */
bool orders_hold(void);
/* Whether a statement of this user may wait where this stack stands. */
bool orders_allow_wait(struct stack_trace trace, const char *user);

/* A thread's part of the credit that all large statements share. */
struct loan {
    uint64_t bytes;
    uint64_t renewal; /* of the credit; an earlier loan is part of the use by now */
};

/* Adds `bytes` to the loan, if the credit covers them. */
bool orders_borrow(struct loan *loan, uint64_t bytes);
void orders_repay(struct loan *loan);

/* How the session is to pause, if at all. It is one load while no session is. */
enum pause_kind orders_pause(uint64_t session);
bool orders_any_pause(void);

/* A waiting thread reads its bell, looks at what it waits for, and sleeps while the bell is the
 * same.
 */
uint32_t *orders_bell(uint64_t session);

void orders_count_hold(bool begins);

void orders_visit_locks(lock_visitor *visit);
