/* Finds out what the calling thread's statement does, from the server's own description of it and
 * never from its text. It makes some tens of system calls, so it is for large statements only. It
 * is called inside malloc, takes no lock and never faults. */
#pragma once

#include "prof/format/work_fields.h"
#include "prof/lib/mysql/objects.h"

struct work_sight {
    unsigned flags;      /* a set of work_flag; 0 if nothing can be told at this moment */
    const char *command; /* the server's name for it, as in the counter Com_insert_select */
    uint64_t query_id;   /* MariaDB's; else 0 */
};

/* To learn whether it writes a file takes some hundreds more. Without that, WORK_FILE_UNKNOWN. */
struct work_sight work_look(struct thd *thd, bool seeks_file);
/* Whether it seems to be a SELECT that calls no stored function. This is cheap, and no proof. */
bool work_is_plain_read(struct thd *thd);

/* Gives the first TABLE that the connection has open, or 0. Returns false if it cannot tell. */
bool work_open_tables(struct thd *thd, uintptr_t *first);
