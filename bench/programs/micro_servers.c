/* Microbenchmarks that imitate what a sysbench read-write transaction makes a server allocate.
 *
 * The totals, the commonest sizes, the sizes that make up most of the bytes and the share freed by
 * another thread come from traces of MySQL 9.6 and MariaDB 10.11. The count of each size is fitted
 * to those totals, and the order and lifetimes are a model. */
#include "bench/programs/micro.h"

#include <sched.h>
#include <stdatomic.h>

enum {
    MOST_BLOCKS = 256, /* in a transaction */
    STATEMENTS = 20,   /* in a transaction of sysbench's */
    /* One small block in this many lives until the commit; the others end with their statement. */
    LONG_LIVED_ONE_IN = 8,
    /* The big blocks are sort and result buffers, of which a short query uses only the start. */
    BUFFER_LEAST = 32 * KIB,
    BUFFER_USED = 16 * KIB,
    MAILBOXES = 64,
};

struct size_count {
    size_t size, count;
};

struct mix {
    size_t handed_over_one_in; /* blocks that go to whichever thread comes next */
    struct size_count sizes[16];
};

/* 242 blocks and 485 KB; 0.03% are freed by another thread. */
static const struct mix mysql = {
    3333,
    {{120, 50},
     {64, 36},
     {56, 28},
     {104, 24},
     {1160, 22},
     {80, 20},
     {8, 18},
     {4144, 16},
     {1056, 8},
     {344, 7},
     {8224, 7},
     {32800, 2},
     {49184, 2},
     {73760, 2}},
};

/* 91 blocks and 3.7 MB; 4.7% are freed by another thread. */
static const struct mix mariadb = {
    21,
    {{1152, 24},
     {4088, 18},
     {80, 15},
     {344, 13},
     {33, 11},
     {16376, 4},
     {32760, 2},
     {65528, 1},
     {262136, 1},
     {1048568, 1},
     {2097144, 1}},
};

static struct {
    _Alignas(CACHE_LINE) _Atomic(char *) block;
} mailboxes[MAILBOXES];

struct connection {
    const struct mix *mix;
    uint64_t random;
    size_t sizes[MOST_BLOCKS];
    size_t size_count;
    char *held[MOST_BLOCKS]; /* until the commit */
    size_t held_count;
};

/* Lists the sizes of a transaction, in an order that is this connection's own. */
static void plan_transaction(struct connection *connection)
{
    for (const struct size_count *row = connection->mix->sizes; row->count; row++) {
        for (size_t i = 0; i < row->count; i++) {
            size_t place = random_below(&connection->random, connection->size_count + 1);
            connection->sizes[connection->size_count++] = connection->sizes[place];
            connection->sizes[place] = row->size;
        }
    }
}

static char *exchange(struct connection *connection, char *block)
{
    return atomic_exchange(&mailboxes[random_below(&connection->random, MAILBOXES)].block, block);
}

static void run_statement(struct connection *connection, size_t statement)
{
    char *blocks[MOST_BLOCKS];
    size_t count = 0;
    size_t end = connection->size_count * (statement + 1) / STATEMENTS;
    for (size_t i = connection->size_count * statement / STATEMENTS; i < end; i++) {
        size_t size = connection->sizes[i];
        if (size >= BUFFER_LEAST)
            blocks[count++] = touch(malloc(size), BUFFER_USED, SMALLEST_PAGE);
        else if (random_below(&connection->random, connection->mix->handed_over_one_in) == 0)
            blocks[count++] = exchange(connection, new_object(size));
        else if (i % LONG_LIVED_ONE_IN == 0)
            connection->held[connection->held_count++] = new_object(size);
        else
            blocks[count++] = new_object(size);
    }
    while (count > 0)
        delete_object(blocks[--count]);
}

static size_t run_transactions(struct worker *worker, const struct mix *mix)
{
    struct connection connection = {.mix = mix, .random = worker->index};
    plan_transaction(&connection);
    size_t done = 0;
    for (; done < worker->operations; done += connection.size_count) {
        for (size_t statement = 0; statement < STATEMENTS; statement++)
            run_statement(&connection, statement);
        /* A commit waits for the log, and other connections run meanwhile. */
        if (worker->spec->threads > 1)
            sched_yield();
        delete_objects(connection.held, connection.held_count);
        connection.held_count = 0;
    }
    return done;
}

size_t run_mysql(struct worker *worker)
{
    return run_transactions(worker, &mysql);
}

size_t run_mariadb(struct worker *worker)
{
    return run_transactions(worker, &mariadb);
}
