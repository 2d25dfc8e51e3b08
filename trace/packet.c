#include "trace/packet.h"

#include <string.h>

const uint8_t pt_psb[16] = { 0x02, 0x82, 0x02, 0x82, 0x02, 0x82, 0x02, 0x82,
	                     0x02, 0x82, 0x02, 0x82, 0x02, 0x82, 0x02, 0x82 };

size_t pt_find_psb(const uint8_t *trace, size_t size, size_t from)
{
	const uint8_t *found =
		from < size ? memmem(trace + from, size - from, pt_psb, sizeof(pt_psb)) : NULL;
	size_t offset;

	if (!found)
		return size;
	/* The packet before may end in the same two bytes; the PSB is the pattern's last 16. */
	offset = (size_t)(found - trace);
	while (size - offset >= sizeof(pt_psb) + 2 &&
	       memcmp(trace + offset + sizeof(pt_psb), pt_psb, 2) == 0)
		offset += 2;
	return offset;
}

/* The size of a packet that may stand before the TSC in a PSB header, or 0 for any other.
 * At least eight bytes are readable.
 */
static size_t status_packet_size(const uint8_t *packet)
{
	static const uint8_t ip_sizes[] = { 0, 2, 4, 6, 6, 0, 8, 0 };
	static const uint8_t extended_sizes[256] = { [PT_EXTENDED_CBR] = 4,
		                                     [PT_EXTENDED_PIP] = 8,
		                                     [PT_EXTENDED_TMA] = 7,
		                                     [PT_EXTENDED_VMCS] = 7 };

	if (packet[0] == PT_PAD)
		return 1;
	if ((packet[0] & PT_CYC) == PT_CYC) {
		size_t size = 1;

		/* A bit in each byte says that another follows. */
		for (bool more = packet[0] & 4; more && size < 8; size++)
			more = packet[size] & 1;
		return size;
	}
	if (packet[0] == PT_MODE || packet[0] == PT_MTC)
		return 2;
	if (packet[0] == PT_EXTENDED)
		return extended_sizes[packet[1]];
	if ((packet[0] & ~PT_IP_MASK) == PT_FUP)
		return 1 + (size_t)ip_sizes[packet[0] >> 5];
	return 0;
}

uint64_t pt_psb_time(const uint8_t *trace, size_t size, size_t offset)
{
	for (offset += sizeof(pt_psb); offset + 8 <= size;) {
		size_t skip = status_packet_size(trace + offset);
		uint64_t time = 0;

		if (trace[offset] == PT_TSC) {
			memcpy(&time, trace + offset + 1, 7);
			return time;
		}
		if (!skip)
			break;
		offset += skip;
	}
	return 0;
}
