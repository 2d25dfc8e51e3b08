/* What a program cannot do while it is under ptrace. */
#pragma once

#include "linux/process/process.h"

struct obstacle {
	pid_t pid;       /* of the thread that would have to be free; 0 if there is no obstacle */
	const char *why; /* static */
	bool routine;    /* it comes at the end of every run, and is not worth a message */
};

/* For the system call that @thread is entering. */
struct obstacle obstacle_of_call(struct thread *thread);

/* True if running the file at @path would raise privileges, but not while we trace it. */
bool file_needs_set_id(const char *path);
