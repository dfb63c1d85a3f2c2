/* See glibc.h. */
#include "prof/tally/outside/glibc.h"

#include <string.h>

/* The flags in a chunk's size. The fourth bit is never set. */
#define PREVIOUS_IN_USE 1U
#define MAPPED 2U
#define OTHER_ARENA 4U
#define FLAGS 15U

#define ALIGNMENT 16
#define CHUNK_LEAST 32
/* A heap that has been left for a newer one ends in two stubs, of at most this size together. */
#define FENCE_MOST 48
/* glibc maps no smaller block for itself, unless it is tuned to. */
#define MAPPED_LEAST (128 * KIB)
/* A heap's header, before and from glibc 2.35. An arena follows that of its first heap. */
#define HEADER_OLD 32
#define HEADER_NEW 48
#define ARENA_MOST (4 * KIB)
/* So many chunks in a row do not agree by chance. */
#define RUN_LENGTH 4
/* In each window, a search may look beyond it this often. */
#define LOOKS_MOST 64
/* A thread's cache is a chunk with a count for each size, and then a pointer for each. */
#define CACHE_SIZES 64
#define CACHE_COUNT_MOST 127

struct chunk {
    uint64_t previous_size, size, flags;
};

enum link {
    LINK_BROKEN,
    LINK_LIVE,
    LINK_FREE,
    LINK_TOP /* free, and the last */
};

void glibc_open(struct glibc_reader *reader, struct page_source *source)
{
    *reader = (struct glibc_reader){0};
    window_open(&reader->window, source, WINDOW_PAGES_MOST);
    window_open(&reader->ahead, source, 1);
}

void glibc_close(struct glibc_reader *reader)
{
    window_close(&reader->window);
    window_close(&reader->ahead);
}

INLINE uint64_t word(const uint8_t *bytes, size_t index)
{
    uint64_t value;
    memcpy(&value, bytes + index * sizeof value, sizeof value);
    return value;
}

INLINE struct chunk chunk_in(const uint8_t *bytes)
{
    if (!bytes)
        return (struct chunk){0};
    return (struct chunk){word(bytes, 0), word(bytes, 1) & ~(uint64_t)FLAGS,
                          word(bytes, 1) & FLAGS};
}

/* It leaves the window where it is. A chunk that cannot be read has the size 0. */
INLINE struct chunk chunk_at(struct glibc_reader *reader, uint64_t address)
{
    if (window_shows(&reader->window, address))
        return chunk_in(window_at(&reader->window, address));
    if (!reader->looks_left)
        return (struct chunk){0};
    reader->looks_left--;
    return chunk_in(window_at(&reader->ahead, address));
}

INLINE bool is_plausible(const struct glibc_reader *reader, const struct chunk *chunk)
{
    return chunk->size && !(chunk->flags & ~(PREVIOUS_IN_USE | reader->flag));
}

/* What the chunk at `address` is, to judge by itself and the next. */
INLINE enum link judge(struct glibc_reader *reader, uint64_t address, uint64_t *size)
{
    struct chunk chunk = chunk_at(reader, address);
    *size = chunk.size;
    if (!is_plausible(reader, &chunk) || chunk.size < CHUNK_LEAST ||
        chunk.size > reader->end - address)
        return LINK_BROKEN;
    if (chunk.size == reader->end - address)
        return chunk.flags == PREVIOUS_IN_USE ? LINK_TOP : LINK_BROKEN;
    struct chunk next = chunk_at(reader, address + chunk.size);
    if (!is_plausible(reader, &next))
        return LINK_BROKEN;
    if (next.flags & PREVIOUS_IN_USE)
        return (chunk.flags & OTHER_ARENA) == reader->flag ? LINK_LIVE : LINK_BROKEN;
    return chunk.flags == PREVIOUS_IN_USE && next.previous_size == chunk.size ? LINK_FREE
                                                                              : LINK_BROKEN;
}

static bool starts_run(struct glibc_reader *reader, uint64_t address)
{
    uint64_t size;
    for (int i = 0; i < RUN_LENGTH; i++, address += size) {
        enum link link = judge(reader, address, &size);
        if (link == LINK_BROKEN)
            return false;
        if (link == LINK_TOP || reader->end - address - size <= FENCE_MOST)
            break;
    }
    return true;
}

/* Returns the start of the next run, or the heap's end. Adds what lies before it to `passed`. */
static uint64_t find_run(struct glibc_reader *reader, uint64_t address, uint64_t *passed)
{
    struct window *window = &reader->window;
    uint64_t page = window->source->page_size;
    reader->looks_left = LOOKS_MOST;
    while (address < reader->end) {
        if (!window_shows(window, address))
            reader->looks_left = LOOKS_MOST;
        if (!window_at(window, address)) {
            address = (address | (page - 1)) + 1;
            continue;
        }
        if (starts_run(reader, address))
            break;
        address += ALIGNMENT;
        *passed += ALIGNMENT;
    }
    return address;
}

/* The bytes in a thread's cache, if this live chunk is one. Its counts have one byte before glibc
 * 2.30, and two from then on. One that straddles the window is missed. */
static uint64_t cached_by(struct window *window, uint64_t address, uint64_t size)
{
    size_t width = (size - ALIGNMENT) / CACHE_SIZES - sizeof(uint64_t);
    if ((width != 1 && width != 2) || size % CACHE_SIZES != ALIGNMENT ||
        !window_shows(window, address + size - 1) || !window_at(window, address + size - 1))
        return 0;
    const uint8_t *counts = window_at(window, address) + ALIGNMENT;
    uint64_t sum = 0;
    for (size_t i = 0; i < CACHE_SIZES; i++) {
        uint64_t count = 0, first = word(counts + CACHE_SIZES * width, i);
        memcpy(&count, counts + i * width, width);
        if (count > CACHE_COUNT_MOST || !count != !first || first % ALIGNMENT)
            return 0;
        sum += count * (CHUNK_LEAST + i * ALIGNMENT);
    }
    return sum;
}

static void count_live(struct glibc_reader *reader, uint64_t address, uint64_t size)
{
    struct residence residence = window_count(&reader->window, address, address + size);
    reader->counts.live += residence.bytes;
    reader->counts.zeros += residence.zeros;
    reader->counts.small += size < GLIBC_SMALL ? residence.bytes : 0;
    reader->counts.requested += size;
}

static void count_free(struct glibc_reader *reader, uint64_t address, uint64_t size)
{
    struct residence residence = window_count(&reader->window, address, address + size);
    reader->counts.free_pages += residence.whole;
    reader->counts.gaps += residence.bytes - residence.whole;
}

static void walk(struct glibc_reader *reader, uint64_t start, uint64_t end, uint64_t flag)
{
    struct glibc_counts *counts = &reader->counts;
    reader->end = end;
    reader->flag = flag;
    window_aim(&reader->window, DEPTH_WHOLE, end);
    window_aim(&reader->ahead, DEPTH_WHOLE, end);
    uint64_t passed = 0, address = find_run(reader, start, &passed), size;
    *(address - start <= ARENA_MOST ? &counts->tables : &counts->unread) += passed;
    while (end - address > FENCE_MOST) {
        bool is_present = window_at(&reader->window, address);
        reader->looks_left = 1;
        enum link link = judge(reader, address, &size);
        if (link == LINK_BROKEN) {
            counts->unread += is_present ? ALIGNMENT : 0;
            address = find_run(reader, address + ALIGNMENT, &counts->unread);
            continue;
        }
        if (link == LINK_LIVE) {
            counts->cached += cached_by(&reader->window, address, size);
            count_live(reader, address, size);
        } else {
            count_free(reader, address, size);
        }
        address += size;
    }
    counts->tables += window_count(&reader->window, address, end).bytes;
}

void glibc_read_main(struct glibc_reader *reader, uint64_t start, uint64_t end)
{
    walk(reader, start, end, 0);
}

/* The size that is in use of the heap with this header, or 0 if it is none. The header holds the
 * arena, the heap before, that size, and the size that can be accessed. */
static uint64_t heap_size(const uint8_t *header, uint64_t address, size_t page_size)
{
    if (!header || address % GLIBC_HEAP_SPACING)
        return 0;
    uint64_t arena_offset = word(header, 0) % GLIBC_HEAP_SPACING, size = word(header, 2);
    bool is_first = word(header, 0) - arena_offset == address;
    bool is_heap = (arena_offset == HEADER_OLD || arena_offset == HEADER_NEW) &&
                   word(header, 1) % GLIBC_HEAP_SPACING == 0 && is_first == !word(header, 1) &&
                   size % page_size == 0 && size <= word(header, 3) &&
                   word(header, 3) <= GLIBC_HEAP_SPACING;
    return is_heap ? size : 0;
}

bool glibc_is_heap(struct glibc_reader *reader, uint64_t address)
{
    size_t page = reader->ahead.source->page_size;
    window_aim(&reader->ahead, DEPTH_HEADS, address + page);
    return heap_size(window_at(&reader->ahead, address), address, page);
}

struct residence glibc_read_mapping(struct glibc_reader *reader, uint64_t start, uint64_t end)
{
    struct window *window = &reader->window;
    size_t page = window->source->page_size;
    struct residence rest = {0};
    window_aim(window, DEPTH_HEADS, end);
    for (uint64_t address = start, size; address < end; address += size) {
        const uint8_t *head = window_at(window, address);
        struct chunk chunk = chunk_in(head);
        size = size_min(heap_size(head, address, page), end - address);
        if (size) {
            walk(reader, address, address + size, OTHER_ARENA);
            window_aim(window, DEPTH_HEADS, end);
        } else if (chunk.flags == MAPPED && !chunk.previous_size && chunk.size >= MAPPED_LEAST &&
                   chunk.size % page == 0 && chunk.size <= end - address) {
            size = chunk.size;
            count_live(reader, address, size);
        } else {
            size = page;
            struct residence one = window_count(window, address, address + size);
            rest.bytes += one.bytes;
            rest.zeros += one.zeros;
        }
    }
    rest.whole = rest.bytes;
    return rest;
}
