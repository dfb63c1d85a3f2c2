/* See places.h.
 *
 * MariaDB exports its SQL layer but none of its storage engines, so stripping leaves all of InnoDB,
 * MEMORY and performance_schema without names. Two kinds of landmark survive: code that passes its
 * own file's name to an assertion or a mutex, and the methods in each engine's handler class. The
 * linker keeps a file's code together, so code between two landmarks of one folder is most likely
 * of that folder. That is an inference, and a group that rests on it is marked as unsure.
 *
 * Nothing in the file is trusted, and the work is linear in its size but for sorting. */
#include "prof/tally/mysql/analysis/places.h"

#include <stdlib.h>
#include <string.h>

/* Both servers export this, and other programs are not worth the search. */
#define SERVER_SYMBOL "server_version"
#define PATH_MOST 256
/* More than all of performance_schema, the engine with the fewest landmarks. */
#define GAP_MOST MIB
/* GCC moves a failing assertion far from its function. The moved code names its file this soon. */
#define COLD_DISTANCE_LEAST (64 * KIB)
#define COLD_PREFIX_MOST 40
/* How many instructions may come between the two that load an address on aarch64. */
#define PAIR_DISTANCE 4

static const char *const top_folders[] = {"storage/", "mysys/", "sql/"};

/* By their names in the run-time type information. What they inherit lies in the SQL layer. */
#define BASE_CLASS "7handler"
static const struct {
    const char *name, *path;
} handlers[] = {{"13ha_perfschema", "storage/perfschema/ha_perfschema.cc"},
                {"7ha_heap", "storage/heap/ha_heap.cc"},
                {"11ha_innobase", "storage/innobase/handler/ha_innodb.cc"},
                {"9ha_myisam", "storage/myisam/ha_myisam.cc"}};

struct landmark {
    uint64_t address;
    const char *path;
};

struct survey {
    struct elf_bytes code, constants;
    ARRAY(struct landmark) landmarks;
};

static uint32_t word_at(const struct elf_bytes *bytes, size_t offset)
{
    uint32_t word;
    memcpy(&word, bytes->data + offset, sizeof word);
    return word;
}

/* If the text at `address` is the path of a source file, returns it from its top folder on. */
static const char *source_path(const struct survey *survey, uint64_t address)
{
    if (!elf_holds(&survey->constants, address))
        return NULL;
    size_t offset = address - survey->constants.address;
    size_t room = size_min(survey->constants.size - offset, PATH_MOST);
    const char *text = (const char *)survey->constants.data + offset;
    const char *ending = strnlen(text, room) < room ? strrchr(text, '.') : NULL;
    if (!ending || (strcmp(ending, ".c") != 0 && strcmp(ending, ".cc") != 0))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(top_folders); i++) {
        const char *path = strstr(text, top_folders[i]);
        if (path)
            return path;
    }
    return text;
}

static void add_landmark(struct survey *survey, uint64_t address, const char *path)
{
    if (path)
        *ARRAY_PUSH(survey->landmarks) = (struct landmark){address, path};
}

static int compare_landmarks(const void *left, const void *right)
{
    const struct landmark *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* The index of the first of `count` sorted landmarks that is at or after `address`. */
static size_t first_from(const struct survey *survey, size_t count, uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (survey->landmarks.items[middle].address < address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* An x86-64 instruction that ends with a distance from its own end. Its second byte and its last
 * are known under a mask. */
struct relative {
    unsigned char opcode, second, second_mask, last, last_mask;
};

static const struct relative load_address = {0x8d, 0x05, 0xc7, 0, 0};
static const struct relative jump_back_if = {0x0f, 0x80, 0xf0, 0x80, 0x80};

typedef unsigned char lanes __attribute__((vector_size(16), aligned(1), may_alias));

/* Finds the next such instruction from `*at` on, trying 16 places at once. Returns the address that
 * it means, or 0 near the end of the code. */
static uint64_t next_relative(const struct elf_bytes *code, size_t *at, struct relative wanted)
{
    enum {
        LENGTH = 6
    };
    for (size_t from = *at; from + LENGTH + sizeof(lanes) <= code->size; from += sizeof(lanes)) {
        const unsigned char *bytes = code->data + from;
        typedef uint64_t halves __attribute__((vector_size(sizeof(lanes))));
        halves found =
            (halves)((*(const lanes *)bytes == wanted.opcode) &
                     ((*(const lanes *)(bytes + 1) & wanted.second_mask) == wanted.second) &
                     ((*(const lanes *)(bytes + LENGTH - 1) & wanted.last_mask) == wanted.last));
        if (!(found[0] | found[1]))
            continue;
        int bit = found[0] ? __builtin_ctzll(found[0]) : 64 + __builtin_ctzll(found[1]);
        size_t start = from + (size_t)bit / 8;
        *at = start + 1;
        return code->address + start + LENGTH + (uint64_t)(int32_t)word_at(code, start + 2);
    }
    return 0;
}

static void survey_x86(struct survey *survey)
{
    const struct elf_bytes *code = &survey->code;
    uint64_t target;
    for (size_t at = 0; (target = next_relative(code, &at, load_address));)
        add_landmark(survey, code->address + at, source_path(survey, target));
    size_t direct = survey->landmarks.count;
    for (size_t at = 0; (target = next_relative(code, &at, jump_back_if));) {
        if (!elf_holds(code, target) || target + COLD_DISTANCE_LEAST > code->address + at)
            continue;
        size_t next = first_from(survey, direct, target);
        if (next < direct && survey->landmarks.items[next].address - target <= COLD_PREFIX_MOST)
            add_landmark(survey, code->address + at, survey->landmarks.items[next].path);
    }
}

/* An address is loaded as its 4 KiB page, by ADRP, and its offset in that page, by ADD. */
static void survey_aarch64(struct survey *survey)
{
    const struct elf_bytes *code = &survey->code;
    for (size_t at = 0; at + (PAIR_DISTANCE + 1) * sizeof(uint32_t) <= code->size;
         at += sizeof(uint32_t)) {
        uint32_t adrp = word_at(code, at);
        if ((adrp & 0x9f000000) != 0x90000000)
            continue;
        int64_t pages = (int32_t)((adrp >> 5 << 2 | (adrp >> 29 & 3)) << 11) >> 11;
        uint64_t page = ((code->address + at) >> 12) + (uint64_t)pages;
        for (size_t later = 1; later <= PAIR_DISTANCE; later++) {
            uint32_t add = word_at(code, at + later * sizeof(uint32_t));
            if ((add & 0xffc00000) == 0x91000000 && (add >> 5 & 31) == (adrp & 31))
                add_landmark(survey, code->address + at,
                             source_path(survey, page << 12 | (add >> 10 & 0xfff)));
        }
    }
}

static void survey_handlers(struct survey *survey, const struct elf *elf)
{
    struct elf_methods inherited = elf_find_methods(elf, BASE_CLASS);
    size_t slot;
    if (elf_method_uses(&inherited, 0, &slot) == ELF_METHODS_MOST)
        return;
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        struct elf_methods methods = elf_find_methods(elf, handlers[i].name);
        for (size_t own = 0; own < ELF_METHODS_MOST; own++) {
            if (methods.slots[own] && !elf_method_uses(&inherited, methods.slots[own], &slot))
                add_landmark(survey, methods.slots[own], handlers[i].path);
        }
    }
}

/* The file if both landmarks around the frame have the same, else their common folder, or NULL. */
static const char *place_of(struct profile *profile, const struct survey *survey, uint64_t entry,
                            uint64_t address)
{
    size_t count = survey->landmarks.count, next = first_from(survey, count, address);
    if (next == 0)
        return NULL;
    const struct landmark *before = &survey->landmarks.items[next - 1], *after = before + 1;
    if (before->address >= entry)
        return profile_string(profile, before->path);
    if (next == count || after->address - before->address > GAP_MOST)
        return NULL;
    size_t length = 0;
    for (size_t i = 0; before->path[i] == after->path[i]; i++) {
        if (before->path[i] == '/' || !before->path[i])
            length = i + 1;
        if (!before->path[i])
            break;
    }
    return length ? pool_copy(&profile->pool, before->path, length) : NULL;
}

void places_find(struct profile *profile, uint32_t module, const struct elf *elf)
{
    struct survey survey = {.code = elf_section(elf, ".text"),
                            .constants = elf_section(elf, ".rodata")};
    if (!survey.code.data || !survey.constants.data || !elf_exports(elf, SERVER_SYMBOL))
        return;
    Elf64_Ehdr header;
    memcpy(&header, elf->data, sizeof header);
    (header.e_machine == EM_AARCH64 ? survey_aarch64 : survey_x86)(&survey);
    survey_handlers(&survey, elf);
    sort_items(survey.landmarks.items, survey.landmarks.count, sizeof(struct landmark),
               compare_landmarks);
    uint64_t bias = profile->modules.items[module].bias;
    for (size_t i = 0; i < profile->frames.count; i++) {
        struct frame *frame = &profile->frames.items[i];
        if (frame->module == module && !frame->symbol && !frame->place)
            frame->place = place_of(profile, &survey, frame->entry, frame->address - bias);
    }
    free(survey.landmarks.items);
}
