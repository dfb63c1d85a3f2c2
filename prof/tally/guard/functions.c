/* See functions.h. */
#include "prof/tally/guard/functions.h"

#include "prof/tally/mysql/safety/landmarks.h"
#include "prof/tally/symbols/binary.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct reading {
    struct functions *functions;
    uint64_t bias;
    uint64_t aria_write_row; /* at link time, or 0 */
};

static void add_landmark(const Elf64_Sym *symbol, const char *name, void *context)
{
    struct reading *reading = context;
    unsigned signs = symbol->st_size ? symbol_signs(name) : 0;
    uint64_t start = reading->bias + symbol->st_value;
    if (strcmp(name, "_ZN8ha_maria9write_rowEPKh") == 0)
        reading->aria_write_row = symbol->st_value;
    if (signs)
        *ARRAY_PUSH(reading->functions->landmarks) =
            (struct landmark){start, start + symbol->st_size, signs,
                              pool_copy(&reading->functions->pool, name, strlen(name))};
}

/* MariaDB does not export the function that adds a row to a temporary table in memory, and its
 * later builds have inlined the caller that it does export. */
static void read_landmarks(const struct elf *elf, struct reading *reading)
{
    elf_visit_functions(elf, add_landmark, reading);
    Elf64_Sym symbol;
    if (reading->aria_write_row &&
        elf_find_override(elf, "7ha_heap", "8ha_maria", reading->aria_write_row, &symbol))
        add_landmark(&symbol, "_ZN7ha_heap9write_rowEPKh", reading);
}

/* Landmarks do not overlap, but one can have two names, and be in both tables of symbols. */
static int compare_extents(const void *left, const void *right)
{
    const struct landmark *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

bool functions_read(struct functions *functions, struct profile *profile, struct failure *failure)
{
    struct search search;
    search_start(&search, profile, &(struct name_options){0});
    for (size_t i = 0; i < profile->modules.count; i++) {
        struct module *module = &profile->modules.items[i];
        struct binary binary = {0};
        if (module->is_main && binary_find(&search, module, &binary) == FOUND)
            read_landmarks(&binary.elf, &(struct reading){functions, module->bias, 0});
        binary_close(&binary);
    }
    search_end(&search);
    struct landmark *all = functions->landmarks.items;
    sort_items(all, functions->landmarks.count, sizeof *all, compare_extents);
    size_t kept = 0;
    for (size_t i = 0; i < functions->landmarks.count; i++) {
        if (!kept || all[i].start >= all[kept - 1].end)
            all[kept++] = all[i];
    }
    functions->landmarks.count = kept;
    return kept || fail(failure,
                        "The program file of %s cannot be read here, or has been replaced since it "
                        "started. Without it no statement can be judged.",
                        profile->source);
}

void functions_release(struct functions *functions)
{
    free(functions->landmarks.items);
    pool_release(&functions->pool);
}

void functions_name(const struct functions *functions, struct profile *profile)
{
    for (size_t i = 0; i < profile->frames.count; i++) {
        struct frame *frame = &profile->frames.items[i];
        struct landmark call = {frame->address - 1, frame->address, 0, NULL};
        const struct landmark *found =
            bsearch(&call, functions->landmarks.items, functions->landmarks.count, sizeof call,
                    compare_extents);
        if (found && !frame->symbol)
            frame->symbol = profile_string(profile, found->symbol);
    }
}

static enum place_kind kind_of(unsigned signs)
{
    return signs & (SIGN_LATCH | SIGN_SERVER | SIGN_COMMIT) ? PLACE_FORBIDDEN
           : signs & SIGN_CLIENT                            ? PLACE_ROOT
           : signs & SIGN_PLACE                             ? PLACE_ANYWHERE_IN
           : signs & SIGN_DIRECT_PLACE                      ? PLACE_DIRECT
           : signs & SIGN_WRAPPER                           ? PLACE_WRAPPER
                                                            : PLACE_NONE;
}

void functions_list_places(const struct functions *functions, struct buffer *text)
{
    uint64_t previous = 0;
    for (size_t i = 0; i < functions->landmarks.count; i++) {
        const struct landmark *landmark = &functions->landmarks.items[i];
        if (kind_of(landmark->signs) == PLACE_NONE)
            continue;
        buffer_format(text, "%" PRIu64 " %" PRIu64 " %u ", landmark->start - previous,
                      landmark->end - landmark->start, kind_of(landmark->signs));
        previous = landmark->end;
    }
}
