/* Writes JSON to a stream, minding commas and escapes. Start with `struct json json = {out}`.
 * `key` names the value inside an object, and is NULL inside an array and at the top.
 * The outermost value is an object or an array, and a newline follows it. */
#pragma once

#include "alloc/base/base.h"

#include <stdio.h>

struct json {
    FILE *out;
    unsigned depth;
    bool needs_comma;
};

void json_object(struct json *json, const char *key);
void json_object_end(struct json *json);
void json_array(struct json *json, const char *key);
void json_array_end(struct json *json);

/* A NULL string and a number that is not finite are written as null. */
void json_string(struct json *json, const char *key, const char *value);
void json_number(struct json *json, const char *key, double value);
void json_integer(struct json *json, const char *key, int64_t value);
void json_unsigned(struct json *json, const char *key, uint64_t value);
void json_bool(struct json *json, const char *key, bool value);
