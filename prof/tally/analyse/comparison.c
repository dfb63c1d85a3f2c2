/* See comparison.h. */
#include "prof/tally/analyse/comparison.h"

#include <stdlib.h>
#include <string.h>

/* `names` holds the groups so far, for the heap and for mappings. */
static void compare_groups(struct explanation *comparison, struct hash *names,
                           const struct explanation *explanation, int sign, bool both_resident)
{
    for (size_t i = 0; i < explanation->groups.count; i++) {
        const struct group *group = &explanation->groups.items[i];
        size_t count = comparison->groups.count;
        size_t index = hash_intern(&names[group->kind], group->name, strlen(group->name), count);
        if (index == count) {
            struct group *added = ARRAY_PUSH(comparison->groups);
            *added = *group;
            if (sign < 0) {
                added->share = (struct share){0};
                added->error = added->count = added->untracked = 0;
            }
        }
        struct share *share = &comparison->groups.items[index].share;
        share->change += sign * group->share.requested;
        share->resident_change +=
            sign * (both_resident ? group->share.resident : group->share.requested);
    }
}

/* A heap file has no mappings, so in a comparison with one the whole buffer pool would look new. */
static void leave_mappings_out(struct profile *profile, struct explanation *comparison)
{
    size_t kept = 0;
    for (size_t i = 0; i < comparison->groups.count; i++) {
        struct group group = comparison->groups.items[i];
        if (group.kind == SITE_MMAP)
            group.share.change = group.share.resident_change = 0;
        if (group.share.requested || group.share.resident || group.share.change)
            comparison->groups.items[kept++] = group;
    }
    comparison->groups.count = kept;
    comparison->categories[CATEGORY_MMAP].change = 0;
    comparison->categories[CATEGORY_MMAP].resident_change = 0;
    profile_caveat(profile, "The mappings are not compared, since a heap file has none.");
}

const struct explanation *explain_against(struct profile *profile, struct profile *base)
{
    const struct explanation *now = explain_profile(profile), *then = explain_profile(base);
    struct explanation *comparison = pool_allocate(&profile->pool, sizeof *comparison);
    *comparison = *now;
    memset(&comparison->groups, 0, sizeof comparison->groups);
    comparison->has_base = true;
    bool both_resident = now->rss && then->rss;
    struct hash names[SITE_MMAP + 1] = {0};
    compare_groups(comparison, names, now, 1, both_resident);
    compare_groups(comparison, names, then, -1, both_resident);
    hash_release(&names[SITE_HEAP]);
    hash_release(&names[SITE_MMAP]);
    profile_own(profile, comparison->groups.items, free);
    explanation_remark(base, then);
    comparison->rss_change = both_resident ? now->rss - then->rss : 0;
    for (size_t i = 0; i < CATEGORY_COUNT; i++) {
        struct share *share = &comparison->categories[i];
        int64_t resident = both_resident ? share->resident - then->categories[i].resident : 0;
        bool has_sites = i == CATEGORY_HEAP_LIVE || i == CATEGORY_MMAP;
        share->change = has_sites ? share->requested - then->categories[i].requested : resident;
        share->resident_change = both_resident ? resident : share->change;
    }
    if (profile->heap_only != base->heap_only)
        leave_mappings_out(profile, comparison);
    return comparison;
}
