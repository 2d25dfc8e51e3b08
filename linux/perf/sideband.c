#include "linux/perf/sideband.h"

#include <sys/mman.h>

#include "linux/perf/event.h"

struct aux_record {
	struct perf_event_header header;
	uint64_t offset, size, flags;
};

struct mmap2_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t start, length, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
};

static uint32_t type_of(const struct buf *record)
{
	struct perf_event_header header;

	memcpy(&header, record->data, sizeof(header));
	return header.type;
}

static uint64_t time_of(const struct buf *record)
{
	uint64_t ns;

	memcpy(&ns, record->data + record->size - sizeof(ns), sizeof(ns));
	return ns;
}

static void note_mapping(const struct buf *record, const struct tracer_config *config)
{
	const struct thread *any = TAILQ_FIRST(&config->process->threads);
	struct tsc_conversion conversion;
	struct mmap2_record mapped;
	struct region region;

	if (record->size <= sizeof(mapped))
		return;
	memcpy(&mapped, record->data, sizeof(mapped));
	if (mapped.pid != (uint32_t)config->process->pid || !(mapped.protection & PROT_EXEC))
		return;
	region = (struct region){
		.start = mapped.start,
		.end = mapped.start + mapped.length,
		.offset = mapped.offset,
		.inode = mapped.inode,
		.shared = mapped.flags & MAP_SHARED,
		.name = buf_string(record) + sizeof(mapped),
	};
	if (strcmp(region.name, "//anon") == 0)
		region.name = "";
	conversion = perf_conversion();
	code_map_add(config->code, any ? any->tid : 0, &region,
	             tsc_from_ns(&conversion, time_of(record)));
}

bool sideband_read(struct perf_rings *rings, const struct tracer_config *config)
{
	bool truncated = rings_data_is_full(rings);
	struct buf record = { 0 };
	struct aux_record aux;

	while (rings_next_record(rings, &record)) {
		if (type_of(&record) == PERF_RECORD_MMAP2) {
			note_mapping(&record, config);
		} else if (type_of(&record) == PERF_RECORD_LOST) {
			truncated = true;
		} else if (type_of(&record) == PERF_RECORD_AUX && record.size >= sizeof(aux)) {
			memcpy(&aux, record.data, sizeof(aux));
			truncated |= aux.flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL);
		}
	}
	buf_free(&record);
	return truncated;
}

void sideband_read_switches(struct perf_rings *rings, struct store *store, bool everything)
{
	struct ring *out = &store->rings[CHANNEL_SWITCHES];
	struct buf record = { 0 };

	while ((everything ||
	        store_room(store, CHANNEL_SWITCHES) >= sizeof(struct switch_record)) &&
	       rings_next_record(rings, &record)) {
		struct switch_record lost = { .type = SWITCH_LOST, .size = sizeof(lost) };

		if (type_of(&record) == SWITCH_CPU_WIDE && record.size == sizeof(lost)) {
			ring_write(out, record.data, record.size);
		} else if (type_of(&record) == PERF_RECORD_LOST) {
			lost.ns = time_of(&record);
			ring_write(out, &lost, sizeof(lost));
		}
	}
	buf_free(&record);
}
