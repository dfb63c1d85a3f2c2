/* Finds mallctl at run time, since only some arms have it. */
#pragma once

#include <dlfcn.h>
#include <stddef.h>

typedef int mallctl_function(const char *name, void *old_value, size_t *old_size, void *new_value,
                             size_t new_size);

/* Returns the process's mallctl, or NULL. */
static inline mallctl_function *find_mallctl(void)
{
    return (mallctl_function *)dlsym(RTLD_DEFAULT, "mallctl");
}
