/* Deterministic control flow of every kind. The argument picks a scene. */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "markers.h"

static volatile int sink;

static KEPT int recurse(int depth)
{
	if (depth == 0)
		return 1;
	sink += recurse(depth - 1);
	return depth;
}

static KEPT int twice(int value)
{
	return 2 * value;
}

static KEPT int choose(int value)
{
	switch (value % 7) {
	case 0:
		return twice(value);
	case 1:
		return sink + 3;
	case 2:
		return recurse(3);
	case 3:
		return sink ^ value;
	case 4:
		return sink * value;
	default:
		return -value;
	}
}

static void calls(void)
{
	int (*volatile functions[])(int) = { twice, choose, recurse };

	for (int i = 0; i < 30; i++)
		sink += functions[i % 3](i);
}

/* Far deeper than the 64 calls that a decoder remembers. */
static void recursion(void)
{
	recurse(700);
}

static void syscalls(void)
{
	int ends[2];
	char byte;

	sink = pipe(ends);
	for (int i = 0; i < 5; i++)
		sink += (int)(write(ends[1], "x", 1) + read(ends[0], &byte, 1) +
		              syscall(SYS_gettid));
	__asm__ volatile("mov $39, %%eax; syscall; mov $39, %%eax; syscall" ::
	                         : "rax", "rcx", "r11");
}

static sigjmp_buf escape;

static void on_signal(int signal, siginfo_t *info, void *context)
{
	(void)info;
	if (signal == SIGUSR1)
		raise(SIGUSR2);
	else if (signal == SIGILL)
		((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
	else if (signal == SIGSEGV)
		siglongjmp(escape, 1);
	sink += twice(signal);
}

static void signals(void)
{
	static const int caught[] = { SIGUSR1, SIGUSR2, SIGILL, SIGSEGV, SIGTRAP };
	struct sigaction action = { .sa_sigaction = on_signal,
		                    .sa_flags = SA_SIGINFO | SA_NODEFER };

	for (size_t i = 0; i < sizeof(caught) / sizeof(caught[0]); i++)
		sigaction(caught[i], &action, NULL);
	raise(SIGUSR1);
	raise(SIGURG);
	__asm__ volatile("ud2");
	if (!sigsetjmp(escape, 1))
		((void (*)(void))(long)(sink & 0))();
	if (!sigsetjmp(escape, 1))
		__asm__ volatile("movl $1, 8" ::: "memory");
}

static void traps(void)
{
	struct sigaction action = { .sa_sigaction = on_signal,
		                    .sa_flags = SA_SIGINFO | SA_NODEFER };

	sigaction(SIGTRAP, &action, NULL);
	__asm__ volatile("int3; nop; int3");
}

static void repeats(void)
{
	static char from[40] = "the same for a while, then not", to[40];

	for (unsigned long size = 0; size < 40; size += 13) {
		void *source = from, *target = to;
		unsigned long count = size;

		__asm__ volatile("rep movsb" : "+S"(source), "+D"(target), "+c"(count)::"memory");
		source = from;
		target = to;
		count = 40;
		__asm__ volatile("repe cmpsb" : "+S"(source), "+D"(target), "+c"(count)::"memory");
	}
}

static jmp_buf back;

static KEPT void dive(int depth)
{
	if (depth == 0 && sink != -1)
		longjmp(back, 1);
	if (depth > 0)
		dive(depth - 1);
	sink++;
}

static ucontext_t home, away;

static void coroutine(void)
{
	for (int i = 0; i < 3; i++) {
		sink += twice(i);
		swapcontext(&away, &home);
	}
}

static void jumps(void)
{
	static char stack[16384];

	for (volatile int i = 0; i < 4; i++)
		if (!setjmp(back))
			dive(30 * i);
	getcontext(&away);
	away.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	away.uc_link = &home;
	makecontext(&away, coroutine, 0);
	for (int i = 0; i < 4; i++)
		swapcontext(&home, &away);
}

static KEPT void oddities(void)
{
	__asm__ volatile("sub $128, %%rsp\n"
	                 /* A return that matches no call, and a call that only fetches the pc. */
	                 "lea 1f(%%rip), %%rax; push %%rax; ret; ud2\n"
	                 "1: call 2f\n"
	                 "2: pop %%rax\n"
	                 /* A return to somewhere other than its call. */
	                 "call 3f; ud2\n"
	                 "3: lea 4f(%%rip), %%rax; mov %%rax, (%%rsp); ret\n"
	                 "4: push $0; call 5f; jmp 6f\n"
	                 "5: ret $8\n"
	                 "6: mov $5, %%ecx\n"
	                 "7: loop 7b\n"
	                 "jrcxz 8f; ud2\n"
	                 "8: jz 9f\n"
	                 /* A far return. */
	                 "9: mov %%cs, %%eax; push %%rax; lea 1f(%%rip), %%rax; push %%rax; lretq\n"
	                 "1: add $128, %%rsp" ::
	                         : "rax", "rcx", "memory");
}

static void odd_returns(void)
{
	for (int i = 0; i < 3; i++)
		oddities();
}

/* Several times the smallest ring. */
static void long_run(void)
{
	int (*volatile function)(int) = twice;

	for (int i = 0; i < 4000; i++)
		sink += function(i);
}

static void clocks(void)
{
	struct timespec now;

	for (int i = 0; i < 3; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

static void endless(void)
{
	for (;;)
		sink++;
}

static void alarmed(void)
{
	/* It counts only time spent running, so the signal finds us in the loop. */
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_usec = 50000 }, NULL);
	endless();
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = { { "calls", calls },     { "recursion", recursion }, { "syscalls", syscalls },
		       { "signals", signals }, { "traps", traps },         { "repeats", repeats },
		       { "jumps", jumps },     { "returns", odd_returns }, { "long", long_run },
		       { "clocks", clocks },   { "endless", endless },     { "alarmed", alarmed } };

	for (size_t i = 0; count == 2 && i < sizeof(scenes) / sizeof(scenes[0]); i++) {
		if (strcmp(arguments[1], scenes[i].name) != 0)
			continue;
		begin();
		scenes[i].play();
		end();
		return 0;
	}
	return 2;
}
