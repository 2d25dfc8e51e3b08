/* The structure of a trace.dat. The rest is libtracecmd's to read, in a process of its own. */
#include "client/kernel/outline.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct outline outline = { 0 };
	struct error error;

	if (outline_read(&outline, "trace.dat", (struct cursor){ .data = data, .end = size },
	                 &error) == 0) {
		VEC_FOREACH(buffer, &outline.buffers)
			assert(strlen(buffer->name) < size);
		VEC_FOREACH(overhang, &outline.overhangs)
			assert(overhang->field + sizeof(uint64_t) <= size &&
			       overhang->size <= size);
	}
	outline_free(&outline);
	return 0;
}
