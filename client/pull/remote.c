#include "client/pull/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "packets/scan.h"

#define PAGE_SIZE_WANTED MIB
#define NS_PER_MS 1000000
#define PATIENCE_NS (UINT64_C(1000) * NS_PER_MS * REMOTE_PATIENCE_SECONDS)

int signals_catch(sigset_t *original)
{
	static const int endings[] = {
		SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM
	};
	sigset_t caught, blocked;

	sigemptyset(&caught);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		struct sigaction inherited;

		sigaction(endings[i], NULL, &inherited);
		if (inherited.sa_handler != SIG_IGN)
			sigaddset(&caught, endings[i]);
	}
	/* With these two blocked, the writes that raise them fail instead. */
	blocked = caught;
	sigaddset(&blocked, SIGPIPE);
	sigaddset(&blocked, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &blocked, original);
	return signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int take_signal(struct remote *remote, struct error *error)
{
	struct signalfd_siginfo info;
	enum signal_verdict verdict;

	if (read(remote->signals.fd, &info, sizeof(info)) != sizeof(info))
		return 0;
	verdict = remote->signals.decide(remote->signals.context, &info);
	remote->wait_ended |= verdict == SIGNAL_ENDS_WAIT;
	return verdict == SIGNAL_ABORTS ? fail(error, EINTR, "interrupted; no bundle was written")
	                                : 0;
}

/* Move bytes or take a signal. Returns 0, 1 at @deadline, or a negative errno. */
static int pump(struct remote *remote, uint64_t deadline, struct error *error)
{
	struct pollfd fds[] = { { .fd = remote->link.in_fd, .events = POLLIN },
		                { .fd = remote->signals.fd, .events = POLLIN } };
	uint64_t now = monotonic_now();
	int status = link_flush(&remote->link);

	if (status == 0 && now >= deadline)
		return 1;
	if (link_backlog(&remote->link))
		fds[0].events |= POLLOUT;
	if (status == 0)
		poll(fds, ARRAY_SIZE(fds), (int)min_u64((deadline - now) / NS_PER_MS + 1, INT_MAX));
	if (fds[1].revents)
		return take_signal(remote, error);
	if (status == 0 && fds[0].revents)
		status = link_fill(&remote->link);
	if (status == -ECONNRESET || status == -EPIPE)
		return fail(error, ECONNRESET, "the stub closed the connection");
	return status < 0 ? fail_errno(error, -status, "the connection to the stub failed") : 0;
}

static int interpret(struct remote *remote, const struct buf *payload, struct error *error)
{
	struct scan in = scan_over(payload->data, payload->size);
	char *text;

	buf_truncate(&remote->reply, 0);
	if (!scan_accept(&in, "E")) {
		scan_binary(&in, &remote->reply);
		return in.failed ? fail(error, EBADMSG, "the stub sent a malformed reply") : 0;
	}
	remote->refusal = (int)max_u64(scan_hex(&in) & 0xff, 1);
	scan_accept(&in, ";");
	text = scan_hex_string(&in);
	error_format(error, remote->refusal, false, "%s",
	             *text ? text : "the stub refused a request");
	free(text);
	return error_status(error);
}

/* With @waiting, interrupt the stub at @deadline or on a signal, and only then expect a reply. */
static int receive(struct remote *remote, bool waiting, uint64_t deadline, struct error *error)
{
	enum frame_kind kind = FRAME_NONE;
	struct buf payload = { 0 };
	size_t received = 0;
	int status = 0;

	while (status == 0 && (kind = link_next(&remote->link, &payload)) != FRAME_PACKET &&
	       kind != FRAME_TOO_LONG) {
		if (waiting && remote->wait_ended) {
			link_interrupt(&remote->link);
			waiting = false;
			deadline = monotonic_now() + PATIENCE_NS;
		}
		if (kind != FRAME_NONE)
			continue;
		/* A slow link is no silence. */
		if (!waiting && link_unread(&remote->link) > received)
			deadline = monotonic_now() + PATIENCE_NS;
		received = link_unread(&remote->link);
		status = pump(remote, deadline, error);
		if (status == 1 && waiting) {
			remote->wait_ended = true;
			status = 0;
		} else if (status == 1) {
			status = fail(error, ETIMEDOUT, "the stub has not answered for %d seconds",
			              REMOTE_PATIENCE_SECONDS);
		}
	}
	if (status == 0 && kind == FRAME_TOO_LONG)
		status = fail(error, E2BIG, "the stub sent a reply that is too long");
	else if (status == 0)
		status = interpret(remote, &payload, error);
	buf_free(&payload);
	return status;
}

static void send_request(struct remote *remote, const char *request)
{
	struct buf payload = { 0 };

	remote->refusal = 0;
	frame_escape(&payload, request, strlen(request));
	link_send(&remote->link, payload.data, payload.size);
	buf_free(&payload);
}

int remote_call(struct remote *remote, const char *request, struct error *error)
{
	send_request(remote, request);
	return receive(remote, false, monotonic_now() + PATIENCE_NS, error);
}

int remote_wait(struct remote *remote, uint64_t deadline, struct error *error)
{
	send_request(remote, "qptstub.wait");
	return receive(remote, true, deadline, error);
}

int remote_open(struct remote *remote, int fd, struct signal_policy signals, struct error *error)
{
	*remote = (struct remote){ .signals = signals };
	fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
	link_init(&remote->link, fd, fd);
	if (remote_call(remote, "QStartNoAckMode", error) < 0)
		return error_status(error);
	remote->link.acknowledges = strcmp(buf_string(&remote->reply), "OK") != 0;
	if (remote_call(remote, "qSupported", error) < 0)
		return error_status(error);
	if (!strstr(buf_string(&remote->reply), "qptstub.read+"))
		return fail(error, ENOTSUP, "that server is not ptstub, and has no traces to pull");
	return remote_call(remote, "QEnableErrorStrings", error);
}

void remote_close(struct remote *remote)
{
	link_close(&remote->link);
	buf_free(&remote->reply);
}

int remote_read(struct remote *remote, const char *object, uint64_t id, uint64_t *offset,
                struct buf *out, struct error *error)
{
	char request[128];
	struct scan in;
	uint64_t given;

	snprintf(request, sizeof(request), "qptstub.read:%s:%" PRIx64 ",%" PRIx64 ",%zx", object,
	         id, *offset, PAGE_SIZE_WANTED);
	if (remote_call(remote, request, error) < 0)
		return error_status(error);
	in = scan_over(remote->reply.data, remote->reply.size);
	given = scan_hex(&in);
	scan_expect(&in, ";");
	if (in.failed || given < *offset || scan_left(&in) > PAGE_SIZE_WANTED)
		return fail(error, EBADMSG, "the stub sent a malformed page");
	*offset = given;
	buf_add(out, in.at, scan_left(&in));
	return scan_left(&in) == PAGE_SIZE_WANTED;
}
