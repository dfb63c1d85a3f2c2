/* Gives the standard names to a build of mimalloc that exports only mi_*, as conda-forge's does.
 * Preload it together with that library. Each function compiles to one indirect jump. */
#include <malloc.h>
#include <stdlib.h>

#define FORWARD(type, name, parameters, target, arguments) \
    type name parameters                                   \
    {                                                      \
        return target arguments;                           \
    }
#define FORWARD_FREE(name, parameters) \
    void name parameters               \
    {                                  \
        mi_free(block);                \
    }

void *mi_malloc(size_t size);
void *mi_calloc(size_t count, size_t size);
void *mi_realloc(void *block, size_t size);
void *mi_reallocarray(void *block, size_t count, size_t size);
void *mi_memalign(size_t alignment, size_t size);
void *mi_aligned_alloc(size_t alignment, size_t size);
int mi_posix_memalign(void **block, size_t alignment, size_t size);
void *mi_valloc(size_t size);
void *mi_pvalloc(size_t size);
size_t mi_usable_size(const void *block);
void mi_free(void *block);
void *mi_new(size_t size);
void *mi_new_nothrow(size_t size);
void *mi_new_aligned(size_t size, size_t alignment);
void *mi_new_aligned_nothrow(size_t size, size_t alignment);

FORWARD(void *, malloc, (size_t size), mi_malloc, (size))
FORWARD(void *, calloc, (size_t count, size_t size), mi_calloc, (count, size))
FORWARD(void *, realloc, (void *block, size_t size), mi_realloc, (block, size))
FORWARD(void *, reallocarray, (void *block, size_t count, size_t size), mi_reallocarray,
        (block, count, size))
FORWARD(void *, memalign, (size_t alignment, size_t size), mi_memalign, (alignment, size))
FORWARD(void *, aligned_alloc, (size_t alignment, size_t size), mi_aligned_alloc, (alignment, size))
FORWARD(int, posix_memalign, (void **block, size_t alignment, size_t size), mi_posix_memalign,
        (block, alignment, size))
FORWARD(void *, valloc, (size_t size), mi_valloc, (size))
FORWARD(void *, pvalloc, (size_t size), mi_pvalloc, (size))
FORWARD(size_t, malloc_usable_size, (void *block), mi_usable_size, (block))
FORWARD_FREE(free, (void *block))

/* The C++ operators, by their mangled names. Trailing arguments that mimalloc has no use for
 * (std::nothrow, and the size and alignment given to delete) arrive in registers and are left out.
 */
// NOLINTBEGIN(bugprone-reserved-identifier)
FORWARD(void *, _Znwm, (size_t size), mi_new, (size))
FORWARD(void *, _Znam, (size_t size), mi_new, (size))
FORWARD(void *, _ZnwmRKSt9nothrow_t, (size_t size), mi_new_nothrow, (size))
FORWARD(void *, _ZnamRKSt9nothrow_t, (size_t size), mi_new_nothrow, (size))
FORWARD(void *, _ZnwmSt11align_val_t, (size_t size, size_t alignment), mi_new_aligned,
        (size, alignment))
FORWARD(void *, _ZnamSt11align_val_t, (size_t size, size_t alignment), mi_new_aligned,
        (size, alignment))
FORWARD(void *, _ZnwmSt11align_val_tRKSt9nothrow_t, (size_t size, size_t alignment),
        mi_new_aligned_nothrow, (size, alignment))
FORWARD(void *, _ZnamSt11align_val_tRKSt9nothrow_t, (size_t size, size_t alignment),
        mi_new_aligned_nothrow, (size, alignment))
FORWARD_FREE(_ZdlPv, (void *block))
FORWARD_FREE(_ZdaPv, (void *block))
FORWARD_FREE(_ZdlPvm, (void *block))
FORWARD_FREE(_ZdaPvm, (void *block))
FORWARD_FREE(_ZdlPvRKSt9nothrow_t, (void *block))
FORWARD_FREE(_ZdaPvRKSt9nothrow_t, (void *block))
FORWARD_FREE(_ZdlPvSt11align_val_t, (void *block))
FORWARD_FREE(_ZdaPvSt11align_val_t, (void *block))
FORWARD_FREE(_ZdlPvmSt11align_val_t, (void *block))
FORWARD_FREE(_ZdaPvmSt11align_val_t, (void *block))
FORWARD_FREE(_ZdlPvSt11align_val_tRKSt9nothrow_t, (void *block))
FORWARD_FREE(_ZdaPvSt11align_val_tRKSt9nothrow_t, (void *block))
// NOLINTEND(bugprone-reserved-identifier)
