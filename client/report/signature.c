#include "client/report/signature.h"

#include "client/calls/ending.h"
#include "client/symbols/runtime.h"
#include "support/text.h"

#define TAIL_SIZE (4 * MIB)

/* The innermost function that is the program's own, and not just its way of dying. */
static struct function *culprit(const struct frames *frames)
{
	static const char dying[] =
		"abort raise gsignal __assert* __*_chk_fail __chk_fail __fortify_fail "
		"malloc_printerr __cxa_*throw std::__throw_* std::terminate() core::panicking::* "
		"std::panicking::begin_panic*";
	size_t depth = 1;

	while (depth < frames->count &&
	       !fits_any(function_name(frames->items[depth].function), dying))
		depth++;
	while (depth > 1 && function_is_runtime(frames->items[depth - 1].function))
		depth--;
	return frames->items[depth - 1].function;
}

static void add_culprit(struct reading *reading, const struct process *process, struct buf *out)
{
	const struct segment *segment = VEC_LAST(&process->segments);
	const struct stream *thread = process_main_thread(process);
	struct function *function;
	struct ending ending;
	struct error ignored;
	struct code code;

	if (!thread)
		return;
	code_init(&code, &reading->symbols, process, segment);
	ending_read(&ending, &code, thread, (struct ending_request){ .tail = TAIL_SIZE }, &ignored);
	if (ending.frames.count) {
		function = culprit(&ending.frames);
		buf_printf(out, " in %s (%s)", function_name(function), function->binary->name);
	}
	ending_free(&ending);
	code_free(&code);
}

char *crash_signature(struct reading *reading)
{
	const struct process *process = bundle_main_process(&reading->bundle);
	struct buf text = { 0 };

	if (process && process->reason == EXIT_EXITED && process->code)
		return xasprintf("exit status %d", process->code);
	if (!process || (process->reason != EXIT_SIGNAL && process->reason != EXIT_TIMEOUT))
		return xstrdup("no crash");
	buf_add_string(&text, process->reason == EXIT_SIGNAL ? format_signal(process->code).text
	                                                     : "timeout");
	add_culprit(reading, process, &text);
	return buf_take_string(&text);
}
