/* Reads 64-bit little-endian ELF files that lie in memory. Nothing in a file is trusted: every
 * offset is checked, and the work is linear in its size but for sorting. */
#pragma once

#include "prof/tally/symbols/extents.h"

#include <elf.h>

/* Hex digits of the longest build id that counts, and a NUL. */
#define BUILD_ID_TEXT_SIZE 65

struct elf {
    const unsigned char *data;
    size_t size;
    uint64_t segments_at, sections_at;
    size_t segment_count, section_count, names_section;
};

struct elf_bytes {
    const unsigned char *data; /* NULL if absent */
    size_t size;
    uint64_t address; /* at link time */
};

INLINE bool elf_holds(const struct elf_bytes *bytes, uint64_t address)
{
    return address - bytes->address < bytes->size;
}

/* Returns false if the bytes are not such a file. They must outlive `elf`. */
bool elf_parse(struct elf *elf, const void *data, size_t size);

/* The first section of that name that has contents. */
struct elf_bytes elf_section(const struct elf *elf, const char *name);

/* In lower-case hex; empty if the file has none. */
void elf_build_id(const struct elf *elf, char text[BUILD_ID_TEXT_SIZE]);

/* The name of the separate debug file, and its checksum; NULL if the file names none. */
const char *elf_debug_link(const struct elf *elf, uint32_t *checksum);

/* The first executable segment that ends after the file offset `from`. */
bool elf_code_segment(const struct elf *elf, uint64_t from, Elf64_Phdr *segment);

/* Whether the file defines a dynamic symbol of this name. */
bool elf_exports(const struct elf *elf, const char *name);

/* Visits each function that the file defines, once for each of its tables of symbols that has it.
 */
typedef void elf_visitor(const Elf64_Sym *symbol, const char *name, void *context);
void elf_visit_functions(const struct elf *elf, elf_visitor *visit, void *context);

/* Each answers those of the lookups, sorted by address, that are not yet `found`: with the function
 * symbol, or the .eh_frame entry, whose extent holds the address. */
void elf_find_symbols(const struct elf *elf, struct lookup *lookups, size_t count);
void elf_find_unwind_entries(const struct elf *elf, struct lookup *lookups, size_t count);

/* More than the server's class of storage engines has. */
#define ELF_METHODS_MOST 256

/* The virtual functions of a class, in the order of its table. A slot is 0 if its function is pure
 * or in another file, and past the end. */
struct elf_methods {
    uint64_t slots[ELF_METHODS_MOST];
};

/* Classes go by their mangled names. All slots are 0 in any doubt. */
struct elf_methods elf_find_methods(const struct elf *elf, const char *class);
/* Returns how many slots hold the function, and gives the last of them. */
size_t elf_method_uses(const struct elf_methods *methods, uint64_t function, size_t *slot);

/* Gives the address and the size of the function of `class` that overrides the same virtual one as
 * a known function of `sibling` does. Fails in any doubt. */
bool elf_find_override(const struct elf *elf, const char *class, const char *sibling,
                       uint64_t siblings_function, Elf64_Sym *symbol);
