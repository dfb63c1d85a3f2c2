/* Finds the virtual functions of a stripped program, by the type information of the C++ ABI:
 *
 *     table:  | 0 | type | function | function | ...
 *                    \--> | - | name |
 *                                \--> "7ha_heap"
 *
 * The type information of a subclass points to the same type, but no 0 comes before that. */
#include "prof/tally/symbols/elf.h"

#include <stdlib.h>
#include <string.h>

#define POINTER_SIZE 8
#define FUNCTION_SIZE_MOST (4 * KIB)

static uint64_t pointer_at(const struct elf_bytes *bytes, size_t index)
{
    uint64_t pointer = 0;
    if (index < bytes->size / POINTER_SIZE)
        memcpy(&pointer, bytes->data + index * POINTER_SIZE, POINTER_SIZE);
    return pointer;
}

static bool is_text_at(const struct elf_bytes *texts, uint64_t address, const char *text)
{
    size_t offset = address - texts->address;
    return elf_holds(texts, address) && texts->size - offset > strlen(text) &&
           strcmp((const char *)texts->data + offset, text) == 0;
}

/* Where in `tables` the first function of the class is. 0 unless it has one name and one table. */
static size_t find_table(const struct elf_bytes *tables, const struct elf_bytes *texts,
                         const char *class)
{
    size_t count = tables->size / POINTER_SIZE, names = 0, found = 0, table = 0;
    uint64_t type = 0;
    for (size_t i = 1; i < count; i++) {
        if (is_text_at(texts, pointer_at(tables, i), class)) {
            type = tables->address + (i - 1) * POINTER_SIZE;
            names++;
        }
    }
    for (size_t i = 1; names == 1 && i < count; i++) {
        if (pointer_at(tables, i) == type && pointer_at(tables, i - 1) == 0) {
            table = i + 1;
            found++;
        }
    }
    return found == 1 ? table : 0;
}

struct elf_methods elf_find_methods(const struct elf *elf, const char *class)
{
    struct elf_bytes tables = elf_section(elf, ".data.rel.ro"), texts = elf_section(elf, ".rodata");
    struct elf_bytes code = elf_section(elf, ".text");
    struct elf_methods methods = {0};
    size_t table = find_table(&tables, &texts, class);
    for (size_t slot = 0; table && slot < ELF_METHODS_MOST; slot++) {
        uint64_t method = pointer_at(&tables, table + slot);
        if (method && !elf_holds(&code, method))
            break;
        methods.slots[slot] = method;
    }
    return methods;
}

size_t elf_method_uses(const struct elf_methods *methods, uint64_t function, size_t *slot)
{
    size_t uses = 0;
    for (size_t i = 0; i < ELF_METHODS_MOST; i++) {
        if (methods->slots[i] == function) {
            *slot = i;
            uses++;
        }
    }
    return uses;
}

static uint64_t size_of_function(const struct elf *elf, uint64_t start)
{
    struct lookup *lookups = allocate(FUNCTION_SIZE_MOST, sizeof *lookups);
    for (size_t i = 0; i < FUNCTION_SIZE_MOST; i++)
        lookups[i].address = start + i;
    elf_find_unwind_entries(elf, lookups, FUNCTION_SIZE_MOST);
    uint64_t size = 0;
    while (size < FUNCTION_SIZE_MOST && lookups[size].found && lookups[size].entry == start)
        size++;
    free(lookups);
    return size;
}

bool elf_find_override(const struct elf *elf, const char *class, const char *sibling,
                       uint64_t siblings_function, Elf64_Sym *symbol)
{
    struct elf_methods others = elf_find_methods(elf, sibling);
    size_t slot;
    if (elf_method_uses(&others, siblings_function, &slot) != 1)
        return false;
    uint64_t start = elf_find_methods(elf, class).slots[slot];
    *symbol = (Elf64_Sym){.st_value = start, .st_size = start ? size_of_function(elf, start) : 0};
    return symbol->st_size;
}
