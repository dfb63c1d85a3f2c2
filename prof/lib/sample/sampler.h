/* Decides which requests are sampled and what each stands for.
 *
 * Intervals are exponential, so a request of s bytes is sampled with probability
 * 1 - exp(-s / mean) whatever came before it, and weighs the inverse. The countdown runs while
 * profiling is off, so switching it on takes effect at once. One lock, never taken by malloc or
 * free, guards the switches and their status. */
#pragma once

#include "alloc/base/observer.h"

/* The room for a name that a thread gives itself. A longer one is cut. */
#define GIVEN_NAME_SIZE 128

/* What the profile cannot know. Times are by os_now_ms. */
struct sampler_status {
    bool enabled;           /* the option `prof`; without it nothing is ever sampled */
    bool active;            /* `prof.active` */
    unsigned lg_sample;     /* the mean interval is 2 to this power; 0 samples every request */
    unsigned lg_sample_min; /* the lowest in force since the last reset */
    uint64_t started_ms;
    uint64_t resets;       /* blocks that were live at a reset are missing from the profile */
    uint64_t reset_ms;     /* the last one, or 0 */
    uint64_t gaps;         /* periods with profiling off since the start or the last reset */
    uint64_t off_ms;       /* their total length, up to now */
    uint64_t last_off_ms;  /* when the last of them ended: now if it goes on, 0 if there was none */
    bool threads_excluded; /* some thread has had its own sampling off */
    uint64_t dropped;      /* samples lost: for lack of memory or stack, or in a signal handler */
};

struct sampler_status sampler_status(void);

/* Whether requests are being sampled now. One load. */
bool sampler_active(void);
/* The setting, which a guard overrides while it runs. */
bool sampler_is_wanted(void);
/* Returns the previous setting. Has no effect without the option `prof`. */
bool sampler_set_active(bool active);
/* Keeps every thread sampled for at least `ms` from now, whatever the switches say. They take
 * effect again at the first call after that time. Returns how much of it is left. */
int64_t sampler_insist(uint64_t ms);

/* Changes the mean interval. Earlier samples keep their weights, so the profile stays true. */
void sampler_set_rate(unsigned lg_sample);
/* Forgets every sample, as jemalloc's prof.reset does. Returns false if memory ran out. */
bool sampler_reset(void);

/* Whether threads that start from now on are sampled. */
bool sampler_thread_active_init(void);
void sampler_set_thread_active_init(bool active);

/* One thread's own switch and name, for that thread to call. The name takes the place of the
 * kernel's in its samples; an empty one brings the kernel's back. */
bool sampler_thread_active(const struct observed_thread *thread);
void sampler_set_thread_active(struct observed_thread *thread, bool active);
const char *sampler_thread_name(const struct observed_thread *thread);
void sampler_set_thread_name(struct observed_thread *thread, const char *name);

/* Has `listener` told, inside malloc or free but with no lock held, of the bytes that each sample
 * stands for as it comes (positive) and goes (negative). There is one listener. */
void sampler_listen(void (*listener)(int64_t bytes));

/* The observer's hooks. */
void sampler_start(void);
int64_t sampler_thread_start(struct observed_thread *thread);
/* Returns an interval, in place of that, by which the next request is a sample for certain. */
int64_t sampler_take_next(struct observed_thread *thread);
bool sampler_offer(struct observed_thread *thread, size_t size, int64_t *interval);
void *sampler_sample(struct observed_thread *thread, void *block, size_t size, size_t counted,
                     void *caller);
void sampler_retire(void *tag);
void sampler_visit_locks(lock_visitor *visit);
void sampler_fork_child(void);
