/* What the control names and the profiler may ask of the allocator as a whole. The caller holds no
 * lock of the library. */
#pragma once

#include "alloc/base/base.h"
#include "alloc/heap/start.h"

/* Returns all that can be returned, other threads' caches included. Gives the number of bytes. */
size_t heap_purge(void);

/* The settings in force. They begin as the options say; `options` itself never changes. */
void heap_set_decay_ms(int64_t ms);
void heap_set_dirty_max(size_t bytes);
void heap_set_background_thread(bool wanted);

/* The RSS that the process must stay under, or 0 for none. Caches get a small share of it at most.
 */
void heap_set_memory_limit(size_t bytes);
/* Says whether memory is near that limit. While it is, caches are small, and decay ticks ten times
 * a second and returns all that is unused, whatever `dirty_decay_ms` says. Like the call above, it
 * never waits for a purge. */
void heap_set_pressure(bool near_limit);
/* Calls `ring` once, when the heap has handed out `bytes` more of memory that was not resident. It
 * runs on the allocating thread, which may hold locks, so it should only wake another. 0 disarms.
 */
void heap_alarm_after(size_t bytes, void (*ring)(void));

/* The calling thread's cache and arena. */
bool heap_thread_cache_enabled(void);
void heap_thread_set_cache_enabled(bool enabled);
unsigned heap_thread_arena(void);
void heap_thread_set_arena(unsigned index);

/* Whether every structure of the heap passes its checker. No other thread is allocating. */
bool heap_check(void);
