/* A file that is written a little at a time, and appears whole or not at all. */
#pragma once

#include "support/buf.h"
#include "support/error.h"

struct output {
	struct buf pending; /* add to it, and call output_spill() now and then */
	uint64_t written;
	int status; /* of the first write that failed */
	int fd;
	const char *destination;
	bool in_place;   /* a pipe or a device */
	char *target;    /* the destination, with links followed */
	char *temporary; /* the file's name meanwhile, if it has one */
};

/* "-" is the standard output. Returns 0 or a negative errno. Close @output in either case. */
int output_open(struct output *output, const char *destination, struct error *error);
int output_commit(struct output *output, struct error *error);
void output_close(struct output *output);

/* Failures of these are reported by output_commit(). */
void output_spill(struct output *output);
void output_add(struct output *output, const void *bytes, size_t size);
/* Replace bytes that were added before. Not for an output that is in place. */
void output_patch(struct output *output, uint64_t offset, const void *bytes, size_t size);

static inline uint64_t output_offset(const struct output *output)
{
	return output->written + output->pending.size;
}
