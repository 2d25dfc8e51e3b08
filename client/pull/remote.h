/* A connection to a stub. Unless noted, functions return 0 or a negative errno. */
#pragma once

#include <signal.h>
#include <sys/signalfd.h>

#include "packets/link.h"
#include "support/error.h"
#include "trace/clock.h"

/* How long the stub may stay silent when it owes an ordinary reply. */
#define REMOTE_PATIENCE_SECONDS 60
#define NO_DEADLINE UINT64_MAX

enum signal_verdict {
	SIGNAL_HANDLED,
	SIGNAL_ENDS_WAIT,
	SIGNAL_ABORTS, /* the request under way fails with -EINTR */
};

struct signal_policy {
	int fd; /* a signalfd; borrowed */
	enum signal_verdict (*decide)(void *context, const struct signalfd_siginfo *info);
	void *context;
};

struct remote {
	struct link link;
	struct signal_policy signals;
	struct buf reply;
	int refusal;     /* the stub's errno, if the last request was refused; else 0 */
	bool wait_ended; /* by a signal or a deadline; no later wait blocks */
};

/* Block the signals that ask a program to end, unless they are ignored, and return a signalfd
 * for them. *@original receives the mask as it was.
 */
int signals_catch(sigset_t *original);

/* Takes over @fd. Close @remote whatever the result. */
int remote_open(struct remote *remote, int fd, struct signal_policy signals, struct error *error);
void remote_close(struct remote *remote);

/* Send @request, and leave the unescaped reply in @remote. */
int remote_call(struct remote *remote, const char *request, struct error *error);

/* The same for qptstub.wait, which is cut short at @deadline (monotonic nanoseconds). */
int remote_wait(struct remote *remote, uint64_t deadline, struct error *error);

/* Append a page of an object to @out. *@offset is moved up if the oldest bytes are gone.
 * Returns 1 if the page was full, 0 if it was not, or a negative errno.
 */
int remote_read(struct remote *remote, const char *object, uint64_t id, uint64_t *offset,
                struct buf *out, struct error *error);
