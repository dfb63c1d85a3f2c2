/* Abstract names are listed in /proc, for each network namespace, and anybody can bind one that
 * looks like ours. So every candidate is tried, and the kernel is asked whose it is. */
#include "prof/tally/read/connect.h"

#include "prof/format/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* The flag of a listening socket, and the columns before it and before the name. */
#define ACCEPTS_CONNECTIONS "00010000"
#define LISTING_LINE "%*s %*s %*s %15s %*s %*s %*s @%107s"
#define LISTING "/proc/thread-self/net/unix"
#define NAME_SIZE 108

/* Returns a descriptor, or minus an error number. The listener's pid is 0 if it is hidden. */
static int connect_to(const char *name, struct ucred *peer)
{
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return -errno;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(name, sizeof address.sun_path - 1);
    memcpy(address.sun_path + 1, name, length);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    socklen_t peer_size = sizeof *peer;
    int on = 1;
    if (setsockopt(connection, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0 &&
        connect(connection, (const struct sockaddr *)&address, size) == 0 &&
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, peer, &peer_size) == 0)
        return connection;
    int error = errno;
    close(connection);
    return error == ECONNREFUSED ? -ECONNREFUSED : -EAGAIN;
}

/* Reads the next listening name that starts with `prefix`. */
static bool next_name(FILE *listing, const char *prefix, char name[NAME_SIZE])
{
    char line[512], flags[16];
    while (fgets(line, sizeof line, listing)) {
        if (strstr(line, prefix) && sscanf(line, LISTING_LINE, flags, name) == 2 &&
            strcmp(flags, ACCEPTS_CONNECTIONS) == 0 && starts_with(name, prefix))
            return true;
    }
    return false;
}

/* Tries the names in our own network namespace. */
static int connect_here(const struct target *target)
{
    FILE *listing = fopen(LISTING, "re");
    if (!listing)
        return -errno;
    char prefix[64], name[NAME_SIZE];
    snprintf(prefix, sizeof prefix, PROTOCOL_NAME_PREFIX "%d.", target->inner_pid);
    int connection = -EAGAIN;
    while (connection == -EAGAIN && next_name(listing, prefix, name)) {
        struct ucred peer = {0};
        connection = connect_to(name, &peer);
        if (connection >= 0 && peer.pid == target->pid)
            break;
        if (connection >= 0)
            close(connection);
        if (connection >= 0 || connection == -ECONNREFUSED)
            connection = -EAGAIN;
    }
    fclose(listing);
    return connection;
}

void connect_list_hidden(struct targets *targets)
{
    FILE *listing = fopen(LISTING, "re");
    char name[NAME_SIZE];
    while (listing && next_name(listing, PROTOCOL_NAME_PREFIX, name)) {
        char *end;
        unsigned long pid = strtoul(name + strlen(PROTOCOL_NAME_PREFIX), &end, 10);
        struct ucred peer = {0};
        bool is_ours = *end == '.' && pid && pid <= INT_MAX && strlen(name) < TARGET_SOCKET_SIZE;
        int connection = is_ours ? connect_to(name, &peer) : -1;
        if (connection < 0)
            continue;
        close(connection);
        if (peer.pid)
            continue;
        struct target *target = ARRAY_PUSH(targets->found);
        *target = (struct target){.pid = (int)pid,
                                  .inner_pid = (int)pid,
                                  .user = peer.uid,
                                  .start_ticks = strtoull(end + 1, NULL, 16),
                                  .name = "unknown"};
        snprintf(target->label, sizeof target->label, "the process with pid %lu", pid);
        memcpy(target->socket, name, strlen(name));
    }
    if (listing)
        fclose(listing);
}

bool connect_is_listening(const struct target *target)
{
    int connection = connect_socket(target, 0);
    if (connection >= 0)
        close(connection);
    return connection != -ECONNREFUSED;
}

static int open_namespace(const struct target *target, int thread, const char *kind)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/ns/%s", target->pid, thread, kind);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Whether the target's thread has a different file of this name under /proc than we have, and so a
 * different namespace. False if we may not look. */
static bool differs(const struct target *target, int thread, const char *name)
{
    char theirs[64], ours[64];
    snprintf(theirs, sizeof theirs, "/proc/%d/task/%d/%s", target->pid, thread, name);
    snprintf(ours, sizeof ours, "/proc/thread-self/%s", name);
    struct stat their_status, our_status;
    return stat(theirs, &their_status) == 0 && stat(ours, &our_status) == 0 &&
           their_status.st_ino != our_status.st_ino;
}

/* Enters the target's namespaces, so that we can reach its socket and are a user that it admits. */
static bool enter(const struct target *target, int thread)
{
    int network = open_namespace(target, thread, "net");
    int users = open_namespace(target, thread, "user");
    if (differs(target, thread, "net/unix") && setns(network, CLONE_NEWNET) != 0) {
        /* The user who made a container has every right inside its user namespace. */
        return setns(users, CLONE_NEWUSER) == 0 && setns(network, CLONE_NEWNET) == 0;
    }
    /* The host's root may have no id in there, and would be refused as a stranger. */
    if (geteuid() == 0 && differs(target, thread, "ns/user"))
        return seteuid(target->user) == 0;
    return true;
}

/* The child's message to its parent: the result, and the connected descriptor if there is one. */
struct parcel {
    int result;
    struct iovec vector;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static void prepare_parcel(struct parcel *parcel, int result)
{
    *parcel = (struct parcel){.result = result, .vector = {&parcel->result, sizeof parcel->result}};
    parcel->message = (struct msghdr){.msg_iov = &parcel->vector,
                                      .msg_iovlen = 1,
                                      .msg_control = parcel->control,
                                      .msg_controllen = sizeof parcel->control};
}

static void send_result(int channel, int result)
{
    struct parcel parcel;
    prepare_parcel(&parcel, result);
    struct cmsghdr *header = (struct cmsghdr *)parcel.control;
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof result), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &result, sizeof result);
    if (result < 0)
        parcel.message.msg_controllen = 0;
    sendmsg(channel, &parcel.message, MSG_NOSIGNAL);
}

static int receive_result(int channel)
{
    struct parcel parcel;
    prepare_parcel(&parcel, -EPERM);
    if (TEMP_FAILURE_RETRY(recvmsg(channel, &parcel.message, MSG_CMSG_CLOEXEC)) <= 0)
        return -EPERM;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
    if (!header)
        return parcel.result < 0 ? parcel.result : -EMFILE;
    memcpy(&parcel.result, CMSG_DATA(header), sizeof parcel.result);
    return parcel.result;
}

/* There is no way back out of a user namespace, so a child goes in and hands the connection out. */
static int connect_inside(const struct target *target, int thread)
{
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0)
        return -errno;
    pid_t child = fork();
    if (child == 0) {
        send_result(channel[1], enter(target, thread) ? connect_here(target) : -EPERM);
        _exit(0);
    }
    int result = -errno;
    close(channel[1]);
    if (child > 0) {
        result = receive_result(channel[0]);
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    }
    close(channel[0]);
    return result;
}

/* Network namespaces are compared by their net/unix, which any user may look at, unlike ns/net. */
int connect_socket(const struct target *target, int thread)
{
    if (target_is_hidden(target))
        return connect_to(target->socket, &(struct ucred){0});
    if (differs(target, thread, "net/unix") ||
        (geteuid() == 0 && differs(target, thread, "ns/user")))
        return connect_inside(target, thread);
    return connect_here(target);
}
