/* Writes the records that say where in the program memory was allocated: STACK and MODULE. The
 * history and snapshots both need them. The caller holds no lock. */
#pragma once

#include "prof/format/format.h"
#include "prof/lib/sample/stacks.h"

/* Adds to the open record the depth, and each frame as its distance from the one before. */
void code_put_frames(struct format_writer *writer, const uintptr_t *frames, size_t depth);
/* Writing the same stack again is harmless. */
void code_write_stack(struct format_writer *writer, struct stack_trace trace);
/* Every module, unloaded ones included. */
void code_write_modules(struct format_writer *writer);
