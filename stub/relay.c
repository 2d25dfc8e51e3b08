#include "stub/relay.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

/* More than a terminal holds, so that a program which writes on cannot keep us here. */
#define READS_AT_ONCE 64

void relay_flush(struct session *session)
{
	int *terminal = &session->server->launcher.terminal;
	struct buf packet = { 0 };
	char text[4 * KIB];

	for (int i = 0; i < READS_AT_ONCE && *terminal >= 0; i++) {
		ssize_t size = read(*terminal, text, sizeof(text));

		if (size < 0 && errno == EAGAIN)
			break;
		if (size <= 0) {
			/* Closing it would hang up a program that has only closed its streams. */
			session->server->launcher.terminal_ended = true;
			break;
		}
		buf_truncate(&packet, 0);
		buf_add_byte(&packet, 'O');
		buf_add_hex(&packet, text, (size_t)size);
		session_send(session, &packet);
	}
	buf_free(&packet);
}

static void on_output(struct watch *watch)
{
	relay_flush(CONTAINER_OF(watch, struct session, terminal));
}

void relay_watch(struct session *session, bool wanted)
{
	struct server *server = session->server;

	wanted &= server->debugger == session && server->control.awaiting &&
	          server->launcher.terminal >= 0 && !server->launcher.terminal_ended;
	if (!session->terminal.events)
		session->terminal =
			(struct watch){ .fd = server->launcher.terminal, .ready = on_output };
	loop_watch(&server->loop, &session->terminal, wanted ? EPOLLIN : 0);
}
