/* Names for frames, and owners for stacks. Symbols are found for all frames at once; demangling,
 * shortening and the wrapper test wait until a frame is asked about. */
#pragma once

#include "prof/tally/model/profile.h"
#include "prof/tally/symbols/name_options.h"

/* Gives a symbol to each frame that has none and lies inside one, and adds caveats for what
 * stays nameless. Call it when the profile has all its frames, before any function below.
 * `options` may be NULL. Its list of wrappers must outlast the profile. */
void names_resolve(struct profile *profile, const struct name_options *options);

/* The frame's function. The pointer holds until the next call of any function here; the strings
 * in it last as long as the profile. */
const struct function *frame_function(struct profile *profile, uint32_t frame);

/* What to call the frame: "ha_innopart::open", or "mariadbd+0x6a3f10". */
const char *frame_name(struct profile *profile, uint32_t frame);

/* "FILE:LINE" of a frame, which may be NONE; NULL if that is not known. */
const char *frame_place(struct profile *profile, uint32_t index);

/* The position in the stack of its owner: the innermost frame that is not a wrapper, or the
 * outermost if all are. NONE for an empty stack. */
uint32_t stack_owner(struct profile *profile, uint32_t stack);

/* The owner as a frame, or NONE. */
uint32_t stack_owner_frame(struct profile *profile, uint32_t stack);

#define NO_STACK "(no stack)"

/* The owner's name; NO_STACK for an empty stack. */
const char *stack_owner_name(struct profile *profile, uint32_t stack);

/* If the owner is nameless, its nearest named caller that is not a wrapper; otherwise NULL. */
const char *stack_named_caller(struct profile *profile, uint32_t stack);

/* Hides each site that has no frame matching `focus`, or one matching `ignore`. Both are extended
 * regular expressions, or NULL. Fails if one is malformed. */
bool names_filter(struct profile *profile, const char *focus, const char *ignore,
                  struct failure *failure);
