/* A lock that spins briefly and then sleeps. All zeros is unlocked.
 *
 * Between the two halves of a fork, the forking thread holds every lock of the library, and other
 * libraries' fork handlers may still allocate. That thread therefore passes through all locks. */
#pragma once

#include "alloc/base.h"

struct lock {
    uint32_t word;
};

enum {
    LOCK_FREE,
    LOCK_HELD,
    LOCK_CONTENDED
};

extern HIDDEN __thread bool lock_holds_all;

void lock_wait(struct lock *lock);
void lock_wake(struct lock *lock);

INLINE bool lock_try(struct lock *lock)
{
    uint32_t expected = LOCK_FREE;
    return UNLIKELY(lock_holds_all) ||
           __atomic_compare_exchange_n(&lock->word, &expected, LOCK_HELD, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

INLINE void lock_acquire(struct lock *lock)
{
    if (UNLIKELY(!lock_try(lock)))
        lock_wait(lock);
}

INLINE void lock_release(struct lock *lock)
{
    if (LIKELY(!lock_holds_all) &&
        UNLIKELY(__atomic_exchange_n(&lock->word, LOCK_FREE, __ATOMIC_RELEASE) == LOCK_CONTENDED))
        lock_wake(lock);
}

/* Each module has a function that applies one of these to all its locks, in locking order. Fork
 * passes one that acquires, and afterwards, in both processes, one that releases. */
typedef void lock_visitor(struct lock *lock);
