#include "stub/unattended.h"

#include "linux/process/memory.h"
#include "linux/process/obstacles.h"
#include "linux/process/registers.h"
#include "linux/process/run.h"
#include "stub/crash_watch.h"
#include "stub/inferiors.h"
#include "stub/retention.h"
#include "support/log.h"

#define ECHO_NS NS_PER_SECOND

bool unattended_follow(struct control *control, const struct inferior *parent,
                       struct inferior *child)
{
	const struct subject *elder = collector_subject(control->collector, parent->process);
	struct process *process = child->process;
	struct error error;

	if (!elder || !elder->current)
		return false;
	child->followed = process->may_be_released = true;
	if (process->memory->fd < 0) {
		log_message(
			"process %d is not recorded: it is not dumpable, and the stub is not root",
			process->pid);
		return false;
	}
	if (inferior_record(control, child, &elder->record_options, &error) < 0) {
		log_message("process %d is not recorded: %s", process->pid, error.text);
		return false;
	}
	retention_note_child(control->collector, process, parent->process->pid);
	if (child->debugged)
		inferior_set_free(control, child);
	return true;
}

static void halt(struct control *control, struct inferior *inferior, enum fate fate)
{
	struct thread *thread;

	inferior->fate = fate;
	control->fates_pending = true;
	TAILQ_FOREACH(thread, &inferior->process->threads, link) {
		task_of(thread)->wants_run = false;
		thread_interrupt(thread);
	}
}

static void release(struct control *control, struct inferior *inferior, const char *why,
                    bool routine)
{
	struct subject *subject = collector_subject(control->collector, inferior->process);

	if (inferior->debugged || inferior->fate != FATE_NONE)
		return;
	if (!routine)
		log_message("process %d (%s) is no longer recorded, because %s",
		            inferior->process->pid, proc_thread_name(inferior->process->pid).text,
		            why);
	if (subject)
		replace_string(&subject->released, xstrdup(why));
	halt(control, inferior, FATE_LEAVING);
}

static bool on_call(struct control *control, struct task *task)
{
	struct obstacle obstacle = obstacle_of_call(task->thread);
	struct thread *needed = target_find_thread(&control->target, obstacle.pid);

	if (!needed)
		return false;
	release(control, inferior_of(needed->process), obstacle.why, obstacle.routine);
	if (inferior_of(needed->process)->fate != FATE_LEAVING)
		return false;
	task->awaits_release = obstacle.pid;
	return true;
}

static bool is_fatal(const struct thread *thread, int signal)
{
	struct proc_status status;

	return signal_dumps_core(signal) && proc_status(thread->tid, &status) == 0 &&
	       !((status.caught | status.ignored) & signal_bit(signal));
}

/* ptscope passes on the signals that it gets. One that was sent to the whole job has reached the
 * command already.
 */
static bool is_echo(const struct control *control, struct inferior *inferior, const siginfo_t *info)
{
	bool echo;

	if (info->si_code != SI_USER || !control->forwarder)
		return false;
	echo = info->si_pid == control->forwarder && info->si_signo == inferior->sent_signal &&
	       monotonic_now() - inferior->sent_time < ECHO_NS;
	inferior->sent_signal = info->si_pid == control->forwarder ? 0 : info->si_signo;
	inferior->sent_time = monotonic_now();
	return echo;
}

static bool on_signal(struct control *control, struct task *task, const struct event *event)
{
	struct thread *thread = task->thread;
	struct inferior *inferior = inferior_of(thread->process);

	if (is_echo(control, inferior, &thread->siginfo)) {
		task_update(control, task);
		return true;
	}
	if (inferior->fate == FATE_LEAVING || inferior->fate == FATE_DYING ||
	    !is_fatal(thread, event->signal))
		return false;
	/* As for a debugger that has yet to come. Several threads may have one. */
	task->stop = (struct stop){ .kind = STOP_EVENT,
		                    .pid = thread->process->pid,
		                    .tid = thread->tid,
		                    .event = *event,
		                    .pc = thread_pc(thread) };
	if (inferior->fate == FATE_NONE) {
		inferior->culprit = thread->tid;
		collector_signalled(control->collector, thread);
		halt(control, inferior, FATE_CRASHING);
	}
	return true;
}

bool unattended_event(struct control *control, struct task *task, const struct event *event)
{
	struct process *process = task->thread->process;

	if (process->obstacle)
		release(control, inferior_of(process), process->obstacle, false);
	switch (event->kind) {
	case EVENT_SYSCALL_ENTRY:
		return on_call(control, task);
	case EVENT_SIGNAL:
		return on_signal(control, task, event);
	case EVENT_BREAKPOINT:
		/* A debugger has put it in memory that this vfork child shares. */
		release(control, inferior_of(process), "a debugger has its parent", true);
		return true;
	case EVENT_EXEC:
		/* The others have gone, and with them any crash of theirs. */
		if (inferior_of(process)->fate == FATE_CRASHING ||
		    inferior_of(process)->fate == FATE_DYING)
			inferior_set_free(control, inferior_of(process));
		if (thread_is_32_bit(task->thread))
			release(control, inferior_of(process), "it runs a 32-bit program", false);
		else if (process->memory->fd < 0)
			release(control, inferior_of(process), "its program is not readable",
			        false);
		return false;
	default:
		return false;
	}
}

struct task *unattended_culprit(const struct inferior *inferior)
{
	struct thread *thread = target_find_thread(inferior->process->target, inferior->culprit);

	return thread ? task_of(thread) : NULL;
}

void unattended_deliver(struct control *control, struct inferior *inferior)
{
	struct task *culprit = unattended_culprit(inferior);
	int signal = culprit ? culprit->stop.event.signal : 0;
	bool fatal = culprit && is_fatal(culprit->thread, signal);
	struct thread *thread;

	if (culprit) {
		culprit->stop.kind = STOP_NONE;
		thread_give_signal(culprit->thread, signal);
	}
	if (!fatal) {
		inferior_set_free(control, inferior);
		return;
	}
	/* Until the signal ends them the others only step, so that a core file has their own state.
	 * They cannot just wait, because the first process of a namespace may survive it.
	 */
	inferior->fate = FATE_DYING;
	TAILQ_FOREACH(thread, &inferior->process->threads, link) {
		struct task *task = task_of(thread);

		task->stop.kind = STOP_NONE;
		task->wants_run = true;
		task->resume = (struct resume){ .step = task != culprit, .range_end = UINT64_MAX };
	}
	task_update(control, culprit);
	control->needs_update = true;
}

static void wake_tracers(struct control *control)
{
	const struct process *process;
	const struct thread *thread;

	TAILQ_FOREACH(process, &control->target.processes, link)
		TAILQ_FOREACH(thread, &process->threads, link)
			if (!target_find_thread(&control->target, task_of(thread)->awaits_release))
				task_of(thread)->awaits_release = 0;
	control->needs_update = true;
}

void unattended_settle(struct control *control)
{
	control->fates_pending = false;
	LIST_EACH_SAFE(process, &control->target.processes, link) {
		struct inferior *inferior = inferior_of(process);

		if (inferior->fate != FATE_CRASHING && inferior->fate != FATE_LEAVING)
			continue;
		if (!process_is_still(process)) {
			control->fates_pending = true;
		} else if (inferior->fate == FATE_LEAVING) {
			inferior_detach(control, inferior);
		} else if (control->crash_watch && unattended_culprit(inferior)) {
			inferior->fate = FATE_HELD;
			crash_watch_hold(control->crash_watch, inferior);
		} else {
			unattended_deliver(control, inferior);
		}
	}
	wake_tracers(control);
}
