/* Reads CHECKS and MEMORY_ERROR records. */
#include "prof/tally/model/memory_errors.h"
#include "prof/tally/read/decoder.h"

bool decode_checks(struct decoder *decoder, struct format_record *record)
{
    struct memory_errors *errors = profile_errors(decoder->profile);
    errors->has_settings = true;
    errors->checks = format_get(record);
    errors->protects = format_get(record);
    errors->unlisted = format_get(record);
    return true;
}

/* A recording repeats an error, under the same number, as its count grows. */
bool decode_memory_error(struct decoder *decoder, struct format_record *record)
{
    uint64_t number = format_get(record), kind = format_get(record);
    struct memory_error error = {.kind = kind < ERROR_KIND_COUNT ? (enum error_kind)kind : 0};
    error.count = format_get(record);
    error.first_ms = decoder_time(decoder, format_get(record));
    error.address = format_get(record);
    error.size = format_get(record);
    error.offset = format_get_signed(record);
    for (enum error_role role = 0; role < ERROR_ROLE_COUNT; role++) {
        uint64_t addresses[PROFILE_DEPTH_LIMIT];
        size_t depth;
        if (!decoder_addresses(record, addresses, &depth))
            return false;
        error.stacks[role] = depth ? profile_stack_at(decoder->profile, addresses, depth) : NONE;
    }
    struct memory_errors *errors = profile_errors(decoder->profile);
    uint32_t index = hash_intern(&decoder->errors, &number, sizeof number, errors->list.count);
    if (index == errors->list.count)
        *ARRAY_PUSH(errors->list) = error;
    else
        errors->list.items[index] = error;
    return true;
}
