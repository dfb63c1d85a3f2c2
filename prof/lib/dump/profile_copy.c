/* Copies the profile. See profile_copy.h. */
#include "prof/lib/dump/profile_copy.h"

#include "alloc/base/hash.h"
#include "alloc/pages/metadata.h"

#include <string.h>

/* 16 MiB at most: room for a thousand threads with a hundred stacks each. */
#define SHARE_SLOTS_MAX ((size_t)1 << 18)
/* A sample makes at most three entries, and the table must stay a quarter empty. */
#define SLOTS_PER_SAMPLE 4
#define SLOTS_SPARE 256

/* The entry that has no figures, and leads to the first share of its stack. */
#define HEAD_THREAD_ID 0

static bool add_row(const struct stack_view *view, void *context)
{
    struct profile_copy *copy = context;
    bool heap = view->trace.kind == STACK_HEAP;
    struct profile_copy_row row = {view->stack, view->live, view->total};
    if (heap && copy->scope.window) {
        row.live = (struct estimate){view->window.live_bytes, view->window.live_count, 0};
        row.total = (struct estimate){view->window.total_bytes, view->window.total_count, 0};
    }
    if (!copy->scope.totals)
        row.total = (struct estimate){0};
    if (!(heap ? copy->scope.heap : copy->scope.mappings) || (!row.live.bytes && !row.total.bytes))
        return true;

    if (!copy->chunks || copy->chunks->count == PROFILE_COPY_CHUNK_ROWS) {
        struct profile_copy_chunk *chunk = metadata_alloc(sizeof *chunk);
        if (!chunk)
            return false;
        chunk->next = copy->chunks;
        copy->chunks = chunk;
    }
    if (row.stack)
        stack_hold(row.stack);
    copy->chunks->rows[copy->chunks->count++] = row;
    copy->rows++;
    estimate_add(&copy->live, row.live);
    estimate_add(&copy->total, row.total);
    return true;
}

bool profile_copy_take(struct profile_copy *copy, struct profile_copy_scope scope)
{
    *copy = (struct profile_copy){.scope = scope};
    if (stacks_walk(add_row, copy))
        return true;
    profile_copy_release(copy);
    return false;
}

static void release_shares(struct profile_copy *copy)
{
    metadata_free(copy->shares, copy->share_slots * sizeof *copy->shares);
    copy->shares = NULL;
}

void profile_copy_release(struct profile_copy *copy)
{
    while (copy->chunks) {
        struct profile_copy_chunk *chunk = copy->chunks;
        for (size_t i = 0; i < chunk->count; i++)
            if (chunk->rows[i].stack)
                stack_release(chunk->rows[i].stack);
        copy->chunks = chunk->next;
        metadata_free(chunk, sizeof *chunk);
    }
    release_shares(copy);
}

/* The entry with this key, or the empty slot where it belongs. */
static struct profile_copy_share *find_slot(const struct profile_copy *copy, uint64_t stack_id,
                                            int thread_id)
{
    uint64_t hash = ((stack_id << 24) + (uint64_t)thread_id) * HASH_MULTIPLIER;
    for (size_t i = hash >> (64 - log2_floor(copy->share_slots));; i++) {
        struct profile_copy_share *slot = &copy->shares[i & (copy->share_slots - 1)];
        if (!slot->stack_id || (slot->stack_id == stack_id && slot->thread_id == thread_id))
            return slot;
    }
}

static struct profile_copy_share *claim_slot(struct profile_copy *copy, uint64_t stack_id,
                                             int thread_id)
{
    struct profile_copy_share *slot = find_slot(copy, stack_id, thread_id);
    copy->share_count += !slot->stack_id;
    slot->stack_id = stack_id;
    slot->thread_id = thread_id;
    return slot;
}

static void add_to_share(struct profile_copy *copy, uint64_t stack_id,
                         const struct sample_view *view)
{
    struct profile_copy_share *share = claim_slot(copy, stack_id, view->facts.thread_id);
    if (share->live.count == 0) {
        struct profile_copy_share *head = claim_slot(copy, stack_id, HEAD_THREAD_ID);
        share->next_thread_id = head->next_thread_id;
        head->next_thread_id = share->thread_id;
    }
    estimate_add(&share->live, view->estimate);
    if (view->facts.born_ms >= share->named_ms) {
        share->named_ms = view->facts.born_ms;
        memcpy(share->thread_name, view->facts.thread_name, THREAD_NAME_SIZE);
    }
}

static bool add_sample(const struct sample_view *view, void *context)
{
    struct profile_copy *copy = context;
    add_to_share(copy, view->stack_id, view);
    add_to_share(copy, PROFILE_COPY_ALL_STACKS, view);
    return copy->share_count < copy->share_slots / 4 * 3;
}

void profile_copy_take_shares(struct profile_copy *copy)
{
    size_t wanted = stacks_usage().samples * SLOTS_PER_SAMPLE + SLOTS_SPARE;
    copy->share_slots = size_min((size_t)2 << log2_floor(wanted), SHARE_SLOTS_MAX);
    copy->shares = metadata_alloc(copy->share_slots * sizeof *copy->shares);
    if (copy->shares && !samples_walk(add_sample, copy))
        release_shares(copy);
}

const struct profile_copy_share *profile_copy_next_share(const struct profile_copy *copy,
                                                         uint64_t stack_id,
                                                         const struct profile_copy_share *previous)
{
    if (!copy->shares)
        return NULL;
    if (!previous)
        previous = find_slot(copy, stack_id, HEAD_THREAD_ID);
    int next = previous->next_thread_id;
    return next == HEAD_THREAD_ID ? NULL : find_slot(copy, stack_id, next);
}
