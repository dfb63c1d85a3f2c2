/* Reads the heap of glibc's malloc, 2.26 or later on a 64-bit machine, without its symbols.
 *
 *     the main arena   [heap]:                     chunk chunk ... top
 *     any other        every 64 MiB:   header [arena] chunk chunk ... top
 *     a large block    a mapping:      chunk
 *
 * A chunk starts with the size of the one before, if that is free, and its own size. A flag in its
 * size says whether the one before is in use. No pointer is ever followed.
 *
 * The heap changes while it is read, so a chunk counts only if it agrees with the next. Where it
 * does not, the walk goes on from the next run of chunks that agree, and what it passed over is
 * `unread`. Whatever the bytes are, the work is linear in their number. */
#pragma once

#include "prof/tally/outside/window.h"

#define GLIBC_HEAP_SPACING (64 * MIB)

/* Resident bytes, unless a field says otherwise. */
struct glibc_counts {
    uint64_t live;       /* with the few small blocks that wait in fast bins */
    uint64_t zeros;      /* of `live`, in pages that hold nothing else */
    uint64_t small;      /* of `live`, in blocks under GLIBC_SMALL */
    uint64_t cached;     /* of `live`, the blocks that threads' caches hold, which are free */
    uint64_t requested;  /* the size of the live blocks, resident or not */
    uint64_t free_pages; /* whole pages of free chunks */
    uint64_t gaps;       /* the rest of those */
    uint64_t tables;     /* the arenas themselves */
    uint64_t unread;
};

#define GLIBC_SMALL (16 * KIB)

struct glibc_reader {
    struct window window, ahead;
    uint64_t end;      /* of the heap that is being walked */
    uint64_t flag;     /* that its chunks have while they are in use */
    size_t looks_left; /* beyond the window, while the walk has lost its way */
    struct glibc_counts counts;
};

void glibc_open(struct glibc_reader *reader, struct page_source *source);
void glibc_close(struct glibc_reader *reader);

/* Addresses are those of pages. */
void glibc_read_main(struct glibc_reader *reader, uint64_t start, uint64_t end);

/* Whether a heap of another arena starts here. */
bool glibc_is_heap(struct glibc_reader *reader, uint64_t address);

/* Counts the heaps and large blocks in an anonymous mapping, and returns all else that it holds. */
struct residence glibc_read_mapping(struct glibc_reader *reader, uint64_t start, uint64_t end);
