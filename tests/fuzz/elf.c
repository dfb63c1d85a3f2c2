/* ELF files as `tally` reads them: notes, links, symbols and unwind entries, and the names found.
 */
#include "prof/tally/symbols/elf.h"
#include "prof/tally/symbols/demangle.h"
#include "prof/tally/symbols/symbols.h"
#include "prof/tally/symbols/wrappers.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

/* More questions for a larger file, so that work for each pair of the two would show. */
#define BYTES_PER_LOOKUP 128
#define LOOKUP_STRIDE 8

static void use_symbol(const char *symbol)
{
    struct pool pool = {0};
    symbol = pool_copy(&pool, symbol, strnlen(symbol, PROFILE_SYMBOL_LIMIT));
    const char *full_name = demangle(&pool, symbol), *name = shorten(&pool, full_name);
    CHECK(strlen(name) <= strlen(full_name));
    is_wrapper(name, &(struct strings){0});
    pool_release(&pool);
}

static void look_up(const struct elf *elf,
                    void (*find)(const struct elf *, struct lookup *, size_t))
{
    size_t count = 1 + elf->size / BYTES_PER_LOOKUP;
    struct lookup *lookups = allocate(count, sizeof *lookups);
    uint64_t code = elf_section(elf, ".text").address % GIB;
    for (size_t i = 0; i < count; i++)
        lookups[i].address = code + LOOKUP_STRIDE * i;
    find(elf, lookups, count);
    for (size_t i = 0; i < count; i++) {
        const char *symbol = lookups[i].symbol;
        CHECK(lookups[i].found ? lookups[i].entry <= lookups[i].address : symbol == NULL);
        if (symbol != NULL && (i == 0 || symbol != lookups[i - 1].symbol))
            use_symbol(symbol);
    }
    free(lookups);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct elf elf;
    if (!elf_parse(&elf, data, size))
        return 0;
    char build_id[BUILD_ID_TEXT_SIZE];
    elf_build_id(&elf, build_id);
    CHECK(build_id[strspn(build_id, "0123456789abcdef")] == '\0');
    uint32_t checksum;
    const char *link = elf_debug_link(&elf, &checksum);
    CHECK(link == NULL || strchr(link, '/') == NULL);
    Elf64_Phdr code;
    CHECK(!elf_code_segment(&elf, 0, &code) || code.p_type == PT_LOAD);
    look_up(&elf, elf_find_symbols);
    look_up(&elf, elf_find_unwind_entries);
    Elf64_Sym symbol;
    uint64_t function = elf_section(&elf, ".text").address;
    CHECK(!elf_find_override(&elf, "1a", "1b", function, &symbol) || symbol.st_size);
    return 0;
}
