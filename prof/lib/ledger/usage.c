/* See usage.h. */
#include "prof/lib/ledger/usage.h"

#include "alloc/base/hash.h"
#include "alloc/base/os.h"
#include "alloc/stats/residency.h"
#include "prof/lib/unwind/peek.h"

/* A mark lies in the middle of its stretch, and is longer than the usual gaps in a row of data. */
#define STRETCH_LEAST (2 * MIB)
#define STRETCHES_MOST 32
#define MARK_WORDS 128

/* At a new peak, what is known of the use at the last one is kept in `least`. */
void usage_note_level(struct usage *usage, uint64_t bytes, uint64_t peak)
{
    bool is_peak = peak > usage->peak;
    uint64_t unsure = usage->early, unsure_at_peak = usage->early + usage->untouched;
    for (struct big_block *at = usage->blocks; at < usage->blocks + BIG_BLOCKS; at++) {
        unsure += at->size;
        unsure_at_peak += at->was_at_peak ? at->size : 0;
        at->was_at_peak |= is_peak && at->start;
    }
    usage->least = size_max(usage->least, size_less(bytes, unsure));
    if (!is_peak)
        return;
    usage->least = size_max(usage->least, size_less(usage->peak, unsure_at_peak));
    usage->untouched = 0;
    usage->peak = peak;
}

void usage_add(struct usage *usage, uintptr_t start, uint64_t size)
{
    struct big_block *least = usage->blocks;
    for (struct big_block *at = usage->blocks; at < usage->blocks + BIG_BLOCKS; at++)
        least = at->size < least->size ? at : least;
    if (size > least->size)
        *least = (struct big_block){start, size, 0, usage->resized_from_peak};
    usage->resized_from_peak = false;
}

struct big_block *usage_find(struct usage *usage, uintptr_t start)
{
    for (struct big_block *at = usage->blocks; at < usage->blocks + BIG_BLOCKS; at++) {
        if (at->start == start)
            return at;
    }
    return NULL;
}

struct big_block usage_remove(struct usage *usage, uintptr_t start, uint64_t size)
{
    struct big_block *listed = usage_find(usage, start);
    struct big_block block =
        listed ? *listed : (struct big_block){start, size, 0, size <= usage->early};
    if (listed)
        *listed = (struct big_block){0};
    else if (block.was_at_peak)
        usage->early -= size;
    return block;
}

static uint64_t stretch_of(uint64_t size)
{
    return size / size_min(size_max(size / STRETCH_LEAST, 1), STRETCHES_MOST);
}

static uintptr_t mark_at(uintptr_t start, uint64_t stretch, unsigned index)
{
    return round_down(start + index * stretch + stretch / 2, PEEK_PAGE);
}

uint32_t big_block_mark(char *start, uint64_t size)
{
    uint64_t stretch = stretch_of(size);
    uint32_t marks = 0;
    for (unsigned index = 0; index < size / stretch; index++) {
        uintptr_t address = mark_at((uintptr_t)start, stretch, index);
        if (!residency_of_page(address))
            continue;
        uint64_t *words = (uint64_t *)(start + (address - (uintptr_t)start));
        for (size_t i = 0; i < MARK_WORDS; i++)
            words[i] = HASH_MULTIPLIER;
        marks |= (uint32_t)1 << index;
    }
    return marks;
}

/* Not inlined, so that its buffer and the kernel's are not on the stack at once. */
static NOINLINE bool has_mark(uintptr_t address)
{
    uint64_t words[MARK_WORDS];
    bool is_whole = peek(words, address, sizeof words);
    for (size_t i = 0; is_whole && i < MARK_WORDS; i++)
        is_whole = words[i] == HASH_MULTIPLIER;
    return is_whole;
}

uint64_t big_block_untouched(const struct big_block *block)
{
    uintptr_t first = round_up(block->start, os_page_size);
    uint64_t whole = round_down(block->start + block->size, os_page_size) - first;
    uint64_t failures = residency_failures(), used = residency_measure(first, whole, NULL);
    if (residency_failures() != failures)
        return 0;
    uint64_t stretch = stretch_of(block->size);
    for (uint32_t rest = block->marks; rest; rest &= rest - 1) {
        if (has_mark(mark_at(block->start, stretch, (unsigned)__builtin_ctz(rest))))
            used = size_less(used, stretch);
    }
    return whole - used;
}

uint64_t usage_used(const struct usage *usage)
{
    uint64_t untouched = usage->untouched;
    for (const struct big_block *at = usage->blocks; at < usage->blocks + BIG_BLOCKS; at++)
        untouched += at->was_at_peak ? big_block_untouched(at) : 0;
    return size_max(size_less(usage->peak, untouched), usage->least);
}
