/* The judge of traces: single-steps a program and prints "THREAD ADDRESS" for each instruction
 * that it completes. It shares no code with the product.
 *
 * Usage: steplog OUTPUT FIRST LAST PROGRAM [ARG...]
 * Logging starts when the hex address FIRST is reached and ends before LAST; 0 means no bound.
 * Threads are numbered in order of creation.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_THREADS 256

static struct {
	pid_t tid;
	unsigned long pc;
} threads[MAX_THREADS];
static int thread_count;
/* New threads that stopped before their parent did. */
static pid_t early[MAX_THREADS];
static int early_count;
static FILE *out;
static int from_the_start;

static struct user_regs_struct registers(pid_t tid)
{
	struct user_regs_struct regs;

	ptrace(PTRACE_GETREGS, tid, 0, &regs);
	return regs;
}

static void run_to(pid_t pid, unsigned long address)
{
	unsigned long word = ptrace(PTRACE_PEEKTEXT, pid, address, 0);
	struct user_regs_struct regs;

	ptrace(PTRACE_POKETEXT, pid, address, (word & ~0xffUL) | 0xcc);
	ptrace(PTRACE_CONT, pid, 0, 0);
	waitpid(pid, NULL, 0);
	ptrace(PTRACE_POKETEXT, pid, address, word);
	regs = registers(pid);
	regs.rip = address;
	ptrace(PTRACE_SETREGS, pid, 0, &regs);
}

static void step(int index, int signal)
{
	pid_t tid = threads[index].tid;
	struct user_regs_struct regs = registers(tid);

	/* No restartable sequence survives stepping, so a stepper has to deny that they exist. */
	if (from_the_start && regs.rax == SYS_rseq &&
	    (ptrace(PTRACE_PEEKTEXT, tid, regs.rip, 0) & 0xffff) == 0x050f) {
		regs.rax = -1;
		ptrace(PTRACE_SETREGS, tid, 0, &regs);
	}
	threads[index].pc = regs.rip;
	ptrace(PTRACE_SINGLESTEP, threads[index].tid, 0, signal);
}

static void add_thread(pid_t tid)
{
	threads[thread_count].tid = tid;
	step(thread_count++, 0);
}

static void record(int index)
{
	fprintf(out, "%d %lx\n", index, threads[index].pc);
}

static int repeats(pid_t tid, unsigned long pc)
{
	return (ptrace(PTRACE_PEEKTEXT, tid, pc, 0) & 0xfe) == 0xf2;
}

/* Returns the signal to deliver. */
static int account(int index, int signal)
{
	pid_t tid = threads[index].tid;
	siginfo_t info;

	ptrace(PTRACE_GETSIGINFO, tid, 0, &info);
	if (signal != SIGTRAP || info.si_code <= 0)
		return signal;
	/* The stop at a handler's entry, where nothing has run. */
	if (info.si_code == SIGTRAP)
		return 0;
	if (registers(tid).rip != threads[index].pc || !repeats(tid, threads[index].pc))
		record(index);
	return info.si_code == SI_KERNEL ? SIGTRAP : 0;
}

static int take_early(pid_t tid)
{
	for (int i = 0; i < early_count; i++)
		if (early[i] == tid)
			return 1;
	return 0;
}

static void on_event(int index, int event)
{
	pid_t tid = threads[index].tid;
	long call = (long)registers(tid).orig_rax;
	unsigned long child;

	if (event == PTRACE_EVENT_CLONE) {
		ptrace(PTRACE_GETEVENTMSG, tid, 0, &child);
		if (!take_early((pid_t)child))
			waitpid((pid_t)child, NULL, __WALL);
		add_thread((pid_t)child);
	} else if (call == SYS_exit || call == SYS_exit_group) {
		record(index);
	}
	ptrace(PTRACE_SINGLESTEP, tid, 0, 0);
}

static int follow(pid_t pid, unsigned long last)
{
	int status;
	pid_t tid;

	while ((tid = waitpid(-1, &status, __WALL)) > 0) {
		int index = 0;

		while (index < thread_count && threads[index].tid != tid)
			index++;
		if (index == thread_count)
			early[early_count++] = tid;
		if (!WIFSTOPPED(status) || index == thread_count)
			continue;
		if (status >> 16) {
			on_event(index, status >> 16);
			continue;
		}
		status = account(index, WSTOPSIG(status));
		if (last && registers(tid).rip == last)
			return kill(pid, SIGKILL);
		step(index, status);
	}
	return 0;
}

int main(int count, char **arguments)
{
	unsigned long first;
	pid_t pid;

	if (count < 5)
		return 2;
	first = strtoul(arguments[2], NULL, 16);
	from_the_start = !first;
	pid = fork();
	if (pid == 0) {
		personality(ADDR_NO_RANDOMIZE);
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execv(arguments[4], arguments + 4);
		_exit(127);
	}
	out = fopen(arguments[1], "w");
	waitpid(pid, NULL, 0);
	if (first)
		run_to(pid, first);
	ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXIT);
	add_thread(pid);
	return follow(pid, strtoul(arguments[3], NULL, 16)) || fclose(out);
}
