/* What a bundle's description alone says about who is to blame. bundle_main_process() and
 * process_main_thread() choose by this.
 */
#pragma once

#include "client/bundle/bundle.h"

/* Ordered by how likely it is to be the cause of a hang. */
enum activity {
	ACTIVITY_ENDED,   /* or unknown */
	ACTIVITY_JOINING, /* it waits for another thread or for a child to end */
	ACTIVITY_WAITING, /* in any other system call */
	ACTIVITY_LOCKING,
	ACTIVITY_RUNNING,
};

enum activity thread_activity(const struct process *process, const struct stream *thread);

/* The system call that @thread was in at the end, or -1. */
int64_t thread_syscall(const struct stream *thread);

/* True if @thread waits on the futex whose address is in rdi. */
bool thread_waits_on_futex(const struct stream *thread);

/* The thread whose end @thread waits for, or NULL. */
const struct stream *thread_joined(const struct process *process, const struct stream *thread);

/* True for the signals that a program brings on itself by a fault or by abort(). */
bool signal_is_crash(int signal);

/* True if @process neither crashed nor exited: it was running, or was ended from outside. */
bool process_was_interrupted(const struct process *process);
