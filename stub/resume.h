/* Keeps the pull of a client whose connection has dropped, so that it can come back for the rest.
 */
#pragma once

#include "stub/snapshot.h"
#include "support/loop.h"

/* How long followed traces go on waiting for it, and how long its snapshot is kept. */
#define RESUME_FOLLOW_SECONDS 10
#define RESUME_KEEP_SECONDS 300

struct session;

struct pull_state {
	uint64_t token; /* the client's name for this pull, or 0 */
	struct snapshot snapshot;
	bool has_last_word; /* no process was left when that was taken */
};

/* Starts zeroed. Only the last one to drop is kept. */
struct dropped_pull {
	struct pull_state state;
	bool followed;
	struct timer expiry;
};

/* For a session that is ending: keep its pull if that has a token, and otherwise end it. */
void resume_put_aside(struct session *session);

/* Name the pull of @session @token. True if that named an earlier one, which it takes over. */
bool resume_take_over(struct session *session, uint64_t token);

void resume_free(struct dropped_pull *dropped);
