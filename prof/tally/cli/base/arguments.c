/* Parses a command line, answers questions about its flags, and words what is wrong with it. */
#include "prof/tally/cli/base/arguments.h"

#include "prof/tally/base/escape.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct given_flag {
    const struct flag *flag;
    const char *value; /* "" if it takes none */
};

const struct flag help_flag = {"help", 'h', NULL, "show this help"};

/* Releases `text`. */
static void report(char *text)
{
    fflush(stdout);
    fprintf(stderr, "tally: %s\n", text);
    free(text);
}

void report_note(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    report(escape_vformat(ESCAPE_LINES, format, values));
    va_end(values);
}

int report_failure(const struct failure *failure)
{
    report_note("%s", failure->text);
    return STATUS_FAILED;
}

int report_usage(const struct arguments *arguments, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    report(escape_vformat(ESCAPE_LINES, format, values));
    va_end(values);
    const struct command *command = arguments->command;
    fprintf(stderr, "Usage: tally %s %s\nSee: tally %s --help\n", command->name, command->usage,
            command->name);
    return STATUS_USAGE;
}

/* If `word` names `flag`, gives the value that is joined to it, or NULL. */
static bool names_flag(const char *word, const struct flag *flag, const char **joined)
{
    if (word[1] != '-') {
        *joined = word[2] != '\0' ? word + 2 : NULL;
        return word[1] == flag->letter;
    }
    size_t length = strcspn(word + 2, "=");
    *joined = word[2 + length] == '=' ? word + 3 + length : NULL;
    return length == strlen(flag->name) && memcmp(word + 2, flag->name, length) == 0;
}

static const struct flag *find_flag(const struct command *command, const char *word,
                                    const char **joined)
{
    for (const struct flag *flag = command->flags; flag != NULL && flag->name != NULL; flag++) {
        if (names_flag(word, flag, joined))
            return flag;
    }
    return names_flag(word, &help_flag, joined) ? &help_flag : NULL;
}

/* Takes the flag at `words[0]`. Returns how many words it used, or 0 after a usage error. */
static size_t take_flag(struct arguments *arguments, char **words)
{
    const char *joined;
    const struct flag *flag = find_flag(arguments->command, words[0], &joined);
    if (flag == NULL) {
        /* If "--" was left out, this may be the client's --password=WORD or -pWORD. */
        bool is_password = arguments->command->takes_rest && words[0][1] == 'p';
        int shown = is_password ? 2 : (int)strcspn(words[0], "=");
        report_usage(arguments, "%s has no option %.*s.", arguments->command->name, shown,
                     words[0]);
        return 0;
    }
    if (flag->value == NULL && joined != NULL) {
        report_usage(arguments, "--%s takes no value.", flag->name);
        return 0;
    }
    bool separate = flag->value != NULL && joined == NULL;
    if (separate && words[1] == NULL) {
        report_usage(arguments, "--%s needs a value: %s.", flag->name, flag->value);
        return 0;
    }
    const char *value = separate ? words[1] : joined;
    *ARRAY_PUSH(arguments->given) = (struct given_flag){flag, value != NULL ? value : ""};
    return separate ? 2 : 1;
}

static bool check_operands(const struct arguments *arguments)
{
    const struct command *command = arguments->command;
    if (arguments->operands.count < command->least_operands) {
        report_usage(arguments, "%s needs more arguments.", command->name);
        return false;
    }
    if (arguments->operands.count > command->most_operands) {
        report_usage(arguments, "%s does not expect '%s'.", command->name,
                     arguments->operands.items[command->most_operands]);
        return false;
    }
    return true;
}

bool arguments_parse(struct arguments *arguments, char **words)
{
    arguments->opened = pool_allocate(arguments->pool, sizeof *arguments->opened);
    bool flags_ended = false;
    for (size_t used = 1; *words != NULL && arguments->rest == NULL; words += used) {
        const char *word = *words;
        used = 1;
        if (flags_ended || word[0] != '-' || word[1] == '\0' || isdigit((unsigned char)word[1])) {
            *ARRAY_PUSH(arguments->operands) = word;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
            arguments->rest = arguments->command->takes_rest ? words + 1 : NULL;
        } else {
            used = take_flag(arguments, words);
            if (used == 0)
                return false;
        }
    }
    return flag_given(arguments, help_flag.name) || check_operands(arguments);
}

void arguments_release(struct arguments *arguments)
{
    for (size_t i = arguments->opened->count; i-- > 0;)
        profile_destroy(arguments->opened->items[i]);
    free((void *)arguments->opened->items);
    free((void *)arguments->operands.items);
    free(arguments->given.items);
}

const char *flag_value(const struct arguments *arguments, const char *name)
{
    for (size_t i = arguments->given.count; i-- > 0;) {
        if (strcmp(arguments->given.items[i].flag->name, name) == 0)
            return arguments->given.items[i].value;
    }
    return NULL;
}

bool flag_given(const struct arguments *arguments, const char *name)
{
    return flag_value(arguments, name) != NULL;
}

struct strings flag_values(const struct arguments *arguments, const char *name)
{
    const char **values =
        (const char **)pool_allocate(arguments->pool, arguments->given.count * sizeof *values);
    size_t count = 0;
    for (size_t i = 0; i < arguments->given.count; i++) {
        if (strcmp(arguments->given.items[i].flag->name, name) == 0)
            values[count++] = arguments->given.items[i].value;
    }
    return (struct strings){values, count};
}

bool flag_number(const struct arguments *arguments, const char *name, uint64_t least, uint64_t most,
                 uint64_t *number)
{
    const char *text = flag_value(arguments, name);
    if (text == NULL)
        return true;
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end != '\0' || errno != 0 || value < least ||
        value > most) {
        report_usage(arguments, "--%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'.",
                     name, least, most, text);
        return false;
    }
    *number = value;
    return true;
}

bool flag_choice(const struct arguments *arguments, const char *name, const char *const *choices,
                 unsigned *choice)
{
    const char *text = flag_value(arguments, name);
    if (text == NULL)
        return true;
    const char *list = "";
    for (unsigned i = 0; choices[i] != NULL; i++) {
        if (strcmp(choices[i], text) == 0) {
            *choice = i;
            return true;
        }
        const char *joint = choices[i + 1] == NULL ? " or " : ", ";
        list = pool_format(arguments->pool, "%s%s%s", list, i == 0 ? "" : joint, choices[i]);
    }
    report_usage(arguments, "--%s takes %s, not '%s'.", name, list, text);
    return false;
}
