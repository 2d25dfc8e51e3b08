/* The kernel's events from a trace.dat, on a bundle's clock. */
#pragma once

#include "client/decode/reading.h"

struct kernel_event {
	uint64_t tsc;
	int cpu;
	pid_t tid;
	pid_t pid; /* 0 unless the thread is one of the bundle's */
	/* None of these is made printable. */
	const char *command;
	const char *instance; /* empty for the top buffer */
	const char *name;
	const char *text;
};

/* A zeroed one is empty. */
struct kernel_trace {
	struct blob strings;
	VEC(struct kernel_event) events; /* in order of time */
};

/* Load the events from the bundle's first time on. If @reading selects a process or a thread, they
 * are only its own. Returns 0 or a negative errno. Free @trace in either case.
 */
int kernel_trace_load(struct kernel_trace *trace, const char *path, const struct reading *reading,
                      struct error *error);
void kernel_trace_free(struct kernel_trace *trace);
