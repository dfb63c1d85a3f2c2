/* Writes the ledger of statements as records. The caller holds no lock. If memory runs out, the
 * writer is marked as failed. */
#pragma once

#include "prof/format/format.h"

/* How much of the ledger a stream has. All zeros is none of it. */
struct ledger_place {
    bool has_begun, had_open_runs, is_cut;
    uint64_t stamp;
};

/* Writes what has changed since `place`, and moves it on. It gives up after about `budget` bytes,
 * and a stream that is so short of room gets no more. Returns whether stacks were written. */
bool ledger_list_write_after(struct format_writer *writer, struct ledger_place *place,
                             size_t budget);
void ledger_list_write(struct format_writer *writer);
