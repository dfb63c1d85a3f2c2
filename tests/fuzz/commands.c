/* See commands.h. */
#include "tests/fuzz/commands.h"

#include "prof/tally/cli/base/arguments.h"
#include "prof/tally/mysql/analysis/servers.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define WORDS_MOST 12

#define COMMAND(name) extern const struct command name##_command;
#include "prof/tally/cli/commands.def"
#undef COMMAND

static const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "prof/tally/cli/commands.def"
#undef COMMAND
};

static bool in_command;

/* No file that an input names is found, so a run does not depend on this machine's. */
// NOLINTBEGIN(bugprone-reserved-identifier)
int __real_stat(const char *path, struct stat *status);
int __wrap_stat(const char *path, struct stat *status);
int __wrap_stat(const char *path, struct stat *status)
{
    if (!in_command)
        return __real_stat(path, status);
    errno = ENOENT;
    return -1;
}
// NOLINTEND(bugprone-reserved-identifier)

struct printed {
    bool is_text;
    size_t size;
};

static FILE *real_stdout, *real_stderr;

static ssize_t take_printed(void *context, const char *bytes, size_t size)
{
    struct printed *printed = context;
    FILE *taken = stderr;
    stderr = real_stderr;
    if (printed->is_text)
        fuzz_check_printable(bytes, size);
    stderr = taken;
    printed->size += size;
    return (ssize_t)size;
}

static FILE *capture(struct printed *printed)
{
    FILE *stream = fopencookie(printed, "w", (cookie_io_functions_t){.write = take_printed});
    CHECK(stream != NULL);
    return stream;
}

static int run_captured(const struct arguments *arguments, struct printed *out, struct printed *err)
{
    /* The demangler's library keeps the streams that it finds as it is loaded. */
    dlopen("libstdc++.so.6", RTLD_LAZY);
    real_stdout = stdout;
    real_stderr = stderr;
    stdout = capture(out);
    stderr = capture(err);
    knowledge = &server_knowledge;
    in_command = true;
    int status = arguments->command->run(arguments);
    in_command = false;
    fclose(stdout);
    fclose(stderr);
    stdout = real_stdout;
    stderr = real_stderr;
    return status;
}

static void run_line(const char *line, const char *path)
{
    struct pool pool = {0};
    char *rest = pool_format(&pool, "%s %s", line, path), *words[WORDS_MOST] = {NULL};
    for (size_t i = 0; rest != NULL; i++)
        words[i] = strsep(&rest, " ");
    struct arguments arguments = {.pool = &pool};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i]->name, words[0]) == 0)
            arguments.command = commands[i];
    }
    CHECK(arguments.command != NULL && arguments_parse(&arguments, words + 1));

    struct printed out = {.is_text = !strstr(line, "pprof") && !strstr(line, "recording")};
    struct printed err = {.is_text = true};
    int status = run_captured(&arguments, &out, &err);
    CHECK(status == STATUS_OK || (status == STATUS_FAILED && err.size != 0));
    arguments_release(&arguments);
    pool_release(&pool);
}

void fuzz_commands(const uint8_t *data, size_t size, const char *const *lines, size_t count)
{
    const char *path = fuzz_file(data, size);
    bool every = getenv("FUZZ_EVERY_COMMAND") != NULL;
    size_t chosen = size % count;
    for (size_t i = 0; i < count; i++) {
        if (every || i == chosen)
            run_line(lines[i], path);
    }
}
