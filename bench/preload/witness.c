/* Testifies, from inside a measured process, to which library serves its malloc.
 *
 * It must come first in LD_PRELOAD. Before main, it appends one line of tab-separated fields to
 * the file named by BENCH_WITNESS:
 *   - 1 if a block from malloc came out of glibc's heap, else 0;
 *   - 1 if mallctl says that a profiler is sampling, else 0;
 *   - the file that defines malloc, and the one that defines free. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/programs/mallctl.h"

static const char *defining_file(const char *name)
{
    Dl_info place;
    const ElfW(Sym) *symbol = NULL;
    if (!dladdr1(dlsym(RTLD_DEFAULT, name), &place, (void **)&symbol, RTLD_DL_SYMENT))
        return "unknown";
    /* A program at a fixed address lends its own stub as the function's address. */
    if (symbol && symbol->st_shndx == SHN_UNDEF && !dladdr(dlsym(RTLD_NEXT, name), &place))
        return "unknown";
    return place.dli_fname;
}

/* Catches a library that exports malloc and passes the work on to glibc. */
static bool glibc_serves(void)
{
    void *libc = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
    struct mallinfo (*glibc_mallinfo)(void) = libc ? dlsym(libc, "mallinfo") : NULL;
    if (!glibc_mallinfo)
        abort();
    void *block = malloc(1);
    bool serves = glibc_mallinfo().arena != 0;
    free(block);
    return serves;
}

static bool is_set(const char *name)
{
    mallctl_function *control = find_mallctl();
    bool value = false;
    size_t size = sizeof value;
    return control && control(name, &value, &size, NULL, 0) == 0 && value;
}

__attribute__((constructor)) static void testify(void)
{
    const char *path = getenv("BENCH_WITNESS");
    int file = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (file < 0)
        return;
    dprintf(file, "%d\t%d\t%s\t%s\n", glibc_serves(), is_set("opt.prof") && is_set("prof.active"),
            defining_file("malloc"), defining_file("free"));
    close(file);
}
