/* The live sums and the peak. See peak.h. */
#include "prof/peak.h"

#include "alloc/os.h"

/* Splits a birth time so that each digit, times a terabyte, fits in 63 bits for decades. */
#define BIRTH_DIGIT ((int64_t)1 << 18)
/* A new epoch needs a heap higher by 1/512, so that steady growth seldom starts one. */
#define PEAK_STEP_SHIFT 9
#define NO_ALARM INT64_MAX

/* Every sample writes this, so it shares its cache line with nothing. */
static struct {
    _Alignas(CACHE_LINE) int64_t bytes;
} live;

static struct peak peak;
static int64_t alarm_bytes = NO_ALARM;
static uint32_t *alarm_word;

static struct site_sums load_sums(const struct site_sums *from)
{
    struct site_sums sums = {LOAD(from->bytes), LOAD(from->count), 0, LOAD(from->births_low),
                             LOAD(from->births_high)};
    __atomic_load(&from->variance, &sums.variance, __ATOMIC_RELAXED);
    return sums;
}

/* Whoever wins the claim read the sums before any thread of this epoch could change them. */
static void save_sums(struct site_tally *tally, uint64_t claimed, uint64_t epoch)
{
    struct site_sums sums = load_sums(&tally->live);
    if (!__atomic_compare_exchange_n(&tally->claimed_epoch, &claimed, epoch, false,
                                     __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return;
    STORE(tally->saved.bytes, sums.bytes);
    STORE(tally->saved.count, sums.count);
    STORE(tally->saved.births_low, sums.births_low);
    STORE(tally->saved.births_high, sums.births_high);
    __atomic_store(&tally->saved.variance, &sums.variance, __ATOMIC_RELAXED);
    STORE_RELEASE(tally->saved_epoch, epoch);
}

static void add_variance(struct site_sums *sums, double amount)
{
    double old, sum;
    __atomic_load(&sums->variance, &old, __ATOMIC_RELAXED);
    do
        sum = old + amount;
    while (!__atomic_compare_exchange(&sums->variance, &old, &sum, true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED));
}

static void start_epoch(void)
{
    STORE(peak.time_ms, os_now_ms());
    __atomic_add_fetch(&peak.epoch, 1, __ATOMIC_RELEASE);
}

static void note_growth(int64_t total)
{
    int64_t highest = LOAD(peak.bytes);
    while (total > highest + (highest >> PEAK_STEP_SHIFT)) {
        if (__atomic_compare_exchange_n(&peak.bytes, &highest, total, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED)) {
            start_epoch();
            break;
        }
    }
    if (UNLIKELY(total > LOAD(alarm_bytes)) &&
        __atomic_exchange_n(&alarm_bytes, NO_ALARM, __ATOMIC_ACQUIRE) != NO_ALARM) {
        uint32_t *word = LOAD(alarm_word);
        ADD(*word, 1);
        os_wake(word, 1);
    }
}

void peak_note(struct site_tally *tally, int64_t bytes, int64_t count, double variance,
               uint64_t birth_ms)
{
    uint64_t epoch = LOAD_ACQUIRE(peak.epoch), claimed = LOAD_ACQUIRE(tally->claimed_epoch);
    if (UNLIKELY(claimed < epoch))
        save_sums(tally, claimed, epoch);

    ADD(tally->live.bytes, bytes);
    ADD(tally->live.births_low, (int64_t)((uint64_t)bytes * (birth_ms % BIRTH_DIGIT)));
    ADD(tally->live.births_high, (int64_t)((uint64_t)bytes * (birth_ms / BIRTH_DIGIT)));
    ADD(tally->live.count, count);
    if (variance != 0)
        add_variance(&tally->live, variance);

    int64_t total = ADD(live.bytes, bytes);
    if (bytes > 0)
        note_growth(total);
}

struct peak peak_get(void)
{
    uint64_t epoch = LOAD_ACQUIRE(peak.epoch);
    return (struct peak){epoch, LOAD(peak.bytes), LOAD(peak.time_ms)};
}

int64_t peak_live_bytes(void)
{
    return LOAD(live.bytes);
}

struct site_sums peak_sums_now(const struct site_tally *tally)
{
    return load_sums(&tally->live);
}

struct site_sums peak_sums_then(const struct site_tally *tally, uint64_t epoch)
{
    struct site_sums sums = load_sums(&tally->live);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return LOAD_ACQUIRE(tally->saved_epoch) >= epoch ? load_sums(&tally->saved) : sums;
}

uint64_t peak_mean_birth_ms(const struct site_sums *sums)
{
    if (sums->bytes <= 0)
        return 0;
    double births = (double)sums->births_high * (double)BIRTH_DIGIT + (double)sums->births_low;
    double mean = births / (double)sums->bytes;
    /* Sums that were read in the middle of a change can give any answer. */
    return mean > 0 && mean < (double)INT64_MAX ? (uint64_t)mean : 0;
}

void peak_set_alarm(int64_t bytes, uint32_t *word)
{
    STORE(alarm_word, word);
    STORE_RELEASE(alarm_bytes, bytes);
}

void peak_restart(void)
{
    STORE(peak.bytes, LOAD(live.bytes));
    start_epoch();
}
