/* Microbenchmarks in which blocks pass between threads, or threads come and go. */
#include "bench/programs/micro.h"

#include <sched.h>
#include <stdatomic.h>

enum {
    /* Messages move in batches, so that the queue costs little beside the allocator. */
    BATCH_MESSAGES = 256,
    QUEUE_BATCHES = 16,
    /* How many times over each of Larson's threads replaces the set that it inherits. */
    LARSON_TURNOVER = 5,
};

/* One producer and one consumer. Each advances its own count, and yields while it must wait. */
static struct {
    _Alignas(CACHE_LINE) atomic_size_t produced;
    _Alignas(CACHE_LINE) atomic_size_t consumed;
    _Alignas(CACHE_LINE) char *batches[QUEUE_BATCHES][BATCH_MESSAGES];
} queue;

static void produce(const struct micro_case *spec, size_t batches)
{
    uint64_t random = 0;
    for (size_t batch = 0; batch < batches; batch++) {
        while (batch - queue.consumed == QUEUE_BATCHES)
            sched_yield();
        for (size_t i = 0; i < BATCH_MESSAGES; i++)
            queue.batches[batch % QUEUE_BATCHES][i] = new_object(case_size(spec, &random));
        queue.produced = batch + 1;
    }
}

static void consume(size_t batches)
{
    for (size_t batch = 0; batch < batches; batch++) {
        while (queue.produced == batch)
            sched_yield();
        delete_objects(queue.batches[batch % QUEUE_BATCHES], BATCH_MESSAGES);
        queue.consumed = batch + 1;
    }
}

size_t run_producer_consumer(struct worker *worker)
{
    size_t batches = worker->operations / BATCH_MESSAGES + 1;
    if (worker->index == 0) {
        produce(worker->spec, batches);
        return batches * BATCH_MESSAGES;
    }
    consume(batches);
    return 0;
}

/* What one thread in a line leaves to the next. */
struct legacy {
    const struct micro_case *spec;
    char **slots;
    uint64_t random;
};

/* Runs `life` in one thread after another. Each life does `operations`. */
static size_t run_generations(struct worker *worker, void *(*life)(void *), size_t operations)
{
    struct legacy legacy = {worker->spec, worker->slots, worker->index};
    size_t done = 0;
    for (; done < worker->operations; done += operations)
        pthread_join(start_thread(life, &legacy), NULL);
    delete_objects(worker->slots, worker->spec->blocks);
    return done;
}

static void *replace_inherited(void *argument)
{
    struct legacy *legacy = argument;
    const struct micro_case *spec = legacy->spec;
    for (size_t left = spec->blocks * LARSON_TURNOVER; left > 0; left--) {
        char **slot = &legacy->slots[random_below(&legacy->random, spec->blocks)];
        delete_object(*slot);
        *slot = new_object(case_size(spec, &legacy->random));
    }
    return NULL;
}

size_t run_larson(struct worker *worker)
{
    return run_generations(worker, replace_inherited, worker->spec->blocks * LARSON_TURNOVER);
}

/* Leaves one block behind as its result, which the next thread frees. */
static void *serve_one_request(void *argument)
{
    struct legacy *legacy = argument;
    const struct micro_case *spec = legacy->spec;
    delete_objects(legacy->slots, 1);
    for (size_t i = 0; i < spec->blocks; i++)
        legacy->slots[i] = new_object(case_size(spec, &legacy->random));
    delete_objects(legacy->slots + 1, spec->blocks - 1);
    return NULL;
}

size_t run_thread_churn(struct worker *worker)
{
    return run_generations(worker, serve_one_request, worker->spec->blocks);
}
