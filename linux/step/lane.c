#include "linux/step/lane.h"

/* LLDB wants a PSB's time strictly inside its interval, after rounding to nanoseconds. */
#define DISTINCT_TICKS 32

struct tsc_conversion lane_conversion(void)
{
	static struct tsc_conversion conversion;

	if (!conversion.mult)
		conversion = tsc_measure();
	return conversion;
}

struct cpu_model lane_cpu_model(void)
{
	return CPU_MODEL_GENERIC;
}

static uint64_t distinct_now(void *context)
{
	struct lane *lane = context;
	uint64_t now;

	if (lane->moment && lane->cpu < 0)
		return lane->last_tsc = max_u64(lane->last_tsc, lane->moment);
	do
		now = tsc_now();
	while (now - lane->last_tsc < DISTINCT_TICKS);
	return lane->last_tsc = now;
}

void lane_flush(struct lane *lane)
{
	store_write(lane->store, CHANNEL_PT, lane->held, lane->held_size);
	lane->held_size = 0;
}

static void write_packets(void *context, const uint8_t *bytes, size_t size)
{
	struct lane *lane = context;

	if (lane->held_size + size > sizeof(lane->held))
		lane_flush(lane);
	for (size_t i = 0; i < size; i++)
		lane->held[lane->held_size + i] = bytes[i];
	lane->held_size += size;
}

void lane_note(struct lane *lane, enum side_kind kind, uint64_t value)
{
	lane_flush(lane);
	store_note(lane->store, kind, value, distinct_now(lane));
}

static void write_switch(struct lane *lane, uint16_t direction)
{
	struct tsc_conversion conversion = lane_conversion();
	struct switch_record record = {
		.type = SWITCH_CPU_WIDE,
		.misc = direction,
		.size = sizeof(record),
		.pid = (uint32_t)lane->runner->process->pid,
		.tid = (uint32_t)lane->runner->tid,
		.ns = tsc_to_ns(&conversion, distinct_now(lane)),
	};

	store_write(lane->store, CHANNEL_SWITCHES, &record, sizeof(record));
}

void lane_init(struct lane *lane, const struct tracer_config *config)
{
	/* A wrapped ring is useless up to its first PSB, so it must hold several. */
	size_t psb_period = min_u64(2 * KIB << config->psb_period,
	                            config->store->rings[CHANNEL_PT].capacity / 4);

	*lane = (struct lane){
		.store = config->store,
		.timing = config->timing,
		.cpu = config->thread ? -1 : config->cpu,
	};
	encoder_init(&lane->encoder, (struct encoder_sink){ write_packets, distinct_now, lane },
	             psb_period, config->timestamps || config->timing || !config->thread);
}

void lane_enter(struct lane *lane, struct thread *thread, uint64_t ip, uint64_t code_tsc)
{
	/* Decoders choose among versions of the code by time, so from here on there must be one. */
	if (code_tsc > lane->code_tsc) {
		lane->code_tsc = code_tsc;
		lane->last_tsc = max_u64(lane->last_tsc, code_tsc);
		encoder_break(&lane->encoder);
		lane->encoder.timestamps = true;
		lane_note(lane, SIDE_CODE, 0);
	}
	if (lane->runner == thread)
		return;
	lane_leave(lane);
	lane->runner = thread;
	if (lane->cpu < 0)
		return;
	/* LLDB counts time from the first PSB, and cannot show a switch that comes before it. */
	if (!lane->store->rings[CHANNEL_PT].end)
		encoder_mark(&lane->encoder, ip);
	write_switch(lane, 0);
	encoder_break(&lane->encoder);
}

void lane_leave(struct lane *lane)
{
	encoder_stop(&lane->encoder);
	if (lane->runner && lane->cpu >= 0)
		write_switch(lane, SWITCH_OUT);
	lane->runner = NULL;
	lane_flush(lane);
}

void lane_start_over(struct lane *lane)
{
	lane_leave(lane);
	encoder_break(&lane->encoder);
	store_clear(lane->store);
	lane->store->wrapped = true;
}

bool lane_has_room(const struct lane *lane)
{
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		if (store_room(lane->store, channel) < lane->store->rings[channel].capacity / 2)
			return false;
	return true;
}
