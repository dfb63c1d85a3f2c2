/* Writes sites, samples and mappings straight from their walks, which call us with no lock held.
 * The walks are not one instant, so each writes any stack that an earlier one did not meet. */
#include "prof/lib/snapshot/snapshot_profile.h"

#include "alloc/base/hash.h"
#include "alloc/base/os.h"
#include "alloc/pages/metadata.h"
#include "prof/format/protocol.h"
#include "prof/lib/history/code.h"
#include "prof/lib/mappings/mappings.h"

#include <string.h>

/* Stack, thread, size, age and weight. What the header says may follow. */
#define SAMPLE_FIELDS 5
#define NUMBERING_FIRST_CAPACITY 1024

struct numbered {
    uint64_t key, number; /* the number is 0 in an empty slot */
};

/* Numbers keys from 1 as they come. At most half full. */
struct numbering {
    struct numbered *slots;
    size_t capacity, count;
};

struct walk {
    struct format_writer *writer;
    struct numbering stacks, threads;
    bool in_samples; /* a SAMPLES record is open */
    bool reads_headers;
    uint64_t now_ms;
};

static header_reader *read_header;

void snapshot_set_header_reader(header_reader *read)
{
    read_header = read;
}

static struct numbered *find_slot(const struct numbering *numbering, uint64_t key)
{
    size_t mask = numbering->capacity - 1;
    size_t at = (key * HASH_MULTIPLIER >> 32) & mask;
    while (numbering->slots[at].number && numbering->slots[at].key != key)
        at = (at + 1) & mask;
    return &numbering->slots[at];
}

static void release(struct numbering *numbering)
{
    metadata_free(numbering->slots, numbering->capacity * sizeof *numbering->slots);
}

static bool grow(struct numbering *numbering)
{
    size_t capacity = size_max(2 * numbering->capacity, NUMBERING_FIRST_CAPACITY);
    struct numbering larger = {metadata_alloc(capacity * sizeof *larger.slots), capacity,
                               numbering->count};
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < numbering->capacity; i++) {
        if (numbering->slots[i].number)
            *find_slot(&larger, numbering->slots[i].key) = numbering->slots[i];
    }
    release(numbering);
    *numbering = larger;
    return true;
}

/* Stores the key's number, and returns whether it is new. */
static bool number_key(struct walk *walk, struct numbering *numbering, uint64_t key,
                       uint64_t *number)
{
    *number = 0;
    if (2 * numbering->count >= numbering->capacity && !grow(numbering)) {
        walk->writer->failed = true;
        return false;
    }
    struct numbered *slot = find_slot(numbering, key);
    bool fresh = !slot->number;
    if (fresh)
        *slot = (struct numbered){key, ++numbering->count};
    *number = slot->number;
    return fresh;
}

static void end_samples(struct walk *walk)
{
    if (walk->in_samples)
        format_end(walk->writer);
    walk->in_samples = false;
}

static void begin_samples(struct walk *walk)
{
    end_samples(walk);
    format_begin(walk->writer, FORMAT_SAMPLES);
    format_put(walk->writer, SAMPLE_FIELDS + (uint64_t)walk->reads_headers);
    walk->in_samples = true;
}

static uint64_t mention_stack(struct walk *walk, struct stack_trace trace)
{
    uint64_t number;
    if (number_key(walk, &walk->stacks, trace.id, &number)) {
        end_samples(walk);
        code_write_stack(walk->writer, trace);
    }
    return trace.id;
}

/* A thread that changes its name gets a new number. */
static uint64_t mention_thread(struct walk *walk, int id, const char *name)
{
    size_t length = strnlen(name, THREAD_NAME_SIZE);
    uint64_t key = (uint64_t)id << 32 | format_crc32(0, name, length);
    uint64_t number;
    if (number_key(walk, &walk->threads, key, &number)) {
        end_samples(walk);
        format_begin(walk->writer, FORMAT_THREAD);
        format_put(walk->writer, number);
        format_put(walk->writer, (uint64_t)id);
        format_put_bytes(walk->writer, name, length);
        format_end(walk->writer);
    }
    return number;
}

static uint64_t age_ms(const struct walk *walk, uint64_t born_ms)
{
    return walk->now_ms > born_ms ? walk->now_ms - born_ms : 0;
}

static void put_estimate(struct format_writer *writer, const struct estimate *estimate)
{
    format_put(writer, estimate->bytes);
    format_put_real(writer, estimate->count);
    format_put_real(writer, estimate->variance);
}

static bool write_site(const struct stack_view *view, void *context)
{
    struct walk *walk = context;
    uint64_t stack = mention_stack(walk, view->trace);
    format_begin(walk->writer, FORMAT_SITE);
    format_put(walk->writer, stack);
    format_put(walk->writer, view->trace.kind == STACK_MMAP);
    put_estimate(walk->writer, &view->live);
    put_estimate(walk->writer, &view->total);
    format_end(walk->writer);
    return !walk->writer->failed;
}

static bool write_sample(const struct sample_view *view, void *context)
{
    struct walk *walk = context;
    const struct sample_facts *facts = &view->facts;
    uint64_t stack = mention_stack(walk, stack_trace(view->stack));
    uint64_t thread = mention_thread(walk, facts->thread_id, facts->thread_name);
    if (!walk->in_samples ||
        format_room(walk->writer) < (size_t)(SAMPLE_FIELDS + 1) * FORMAT_NUMBER_MAX)
        begin_samples(walk);
    double excess = (facts->weight - 1) * PROTOCOL_WEIGHT_ONE + 0.5;
    format_put(walk->writer, stack);
    format_put(walk->writer, thread);
    format_put(walk->writer, facts->size);
    format_put(walk->writer, age_ms(walk, facts->born_ms));
    format_put(walk->writer, excess < 0x1p63 ? (uint64_t)excess : INT64_MAX);
    if (walk->reads_headers)
        format_put(walk->writer, read_header(facts->block, facts->size));
    return !walk->writer->failed;
}

static bool write_mapping(const struct mapping *mapping, void *context)
{
    struct walk *walk = context;
    uint64_t stack = mention_stack(walk, stack_trace(mapping->stack));
    uint64_t thread = mention_thread(walk, mapping->thread_id, mapping->thread_name);
    uint64_t age = age_ms(walk, mapping->born_ms);
    const uint64_t fields[] = {stack, thread, mapping->size, age, mapping->flags, mapping->start};
    format_write_numbers(walk->writer, FORMAT_MAPPING, fields, COUNT_OF(fields));
    return !walk->writer->failed;
}

void snapshot_write_profile(struct format_writer *writer, unsigned parts)
{
    struct walk walk = {
        .writer = writer, .reads_headers = parts & SNAPSHOT_HEADERS, .now_ms = os_now_ms()};
    bool whole = !(parts & SNAPSHOT_SITES) || stacks_walk(write_site, &walk);
    if (whole && (parts & SNAPSHOT_SAMPLES)) {
        /* Even an empty record tells the reader that samples were listed. */
        begin_samples(&walk);
        whole = samples_walk(write_sample, &walk);
        end_samples(&walk);
    }
    if (whole && (parts & SNAPSHOT_MAPPINGS))
        whole = mappings_walk(write_mapping, &walk);
    writer->failed |= !whole;
    release(&walk.stacks);
    release(&walk.threads);
}
