#include "client/calls/last_functions.h"

#include <inttypes.h>

#include "client/decode/decode.h"

#define SHOWN 16
/* Far more trace than that many functions take, unless one of them loops for long. */
#define TAIL_SIZE MIB

struct visit {
	struct function *function; /* NULL for a gap */
	const char *verb;
};

struct history {
	struct visit visits[SHOWN];
	size_t count;
	const struct block *last; /* NULL after a gap */
};

static void take(struct history *history, const struct step *step)
{
	const struct block *last = history->last;
	struct visit visit = { step->kind == STEP_RUN ? step->first->function : NULL, "in" };

	if (step->kind != STEP_RUN && step->kind != STEP_GAP)
		return;
	history->last = step->last;
	if (last && visit.function == last->function && !block_calls(last))
		return;
	if (last && last->kind != INSN_PLAIN && last->kind != INSN_KERNEL_ENTRY)
		visit.verb = block_calls(last)           ? "call"
		             : last->kind == INSN_RETURN ? "back in"
		                                         : "jump to";
	if (last && visit.function && last->function->role == ROLE_STUB)
		history->visits[(history->count - 1) % SHOWN].function = visit.function;
	else
		history->visits[history->count++ % SHOWN] = visit;
}

static void add_visits(const struct history *history, struct buf *out)
{
	for (size_t i = history->count - min_u64(history->count, SHOWN); i < history->count; i++) {
		const struct visit *visit = &history->visits[i % SHOWN];

		if (visit->function)
			buf_printf(out, "  %7s  %s (%s)\n", visit->verb,
			           function_name(visit->function), visit->function->binary->name);
		else
			buf_add_string(out, "           [a gap in the trace]\n");
	}
}

static void add_ending(const struct block *last, struct code *code, uint64_t pc, struct buf *out)
{
	struct place place = code_locate(code, pc, TSC_MASK);

	if (place.mapped || !last) {
		buf_add_string(out, "It ended at ");
		place_format(&place, out);
		buf_add_string(out, ".\n");
		return;
	}
	place = block_place(last, block_last_ip(last));
	buf_add_string(out, "Then ");
	place_format(&place, out);
	buf_printf(out, " %s to 0x%" PRIx64 ", where there is no code.\n",
	           block_calls(last)           ? "made a call"
	           : last->kind == INSN_RETURN ? "returned"
	           : last->kind == INSN_PLAIN  ? "ran on"
	                                       : "jumped",
	           pc);
}

int last_functions_describe(const struct bundle *bundle, const struct process *process,
                            struct buf *out, struct error *error)
{
	const struct segment *segment = VEC_LAST(&process->segments);
	struct decode_options options = { .detail = BY_FUNCTION, .tail = TAIL_SIZE };
	const struct stream *thread = process_main_thread(process);
	struct history history = { 0 };
	struct decoder *decoder;
	struct symbols symbols;
	struct code code;
	int status;

	if (!thread)
		return 0;
	symbols_init(&symbols, bundle, NULL);
	code_init(&code, &symbols, process, segment);
	decoder = decoder_open(&code, thread, &options, error);
	status = decoder ? 0 : error_status(error);
	for (const struct step *step; decoder && (step = decoder_next(decoder));)
		take(&history, step);
	decoder_close(decoder);
	if (history.count) {
		buf_printf(out, "The last functions that thread %d went through, oldest first:\n",
		           thread->tid);
		add_visits(&history, out);
	}
	if (thread->has_pc)
		add_ending(history.last, &code, thread->pc, out);
	code_free(&code);
	symbols_free(&symbols);
	return status;
}
