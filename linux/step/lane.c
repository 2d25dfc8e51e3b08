#include "linux/step/lane.h"

/* Enough for one instruction and the signals and stops that can come before the next. */
#define ROOM_NEEDED ((size_t)8 * ENCODER_MAX_BURST)
/* LLDB wants a PSB's time strictly inside its interval, after rounding to nanoseconds. */
#define DISTINCT_TICKS 32

struct tsc_conversion lane_conversion(void)
{
	static struct tsc_conversion conversion;

	if (!conversion.mult)
		conversion = tsc_measure();
	return conversion;
}

static uint64_t distinct_now(void *context)
{
	struct lane *lane = context;
	uint64_t now;

	do
		now = tsc_now();
	while (now - lane->last_tsc < DISTINCT_TICKS);
	return lane->last_tsc = now;
}

static void write_packets(void *context, const uint8_t *bytes, size_t size)
{
	struct lane *lane = context;

	ring_write(&lane->store->rings[CHANNEL_PT], bytes, size);
	store_announce(lane->store);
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

	ring_write(&lane->store->rings[CHANNEL_SWITCHES], &record, sizeof(record));
	store_announce(lane->store);
}

void lane_init(struct lane *lane, const struct tracer_config *config)
{
	/* A wrapped ring is useless up to its first PSB, so it must hold several. */
	size_t psb_period = min_u64(2 * KIB << config->psb_period,
	                            config->store->rings[CHANNEL_PT].capacity / 4);

	*lane = (struct lane){
		.store = config->store,
		.code = config->code,
		.cpu = config->thread ? -1 : config->cpu,
	};
	encoder_init(&lane->encoder, (struct encoder_sink){ write_packets, distinct_now, lane },
	             psb_period, config->timestamps || !config->thread);
}

void lane_enter(struct lane *lane, struct thread *thread, uint64_t ip)
{
	/* Decoders choose among versions of the code by time, so from here on there must be one. */
	if (lane->seen_replacements != lane->code->replacements) {
		lane->seen_replacements = lane->code->replacements;
		encoder_break(&lane->encoder);
		lane->encoder.timestamps = true;
		store_note(lane->store, SIDE_CODE, 0);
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
}

bool lane_has_room(const struct lane *lane)
{
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		if (store_room(lane->store, channel) < ROOM_NEEDED)
			return false;
	return true;
}
