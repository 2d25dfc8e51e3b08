#include "linux/process/run.h"

#include <assert.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "linux/process/registers.h"
#include "linux/process/retry.h"

void thread_resume(struct thread *thread, const struct resume *resume)
{
	assert(thread->state == THREAD_STOPPED);
	thread->resume = *resume;
	if (!thread->parting)
		thread_proceed(thread);
}

static struct restart plain_restart(const struct thread *thread)
{
	struct restart restart = { .kind = RESTART_CONTINUE, .signal = thread->deliver };

	if (thread->resume.step)
		restart.kind = RESTART_STEP;
	else if (thread->resume.report_syscalls || thread->retry_deadline)
		restart.kind = RESTART_SYSCALL;
	return restart;
}

void thread_proceed(struct thread *thread)
{
	static const int requests[] = { [RESTART_CONTINUE] = PTRACE_CONT,
		                        [RESTART_STEP] = PTRACE_SINGLESTEP,
		                        [RESTART_SYSCALL] = PTRACE_SYSCALL };
	struct run_hook *hook = thread->process->hook;
	struct restart restart = plain_restart(thread);

	thread_set_state(thread, THREAD_HELD);
	if (thread->job_stopped && thread->resume.obey_job_control && !thread->stop_wanted) {
		thread_set_state(thread, THREAD_RUNNING);
		ptrace_call(PTRACE_LISTEN, thread->tid, 0, 0);
		return;
	}
	if (hook)
		hook->restart(hook, thread, &restart);
	if (restart.kind == RESTART_HOLD) {
		assert(!thread->stop_wanted);
		return;
	}
	watchpoints_load(thread);
	/* Any stop uses up an interrupt. A new one takes effect before the next instruction. */
	if (thread->stop_wanted || thread->job_stop_put_off)
		ptrace_call(PTRACE_INTERRUPT, thread->tid, 0, 0);
	thread->job_stop_put_off = false;
	/* The registers of a thread in vfork cannot be read until that ends. */
	thread->regs_valid = thread->vfork_pending && thread_regs(thread);
	thread_set_state(thread, thread->vfork_pending ? THREAD_VFORKING : THREAD_RUNNING);
	thread->restarted_with = restart.kind;
	thread->deliver = 0;
	thread->has_siginfo = thread->in_signal_stop = thread->job_stopped = false;
	ptrace_call(requests[restart.kind], thread->tid, 0, (uintptr_t)restart.signal);
}

void thread_interrupt(struct thread *thread)
{
	if (thread->stop_wanted || thread->state == THREAD_STOPPED ||
	    thread->state == THREAD_VFORKING)
		return;
	thread_set_stop_wanted(thread, true);
	if (thread->state == THREAD_HELD)
		thread_proceed(thread);
	else
		ptrace_call(PTRACE_INTERRUPT, thread->tid, 0, 0);
}

void thread_nudge(struct thread *thread)
{
	if (thread->state == THREAD_RUNNING)
		ptrace_call(PTRACE_INTERRUPT, thread->tid, 0, 0);
}

void thread_return_signal(struct thread *thread, const siginfo_t *info)
{
	bool merges = false;

	/* Only real-time signals are pending more than once. */
	VEC_FOREACH(earlier, &thread->resent)
		merges |= earlier->si_signo == info->si_signo && info->si_signo < __SIGRTMIN;
	if (tgkill(thread->group, thread->tid, info->si_signo) == 0 && !merges)
		VEC_PUSH(&thread->resent, *info);
}

void thread_give_signal(struct thread *thread, int signal)
{
	siginfo_t info = { .si_signo = signal, .si_code = SI_USER };

	if (thread->in_signal_stop && !thread->deliver) {
		thread->deliver = signal;
		return;
	}
	if (thread->has_siginfo && thread->siginfo.si_signo == signal)
		info = thread->siginfo;
	thread_return_signal(thread, &info);
}

bool signal_is_fault(const siginfo_t *info)
{
	switch (info->si_signo) {
	case SIGBUS:
		return info->si_code > 0 && info->si_code != BUS_MCEERR_AO;
	case SIGSEGV:
	case SIGILL:
	case SIGFPE:
		return info->si_code > 0;
	default:
		return false;
	}
}

bool thread_step_is_over(struct thread *thread)
{
	const struct resume *resume = &thread->resume;

	if (!resume->step)
		return false;
	return resume->range_start == resume->range_end ||
	       thread_pc(thread) < resume->range_start || thread_pc(thread) >= resume->range_end;
}

bool thread_reports_syscall(struct thread *thread, const struct event *event)
{
	const struct target_observer *observer = &thread->process->target->observer;

	/* A call that only our interrupt has ended will start over. */
	if (event->kind == EVENT_SYSCALL_RETURN && thread->stop_wanted) {
		thread_retry_broken_call(thread);
		if (thread_regs(thread) && regs_will_restart(thread_regs(thread)))
			return false;
	}
	return (thread->resume.report_syscalls || thread->process->wary) &&
	       observer->wants_syscall(observer->context, thread, event->syscall);
}

int thread_await_stop(struct thread *thread)
{
	siginfo_t peeked;
	int status;

	thread->regs_valid = thread->in_signal_stop = thread->in_syscall = false;
	if (waitid(P_PID, (id_t)thread->tid, &peeked, WEXITED | WSTOPPED | WNOWAIT | __WALL) < 0 ||
	    peeked.si_code != CLD_TRAPPED || peeked.si_status >> 8 == PTRACE_EVENT_EXIT ||
	    waitpid(thread->tid, &status, __WALL) < 0)
		return -ESRCH;
	return status;
}

int thread_settle(struct thread *thread)
{
	int status;

	ptrace_call(PTRACE_INTERRUPT, thread->tid, 0, 0);
	ptrace_call(PTRACE_CONT, thread->tid, 0, 0);
	status = thread_await_stop(thread);
	/* Job control may have stopped the process meanwhile. */
	thread->job_stop_put_off |= status >= 0 && WSTOPSIG(status) != SIGTRAP;
	return status < 0 ? status : 0;
}
