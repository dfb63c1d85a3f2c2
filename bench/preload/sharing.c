/* Counts how the library's threads share cache lines. It stands in for ThreadSanitizer's run time
 * in a build that is instrumented for it, and so is told of each load and store.
 *
 * A store moves a line if another thread touched it last. A lock is a 32-bit compare-and-swap that
 * acquires and succeeds. The totals go to standard output at exit, as JSON. Threads that run at the
 * same instant may lose a count of a line, which an estimate can bear. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#pragma GCC visibility push(hidden)

enum {
    LINE_SHIFT = 6,
    TABLE_BITS = 22, /* ten times the lines that 2,000 threads touch */
};

struct line {
    uintptr_t number;
    uint32_t thread, moves;
};

static struct line lines[1U << TABLE_BITS];
static uint64_t locks, moved_locks, moves;
static uint32_t threads;
static __thread uint32_t self;

#define COUNT(counter) __atomic_add_fetch(&(counter), 1, __ATOMIC_RELAXED)

static struct line *line_of(const volatile void *address)
{
    uintptr_t number = (uintptr_t)address >> LINE_SHIFT;
    for (size_t at = number * 0x9e3779b97f4a7c15U >> (64 - TABLE_BITS);; at++) {
        struct line *line = &lines[at % (1U << TABLE_BITS)];
        if (!line->number)
            __sync_bool_compare_and_swap(&line->number, 0, number);
        if (line->number == number)
            return line;
    }
}

/* Returns whether the line moved. */
static bool touch(const volatile void *address, bool stores)
{
    struct line *line = line_of(address);
    if (!self)
        self = COUNT(threads);
    if (line->thread == self)
        return false;
    /* After a load the line has two holders, so that even its last writer must win it back. */
    bool moved = stores && line->thread;
    line->thread = stores || !line->thread ? self : UINT32_MAX;
    if (moved) {
        COUNT(moves);
        line->moves++;
    }
    return moved;
}

static void touch_range(const char *start, size_t size, bool stores)
{
    for (size_t offset = 0; offset < size; offset += 1U << LINE_SHIFT)
        touch(start + offset, stores);
}

static void count_lock(bool moved)
{
    COUNT(locks);
    if (moved)
        COUNT(moved_locks);
}

__attribute__((destructor)) static void report(void)
{
    uint32_t busiest = 0;
    for (const struct line *line = lines; line < lines + (1U << TABLE_BITS); line++)
        busiest = line->moves > busiest ? line->moves : busiest;
    printf("{\"locks\": %ju, \"moved_locks\": %ju, \"moves\": %ju, \"busiest\": %u}\n",
           (uintmax_t)locks, (uintmax_t)moved_locks, (uintmax_t)moves, busiest);
}

// NOLINTBEGIN: the compiler chooses these names and types.
// clang-format off
#define STRONGEST __ATOMIC_SEQ_CST

#define PLAIN(name, stores) void __tsan_##name(void *address) { touch(address, stores); }
#define PLAIN_SIZE(bytes) \
    PLAIN(read##bytes, false) PLAIN(unaligned_read##bytes, false) \
    PLAIN(write##bytes, true) PLAIN(unaligned_write##bytes, true)

#define UPDATE(bits, name, builtin) \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t *word, uint##bits##_t value) \
    { touch(word, true); return builtin(word, value, STRONGEST); }

#define ATOMIC_SIZE(bits) \
    uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t *word) \
    { touch(word, false); return __atomic_load_n(word, STRONGEST); } \
    void __tsan_atomic##bits##_store(uint##bits##_t *word, uint##bits##_t value) \
    { touch(word, true); __atomic_store_n(word, value, STRONGEST); } \
    UPDATE(bits, exchange, __atomic_exchange_n) \
    UPDATE(bits, fetch_add, __atomic_fetch_add) UPDATE(bits, fetch_sub, __atomic_fetch_sub) \
    UPDATE(bits, fetch_or, __atomic_fetch_or) UPDATE(bits, fetch_and, __atomic_fetch_and) \
    bool __tsan_atomic##bits##_compare_exchange_strong(uint##bits##_t *word, uint##bits##_t *old, \
                                                       uint##bits##_t value, int order) \
    { \
        bool moved = touch(word, true); \
        bool done = __atomic_compare_exchange_n(word, old, value, false, STRONGEST, STRONGEST); \
        if (done && bits == 32 && order == __ATOMIC_ACQUIRE) \
            count_lock(moved); \
        return done; \
    } \
    bool __tsan_atomic##bits##_compare_exchange_weak(uint##bits##_t *word, uint##bits##_t *old, \
                                                     uint##bits##_t value, int order) \
    { return __tsan_atomic##bits##_compare_exchange_strong(word, old, value, order); } \
    uint##bits##_t __tsan_atomic##bits##_compare_exchange_val( \
        uint##bits##_t *word, uint##bits##_t old, uint##bits##_t value, int order) \
    { __tsan_atomic##bits##_compare_exchange_strong(word, &old, value, order); return old; }

PLAIN_SIZE(1) PLAIN_SIZE(2) PLAIN_SIZE(4) PLAIN_SIZE(8) PLAIN_SIZE(16)
ATOMIC_SIZE(8) ATOMIC_SIZE(16) ATOMIC_SIZE(32) ATOMIC_SIZE(64)

void __tsan_read_range(void *start, size_t size) { touch_range(start, size, false); }
void __tsan_write_range(void *start, size_t size) { touch_range(start, size, true); }
void __tsan_atomic_thread_fence(void) { __atomic_thread_fence(STRONGEST); }
void __tsan_atomic_signal_fence(void) {}
void __tsan_func_entry(void) {}
void __tsan_func_exit(void) {}
void __tsan_init(void) {}
// clang-format on
// NOLINTEND
