/* A scanner that knows just enough SQL to tell words from data. See shape.h.
 *
 * In GBK, Big5 and Shift JIS the second byte of a character can be a backslash or a backtick, but
 * never a quote. So those two are in doubt after a byte above 127. */
#include "prof/lib/session/shape.h"

#include <string.h>

#define MORE "..."
#define LIST_TAIL ", " MORE
#define LENGTH_OF(literal) (sizeof(literal) - 1)
/* Leaves room for a space, MORE and the terminator. */
#define SHAPE_ROOM (SHAPE_SIZE - sizeof(MORE) - 1)

typedef unsigned char byte;

struct scan {
    const byte *start, *next, *end;
    char *shape;
    size_t size;
    bool spaced;    /* white space came before the next token */
    bool has_word;  /* the statement's first word has been seen */
    bool is_simple; /* that word begins a statement that cannot set a password */
};

static bool is_digit(byte c)
{
    return c >= '0' && c <= '9';
}

static bool is_high(byte c)
{
    return c > 127;
}

static byte lower(byte c)
{
    return c >= 'A' && c <= 'Z' ? c | ' ' : c;
}

static bool is_word(byte c)
{
    return (lower(c) >= 'a' && lower(c) <= 'z') || is_digit(c) || c == '_' || c == '$' ||
           is_high(c);
}

static bool is_blank(byte c)
{
    return (c && c <= ' ') || c == 127;
}

/* The byte at a distance from the next one, or 0 outside the text. */
static byte byte_at(const struct scan *scan, ptrdiff_t distance)
{
    bool inside = distance >= scan->start - scan->next && distance < scan->end - scan->next;
    return inside ? scan->next[distance] : 0;
}

/* `word` is in lower case. */
static bool equals(const void *text, size_t size, const char *word)
{
    for (const byte *at = text; size > 0 && *word && lower(*at) == (byte)*word; at++, word++)
        size--;
    return size == 0 && !*word;
}

static bool ends_with(const struct scan *scan, size_t size, const char *tail, size_t tail_size)
{
    return size >= tail_size && memcmp(scan->shape + size - tail_size, tail, tail_size) == 0;
}

static byte last_byte(const struct scan *scan)
{
    return scan->size ? (byte)scan->shape[scan->size - 1] : 0;
}

/* This and all that follow return false if the shape has to end here. */
static bool put(struct scan *scan, const void *token, size_t size)
{
    byte last = last_byte(scan), first = *(const byte *)token;
    bool gap = last == ',' || (scan->spaced && last && last != '(' && first != ',' && first != ')');
    if (scan->size + gap + size > SHAPE_ROOM)
        return false;
    if (gap)
        scan->shape[scan->size++] = ' ';
    memcpy(scan->shape + scan->size, token, size);
    scan->size += size;
    scan->spaced = false;
    return true;
}

/* The shape ends with an item that begins at `start`. If it repeats the item before it in a list,
 * "X, X" and "X, ..., X" both become "X, ...". */
static bool fold_list(struct scan *scan, size_t start)
{
    if (!ends_with(scan, start, ", ", 2))
        return true;
    size_t before = start - 2;
    if (ends_with(scan, before, LIST_TAIL, LENGTH_OF(LIST_TAIL)))
        before -= LENGTH_OF(LIST_TAIL);
    if (!ends_with(scan, before, scan->shape + start, scan->size - start))
        return true;
    scan->size = before;
    return put(scan, LIST_TAIL, LENGTH_OF(LIST_TAIL));
}

static bool put_literal(struct scan *scan)
{
    /* A number such as 1.5, and a string with a doubled quote, come in several pieces. */
    if (!scan->spaced &&
        (last_byte(scan) == '?' || ends_with(scan, scan->size, LIST_TAIL, LENGTH_OF(LIST_TAIL))))
        return true;
    return put(scan, "?", 1) && fold_list(scan, scan->size - 1);
}

static bool close_group(struct scan *scan)
{
    scan->next++;
    if (!put(scan, ")", 1))
        return false;
    size_t start = scan->size - 1;
    for (unsigned depth = 1; depth > 0 && start > 0;) {
        start--;
        depth += scan->shape[start] == ')';
        depth -= scan->shape[start] == '(';
    }
    return fold_list(scan, start);
}

/* Whether the quote at `quote` closes a string both with and without NO_BACKSLASH_ESCAPES. */
static bool surely_closes(const byte *quote)
{
    const byte *run = quote;
    while (run[-1] == '\\')
        run--;
    return run == quote || ((quote - run) % 2 == 0 && !is_high(run[-1]));
}

/* Double quotes hold a name under ANSI_QUOTES, which is then lost with the strings. A word straight
 * after the end is the sign of a quote that was not escaped, as in 'O'Brien', and from there on the
 * insides of strings would be taken for words. */
static bool take_string(struct scan *scan)
{
    const byte *close = memchr(scan->next + 1, *scan->next, (size_t)(scan->end - scan->next - 1));
    if (!put_literal(scan) || !close || !surely_closes(close))
        return false;
    scan->next = close + 1;
    return !is_word(byte_at(scan, 0));
}

/* The end of the quoted name that comes next, or NULL if that is in doubt. */
static const byte *quoted_name_end(const struct scan *scan)
{
    if (is_high(byte_at(scan, -1)))
        return NULL;
    for (const byte *at = scan->next + 1; at < scan->end && *at >= ' ' && *at != 127; at++) {
        if (*at == '`')
            return is_high(at[-1]) ? NULL : at + 1;
    }
    return NULL;
}

static bool take_quoted_name(struct scan *scan)
{
    const byte *name = scan->next, *end = quoted_name_end(scan);
    if (!end)
        return false;
    scan->next = end;
    /* The name of a user variable or of a host. */
    return last_byte(scan) == '@' ? put_literal(scan) : put(scan, name, (size_t)(end - name));
}

static bool take_line_comment(struct scan *scan)
{
    while (byte_at(scan, 0) && *scan->next != '\n')
        scan->next++;
    scan->spaced = true;
    return put_literal(scan);
}

/* The server parses the inside of a versioned comment or a hint, so a string or another comment in
 * it can hide what looks like its end. */
static bool take_block_comment(struct scan *scan)
{
    byte kind = byte_at(scan, 2);
    bool is_parsed = kind == '!' || kind == '+' || (kind == 'M' && byte_at(scan, 3) == '!');
    scan->spaced = true;
    if (!put_literal(scan))
        return false;
    for (scan->next += 2; byte_at(scan, 0); scan->next++) {
        byte c = *scan->next, after = byte_at(scan, 1);
        if (c == '*' && after == '/') {
            scan->next += 2;
            scan->spaced = true;
            return true;
        }
        if ((c == '/' && after == '*') ||
            (is_parsed && (strchr("'\"`#$[", c) || (c == '-' && after == '-'))))
            return false;
    }
    return false;
}

static bool take_number(struct scan *scan)
{
    for (;; scan->next++) {
        byte c = byte_at(scan, 0);
        bool is_exponent_sign =
            (c == '+' || c == '-') && lower(byte_at(scan, -1)) == 'e' && is_digit(byte_at(scan, 1));
        if (c == '$')
            return false;
        if (!is_word(c) && c != '.' && !is_exponent_sign)
            return put_literal(scan);
    }
}

/* Programs put data into the names of user variables, as in @row_4711. */
static bool take_variable(struct scan *scan)
{
    size_t signs = byte_at(scan, 1) == '@' ? 2 : 1;
    if (is_high(byte_at(scan, -1)) || !put(scan, "@@", signs))
        return false;
    scan->next += signs;
    if (signs == 2 || !is_word(byte_at(scan, 0)))
        return true;
    for (; is_word(byte_at(scan, 0)) || byte_at(scan, 0) == '.'; scan->next++) {
        if (*scan->next == '$')
            return false;
    }
    return put_literal(scan);
}

static bool follows_word(const struct scan *scan, const char *word)
{
    size_t size = strlen(word);
    return scan->size > size && scan->shape[scan->size - size - 1] == ' ' &&
           equals(scan->shape + scan->size - size, size, word);
}

static bool is_constant(const struct scan *scan, const byte *word, size_t size)
{
    return (equals(word, size, "null") || equals(word, size, "true") ||
            equals(word, size, "false")) &&
           !follows_word(scan, "is") && !follows_word(scan, "not");
}

static bool begins_simple_statement(const byte *word, size_t size)
{
    static const char *const words[] = {"select", "insert", "update", "delete", "replace", "with"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (equals(word, size, words[i]))
            return true;
    }
    return false;
}

/* What follows such a word is a password even if its quotes were forgotten. */
static bool announces_password(const byte *word, size_t size)
{
    const size_t tail = LENGTH_OF("password");
    return equals(word, size, "identified") ||
           (size >= tail && equals(word + size - tail, tail, "password"));
}

static bool take_word(struct scan *scan)
{
    const byte *word = scan->next;
    /* A dollar can begin a string in MySQL 9. In Latin-1 byte 160 is a space, so a number can
     * follow a byte above 127. */
    do {
        if (*scan->next == '$' && (scan->next == word || !is_word(byte_at(scan, 1)) ||
                                   byte_at(scan, 1) == '$' || is_high(scan->next[-1])))
            return false;
        scan->next++;
    } while (is_word(byte_at(scan, 0)) && !(is_digit(*scan->next) && is_high(scan->next[-1])));
    size_t size = (size_t)(scan->next - word);

    if (!scan->has_word)
        scan->is_simple = begins_simple_statement(word, size);
    scan->has_word = true;
    if (byte_at(scan, 0) == '\'' && (size == 1 || *word == '_'))
        return lower(*word) != 'q'; /* x'..' or _utf8'..' is one literal; q'[..]' has other rules */
    if (is_constant(scan, word, size))
        return put_literal(scan);
    return put(scan, word, size) && (scan->is_simple || !announces_password(word, size));
}

static bool take_sign(struct scan *scan)
{
    byte c = *scan->next, after = byte_at(scan, 1), third = byte_at(scan, 2);
    if (c == '-' && after == '-' && (!third || is_blank(third) || is_high(third)))
        return !is_high(third) && take_line_comment(scan);
    scan->next++;
    bool begins_number = is_digit(after) && last_byte(scan) && strchr("(,=<>", last_byte(scan));
    return begins_number || put(scan, &c, 1);
}

static bool take_token(struct scan *scan)
{
    byte c = *scan->next;
    if (is_digit(c) || (c == '.' && is_digit(byte_at(scan, 1))))
        return take_number(scan);
    if (is_word(c))
        return take_word(scan);
    if (c == '/' && byte_at(scan, 1) == '*')
        return take_block_comment(scan);
    switch (c) {
    case '\'':
    case '"':
        return take_string(scan);
    case '`':
        return take_quoted_name(scan);
    case '#':
        return take_line_comment(scan);
    case '@':
        return take_variable(scan);
    case '-':
    case '+':
        return take_sign(scan);
    case ')':
        return close_group(scan);
    case '?':
        scan->next++;
        return put_literal(scan);
    case ';':
        scan->has_word = false;
        return put(scan, scan->next++, 1);
    case '[': /* quotes a name in MariaDB's MSSQL mode */
    case '\\':
    case 0:
        return false;
    default:
        scan->next++;
        scan->spaced |= is_blank(c);
        return is_blank(c) || put(scan, &c, 1);
    }
}

/* A long list may be cut inside an item that would have been folded into it. */
static void drop_cut_item(struct scan *scan)
{
    for (size_t size = scan->size; size > 0 && strchr("(?,. ", scan->shape[size - 1]); size--) {
        if (ends_with(scan, size, LIST_TAIL ",", LENGTH_OF(LIST_TAIL ",")))
            scan->size = size - 1;
    }
}

void shape_make(const char *text, size_t length, char shape[SHAPE_SIZE])
{
    const byte *start = (const byte *)text;
    struct scan scan = {start, start, start + size_min(length, SHAPE_TEXT_LIMIT), .shape = shape};
    bool whole = true;
    while (whole && scan.next < scan.end)
        whole = take_token(&scan);
    bool is_cut = !whole || length > SHAPE_TEXT_LIMIT;
    if (is_cut)
        drop_cut_item(&scan);
    shape[scan.size] = 0;
    if (is_cut && !ends_with(&scan, scan.size, MORE, LENGTH_OF(MORE))) {
        if (scan.size)
            shape[scan.size++] = ' ';
        memcpy(shape + scan.size, MORE, sizeof MORE);
    }
}
