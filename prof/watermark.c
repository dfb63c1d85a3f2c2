/* The live heap and its peak. See watermark.h. */
#include "prof/watermark.h"

#include "alloc/os.h"

uint64_t watermark_serial __attribute__((aligned(CACHE_LINE)));

static struct {
    uint64_t live_bytes;
    uint64_t mark_bytes, mark_ms;
    void (*notify)(void);
} __attribute__((aligned(CACHE_LINE))) heap;

static void finish_mark(void)
{
    STORE(heap.mark_ms, os_now_ms());
    __atomic_add_fetch(&watermark_serial, 1, __ATOMIC_RELEASE);
}

bool watermark_publish(int64_t change)
{
    uint64_t live = ADD(heap.live_bytes, (uint64_t)change);
    uint64_t mark = LOAD(heap.mark_bytes);
    while (change > 0 && live > mark + (mark >> WATERMARK_SHIFT)) {
        if (__atomic_compare_exchange_n(&heap.mark_bytes, &mark, live, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED)) {
            finish_mark();
            return true;
        }
    }
    return false;
}

void watermark_notify(void)
{
    void (*notify)(void) = LOAD_ACQUIRE(heap.notify);
    if (notify)
        notify();
}

void watermark_restart(void)
{
    STORE(heap.mark_bytes, LOAD(heap.live_bytes));
    finish_mark();
}

struct heap_peak stacks_peak(void)
{
    uint64_t serial = LOAD_ACQUIRE(watermark_serial);
    return (struct heap_peak){serial, LOAD(heap.mark_bytes), LOAD(heap.mark_ms)};
}

void stacks_on_peak(void (*notify)(void))
{
    STORE_RELEASE(heap.notify, notify);
}

uint64_t stacks_live_bytes(void)
{
    return LOAD(heap.live_bytes);
}
