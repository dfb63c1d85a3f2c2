/* Writes a finding to the error log, in the form that prof/format/memory_errors.h shows. The log
 * may block. */
#pragma once

#include "prof/lib/errors/finding.h"

/* Needs 12 KiB of stack for the frames. Where that is lacking, or the caller holds a lock of the
 * library, they are written as bare addresses. */
void finding_print(const struct caught_error *finding);
