/* The flags are the program's, so every test here computes a zero in rcx and uses jrcxz. */
#include "linux/translate/guards.h"

#include "linux/translate/routines.h"

#define OPCODE_JRCXZ 0xe3

/* Returns the offset of the displacement to the body. */
static uint32_t put_call_for_wrap(struct writer *writer)
{
	uint32_t resume;

	PUT(writer, 0x48, 0x8d, 0x0d); /* lea rcx, [rip + body] */
	resume = put_displacement(writer, 0);
	PUT(writer, OPCODE_JUMP);
	put_displacement(writer, routines.wrap);
	return resume;
}

/* The high half of the cursor less its limit is zero from the limit on. */
static void put_limit_test(struct writer *writer, uint32_t on_reaching)
{
	put_load(writer, REG_CX, SLOT_NEGATED_LIMIT);
	PUT(writer, 0x4a, 0x8d, 0x0c, 0x19); /* lea rcx, [rcx + r11] */
	PUT(writer, 0x48, 0x0f, 0xc9);       /* bswap rcx */
	PUT(writer, 0x67, OPCODE_JRCXZ);
	PUT(writer, (uint8_t)(on_reaching - (writer->code->used + 1)));
}

static uint32_t put_check(struct writer *writer)
{
	uint32_t wrap = writer->code->used, resume;

	mark_change(writer, SAVED_RCX, 0);
	put_store(writer, SLOT_R10, REG_TARGET);
	mark(writer, SAVED_R10);
	put_constant(writer, REG_TARGET, writer->fragment->start);
	resume = put_call_for_wrap(writer);

	writer->fragment->gate_entry = writer->code->used;
	mark_change(writer, 0, SAVED_RCX);
	put_store(writer, SLOT_RCX, REG_CX);
	mark_change(writer, SAVED_RCX, 0);
	put_limit_test(writer, wrap);
	return resume;
}

static uint32_t put_pad(struct writer *writer)
{
	struct fragment *fragment = writer->fragment;
	struct code *code = writer->code;
	uint32_t on_match, wrap, resume;

	fragment->gate_entry = code->used;
	writer->state.place = PLACE_ARRIVED;
	mark_change(writer, SAVED_RCX | SAVED_R10, 0);
	if (fragment->start <= INT32_MAX) {
		PUT(writer, 0x49, 0x8d, 0x8a); /* lea rcx, [r10 - start] */
		put_32(writer, -fragment->start);
	} else {
		put_constant(writer, REG_CX, -fragment->start);
		PUT(writer, 0x4a, 0x8d, 0x0c, 0x11); /* lea rcx, [rcx + r10] */
	}
	PUT(writer, OPCODE_JRCXZ, 0);
	on_match = code->used;
	fragment->chain = put_link(writer, -1);
	wrap = code->used;
	resume = put_call_for_wrap(writer);
	code->bytes[on_match - 1] = (uint8_t)(code->used - on_match);
	put_limit_test(writer, wrap);
	put_load(writer, REG_TARGET, SLOT_R10);
	writer->state.place = PLACE_BEFORE;
	mark_change(writer, 0, SAVED_R10);
	return resume;
}

void put_gate(struct writer *writer)
{
	enum gate gate = writer->fragment->gate;

	writer->state = (struct point){ .place = PLACE_BEFORE };
	if (gate != GATE_NONE) {
		uint32_t resume = gate == GATE_PAD ? put_pad(writer) : put_check(writer);

		put_load(writer, REG_CX, SLOT_RCX);
		code_patch(writer->code, resume, writer->code->used);
	}
	writer->fragment->body = writer->code->used;
	mark_change(writer, 0, SAVED_RCX);
}

void put_lookup(struct writer *writer)
{
	put_constant(writer, REG_CX, writer->code->table / sizeof(uint64_t));
	PUT(writer, 0x66, 0x44, 0x89, 0xd1);       /* mov cx, r10w */
	PUT(writer, 0xff, 0x24, 0xcd, 0, 0, 0, 0); /* jmp [rcx * 8] */
}

static void compare_piece(struct writer *writer, uint64_t address, const uint8_t *bytes,
                          size_t size)
{
	uint64_t expected = 0;

	memcpy(&expected, bytes, size);
	if (size < sizeof(uint32_t))
		put_constant(writer, REG_AX, 0);
	if (size == sizeof(uint16_t) || size == sizeof(uint64_t))
		PUT(writer, size == sizeof(uint16_t) ? 0x66 : 0x48);
	PUT(writer, size == 1 ? 0xa0 : 0xa1); /* mov rax, [address], or part of rax */
	put_64(writer, address);
	mark(writer, POINT_UNDONE);
	put_constant(writer, REG_CX, -expected);
	PUT(writer, 0x48, 0x8d, 0x0c, 0x01); /* lea rcx, [rcx + rax] */
	PUT(writer, OPCODE_JRCXZ, 2);
	put_trap(writer, POINT_STALE);
	mark(writer, 0);
}

void put_comparison(struct writer *writer, uint64_t address, const uint8_t *bytes, size_t size)
{
	size_t piece = sizeof(uint64_t);

	while (piece > size)
		piece /= 2;
	mark(writer, 0);
	put_store(writer, SLOT_RCX, REG_CX);
	writer->state.flags |= SAVED_RCX;
	borrow(writer, REG_AX);
	for (size_t done = 0; done < size; done += piece) {
		size_t offset = min_u64(done, size - piece);

		compare_piece(writer, address + offset, bytes + offset, piece);
	}
	put_load(writer, REG_CX, SLOT_RCX);
	writer->state.flags &= (uint16_t)~SAVED_RCX;
	give_back(writer);
}
