/* Machine code for a function that calls its argument, to be copied to where no table covers it. */
#pragma once

#include <stdint.h>

#ifdef __x86_64__
/* push %rax; call *%rdi; pop %rax; ret */
static const unsigned char calling_code[] = {0x50, 0xff, 0xd7, 0x58, 0xc3};
#else
/* stp x29, x30, [sp, #-16]!; blr x0; ldp x29, x30, [sp], #16; ret */
static const uint32_t calling_code[] = {0xa9bf7bfd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
