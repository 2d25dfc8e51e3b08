/* The registers as debuggers number them: GDB's x86-64 layout, which LLDB also understands. */
#pragma once

#include "linux/process/xstate.h"

enum {
	REGISTER_RBP = 6,
	REGISTER_RSP = 7,
	REGISTER_RIP = 16,
	/* All that a client knows of if it reads no target description. */
	REGISTER_BASIC_COUNT = 60,
};

/* A thread's registers, fetched as they are needed. Set @thread and leave the rest zero.
 * Tests may instead supply @layout, @general and @xstate, with no thread.
 */
struct register_file {
	struct thread *thread;
	const struct xstate_layout *layout; /* this machine's, if NULL */
	bool has_general;
	struct user_regs_struct general;
	struct buf xstate;
	bool general_changed;
	bool xstate_changed;
};

void register_file_free(struct register_file *file);

/* Give the thread what was changed. Returns 0 or a negative errno. */
int register_file_store(struct register_file *file);

unsigned register_count(const struct xstate_layout *layout);

/* In bytes; 0 if there is no such register. */
size_t register_size(const struct xstate_layout *layout, unsigned number);

/* Append a register's bytes, or set it from register_size() of them. Both return 0, -EINVAL for
 * a bad number, or another errno if the thread cannot be read.
 */
int register_read(struct register_file *file, unsigned number, struct buf *out);
int register_write(struct register_file *file, unsigned number, const uint8_t *bytes);

/* Append target.xml. */
void register_describe(const struct xstate_layout *layout, struct buf *out);
