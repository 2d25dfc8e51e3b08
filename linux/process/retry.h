/* Some calls fail with EINTR at any ptrace stop, even one for a signal that the program ignores.
 * We have them start over. They still fail if a signal handler runs.
 */
#pragma once

#include "linux/process/process.h"

/* If the stopped @thread is leaving such a call, make it start over; or make it time out, if its
 * timeout has passed since we first did that.
 */
void thread_retry_broken_call(struct thread *thread);

/* While @thread has a deadline, call this at each of its system call stops. */
void thread_follow_retry(struct thread *thread);
