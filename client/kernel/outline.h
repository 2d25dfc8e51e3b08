/* What libtracecmd does not tell of a trace.dat: its buffers' clocks, and where their data lies. */
#pragma once

#include "support/cursor.h"
#include "support/error.h"
#include "support/vec.h"

#define CLOCK_REMEDY "record with 'trace-cmd record -C x86-tsc'"

struct outline_buffer {
	const char *name; /* in the file; empty for the top one */
	char clock[32];
};

/* A size of one CPU's data that reaches past the end of the file. */
struct overhang {
	size_t field;  /* its offset */
	uint64_t size; /* of the whole pages that are there */
};

/* Starts zeroed. */
struct outline {
	VEC(struct outline_buffer) buffers;
	VEC(struct overhang) overhangs;
};

/* Check the structure of @file, of version 6 or 7. A latency buffer, and times that trace-cmd has
 * shifted or scaled, are refused. Returns 0 or a negative errno. Free @outline in either case.
 */
int outline_read(struct outline *outline, const char *name, struct cursor file,
                 struct error *error);
void outline_free(struct outline *outline);
