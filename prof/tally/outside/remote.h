/* The pages of a running process, read while it runs on. It is never stopped or traced.
 *
 * pagemap says which pages are in RAM, and only those are copied, so none is made resident or
 * brought back from swap, unless it leaves in the microseconds between the two. Anonymous pages
 * that are shared count as absent: the kernel's page of zeros is not in RSS, and reading any other
 * would make the kernel copy it. */
#pragma once

#include "prof/tally/outside/window.h"
#include "prof/tally/read/target.h"

/* Is told how many resident bytes have been passed, if that takes long. */
typedef void progress_hook(uint64_t done, uint64_t total);

struct remote {
    struct page_source source; /* first, since its functions find the rest through it */
    const struct target *target;
    int pagemap;
    progress_hook *progress; /* or NULL */
    uint64_t seen_to, done;  /* the end of the highest page so far, and the resident bytes below */
    uint64_t told;
    int64_t told_ms;
    unsigned finds;
};

/* Returns false if we may not see which pages it has. */
bool remote_open(struct remote *remote, const struct target *target, progress_hook *progress);
void remote_close(struct remote *remote);
