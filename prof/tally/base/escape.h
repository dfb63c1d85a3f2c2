/* Writes text from outside (symbols, thread names, paths) so that it stays text.
 * The result is always valid UTF-8. Only shell_word adds surrounding quotes. */
#pragma once

#include "prof/tally/base/memory.h"

#include <stdio.h>

/* Control characters, those that reorder or break lines, and invalid bytes are shown as \xNN
 * in every style but JSON, which has escapes of its own. */
enum escape {
    ESCAPE_TERMINAL,  /* one line of a terminal or of a line-based file */
    ESCAPE_LINES,     /* the same, but newlines are kept */
    ESCAPE_JSON,      /* inside a string; also safe inside an HTML script element */
    ESCAPE_XML,       /* XML or HTML content, or a quoted attribute */
    ESCAPE_DOT,       /* inside a quoted Graphviz label */
    ESCAPE_COLLAPSED, /* one frame of a collapsed stack */
    ESCAPE_METRIC,    /* inside a quoted Prometheus label */
    ESCAPE_MASSIF,    /* ms_print takes '#' for a comment, and lambdas have one in their names */
};

void escape_write(FILE *out, enum escape style, const char *text);

/* The same as a string, for free(). */
char *escape_copy(enum escape style, const char *text);

/* Formatted text, escaped, for free(). */
char *escape_vformat(enum escape style, const char *format, va_list values)
    __attribute__((format(printf, 2, 0)));

/* `text` as one word of a shell command, in quotes only if it needs them. */
const char *shell_word(struct pool *pool, const char *text);

/* The terminal columns that escaped `text` takes. */
size_t text_columns(const char *text);

/* How many bytes of escaped `text` fit in `columns`, without splitting a character. */
size_t text_fitting(const char *text, size_t columns);
