/* One instruction, with what it takes to move it into the cache. */
#pragma once

#include "linux/translate/shape.h"

/* Registers, numbered as instructions encode them. */
enum reg {
	REG_AX = 0,
	REG_CX = 1,
	REG_TARGET = 10, /* r10: holds the target of an indirect branch for a moment */
	REG_CURSOR = 11, /* r11: taken from the program for the log */
};

/* How the copy reaches data that the original finds relative to itself. */
enum reach {
	REACH_NONE,
	REACH_NEAR,     /* by another displacement */
	REACH_ABSOLUTE, /* by a 32-bit address */
	REACH_CONSTANT, /* it is a lea into @reg, and becomes a load of the address */
	REACH_BORROWED, /* through @reg */
};

struct item {
	struct insn insn;
	struct shape shape;
	uint64_t next; /* where the fragment goes on; 0 if it cannot */
	uint64_t data; /* its data's address, or else the immediate of a branch or a load */
	uint8_t bytes[INSN_MAX_SIZE + 1];
	uint8_t reach; /* an enum reach */
	uint8_t reg;
	bool changeable; /* its bytes must be compared before it runs */
};

static inline bool item_uses_cursor(const struct item *item)
{
	return item->shape.registers >> REG_CURSOR & 1;
}

/* Of a conditional branch: whether it is a loop or a jrcxz. */
static inline bool item_counts(const struct item *item)
{
	return item->shape.opcode >> 4 == 0xe;
}

/* Data in this range is near all of the cache. */
struct window {
	uint64_t low;
	uint64_t high;
};

/* Describe the instruction that starts @bytes. False if it has to run where it is. */
bool item_decode(const uint8_t *bytes, size_t size, uint64_t ip, bool changeable,
                 const struct window *near, struct item *item);
