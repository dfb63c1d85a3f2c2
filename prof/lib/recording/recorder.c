/* Decides when the history is written, and what. See recorder.h.
 *
 * A file begins with a checkpoint, which is the whole history as it stands, and each new point is
 * appended. When that has gone on long enough, a new checkpoint replaces it all. */
#include "prof/lib/recording/recorder.h"

#include "alloc/base/log.h"
#include "alloc/base/os.h"
#include "alloc/options/options.h"
#include "prof/lib/errors/findings.h"
#include "prof/lib/history/history.h"
#include "prof/lib/history/points.h"
#include "prof/lib/recording/recording_file.h"
#include "prof/lib/recording/recording_folder.h"
#include "prof/lib/snapshot/snapshot.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* How long root waits for a setuid, and a forked child for an exec or an exit. */
#define SETTLE_MS 10000
#define SETTLE_POLL_MS 50
/* The most that a stalled disk adds to an exit. */
#define FINISH_WAIT_MS 5000
/* And to a crash. */
#define CRASH_WAIT_MS 2000
#define SLOW_WRITE_MS 2000
#define RETRY_FIRST_MS 250
#define RETRY_MOST_MS 30000
/* One file may take half of the budget, up to this. */
#define FILE_LIMIT (48 * MIB)
/* So much is appended between checkpoints. */
#define APPENDED_MOST (4 * MIB)
/* The size classes take ten times the room of a quiet point, so they are written less often. */
#define APPENDS_PER_STATES 60
#define PARTS_ALWAYS (SNAPSHOT_PROCESS | SNAPSHOT_SAMPLING | SNAPSHOT_STATES)

enum fate {
    FATE_UNSETTLED,
    FATE_RECORDING,
    FATE_DONE /* the file is complete, or there is to be none */
};

static bool is_ending;   /* the exit point has been taken */
static bool is_crashing; /* a fatal memory error waits to be recorded */
static bool has_points;
static uint64_t born_ms;

/* `record_dir`, from the root: servers change their working directory. */
static char folder[OPTION_PATH_SIZE];

/* What tells a daemon from a helper, in a forked child. */
static struct {
    bool is_child;
    long pid, parent, session;
    uint32_t *has_daemon; /* shared with all forks: one has carried on as a daemon */
} family;

/* Only the job touches this, apart from the name once `is_named`. */
static struct {
    enum fate fate;
    struct recording_file file;
    char name[RECORDING_NAME_SIZE];
    bool is_named;
    struct history_place place;
    uint64_t checkpoint_size, appends;
    struct findings_totals findings; /* as the file has them */
    uint64_t retry_ms, retry_gap_ms;
    bool is_private, warned_of_error, warned_of_delay;
} run = {.file.descriptor.number = -1};

static size_t file_limit(void)
{
    return size_min(options.record_max_bytes / 2, FILE_LIMIT);
}

static void write_findings(struct format_writer *writer)
{
    struct findings_totals now = findings_totals();
    if (now.seen != run.findings.seen)
        snapshot_write(writer,
                       SNAPSHOT_ERRORS | (now.sites != run.findings.sites ? SNAPSHOT_MODULES : 0));
    run.findings = now;
}

static void write_checkpoint(struct format_writer *writer, void *budget)
{
    run.place = (struct history_place){0};
    run.findings = (struct findings_totals){.seen = UINT64_MAX};
    snapshot_write(writer, PARTS_ALWAYS | SNAPSHOT_SETTINGS);
    write_findings(writer);
    history_write_after(writer, &run.place, *(size_t *)budget);
}

/* News that does not fit leads to a checkpoint, so it needs no budget. */
static void write_news(struct format_writer *writer, void *follows)
{
    if (++run.appends % APPENDS_PER_STATES == 0)
        snapshot_write(writer, PARTS_ALWAYS);
    write_findings(writer);
    *(bool *)follows = history_write_after(writer, &run.place, SIZE_MAX);
}

static void write_end(struct format_writer *writer, void *parts)
{
    snapshot_write(writer, *(unsigned *)parts);
    format_begin(writer, FORMAT_END);
    format_end(writer);
}

/* These return 0 or an error number. */

static int checkpoint(void)
{
    size_t budget = size_min(2 * POINTS_BUDGET, file_limit() / 3);
    int error = recording_file_replace(&run.file, write_checkpoint, &budget);
    while (error == RECORDING_FILE_FULL && budget > 0) {
        budget = budget > KIB ? budget / 2 : 0;
        error = recording_file_replace(&run.file, write_checkpoint, &budget);
    }
    if (error)
        run.place = (struct history_place){0};
    run.checkpoint_size = run.file.size;
    return error;
}

static int append(void)
{
    struct history_place before = run.place;
    bool follows = true;
    int error = recording_file_append(&run.file, write_news, &follows);
    if (error) {
        run.findings = (struct findings_totals){.seen = UINT64_MAX};
        run.place = before;
        run.place.stamp = 0;
    }
    return follows ? error : RECORDING_FILE_FULL;
}

/* Opens this run's file again if the descriptor was lost, or else makes one. */
static int open_file(int folder_descriptor)
{
    run.place = (struct history_place){0};
    if (run.is_named &&
        recording_file_resume(&run.file, recording_folder_reopen(folder_descriptor, run.name)))
        return 0;
    STORE(run.is_named, false);
    long number = recording_folder_create(folder_descriptor, run.name);
    if (number < 0)
        return (int)-number;
    recording_file_adopt(&run.file, number, file_limit());
    STORE_RELEASE(run.is_named, true);
    return 0;
}

/* After a late setuid the folder may be out of reach, which does not stop an open file. */
static int prepare(void)
{
    bool is_open = recording_file_is_open(&run.file);
    long number = recording_folder_open(folder, !is_open);
    if (number < 0)
        return is_open ? 0 : (int)-number;
    int error = is_open ? 0 : open_file((int)number);
    if (!error)
        recording_folder_prune((int)number, run.name, options.record_max_bytes - file_limit());
    OS_CALL(SYS_close, number);
    return error;
}

static int catch_up(void)
{
    if (recording_file_is_open(&run.file) && run.place.sequence &&
        run.file.size <= run.checkpoint_size + APPENDED_MOST) {
        int error = append();
        if (error != RECORDING_FILE_FULL)
            return error;
    }
    int error = prepare();
    return error ? error : checkpoint();
}

/* The last snapshot adds threads, ages and totals to the last point, if there is room for it. */
static int complete(void)
{
    unsigned parts = PARTS_ALWAYS | SNAPSHOT_SETTINGS | SNAPSHOT_MODULES | SNAPSHOT_SITES |
                     SNAPSHOT_SAMPLES | SNAPSHOT_MAPPINGS | SNAPSHOT_AUDIT | SNAPSHOT_HEADERS |
                     SNAPSHOT_SESSIONS;
    int error = recording_file_append(&run.file, write_end, &parts);
    parts = 0;
    if (error)
        error = recording_file_append(&run.file, write_end, &parts);
    if (error == RECORDING_FILE_FULL && !(error = checkpoint()))
        error = recording_file_append(&run.file, write_end, &parts);
    return error;
}

static const char *reason(int error)
{
    if (error == RECORDING_FILE_FULL)
        return "record_max_bytes is too small for one point";
    return error == ELOOP ? "it is a symbolic link, or lies behind another user's"
                          : text_error(error);
}

static void update_file(bool is_last)
{
    uint64_t start_ms = os_now_ms();
    if (start_ms < run.retry_ms && !is_last)
        return;
    int error = catch_up();
    if (!error && is_last)
        error = complete();
    uint64_t took_ms = os_now_ms() - start_ms;

    if (error && !run.warned_of_error) {
        log_warn("cannot record in %s: %s. The history stays in memory, and recording will be "
                 "tried again.",
                 folder, reason(error));
        run.warned_of_error = true;
    } else if (!error && took_ms >= SLOW_WRITE_MS && !run.warned_of_delay) {
        log_warn("recording in %s is slow: a write took %ju ms. Nothing else waits for it.", folder,
                 (uintmax_t)took_ms);
        run.warned_of_delay = true;
    }
    run.retry_gap_ms = error ? size_min(2 * run.retry_gap_ms + RETRY_FIRST_MS, RETRY_MOST_MS) : 0;
    run.retry_ms = os_now_ms() + run.retry_gap_ms;
}

static bool is_daemon(void)
{
    return family.is_child &&
           (OS_CALL(SYS_getppid) != family.parent || OS_CALL(SYS_getsid, 0) != family.session);
}

/* Whether this process is to have a file. */
static enum fate settle(bool is_last)
{
    bool has_waited = os_now_ms() - born_ms >= SETTLE_MS, daemon = is_daemon();
    if (family.is_child && !daemon && !has_waited)
        return is_last ? FATE_DONE : FATE_UNSETTLED;
    if (daemon && family.has_daemon)
        STORE(*family.has_daemon, 1);
    /* `tally run` starts the threads at once, and reads the recording itself. */
    if (OS_CALL(SYS_geteuid) != 0 || options.start_threads)
        return FATE_RECORDING;
    if (!has_waited && !is_last)
        return FATE_UNSETTLED;
    /* A launcher stays root, and would make the folder root's. Its daemon inherits the history
     * and records that. */
    bool is_launcher = !family.is_child && family.has_daemon && LOAD(*family.has_daemon);
    return is_launcher ? FATE_DONE : FATE_RECORDING;
}

static int64_t step(void)
{
    bool is_last = LOAD_ACQUIRE(is_ending);
    run.is_private = descriptors_are_private();
    if (run.fate == FATE_UNSETTLED)
        run.fate = settle(is_last || LOAD(is_crashing));
    /* A crash waits for one turn only, and may come before the history's first point. */
    if (run.fate == FATE_RECORDING && LOAD(is_crashing) && !LOAD(has_points))
        job_await(&history_job, CRASH_WAIT_MS);
    if (run.fate == FATE_RECORDING && (is_last || LOAD(has_points)))
        update_file(is_last);
    if (is_last)
        run.fate = FATE_DONE;
    return run.fate == FATE_UNSETTLED ? SETTLE_POLL_MS : JOB_SLEEP;
}

/* If the program goes on after all, the same file is opened again. */
static void close_file(void)
{
    descriptor_close(&run.file.descriptor);
    run.fate = FATE_UNSETTLED;
    STORE(is_ending, false);
}

struct job recorder_job = {.thread = THREAD_FILES, .step = step, .finish = close_file};

static void on_point(void)
{
    STORE(has_points, true);
    job_wake(&recorder_job);
}

static void on_finding(bool is_fatal)
{
    if (is_fatal) {
        STORE(is_crashing, true);
        job_await(&recorder_job, CRASH_WAIT_MS);
    } else {
        job_wake(&recorder_job);
    }
}

void recorder_start(void)
{
    if (!options.record_dir[0])
        return;
    if (!options.history_interval_ms) {
        log_warn("cannot record in %s: history_interval_ms is 0.", options.record_dir);
        return;
    }
    recorder_job.is_enabled = true;
    history_on_point(on_point);
    findings_set_recorder(on_finding);
    born_ms = os_now_ms();
    family.pid = OS_CALL(SYS_getpid);
    family.session = OS_CALL(SYS_getsid, 0);
    if (OS_CALL(SYS_geteuid) == 0) {
        long page = OS_CALL(SYS_mmap, NULL, os_page_size, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        family.has_daemon = page > 0 ? (uint32_t *)page : NULL; /* NOLINT(*-no-int-to-ptr) */
    }

    size_t length = 0;
    if (options.record_dir[0] != '/' && OS_CALL(SYS_getcwd, folder, sizeof folder / 2) > 0)
        length = strlen(folder);
    struct text rest = text_fixed(folder + length, sizeof folder - length);
    text_format(&rest, "%s%s", length > 1 ? "/" : "", options.record_dir);
    if (text_is_cut(&rest))
        memcpy(folder, options.record_dir, sizeof folder);
}

void recorder_finish(void)
{
    /* exit() may come from a signal handler that has interrupted the library. The child of a vfork
     * or of a raw clone has no thread of ours, and ran no fork handler. */
    if (!folder[0] || lock_depth || !job_is_served(&recorder_job) || LOAD(is_ending) ||
        !os_process_is_adopted())
        return;
    history_take_exit_point();
    STORE_RELEASE(is_ending, true);
    if (!job_await(&recorder_job, FINISH_WAIT_MS))
        log_warn("recording in %s is slow: the file is left without its end.", folder);
}

void recorder_fork_child(void)
{
    if (!folder[0])
        return;
    if (!run.is_private)
        descriptor_close(&run.file.descriptor);
    memset(&run, 0, sizeof run);
    run.file.descriptor.number = -1;
    has_points = is_ending = is_crashing = false;
    born_ms = os_now_ms();
    /* A daemon's own children are measured against its session, not against its launcher's. */
    family.session = OS_CALL(SYS_getsid, 0);
    family.parent = family.pid;
    family.pid = OS_CALL(SYS_getpid);
    family.is_child = true;
}

static int read_path(struct ctl_call *call)
{
    if (LOAD_ACQUIRE(run.is_named))
        text_format(call->text, "%s/%.*s", folder, RECORDING_NAME_SIZE - 1, run.name);
    return 0;
}

static const struct ctl_name names[] = {
    {"tally.history.recording", CTL_TEXT, 0, read_path,
     .help = "The file that is being recorded to, or nothing."},
};

const struct ctl_table recorder_names = {names, COUNT_OF(names)};
