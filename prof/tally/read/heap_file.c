/* Reads heap files. Both kinds list stacks with their figures, then copy /proc/PID/maps:
 *
 *     heap_v2/PERIOD                          heap profile: FIGURES @ heapprofile
 *       t*: FIGURES                           FIGURES @ 0xLEAF 0xCALLER ...
 *     @ 0xLEAF 0xCALLER ...
 *       t*: FIGURES                           MAPPED_LIBRARIES:
 *       t7: FIGURES
 *
 *     MAPPED_LIBRARIES:
 *
 * FIGURES are "COUNT: BYTES [TOTAL_COUNT: TOTAL_BYTES]". Either kind may follow a table of symbols.
 * The maps are read first, as a stack needs its modules. */
#include "prof/tally/read/heap_file.h"

#include "prof/format/scan.h"
#include "prof/tally/base/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define JEMALLOC_MAGIC "heap_v2/"
#define GPERFTOOLS_MAGIC "heap profile:"
#define SYMBOLS_MAGIC "--- symbol"
#define MAPS_HEADING "\nMAPPED_LIBRARIES:"
#define CUT_SHORT "The file was cut short; take another dump."
/* The kernel's default limit on all of a process's mappings. */
#define MODULE_LIMIT 65530
/* No address space is this large, and sums of such figures stay well within a double. */
#define FIGURE_LIMIT ((uint64_t)1 << 60)

struct figures {
    struct amount live, total;
};

struct reader {
    struct profile *profile;
    struct failure *failure;
    const char *start; /* of the file, for counting lines */
    struct scan text;  /* what is left before the maps */
    struct scan line;  /* what is left of the present line */

    struct hash addresses; /* to indexes of `symbols` */
    ARRAY(const char *) symbols;
    struct hash threads; /* from jemalloc's numbers */
    uint32_t site;       /* whose figures are being read, or NONE */
    bool awaits_figures;
};

static bool refuse(struct reader *reader, const char *reason)
{
    size_t line = 1;
    for (const char *at = reader->start; at < reader->line.at; at++)
        line += *at == '\n';
    return fail(reader->failure, "%s, line %zu: %s", reader->profile->source, line, reason);
}

/* Editors and mail programs leave blanks at the ends of lines. */
static bool scan_trimmed_line(struct scan *text, struct scan *line)
{
    if (!scan_line(text, line))
        return false;
    while (line->end != line->at && (line->end[-1] == ' ' || line->end[-1] == '\t'))
        line->end--;
    return true;
}

static bool next_line(struct reader *reader)
{
    while (scan_trimmed_line(&reader->text, &reader->line)) {
        if (!scan_at_end(&reader->line))
            return true;
    }
    return false;
}

bool heap_file_detect(const void *data, size_t size)
{
    struct scan text = {data, (const char *)data + size};
    return scan_literal(&text, JEMALLOC_MAGIC) || scan_literal(&text, GPERFTOOLS_MAGIC) ||
           scan_literal(&text, SYMBOLS_MAGIC);
}

/* jeprof writes inlined calls as "outer--inner", and may end a name in its address: "<0000...>". */
static const char *copy_symbol(struct profile *profile, struct scan name)
{
    enum {
        ADDRESS_DIGITS = 16
    };
    char *symbol =
        pool_copy(&profile->pool, name.at, size_min(scan_size(&name), PROFILE_SYMBOL_LIMIT));
    size_t word = strlen("operator");
    char *joint = strstr(symbol, "--");
    if (joint != NULL && (size_t)(joint - symbol) >= word &&
        strncmp(joint - word, "operator", word) == 0)
        joint = strstr(joint + 2, "--");
    if (joint != NULL)
        *joint = '\0';
    char *angle = strrchr(symbol, '<');
    if (angle != NULL && strspn(angle + 1, "0123456789abcdef") == ADDRESS_DIGITS &&
        strcmp(angle + 1 + ADDRESS_DIGITS, ">") == 0)
        *angle = '\0';
    return symbol[0] == '\0' || strcmp(symbol, "??") == 0 ? NULL : symbol;
}

/* Leaves the reader on the profile's first line. */
static bool read_symbols(struct reader *reader)
{
    struct scan *line = &reader->line;
    while (next_line(reader)) {
        uint64_t address;
        if (heap_file_detect(line->at, scan_size(line)))
            return true;
        if (scan_literal(line, "---") || scan_literal(line, "binary="))
            continue;
        if (!scan_hex(line, &address))
            return refuse(reader, "expected an address and its symbol.");
        scan_at_end(line);
        if (hash_intern(&reader->addresses, &address, sizeof address, reader->symbols.count) ==
            reader->symbols.count)
            *ARRAY_PUSH(reader->symbols) = copy_symbol(reader->profile, *line);
    }
    return refuse(reader, "no profile follows the symbols. " CUT_SHORT);
}

/* In the table, a leaf is under its address and a caller under the byte before. */
static void name_frames(struct reader *reader, const struct stack *stack)
{
    for (uint32_t at = 0; at < stack->depth; at++) {
        struct frame *frame = &reader->profile->frames.items[stack->frames[at]];
        uint64_t key = frame->address - (at != 0);
        uint32_t symbol =
            frame->symbol == NULL ? hash_find(&reader->addresses, &key, sizeof key) : NONE;
        if (symbol < reader->symbols.count)
            frame->symbol = reader->symbols.items[symbol];
    }
}

/* Reads the addresses that follow "@", and makes their site the present one. */
static bool read_stack(struct reader *reader)
{
    uint64_t addresses[PROFILE_DEPTH_LIMIT];
    size_t depth = 0;
    while (!scan_at_end(&reader->line)) {
        if (depth == PROFILE_DEPTH_LIMIT)
            return refuse(reader, "the stack is too deep: the limit is 1,024 frames.");
        if (!scan_hex(&reader->line, &addresses[depth++]))
            return refuse(reader, "expected a hexadecimal address of at most 64 bits.");
    }
    uint32_t stack = profile_stack_at(reader->profile, addresses, depth);
    if (reader->symbols.count != 0)
        name_frames(reader, &reader->profile->stacks.items[stack]);
    reader->site = profile_site(reader->profile, stack, SITE_HEAP);
    return true;
}

/* Reads "COUNT: BYTES", and scales both by the chance that a block of the mean size was seen. */
static bool scan_amount(struct scan *line, uint64_t period, struct amount *amount)
{
    uint64_t count, bytes;
    if (!scan_decimal(line, &count) || !scan_literal(line, ":") || !scan_decimal(line, &bytes) ||
        count > FIGURE_LIMIT || bytes > FIGURE_LIMIT)
        return false;
    double scale = 1;
    if (period != 0 && count != 0 && bytes != 0)
        scale = -1 / expm1(-(double)bytes / (double)count / (double)period);
    *amount = (struct amount){.bytes = (double)bytes * scale, .count = (double)count * scale};
    amount->variance = estimate_variance(amount->bytes, amount->count, period);
    return true;
}

static bool read_figures(struct reader *reader, struct figures *figures)
{
    struct scan *line = &reader->line;
    uint64_t period = reader->profile->sample_period;
    if (scan_amount(line, period, &figures->live) && scan_literal(line, "[") &&
        scan_amount(line, period, &figures->total) && scan_literal(line, "]"))
        return true;
    return refuse(reader, "expected 'COUNT: BYTES [COUNT: BYTES]', each from 0 to 2^60.");
}

static void add_to_site(struct reader *reader, const struct figures *figures)
{
    struct site *site = &reader->profile->sites.items[reader->site];
    amount_add(&site->live, &figures->live);
    amount_add(&site->total, &figures->total);
    reader->profile->has_totals |= figures->total.bytes > 0;
}

static bool read_gperftools(struct reader *reader)
{
    struct scan *line = &reader->line;
    struct figures figures;
    if (!read_figures(reader, &figures))
        return false;
    bool known = scan_literal(line, "@") &&
                 (scan_literal(line, JEMALLOC_MAGIC)
                      ? scan_decimal(line, &reader->profile->sample_period)
                      : scan_literal(line, "heapprofile") || scan_literal(line, "growth"));
    if (!known)
        return refuse(reader, "expected '@ heapprofile' or '@ heap_v2/PERIOD'.");
    while (next_line(reader)) {
        if (!read_figures(reader, &figures))
            return false;
        if (!scan_literal(line, "@"))
            return refuse(reader, "expected '@' and a stack.");
        if (!read_stack(reader))
            return false;
        add_to_site(reader, &figures);
    }
    return true;
}

/* A thread's name, if it has one, follows its figures in the summary at the top. */
static uint32_t find_thread(struct reader *reader, uint64_t number)
{
    struct profile *profile = reader->profile;
    uint32_t thread = hash_intern(&reader->threads, &number, sizeof number, profile->threads.count);
    if (thread == profile->threads.count) {
        scan_at_end(&reader->line);
        profile_thread(profile, number,
                       pool_copy(&profile->pool, reader->line.at, scan_size(&reader->line)));
    }
    return thread;
}

/* Reads what follows the "t" of a line of figures. */
static bool read_thread_line(struct reader *reader)
{
    uint64_t number = 0;
    struct figures figures;
    bool all = scan_literal(&reader->line, "*");
    if ((!all && !scan_decimal(&reader->line, &number)) || !scan_literal(&reader->line, ":"))
        return refuse(reader, "expected 't*:' or a thread's number.");
    if (!read_figures(reader, &figures))
        return false;
    uint32_t thread = all ? NONE : find_thread(reader, number);
    if (reader->site == NONE)
        return true;
    if (all != reader->awaits_figures)
        return refuse(reader, "a stack must be followed by exactly one 't*:' line.");
    reader->awaits_figures = false;
    if (all) {
        add_to_site(reader, &figures);
        return true;
    }
    uint32_t part = profile_part(reader->profile, reader->site, thread, TRACKING_UNKNOWN);
    amount_add(&reader->profile->parts.items[part].live, &figures.live);
    amount_add(&reader->profile->parts.items[part].total, &figures.total);
    return true;
}

static bool read_errors(struct reader *reader)
{
    uint64_t live, total;
    if (reader->site == NONE || !scan_decimal(&reader->line, &live) ||
        !scan_decimal(&reader->line, &total))
        return refuse(reader, "expected two standard errors, after a stack's figures.");
    struct site *site = &reader->profile->sites.items[reader->site];
    site->live.variance += (double)live * (double)live;
    site->total.variance += (double)total * (double)total;
    return true;
}

static bool read_jemalloc(struct reader *reader)
{
    struct scan *line = &reader->line;
    if (!scan_decimal(line, &reader->profile->sample_period) || !scan_at_end(line))
        return refuse(reader, "expected the sampling period after 'heap_v2/'.");
    reader->profile->foreign_thread_ids = true;
    while (next_line(reader)) {
        bool read;
        if (scan_literal(line, "t"))
            read = read_thread_line(reader);
        else if (!reader->awaits_figures && scan_literal(line, "@"))
            read = reader->awaits_figures = read_stack(reader);
        else if (scan_literal(line, HEAP_FILE_ERRORS))
            read = read_errors(reader);
        else if (scan_literal(line, "f:")) /* one recent block, in newer versions */
            read = true;
        else
            read = refuse(reader, reader->awaits_figures ? "expected 't*:' and the stack's figures."
                                                         : "expected '@' and a stack.");
        if (!read)
            return false;
    }
    return !reader->awaits_figures || refuse(reader, "the last stack has no figures.");
}

/* "build-id: HEX", which our own files add, belongs to the mapping on the line before. */
static void read_build_id(struct profile *profile, struct scan line)
{
    struct scan id;
    if (scan_literal(&line, HEAP_FILE_BUILD_ID) && scan_word(&line, &id) &&
        profile->modules.count != 0)
        profile->modules.items[profile->modules.count - 1].build_id =
            pool_copy(&profile->pool, id.at, scan_size(&id));
}

/* The program is the first file that has code and is not named like a library. */
static bool read_maps(struct reader *reader, struct scan maps)
{
    struct profile *profile = reader->profile;
    while (scan_trimmed_line(&maps, &reader->line)) {
        struct maps_line mapping;
        if (!scan_maps_line(reader->line, &mapping)) {
            read_build_id(profile, reader->line);
            continue;
        }
        if (!mapping.executable || scan_size(&mapping.path) == 0)
            continue;
        if (profile->modules.count == MODULE_LIMIT)
            return refuse(reader, "too many mappings with code: the limit is 65,530.");
        struct module module = {
            .path = pool_copy(&profile->pool, mapping.path.at, scan_size(&mapping.path)),
            .start = mapping.start,
            .end = mapping.end,
            .offset = mapping.offset,
            .deleted = mapping.deleted,
            .inode = mapping.inode,
        };
        const char *name = path_base(module.path);
        module.is_main =
            profile->process.name[0] == '\0' && name != module.path && strstr(name, ".so") == NULL;
        if (module.is_main)
            profile->process.name = name;
        profile_add_module(profile, &module);
    }
    return true;
}

/* Reads the maps and takes them off the text. Their heading is the only proof that no stack is
 * missing, so a file without it is refused, unless it has its symbols inside. */
static bool split_maps(struct reader *reader, bool symbolized)
{
    struct scan *text = &reader->text;
    const char *heading = memmem(text->at, scan_size(text), MAPS_HEADING, strlen(MAPS_HEADING));
    reader->line = (struct scan){text->end - 1, text->end};
    if (heading == NULL)
        return symbolized || refuse(reader, "MAPPED_LIBRARIES is missing. " CUT_SHORT);
    struct scan maps = {heading + 1, text->end};
    scan_line(&maps, &reader->line);
    text->end = heading;
    return read_maps(reader, maps);
}

static void note_strays(struct profile *profile)
{
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        if (frame->module == NONE && frame->symbol == NULL) {
            profile_caveat(profile,
                           "Some addresses lie in no file that %s lists, and have no "
                           "names: their code was unloaded or generated, or the list was "
                           "cut short.",
                           profile->source);
            return;
        }
    }
}

static void note_size_classes(struct profile *profile)
{
    for (size_t i = 0; i < profile->frames.count; i++) {
        uint32_t module = profile->frames.items[i].module;
        if (module != NONE && strstr(path_base(profile->modules.items[module].path), "jemalloc")) {
            profile_caveat(profile, "jemalloc counts size classes, which are up to 25%% above the "
                                    "sizes requested, and does not see mappings.");
            return;
        }
    }
}

static bool read_file(struct reader *reader)
{
    struct scan first = reader->text;
    if (scan_size(&first) == 0)
        return refuse(reader, "the file is empty.");
    if (!heap_file_detect(first.at, scan_size(&first)))
        return refuse(reader, "this is not a recording, nor a heap file from tallymalloc, jemalloc "
                              "('heap_v2/') or gperftools ('heap profile:').");
    if (!split_maps(reader, scan_literal(&first, SYMBOLS_MAGIC)) || !next_line(reader))
        return false;
    if (scan_literal(&reader->line, SYMBOLS_MAGIC) && !read_symbols(reader))
        return false;
    if (scan_literal(&reader->line, JEMALLOC_MAGIC))
        return read_jemalloc(reader);
    if (scan_literal(&reader->line, GPERFTOOLS_MAGIC))
        return read_gperftools(reader);
    return refuse(reader, "expected a heap profile after the symbols.");
}

bool heap_file_read(struct profile *profile, const void *data, size_t size, struct failure *failure)
{
    const char *start = size != 0 ? data : "";
    struct reader reader = {.profile = profile, .failure = failure, .start = start, .site = NONE};
    reader.text = reader.line = (struct scan){start, start + size};
    profile->heap_only = true;
    bool read = read_file(&reader);
    if (read) {
        note_strays(profile);
        note_size_classes(profile);
    }
    hash_release(&reader.addresses);
    hash_release(&reader.threads);
    free((void *)reader.symbols.items);
    return read;
}
