/* The step engine's state, shared by the files of this folder. */
#pragma once

#include "linux/step/disguise.h"
#include "linux/step/lane.h"

struct step_tracer {
	struct tracer tracer;
	struct stepper *stepper;
	struct walker *walker; /* for a thread's tracer, while the thread lives */
	struct lane lane;
	bool paused;
};

/* One thread that is being stepped. */
struct walker {
	struct thread *thread;
	struct step_tracer *own; /* NULL when tracing by CPU */
	struct lane *lane;       /* where its last instruction went */
	struct disguise disguise;
	bool unknown_code; /* the code map had no room for its instruction */
	bool strayed;      /* it has run such code, or on a CPU that is not traced */

	/* What the current restart is meant to do. */
	enum {
		AIM_NOTHING,
		AIM_STEP,
		AIM_KERNEL,    /* run @insn, which enters the kernel */
		AIM_SIGRETURN, /* inside that call; where it leads is known only at its return */
		AIM_HANDLER,
	} aim;
	struct insn insn; /* its size is 0 if it could not be decoded */
	int signal;       /* delivered with it, or 0 */

	bool waiting;
	TAILQ_ENTRY(walker) link;
};

/* One process. */
struct stepper {
	struct run_hook hook;
	struct process *process;
	struct code_map *code;
	struct trap_action trap_action;
	size_t tracer_count;
	struct idmap cpus; /* CPU number to step_tracer */

	/* By CPU, threads take turns: otherwise every step could be a context switch. */
	struct walker *turn;
	unsigned turn_steps;
	TAILQ_HEAD(, walker) waiting; /* for their turn, or for a reader */
};

/* Install the hook in @stepper's process. */
void stepper_hook(struct stepper *stepper);

struct walker *walker_add(struct thread *thread);
void walker_remove(struct stepper *stepper, struct walker *walker);

/* Let every waiting thread try again. */
void stepper_wake(struct stepper *stepper);

/* Write what happened. @pc is where the thread now is. */
void walker_log_step(struct stepper *stepper, struct walker *walker, uint64_t pc);
void walker_log_kernel_entry(struct stepper *stepper, struct walker *walker, int syscall);
void walker_log_sigreturn(struct stepper *stepper, struct walker *walker, uint64_t pc);
void walker_log_handler(struct stepper *stepper, struct walker *walker, int signal, uint64_t pc);
void walker_log_gap(struct stepper *stepper, struct walker *walker, uint64_t pc);
void walker_log_stop(struct walker *walker);

/* Decode the instruction at @ip as the program sees it, and see that the code map has it. */
struct insn walker_fetch(struct stepper *stepper, struct walker *walker, uint64_t ip);
