/* Runs commands of `tally` on an input, in this process, and checks what they print. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* `lines` are command lines without their SOURCE, such as "top --by thread". Each costs a reading
 * of the input, so the input picks one, unless FUZZ_EVERY_COMMAND is set. */
void fuzz_commands(const uint8_t *data, size_t size, const char *const *lines, size_t count);
