/* Starting and stopping single threads. If one has died, target_poll() will say so. */
#pragma once

#include "linux/process/process.h"

/* Let a stopped thread run. */
void thread_resume(struct thread *thread, const struct resume *resume);

/* Go on as last told, after a stop that the observer did not see, or a hold. */
void thread_proceed(struct thread *thread);

/* Ask a running thread to stop. Some event follows, though perhaps not EVENT_INTERRUPTED. */
void thread_interrupt(struct thread *thread);

/* Make a running thread pass through its hook's restart, with no event. In a process marked
 * signalled_by_perf, a SIGSTOP from a descriptor's wake-up has the same effect.
 */
void thread_nudge(struct thread *thread);

/* Deliver @signal when the stopped @thread next runs, with no event for it. If that is the signal
 * which stopped it, the program gets the original siginfo.
 */
void thread_give_signal(struct thread *thread, int signal);

/* Make a signal that was taken from @thread pending again. Its delivery raises no event. */
void thread_return_signal(struct thread *thread, const siginfo_t *info);

/* True for what the processor raises at an instruction that it cannot complete. */
bool signal_is_fault(const siginfo_t *info);

/* True if the stopped @thread was told to step and has left its range. */
bool thread_step_is_over(struct thread *thread);

/* True if the observer is to hear of @event, a system call's entry or return. */
bool thread_reports_syscall(struct thread *thread, const struct event *event);

/* Wait here for @thread's next stop, and return its wait status. Returns -ESRCH if the thread is
 * exiting instead, which target_poll() will then report.
 */
int thread_await_stop(struct thread *thread);

/* Move a stopped thread to a plain stop outside any system call, running none of its code.
 * Returns 0 or -ESRCH.
 */
int thread_settle(struct thread *thread);
