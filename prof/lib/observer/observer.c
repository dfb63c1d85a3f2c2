/* Plugs the profiler into the allocator. Each part of prof/ has its lines here. */
#include "alloc/base/observer.h"

#include "alloc/heap/decay.h"
#include "alloc/options/options.h"
#include "prof/lib/dump/gperftools.h"
#include "prof/lib/dump/schedule.h"
#include "prof/lib/errors/checks.h"
#include "prof/lib/errors/findings.h"
#include "prof/lib/errors/quarantine.h"
#include "prof/lib/history/history.h"
#include "prof/lib/history/latest.h"
#include "prof/lib/ledger/ledger.h"
#include "prof/lib/limit/gauge.h"
#include "prof/lib/limit/watcher.h"
#include "prof/lib/mappings/mappings.h"
#include "prof/lib/mysql/block_header.h"
#include "prof/lib/mysql/builders.h"
#include "prof/lib/mysql/gate.h"
#include "prof/lib/mysql/orders.h"
#include "prof/lib/mysql/probe.h"
#include "prof/lib/mysql/startup.h"
#include "prof/lib/observer/daemon.h"
#include "prof/lib/observer/names.h"
#include "prof/lib/observer/session_names.h"
#include "prof/lib/pages/code.h"
#include "prof/lib/pages/data.h"
#include "prof/lib/pages/huge_names.h"
#include "prof/lib/pages/zeros.h"
#include "prof/lib/recording/recorder.h"
#include "prof/lib/sample/sampler.h"
#include "prof/lib/sample/stacks.h"
#include "prof/lib/session/sessions.h"
#include "prof/lib/snapshot/snapshot_audit.h"
#include "prof/lib/snapshot/snapshot_profile.h"
#include "prof/lib/socket/service.h"
#include "prof/lib/unwind/modules.h"

static void start(void)
{
    modules_start();
    probe_start();
    sampler_start();
    checks_start();
    mappings_start(options.prof);
    huge_data_start();
    zeros_start(probe_is_server(), startup_is_under_way);
    dump_start();
    schedule_start();
    watcher_start();
    history_start(snapshot_count_pages);
    snapshot_set_header_reader(block_header_read);
    recorder_start();
    service_start();
    gperftools_start();
}

static void construct(void)
{
    huge_code_construct();
    mappings_construct();
    gperftools_construct();
}

static void destruct(void)
{
    checks_destruct();
    history_stop();
    recorder_finish();
    schedule_destruct(); /* last: it may end the process */
}

static void threads_start(void)
{
    watcher_threads_start(probe_is_server());
    history_threads_start();
}

static void threads_stop(void)
{
    history_stop();
    recorder_finish();
}

SAMPLE_CODE static bool arm(void *tag, const struct observed_block *block)
{
    if (UNLIKELY(block->usable > LARGE_RUN))
        ledger_mark(block);
    return checks_arm(tag, block);
}

/* In locking order: whoever calls into the stacks with a lock held comes before them. */
static void visit_locks(lock_visitor *visit)
{
    history_visit_locks(visit);
    gauge_visit_locks(visit);
    dump_visit_locks(visit);
    ledger_visit_locks(visit);
    sampler_visit_locks(visit);
    mappings_visit_locks(visit);
    stacks_visit_locks(visit);
    sessions_visit_locks(visit);
    modules_visit_locks(visit);
    builders_visit_locks(visit);
    orders_visit_locks(visit);
}

static void fork_child(void)
{
    sampler_fork_child();
    stacks_fork_child();
    checks_fork_child();
    schedule_fork_child();
    watcher_fork_child();
    huge_data_start();
    zeros_fork_child();
    history_fork_child();
    recorder_fork_child();
    service_fork_child();
    daemon_fork_child();
}

/* All periodic work. alloc/base/jobs.h says what a job may do on each thread. */
static struct job *const jobs[] = {
    /* THREAD_JOBS */
    &watcher_job,   /* urgent: the closer the limit, the more often, and as the heap grows */
    &decay_job,     /* every second, and more often while there is memory to give back */
    &checks_job,    /* every second: a round of the quarantine */
    &history_job,   /* every `history_interval_ms`, and more often at a peak or near the limit */
    &zeros_job,     /* in a server: every few seconds at first, and then less often */
    &huge_data_job, /* every few seconds, with `huge_pages` */
    &orders_job,    /* when a guard has stopped asking for samples */
    /* THREAD_LOG */
    &findings_job, /* after a memory error */
    /* THREAD_SOCKET */
    &service_job, /* whenever a client comes */
    /* THREAD_FILES */
    &recorder_job, /* after each point, with `record_dir` */
    &schedule_job, /* when an automatic dump is due */
    NULL,
};

static const struct ctl_table *const names[] = {
    &profiler_names, &gauge_names,  &session_names, &history_names, &latest_names,
    &recorder_names, &checks_names, &guard_names,   &huge_names,    NULL,
};

const struct observer observer = {
    .start = start,
    .construct = construct,
    .destruct = destruct,
    .thread_start = gate_thread_start,
    .offer = sampler_offer,
    .sample = gate_sample,
    .retire = gate_retire,
    .arm = arm,
    .inspect = checks_inspect,
    .hold = checks_hold,
    .overflowed = checks_overflowed,
    .misused = checks_misused,
    .release_held = quarantine_empty,
    .threads_start = threads_start,
    .threads_stop = threads_stop,
    .visit_locks = visit_locks,
    .fork_child = fork_child,
    .jobs = jobs,
    .names = names,
};
