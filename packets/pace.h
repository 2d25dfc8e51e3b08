/* Judges, page by page, whether a link is slow enough for compression to save time. */
#pragma once

#include "packets/link.h"

/* Starts zeroed. */
struct pace {
	uint64_t time; /* of the last sample */
	uint64_t gone; /* bytes that had left the machine by then */
	bool fast;     /* between the last two samples, they left faster than zlib could go */
};

/* True if earlier output is still waiting for @link, and is leaving slowly. */
bool pace_is_slow(struct pace *pace, const struct link *link);
