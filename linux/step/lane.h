/* The packet stream of one thread or one CPU, written in software. */
#pragma once

#include "linux/engine.h"
#include "trace/encoder.h"

#define LANE_MAX_PSB_PERIOD 15

struct lane {
	struct encoder encoder;
	struct store *store;
	bool timing;
	uint64_t code_tsc;     /* of the newest code that it has run */
	int cpu;               /* -1 for a thread's own lane */
	struct thread *runner; /* whose instructions are being written, or NULL */
	uint64_t last_tsc;
	uint64_t moment; /* the time of what is being written, or 0 for now */
	size_t held_size;
	uint8_t held[512]; /* packets on their way to the store */
};

/* @lane must not move afterwards. It holds no resources. */
void lane_init(struct lane *lane, const struct tracer_config *config);

/* What follows is @thread's, starting at @ip, in the code as it was at @code_tsc. On a CPU this
 * may write a context switch.
 */
void lane_enter(struct lane *lane, struct thread *thread, uint64_t ip, uint64_t code_tsc);

/* Tie a side event to the packets so far. */
void lane_note(struct lane *lane, enum side_kind kind, uint64_t value);

/* Pass the packets so far on to the store. */
void lane_flush(struct lane *lane);

/* Drop all that has been written, because what follows does not continue it. */
void lane_start_over(struct lane *lane);

/* End the current run, so that the store decodes to its last instruction. Idempotent. */
void lane_leave(struct lane *lane);

/* False while a streaming reader is half a ring behind. */
bool lane_has_room(const struct lane *lane);

/* How switch records' times relate to the TSC. It never changes. */
struct tsc_conversion lane_conversion(void);

/* What decoders are to assume: a processor with no errata. */
struct cpu_model lane_cpu_model(void);
