/* Finds a virtual function of a stripped program, by the type information of the C++ ABI:
 *
 *     table:  | type | function | function | ...
 *                \--> | - | name |
 *                            \--> "7ha_heap"
 *
 * In a position-independent program each of these pointers has a relocation. */
#include "prof/tally/symbols/elf.h"

#include <stdlib.h>
#include <string.h>

#define POINTER_SIZE 8
/* Of a table, and of the function. */
#define SIZE_MOST (4 * KIB)

struct pointers {
    struct elf_bytes relocations, texts;
};

/* Gives the next pointer from byte `*at` of the relocations on. */
static bool next_pointer(const struct pointers *pointers, size_t *at, Elf64_Rela *pointer)
{
    while (*at + sizeof *pointer <= pointers->relocations.size) {
        memcpy(pointer, pointers->relocations.data + *at, sizeof *pointer);
        *at += sizeof *pointer;
        if (pointer->r_info == R_X86_64_RELATIVE || pointer->r_info == R_AARCH64_RELATIVE)
            return true;
    }
    return false;
}

/* Where the pointer to `target` lies, or with `text` the one to that. 0 unless there is just one.
 */
static uint64_t only_pointer(const struct pointers *pointers, uint64_t target, const char *text)
{
    const struct elf_bytes *texts = &pointers->texts;
    uint64_t place = 0, count = 0;
    Elf64_Rela each;
    for (size_t at = 0; next_pointer(pointers, &at, &each);) {
        uint64_t offset = (uint64_t)each.r_addend - texts->address;
        if (text ? offset < texts->size && texts->size - offset > strlen(text) &&
                       memcmp(texts->data + offset, text, strlen(text) + 1) == 0
                 : (uint64_t)each.r_addend == target) {
            place = each.r_offset;
            count++;
        }
    }
    return count == 1 ? place : 0;
}

static uint64_t table_of(const struct pointers *pointers, const char *class)
{
    uint64_t name = only_pointer(pointers, 0, class);
    return name ? only_pointer(pointers, name - POINTER_SIZE, NULL) : 0;
}

static uint64_t size_of_function(const struct elf *elf, uint64_t start)
{
    struct lookup *lookups = allocate(SIZE_MOST, sizeof *lookups);
    for (size_t i = 0; i < SIZE_MOST; i++)
        lookups[i].address = start + i;
    elf_find_unwind_entries(elf, lookups, SIZE_MOST);
    uint64_t size = 0;
    while (size < SIZE_MOST && lookups[size].found && lookups[size].entry == start)
        size++;
    free(lookups);
    return size;
}

bool elf_find_override(const struct elf *elf, const char *class, const char *sibling,
                       uint64_t siblings_function, Elf64_Sym *symbol)
{
    struct pointers pointers = {elf_section(elf, ".rela.dyn"), elf_section(elf, ".rodata")};
    uint64_t table = table_of(&pointers, class), other = table_of(&pointers, sibling);
    uint64_t slot = only_pointer(&pointers, siblings_function, NULL) - other;
    if (!table || !other || !slot || slot > SIZE_MOST)
        return false;
    Elf64_Rela each;
    for (size_t at = 0; next_pointer(&pointers, &at, &each);) {
        if (each.r_offset == table + slot && each.r_addend > 0) {
            uint64_t start = (uint64_t)each.r_addend;
            *symbol = (Elf64_Sym){.st_value = start, .st_size = size_of_function(elf, start)};
            return symbol->st_size;
        }
    }
    return false;
}
