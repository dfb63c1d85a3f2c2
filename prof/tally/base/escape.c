/* Escapes text one character at a time: first what no output may hold, then each style's own. */
#include "prof/tally/base/escape.h"

#include "alloc/base/base.h"
#include "prof/tally/base/memory.h"

#include <stdlib.h>
#include <string.h>

/* Stands for a byte that is not part of a well-formed character. */
#define INVALID UINT32_MAX
#define ASCII_END 0x80

struct range {
    uint32_t first, last;
};

/* East Asian scripts and emoji, which take two columns. */
static const struct range wide[] = {
    {0x1100, 0x115f}, {0x2e80, 0xa4cf}, {0xac00, 0xd7a3},   {0xf900, 0xfaff},   {0xfe30, 0xfe6f},
    {0xff00, 0xff60}, {0xffe0, 0xffe6}, {0x1f300, 0x1faff}, {0x20000, 0x3fffd},
};

static const char *const replacements[][ASCII_END] = {
    [ESCAPE_TERMINAL] = {NULL},
    [ESCAPE_LINES] = {['\n'] = "\n"},
    [ESCAPE_JSON] = {['"'] = "\\\"", ['\\'] = "\\\\", ['\n'] = "\\n", ['<'] = "\\u003c"},
    [ESCAPE_XML] =
        {['<'] = "&lt;", ['>'] = "&gt;", ['&'] = "&amp;", ['"'] = "&quot;", ['\''] = "&#39;"},
    [ESCAPE_DOT] = {['"'] = "\\\"", ['\\'] = "\\\\", ['&'] = "&amp;"},
    [ESCAPE_COLLAPSED] = {[';'] = "\\x3b"},
    [ESCAPE_METRIC] = {['"'] = "\\\"", ['\\'] = "\\\\"},
    [ESCAPE_MASSIF] = {['#'] = "_"},
};

static bool within(const struct range *ranges, size_t count, uint32_t character)
{
    for (size_t i = 0; i < count && ranges[i].first <= character; i++) {
        if (character <= ranges[i].last)
            return true;
    }
    return false;
}

/* Decodes the character at `text`, and returns its length in bytes. A NUL continues none. */
static size_t decode(const char *text, uint32_t *character)
{
    size_t length = character_decode(text, SIZE_MAX, character);
    if (!length)
        *character = INVALID;
    return size_max(length, 1);
}

/* XML forbids the two values. */
static bool is_unsafe(uint32_t character)
{
    return character_is_unsafe(character) || character == 0xfffe || character == 0xffff ||
           character == INVALID;
}

static void add_unsafe(struct buffer *out, enum escape style, uint32_t character, const char *bytes,
                       size_t length)
{
    if (style == ESCAPE_JSON) {
        buffer_format(out, "\\u%04x", character == INVALID ? 0xfffdU : character);
        return;
    }
    const char *backslash = style == ESCAPE_DOT || style == ESCAPE_METRIC ? "\\\\" : "\\";
    for (size_t i = 0; i < length; i++)
        buffer_format(out, "%sx%02x", backslash, (unsigned char)bytes[i]);
}

/* How many bytes at the start of `text` are printable ASCII that needs no escape. */
static size_t plain_length(enum escape style, const char *text)
{
    const unsigned char *at = (const unsigned char *)text;
    while (*at >= ' ' && *at <= '~' && replacements[style][*at] == NULL)
        at++;
    return (size_t)((const char *)at - text);
}

char *escape_copy(enum escape style, const char *text)
{
    struct buffer out = {0};
    for (;;) {
        size_t length = plain_length(style, text);
        buffer_add(&out, text, length);
        text += length;
        if (*text == '\0')
            return out.data;
        uint32_t character;
        length = decode(text, &character);
        if (character < ASCII_END && replacements[style][character] != NULL)
            buffer_add_text(&out, replacements[style][character]);
        else if (is_unsafe(character))
            add_unsafe(&out, style, character, text, length);
        else
            buffer_add(&out, text, length);
        text += length;
    }
}

char *escape_vformat(enum escape style, const char *format, va_list values)
{
    struct buffer text = {0};
    buffer_vformat(&text, format, values);
    char *escaped = escape_copy(style, text.data);
    free(text.data);
    return escaped;
}

void escape_write(FILE *out, enum escape style, const char *text)
{
    size_t length = plain_length(style, text);
    fwrite(text, 1, length, out);
    if (text[length] != '\0') {
        char *rest = escape_copy(style, text + length);
        fputs(rest, out);
        free(rest);
    }
}

/* Walks over `text` until `*columns` would be passed; leaves the columns and returns the bytes. */
static size_t measure(const char *text, size_t *columns)
{
    size_t bytes = 0, used = 0;
    while (text[bytes] != '\0') {
        uint32_t character;
        size_t length = decode(text + bytes, &character);
        size_t width = within(wide, COUNT_OF(wide), character) ? 2 : 1;
        if (used + width > *columns)
            break;
        used += width;
        bytes += length;
    }
    *columns = used;
    return bytes;
}

size_t text_columns(const char *text)
{
    size_t columns = SIZE_MAX;
    measure(text, &columns);
    return columns;
}

size_t text_fitting(const char *text, size_t columns)
{
    return measure(text, &columns);
}

const char *shell_word(struct pool *pool, const char *text)
{
    static const char plain[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+.,/:@";
    if (*text && !text[strspn(text, plain)])
        return text;
    struct buffer word = {0};
    buffer_add_text(&word, "");
    for (; *text; text++)
        buffer_format(&word, *text == '\'' ? "'\\%c'" : "%c", *text);
    const char *quoted = pool_format(pool, "'%s'", word.data);
    free(word.data);
    return quoted;
}
