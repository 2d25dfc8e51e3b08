/* How processes come under our control and leave it. */
#pragma once

#include "linux/process/process.h"

struct launch {
	char *const *arguments;   /* NULL-terminated; the first is looked up as a shell would */
	char *const *wrapper;     /* a command that execs its arguments, or NULL */
	char *const *environment; /* NULL for our own */
	const char *directory;    /* or NULL */
	int stdio[3];             /* descriptors to use in place of ours, or -1; not taken over */
	bool fixed_addresses;
	bool own_group;   /* a process group of its own */
	bool own_session; /* a session of its own, with its standard input as the terminal */
	bool dies_with_us;
};

/* Block or ignore signals for this program's own sake. Launched programs get the original
 * dispositions, as they stood at the first call.
 */
void signals_take_over(const sigset_t *blocked, const sigset_t *ignored);

/* Undo that, in a child that is about to exec. */
void signals_give_back(void);

/* Start a program and stop it before its first instruction. Returns NULL on failure. The error's
 * code is exec's if that failed, ENOEXEC for a 32-bit program, and ECHILD for any other cause.
 */
struct process *process_launch(struct target *target, const struct launch *launch,
                               struct error *error);

/* Seize every thread; they go on running. Returns NULL on failure, with the process untouched. */
struct process *process_attach(struct target *target, pid_t pid, struct error *error);

/* Choose whether the still @process is killed if we die without letting it go. */
void process_tie_to_us(struct process *process, bool tied);

/* Exempt the stopped @thread from its seccomp filters, or stop doing so. Returns 0, or a negative
 * errno unless we have CAP_SYS_ADMIN and no filter of our own.
 */
int thread_suspend_seccomp(const struct thread *thread, bool suspended);

/* Let the still @process go and free it, leaving no breakpoint or watchpoint behind. Signals
 * given to its threads are delivered. It must have no hook.
 */
void process_detach(struct process *process);

/* Its end is reported by target_poll(). */
void process_kill(struct process *process);

/* Returns 0 if we may trace a child of our own, or else a negative errno. */
int ptrace_check(struct error *error);
