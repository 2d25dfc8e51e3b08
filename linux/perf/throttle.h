/* Holds a process back while its streamed hardware trace has nowhere to go. */
#pragma once

#include "linux/process/process.h"

struct throttle {
	struct run_hook hook;
	struct process *process;
	size_t users;
	size_t congested; /* how many of them */
	void (*drain)(void *thread_state);
};

/* Before a thread restarts, @drain gets its hook_state if it has one. Pair with a release. */
struct throttle *throttle_acquire(struct process *process, void (*drain)(void *thread_state));
void throttle_release(struct throttle *throttle);

/* One more user has fallen behind: stop the threads as soon as they can be caught. */
void throttle_congest(struct throttle *throttle);

/* One has caught up. Not to be called from @drain. */
void throttle_relieve(struct throttle *throttle);

/* Have the kernel stop @thread whenever the event @fd reaches its watermark. Kernels before 6.10
 * accept this and do nothing.
 */
void throttle_by_signal(struct thread *thread, int fd);
