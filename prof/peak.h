/* Each site's live sums, now and at the heap's peak.
 *
 * Reaching a new peak copies nothing: it only starts a new epoch. The first change to a site in an
 * epoch saves the site's sums, and a site that has not changed still holds them. So the profile at
 * the peak is always there, however short the spike, and no thread waits for it. There is no lock:
 * while threads race, a site may be off by the samples that are on their way. */
#pragma once

#include "alloc/base.h"

/* Estimated counts are fractions, kept in units of 1/256 of a block. */
#define PEAK_COUNT_ONE 256

struct site_sums {
    int64_t bytes, count;
    double variance; /* of `bytes` */
    /* The sum of bytes times birth, in two digits so that it cannot overflow. */
    int64_t births_low, births_high;
};

/* All zeros is a site that holds nothing. */
struct site_tally {
    struct site_sums live, saved;
    uint64_t claimed_epoch; /* a thread has begun to save the sums for this epoch */
    uint64_t saved_epoch;   /* and has finished */
};

/* Counts a sample that was taken at `birth_ms` by os_now_ms. Retiring it repeats the call with
 * `bytes`, `count` and `variance` negated. */
void peak_note(struct site_tally *tally, int64_t bytes, int64_t count, double variance,
               uint64_t birth_ms);

struct peak {
    uint64_t epoch; /* 0 until something has been allocated */
    int64_t bytes;  /* the estimated live heap */
    uint64_t time_ms;
};

struct peak peak_get(void);
/* The estimated live heap now. */
int64_t peak_live_bytes(void);

struct site_sums peak_sums_now(const struct site_tally *tally);
/* The sums when `epoch` began. Good only if the epoch is still peak_get's afterwards. */
struct site_sums peak_sums_then(const struct site_tally *tally, uint64_t epoch);
/* When the site's average byte was allocated, by os_now_ms. */
uint64_t peak_mean_birth_ms(const struct site_sums *sums);

/* Has `*word` incremented and its waiter woken, once, when the live heap passes `bytes`. */
void peak_set_alarm(int64_t bytes, uint32_t *word);

/* Forgets the peak: the heap as it stands is the highest so far. */
void peak_restart(void);
