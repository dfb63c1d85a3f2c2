/* How the interposed calls report to the table of mappings.
 *
 * No lock is held across a call, so reports may arrive out of order: one thread can unmap a range
 * and another map it and report first. Tickets settle that. A call that frees addresses takes its
 * ticket before it enters the kernel, one that gains them takes it after, and only mappings with
 * older tickets are removed.
 *
 * All of this may be called from a signal handler. */
#pragma once

#include "prof/lib/mappings/mappings.h"

enum change_kind {
    CHANGE_MAP,     /* replaces whatever was in the range */
    CHANGE_UNMAP,   /* removes it */
    CHANGE_PROTECT, /* sets MAPPED_ACCESSIBLE as in `flags` */
    CHANGE_DETACH   /* removes the System V segment that was attached at `start` */
};

struct mapping_change {
    enum change_kind kind;
    uint64_t ticket;
    uintptr_t start;
    size_t size; /* whole pages */
    unsigned flags;
    const void *caller; /* for CHANGE_MAP: the return address of the call */
};

/* Whether to report at all. Starts the library if nothing has yet. */
bool mappings_tracked(void);

uint64_t mappings_ticket(void);

void mappings_report(const struct mapping_change *change);

/* Gives the flags of the mapping that holds `address`, or returns false if none is known. */
bool mappings_flags_at(uintptr_t address, unsigned *flags);
