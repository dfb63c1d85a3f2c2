/* See fuzz.h. */
#include "tests/fuzz/fuzz.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

char *fuzz_string(const uint8_t *data, size_t size)
{
    char *string = malloc(size + 1);
    CHECK(string != NULL);
    memcpy(string, data, size);
    string[size] = '\0';
    return string;
}

const char *fuzz_file(const uint8_t *data, size_t size)
{
    static char path[32];
    static int descriptor = -1;
    if (descriptor < 0) {
        descriptor = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    CHECK_THAT(pwrite(descriptor, data, size, 0), ==, size);
    CHECK(ftruncate(descriptor, (off_t)size) == 0);
    return path;
}

void fuzz_check_printable(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        CHECK((byte >= ' ' && byte != 0x7f) || byte == '\n' || byte == '\t');
    }
}
