/* Turns frames into functions when first asked, and finds the owners of stacks. */
#include "prof/tally/symbols/names.h"

#include "prof/tally/base/file.h"
#include "prof/tally/symbols/demangle.h"
#include "prof/tally/symbols/package.h"
#include "prof/tally/symbols/symbols.h"
#include "prof/tally/symbols/wrappers.h"

#include <inttypes.h>
#include <limits.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

/* Every stack ends in nameless frames of libc, so missing symbols are mentioned only for a file
 * whose nameless functions own 1% of the bytes. */
#define HINT_SHARE 0.01
#define HINT_LIMIT 3

struct naming {
    struct hash functions[2]; /* by symbol; those of allocators apart */
    struct strings wrappers;
    bool full_names;
};

static void release_naming(void *thing)
{
    struct naming *naming = thing;
    for (size_t i = 0; i < COUNT_OF(naming->functions); i++)
        hash_release(&naming->functions[i]);
}

static struct naming *naming_of(struct profile *profile)
{
    if (profile->naming == NULL) {
        profile->naming = pool_allocate(&profile->pool, sizeof *profile->naming);
        profile_own(profile, profile->naming, release_naming);
    }
    return profile->naming;
}

/* Whether a symbol is what we, or jeprof, wrote in a file for a frame that had no name. */
static bool is_address(const char *symbol)
{
    const char *plus = strrchr(symbol, '+');
    const char *number = plus != NULL ? plus + 1 : symbol;
    return starts_with(number, "0x") && number[2 + strspn(number + 2, "0123456789abcdef")] == '\0';
}

static const char *address_name(struct profile *profile, const struct frame *frame)
{
    if (frame->module == NONE)
        return pool_format(&profile->pool, "0x%" PRIx64, frame->address);
    const struct module *module = &profile->modules.items[frame->module];
    uint64_t offset =
        frame->entry != 0 ? frame->entry : frame->address - module->start + module->offset;
    return pool_format(&profile->pool, "%.*s+0x%" PRIx64, NAME_MAX, path_base(module->path),
                       offset);
}

static struct function describe(struct profile *profile, const char *symbol, bool in_allocator)
{
    struct function function = {symbol, symbol, !is_address(symbol), in_allocator, in_allocator};
    if (function.named) {
        function.full_name = demangle(&profile->pool, symbol);
        function.name = shorten(&profile->pool, function.full_name);
    }
    if (is_mangled(symbol) && !demangler_present())
        profile_caveat(profile, "C++ names stay mangled, and some wrappers go unrecognised, "
                                "because libstdc++.so.6 is not installed.");
    function.wrapper |= is_wrapper(function.name, &profile->naming->wrappers);
    return function;
}

const struct function *frame_function(struct profile *profile, uint32_t index)
{
    struct frame *frame = &profile->frames.items[index];
    if (frame->function == NONE) {
        const char *symbol = frame->symbol != NULL ? frame->symbol : address_name(profile, frame);
        bool in_allocator =
            frame->module != NONE && is_allocator(profile->modules.items[frame->module].path);
        frame->function = hash_intern(&naming_of(profile)->functions[in_allocator], symbol,
                                      strlen(symbol), profile->functions.count);
        if (frame->function == profile->functions.count) {
            struct function function = describe(profile, symbol, in_allocator);
            *ARRAY_PUSH(profile->functions) = function;
        }
    }
    return &profile->functions.items[frame->function];
}

const char *frame_name(struct profile *profile, uint32_t frame)
{
    const struct function *function = frame_function(profile, frame);
    return naming_of(profile)->full_names ? function->full_name : function->name;
}

uint32_t stack_owner(struct profile *profile, uint32_t index)
{
    const struct stack *stack = &profile->stacks.items[index];
    if (stack->depth == 0)
        return NONE;
    uint32_t at = 0;
    while (at + 1 < stack->depth && frame_function(profile, stack->frames[at])->wrapper)
        at++;
    return at;
}

uint32_t stack_owner_frame(struct profile *profile, uint32_t stack)
{
    uint32_t at = stack_owner(profile, stack);
    return at != NONE ? profile->stacks.items[stack].frames[at] : NONE;
}

const char *stack_owner_name(struct profile *profile, uint32_t stack)
{
    uint32_t frame = stack_owner_frame(profile, stack);
    return frame != NONE ? frame_name(profile, frame) : NO_STACK;
}

const char *stack_named_caller(struct profile *profile, uint32_t index)
{
    const struct stack *stack = &profile->stacks.items[index];
    uint32_t owner = stack_owner(profile, index);
    for (uint32_t at = owner; at < stack->depth; at++) {
        const struct function *function = frame_function(profile, stack->frames[at]);
        if (function->named && !function->wrapper)
            return at != owner ? frame_name(profile, stack->frames[at]) : NULL;
    }
    return NULL;
}

/* Adds a hint for each stripped module whose nameless functions own memory. */
static void hint_at_symbols(struct profile *profile, const bool *stripped)
{
    double *nameless = allocate(profile->modules.count, sizeof *nameless), sum = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        uint32_t owner = stack_owner_frame(profile, site->stack);
        sum += site->live.bytes;
        if (owner == NONE)
            continue;
        const struct frame *frame = &profile->frames.items[owner];
        if (frame->module != NONE && frame->symbol == NULL)
            nameless[frame->module] += site->live.bytes;
    }
    for (size_t i = 0, hints = 0; i < profile->modules.count && hints < HINT_LIMIT; i++) {
        const struct module *module = &profile->modules.items[i];
        if (!stripped[i] || nameless[i] <= HINT_SHARE * sum)
            continue;
        profile_caveat(profile, "%s is stripped, so some functions are shown as offsets. %s",
                       path_base(module->path), package_hint(profile, module));
        hints++;
    }
    free(nameless);
}

void names_resolve(struct profile *profile, const struct name_options *options)
{
    static const struct name_options defaults;
    options = options != NULL ? options : &defaults;
    naming_of(profile)->wrappers = options->wrappers;
    naming_of(profile)->full_names = options->full_names;
    bool *stripped = allocate(profile->modules.count, sizeof *stripped);
    symbols_find(profile, options, stripped);
    hint_at_symbols(profile, stripped);
    free(stripped);
}

enum verdict {
    VERDICT_OPEN,
    VERDICT_MATCHES,
    VERDICT_DIFFERS
};

/* `verdicts` remembers, for each function, what the expression made of it. */
static bool stack_matches(struct profile *profile, const struct stack *stack,
                          const regex_t *expression, unsigned char *verdicts)
{
    for (uint32_t at = 0; at < stack->depth; at++) {
        const char *name = frame_name(profile, stack->frames[at]);
        unsigned char *verdict = &verdicts[profile->frames.items[stack->frames[at]].function];
        if (*verdict == VERDICT_OPEN)
            *verdict =
                regexec(expression, name, 0, NULL, 0) == 0 ? VERDICT_MATCHES : VERDICT_DIFFERS;
        if (*verdict == VERDICT_MATCHES)
            return true;
    }
    return false;
}

static bool hide_sites(struct profile *profile, const char *pattern, enum verdict hidden,
                       struct failure *failure)
{
    regex_t expression;
    int error = regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB);
    if (error != 0) {
        char reason[FAILURE_SIZE / 2];
        regerror(error, &expression, reason, sizeof reason);
        return fail(failure, "'%s' is not a regular expression: %s.", pattern, reason);
    }
    unsigned char *verdicts = allocate(profile->frames.count, 1);
    for (size_t i = 0; i < profile->sites.count; i++) {
        struct site *site = &profile->sites.items[i];
        const struct stack *stack = &profile->stacks.items[site->stack];
        bool matches = stack_matches(profile, stack, &expression, verdicts);
        site->hidden |= matches == (hidden == VERDICT_MATCHES);
    }
    free(verdicts);
    regfree(&expression);
    return true;
}

bool names_filter(struct profile *profile, const char *focus, const char *ignore,
                  struct failure *failure)
{
    return (focus == NULL || hide_sites(profile, focus, VERDICT_DIFFERS, failure)) &&
           (ignore == NULL || hide_sites(profile, ignore, VERDICT_MATCHES, failure));
}

const char *frame_place(struct profile *profile, uint32_t index)
{
    const struct frame *frame = index != NONE ? &profile->frames.items[index] : NULL;
    if (frame == NULL || frame->file == NULL)
        return NULL;
    return pool_format(&profile->pool, "%s:%u", frame->file, frame->line);
}
