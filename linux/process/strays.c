#include "linux/process/strays.h"

#include <sys/ptrace.h>
#include <unistd.h>

#include "linux/process/memory.h"
#include "linux/process/procfs.h"

void stray_release(struct target *target, pid_t tid)
{
	idmap_remove(&target->leaving, (uint64_t)tid);
	watchpoints_disable(tid);
	ptrace_call(PTRACE_DETACH, tid, 0, 0);
}

/* True if @tid is a process whose parent has died, or is @bereft. */
static bool is_orphan(const struct target *target, pid_t tid, pid_t bereft)
{
	struct proc_status status;

	if (proc_status(tid, &status) < 0 || target_find_process(target, status.pid))
		return false;
	return status.parent == bereft ||
	       (status.parent != getpid() && !target_find_process(target, status.parent));
}

static void release_orphan(struct target *target, pid_t tid)
{
	struct memory *memory = memory_open(tid);

	if (target->departed)
		breakpoints_inherit(memory, target->departed);
	breakpoint_remove_all(memory);
	memory_release(memory);
	idmap_remove(&target->newborns, (uint64_t)tid);
	stray_release(target, tid);
}

void stray_hold(struct target *target, pid_t tid)
{
	if (target->departed && is_orphan(target, tid, -1))
		release_orphan(target, tid);
	else
		idmap_put(&target->newborns, (uint64_t)tid, target);
}

void strays_release_orphans(struct process *process)
{
	struct target *target = process->target;
	struct numbers orphans = { 0 };

	if (target->departed)
		memory_release(target->departed);
	target->departed = memory_open(0);
	breakpoints_inherit(target->departed, process->memory);
	for (size_t i = 0; i < target->newborns.capacity; i++) {
		const struct idmap_slot *slot = &target->newborns.slots[i];

		if (slot->value && is_orphan(target, (pid_t)slot->key, process->pid))
			VEC_PUSH(&orphans, (int)slot->key);
	}
	VEC_FOREACH(tid, &orphans)
		release_orphan(target, *tid);
	VEC_FREE(&orphans);
}
