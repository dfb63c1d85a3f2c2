/* The entry point of `tally`: picks the command, and prints help. */
#include "prof/tally/cli/base/arguments.h"
#include "prof/tally/mysql/analysis/servers.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMMAND(name) extern const struct command name##_command;
#include "prof/tally/cli/commands.def"
#undef COMMAND

static const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "prof/tally/cli/commands.def"
#undef COMMAND
    NULL,
};

static void print_overview(FILE *out)
{
    fputs("tally shows where the memory of a program on tallymalloc is, and who holds it.\n\n"
          "Usage: tally COMMAND [ARGUMENTS]\n\nCommands:\n",
          out);
    for (const struct command *const *command = commands; *command != NULL; command++)
        fprintf(out, "  %-10s %s\n", (*command)->name, (*command)->summary);
    fputs("\nTARGET is a pid or a process name. SOURCE is a TARGET, a recording, or a heap\n"
          "file from tallymalloc, jemalloc or gperftools.\n\n"
          "Examples:\n"
          "  tally top mysqld\n"
          "  tally top after.heap --base before.heap\n"
          "  tally help export\n\n"
          "Exit codes: 0 answered, 1 could not answer, 2 wrong usage, 3 found a problem.\n",
          out);
}

static void print_flag(const struct flag *flag)
{
    enum {
        FLAG_COLUMNS = 24
    };
    int used = flag->letter != 0 ? printf("  -%c, ", flag->letter) : printf("      ");
    used += printf("--%s", flag->name);
    if (flag->value != NULL)
        used += printf(" %s", flag->value);
    if (used > FLAG_COLUMNS) {
        putchar('\n');
        used = 0;
    }
    printf("%*s  %s\n", FLAG_COLUMNS - used, "", flag->help);
}

static void print_help(const struct command *command)
{
    printf("Usage: tally %s %s\n\n%s\nOptions:\n", command->name, command->usage,
           command->description);
    for (const struct flag *flag = command->flags; flag != NULL && flag->name != NULL; flag++)
        print_flag(flag);
    print_flag(&help_flag);
    puts("\nExamples:");
    for (const char *line = command->examples; *line != '\0';) {
        size_t length = strcspn(line, "\n");
        printf("  %.*s\n", (int)length, line);
        line += length + (line[length] != '\0');
    }
}

static const struct command *find_command(const char *name)
{
    for (const struct command *const *command = commands; *command != NULL; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
    }
    report_note("there is no command '%s'.\nSee: tally --help", name);
    return NULL;
}

static int start_command(const struct command *command, char **words)
{
    struct pool pool = {0};
    struct arguments arguments = {.command = command, .pool = &pool};
    int status = STATUS_OK;
    if (!arguments_parse(&arguments, words))
        status = STATUS_USAGE;
    else if (flag_given(&arguments, help_flag.name))
        print_help(command);
    else
        status = command->run(&arguments);
    arguments_release(&arguments);
    pool_release(&pool);
    return status;
}

static int dispatch(char **words)
{
    const char *first = words[0];
    if (strcmp(first, "--version") == 0 || strcmp(first, "version") == 0) {
        puts("tally " TALLY_VERSION);
        return STATUS_OK;
    }
    bool help =
        strcmp(first, "help") == 0 || strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0;
    if (help && words[1] == NULL) {
        print_overview(stdout);
        return STATUS_OK;
    }
    const struct command *command = find_command(help ? words[1] : first);
    if (command == NULL)
        return STATUS_USAGE;
    if (!help)
        return start_command(command, words + 1);
    print_help(command);
    return STATUS_OK;
}

int main(int count, char **words)
{
    if (count < 2) {
        print_overview(stderr);
        return STATUS_USAGE;
    }
    knowledge = &server_knowledge;
    int status = dispatch(words + 1);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status != STATUS_FAILED) {
        report_note("cannot write to standard output: %s.", strerror(errno));
        return STATUS_FAILED;
    }
    return status;
}
