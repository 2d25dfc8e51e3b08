/* The packet stream of one thread or one CPU, written in software. */
#pragma once

#include "linux/engine.h"
#include "trace/encoder.h"

#define LANE_MAX_PSB_PERIOD 15

struct lane {
	struct encoder encoder;
	struct store *store;
	const struct code_map *code;
	unsigned seen_replacements;
	int cpu;               /* -1 for a thread's own lane */
	struct thread *runner; /* whose instructions are being written, or NULL */
	uint64_t last_tsc;
};

/* @lane must not move afterwards. It holds no resources. */
void lane_init(struct lane *lane, const struct tracer_config *config);

/* What follows is @thread's, starting at @ip. On a CPU this may write a context switch. */
void lane_enter(struct lane *lane, struct thread *thread, uint64_t ip);

/* End the current run, so that the store decodes to its last instruction. Idempotent. */
void lane_leave(struct lane *lane);

/* False while a streaming reader is too far behind for another instruction. */
bool lane_has_room(const struct lane *lane);

/* How switch records' times relate to the TSC. It never changes. */
struct tsc_conversion lane_conversion(void);
