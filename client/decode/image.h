/* The code of one segment, by address and time. Modules are read as they are needed.
 * A time is a TSC, and 0 stands for the beginning.
 */
#pragma once

#include "client/bundle/bundle.h"
#include "client/decode/layout.h"
#include "trace/insn.h"

struct image_module {
	bool tried;
	struct blob blob;
	char *problem; /* why it is unusable, or NULL */
};

struct image {
	const struct segment *segment;
	struct image_module *modules;
	struct layout layout;
};

void image_init(struct image *image, const struct segment *segment);
void image_free(struct image *image);

/* Returns how many bytes there were. */
size_t image_read(struct image *image, uint64_t address, uint64_t tsc, uint8_t *out, size_t size);

/* False if there is no valid instruction at @ip. */
bool image_decode(struct image *image, uint64_t ip, uint64_t tsc, struct insn *insn);

/* For a tool that will read the modules itself. */
void image_load_all(struct image *image);

/* Returns 0, or -EBADMSG if a module that was needed is not as the bundle describes it. */
int image_check(const struct image *image, struct error *error);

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
