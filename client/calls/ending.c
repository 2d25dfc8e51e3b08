#include "client/calls/ending.h"

/* Enough for a PSB at the usual periods. More is read if it is not. */
#define FIRST_TAIL (16 * KIB)

/* Drop all but the last @wanted items. */
#define KEEP_LAST(vec, wanted)                                                     \
	do {                                                                       \
		size_t kept_ = min_u64((vec)->count, wanted);                      \
		if (kept_)                                                         \
			memmove((vec)->items, (vec)->items + (vec)->count - kept_, \
			        kept_ * sizeof(*(vec)->items));                    \
		(vec)->count = kept_;                                              \
	} while (0)

struct reading {
	struct ending *ending;
	struct ending_request request;
};

static void add_crossing(struct reading *reading, const struct call_stack *stack, bool left,
                         enum departure how)
{
	struct ending *ending = reading->ending;

	VEC_PUSH(&ending->crossings, (struct crossing){ *call_stack_top(stack), left, how,
	                                                stack->now.frames.count, stack->tsc });
	if (ending->crossings.count > 2 * reading->request.crossings)
		KEEP_LAST(&ending->crossings, reading->request.crossings);
}

static void on_enter(void *reading, const struct call_stack *stack)
{
	add_crossing(reading, stack, false, LEFT_UNSEEN);
}

static void on_leave(void *reading, const struct call_stack *stack, enum departure how)
{
	add_crossing(reading, stack, true, how);
}

static void read_stack(struct reading *reading, struct code *code, struct decoder *decoder)
{
	struct ending *ending = reading->ending;
	struct call_stack stack;

	call_stack_init(&stack, code, (struct call_listener){ on_enter, on_leave, NULL, reading });
	for (const struct step *step; (step = decoder_next(decoder));) {
		call_stack_take(&stack, step);
		if (step->kind == STEP_RUN)
			ending->last_run = *step;
	}
	call_stack_settle(&stack);
	KEEP_LAST(&ending->crossings, reading->request.crossings);
	ending->frames = stack.now.frames;
	ending->doubtful = stack.now.doubtful;
	ending->complete =
		ending->frames.count && ending->frames.items[0].region->role == ROLE_ORIGIN;
	stack.now.frames = (struct frames){ 0 };
	call_stack_free(&stack);
}

static void read_branches(struct ending *ending, struct decoder *decoder, size_t wanted)
{
	ending->branches.count = 0;
	for (const struct step *step; (step = decoder_next(decoder));) {
		if (step->kind == STEP_RUN ? step_branches(step) : step->kind != STEP_RESUME)
			VEC_PUSH(&ending->branches, *step);
		if (ending->branches.count > 2 * wanted)
			KEEP_LAST(&ending->branches, wanted);
	}
	KEEP_LAST(&ending->branches, wanted);
}

int ending_read(struct ending *ending, struct code *code, const struct stream *thread,
                struct ending_request request, struct error *error)
{
	struct decode_options options = { .detail = BY_FUNCTION, .tail = request.tail };
	struct decoder *decoder = decoder_open(code, thread, &options, error);
	size_t size;

	*ending = (struct ending){ 0 };
	if (!decoder)
		return error_status(error);
	size = decoder_size(decoder);
	read_stack(&(struct reading){ ending, request }, code, decoder);
	decoder_close(decoder);
	options = (struct decode_options){ .detail = BY_BLOCK };
	while (ending->branches.count < request.branches && options.tail < size) {
		options.tail = max_u64(4 * options.tail, FIRST_TAIL);
		decoder = decoder_open(code, thread, &options, error);
		if (!decoder)
			return error_status(error);
		read_branches(ending, decoder, request.branches);
		decoder_close(decoder);
	}
	return 0;
}

void ending_free(struct ending *ending)
{
	VEC_FREE(&ending->frames);
	VEC_FREE(&ending->crossings);
	VEC_FREE(&ending->branches);
}
