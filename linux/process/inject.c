#include "linux/process/inject.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "linux/process/memory.h"
#include "linux/process/procfs.h"
#include "linux/process/registers.h"
#include "linux/process/run.h"

/* The vDSO's fallbacks hold a syscall instruction, so no code has to be patched. */
static uint64_t find_syscall_instruction(struct thread *thread)
{
	static const uint8_t opcode[] = { 0x0f, 0x05 };
	struct memory *memory = thread->process->memory;
	uint8_t code[8 * KIB];
	const uint8_t *found;
	uint64_t vdso;

	/* The auxiliary vector cannot be read once the program is not dumpable. */
	if (memory_get(memory, memory->syscall_address, code, sizeof(opcode)) &&
	    memcmp(code, opcode, sizeof(opcode)) == 0)
		return memory->syscall_address;
	vdso = proc_auxv_entry(thread->tid, AT_SYSINFO_EHDR);
	found = memmem(code, vdso ? memory_read(memory, vdso, code, sizeof(code)) : 0, opcode,
	               sizeof(opcode));
	return memory->syscall_address = found ? vdso + (uint64_t)(found - code) : 0;
}

static int run_to_return(struct thread *thread)
{
	bool stop_taken = false;

	for (int syscall_stops = 0; syscall_stops < 2;) {
		int status;

		ptrace_call(PTRACE_SYSCALL, thread->tid, 0, 0);
		status = thread_await_stop(thread);
		if (status < 0)
			return status;
		if (WSTOPSIG(status) == (SIGTRAP | 0x80))
			syscall_stops++;
		else if (WSTOPSIG(status) == SIGSTOP)
			stop_taken |= !(status >> 16);
		else if (!(status >> 16))
			return -EFAULT;
	}
	/* The one signal that cannot be blocked. */
	if (stop_taken)
		tgkill(thread->group, thread->tid, SIGSTOP);
	return 0;
}

int64_t thread_inject_syscall(struct thread *thread, int number,
                              const uint64_t arguments[SYSCALL_ARGUMENTS])
{
	const struct user_regs_struct *regs = thread_regs(thread);
	uint64_t mask, all_signals = UINT64_MAX;
	struct user_regs_struct saved, call;
	int64_t result;

	if (!regs || thread->in_syscall || thread->deliver || thread->state == THREAD_VFORKING)
		return -EBUSY;
	saved = call = *regs;
	call.rip = find_syscall_instruction(thread);
	if (!call.rip)
		return -ENOSYS;
	call.orig_rax = NOT_A_SYSCALL;
	call.eflags &= ~TRAP_FLAG;
	call.rax = (unsigned)number;
	call.rdi = arguments[0];
	call.rsi = arguments[1];
	call.rdx = arguments[2];
	call.r10 = arguments[3];
	call.r8 = arguments[4];
	call.r9 = arguments[5];
	if (ptrace_call(PTRACE_GETSIGMASK, thread->tid, sizeof(mask), (uintptr_t)&mask) < 0)
		return -ESRCH;
	ptrace_call(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), (uintptr_t)&all_signals);
	thread_set_regs(thread, &call);

	result = run_to_return(thread);
	if (result == -ESRCH)
		return result;
	regs = thread_regs(thread);
	if (result == 0)
		result = regs ? (int64_t)regs->rax : -ESRCH;
	/* An interrupted call of the program's is restarted only from a stop of this kind. */
	thread_settle(thread);
	thread_set_regs(thread, &saved);
	ptrace_call(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), (uintptr_t)&mask);
	return result;
}

int thread_ignore_signal(struct thread *thread, int signal)
{
	const struct user_regs_struct *regs = thread_regs(thread);
	struct memory *memory = thread->process->memory;
	/* The kernel's sigaction: handler, flags, restorer, mask. */
	uint64_t saved[4], ignore = (uintptr_t)SIG_IGN;
	uint64_t scratch = regs ? regs->rsp - RED_ZONE - sizeof(saved) : 0;
	uint64_t get[SYSCALL_ARGUMENTS] = { (uint64_t)signal, 0, scratch, sizeof(uint64_t) };
	uint64_t set[SYSCALL_ARGUMENTS] = { (uint64_t)signal, scratch, 0, sizeof(uint64_t) };
	int64_t result;

	if (!memory_get(memory, scratch, saved, sizeof(saved)))
		return -EFAULT;
	result = thread_inject_syscall(thread, SYS_rt_sigaction, get);
	if (result == 0)
		result = memory_write(memory, scratch, &ignore, sizeof(ignore));
	if (result == 0)
		result = thread_inject_syscall(thread, SYS_rt_sigaction, set);
	memory_write(memory, scratch, saved, sizeof(saved));
	return (int)result;
}
