/* Where a stub listens or a client connects: the COMM of the command lines. */
#pragma once

#include "support/error.h"

/* The time that a client allows for reaching one address, and again for the handshake. */
#define CONNECT_SECONDS 20

enum endpoint_kind {
	ENDPOINT_TCP,
	ENDPOINT_UNIX,
	ENDPOINT_STDIO,
};

struct endpoint {
	enum endpoint_kind kind;
	char name[256]; /* the host, empty for loopback; or the socket's path */
	uint16_t port;
};

/* "localhost" means both 127.0.0.1 and ::1. */
#define LISTENER_MAX_SOCKETS 2

struct listener {
	struct endpoint endpoint; /* with the port that was really bound */
	int fds[LISTENER_MAX_SOCKETS];
	size_t count;
};

/* Accepts HOST:PORT, [V6]:PORT, :PORT, PORT, unix:PATH, - and stdio. Returns 0 or -EINVAL. */
int endpoint_parse(const char *text, struct endpoint *endpoint, struct error *error);

struct endpoint_text {
	char text[272];
};

/* As a user would type it. */
struct endpoint_text endpoint_text(const struct endpoint *endpoint);

/* Wait for poll() @events on @fd. Returns 0; -ETIMEDOUT at @deadline (monotonic nanoseconds); or
 * -EINTR once @cancel_fd, unless it is -1, can be read.
 */
int socket_await(int fd, short events, int cancel_fd, uint64_t deadline);

/* Returns a connected, non-blocking socket that the caller closes, or a negative errno. */
int endpoint_connect(const struct endpoint *endpoint, int cancel_fd, struct error *error);

/* Listen on a Unix socket that only its owner can reach, or on loopback.
 * Returns 0 or a negative errno; -EACCES for any other address.
 */
int listener_open(struct listener *listener, const struct endpoint *endpoint, struct error *error);

/* Also removes a Unix socket's file. Idempotent. */
void listener_close(struct listener *listener);

/* Returns a non-blocking socket and describes the other end in @peer, or a negative errno. */
int listener_accept(int listening_fd, char *peer, size_t peer_size);
