/* What a command of `tally` is, and what it is given. To add one, define a `struct command` in a
 * file of its own and add a line to prof/tally/cli/commands.def. Help and usage errors come from
 * that struct. */
#pragma once

#include "prof/tally/base/failure.h"
#include "prof/tally/symbols/names.h"

/* Exit codes. Scripts depend on them. */
enum status {
    STATUS_OK = 0,
    STATUS_FAILED = 1,  /* it could not answer */
    STATUS_USAGE = 2,   /* the command line is wrong */
    STATUS_FINDING = 3, /* it answered, and found what it was asked to fail on */
};

/* Given as --name VALUE, --name=VALUE or -l VALUE, before or after the operands. A word that
 * starts with "-" and a digit is an operand. A list of flags ends with {0}. */
struct flag {
    const char *name;
    char letter;       /* or 0 */
    const char *value; /* what help calls its value; NULL if it takes none */
    const char *help;
};

#define JSON_FLAG                                     \
    {                                                 \
        "json", 0, NULL, "print JSON, with every row" \
    }

typedef ARRAY(struct profile *) opened_profiles;

struct arguments {
    const struct command *command;
    ARRAY(const char *) operands;
    char **rest; /* if the command `takes_rest`: the words after "--", NULL-terminated, or NULL */
    ARRAY(struct given_flag) given;
    struct pool *pool;       /* lasts until the command returns */
    opened_profiles *opened; /* by open_profile(); they last as long */
};

struct command {
    const char *name;
    const char *usage;        /* "SOURCE [OPTIONS]" */
    const char *summary;      /* one line, for the list of commands */
    const char *description;  /* lines of at most 80 columns, each ending in a newline */
    const char *examples;     /* the same; help indents them */
    const struct flag *flags; /* or NULL */
    unsigned least_operands, most_operands;
    bool takes_rest;
    /* Returns the exit code. The caller flushes standard output and reports if that fails. */
    int (*run)(const struct arguments *arguments);
};

/* These take a flag's long name. A flag that the command does not have counts as not given. */
bool flag_given(const struct arguments *arguments, const char *name);
const char *flag_value(const struct arguments *arguments, const char *name); /* last, or NULL */
struct strings flag_values(const struct arguments *arguments, const char *name);

/* If the flag was given, these store its value: a whole number in the range, or its position in
 * the NULL-terminated `choices`. If it is neither, they print a usage error and return false. */
bool flag_number(const struct arguments *arguments, const char *name, uint64_t least, uint64_t most,
                 uint64_t *number);
bool flag_choice(const struct arguments *arguments, const char *name, const char *const *choices,
                 unsigned *choice);

/* These print "tally: ..." on standard error, escaped for a terminal. */
int report_failure(const struct failure *failure); /* returns STATUS_FAILED */
int report_usage(const struct arguments *arguments, const char *format, ...)
    PRINTF_LIKE(2); /* returns STATUS_USAGE */
void report_note(const char *format, ...) PRINTF_LIKE(1);
