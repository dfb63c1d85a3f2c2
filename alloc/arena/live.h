/* What lets malloc and free tell, with no lock, whether the program holds a block. A block that
 * fails here goes to heap/misuse.c, which decides. docs/contributing/checks.md has the reasons.
 *
 * A tiny block has the *mark* while it is free: a word that comes from two randomised addresses. It
 * is the block's second word, since destructors and pools like to write the first.
 *
 * A larger block has an *entry* in the page map while it is live, and 0 there while it is free. No
 * two such blocks start in the same KiB, and each KiB has an entry:
 *
 *     | 10 bits: the lowest of the block's address | 22 bits: the requested size |
 *
 * After the requested size lie the *end bytes*, which an overflow destroys first.
 *
 * Huge blocks, and those in the slabs for samples, have neither. Only a block's holder writes them.
 */
#pragma once

#include "alloc/arena/span.h"
#include "alloc/pages/map.h"

/* Neither text, nor 0, nor a usual fill. */
#define END_BYTE ((char)0xb3)
/* In place of a size: the block is live, and has no end bytes. */
#define END_UNWATCHED 1U
#define END_SIZE_BITS (32 - END_SHIFT)

_Static_assert(TINY_MAX >= 1U << END_SHIFT && LARGE_MAX <= 1U << END_SIZE_BITS, "entries fit");

typedef uintptr_t __attribute__((may_alias)) mark_word;

INLINE bool span_has_marks(const struct span *span)
{
    return span->class && class_is_tiny(span->class) && !span->tags;
}

INLINE bool span_has_entries(const struct span *span)
{
    return !class_is_tiny(span->class) && !(class_is_small(span->class) && span->tags);
}

/* The one number that the checks need of a class: for a tiny one its reciprocal, and for any other
 * the last offset that may hold an end byte. On huge pages, such a byte in a large block could make
 * 2 MiB resident. */
INLINE uint32_t live_key(unsigned class)
{
    if (class_is_tiny(class))
        return class_reciprocals[class];
    return pages_are_huge && !class_is_small(class) ? 0 : (uint32_t)class_size(class) - 1;
}

/* Tiny blocks. */

INLINE uintptr_t mark_for(const struct leaf *leaf, const void *block)
{
    return (uintptr_t)leaf + (uintptr_t)block;
}

INLINE bool mark_is_set(struct place place)
{
    return ((const mark_word *)place.address)[1] == mark_for(place.leaf, place.address);
}

INLINE void mark_set(struct leaf *leaf, void *block)
{
    ((mark_word *)block)[1] = mark_for(leaf, block);
}

INLINE void mark_clear(void *block)
{
    ((mark_word *)block)[1] = 0;
}

INLINE bool mark_says_live(struct place place, uint32_t key)
{
    return LIKELY(map_is_lent(place, key)) && LIKELY(!mark_is_set(place));
}

/* Larger blocks. */

/* The program now holds the block. `size` is END_UNWATCHED, or else where its end bytes are. */
INLINE void entry_set(const void *block, size_t size)
{
    struct leaf *leaf = map_leaf_or_root(block);
    __asm__("" : "+r"(leaf)); /* or the compiler adds up the address piece by piece */
    MAP_STORE(leaf->ends[map_end(block)],
              ((uint32_t)(uintptr_t)block << END_SIZE_BITS) + (uint32_t)size);
}

/* What entry_set was given, or 0 if the program holds no block that starts at `address`. */
INLINE size_t entry_size(const void *address)
{
    uint32_t size = LOAD(map_leaf_or_root(address)->ends[map_end(address)]) ^
                    (uint32_t)(uintptr_t)address << END_SIZE_BITS;
    return size < 1U << END_SIZE_BITS ? size : 0;
}

/* Whether a block with this entry starts at `address`, and its first end byte is in place. */
INLINE bool entry_says_live(uint32_t entry, const char *address)
{
    size_t size = entry ^ (uint32_t)(uintptr_t)address << END_SIZE_BITS;
    if (LIKELY(size - (END_UNWATCHED + 1) < (1U << END_SIZE_BITS) - (END_UNWATCHED + 1)))
        return address[size] == END_BYTE;
    return size == END_UNWATCHED;
}

/* There are two end bytes where they fit, so that a stray terminator, which clears one, differs
 * from a page that was given back. */
INLINE void entry_watch(char *block, size_t size, size_t key)
{
    if (LIKELY(size < key)) {
        __builtin_memcpy(block + size, (char[]){END_BYTE, END_BYTE}, 2);
        entry_set(block, size);
        return;
    }
    if (size == key)
        block[size] = END_BYTE;
    entry_set(block, size == key ? size : END_UNWATCHED);
}

/* The program may from now on use all of the block. Threads may say so at the same time, and then
 * store the same. */
INLINE void entry_unwatch(const void *block)
{
    if (entry_size(block) > END_UNWATCHED)
        entry_set(block, END_UNWATCHED);
}

/* Blocks of either kind. */

/* Makes a block the program's, which may use `size` bytes of it. */
INLINE void live_begin(void *block, unsigned class, size_t size)
{
    if (class_is_tiny(class))
        mark_clear(block);
    else
        entry_watch(block, size_max(size, END_UNWATCHED), live_key(class));
}

/* The same for a large block that holds only zeros, and whose pages are to stay untouched. */
INLINE void live_begin_untouched(void *block, unsigned class, size_t size)
{
    entry_set(block, size <= live_key(class) ? size_max(size, END_UNWATCHED) : END_UNWATCHED);
}

/* The size that the program last asked for, if a block starts here and its entry has that. */
INLINE size_t live_size(const void *address, size_t otherwise)
{
    size_t size = class_is_tiny(map_class(address)) ? 0 : entry_size(address);
    return size > END_UNWATCHED ? size : otherwise;
}

INLINE bool live_is_sound(const void *address, unsigned class)
{
    if (class_is_tiny(class))
        return mark_says_live(map_place(address), live_key(class));
    return entry_says_live(MAP_LOAD(map_leaf_or_root(address)->ends[map_end(address)]), address);
}

INLINE void live_end(void *block, unsigned class)
{
    if (class_is_tiny(class))
        mark_set(map_leaf_or_root(block), block);
    else
        STORE(map_leaf_or_root(block)->ends[map_end(block)], 0);
}
