#include "linux/process/retry.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "linux/process/memory.h"
#include "linux/process/registers.h"
#include "support/file.h"
#include "trace/clock.h"

#define NS_PER_SECOND UINT64_C(1000000000)
#define NO_TIMEOUT 0

enum timeout_form {
	UNKNOWN,
	MILLISECONDS,
	TIMESPEC,
	RECEIVE_OPTION,
	SEND_OPTION
};

/* Calls that have done nothing when they fail with EINTR. Socket calls fail so with a timeout. */
static const struct call {
	int number;
	enum timeout_form form;
	int argument;  /* that holds the timeout, or the socket */
	int timed_out; /* what it then returns */
} calls[] = {
	{ SYS_epoll_wait, MILLISECONDS, 3, 0 },       { SYS_epoll_pwait, MILLISECONDS, 3, 0 },
	{ SYS_epoll_pwait2, TIMESPEC, 3, 0 },         { SYS_semop, UNKNOWN, 0, 0 },
	{ SYS_semtimedop, TIMESPEC, 3, -EAGAIN },     { SYS_rt_sigtimedwait, TIMESPEC, 2, -EAGAIN },
	{ SYS_io_getevents, TIMESPEC, 4, 0 },         { SYS_io_uring_enter, UNKNOWN, 0, 0 },
	{ SYS_accept, RECEIVE_OPTION, 0, -EAGAIN },   { SYS_accept4, RECEIVE_OPTION, 0, -EAGAIN },
	{ SYS_read, RECEIVE_OPTION, 0, -EAGAIN },     { SYS_readv, RECEIVE_OPTION, 0, -EAGAIN },
	{ SYS_recvfrom, RECEIVE_OPTION, 0, -EAGAIN }, { SYS_recvmsg, RECEIVE_OPTION, 0, -EAGAIN },
	{ SYS_recvmmsg, RECEIVE_OPTION, 0, -EAGAIN }, { SYS_write, SEND_OPTION, 0, -EAGAIN },
	{ SYS_writev, SEND_OPTION, 0, -EAGAIN },      { SYS_sendto, SEND_OPTION, 0, -EAGAIN },
	{ SYS_sendmsg, SEND_OPTION, 0, -EAGAIN },     { SYS_sendmmsg, SEND_OPTION, 0, -EAGAIN },
};

static uint64_t to_ns(int64_t seconds, int64_t ns)
{
	return min_u64((uint64_t)seconds, UINT32_MAX) * NS_PER_SECOND + (uint64_t)ns;
}

static uint64_t socket_timeout(const struct thread *thread, int remote_fd, int option)
{
	int process = (int)syscall(SYS_pidfd_open, thread->group, 0);
	int fd = (int)syscall(SYS_pidfd_getfd, process, remote_fd, 0);
	struct timeval timeout = { 0 };

	if (fd >= 0)
		getsockopt(fd, SOL_SOCKET, option, &timeout, &(socklen_t){ sizeof(timeout) });
	close_fd(&fd);
	close_fd(&process);
	return to_ns(timeout.tv_sec, timeout.tv_usec * 1000);
}

static uint64_t timeout_of(const struct thread *thread, const struct call *call,
                           const struct user_regs_struct *regs)
{
	uint64_t argument = (uint64_t[]){ regs->rdi, regs->rsi, regs->rdx, regs->r10,
		                          regs->r8 }[call->argument];
	struct timespec span;

	switch (call->form) {
	case MILLISECONDS:
		return (int)argument > 0 ? to_ns(0, (int64_t)(int)argument * 1000000) : NO_TIMEOUT;
	case TIMESPEC:
		return argument && memory_get(thread->process->memory, argument, &span,
		                              sizeof(span))
		               ? to_ns(span.tv_sec, span.tv_nsec)
		               : NO_TIMEOUT;
	case RECEIVE_OPTION:
	case SEND_OPTION:
		return socket_timeout(thread, (int)argument,
		                      call->form == SEND_OPTION ? SO_SNDTIMEO : SO_RCVTIMEO);
	default:
		return NO_TIMEOUT;
	}
}

void thread_retry_broken_call(struct thread *thread)
{
	const struct user_regs_struct *regs = thread_regs(thread);
	const struct call *call = NULL;
	struct user_regs_struct changed;

	for (size_t i = 0; regs && -regs->rax == EINTR && i < ARRAY_SIZE(calls); i++)
		if ((uint64_t)calls[i].number == regs->orig_rax)
			call = &calls[i];
	if (!call)
		return;
	if (!thread->retry_deadline) {
		uint64_t timeout = timeout_of(thread, call, regs);

		thread->retry_deadline = timeout == NO_TIMEOUT ? 0 : monotonic_now() + timeout;
		thread->retried_call = call->number;
	}
	changed = *regs;
	changed.rax = (uint64_t)-ERESTARTNOHAND;
	if (thread->retry_deadline && monotonic_now() >= thread->retry_deadline) {
		changed.rax = (unsigned long long)call->timed_out;
		thread->retry_deadline = 0;
	}
	thread_set_regs(thread, &changed);
}

void thread_follow_retry(struct thread *thread)
{
	const struct user_regs_struct *regs = thread_regs(thread);

	/* Any other call comes from a signal handler, which has ended ours. */
	if (!regs || regs->orig_rax != (uint64_t)thread->retried_call ||
	    (!thread->in_syscall && -regs->rax != EINTR))
		thread->retry_deadline = 0;
}
