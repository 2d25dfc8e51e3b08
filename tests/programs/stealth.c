/* Looks for every sign of being single-stepped. Prints a line for each check. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define TRAP_FLAG 0x100

static volatile int traps, others, last_code;
static volatile long context_flags;

static void check(const char *what, int holds)
{
	printf("%s: %s\n", what, holds ? "ok" : "WRONG");
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
	*(signal == SIGTRAP ? &traps : &others) += 1;
	last_code = info->si_code;
	context_flags = ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
}

static void install(int signal)
{
	sigaction(signal, &(struct sigaction){ .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO },
	          NULL);
}

static void *action_of(int signal)
{
	struct sigaction action;

	sigaction(signal, NULL, &action);
	return (void *)action.sa_handler;
}

static void flags(void)
{
	long pushed, again, in_r11;

	__asm__ volatile("sub $128, %%rsp; pushf; mov (%%rsp), %0; popf; nop; pushf; pop %1\n"
	                 "mov $39, %%eax; syscall; mov %%r11, %2; add $128, %%rsp"
	                 : "=&r"(pushed), "=&r"(again), "=r"(in_r11)::"rax", "rcx", "r11");
	check("pushf", !(pushed & TRAP_FLAG));
	check("pushf after popf", !(again & TRAP_FLAG));
	check("r11", !(in_r11 & TRAP_FLAG));
	install(SIGUSR1);
	raise(SIGUSR1);
	check("signal context", others == 1 && !(context_flags & TRAP_FLAG));
}

static void own_stepping(void)
{
	traps = 0;
	__asm__ volatile("sub $128, %rsp; pushf; orw $0x100, (%rsp); popf; nop; nop\n"
	                 "pushf; andw $0xfeff, (%rsp); popf; add $128, %rsp");
	check("own trap flag", traps == 5);
}

static void blocked(void)
{
	sigset_t all, old, now;

	install(SIGTRAP);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &old);
	raise(SIGTRAP);
	sigprocmask(SIG_BLOCK, NULL, &now);
	check("mask", sigismember(&now, SIGTRAP));
	check("handler", action_of(SIGTRAP) == (void *)on_signal);
	sigpending(&now);
	check("stays pending", sigismember(&now, SIGTRAP) && traps == 0);
	raise(SIGUSR1);
	sigdelset(&all, SIGUSR1);
	sigsuspend(&all);
	check("sigsuspend", others == 2 && traps == 0);
	raise(SIGUSR1);
	check("epoll_pwait",
	      epoll_pwait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, -1, &all) < 0 &&
	              errno == EINTR && others == 3);
	sigprocmask(SIG_SETMASK, &old, NULL);
	check("delivered once", traps == 1 && last_code == SI_TKILL);
}

static void ignored(char *self)
{
	int status;

	signal(SIGTRAP, SIG_IGN);
	raise(SIGTRAP);
	check("ignored", action_of(SIGTRAP) == (void *)SIG_IGN);
	if (fork() == 0)
		_exit(action_of(SIGTRAP) != (void *)SIG_IGN);
	check("ignored in a child", wait(&status) > 0 && status == 0);
	fflush(stdout);
	execl(self, self, "again", NULL);
}

int main(int count, char **arguments)
{
	if (count > 1) {
		check("ignored after exec", action_of(SIGTRAP) == (void *)SIG_IGN);
		return 0;
	}
	flags();
	blocked();
	own_stepping();
	ignored(arguments[0]);
	return 1;
}
