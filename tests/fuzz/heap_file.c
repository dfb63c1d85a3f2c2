/* Heap files of jemalloc and gperftools, from the reader to every output. */
#include "tests/fuzz/commands.h"

static const char *const lines[] = {
    "top",
    "top --by stack --total --full-names",
    "top --by thread --json",
    "top --by stack --json --ignore x",
    "report",
    "export -f heap --symbolized",
    "export -f pprof",
    "export -f massif",
    "export -f collapsed --no-wrappers",
    "export -f flamegraph",
    "export -f callgraph",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_commands(data, size, lines, COUNT_OF(lines));
    return 0;
}
