#include "linux/process/registers.h"

#include <sys/ptrace.h>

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

void thread_refuse_call(struct thread *thread)
{
	thread->regs.orig_rax = NOT_A_SYSCALL;
	ptrace_call(PTRACE_POKEUSER, thread->tid, offsetof(struct user, regs.orig_rax),
	            NOT_A_SYSCALL);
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
