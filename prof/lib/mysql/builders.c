/* See builders.h. */
#include "prof/lib/mysql/builders.h"

#include "alloc/base/os.h"

#include <sys/prctl.h>

#define BUILDERS_MOST 8
#define THREAD_NAME_BYTES 16

static struct lock lock;
static struct sighting builders[BUILDERS_MOST];
static size_t count;

static void drop_ended(builder_check *runs, uint64_t also)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (builders[i].id != also && runs(&builders[i]))
            builders[kept++] = builders[i];
    }
    STORE(count, kept);
}

void builders_add(const struct sighting *sighting, builder_check *runs)
{
    lock_acquire(&lock);
    drop_ended(runs, sighting->id);
    if (count < BUILDERS_MOST) {
        builders[count] = *sighting;
        STORE(count, count + 1);
    }
    lock_release(&lock);
}

/* Some threads read the table, and others sort and load the index. */
static bool is_helper(void)
{
    char name[THREAD_NAME_BYTES] = "";
    OS_CALL(SYS_prctl, PR_GET_NAME, name);
    return starts_with(name, "ib_par_rd") || starts_with(name, "ib_ddl");
}

bool builders_find(struct sighting *sighting, builder_check *runs)
{
    if (LIKELY(!LOAD(count)))
        return false;
    lock_acquire(&lock);
    drop_ended(runs, 0);
    bool is_known = count == 1 && is_helper();
    if (is_known)
        *sighting = builders[0];
    lock_release(&lock);
    return is_known;
}

void builders_visit_locks(lock_visitor *visit)
{
    visit(&lock);
}
