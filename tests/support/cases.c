/* main() and the helpers of cases.h. */
#include "tests/support/cases.h"

#include <fcntl.h>
#include <sys/wait.h>

extern const struct test_case __start_cases[], __stop_cases[];

char **case_arguments;

const size_t sizes[SIZE_COUNT] = {1,     24,    120,    1160,    4144,        16384,
                                  32800, 73760, 262136, 1048568, 2 * MIB + 1, 40 * MIB};

size_t opaque_size(size_t size)
{
    return size;
}

void *opaque(void *pointer)
{
    return pointer;
}

uint64_t next_random(uint64_t *state)
{
    /* The low bits of a congruential generator are poor, so the high ones are folded in. */
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state ^ (*state >> 32);
}

size_t random_size(uint64_t *state, unsigned bits)
{
    size_t limit = (size_t)2 << (next_random(state) % bits);
    return next_random(state) % limit;
}

bool is_aligned(const void *block, size_t alignment)
{
    return block && (uintptr_t)block % alignment == 0;
}

bool is_filled(const void *block, int byte, size_t size)
{
    const unsigned char *bytes = block;
    return size == 0 || (bytes[0] == (unsigned char)byte && !memcmp(bytes, bytes + 1, size - 1));
}

void *filled_block(size_t size, int byte)
{
    void *block = malloc(size);
    CHECK(block);
    return memset(block, byte, size);
}

void churn(uint64_t seed, unsigned count)
{
    enum {
        HELD = 32,
        SIZE_BITS = 17
    };
    void *blocks[HELD] = {0};
    size_t lengths[HELD] = {0};
    for (unsigned step = 0; step < count + HELD; step++) {
        int slot = (int)(step % HELD);
        CHECK(!blocks[slot] || is_filled(blocks[slot], slot + 1, lengths[slot]));
        free(blocks[slot]);
        lengths[slot] = random_size(&seed, SIZE_BITS);
        blocks[slot] = step < count ? filled_block(lengths[slot], slot + 1) : NULL;
    }
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    CHECK_THAT(pthread_create(&thread, NULL, run, argument), ==, 0);
    return thread;
}

void *join_thread(pthread_t thread)
{
    void *result;
    CHECK_THAT(pthread_join(thread, &result), ==, 0);
    return result;
}

void join_process(pid_t child)
{
    int status;
    CHECK(child > 0);
    CHECK_THAT(waitpid(child, &status, 0), ==, child);
    CHECK_THAT(status, ==, 0);
}

/* Does without stdio, so that looking does not allocate. */
unsigned long long status_field(const char *path, const char *key, int base)
{
    char text[8192] = "";
    int file = open(path, O_RDONLY);
    CHECK(file >= 0 && read(file, text, sizeof text - 1) > 0);
    close(file);
    const char *field = strstr(text, key);
    CHECK(field);
    return strtoull(field + strlen(key), NULL, base);
}

size_t thread_count(void)
{
    return status_field("/proc/self/status", "Threads:", 10);
}

size_t resident(void)
{
    return status_field("/proc/self/status", "RssAnon:", 10) * KIB;
}

void purge(void)
{
    CHECK_THAT(mallctl("arena.4096.purge", NULL, NULL, NULL, 0), ==, 0);
}

size_t statistic(const char *name)
{
    uint64_t epoch = 1;
    size_t value, size = sizeof value;
    CHECK_THAT(mallctl("epoch", NULL, NULL, &epoch, sizeof epoch), ==, 0);
    CHECK_THAT(mallctl(name, &value, &size, NULL, 0), ==, 0);
    return value;
}

size_t allocated(void)
{
    return statistic("stats.allocated");
}

void earn_services(void)
{
    void *blocks[48];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        CHECK((blocks[i] = malloc(MIB)) != NULL);
    CHECK_THAT(thread_count(), >, 1);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
}

int main(int count, char **words)
{
    for (const struct test_case *each = __start_cases; each < __stop_cases; each++) {
        if (count == 1 && each->listed)
            puts(each->name);
        if (count > 1 && strcmp(words[1], each->name) == 0) {
            case_arguments = words + 2;
            each->run();
            return 0;
        }
    }
    CHECK(count == 1);
    return 0;
}
