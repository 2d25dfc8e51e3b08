/* A thread's trace as the instructions that it ran, by way of libipt. */
#pragma once

#include "client/decode/image.h"

enum item_kind {
	ITEM_INSTRUCTION,
	ITEM_GAP,  /* something ran here that the trace does not show */
	ITEM_LOOP, /* the trace cannot say how often the code from @ip on went round */
};

enum flow {
	FLOW_OTHER,
	FLOW_CALL,
	FLOW_RETURN,
	FLOW_JUMP,
};

/* Valid during the call. */
struct item {
	enum item_kind kind;
	uint64_t ip;
	const struct mapping *mapping;
	enum flow flow;
	const char *reason; /* for a gap */
};

struct consumer {
	bool (*take)(void *context, const struct item *item); /* false ends the decoding */
	void *context;
};

/* Decode about the last @limit bytes of @thread's trace. Damage inside it becomes gaps.
 * Returns 0, or a negative errno if its files cannot be read.
 */
int decode_thread(const struct bundle *bundle, struct image *image, const struct stream *thread,
                  size_t limit, struct consumer consumer, struct error *error);
