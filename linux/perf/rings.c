#include "linux/perf/rings.h"

#include <string.h>

/* A little more than a PERF_RECORD_AUX and a PERF_RECORD_LOST. */
#define NEARLY_FULL 128

static uint64_t load_head(const __u64 *head)
{
	return __atomic_load_n(head, __ATOMIC_ACQUIRE);
}

/* The copy must be complete before the kernel may reuse the space. */
#define STORE_TAIL(tail, value) __atomic_store_n(tail, value, __ATOMIC_SEQ_CST)

static bool is_all_zero(const uint8_t *bytes, size_t size)
{
	return !size || (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0);
}

void rings_snapshot(struct perf_rings *rings, struct ring *out)
{
	size_t head = load_head(&rings->header->aux_head) & (rings->aux_size - 1);

	/* The head carries no lap count, but the buffer started out zeroed. */
	if (!rings->wrapped)
		rings->wrapped = !is_all_zero(rings->aux + head, rings->aux_size - head);
	if (rings->wrapped)
		ring_write(out, rings->aux + head, rings->aux_size - head);
	ring_write(out, rings->aux, head);
}

size_t rings_pending(const struct perf_rings *rings)
{
	return min_u64(load_head(&rings->header->aux_head) - rings->header->aux_tail,
	               rings->aux_size);
}

void rings_stream(struct perf_rings *rings, size_t limit, struct ring *out)
{
	size_t size = min_u64(rings_pending(rings), limit);
	size_t start = rings->header->aux_tail & (rings->aux_size - 1);
	size_t first = min_u64(size, rings->aux_size - start);

	ring_write(out, rings->aux + start, first);
	ring_write(out, rings->aux, size - first);
	STORE_TAIL(&rings->header->aux_tail, rings->header->aux_tail + size);
}

static size_t data_pending(const struct perf_rings *rings)
{
	return load_head(&rings->header->data_head) - rings->header->data_tail;
}

bool rings_next_record(struct perf_rings *rings, struct buf *record)
{
	size_t pending = data_pending(rings);
	size_t start = rings->header->data_tail & (rings->data_size - 1), first;
	struct perf_event_header header;

	if (pending < sizeof(header))
		return false;
	/* Records are 8-byte aligned, so a header never straddles the end. */
	memcpy(&header, rings->data + start, sizeof(header));
	if (header.size < sizeof(header) || header.size > min_u64(pending, rings->data_size))
		return false;
	first = min_u64(header.size, rings->data_size - start);
	buf_truncate(record, 0);
	buf_add(record, rings->data + start, first);
	buf_add(record, rings->data, header.size - first);
	STORE_TAIL(&rings->header->data_tail, rings->header->data_tail + header.size);
	return true;
}

bool rings_data_is_full(const struct perf_rings *rings)
{
	return data_pending(rings) + NEARLY_FULL > rings->data_size;
}
