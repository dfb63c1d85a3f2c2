/* See sql_client.h. Each question ends with a SELECT of a mark, which shows where the answer ends.
 * The server puts the marks together, so a client that echoes its input never prints one. */
#include "prof/tally/mysql/client/sql_client.h"

#include "prof/tally/base/times.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#define MARK "tally"
#define END_MARK "_end_%u_"
#define ROW_MARK "_row"
#define ERROR_MARK "ERROR "
/* The client's own errors, after which it has no connection. */
#define CLIENT_ERRORS_FIRST 2000
#define CLIENT_ERRORS_LAST 2999

#define ANSWER_MOST (256 * MIB)
/* Overrides the limit that --safe-updates sets. */
#define ROWS_MOST 1000000
/* How long a command has to end by itself once its input has ended. */
#define PARTING_MS 500
#define PARTING_STEP_MS 5

static const char *const keep_flags[] = {"--unbuffered", "--force"};

static const struct {
    long code;
    const char *meaning;
} errors[] = {
    {1040, "the server has too many connections"},
    {1045, "access was denied"},
    {1095, "the server does not let this account end that statement"},
    {1227, "the account lacks a privilege"},
    {1524, "the account is unknown, or its authentication plug-in is not loaded"},
    {1698, "access was denied"},
    {2002, "it could not connect"},
    {2003, "it could not connect"},
    {2005, "the host is unknown"},
    {2006, "the connection was lost"},
    {2013, "the connection was lost"},
};

/* A wrapper script may not pass --unbuffered on, but any client writes to a terminal line by line.
 * Its input is no terminal, so it still runs in batch mode. */
static bool open_terminal(int *ends)
{
    struct termios modes;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    const char *name = ends[0] >= 0 && unlockpt(ends[0]) == 0 ? ptsname(ends[0]) : NULL;
    ends[1] = name ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (ends[1] < 0) {
        if (ends[0] >= 0)
            close(ends[0]);
        return false;
    }
    if (tcgetattr(ends[1], &modes) == 0) {
        cfmakeraw(&modes);
        tcsetattr(ends[1], TCSANOW, &modes);
    }
    return true;
}

/* Returns 0 or an errno value. */
static int spawn(struct sql_client *client, char *const *command, int input, int output)
{
    ARRAY(const char *) words = {0};
    while (*command)
        *ARRAY_PUSH(words) = *command++;
    for (size_t i = 0; client->is_kept && i < COUNT_OF(keep_flags); i++)
        *ARRAY_PUSH(words) = keep_flags[i];
    *ARRAY_PUSH(words) = NULL;

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = 0;
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO && !error; stream++)
        error = posix_spawn_file_actions_adddup2(&actions, stream ? output : input, stream);
    if (!error)
        error = posix_spawnp(&client->pid, words.items[0], &actions, NULL, (char **)words.items,
                             environ);
    posix_spawn_file_actions_destroy(&actions);
    free((void *)words.items);
    return error;
}

bool sql_open(struct sql_client *client, char *const *command, enum sql_use use,
              struct failure *failure)
{
    *client = (struct sql_client){.is_kept = use == SQL_KEEP};
    /* Unlike a pipe, a socket can be written to without the risk of a signal. */
    int input[2] = {-1, -1}, output[2] = {-1, -1};
    bool is_ready = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input) == 0 &&
                    ((client->is_kept && open_terminal(output)) || pipe2(output, O_CLOEXEC) == 0);
    int error = is_ready ? spawn(client, command, input[1], output[1]) : errno;
    close(input[1]);
    close(output[1]);
    client->input = input[0];
    client->output = output[0];
    if (!error)
        return true;
    close(input[0]);
    close(output[0]);
    client->pid = 0;
    return fail(failure, "The client command cannot be run: %s.", strerror(error));
}

void sql_close(struct sql_client *client)
{
    if (!client->pid)
        return;
    close(client->input);
    for (int waited = 0; waitpid(client->pid, NULL, WNOHANG) == 0; waited += PARTING_STEP_MS) {
        if (waited == PARTING_MS)
            kill(client->pid, SIGKILL);
        if (waited >= 2 * PARTING_MS) /* it is another user's, as under sudo */
            break;
        poll(NULL, 0, PARTING_STEP_MS);
    }
    close(client->output);
    client->pid = 0;
}

static bool is_lost(long error)
{
    return error >= CLIENT_ERRORS_FIRST && error <= CLIENT_ERRORS_LAST;
}

/* The code of the first error on a whole line of `text`; but a lost connection comes before all. */
static long find_error(const char *text)
{
    long first = 0;
    for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
        bool is_error = starts_with(text, ERROR_MARK);
        long code = is_error ? strtol(text + strlen(ERROR_MARK), NULL, 10) : 0;
        if (is_lost(code))
            return code;
        first = first ? first : code;
    }
    return first;
}

static bool fail_by_code(long code, struct failure *failure)
{
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        if (errors[i].code == code)
            return fail(failure, "The client command failed with error %ld: %s.", code,
                        errors[i].meaning);
    }
    return fail(failure, "The client command failed with error %ld.", code);
}

enum ending {
    ENDING_MARK,
    ENDING_CLOSED,
    ENDING_SILENT
};

/* Writes and reads by turns, so that neither side can block the other. */
static enum ending converse(struct sql_client *client, const struct buffer *question,
                            const char *mark, int patience_ms, struct buffer *answer)
{
    int64_t deadline = steady_ms() + patience_ms;
    for (size_t sent = 0;;) {
        struct pollfd waits[] = {{client->output, POLLIN, 0},
                                 {sent < question->size ? client->input : -1, POLLOUT, 0}};
        int64_t left = deadline - steady_ms();
        int ready = poll(waits, COUNT_OF(waits), left > 0 ? (int)left : 0);
        if (ready < 0 && errno == EINTR)
            continue;
        if (ready <= 0 || left < -patience_ms || answer->size > ANSWER_MOST)
            return ENDING_SILENT;
        if (waits[1].revents) {
            ssize_t size = send(client->input, question->data + sent, question->size - sent,
                                MSG_NOSIGNAL | MSG_DONTWAIT);
            sent = size >= 0 ? sent + (size_t)size : errno == EAGAIN ? sent : question->size;
            if (sent == question->size && !client->is_kept)
                shutdown(client->input, SHUT_WR);
        }
        if (!waits[0].revents)
            continue;
        char piece[16 * KIB];
        ssize_t size = read(client->output, piece, sizeof piece);
        if (size <= 0)
            return ENDING_CLOSED;
        size_t from = answer->size - size_min(answer->size, KIB);
        buffer_add(answer, piece, (size_t)size);
        if (memmem(answer->data + from, answer->size - from, mark, strlen(mark)))
            return ENDING_MARK;
        if (is_lost(find_error(answer->data + from)))
            return ENDING_CLOSED;
    }
}

bool sql_ask(struct sql_client *client, const char *statements, int patience_ms,
             struct buffer *output, struct failure *failure)
{
    buffer_add(output, "", 0);
    client->error = 0;
    if (!client->pid)
        return fail(failure, "The client command has ended.");
    struct buffer question = {0}, answer = {0};
    char *mark = string_format(MARK END_MARK, ++client->asked);
    buffer_format(&question, "%sSELECT CONCAT('" MARK "', '%s') AS mark;\n", statements,
                  mark + strlen(MARK));
    buffer_add(&answer, "", 0);
    enum ending ending = converse(client, &question, mark, patience_ms, &answer);
    client->error = find_error(answer.data);
    buffer_add(output, answer.data, answer.size);
    free(question.data);
    free(answer.data);
    free(mark);

    if (ending == ENDING_SILENT)
        kill(client->pid, SIGKILL);
    if (ending != ENDING_MARK || !client->is_kept)
        sql_close(client);
    if (client->error)
        return fail_by_code(client->error, failure);
    if (ending == ENDING_SILENT)
        return fail(failure, "The client command gave no answer within %g s.",
                    patience_ms / 1000.0);
    return ending == ENDING_MARK || fail(failure, "The client command ended without an answer.");
}

/* Takes the hexadecimal digits at `*at`. */
static const char *take_cell(const char **at, struct pool *pool)
{
    size_t size = strspn(*at, "0123456789ABCDEF") / 2;
    char *cell = pool_allocate(pool, size + 1);
    for (size_t i = 0; i < size; i++, *at += 2)
        cell[i] = (char)strtol((char[]){(*at)[0], (*at)[1], '\0'}, NULL, 16);
    return cell;
}

bool sql_select(struct sql_client *client, const char *const *columns, const char *rest,
                int patience_ms, sql_rows *rows, struct pool *pool, struct failure *failure)
{
    struct buffer statement = {0}, output = {0};
    buffer_add_text(&statement, "SELECT CONCAT_WS(':', CONCAT('" MARK "', '" ROW_MARK "')");
    for (; *columns; columns++)
        buffer_format(&statement, ", IFNULL(HEX(CONVERT(%s USING utf8mb4)), '00')", *columns);
    buffer_format(&statement, ") AS cells %s LIMIT %d;\n", rest, ROWS_MOST);
    bool done = sql_ask(client, statement.data, patience_ms, &output, failure);
    for (const char *at = output.data; done && at && (at = strstr(at, MARK ROW_MARK ":"));) {
        struct sql_row *row = ARRAY_PUSH(*rows);
        at += strlen(MARK ROW_MARK);
        for (size_t i = 0; i < SQL_COLUMNS_MOST; i++) {
            bool has_cell = *at == ':';
            at += has_cell;
            row->cells[i] = has_cell ? take_cell(&at, pool) : "";
        }
    }
    free(statement.data);
    free(output.data);
    return done;
}
