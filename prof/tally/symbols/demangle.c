/* Demangles through libstdc++, loaded on first need, and shortens what that gives. */
#include "prof/tally/symbols/demangle.h"

#include <ctype.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

/* A real name takes microseconds, but a made-up one of 300 bytes can expand to terabytes. */
#define DEMANGLE_CPU_SECONDS 1
/* A name that expands to more than the first stays mangled. Finding that out is slow, so there is
 * also a limit on all such names together. */
#define DEMANGLED_LIMIT (64 * KIB)
#define OVERSIZED_SUM_LIMIT (128 * MIB)
#define ANONYMOUS "(anonymous namespace)"

typedef char *demangler(const char *symbol, char *buffer, size_t *size, int *status);

bool is_mangled(const char *symbol)
{
    return starts_with(symbol, "_Z");
}

/* The demangler cannot be interrupted and resumed, so this ends the command. */
static void give_up(int signal_number)
{
    static const char message[] = "tally: symbols in this profile or its program take too long "
                                  "to demangle. No compiler made them.\n";
    (void)signal_number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

static demangler *load_demangler(void)
{
    static demangler *function;
    static bool tried;
    if (!tried) {
        tried = true;
        void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
        if (library != NULL)
            function = (demangler *)dlsym(library, "__cxa_demangle");
        signal(SIGVTALRM, give_up);
    }
    return function;
}

bool demangler_present(void)
{
    return load_demangler() != NULL;
}

static void limit_cpu(time_t seconds)
{
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}

const char *demangle(struct pool *pool, const char *symbol)
{
    size_t length = strcspn(symbol, "@");
    if (symbol[length] == '@' && length != 0)
        symbol = pool_copy(pool, symbol, length);
    demangler *function = is_mangled(symbol) ? load_demangler() : NULL;
    if (function == NULL)
        return symbol;
    int status;
    limit_cpu(DEMANGLE_CPU_SECONDS);
    char *name = function(symbol, NULL, NULL, &status);
    limit_cpu(0);
    static size_t oversized;
    length = name != NULL ? strlen(name) : 0;
    if (length > DEMANGLED_LIMIT)
        oversized += length;
    else if (name != NULL)
        symbol = pool_copy(pool, name, length);
    if (oversized > OVERSIZED_SUM_LIMIT)
        give_up(0);
    free(name);
    return symbol;
}

static bool is_word(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

/* The length of the operator's name that starts at `at`, within `name`; 0 if none does. */
static size_t operator_length(const char *name, const char *at)
{
    static const char *const signs[] = {"()", "[]", "<=>", "<<=", "<<", "<=", "<",    ">>=",
                                        ">>", ">=", ">",   "->*", "->", ",",  "\"\" "};
    size_t length = strlen("operator");
    if (*at != 'o' || !starts_with(at, "operator") || is_word(at[length]) ||
        (at != name && is_word(at[-1])))
        return 0;
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (starts_with(at + length, signs[i]))
            return length + strlen(signs[i]);
    }
    /* Other signs, or words such as " new[]" and " unsigned long". */
    return length + strcspn(at + length, "(<>,)");
}

/* What follows the group that opens at `at`. Within parentheses, "<" and ">" may be comparisons. */
static const char *skip_group(const char *name, const char *at)
{
    size_t angles = 0, brackets = 0;
    do {
        size_t length = operator_length(name, at);
        if (length != 0)
            at += length - 1;
        else if (*at == '(' || *at == '[')
            brackets++;
        else if (*at == ')' || *at == ']')
            brackets -= brackets != 0;
        else if (brackets == 0 && *at == '<')
            angles++;
        else if (brackets == 0 && *at == '>')
            angles -= angles != 0;
        at++;
    } while (*at != '\0' && angles + brackets != 0);
    return at;
}

static const char *skip_qualifiers(const char *at)
{
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &"};
    for (size_t i = 0; i < COUNT_OF(qualifiers); i++) {
        size_t length = strlen(qualifiers[i]);
        if (starts_with(at, qualifiers[i]) && !is_word(at[length]))
            at += length;
    }
    return at;
}

static bool is_copy_suffix(const char *at)
{
    static const char *const suffixes[] = {".cold",      ".part.", ".isra.",      ".constprop.",
                                           ".lto_priv.", ".llvm.", ".localalias", " [clone "};
    for (size_t i = 0; i < COUNT_OF(suffixes) && (*at == '.' || *at == ' '); i++) {
        if (starts_with(at, suffixes[i]))
            return true;
    }
    return false;
}

const char *shorten(struct pool *pool, const char *name)
{
    char *result = pool_allocate(pool, strlen(name) + 1);
    size_t size = 0, braces = 0;
    /* Only the name of a C++ function has a return type, and it always has parameters. */
    bool typed = strchr(name, '(') != NULL;
    for (const char *at = name; *at != '\0' && !is_copy_suffix(at);) {
        size_t length = starts_with(at, ANONYMOUS) ? strlen(ANONYMOUS) : operator_length(name, at);
        if (length == 0 && (*at == '(' || *at == '<' || starts_with(at, "[abi:"))) {
            at = skip_qualifiers(skip_group(name, at));
        } else if (length == 0 && *at == ' ' && braces == 0 && typed) {
            size = at[1] == '<' ? size : 0; /* what came before was the return type */
            at++;
        } else {
            braces += *at == '{';
            braces -= *at == '}' && braces != 0;
            length = size_max(length, 1);
            memcpy(result + size, at, length);
            size += length;
            at += length;
        }
    }
    result[size] = '\0';
    return size != 0 ? result : name;
}
