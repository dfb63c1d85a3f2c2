/* Writes JSON. The outer two levels get a line for each member, so that a list of rows can be read
 * and searched by line; anything deeper stays on its row's line. */
#include "prof/tally/base/json.h"

#include "prof/tally/base/escape.h"

#include <inttypes.h>
#include <math.h>

#define LINED_DEPTH 2

static void write_quoted(struct json *json, const char *text)
{
    putc('"', json->out);
    escape_write(json->out, ESCAPE_JSON, text);
    putc('"', json->out);
}

static void start_line(struct json *json, unsigned depth)
{
    fprintf(json->out, "\n%*s", 2 * (int)depth, "");
}

static void start_value(struct json *json, const char *key)
{
    bool lined = json->depth != 0 && json->depth <= LINED_DEPTH;
    if (json->needs_comma && json->depth != 0)
        fputs(lined ? "," : ", ", json->out);
    if (lined)
        start_line(json, json->depth);
    if (key != NULL) {
        write_quoted(json, key);
        fputs(": ", json->out);
    }
    json->needs_comma = true;
}

static void open_group(struct json *json, const char *key, char bracket)
{
    start_value(json, key);
    putc(bracket, json->out);
    json->depth++;
    json->needs_comma = false;
}

static void close_group(struct json *json, char bracket)
{
    if (json->needs_comma && json->depth <= LINED_DEPTH)
        start_line(json, json->depth - 1);
    putc(bracket, json->out);
    json->needs_comma = true;
    if (--json->depth == 0)
        putc('\n', json->out);
}

void json_object(struct json *json, const char *key)
{
    open_group(json, key, '{');
}

void json_object_end(struct json *json)
{
    close_group(json, '}');
}

void json_array(struct json *json, const char *key)
{
    open_group(json, key, '[');
}

void json_array_end(struct json *json)
{
    close_group(json, ']');
}

void json_string(struct json *json, const char *key, const char *value)
{
    start_value(json, key);
    if (value != NULL)
        write_quoted(json, value);
    else
        fputs("null", json->out);
}

void json_number(struct json *json, const char *key, double value)
{
    start_value(json, key);
    if (isfinite(value))
        fprintf(json->out, "%.15g", value);
    else
        fputs("null", json->out);
}

void json_integer(struct json *json, const char *key, int64_t value)
{
    start_value(json, key);
    fprintf(json->out, "%" PRId64, value);
}

void json_unsigned(struct json *json, const char *key, uint64_t value)
{
    start_value(json, key);
    fprintf(json->out, "%" PRIu64, value);
}

void json_bool(struct json *json, const char *key, bool value)
{
    start_value(json, key);
    fputs(value ? "true" : "false", json->out);
}
