/* Choosing the instructions of a fragment. */
#pragma once

#include "linux/translate/item.h"
#include "linux/translate/source.h"

#define PLAN_MAX_ITEMS 96

struct plan {
	uint64_t start;
	size_t count; /* 0 if the first instruction has to run where it is */
	struct item items[PLAN_MAX_ITEMS];
	bool loops;        /* it can branch to its own start */
	bool unknown_code; /* the code map had no room for some of it */
	bool starts_rseq;  /* it is empty because a restartable sequence is being set up */
};

struct plan_options {
	struct window near;
	bool timing;
	bool guess; /* the program may never come here */
};

/* Fill @plan with the code at @start, and see that the reader's code map has all of it. */
void plan_fragment(struct source *source, const struct reader *reader,
                   const struct plan_options *options, uint64_t start, struct plan *plan);
