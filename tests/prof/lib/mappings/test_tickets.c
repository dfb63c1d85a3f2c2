/* Reports that arrive out of order, staged one by one, and the control without tickets. */
#include "alloc/base/os.h"
#include "prof/lib/mappings/mapping_changes.h"
#include "tests/support/check.h"

/* The table never touches the memory that it describes. */
#define START ((uintptr_t)1 << 32)

static NOINLINE void report(enum change_kind kind, uint64_t ticket, size_t pages)
{
    mappings_report(&(struct mapping_change){kind, ticket, START, pages * os_page_size,
                                             MAPPED_ACCESSIBLE, __builtin_return_address(0)});
}

/* One thread unmaps four pages. Another gets two of them, and reports first. */
static size_t pages_left(bool ticket_in_time)
{
    uint64_t before = mappings_usage().accessible_bytes;
    report(CHANGE_MAP, mappings_ticket(), 4);
    uint64_t ticket = mappings_ticket();
    report(CHANGE_MAP, mappings_ticket(), 2);
    report(CHANGE_UNMAP, ticket_in_time ? ticket : mappings_ticket(), 4);
    CHECK(mappings_check());
    return (mappings_usage().accessible_bytes - before) / os_page_size;
}

int main(void)
{
    CHECK(mappings_tracked());
    CHECK_THAT(pages_left(false), ==, 0);
    CHECK_THAT(pages_left(true), ==, 2);
    return 0;
}
