/* Runs a target on each file named, without libFuzzer, so that it works on the optimised build. */
#include "tests/fuzz/fuzz.h"

#include <sys/stat.h>

int main(int count, char **paths)
{
    for (int i = 1; i < count; i++) {
        struct stat status;
        FILE *file = fopen(paths[i], "re");
        CHECK(file != NULL && fstat(fileno(file), &status) == 0);
        size_t size = (size_t)status.st_size;
        uint8_t *data = malloc(size_max(size, 1));
        CHECK(data != NULL && fread(data, 1, size, file) == size);
        fclose(file);
        LLVMFuzzerTestOneInput(data, size);
        free(data);
    }
    return 0;
}
