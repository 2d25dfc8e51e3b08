#include "linux/translate/emit.h"

#include "linux/translate/guards.h"
#include "linux/translate/routines.h"

#define MODRM_REG_MASK 0x38

/* What is written after the fragment's last instruction. */
struct tail {
	enum {
		TAIL_TRAP,    /* for a link */
		TAIL_EXIT,    /* the way out, where a jump alone will not do */
		TAIL_ADDRESS, /* a return address to push */
	} kind;
	uint32_t from; /* the displacement that leads to it */
	struct point state;
	uint64_t address;
};

struct emitter {
	struct writer writer;
	const struct plan *plan;
	size_t compared; /* how many items need no more comparing */
	bool linear;     /* the last point covers what has been written since */
	size_t tail_count;
	struct tail tails[2 * PLAN_MAX_ITEMS + 2];
};

static struct leg *current_leg(const struct writer *writer)
{
	return &legs_of(writer->code, writer->fragment)[writer->state.leg];
}

static void add_leg(struct writer *writer, uint64_t start)
{
	struct code *code = writer->code;

	VEC_PUSH(&code->legs,
	         (struct leg){ .start = start, .fragment = (uint32_t)code->fragments.count - 1 });
	writer->state.leg = writer->fragment->leg_count++;
	writer->state.delta = 0;
}

static void add_tail(struct emitter *emitter, struct tail tail)
{
	tail.state = emitter->writer.state;
	tail.state.place = PLACE_EXITED;
	emitter->tails[emitter->tail_count++] = tail;
}

/* Whether the address at which the current leg arrives could be taken for an earlier one's. */
static bool is_ambiguous(const struct writer *writer)
{
	const struct leg *leg = current_leg(writer);

	for (const struct leg *earlier = leg - writer->state.leg; earlier < leg; earlier++)
		if (earlier->exit && (earlier->exit == leg->exit || !leg->exit))
			return true;
	return false;
}

static void prepare_to_leave(struct writer *writer)
{
	reclaim_cursor(writer);
	if (is_ambiguous(writer)) /* mov byte [r11 - 1], leg + 1 */
		PUT(writer, 0x41, 0xc6, 0x43, 0xff, (uint8_t)(writer->state.leg + 1));
}

static void put_exit_link(struct emitter *emitter, int condition)
{
	struct writer *writer = &emitter->writer;
	struct leg *leg = current_leg(writer);
	uint64_t start = writer->fragment->start;

	/* A chain of links that only go forward within a page has a bounded length. */
	leg->may_loop = leg->exit <= start || page_start(leg->exit) != page_start(start);
	leg->link = put_link(writer, condition);
	add_tail(emitter, (struct tail){ .kind = TAIL_TRAP, .from = leg->link });
}

static void put_direct_exit(struct emitter *emitter)
{
	emitter->writer.state.place = PLACE_EXITED;
	mark(&emitter->writer, 0);
	prepare_to_leave(&emitter->writer);
	put_exit_link(emitter, -1);
}

static void put_tails(struct emitter *emitter)
{
	struct writer *writer = &emitter->writer;

	for (size_t i = 0; i < emitter->tail_count; i++) {
		const struct tail *tail = &emitter->tails[i];

		code_patch(writer->code, tail->from, writer->code->used);
		writer->state = tail->state;
		if (tail->kind == TAIL_TRAP)
			current_leg(writer)->trap = put_trap(writer, 0);
		else if (tail->kind == TAIL_EXIT)
			put_direct_exit(emitter);
		else
			put_64(writer, tail->address);
	}
}

/* The displacement of @item's data, for an instruction that ends @left bytes from here. */
static void put_data_displacement(struct writer *writer, const struct item *item, size_t left)
{
	put_32(writer, item->data - (writer->code->address + writer->code->used + left));
}

/* @item with another way to address its data. */
static void put_readdressed(struct writer *writer, const struct item *item)
{
	uint8_t modrm = item->bytes[item->shape.modrm_offset];
	size_t after = item->shape.modrm_offset + 1 + sizeof(uint32_t),
	       rest = item->insn.size - after;

	put_bytes(writer, item->bytes, item->shape.modrm_offset);
	if (item->reach == REACH_NEAR) {
		PUT(writer, modrm);
		put_data_displacement(writer, item, sizeof(uint32_t) + rest);
	} else if (item->reach == REACH_ABSOLUTE) {
		PUT(writer, (modrm & MODRM_REG_MASK) | 4, 0x25);
		put_32(writer, item->data);
	} else if (item->reg % 8 == 5) {
		PUT(writer, (modrm & MODRM_REG_MASK) | 0x45, 0);
	} else {
		PUT(writer, (modrm & MODRM_REG_MASK) | item->reg % 8);
	}
	put_bytes(writer, item->bytes + after, rest);
}

static void put_plain(struct emitter *emitter, const struct item *item)
{
	struct writer *writer = &emitter->writer;

	if (item->reach > REACH_NEAR || !emitter->linear)
		mark(writer, item->reach > REACH_NEAR ? 0 : POINT_LINEAR);
	emitter->linear = item->reach <= REACH_NEAR;
	if (item->reach == REACH_BORROWED) {
		borrow(writer, item->reg);
		put_constant(writer, item->reg, item->data);
	}
	if (item->reach == REACH_NONE)
		put_bytes(writer, item->bytes, item->insn.size);
	else if (item->reach == REACH_CONSTANT)
		put_constant(writer, item->reg, item->data);
	else
		put_readdressed(writer, item);
	writer->state.delta += (uint16_t)item->insn.size;
	current_leg(writer)->length = writer->state.delta;
	if (item->reach == REACH_BORROWED) {
		mark(writer, 0);
		give_back(writer);
	}
}

static void put_conditional(struct emitter *emitter, const struct item *item)
{
	struct writer *writer = &emitter->writer;
	bool goes_on_taken = item->next != insn_end(&item->insn);
	int condition = (item->shape.opcode & 15) ^ goes_on_taken;

	current_leg(writer)->exit = goes_on_taken ? insn_end(&item->insn) : item->insn.target;
	if (item_counts(item)) {
		/* These reach only 127 bytes, and cannot be inverted. */
		struct point taken = writer->state;

		if (item->shape.narrow_address)
			PUT(writer, 0x67);
		PUT(writer, item->shape.opcode, 2);
		writer->state.leg++;
		writer->state.delta = 0;
		mark(writer, 0);
		PUT(writer, 0xeb, 5);
		writer->state = taken;
		writer->state.place = PLACE_EXITED;
		mark(writer, 0);
		writer->state = taken;
		PUT(writer, OPCODE_JUMP);
	} else if (writer->state.flags & LIVE_R11 || is_ambiguous(writer)) {
		PUT(writer, 0x0f, (uint8_t)(0x80 | condition));
	} else {
		put_exit_link(emitter, condition);
		return;
	}
	add_tail(emitter, (struct tail){ .kind = TAIL_EXIT, .from = put_displacement(writer, 0) });
}

/* In one store, which a return's load can take its value from. */
static void push_return_address(struct emitter *emitter, const struct item *item)
{
	struct writer *writer = &emitter->writer;
	uint64_t address = insn_end(&item->insn);

	if (address <= INT32_MAX) {
		PUT(writer, 0x68);
		put_32(writer, address);
		return;
	}
	PUT(writer, 0xff, 0x35); /* push [rip + address] */
	add_tail(emitter, (struct tail){ .kind = TAIL_ADDRESS,
	                                 .from = put_displacement(writer, 0),
	                                 .address = address });
}

/* Move the operand of an indirect jump or call to r10. */
static void load_target(struct writer *writer, const struct item *item)
{
	enum {
		MODRM_R10 = (REG_TARGET & 7) << 3
	};
	const uint8_t *modrm = item->bytes + item->shape.modrm_offset;

	if (item->reach > REACH_NEAR)
		put_constant(writer, REG_TARGET, item->data);
	if (item->shape.uses_fs)
		PUT(writer, 0x64);
	if (item->shape.narrow_address)
		PUT(writer, 0x67);
	if (item->reach > REACH_NEAR) {
		PUT(writer, 0x4d, 0x8b, 0x12); /* mov r10, [r10] */
		return;
	}
	PUT(writer, 0x4c | (item->shape.rex & (REX_X | REX_B)), 0x8b,
	    (uint8_t)((*modrm & ~MODRM_REG_MASK) | MODRM_R10));
	if (item->reach == REACH_NEAR)
		put_data_displacement(writer, item, sizeof(uint32_t));
	else
		put_bytes(writer, modrm + 1, item->insn.size - item->shape.modrm_offset - 1);
}

/* A branch that finds its target through the table. What can fault comes before what changes. */
static void put_lookup_branch(struct emitter *emitter, const struct item *item)
{
	struct writer *writer = &emitter->writer;
	enum insn_kind kind = item->insn.kind;

	save_pair(writer);
	if (kind == INSN_RETURN && !item->data) {
		PUT(writer, 0x41, 0x5a); /* pop r10 */
	} else if (kind == INSN_RETURN) {
		PUT(writer, 0x4c, 0x8b, 0x14, 0x24); /* mov r10, [rsp] */
		mark(writer, POINT_UNDONE);
		PUT(writer, 0x48, 0x8d, 0xa4, 0x24); /* lea rsp, [rsp + 8 + popped] */
		put_32(writer, sizeof(uint64_t) + item->data);
		writer->fragment->popped = (uint16_t)item->data;
	} else if (kind == INSN_CALL) {
		put_constant(writer, REG_TARGET, current_leg(writer)->exit = item->insn.target);
	} else {
		load_target(writer, item);
	}
	if (kind == INSN_CALL || kind == INSN_INDIRECT_CALL) {
		mark(writer, POINT_UNDONE);
		push_return_address(emitter, item);
	}
	writer->state.place = PLACE_BRANCHED;
	mark(writer, 0);
	prepare_to_leave(writer);
	if (writer->code->timing && insn_is_call_or_return(kind)) {
		PUT(writer, OPCODE_JUMP);
		put_displacement(writer, routines.stamp);
	} else {
		put_lookup(writer);
	}
}

static void put_syscall(struct writer *writer, const struct item *item)
{
	current_leg(writer)->exit = item->insn.ip;
	prepare_to_leave(writer);
	save_pair(writer);
	put_constant(writer, REG_TARGET, item->insn.ip);
	PUT(writer, OPCODE_JUMP);
	put_displacement(writer, routines.syscall);
}

static void put_branch(struct emitter *emitter, const struct item *item)
{
	struct writer *writer = &emitter->writer;
	struct leg *leg = current_leg(writer);

	leg->kind = (uint8_t)item->insn.kind;
	leg->size = (uint8_t)item->insn.size;
	emitter->linear = false;
	mark(writer, 0);
	if (leg->kind == INSN_KERNEL_ENTRY)
		put_syscall(writer, item);
	else if (!item->next)
		put_lookup_branch(emitter, item);
	else if (leg->kind == INSN_CONDITIONAL)
		put_conditional(emitter, item);
	else if (leg->kind == INSN_CALL)
		push_return_address(emitter, item);
	if (item->next)
		add_leg(writer, item->next);
}

/* Compare the code from item @first on, as far as nothing that runs meanwhile can change it. */
static void compare_stretch(struct emitter *emitter, size_t first)
{
	const struct plan *plan = emitter->plan;
	uint8_t bytes[PLAN_MAX_ITEMS * INSN_MAX_SIZE];
	const struct item *item;
	size_t size = 0;

	emitter->compared = first;
	do {
		item = &plan->items[emitter->compared++];
		memcpy(bytes + size, item->bytes, item->insn.size);
		size += item->insn.size;
	} while (!item->shape.stores && item->insn.kind == INSN_PLAIN &&
	         emitter->compared < plan->count && item[1].changeable);
	put_comparison(&emitter->writer, plan->items[first].insn.ip, bytes, size);
	emitter->linear = false;
}

static void put_items(struct emitter *emitter)
{
	const struct plan *plan = emitter->plan;
	struct writer *writer = &emitter->writer;
	size_t last_use = 0;

	for (size_t i = 0; i < plan->count; i++)
		if (item_uses_cursor(&plan->items[i]))
			last_use = i;
	for (size_t i = 0; i < plan->count; i++) {
		const struct item *item = &plan->items[i];
		bool lent = writer->state.flags & LIVE_R11;

		if (item->changeable && i >= emitter->compared)
			compare_stretch(emitter, i);
		if (lent ? i > last_use : item_uses_cursor(item)) {
			(lent ? reclaim_cursor : lend_cursor)(writer);
			emitter->linear = false;
		}
		(item->insn.kind == INSN_PLAIN ? put_plain : put_branch)(emitter, item);
	}
	if (!plan->items[plan->count - 1].next)
		return;
	current_leg(writer)->exit = leg_branch(current_leg(writer));
	put_direct_exit(emitter);
}

static uint32_t begin(struct emitter *emitter, struct code *code, uint64_t start, enum gate gate)
{
	VEC_PUSH(&code->fragments, (struct fragment){ .start = start,
	                                              .first_leg = (uint32_t)code->legs.count,
	                                              .first_point = (uint32_t)code->points.count,
	                                              .code = code->used,
	                                              .gate = (uint8_t)gate });
	emitter->writer = (struct writer){ .code = code, .fragment = VEC_LAST(&code->fragments) };
	emitter->compared = emitter->tail_count = 0;
	emitter->linear = false;
	put_gate(&emitter->writer);
	add_leg(&emitter->writer, start);
	return (uint32_t)code->fragments.count - 1;
}

uint32_t emit_fragment(struct code *code, const struct plan *plan, enum gate gate)
{
	struct emitter emitter;
	struct writer *writer = &emitter.writer;
	uint32_t id = begin(&emitter, code, plan->start, gate);

	emitter.plan = plan;
	writer->fragment->unknown_code = plan->unknown_code;
	PUT(writer, 0x41, 0xc7, 0x03); /* mov dword [r11], id */
	put_32(writer, id);
	PUT(writer, 0x4d, 0x8d, 0x5b, 4); /* lea r11, [r11 + 4] */
	writer->state.place = PLACE_INSIDE;
	put_items(&emitter);
	put_tails(&emitter);
	return id;
}

uint32_t emit_gateway(struct code *code, uint64_t start, enum gate gate)
{
	struct emitter emitter;
	struct writer *writer = &emitter.writer;
	uint32_t id = begin(&emitter, code, start, gate);
	struct leg *leg = current_leg(writer);

	leg->exit = start;
	leg->link = put_link(writer, -1);
	leg->trap = put_trap(writer, 0);
	code_patch(code, leg->link, leg->trap);
	return id;
}
