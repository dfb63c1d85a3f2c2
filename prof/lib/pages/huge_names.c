/* See huge_names.h. */
#include "prof/lib/pages/huge_names.h"

#include "prof/lib/pages/code.h"
#include "prof/lib/pages/data.h"
#include "prof/lib/pages/zeros.h"

static int read_state(struct ctl_call *call)
{
    const enum huge_state *state = call->name->variable;
    call->string = huge_state_key(LOAD(*state));
    return 0;
}

static int read_code_bytes(struct ctl_call *call)
{
    call->number = range_size(huge_code.huge);
    return 0;
}

#define STATE(state) CTL_STRING, CTL_PUBLIC, read_state, .variable = &(state)
#define FIGURE(figure) CTL_UINT64, CTL_PUBLIC, ctl_get, .variable = &(figure)

static const struct ctl_name names[] = {
    {"tally.huge_pages.code", STATE(huge_code.state),
     .help = "Whether the code is on huge pages: on, copied, off, or a word for the obstacle."},
    {"tally.huge_pages.code_bytes", CTL_UINT64, CTL_PUBLIC, read_code_bytes,
     .help = "The bytes of code that were put on huge pages."},
    {"tally.huge_pages.data", STATE(huge_data.state),
     .help = "Whether dense data is being moved to huge pages: on, off, or such a word."},
    {"tally.huge_pages.mapping_bytes", FIGURE(huge_data.mapping_bytes),
     .help = "The bytes of the buffer pool, other mappings and the bss that have been moved."},
    {"tally.huge_pages.heap_bytes", FIGURE(huge_data.heap_bytes),
     .help = "The bytes of the heap that have been moved."},
    {"tally.huge_pages.added_bytes", FIGURE(huge_data.added_bytes),
     .help = "The unused bytes that became resident to make huge pages of data whole."},
    {"tally.zero_pages.state", STATE(zeros.state),
     .help = "Whether the kernel drops pages of zeros: on, off, or a word for the obstacle."},
    {"tally.zero_pages.saved_bytes", FIGURE(zeros.saved_bytes),
     .help = "The bytes of dropped pages. Any of them comes back when it is written to."},
    {"tally.zero_pages.kept_bytes", FIGURE(zeros.kept_bytes),
     .help = "The bytes of pages of zeros that have been found and are still resident."},
    {"tally.zero_pages.looks", FIGURE(zeros.looks), .help = "The searches of the heap so far."},
    {"tally.zero_pages.collapses", FIGURE(zeros.collapses),
     .help = "How often the kernel has rebuilt 2 MiB without its pages of zeros."},
};

const struct ctl_table huge_names = {names, COUNT_OF(names)};
