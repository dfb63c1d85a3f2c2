/* The control tree as the socket and the SQL functions see it, and the shape of the tree itself. */
#include "alloc/api/ctl_tree.h"
#include "alloc/heap/budget.h"
#include "alloc/heap/heap.h"
#include "tallymalloc.h"
#include "tests/support/check.h"

#include <errno.h>
#include <string.h>

static char value[64 * KIB], reason[512];

static int get(enum ctl_client client, const char *name)
{
    struct text value_text = text_fixed(value, sizeof value);
    struct text reason_text = text_fixed(reason, sizeof reason);
    int error = ctl_get_text(client, name, &value_text, &reason_text);
    CHECK((error != 0) == (reason_text.length > 0));
    return error;
}

static int set(enum ctl_client client, const char *name, const char *text)
{
    struct text reason_text = text_fixed(reason, sizeof reason);
    int error = ctl_set_text(client, name, text, &reason_text);
    CHECK((error != 0) == (reason_text.length > 0));
    return error;
}

static void check_row(const struct ctl_name *row)
{
    const char *index = strstr(row->name, CTL_INDEX ".");
    CHECK((index != NULL) == (row->range != NULL) && strlen(row->name) + 8 < CTL_NAME_SIZE);
    CHECK(row->help && row->help[strlen(row->help) - 1] == '.' && !strpbrk(row->help, "\t\n|"));
    CHECK(row->read || row->write);
    CHECK(row->type != CTL_ACTION || !row->read);
    CHECK(row->type != CTL_TEXT || !row->write);
    CHECK(!(row->flags & CTL_READ_ACTS) || (row->read && !(row->flags & CTL_PUBLIC)));
    CHECK(!(row->flags & CTL_FIRES) || row->write);
    /* A string set from outside could be a path, and a thread's name would be the socket's own.
     * The guard's orders are lists of numbers and users. */
    bool is_order = strstr(row->name, "tally.guard.") == row->name;
    if (row->write && !is_order && (row->type == CTL_STRING || row->type == CTL_POINTER))
        CHECK(row->flags & (CTL_LOCAL | CTL_LOCAL_WRITE));
    if (strstr(row->name, "thread.") == row->name)
        CHECK(row->flags & CTL_LOCAL);
}

static void test_tree_is_well_formed(void)
{
    for (const struct ctl_name *const *row = ctl_rows(); *row; row++) {
        check_row(*row);
        size_t length = strlen((*row)->name);
        for (const struct ctl_name *const *other = ctl_rows(); *other; other++)
            if (other != row && strncmp((*other)->name, (*row)->name, length) == 0)
                CHECK((*other)->name[length] != '\0' && (*other)->name[length] != '.');
    }
}

static void test_values_as_people_type_them(void)
{
    CHECK_THAT(set(CTL_CLIENT_SOCKET, "arenas.dirty_decay_ms", " 1.5 s"), ==, 0);
    CHECK_THAT(LOAD(budget.decay_ms), ==, 1500);
    CHECK_THAT(set(CTL_CLIENT_SOCKET, "arena.4096.dirty_decay_ms", "never"), ==, 0);
    CHECK(get(CTL_CLIENT_SQL, "arenas.dirty_decay_ms") == 0 && strcmp(value, "-1") == 0);
    CHECK_THAT(set(CTL_CLIENT_SOCKET, "tally.dirty_max", "64M"), ==, 0);
    CHECK_THAT(LOAD(budget.dirty_max), ==, 64 * MIB);
    CHECK_THAT(set(CTL_CLIENT_SOCKET, "background_thread", "OFF"), ==, 0);
    CHECK(get(CTL_CLIENT_SOCKET, "background_thread") == 0 && strcmp(value, "false") == 0);
    CHECK_THAT(set(CTL_CLIENT_SOCKET, "arena.0.purge", NULL), ==, 0);
    CHECK_THAT(set(CTL_CLIENT_SOCKET, "prof.reset", ""), ==, 0);
}

static void test_errors_say_why(void)
{
    CHECK(set(CTL_CLIENT_SOCKET, "tally.dirty_max", "a\nlot") == EINVAL &&
          strstr(reason, "such as 64M, not \"a\\x0alot\""));
    CHECK(set(CTL_CLIENT_SOCKET, "tally.dirty_max", "") == EINVAL);
    CHECK(set(CTL_CLIENT_SOCKET, "arenas.dirty_decay_ms", "-2") == EFAULT);
    CHECK(set(CTL_CLIENT_SOCKET, "arena.0.purge", "1") == EINVAL);
    CHECK(set(CTL_CLIENT_SOCKET, "opt.prof", "off") == EPERM && strstr(reason, "started"));
    CHECK(set(CTL_CLIENT_SOCKET, "dirty_decay_ms", "0") == ENOENT &&
          strstr(reason, "nearest is arenas.dirty_decay_ms"));
    CHECK(set(CTL_CLIENT_SOCKET, "prof_active", "off") == ENOENT &&
          strstr(reason, "nearest is prof.active"));
    CHECK(get(CTL_CLIENT_SOCKET, "stats.residnet") == ENOENT &&
          strstr(reason, "nearest is stats.resident"));
    CHECK(get(CTL_CLIENT_SOCKET, "arena.0.purge") == EPERM);
    CHECK(LOAD(budget.dirty_max) == 64 * MIB && LOAD(budget.decay_ms) == -1);
}

static void test_clients_are_refused(void)
{
    static const char *const writing[] = {"prof.dump", "prof.prefix", "prof.gdump"};
    for (size_t i = 0; i < COUNT_OF(writing); i++)
        CHECK_THAT(set(CTL_CLIENT_SOCKET, writing[i], "1"), ==, EACCES);
    CHECK_THAT(get(CTL_CLIENT_SOCKET, "tally.prof.dump"), ==, EACCES);
    CHECK_THAT(get(CTL_CLIENT_SOCKET, "prof.gdump"), ==, 0);
    CHECK_THAT(get(CTL_CLIENT_SOCKET, "tally.purge.now"), ==, 0);
    CHECK_THAT(get(CTL_CLIENT_SQL, "tally.purge.now"), ==, EACCES);
    CHECK_THAT(set(CTL_CLIENT_SQL, "prof.active", "off"), ==, EACCES);
    CHECK_THAT(get(CTL_CLIENT_PROGRAM, "thread.allocated"), ==, 0);
}

struct walked {
    size_t names;
    uint64_t live_in_classes, live;
};

static void check_name(void *context, const char *name, const struct ctl_name *row,
                       const char *text)
{
    struct walked *walked = context;
    walked->names++;
    size_t mib[8], length = COUNT_OF(mib);
    struct ctl_call by_name, by_mib;
    CHECK(ctl_find(name, &by_name) && ctl_make_mib(name, mib, &length));
    CHECK(ctl_find_mib(mib, length, &by_mib));
    CHECK(by_name.name == row && by_mib.name == row && by_name.index == by_mib.index);
    CHECK(!text || !(row->flags & (CTL_LOCAL | CTL_READ_ACTS)));
    if (text && strcmp(row->name, "tally.class.<i>.live") == 0)
        walked->live_in_classes += strtoull(text, NULL, 10);
    if (text && strcmp(name, "tally.heap.live") == 0)
        walked->live = strtoull(text, NULL, 10);
}

static struct walked walk(const char *prefix)
{
    struct walked walked = {0};
    struct text reason_text = text_fixed(reason, sizeof reason);
    int error = ctl_walk(CTL_CLIENT_SOCKET, prefix, check_name, &walked, &reason_text);
    CHECK_THAT(error, ==, walked.names > 0 ? 0 : ENOENT);
    return walked;
}

static void test_walks(void)
{
    void *small = malloc(100), *huge = malloc(64 * MIB);
    struct walked all = walk("");
    CHECK(all.names > 1000 && all.live > 64 * MIB && all.live_in_classes == all.live);
    CHECK_THAT(walk("stats.allocated").names, ==, 1);
    CHECK_THAT(walk("stats.arenas.0.small").names, ==, 5);
    CHECK_THAT(walk("stats.arenas.4096").names, ==, walk("stats.arenas.0").names + 3);
    CHECK_THAT(walk("stats.alloc").names, ==, 0);
    CHECK_THAT(walk("stats.allocated.more").names, ==, 0);
    CHECK_THAT(walk("tally.class.999").names, ==, 0);
    free(small);
    free(huge);
}

int main(void)
{
    test_tree_is_well_formed();
    test_values_as_people_type_them();
    test_errors_say_why();
    test_clients_are_refused();
    test_walks();
    return 0;
}
