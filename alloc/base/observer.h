/* The one way in which a profiler plugs into the allocator. A program that links a definition of
 * `observer` is observed; without one the allocator runs alone.
 *
 * Each thread counts requested bytes down from an interval that the observer chose. The request
 * that takes the count below zero is offered to the observer, so a request of s bytes is offered
 * exactly when interval < s, and an interval of -1 offers every request. A realloc, in place too,
 * retires the old block and counts its whole new size. A thinned request counts less than its size:
 * see alloc/cache/turnover.h.
 *
 * The hooks are called with no lock of the allocator held, except where one says otherwise. None
 * may change errno. Should a hook call malloc, that request is served and is not offered. */
#pragma once

#include "alloc/base/lock.h"

/* Requests of this size and more are offered whatever the countdown says. */
#define OBSERVE_ALWAYS (16 * MIB)

/* The observer's own state for one thread, zeroed before thread_start. A thread that has no cache
 * (it is exiting, or memory ran out) gets a new one for each request. */
struct observed_thread {
    uint64_t words[32];
    /* Reached through the thread's cache, since thread-local storage must stay small. */
    uint64_t meter_words[10], gate_words[11];
};

/* A sampled block, as the checks for memory errors need it. */
struct observed_block {
    char *start;
    size_t usable;
    size_t extent;    /* `usable`, and the gap after it that belongs to no block */
    bool owns_slack;  /* the program may use all of `usable`, not only what it asked for */
    bool may_be_held; /* for a while after it is freed */
    bool is_guarded;  /* see alloc/arena/guarded.h */
    bool is_blank;    /* it is new, and the program has been promised nothing of its contents */
};

enum misuse {
    MISUSE_FOREIGN,
    MISUSE_INTERIOR,
    MISUSE_FREED
};

/* An address that was wrongly given to free or realloc. */
struct misused_block {
    enum misuse misuse;
    const char *address;
    const void *caller; /* NULL if the misuse was found only later */
    const char *start;  /* of the block around the address; NULL if there is none */
    size_t usable;
    void *tag;                  /* if that block is a live sample */
    bool may_have_been_sampled; /* when it was last freed */
};

struct ctl_table;
struct job;

struct observer {
    /* Once, in the first call to the library, after the options are read. libc may not have
     * started, and must not be called on to allocate. Other threads wait for it at a lock. */
    void (*start)(void);
    /* Once, from the library's constructor and destructor. */
    void (*construct)(void);
    void (*destruct)(void);

    /* On the thread itself. Returns its first interval. */
    int64_t (*thread_start)(struct observed_thread *thread);

    /* The countdown ran out at a request of `size`. Stores the next interval, and returns whether
     * to sample this request. */
    bool (*offer)(struct observed_thread *thread, size_t size, int64_t *interval);
    /* Follows an accepted offer on the same thread, unless the allocation failed. `counted` is the
     * size that was offered. `caller` is the return address of the entry point: the innermost frame
     * that is not ours. Returns the tag to keep with the block, or NULL for none. A tag is aligned
     * as a pointer is. */
    void *(*sample)(struct observed_thread *thread, void *block, size_t size, size_t counted,
                    void *caller);
    /* The tagged block is being freed, on any thread. Its address is not yet reusable. */
    void (*retire)(void *tag);

    /* Follows `sample`. May write in a blank block, and beyond the requested size. Returns whether
     * it has done the latter. */
    bool (*arm)(void *tag, const struct observed_block *block);
    /* An armed block is about to be freed or resized. */
    void (*inspect)(void *tag, const struct observed_block *block, void *caller);
    /* A tagged block is being freed; `retire` follows. Returns true if it has kept the block, by
     * sampling_hold. Its address may then be reused before `retire`. */
    bool (*hold)(void *tag, const struct observed_block *block, void *caller);
    /* The program has written at `offset` in a block of `size` bytes that is no sample, and is now
     * freeing or resizing it. */
    void (*overflowed)(const char *block, size_t size, size_t offset, void *caller);
    /* Says what is wrong, just before an abort. Any lock may be held. */
    void (*misused)(const struct misused_block *misused);
    /* Memory is wanted back: release the blocks that are held. */
    void (*release_held)(void);

    /* The library's threads are starting (background.h says when). Comes again in a forked
     * child that starts its own, and after threads_stop if the program goes on. */
    void (*threads_start)(void);
    /* The program's last thread is ending: the library's threads still run, and are dismissed
     * next. */
    void (*threads_stop)(void);

    /* Around fork, before the allocator's own locks. See lock_visitor. */
    void (*visit_locks)(lock_visitor *visit);
    /* In the child, once all locks are free again. None of the library's threads runs there. */
    void (*fork_child)(void);

    /* The jobs of the library's threads, `decay_job` among them: an array that ends with NULL. */
    struct job *const *jobs;
    /* The control names to mount: an array that ends with NULL. */
    const struct ctl_table *const *names;
};

extern HIDDEN const struct observer observer __attribute__((weak));

/* Calls a hook that returns nothing, if there is an observer. */
#define OBSERVE(hook, ...) (&observer ? observer.hook(__VA_ARGS__) : (void)0)

/* The calling thread's state, or NULL if it has no cache and cannot get one. Not for use in a hook.
 */
struct observed_thread *observed_thread_self(void);

/* Makes every thread offer its next request to `observer.thread_start` for a new first interval,
 * because the old one is far too long: the mean was lowered. Best effort for running threads. */
void observed_threads_redraw(void);
