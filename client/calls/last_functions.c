#include "client/calls/last_functions.h"

#include <inttypes.h>

#include "client/decode/decode.h"
#include "client/symbols/symbols.h"

#define SHOWN 16
/* Far more trace than that many functions take, unless one of them loops for long. */
#define TAIL_SIZE MIB

struct visit {
	struct location where; /* at which it was entered; no module stands for a gap */
	enum flow how;
};

struct history {
	struct symbols symbols;
	struct visit visits[SHOWN];
	size_t count;
	struct location last;
	enum flow last_flow;
};

static bool same_function(const struct location *a, const struct location *b)
{
	return a->module == b->module && a->function == b->function;
}

static bool take(void *context, const struct item *item)
{
	struct history *history = context;
	struct location where = symbols_locate(&history->symbols, item->mapping, item->ip);

	if (item->kind == ITEM_LOOP)
		return true;
	if (!history->count || !same_function(&where, &history->last) ||
	    (history->last_flow == FLOW_CALL && where.function && !where.offset)) {
		struct visit *previous = &history->visits[(history->count + SHOWN - 1) % SHOWN];

		/* A stub without a name that only jumps on, as in the PLT, is part of the call. */
		if (history->count && history->last_flow == FLOW_JUMP &&
		    previous->how == FLOW_CALL && !previous->where.function && where.module)
			previous->where = where;
		else
			history->visits[history->count++ % SHOWN] =
				(struct visit){ where, history->last_flow };
	}
	history->last = where;
	history->last_flow = item->flow;
	return true;
}

static void add_visits(const struct history *history, struct buf *out)
{
	static const char *const verbs[] = { [FLOW_OTHER] = "in",
		                             [FLOW_CALL] = "call",
		                             [FLOW_RETURN] = "back in",
		                             [FLOW_JUMP] = "jump to" };

	for (size_t i = history->count - min_u64(history->count, SHOWN); i < history->count; i++) {
		const struct visit *visit = &history->visits[i % SHOWN];

		buf_printf(out, "  %7s  ", visit->where.module ? verbs[visit->how] : "");
		if (visit->where.function)
			buf_printf(out, "%s (%s)", visit->where.function, visit->where.module);
		else if (visit->where.module)
			location_format(&visit->where, out);
		else
			buf_add_string(out, "[a gap in the trace]");
		buf_add_byte(out, '\n');
	}
}

static void add_ending(struct history *history, struct image *image, const struct stream *thread,
                       struct buf *out)
{
	static const char *const verbs[] = { [FLOW_OTHER] = "ran on",
		                             [FLOW_CALL] = "made a call",
		                             [FLOW_RETURN] = "returned",
		                             [FLOW_JUMP] = "jumped" };
	const struct mapping *mapping = image_find(image, thread->pc);
	struct location end = symbols_locate(&history->symbols, mapping, thread->pc);

	if (!thread->has_pc)
		return;
	if (mapping || !history->last.module) {
		buf_add_string(out, "It ended at ");
		location_format(&end, out);
		buf_add_string(out, ".\n");
		return;
	}
	buf_add_string(out, "Then ");
	location_format(&history->last, out);
	buf_printf(out, " %s to 0x%" PRIx64 ", where there is no code.\n",
	           verbs[history->last_flow], thread->pc);
}

int last_functions_describe(const struct bundle *bundle, const struct process *process,
                            struct buf *out, struct error *error)
{
	const struct segment *segment = VEC_LAST(&process->segments);
	pid_t tid = process->signalled_tid ? process->signalled_tid : process->pid;
	const struct stream *thread = NULL;
	struct history history = { 0 };
	struct image image;
	int status;

	VEC_FOREACH(candidate, &segment->threads)
		if (!thread || candidate->tid == tid)
			thread = candidate;
	if (!thread)
		return 0;
	image_init(&image, segment);
	symbols_init(&history.symbols, segment);
	status = decode_thread(bundle, &image, thread, TAIL_SIZE,
	                       (struct consumer){ take, &history }, error);
	if (history.count) {
		buf_printf(out, "The last functions that thread %d went through, oldest first:\n",
		           thread->tid);
		add_visits(&history, out);
	}
	add_ending(&history, &image, thread, out);
	symbols_free(&history.symbols);
	image_free(&image);
	return status;
}
