/* Writing a fragment's machine code, and the points that describe it. None of the instructions
 * here touches the flags or the program's stack.
 */
#pragma once

#include "linux/translate/fragment.h"
#include "linux/translate/item.h"

#define OPCODE_JUMP 0xe9

struct writer {
	struct code *code;
	struct fragment *fragment;
	struct point state; /* of the program, as of the next instruction */
};

/* Append the bytes that are listed. */
#define PUT(writer, ...)                                    \
	put_bytes(writer, (const uint8_t[]){ __VA_ARGS__ }, \
	          sizeof((const uint8_t[]){ __VA_ARGS__ }))

static inline void put_bytes(struct writer *writer, const void *bytes, size_t size)
{
	memcpy(writer->code->bytes + writer->code->used, bytes, size);
	writer->code->used += (uint32_t)size;
}

static inline void put_32(struct writer *writer, uint64_t value)
{
	put_bytes(writer, &(uint32_t){ (uint32_t)value }, sizeof(uint32_t));
}

static inline void put_64(struct writer *writer, uint64_t value)
{
	put_bytes(writer, &value, sizeof(value));
}

/* Make the displacement at @offset lead to @target, in one store. */
void code_patch(struct code *code, uint32_t offset, uint32_t target);

/* A displacement to @target, at the end of an instruction. Returns its offset. */
uint32_t put_displacement(struct writer *writer, uint32_t target);

/* A jump whose displacement can be patched while it runs; @condition is a jcc's low four bits,
 * or negative for none. Returns the displacement's offset.
 */
uint32_t put_link(struct writer *writer, int condition);

void put_constant(struct writer *writer, unsigned reg, uint64_t value);
void put_store(struct writer *writer, unsigned slot, unsigned reg);
void put_load(struct writer *writer, unsigned reg, unsigned slot);

/* Note the state as of here, with @extra flags for this point alone. */
void mark(struct writer *writer, unsigned extra);

/* The same, after changing its flags. */
void mark_change(struct writer *writer, unsigned added, unsigned removed);

/* An int3 pair with a point of its own. Returns its offset. */
uint32_t put_trap(struct writer *writer, unsigned extra);

/* Save rcx and r10, as the routines and pads expect. */
void save_pair(struct writer *writer);

/* Put a register in SLOT_BORROWED, and take it back. */
void borrow(struct writer *writer, unsigned reg);
void give_back(struct writer *writer);

/* Give r11 to the program or to the log, unless it is theirs already. */
void lend_cursor(struct writer *writer);
void reclaim_cursor(struct writer *writer);
