/* The code of one segment as it stood at a given time. Modules are read as they are needed. */
#pragma once

#include "client/bundle/bundle.h"
#include "trace/insn.h"

struct image_module {
	bool tried;
	struct blob blob;
	char *problem; /* why it is unusable, or NULL */
};

struct image {
	const struct segment *segment;
	struct image_module *modules;
	uint64_t tsc; /* 0 stands for the beginning */
	/* The last answer of image_find(), and the addresses for which it holds. */
	const struct mapping *recent;
	uint64_t recent_start;
	uint64_t recent_end;
};

void image_init(struct image *image, const struct segment *segment);
void image_free(struct image *image);

void image_set_time(struct image *image, uint64_t tsc);

/* NULL if nothing is mapped there. */
const struct mapping *image_find(struct image *image, uint64_t address);

/* Returns how many bytes there were. */
size_t image_read(struct image *image, uint64_t address, uint8_t *out, size_t size);

/* False if there is no valid instruction at @ip. */
bool image_decode(struct image *image, uint64_t ip, struct insn *insn);

/* Append why there is no code at @address. */
void image_explain(struct image *image, uint64_t address, struct buf *out);

/* Notices a walk through the code that will go round for ever without using up any trace.
 * Zero it whenever a packet is consumed.
 */
struct cycle_check {
	uint64_t mark;
	uint64_t steps;
};

/* Call at each direct jump or call. */
static inline bool cycle_detected(struct cycle_check *check, uint64_t ip)
{
	if (check->steps && ip == check->mark)
		return true;
	if (is_power_of_two(++check->steps))
		check->mark = ip;
	return false;
}
