/* One exchange with a process. It never waits for ever, and it trusts the reply only as far as the
 * kernel vouches for its sender. */
#include "prof/tally/read/client.h"

#include "prof/format/version.h"
#include "prof/tally/read/connect.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* Waiting is done in steps, between which we look at the process. */
#define STEP_MS 50
/* A tracer stops a process for moments at a time. This long without a break means stopped. */
#define STOPPED_MS 500
/* How long to wait for the socket of a process that has only just grown large enough to get one. */
#define STARTING_MS 1000
#define PIECE_SIZE (64 * KIB)
/* In a PROCESS record. */
#define CLOCKS_BEFORE_RSS 3

struct exchange {
    const struct target *target;
    struct failure *failure;
    int thread, connection;
    int patience_ms, silent_ms, stopped_ms;
};

static enum outcome fail_ended(const struct exchange *exchange)
{
    fail(exchange->failure, "%s ended or hung up before it had answered. Try again.",
         exchange->target->label);
    return OUTCOME_FAILED;
}

/* Counts one more step without an answer. Returns OUTCOME_ANSWERED to go on waiting. */
static enum outcome endure_silence(struct exchange *exchange)
{
    const struct target *target = exchange->target;
    exchange->silent_ms += STEP_MS;
    bool is_stopped = !target_is_hidden(target) && target_is_stopped(target, exchange->thread);
    exchange->stopped_ms = is_stopped ? exchange->stopped_ms + STEP_MS : 0;
    if (exchange->stopped_ms >= STOPPED_MS) {
        fail(exchange->failure,
             "%s is stopped, so it cannot answer.\n"
             "Let it go on (kill -CONT %d), or detach the debugger that holds it.",
             target->label, target->pid);
        return OUTCOME_STOPPED;
    }
    if (exchange->silent_ms < exchange->patience_ms)
        return OUTCOME_ANSWERED;
    fail(exchange->failure,
         "%s has not answered for %d s.\n"
         "It may be frozen or short of CPU, or a security policy may bar its socket. Try again.",
         target->label, exchange->patience_ms / 1000);
    return OUTCOME_FAILED;
}

static bool find_thread(struct exchange *exchange)
{
    struct target target = *exchange->target;
    if (target_is_hidden(&target))
        return true;
    for (int waited_ms = 0;; waited_ms += STEP_MS) {
        if (!target_read(target.pid, &target)) {
            fail_ended(exchange);
            return false;
        }
        exchange->thread = target_socket_thread(&target);
        if (exchange->thread)
            return true;
        enum presence presence = target_presence(&target);
        bool starting = presence == PRESENCE_NO_SOCKET || presence == PRESENCE_SERVING;
        if (!starting || waited_ms >= STARTING_MS)
            return target_fail(&target, presence, exchange->failure);
        poll(NULL, 0, STEP_MS);
    }
}

static enum outcome open_connection(struct exchange *exchange)
{
    enum outcome outcome = OUTCOME_ANSWERED;
    while (outcome == OUTCOME_ANSWERED) {
        if (!find_thread(exchange))
            return OUTCOME_FAILED;
        exchange->connection = connect_socket(exchange->target, exchange->thread);
        if (exchange->connection >= 0)
            break;
        if (exchange->connection == -ECONNREFUSED)
            return fail_ended(exchange);
        if (exchange->connection == -EPERM) {
            fail(exchange->failure,
                 "not permitted to enter the container of %s.\n"
                 "Run tally as root on the host, or inside the container.",
                 exchange->target->label);
            return OUTCOME_FORBIDDEN;
        }
        if (exchange->connection != -EAGAIN) {
            fail(exchange->failure, "cannot connect to %s: %s", exchange->target->label,
                 strerror(-exchange->connection));
            return OUTCOME_FAILED;
        }
        poll(NULL, 0, STEP_MS);
        outcome = endure_silence(exchange);
    }
    return outcome;
}

static bool encode(const struct query *query, struct buffer *request, struct failure *failure)
{
    struct format_writer *writer = allocate(1, sizeof *writer);
    format_start(writer, stream_sink_buffer, request);
    format_put_header(writer);
    format_begin(writer, FORMAT_REQUEST);
    format_put(writer, query->verb);
    format_put(writer, query->number);
    format_put_text(writer, query->name);
    format_put_text(writer, query->value);
    format_end(writer);
    bool fits = format_flush(writer) && request->size <= PROTOCOL_REQUEST_MAX;
    free(writer);
    return fits || fail(failure, "the name and the value are too long: a request holds %zu bytes.",
                        PROTOCOL_REQUEST_MAX);
}

/* Like recv, and gives the pid of the process that sent these bytes. A listener's credentials are
 * those of whoever made it, whose pid may have passed to another process since. */
static ssize_t receive_piece(int connection, struct buffer *bytes, pid_t *sender)
{
    char piece[PIECE_SIZE];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct iovec vector = {piece, sizeof piece};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(connection, &message, MSG_CMSG_CLOEXEC);
    if (size <= 0)
        return size;
    struct ucred credentials = {0};
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_CREDENTIALS)
        memcpy(&credentials, CMSG_DATA(header), sizeof credentials);
    *sender = credentials.pid;
    buffer_add(bytes, piece, (size_t)size);
    return size;
}

static enum outcome receive_all(struct exchange *exchange, struct buffer *bytes)
{
    const struct target *target = exchange->target;
    time_t deadline = time(NULL) + 2 * PROTOCOL_DEADLINE_MS / 1000;
    enum outcome outcome = OUTCOME_ANSWERED;
    while (outcome == OUTCOME_ANSWERED) {
        struct pollfd wait = {exchange->connection, POLLIN, 0};
        if (poll(&wait, 1, STEP_MS) <= 0) {
            outcome = endure_silence(exchange);
            continue;
        }
        pid_t sender = 0;
        if (receive_piece(exchange->connection, bytes, &sender) <= 0)
            break;
        exchange->silent_ms = exchange->stopped_ms = 0;
        if (sender != (target_is_hidden(target) ? 0 : target->pid)) {
            fail(exchange->failure, "another process (pid %d) answered in place of %s.", sender,
                 target->label);
            outcome = OUTCOME_FAILED;
        } else if (bytes->size > STREAM_LIMIT || time(NULL) > deadline) {
            fail(exchange->failure, "the answer of %s does not end.", target->label);
            outcome = OUTCOME_FAILED;
        }
    }
    return outcome;
}

static enum outcome judge_reply(const struct exchange *exchange, struct stream *reply)
{
    const char *label = exchange->target->label;
    struct format_record record;
    if (reply->bytes.size < FORMAT_HEADER_SIZE)
        return fail_ended(exchange);
    if (!stream_index(reply, label, exchange->failure))
        return OUTCOME_FAILED;
    if (!stream_last(reply, FORMAT_END, &record))
        return fail_ended(exchange);
    if (!stream_last(reply, FORMAT_ERROR, &record))
        return OUTCOME_ANSWERED;
    if (format_get(&record) == ECONNREFUSED) {
        target_fail_forbidden(exchange->target, exchange->failure);
        return OUTCOME_FORBIDDEN;
    }
    char reason[FAILURE_SIZE / 2];
    format_get_text(&record, reason, sizeof reason);
    fail(exchange->failure, "%s: %s", label, reason);
    return OUTCOME_REJECTED;
}

static enum outcome ask(const struct target *target, const struct query *query,
                        struct stream *reply, struct failure *failure)
{
    struct exchange exchange = {.target = target, .failure = failure, .connection = -1};
    exchange.patience_ms = query->patience_ms ? query->patience_ms : PROTOCOL_DEADLINE_MS / 2;
    struct buffer request = {0};
    enum outcome outcome =
        encode(query, &request, failure) ? open_connection(&exchange) : OUTCOME_FAILED;
    if (outcome == OUTCOME_ANSWERED) {
        /* A request is smaller than the socket's buffer, so it is sent whole. An error is ignored:
         * if the process has hung up, the reply that it left says why. */
        send(exchange.connection, request.data, request.size, MSG_NOSIGNAL);
        outcome = receive_all(&exchange, &reply->bytes);
        close(exchange.connection);
    }
    free(request.data);
    return outcome == OUTCOME_ANSWERED ? judge_reply(&exchange, reply) : outcome;
}

static void add_values(const struct stream *reply, struct buffer *value)
{
    buffer_add_text(value, "");
    for (size_t i = 0; i < reply->records.count; i++) {
        struct format_record record = reply->records.items[i];
        if (record.type != FORMAT_VALUE)
            continue;
        size_t size;
        format_get_bytes(&record, &size);
        const char *piece = format_get_bytes(&record, &size);
        buffer_add(value, piece, size);
    }
}

/* An older library lacks what we ask for, and some questions can kill the first release. This one
 * is harmless to all. The last process that passed is not asked again. */
static enum outcome check_version(const struct target *target, int patience_ms,
                                  struct failure *failure)
{
    static struct target passed;
    if (target->pid == passed.pid && target->start_ticks == passed.start_ticks)
        return OUTCOME_ANSWERED;
    struct query query = {.verb = VERB_GET, .name = "version", .patience_ms = patience_ms};
    struct stream reply = {0};
    struct buffer version = {0};
    enum outcome outcome = ask(target, &query, &reply, failure);
    add_values(&reply, &version);
    if (outcome == OUTCOME_ANSWERED && version_is_too_old(version.data)) {
        fail(failure,
             "%s still runs %s, which is too old for tally " TALLY_VERSION ".\n"
             "Restart the server first, so that it loads the new library.",
             target->label, version.data);
        outcome = OUTCOME_TOO_OLD;
    }
    if (outcome == OUTCOME_ANSWERED)
        passed = *target;
    free(version.data);
    stream_release(&reply);
    return outcome;
}

enum outcome client_ask(const struct target *target, const struct query *query,
                        struct stream *reply, struct failure *failure)
{
    enum outcome outcome = check_version(target, query->patience_ms, failure);
    return outcome == OUTCOME_ANSWERED ? ask(target, query, reply, failure) : outcome;
}

bool client_get(const struct target *target, const char *name, struct buffer *value,
                struct failure *failure)
{
    struct query query = {.verb = VERB_GET, .name = name};
    struct stream reply = {0};
    bool answered = client_ask(target, &query, &reply, failure) == OUTCOME_ANSWERED;
    add_values(answered ? &reply : &(struct stream){0}, value);
    stream_release(&reply);
    return answered;
}

bool client_set(const struct target *target, const char *name, const char *value,
                struct failure *failure)
{
    struct query query = {.verb = VERB_SET, .name = name, .value = value};
    struct stream reply = {0};
    bool answered = client_ask(target, &query, &reply, failure) == OUTCOME_ANSWERED;
    stream_release(&reply);
    return answered;
}

bool client_identify(struct target *target, int patience_ms)
{
    struct query query = {
        .verb = VERB_SNAPSHOT, .number = SNAPSHOT_PROCESS, .patience_ms = patience_ms};
    struct stream reply = {0};
    struct failure ignored;
    struct format_record record;
    bool answered = client_ask(target, &query, &reply, &ignored) == OUTCOME_ANSWERED &&
                    stream_last(&reply, FORMAT_PROCESS, &record);
    if (answered) {
        format_get(&record);
        format_get_text(&record, target->name, sizeof target->name);
        for (int i = 0; i < CLOCKS_BEFORE_RSS; i++)
            format_get(&record);
        target->rss = format_get(&record);
        snprintf(target->label, sizeof target->label, "%s (pid %d)", target->name, target->pid);
    }
    stream_release(&reply);
    return answered;
}
