#include "linux/translate/writer.h"

#include "linux/process/memory.h"

#define PREFIX_GS 0x65
#define PREFIX_PADDING 0x2e
#define BORROWED_MASK (15U << BORROWED_SHIFT)
/* Both vendors promise that a store within such a unit is seen whole. */
#define ATOMIC_UNIT 8

typedef uint32_t unaligned_32 __attribute__((aligned(1), may_alias));

void code_patch(struct code *code, uint32_t offset, uint32_t target)
{
	/* The target must be complete before anything leads to it. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	*(volatile unaligned_32 *)(code->bytes + offset) = target - (offset + 4);
}

uint32_t put_displacement(struct writer *writer, uint32_t target)
{
	uint32_t offset = writer->code->used;

	put_32(writer, target - (offset + 4));
	return offset;
}

uint32_t put_link(struct writer *writer, int condition)
{
	unsigned opcode_size = condition < 0 ? 1 : 2;

	/* A nop would keep a comparison from fusing with its branch. */
	while ((writer->code->used + opcode_size) % ATOMIC_UNIT > ATOMIC_UNIT - 4)
		PUT(writer, PREFIX_PADDING);
	if (condition < 0)
		PUT(writer, OPCODE_JUMP);
	else
		PUT(writer, 0x0f, (uint8_t)(0x80 | condition));
	return put_displacement(writer, 0);
}

void put_constant(struct writer *writer, unsigned reg, uint64_t value)
{
	bool wide = value > UINT32_MAX;

	if (wide || reg >= 8)
		PUT(writer, (uint8_t)((wide ? 0x48 : 0x40) | reg >> 3));
	PUT(writer, (uint8_t)(0xb8 | (reg & 7)));
	(wide ? put_64 : put_32)(writer, value);
}

static void put_slot_move(struct writer *writer, uint8_t opcode, unsigned reg, unsigned slot)
{
	PUT(writer, PREFIX_GS, reg >= 8 ? 0x4c : 0x48, opcode, (uint8_t)((reg & 7) << 3 | 4), 0x25);
	put_32(writer, slot);
}

void put_store(struct writer *writer, unsigned slot, unsigned reg)
{
	put_slot_move(writer, 0x89, reg, slot);
}

void put_load(struct writer *writer, unsigned reg, unsigned slot)
{
	put_slot_move(writer, 0x8b, reg, slot);
}

void mark(struct writer *writer, unsigned extra)
{
	struct code *code = writer->code;
	struct point point = writer->state;

	point.offset = (uint16_t)(code->used - writer->fragment->code);
	point.flags |= (uint16_t)extra;
	if (writer->fragment->point_count && VEC_LAST(&code->points)->offset == point.offset) {
		/* The instruction before is the one that read. */
		point.flags |= VEC_LAST(&code->points)->flags & POINT_UNDONE;
		*VEC_LAST(&code->points) = point;
		return;
	}
	VEC_PUSH(&code->points, point);
	writer->fragment->point_count++;
}

void mark_change(struct writer *writer, unsigned added, unsigned removed)
{
	writer->state.flags = (uint16_t)((writer->state.flags & ~removed) | added);
	mark(writer, 0);
}

uint32_t put_trap(struct writer *writer, unsigned extra)
{
	uint32_t offset = writer->code->used;

	mark(writer, extra);
	PUT(writer, INT3, INT3);
	return offset;
}

void save_pair(struct writer *writer)
{
	put_store(writer, SLOT_RCX, REG_CX);
	put_store(writer, SLOT_R10, REG_TARGET);
	mark_change(writer, SAVED_RCX | SAVED_R10, 0);
}

void borrow(struct writer *writer, unsigned reg)
{
	put_store(writer, SLOT_BORROWED, reg);
	mark_change(writer, SAVED_BORROWED | reg << BORROWED_SHIFT, 0);
}

void give_back(struct writer *writer)
{
	put_load(writer, writer->state.flags >> BORROWED_SHIFT, SLOT_BORROWED);
	mark_change(writer, 0, SAVED_BORROWED | BORROWED_MASK);
}

void lend_cursor(struct writer *writer)
{
	if (writer->state.flags & LIVE_R11)
		return;
	mark(writer, 0);
	put_store(writer, SLOT_CURSOR, REG_CURSOR);
	put_load(writer, REG_CURSOR, SLOT_R11);
	mark_change(writer, LIVE_R11 | SAVED_CURSOR, 0);
}

void reclaim_cursor(struct writer *writer)
{
	if (!(writer->state.flags & LIVE_R11))
		return;
	mark(writer, 0);
	put_store(writer, SLOT_R11, REG_CURSOR);
	put_load(writer, REG_CURSOR, SLOT_CURSOR);
	mark_change(writer, 0, LIVE_R11 | SAVED_CURSOR);
}
