/* Writes Intel PT packets for a sequence of executed instructions.
 *
 * The stream suits libipt, LLDB, GDB and perf alike, and each PSB block decodes by itself.
 * Tracing turns on as needed: callers only say what ran, and when it stopped.
 */
#pragma once

#include "trace/insn.h"
#include "trace/return_stack.h"

/* No call below writes more than this. */
#define ENCODER_MAX_BURST 96
#define ENCODER_TNT_FULL (1 << 6)

struct encoder_sink {
	void (*write)(void *context, const uint8_t *bytes, size_t size);
	uint64_t (*now)(void *context); /* the TSC; called only while timestamps are on */
	void *context;
};

struct encoder {
	struct encoder_sink sink;
	bool timestamps; /* may be changed at any time */
	size_t psb_period;

	bool enabled;
	bool needs_psb;
	uint64_t ip; /* the next instruction, while enabled */
	uint64_t last_ip;
	size_t since_psb;
	unsigned tnt; /* pending branch bits, below a leading 1 */
	struct return_stack returns;
};

/* @psb_period is the number of bytes between synchronization points. Holds no resources. */
void encoder_init(struct encoder *encoder, struct encoder_sink sink, size_t psb_period,
                  bool timestamps);

/* @insn ran and @next follows it. One INSN_PLAIN may stand for a whole run of them.
 * Entering the kernel turns tracing off, and @next is then unused.
 */
void encoder_execute(struct encoder *encoder, const struct insn *insn, uint64_t next);

/* The instructions from @from up to @to ran, and none was a branch. There may be none. */
void encoder_run(struct encoder *encoder, uint64_t from, uint64_t to);

/* True if the next instruction is at @ip and nothing is due before it. A caller may then stand
 * in for encoder_execute(): give each conditional branch to encoder_add_outcome(), push each
 * call on @returns, and set @ip.
 */
static inline bool encoder_is_steady(const struct encoder *encoder, uint64_t ip)
{
	return encoder->enabled && encoder->ip == ip && encoder->since_psb < encoder->psb_period;
}

void encoder_flush_outcomes(struct encoder *encoder);

static inline void encoder_add_outcome(struct encoder *encoder, bool taken)
{
	encoder->tnt = encoder->tnt << 1 | taken;
	if (encoder->tnt >= ENCODER_TNT_FULL)
		encoder_flush_outcomes(encoder);
}

/* Write the time, if timestamps and tracing are on. */
void encoder_stamp(struct encoder *encoder);

/* Control moved to @to before the instruction at @from ran, as on entry to a signal handler. */
void encoder_divert(struct encoder *encoder, uint64_t from, uint64_t to);

/* Something unknown ran, and control is now at @ip. Decoders show an overflow. */
void encoder_lose(struct encoder *encoder, uint64_t ip);

/* Turn tracing off, so that the bytes so far decode to the last instruction. Idempotent. */
void encoder_stop(struct encoder *encoder);

/* Stop, and begin whatever comes next with a PSB. */
void encoder_break(struct encoder *encoder);

/* Stop, and write a PSB block that holds a time and no instruction. */
void encoder_mark(struct encoder *encoder, uint64_t ip);
