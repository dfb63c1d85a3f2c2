/* Whether the library is loaded and serves malloc, and if not, why. Only the last check asks the
 * library. The others read /proc, so they work on any process. */
#include "prof/format/scan.h"
#include "prof/tally/assess/check_host.h"
#include "prof/tally/assess/unit.h"
#include "prof/tally/base/capabilities.h"
#include "prof/tally/base/escape.h"
#include "prof/tally/base/file.h"
#include "prof/tally/base/units.h"
#include "prof/tally/model/knowledge.h"
#include "prof/tally/model/statistics.h"
#include "prof/tally/symbols/binary.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK "library"
#define LIBRARY_STEM "libtallymalloc"
/* Any copy of the library exports this, whatever its file is called. */
#define OUR_SYMBOL "tallymalloc_get"
#define PRELOAD_SEPARATORS " :\t\n"

struct loading {
    struct checkup *checkup;
    const char *maps;
    ARRAY(const char *) preloads; /* in the loader's order */
};

static void add_preloads(struct loading *loading, const char *list)
{
    char *rest = NULL, *words = pool_format(&loading->checkup->pool, "%s", list ? list : "");
    for (char *word; (word = strtok_r(words, PRELOAD_SEPARATORS, &rest)); words = NULL)
        *ARRAY_PUSH(loading->preloads) = word;
}

/* The path of a mapped file whose name starts with `stem`, or NULL. */
static const char *find_mapped(struct loading *loading, const char *stem, bool *deleted)
{
    struct scan text = {loading->maps, loading->maps + strlen(loading->maps)};
    struct maps_line mapping;
    for (struct scan line; scan_line(&text, &line);) {
        if (!scan_maps_line(line, &mapping) || !mapping.executable)
            continue;
        const char *path =
            pool_copy(&loading->checkup->pool, mapping.path.at, scan_size(&mapping.path));
        if (starts_with(path_base(path), stem)) {
            *deleted = mapping.deleted;
            return path;
        }
    }
    return NULL;
}

static bool is_other_allocator(const char *path)
{
    return binary_exports(path, "malloc") && !binary_exports(path, OUR_SYMBOL);
}

static bool has_own_malloc(struct checkup *checkup)
{
    return is_other_allocator(pool_format(&checkup->pool, "/proc/%d/exe", checkup->target.thread));
}

/* The first preloaded library that defines malloc and comes before ours, or NULL. */
static const char *find_rival(struct loading *loading)
{
    for (size_t i = 0; i < loading->preloads.count; i++) {
        const char *word = loading->preloads.items[i];
        bool deleted;
        if (strstr(word, LIBRARY_STEM))
            break;
        const char *path = strchr(word, '/') ? word : find_mapped(loading, word, &deleted);
        if (path && is_other_allocator(checkup_path(loading->checkup, path)))
            return word;
    }
    return NULL;
}

static const char *our_preload(const struct loading *loading)
{
    for (size_t i = 0; i < loading->preloads.count; i++) {
        if (strstr(loading->preloads.items[i], LIBRARY_STEM))
            return loading->preloads.items[i];
    }
    return NULL;
}

/* Whether it gained rights at its start, as by setuid or setcap. */
static bool is_secure(const struct checkup *checkup)
{
    struct buffer vector = {0};
    target_file(&checkup->target, "auxv", &vector);
    bool secure = false;
    Elf64_auxv_t entry;
    for (size_t at = 0; at + sizeof entry <= vector.size; at += sizeof entry) {
        memcpy(&entry, vector.data + at, sizeof entry);
        secure |= entry.a_type == AT_SECURE && entry.a_un.a_val;
    }
    free(vector.data);
    return secure;
}

static void report_own_malloc(struct checkup *checkup)
{
    checkup_find(checkup, CHECK, LEVEL_PROBLEM,
                 "Not serving malloc: the program has its own, which no preload can replace.");
    checkup_advise(checkup, "Use a build without a built-in allocator.");
}

/* The package gives the capability again at each update, so the unit takes it at each start. */
static void advise_unprivileged(struct checkup *checkup)
{
    const char *link = pool_format(&checkup->pool, "/proc/%d/exe", checkup->target.thread);
    char *program = pool_allocate(&checkup->pool, PATH_MAX + 1);
    uint64_t set = readlink(link, program, PATH_MAX) > 0 ? capabilities_of_file(link) : 0;
    char *mark = strstr(program, " (deleted)");
    if (mark)
        *mark = '\0';
    const char *word = shell_word(&checkup->pool, program);
    struct buffer names = {0};
    capabilities_name(set, &names);
    struct unit unit;
    if (!set)
        checkup_advise(checkup, "Take the setuid or setgid bit or the capabilities from the file, "
                                "and let the launcher grant the rights.");
    else if (unit_find(checkup, &unit))
        checkup_advise(checkup,
                       "To let systemd grant them instead, even after an update, run %s, add "
                       "ExecStartPre=-+/usr/sbin/setcap -r %s and AmbientCapabilities=%s under "
                       "[Service], and restart.",
                       unit_command(checkup, &unit, "edit"), word, names.data);
    else
        checkup_advise(checkup,
                       "Run setcap -r %s now and after each update of its package, and let the "
                       "launcher grant %s, as systemd's AmbientCapabilities= does.",
                       word, names.data);
    free(names.data);
}

static void report_secure(struct checkup *checkup)
{
    checkup_find(checkup, CHECK, LEVEL_PROBLEM,
                 "Not loaded: the program is setuid or has file capabilities, so the loader "
                 "ignores a path in LD_PRELOAD.");
    advise_unprivileged(checkup);
}

static void report_refused(struct loading *loading, const char *preload)
{
    struct checkup *checkup = loading->checkup;
    if (is_secure(checkup)) {
        report_secure(checkup);
    } else if (strchr(preload, '/') && access(checkup_path(checkup, preload), F_OK) != 0) {
        checkup_find(checkup, CHECK, LEVEL_PROBLEM,
                     "Not loaded: LD_PRELOAD names %s, which the process does not see.", preload);
        checkup_advise(checkup, "Put the library there or correct the path, and restart.");
    } else {
        checkup_find(checkup, CHECK, LEVEL_PROBLEM,
                     "Not loaded: LD_PRELOAD names %s, but the loader could not use it.", preload);
        checkup_advise(checkup,
                       "Give its full path, let user %s (and AppArmor or SELinux) read it, check "
                       "that it is built for this machine, and restart.",
                       target_user_name(&checkup->target));
    }
}

static void report_absent(struct loading *loading)
{
    struct checkup *checkup = loading->checkup;
    const char *preload = our_preload(loading), *rival = find_rival(loading);
    bool deleted;
    if (!find_mapped(loading, "libc.so", &deleted) && !find_mapped(loading, "libc-2", &deleted)) {
        checkup_find(checkup, CHECK, LEVEL_PROBLEM,
                     "Not loaded: this is no program that loads glibc, so no preload can work.");
        checkup_advise(checkup, "Use a build that is linked to glibc dynamically.");
    } else if (has_own_malloc(checkup)) {
        report_own_malloc(checkup);
    } else if (preload) {
        report_refused(loading, preload);
    } else {
        knowledge->advise_launcher(checkup, CHECK);
        if (rival)
            checkup_advise(checkup, "(That replaces %s.)", rival);
        if (is_secure(checkup))
            report_secure(checkup);
    }
}

static void report_silent(struct loading *loading, const char *path)
{
    struct checkup *checkup = loading->checkup;
    enum presence presence = target_presence(&checkup->target);
    if (presence != PRESENCE_SERVING && !our_preload(loading))
        checkup_find(checkup, CHECK, LEVEL_NOTE,
                     "%s is loaded, but not by a preload, so only its socket can tell whether it "
                     "serves malloc.",
                     path);
    else
        checkup_find(checkup, CHECK, LEVEL_OK, "%s serves malloc.", path);
    if (presence == PRESENCE_TOO_SMALL) {
        checkup_find(checkup, "socket", LEVEL_NOTE, "The process is too small to have one yet.");
        checkup_advise(checkup, "To have it from the start, set the option start_threads:true.");
    } else if (is_secure(checkup)) {
        checkup_find(checkup, "socket", LEVEL_WARNING,
                     "It is off, because the program is setuid or has file capabilities.");
        advise_unprivileged(checkup);
    } else if (presence == PRESENCE_NO_SOCKET) {
        checkup_find(checkup, "socket", LEVEL_WARNING,
                     "It is off, so the process cannot be asked. control:false does that, as does "
                     "a sandbox that allows no socket.");
        checkup_advise(checkup, "Remove the option or allow AF_UNIX, and restart.");
    } else {
        const char *text = checkup->silence.text, *advice = strchr(text, '\n');
        checkup_find(checkup, "socket", LEVEL_PROBLEM, "%.*s", (int)strcspn(text, "\n"), text);
        checkup_advise(checkup, "%s", advice ? advice + 1 : "");
    }
}

/* A library that defines malloc may pass the calls on. Then ours has blocks to show. */
static void report_present(struct loading *loading, const char *path)
{
    struct checkup *checkup = loading->checkup;
    const char *rival = find_rival(loading);
    const struct statistics *statistics = checkup->profile ? checkup->profile->statistics : NULL;
    if (statistics && statistics->states.live) {
        checkup_find(checkup, CHECK, LEVEL_OK, "tallymalloc %s serves malloc, and holds %s for it.",
                     statistics->version, show_size((double)statistics->states.live).text);
    } else if (has_own_malloc(checkup)) {
        report_own_malloc(checkup);
    } else if (rival) {
        checkup_find(checkup, CHECK, LEVEL_PROBLEM,
                     "Loaded, but not serving malloc: %s comes before it.", rival);
        struct unit unit;
        if (unit_find(checkup, &unit) && unit_variable(checkup, &unit, "LD_PRELOAD").value)
            unit_advise_variable(checkup, &unit, "LD_PRELOAD", wanted_preload(checkup));
        else
            checkup_advise(checkup, "Take that out of LD_PRELOAD or malloc-lib, and restart.");
    } else if (checkup->profile) {
        checkup_find(checkup, CHECK, LEVEL_NOTE, "Loaded, but it holds no block at this moment.");
    } else {
        report_silent(loading, path);
    }
}

void check_loading(struct checkup *checkup)
{
    struct loading loading = {.checkup = checkup, .maps = checkup_read_proc(checkup, "maps")};
    add_preloads(&loading, checkup_value(checkup, &checkup->target, "environ", "LD_PRELOAD"));
    add_preloads(&loading, checkup_read(checkup, checkup_path(checkup, "/etc/ld.so.preload")));
    bool deleted = false;
    const char *path = find_mapped(&loading, LIBRARY_STEM, &deleted);
    if (path || target_socket_thread(&checkup->target))
        report_present(&loading, path ? path : "tallymalloc");
    else
        report_absent(&loading);
    if (deleted) {
        checkup_find(checkup, "upgrade", LEVEL_NOTE, "%s was replaced after it was loaded.", path);
        checkup_advise(checkup, "The new one takes over at the next restart.");
    }
    free((void *)loading.preloads.items);
}
