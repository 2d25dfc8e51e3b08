/* One instruction, with what it takes to move it into the cache. */
#pragma once

#include "trace/insn.h"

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
	uint64_t next; /* where the fragment goes on; 0 if it cannot */
	uint64_t data;
	uint8_t bytes[INSN_MAX_SIZE];
	uint8_t opcode;
	uint8_t modrm_offset;
	uint8_t rex;   /* its X and B bits */
	uint8_t reach; /* an enum reach */
	uint8_t reg;
	uint16_t popped;
	bool uses_cursor;
	bool uses_fs;
	bool narrow_address;
	bool counts;     /* loop or jrcxz */
	bool is_address; /* it only computes @data */
	bool changeable; /* its bytes must be compared before it runs */
	bool stores;     /* known only for a changeable one */
};

/* Data in this range is near all of the cache. */
struct window {
	uint64_t low;
	uint64_t high;
};

/* Describe the instruction that starts @bytes. False if it has to run where it is. */
bool item_decode(const uint8_t *bytes, size_t size, uint64_t ip, bool changeable,
                 const struct window *near, struct item *item);
