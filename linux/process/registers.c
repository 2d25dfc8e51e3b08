#include "linux/process/registers.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

/* The kernel's own codes for an interrupted call. A program never sees them. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

#define CODE_SEGMENT_32 0x23

const struct user_regs_struct *thread_regs(struct thread *thread)
{
	if (thread->state == THREAD_RUNNING)
		return NULL;
	if (!thread->regs_valid)
		thread->regs_valid =
			ptrace_call(PTRACE_GETREGS, thread->tid, 0, (uintptr_t)&thread->regs) == 0;
	return thread->regs_valid ? &thread->regs : NULL;
}

int thread_set_regs(struct thread *thread, const struct user_regs_struct *regs)
{
	/* The kernel may adjust or refuse part of it. */
	thread->regs_valid = false;
	return ptrace_call(PTRACE_SETREGS, thread->tid, 0, (uintptr_t)regs);
}

int thread_set_pc(struct thread *thread, uint64_t pc)
{
	thread->regs.rip = pc;
	return ptrace_call(PTRACE_POKEUSER, thread->tid, offsetof(struct user, regs.rip), pc);
}

uint64_t thread_pc(struct thread *thread)
{
	const struct user_regs_struct *regs = thread_regs(thread);

	return regs ? regs->rip : 0;
}

bool thread_is_32_bit(struct thread *thread)
{
	const struct user_regs_struct *regs = thread_regs(thread);

	return regs && regs->cs == CODE_SEGMENT_32;
}

bool regs_will_restart(const struct user_regs_struct *regs)
{
	return (int)regs->orig_rax >= 0 && -regs->rax >= ERESTARTSYS &&
	       -regs->rax <= ERESTART_RESTARTBLOCK;
}

/* Calls that have done nothing when they fail with EINTR. Socket calls fail so with a timeout. */
static bool is_safe_to_repeat(uint64_t syscall)
{
	static const uint16_t calls[] = {
		SYS_epoll_wait, SYS_epoll_pwait,     SYS_epoll_pwait2, SYS_semop,
		SYS_semtimedop, SYS_rt_sigtimedwait, SYS_io_getevents, SYS_io_uring_enter,
		SYS_accept,     SYS_accept4,         SYS_read,         SYS_readv,
		SYS_recvfrom,   SYS_recvmsg,         SYS_recvmmsg,     SYS_write,
		SYS_writev,     SYS_sendto,          SYS_sendmsg,      SYS_sendmmsg,
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (calls[i] == syscall)
			return true;
	return false;
}

void thread_retry_broken_call(struct thread *thread)
{
	const struct user_regs_struct *regs = thread_regs(thread);
	struct user_regs_struct retry;

	if (!regs || -regs->rax != EINTR || !is_safe_to_repeat(regs->orig_rax))
		return;
	retry = *regs;
	retry.rax = (uint64_t)-ERESTARTNOHAND;
	thread_set_regs(thread, &retry);
}
