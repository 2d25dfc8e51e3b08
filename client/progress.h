/* One line on a terminal's stderr that says how far long work is. Quick ones show nothing. */
#pragma once

#include "support/base.h"

/* Starts zeroed. */
struct progress {
	const char *verb; /* in place of "pulled"; set it after progress_begin() */
	uint64_t total;   /* 0 if it is not known */
	uint64_t done;
	uint64_t start_time;
	uint64_t next_time; /* to draw */
	bool visible;
};

void progress_begin(struct progress *progress, uint64_t total);
void progress_add(struct progress *progress, uint64_t size);

/* Take the line away, before anything else is written there. */
void progress_clear(struct progress *progress);
