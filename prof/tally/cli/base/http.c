/* A client is reading until its head is complete, then sending, and then lingering: closing with
 * unread input would reset the connection and could lose the reply. */
#include "prof/tally/cli/base/http.h"

#include "prof/tally/base/times.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define DEFAULT_HOST "127.0.0.1"
#define PORT_MAX 65535
/* The request line and the headers. */
#define HEAD_MAX (8 * KIB)
/* One more than this pushes out the oldest. */
#define CLIENT_LIMIT 64
/* From connecting to closing. */
#define CLIENT_SECONDS 60
#define WATCH_MS 1000
/* The pause after a failure that would otherwise repeat at once. */
#define BACK_OFF_MS 100

struct client {
    int socket;
    int64_t deadline; /* in whole seconds of steady_ms() */
    char head[HEAD_MAX + 1];
    size_t received;
    struct buffer reply; /* empty while reading */
    size_t sent;
};

struct server {
    http_handler *handle;
    void *context;
    struct client *clients[CLIENT_LIMIT]; /* oldest first */
    size_t count;
};

static int listen_at(const struct addrinfo *place)
{
    int listener = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int on = 1;
    if (listener < 0)
        return -errno;
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(listener, place->ai_addr, place->ai_addrlen) == 0 && listen(listener, SOMAXCONN) == 0)
        return listener;
    int error = errno;
    close(listener);
    return -error;
}

static void describe_address(int listener, struct buffer *bound)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    if (getsockname(listener, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    buffer_format(bound, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

/* Returns the host, for free(), or NULL if the address is malformed. */
static char *split_address(const char *address, const char **port)
{
    const char *colon = strrchr(address, ':');
    *port = colon ? colon + 1 : address;
    if (!**port || (*port)[strspn(*port, "0123456789")] || strtoull(*port, NULL, 10) > PORT_MAX)
        return NULL;
    int length = colon ? (int)(colon - address) : 0;
    if (length > 2 && address[0] == '[' && address[length - 1] == ']')
        return string_format("%.*s", length - 2, address + 1);
    return length ? string_format("%.*s", length, address) : string_copy(DEFAULT_HOST);
}

int http_listen(const char *address, struct buffer *bound, struct failure *failure)
{
    const char *port;
    char *host = split_address(address, &port);
    if (!host) {
        fail(failure, "cannot listen on '%s': write it as PORT, HOST:PORT or [IPV6]:PORT.",
             address);
        return -1;
    }
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *places;
    int status = getaddrinfo(host, port, &hints, &places);
    free(host);
    int listener = -1;
    if (status == 0) {
        for (const struct addrinfo *place = places; place && listener < 0; place = place->ai_next)
            listener = listen_at(place);
        freeaddrinfo(places);
    }
    if (listener < 0) {
        fail(failure, "cannot listen on %s: %s.\nChoose another address with --listen.", address,
             status ? gai_strerror(status) : strerror(-listener));
        return -1;
    }
    describe_address(listener, bound);
    return listener;
}

static const char *reason(enum http_status status)
{
    switch (status) {
    case HTTP_OK:
        return "OK";
    case HTTP_NOT_FOUND:
        return "Not Found";
    case HTTP_BAD_METHOD:
        return "Method Not Allowed";
    case HTTP_TOO_LARGE:
        return "Request Header Fields Too Large";
    case HTTP_UNAVAILABLE:
        return "Service Unavailable";
    default:
        return "Bad Request";
    }
}

static bool head_is_complete(const struct client *client)
{
    return memmem(client->head, client->received, "\n\r\n", 3) ||
           memmem(client->head, client->received, "\n\n", 2);
}

static enum http_status route(const struct server *server, struct client *client,
                              struct http_reply *reply)
{
    if (!head_is_complete(client))
        return HTTP_TOO_LARGE;
    char *rest = client->head;
    rest[strcspn(rest, "\r\n")] = '\0';
    const char *method = strsep(&rest, " ");
    char *query = strsep(&rest, " ");
    if (!rest || !starts_with(rest, "HTTP/1.") || *query != '/')
        return HTTP_BAD_REQUEST;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return HTTP_BAD_METHOD;
    const char *path = strsep(&query, "?");
    return server->handle(server->context, path, query ? query : "", reply);
}

static bool answer(const struct server *server, struct client *client)
{
    char *body = NULL;
    size_t size = 0;
    struct http_reply reply = {open_memstream(&body, &size), "text/plain; charset=utf-8"};
    if (!reply.body)
        return false;
    bool head_only = starts_with(client->head, "HEAD ");
    enum http_status status = route(server, client, &reply);
    if (ftell(reply.body) == 0)
        fprintf(reply.body, "%s\n", reason(status));
    bool whole = fclose(reply.body) == 0;
    buffer_format(&client->reply,
                  "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                  "Allow: GET, HEAD\r\nCache-Control: no-store\r\n"
                  "X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n",
                  status, reason(status), reply.content_type, size);
    if (whole && !head_only)
        buffer_add(&client->reply, body, size);
    free(body);
    return whole;
}

static bool is_sending(const struct client *client)
{
    return client->sent < client->reply.size;
}

static bool may_retry(ssize_t result)
{
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

/* Takes one step. Returns whether the connection is still needed. */
static bool advance(const struct server *server, struct client *client)
{
    if (is_sending(client)) {
        ssize_t sent = send(client->socket, client->reply.data + client->sent,
                            client->reply.size - client->sent, MSG_NOSIGNAL);
        if (sent < 0)
            return may_retry(sent);
        client->sent += (size_t)sent;
        return is_sending(client) || shutdown(client->socket, SHUT_WR) == 0;
    }
    if (client->reply.size)
        client->received = 0;
    ssize_t size =
        recv(client->socket, client->head + client->received, HEAD_MAX - client->received, 0);
    if (size <= 0)
        return may_retry(size);
    client->received += (size_t)size;
    if (client->reply.size || (client->received < HEAD_MAX && !head_is_complete(client)))
        return true;
    return answer(server, client);
}

static void drop(struct server *server, size_t index)
{
    close(server->clients[index]->socket);
    free(server->clients[index]->reply.data);
    free(server->clients[index]);
    for (server->count--; index < server->count; index++)
        server->clients[index] = server->clients[index + 1];
}

static void admit(struct server *server, int listener)
{
    int socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0) {
        if (!may_retry(socket))
            poll(NULL, 0, BACK_OFF_MS);
        return;
    }
    if (server->count == CLIENT_LIMIT)
        drop(server, 0);
    struct client *client = allocate(1, sizeof *client);
    client->socket = socket;
    client->deadline = steady_ms() / 1000 + CLIENT_SECONDS;
    server->clients[server->count++] = client;
}

void http_serve(int listener, int stop, http_handler *handle, void *context)
{
    struct server server = {.handle = handle, .context = context};
    struct pollfd waits[2 + CLIENT_LIMIT] = {{stop, POLLIN, 0}, {listener, POLLIN, 0}};
    while (!waits[0].revents) {
        for (size_t i = 0; i < server.count; i++)
            waits[2 + i] = (struct pollfd){server.clients[i]->socket,
                                           is_sending(server.clients[i]) ? POLLOUT : POLLIN, 0};
        if (poll(waits, 2 + server.count, server.count ? WATCH_MS : -1) < 0) {
            poll(NULL, 0, BACK_OFF_MS);
            continue;
        }
        for (size_t i = server.count; i-- > 0;) {
            if (steady_ms() / 1000 > server.clients[i]->deadline ||
                (waits[2 + i].revents && !advance(&server, server.clients[i])))
                drop(&server, i);
        }
        if (waits[1].revents)
            admit(&server, listener);
    }
    while (server.count)
        drop(&server, server.count - 1);
}
