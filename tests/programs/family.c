/* Processes that a wrapper has to follow, let go or leave behind. */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <pthread.h>

#include "scenes.h"

static volatile int terms;

static int status_of(void (*child)(void))
{
	pid_t pid = fork();
	int status;

	if (pid == 0) {
		child();
		_exit(0);
	}
	CHECK(waitpid(pid, &status, 0) == pid);
	return status;
}

static KEPT void crash(void)
{
	*(volatile int *)16 = 0;
}

static void succeed(void)
{
}

static void give_up(void)
{
	_exit(3);
}

static void mixed(void)
{
	CHECK(WTERMSIG(status_of(crash)) == SIGSEGV);
	for (int i = 0; i < 40; i++)
		CHECK(status_of(succeed) == 0 && status_of(give_up) == 3 << 8);
	exit(1);
}

/* Leaves a child that echoes its input. */
static void daemon_left(void)
{
	char byte;

	if (fork() != 0)
		return;
	printf("%d\n", getpid());
	fflush(stdout);
	while (read(0, &byte, 1) == 1)
		CHECK(write(1, &byte, 1) == 1);
}

static void trace_me(void)
{
	pid_t pid = fork();
	int status;

	if (pid == 0) {
		CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
		raise(SIGSTOP);
		_exit(5);
	}
	CHECK(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status));
	CHECK(ptrace(PTRACE_CONT, pid, 0, 0) == 0);
	CHECK(waitpid(pid, &status, 0) == pid && status == 5 << 8);
}

static void seize(void)
{
	pid_t pid = fork();

	if (pid == 0)
		_exit(pause());
	CHECK(ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_EXITKILL) == 0);
}

static void identity(void)
{
	printf("%d\n", geteuid());
}

static void on_term(int signal)
{
	terms += write(1, "signal\n", 7) == 7;
}

/* Survives SIGTERM, and at the end of its input exits with the number that it got, less one. */
static void stubborn(void)
{
	signal(SIGTERM, on_term);
	CHECK(write(1, "ready\n", 6) == 6);
	while (getchar() != EOF)
		continue;
	exit(terms - 1);
}

static void on_fault(int signal)
{
	_exit(0);
}

static void handled(void)
{
	signal(SIGSEGV, on_fault);
	crash();
}

static KEPT void *spin(void *started)
{
	for (;;)
		*(volatile int *)started = 1;
}

static void crash_beside_a_thread(void)
{
	static volatile int started;
	pthread_t thread;

	setrlimit(RLIMIT_CORE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	pthread_create(&thread, NULL, spin, (void *)&started);
	while (!started)
		continue;
	crash();
}

static void leak(void)
{
	for (int i = 0; i < 100; i++)
		*(char *volatile *)malloc(40) = NULL;
}

int main(int count, char **arguments)
{
	static const struct scene scenes[] = {
		SCENE(mixed),   SCENE(daemon_left), SCENE(trace_me),
		SCENE(seize),   SCENE(identity),    SCENE(stubborn),
		SCENE(handled), SCENE(crash),       SCENE(crash_beside_a_thread),
		SCENE(leak),    SCENE(succeed),     { 0 },
	};

	return play(scenes, arguments);
}
