/* How a thread's trace ends: its call stack, and its last calls and branches.
 *
 * To name what is in it: function_name(), and block_place() with place_format() or place_source().
 * code_locate() does the same for any address. Blocks and functions belong to the code.
 */
#pragma once

#include "client/calls/stack.h"

/* A function was entered, or control came back to it. */
struct crossing {
	struct frame frame; /* that was entered or left */
	bool left;
	enum departure how; /* if it was left */
	size_t depth;       /* of that frame, from 1 */
	uint64_t tsc;
};

struct ending_request {
	size_t crossings; /* how many of the last to keep */
	size_t branches;
	size_t tail; /* if not 0, read only about this many bytes */
};

struct ending {
	/* The outermost first. The site of each is the call in the one before. */
	struct frames frames;
	bool complete;   /* no frames are older than the trace */
	size_t doubtful; /* that many outer frames date from before a gap, and may be gone */
	/* The oldest first. */
	VEC(struct crossing) crossings;
	/* Runs whose last block took a branch to @value, and the steps that are not runs or
	 * resumes. */
	VEC(struct step) branches;
	struct step last_run; /* its count is 0 if there was none */
};

/* Returns 0 or a negative errno. Free @ending in either case. */
int ending_read(struct ending *ending, struct code *code, const struct stream *thread,
                struct ending_request request, struct error *error);
void ending_free(struct ending *ending);
