/* Turns what a stepped thread was seen to do into packets. */
#include <sys/syscall.h>

#include "linux/process/registers.h"
#include "linux/step/stepper.h"

#define VSYSCALL_PAGE UINT64_C(0xffffffffff600000)

struct insn walker_fetch(struct stepper *stepper, struct walker *walker, uint64_t ip)
{
	struct thread *thread = walker->thread;
	const struct memory *memory = thread->process->memory;
	struct insn insn = { .ip = ip };
	uint8_t bytes[INSN_MAX_SIZE];

	/* The kernel emulates a call into this page and resumes at the return address, which is
	 * just how an aborted transaction looks.
	 */
	if ((ip & ~UINT64_C(0xfff)) == VSYSCALL_PAGE &&
	    memory_get(memory, thread_regs(thread)->rsp, &insn.target, sizeof(insn.target)))
		insn.quirk = QUIRK_TRANSACTION;
	else if (insn_decode(bytes, memory_read(memory, ip, bytes, sizeof(bytes)), ip, &insn) == 0)
		walker->unknown_code =
			!code_map_confirm(stepper->code, memory, ip, bytes, insn.size);
	return insn;
}

void walker_log_stop(struct walker *walker)
{
	if (walker->lane && walker->lane->runner == walker->thread)
		lane_leave(walker->lane);
	walker->lane = NULL;
}

static void write_gap(struct lane *lane, uint64_t pc)
{
	store_note(lane->store, SIDE_GAP, GAP_UNFOLLOWED);
	encoder_lose(&lane->encoder, pc);
}

/* Where the instruction that has just run belongs; NULL if it is not being recorded. */
static struct lane *enter_lane(struct stepper *stepper, struct walker *walker)
{
	struct thread *thread = walker->thread;
	struct step_tracer *tracer = walker->own;

	if (!tracer)
		tracer = idmap_get(&stepper->cpus,
		                   (uint64_t)proc_last_cpu(thread->group, thread->tid));
	if (walker->unknown_code)
		tracer = NULL;
	if (!tracer || tracer->paused || &tracer->lane != walker->lane)
		walker_log_stop(walker);
	walker->strayed |= !tracer;
	if (!tracer || tracer->paused)
		return NULL;
	walker->lane = &tracer->lane;
	lane_enter(walker->lane, thread, walker->insn.ip);
	if (walker->strayed)
		write_gap(walker->lane, walker->insn.ip);
	walker->strayed = false;
	return walker->lane;
}

static bool can_lead_to(const struct insn *insn, uint64_t pc)
{
	if (insn_is_static(insn))
		return insn->size && pc == insn_static_next(insn);
	if (insn->kind == INSN_CONDITIONAL)
		return pc == insn->target || pc == insn_end(insn);
	return insn->kind != INSN_KERNEL_ENTRY;
}

void walker_log_step(struct stepper *stepper, struct walker *walker, uint64_t pc)
{
	struct insn insn = walker->insn;
	struct lane *lane;

	if (insn.quirk == QUIRK_REPEATS && pc == insn.ip)
		return;
	lane = enter_lane(stepper, walker);
	if (!lane)
		return;
	/* In these two cases one step runs a second instruction. */
	if (insn.quirk == QUIRK_DELAYS_TRAP && pc != insn_end(&insn)) {
		encoder_execute(&lane->encoder, &insn, insn_end(&insn));
		insn = walker_fetch(stepper, walker, insn_end(&insn));
	} else if (insn.quirk == QUIRK_TRANSACTION && pc != insn_end(&insn)) {
		encoder_divert(&lane->encoder, insn.ip, insn.target);
		if (pc == insn.target)
			return;
		insn = walker_fetch(stepper, walker, insn.target);
	}
	/* An instruction newer than our decoder, which did not branch. */
	if (!insn.size && pc - insn.ip <= INSN_MAX_SIZE)
		insn.size = (uint32_t)(pc - insn.ip);
	if (can_lead_to(&insn, pc))
		encoder_execute(&lane->encoder, &insn, pc);
	else
		write_gap(lane, pc);
}

void walker_log_kernel_entry(struct stepper *stepper, struct walker *walker, int syscall)
{
	struct lane *lane = enter_lane(stepper, walker);

	if (!lane)
		return;
	encoder_execute(&lane->encoder, &walker->insn, 0);
	if (syscall >= 0)
		store_note(lane->store, SIDE_SYSCALL, (uint64_t)syscall);
	walker_log_stop(walker);
}

void walker_log_sigreturn(struct stepper *stepper, struct walker *walker, uint64_t pc)
{
	struct lane *lane = enter_lane(stepper, walker);
	struct insn jump = walker->insn;

	if (!lane)
		return;
	/* As a pause and a resume elsewhere, GDB would show it as a gap. */
	jump.kind = INSN_INDIRECT_JUMP;
	encoder_execute(&lane->encoder, &jump, pc);
	store_note(lane->store, SIDE_SYSCALL, SYS_rt_sigreturn);
}

void walker_log_handler(struct stepper *stepper, struct walker *walker, int signal, uint64_t pc)
{
	struct lane *lane = enter_lane(stepper, walker);

	if (!lane)
		return;
	encoder_divert(&lane->encoder, walker->insn.ip, pc);
	store_note(lane->store, SIDE_SIGNAL, (uint64_t)signal);
}

void walker_log_gap(struct stepper *stepper, struct walker *walker, uint64_t pc)
{
	struct lane *lane = enter_lane(stepper, walker);

	if (lane)
		write_gap(lane, pc);
}
